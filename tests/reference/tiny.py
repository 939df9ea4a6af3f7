"""Small checkpoints with seeded random weights, saved in the layouts of the real ones."""

import atexit
import functools
import json
import os
import shutil
import string
import tempfile
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import tokenizers
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

torch.set_num_threads(1)
hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()

full = pytest.mark.skipif(not os.environ.get("UNFLIP_FULL"), reason="a large checkpoint: set UNFLIP_FULL=1")

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
T5_SMALL = "google-t5/t5-small"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

TEXTS = [
    "a bit flips",
    "cosmic rays strike memory now and then",
    "the quick brown fox jumps over the lazy dog",
    "x",
    "checksums find what went wrong",
    "we run it again",
]
LETTERS = string.ascii_lowercase


@functools.cache
def scratch():
    folder = Path(tempfile.mkdtemp(prefix="unflip-tiny-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def edit(path, **changes):
    """Sets keys of a JSON file; `...` removes one."""
    merged = (json.loads(path.read_text()) if path.exists() else {}) | changes
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({key: value for key, value in merged.items() if value is not ...}))


def lines(texts):
    return "".join(text + "\n" for text in texts)


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def picture(path, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (31 + seed, 45, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path)
    return path


def numbered(tokens):
    return {token: i for i, token in enumerate(tokens)}


def word_pieces(*specials):
    return numbered([*specials, *LETTERS, *("##" + c for c in LETTERS), ":"])


def unigrams(*specials):
    return [(s, 0.0) for s in specials] + [(c, -3.0) for c in "▁" + LETTERS]


def bert_tokenizer(kind=hf.BertTokenizer):
    return kind(vocab=word_pieces("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"))


def roberta_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    return hf.RobertaTokenizer(
        vocab=numbered(["<s>", "<pad>", "</s>", "<unk>", *alphabet, "<mask>"]), merges=[]
    )


def llama_tokenizer():
    vocabulary = numbered(["<unk>", "<s>", "</s>", "▁", *LETTERS, ".", "\n"])
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    inner.decoder = tokenizers.decoders.Metaspace()
    inner.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token="</s>")


def byte_tokenizer(kind):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    return kind(vocab=numbered(["<|endoftext|>", *alphabet]), merges=[])


def marian_tokenizer():
    folder = Path(tempfile.mkdtemp(dir=scratch()))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_prefix=folder / "m",
        vocab_size=36,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    model = str(folder / "m.model")
    reader = sentencepiece.SentencePieceProcessor(model)
    pieces = sorted(reader.id_to_piece(i) for i in range(3, len(reader)))
    edit(folder / "vocab.json", **numbered(["</s>", "<unk>", *pieces, "<pad>"]))
    return hf.MarianTokenizer(model, model, str(folder / "vocab.json"))


TOKENIZERS = {
    "bert": bert_tokenizer,
    "gte": bert_tokenizer,
    "distilbert": lambda: bert_tokenizer(hf.DistilBertTokenizer),
    "mpnet": lambda: hf.MPNetTokenizer(vocab=word_pieces("<s>", "<pad>", "</s>", "[UNK]", "<mask>")),
    "roberta": roberta_tokenizer,
    "xlm-roberta": lambda: hf.XLMRobertaTokenizer(vocab=unigrams("<s>", "<pad>", "</s>", "<unk>", "<mask>")),
    "t5": lambda: hf.T5Tokenizer(vocab=unigrams("<pad>", "</s>", "<unk>"), extra_ids=0),
    "marian": marian_tokenizer,
    "llama": llama_tokenizer,
    "mistral": llama_tokenizer,
    "qwen2": lambda: byte_tokenizer(hf.Qwen2Tokenizer),
    "qwen3": lambda: byte_tokenizer(hf.Qwen2Tokenizer),
    "gpt2": lambda: byte_tokenizer(hf.GPT2Tokenizer),
    "modernbert": lambda: bert_tokenizer(hf.DistilBertTokenizer),
}


def square(side):
    return dict(height=side, width=side)


def vit_processor(image_size, **_):
    odd = dict(resample=3, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.4])
    return hf.ViTImageProcessorPil(size=square(image_size), **(odd if image_size % 2 else {}))


IMAGE_PROCESSORS = {
    "vit": vit_processor,
    "deit": lambda image_size, **_: hf.DeiTImageProcessorPil(size=square(37), crop_size=square(image_size)),
    "dinov2": lambda **_: hf.BitImageProcessorPil(
        size=dict(shortest_edge=36), crop_size=dict(height=24, width=33)
    ),
    "detr": lambda **_: hf.DetrImageProcessorPil(size=dict(shortest_edge=40, longest_edge=70)),
}


def sizes(width=32, heads=2, inner=64, **more):
    return (
        dict(hidden_size=width, num_attention_heads=heads, intermediate_size=inner, num_hidden_layers=2)
        | more
    )


def gte(theta, types, **more):
    """transformers writes the first checkpoints' NTK scaling, with its factor of 2, as a linear one."""
    config = sizes(128, 2, 80, type_vocab_size=types, pad_token_id=0) | more
    d = config["hidden_size"] // config["num_attention_heads"]
    return config | {"rope_parameters": dict(rope_type="linear", rope_theta=2.0 * theta, factor=2 ** (2 / d))}


def marian(width, heads, **more):
    config = dict(d_model=width, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=48, decoder_ffn_dim=37)
    config |= dict(encoder_attention_heads=heads, decoder_attention_heads=heads, max_position_embeddings=64)
    return config | dict(activation_function="swish", scale_embedding=True) | more


def t5(**more):
    return dict(d_model=32, d_kv=16, d_ff=48, num_heads=2, num_layers=2, decoder_start_token_id=0) | more


def as_first_gte(folder, prefix=""):
    """The config and tensor names of gte-base-en-v1.5, and with a prefix those of stella_en_400M_v5."""
    theta = json.loads((folder / "config.json").read_text())["rope_parameters"]["rope_theta"] / 2
    edit(folder / "config.json", model_type="new", architectures=["NewModel"], rope_parameters=...)
    edit(folder / "config.json", rope_theta=theta, rope_scaling={"type": "ntk", "factor": 2.0})
    edit(folder / "config.json", pack_qkv=True, layer_norm_type="layer_norm", position_embedding_type="rope")
    edit(folder / "config.json", unpad_inputs=bool(prefix), use_memory_efficient_attention=bool(prefix))
    rename(folder, lambda name: prefix + name.removeprefix("new."))
    assert prefix + "encoder.layer.0.attention.qkv_proj.weight" in load_file(folder / "model.safetensors")


def rename(folder, change):
    path = folder / "model.safetensors"
    save_file({change(name): tensor for name, tensor in load_file(path).items()}, path)


def as_old_bert(folder):
    rename(folder, lambda name: name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"))


def as_legacy_pickle(folder):
    """As opus-mt-en-fr: every alias of the word table, and the position tables too."""
    state = hf.MarianMTModel.from_pretrained(folder).state_dict()
    torch.save(dict(state), folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    (folder / "model.safetensors").unlink()


def as_old_rope(folder):
    rope = json.loads((folder / "config.json").read_text())["rope_parameters"]
    edit(folder / "config.json", rope_parameters=..., rope_theta=rope.pop("rope_theta"), rope_scaling=rope)


def add_own_head(folder, **changes):
    tensors = load_file(folder / "model.safetensors")
    words = tensors.get("shared.weight", tensors.get("model.embed_tokens.weight"))
    save_file(tensors | {"lm_head.weight": words.flip(0) / 2}, folder / "model.safetensors")
    edit(folder / "config.json", **changes)


LABELS = {"id2label": {0: "calm", 1: "noisy", 2: "lost"}}
LLAMA3 = dict(rope_type="llama3", rope_theta=500.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
DISTIL = dict(dim=36, n_heads=3, hidden_dim=50, n_layers=2)
NO_TOKENS = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 0)
MODERN = sizes(local_attention=8, num_hidden_layers=3, global_attn_every_n_layers=2, **NO_TOKENS)
QWEN = sizes(48, 4, num_key_value_heads=2, max_position_embeddings=512, eos_token_id=0)
LATER_WINDOWS = dict(use_sliding_window=True, sliding_window=7, max_window_layers=1)
GPT2 = dict(n_embd=32, n_head=2, n_layer=2, n_positions=512, bos_token_id=0, eos_token_id=0)
DINO = dict(hidden_size=32, num_attention_heads=2, num_hidden_layers=2, patch_size=8, mlp_ratio=2)
DETR = dict(
    d_model=32, encoder_layers=1, decoder_layers=2, encoder_ffn_dim=40, decoder_ffn_dim=24, num_queries=7
)
DETR |= dict(encoder_attention_heads=2, decoder_attention_heads=4, **LABELS)
RESNET = dict(model_type="resnet", embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2], out_indices=[1, 2])

# The class and its config.
MODELS = {
    "bert": ("BertModel", sizes(max_position_embeddings=64)),
    "bert-odd": ("BertForMaskedLM", sizes(21, 3, 35, hidden_act="gelu_new", layer_norm_eps=1e-2)),
    "bert-classifier": ("BertForSequenceClassification", sizes(**LABELS)),
    "roberta": ("RobertaModel", sizes(type_vocab_size=1, layer_norm_eps=1e-5)),
    "roberta-classifier": ("RobertaForSequenceClassification", sizes(40, 4, 19, type_vocab_size=1)),
    "xlm-roberta": ("XLMRobertaModel", sizes(hidden_act="relu", type_vocab_size=1)),
    "xlm-roberta-classifier": ("XLMRobertaForSequenceClassification", sizes(num_labels=1)),
    "mpnet": ("MPNetModel", sizes(48, 4)),
    "mpnet-classifier": ("MPNetForSequenceClassification", sizes(**LABELS)),
    "distilbert": ("DistilBertModel", DISTIL),
    "distilbert-classifier": ("DistilBertForSequenceClassification", DISTIL | LABELS),
    "new": ("GteModel", gte(500000, 0)),
    "stella": ("GteModel", gte(160000, 2)),
    "gte": ("GteModel", gte(500000, 1, hidden_size=30, num_attention_heads=3)),
    "gte-default-base": ("GteModel", sizes(head_dim=24)),
    "gte-classifier": ("GteForSequenceClassification", gte(20000, 2, **LABELS)),
    "vit": ("ViTForImageClassification", sizes(image_size=32, patch_size=8, **LABELS)),
    "vit-odd": ("ViTModel", sizes(27, 3, 33, image_size=23, patch_size=5, qkv_bias=False)),
    "marian": ("MarianMTModel", marian(32, 2)),
    "marian-legacy": ("MarianMTModel", marian(32, 4)),
    "marian-odd": ("MarianMTModel", marian(21, 3, activation_function="relu", scale_embedding=False)),
    "t5": ("T5ForConditionalGeneration", t5()),
    "t5-gated": ("T5ForConditionalGeneration", t5(feed_forward_proj="gated-gelu")),
    "t5-spelled": ("T5ForConditionalGeneration", t5(feed_forward_proj="gated-silu")),
    "t5-odd": (
        "T5ForConditionalGeneration",
        t5(d_model=19, d_kv=7, num_heads=3, num_decoder_layers=1, tie_word_embeddings=False)
        | dict(relative_attention_num_buckets=10, relative_attention_max_distance=20),
    ),
    "llama": ("LlamaForCausalLM", sizes(64, 4, num_key_value_heads=2, tie_word_embeddings=True)),
    "llama-own-head": ("LlamaForCausalLM", sizes(tie_word_embeddings=True)),
    "llama-odd": (
        "LlamaForCausalLM",
        sizes(27, 3, 41, num_key_value_heads=1, head_dim=10, attention_bias=True, mlp_bias=True),
    ),
    "llama-linear": (
        "LlamaForCausalLM",
        sizes(rope_parameters=dict(rope_type="linear", rope_theta=1000.0, factor=4.0), rms_norm_eps=1e-2),
    ),
    "llama3": ("LlamaForCausalLM", sizes(rope_parameters=LLAMA3 | {"original_max_position_embeddings": 64})),
    "mistral": (
        "MistralForCausalLM",
        sizes(64, 4, num_key_value_heads=2, sliding_window=5, max_position_embeddings=512),
    ),
    "mistral-no-window": ("MistralForCausalLM", sizes(num_key_value_heads=1, sliding_window=None)),
    "qwen2": ("Qwen2ForCausalLM", QWEN | LATER_WINDOWS | dict(tie_word_embeddings=True)),
    "qwen3": ("Qwen3ForCausalLM", QWEN | dict(head_dim=20)),
    "qwen3-embedder": ("Qwen3Model", QWEN | LATER_WINDOWS | dict(head_dim=16, attention_bias=True)),
    "gpt2": ("GPT2LMHeadModel", GPT2),
    "gpt2-odd": ("GPT2LMHeadModel", GPT2 | dict(n_embd=21, n_head=3, n_inner=35, tie_word_embeddings=False)),
    "modernbert": ("ModernBertForMaskedLM", MODERN),
    "modernbert-classifier": (
        "ModernBertForSequenceClassification",
        MODERN | LABELS | dict(classifier_pooling="mean", norm_bias=True, attention_bias=True, mlp_bias=True),
    ),
    "modernbert-tagger": ("ModernBertForTokenClassification", MODERN | LABELS | dict(classifier_bias=True)),
    "modernbert-answers": ("ModernBertForQuestionAnswering", MODERN),
    "deit": ("DeiTForImageClassificationWithTeacher", sizes(image_size=32, patch_size=8, **LABELS)),
    "deit-alone": ("DeiTForImageClassification", sizes(image_size=30, patch_size=7, **LABELS)),
    "dinov2": ("Dinov2ForImageClassification", DINO | LABELS | dict(image_size=56)),
    "dinov2-gated": ("Dinov2Model", DINO | dict(image_size=16, use_swiglu_ffn=True)),
    "detr": ("DetrForObjectDetection", DETR | dict(backbone_config=RESNET)),
    "detr-fixed": ("DetrForObjectDetection", DETR | dict(backbone_config=RESNET)),
}

# Changes to the saved folder that transformers is to read too, and those that only unflip reads.
EDITS = {
    "bert-odd": as_old_bert,
    "gte-default-base": lambda folder: edit(folder / "config.json", rope_parameters=...),
    "gte-classifier": lambda folder: rename(folder, lambda name: name.replace("gte.", "new.")),
    "t5-gated": lambda folder: add_own_head(folder, tie_word_embeddings=False, scale_decoder_outputs=...),
    "t5-spelled": lambda folder: edit(folder / "config.json", feed_forward_proj="gelu"),
    "llama-own-head": add_own_head,
    "llama3": as_old_rope,
    "detr-fixed": lambda folder: edit(folder / "preprocessor_config.json", size=dict(height=30, width=50)),
}
LAYOUTS = {
    "new": as_first_gte,
    "stella": functools.partial(as_first_gte, prefix="new."),
    "marian-legacy": as_legacy_pickle,
}


def enliven(model):
    """A random Marian repeats one token: its head is tied, and its sublayers drown the token and position."""
    for name, tensor in model.model.decoder.named_parameters():
        if name.endswith(("bias", "out_proj.weight", "fc2.weight")):
            tensor *= 0.3
    if not model.config.scale_embedding:
        model.model.shared.weight *= 4
    model.model.decoder.layers[-1].final_layer_norm.weight.normal_(0, 1.5)


def randomize(model):
    """Large enough that a wrong position or a missing bias shows, and so small that no softmax saturates."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point() and "embed_positions" not in name:
                norm = (
                    name.endswith("lambda1")
                    or name.endswith("weight")
                    and ("norm" in name.lower() or "ln_" in name)
                )
                spread = 0.2 if tensor.dim() == 1 else 1.2 / tensor[0].numel() ** 0.5
                tensor.normal_(float(norm), spread)
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
        if model.config.model_type == "marian":
            enliven(model)


def save(name, folder):
    class_name, options = MODELS[name]
    kind = getattr(hf, class_name)
    family = kind.config_class.model_type
    if family in IMAGE_PROCESSORS:
        processor = IMAGE_PROCESSORS[family](**options)
    else:
        processor = TOKENIZERS[family]()
        options = options | {"vocab_size": len(processor)}
    if family == "marian":
        options |= dict.fromkeys(["pad_token_id", "decoder_start_token_id"], len(processor) - 1)
    torch.manual_seed(1)
    model = kind(kind.config_class(**json.loads(json.dumps(options))))
    randomize(model)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    EDITS.get(name, lambda _: None)(folder)


@functools.cache
def reference_folder(name):
    save(name, scratch() / name)
    return scratch() / name


@functools.cache
def folder(name):
    """A small model's folder, or a real model's name."""
    if name not in LAYOUTS:
        return reference_folder(name) if name in MODELS else name
    path = shutil.copytree(reference_folder(name), scratch() / f"{name}-published")
    LAYOUTS[name](path)
    return path


def copy(name, tmp_path):
    return shutil.copytree(folder(name), tmp_path / name)


def takes_images(name):
    return name.split("-")[0] in IMAGE_PROCESSORS


def load(name):
    """transformers' model, and its tokenizer or image processor. `name` may be a folder too."""
    path = reference_folder(name) if name in MODELS else name
    config = hf.AutoConfig.from_pretrained(path)
    class_name = config.architectures[0]
    kind = hf.AutoModel if class_name.endswith("MaskedLM") else getattr(hf, class_name)
    model = kind.from_pretrained(path, attn_implementation="eager", dtype=torch.float32).requires_grad_(False)
    if config.model_type in IMAGE_PROCESSORS:
        return model, hf.AutoImageProcessor.from_pretrained(path, backend="pil")
    return model, hf.AutoTokenizer.from_pretrained(path)


def prepare(processor, text, second=None):
    if isinstance(text, Path):
        return processor(Image.open(text).convert("RGB"), return_tensors="pt")
    return processor(text, second, return_tensors="pt")


def write(model, tokenizer, text, **options):
    """What `generate` writes, and how many tokens that is."""
    inputs = prepare(tokenizer, text)
    start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    ids = model.generate(**inputs, **options)[0, start:]
    return tokenizer.decode(ids, skip_special_tokens=True), len(ids)
