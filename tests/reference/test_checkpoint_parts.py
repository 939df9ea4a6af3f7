"""Every tensor and file of a checkpoint is used, known to be inert, or refused by name."""

import json
import math
import shutil

import pytest
import sentencepiece
import tiny
import torch
import transformers as hf
from mock_hub import REPO, MockHub
from outputs import TEXT, assert_same, input_for, ours, refusal, theirs
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer


def add_tensors(folder, tensors):
    path = folder / "model.safetensors"
    save_file(load_file(path) | tensors, path)


def check(folder):
    assert_same(ours(folder), theirs(*tiny.load(folder), input_for(folder)))


def save_modules(folder, name, *after):
    torch.manual_seed(0)
    model = SentenceTransformer(modules=[Transformer(str(tiny.folder(name))), *after], device="cpu")
    model.save(str(folder), create_model_card=False)
    return model


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("bert", "linear.weight"),
        ("bert", "encoder.layer.2.output.dense.bias"),
        ("bert", "encoder.layer.0.attention.self.query.lora_A.default.weight"),
        ("llama", "model.layers.0.self_attn.q_proj.bias"),
        ("llama", "model.layers.0.self_attn.q_norm.weight"),
        ("vit", "vit.embeddings.distillation_token"),
        ("marian", "model.encoder.layernorm_embedding.weight"),
        ("t5", "encoder.block.1.layer.0.SelfAttention.relative_attention_bias.weight"),
    ],
)
def test_a_tensor_that_nothing_reads_is_refused(tmp_path, name, tensor):
    folder = tiny.copy(name, tmp_path)
    add_tensors(folder, {tensor: torch.ones(32)})
    assert f'model.safetensors: the tensor "{tensor}"' in refusal(folder)


@pytest.mark.parametrize(
    ("name", "class_name"),
    [
        ("bert", "BertForPreTraining"),
        ("roberta", "RobertaForMaskedLM"),
        ("mpnet", "MPNetForMaskedLM"),
        ("distilbert", "DistilBertForMaskedLM"),
        ("gte", "GteForMaskedLM"),
        ("vit-odd", "ViTForMaskedImageModeling"),
    ],
)
def test_heads_of_pretraining_buffers_and_stray_keys_are_inert(tmp_path, name, class_name):
    folder = tiny.copy(name, tmp_path)
    getattr(hf, class_name).from_pretrained(folder).save_pretrained(folder)
    add_tensors(folder, {"embeddings.position_ids": torch.arange(64)[None]})
    tiny.edit(
        folder / "config.json",
        best_loss=math.inf,
        limits=[-math.inf, math.nan],
        note='a "NaN" \\',
        big=10**400,
    )
    assert_same(ours(folder), ours(tiny.folder(name)))


def test_nan_is_refused_where_a_number_is_needed(tmp_path):
    folder = tiny.copy("bert", tmp_path)
    tiny.edit(folder / "config.json", layer_norm_eps=math.nan)
    assert '"layer_norm_eps": "NaN" is not a number' in refusal(folder)


@pytest.mark.parametrize(
    ("name", "table", "copy"),
    [
        ("llama", "model.embed_tokens.weight", "lm_head.weight"),
        ("t5", "shared.weight", "lm_head.weight"),
        ("t5", "shared.weight", "encoder.embed_tokens.weight"),
        ("marian", "model.shared.weight", "model.decoder.embed_tokens.weight"),
    ],
)
def test_a_tie_is_judged_on_the_whole_table(tmp_path, name, table, copy):
    folder = tiny.copy(name, tmp_path)
    values = load_file(folder / "model.safetensors")[table].clone()
    values[:2] += torch.linspace(-1, 1, values.shape[1])
    values[-1] *= -1
    add_tensors(folder, {copy: values})
    check(folder)
    assert abs(ours(folder) - ours(tiny.folder(name))).max() > 1e-3


def test_marians_stored_positions_count_if_they_are_not_the_sinusoids(tmp_path):
    folder = tiny.copy("marian", tmp_path)
    add_tensors(
        folder,
        {"model.encoder.embed_positions.weight": torch.linspace(-2, 2, 64 * 32).view(32, 64).T.contiguous()},
    )
    check(folder)


@pytest.mark.parametrize(
    ("rows", "tokens", "loads"),
    [
        (30522, 5000, False),
        (30522, 30000, False),
        (32768, 16384, False),
        (30528, 30522, True),
        (32768, 30522, True),
        (30559, 30522, True),
    ],
)
def test_a_cut_vocabulary_is_refused_and_a_padded_table_is_not(tmp_path, rows, tokens, loads):
    folder = tiny.copy("bert", tmp_path)
    words = list(tiny.word_pieces("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"))
    (folder / "vocab.txt").write_text(tiny.lines(words + [f"w{i}" for i in range(len(words), tokens)]))
    (folder / "tokenizer.json").unlink()
    add_tensors(folder, {"embeddings.word_embeddings.weight": torch.zeros(rows, 32)})
    tiny.edit(folder / "config.json", vocab_size=rows)
    message = refusal(folder)
    assert not message if loads else f"vocab.txt has {tokens} tokens" in message


def test_modules_after_a_vit(tmp_path):
    model = save_modules(tmp_path, "vit", Pooling(32, "mean"), Dense(32, 16), Normalize())
    image = Image.open(input_for(tmp_path)).resize((32, 32))  # the reference resizes with torchvision
    image.save(tmp_path / "a.png")
    assert_same(ours(tmp_path, tmp_path / "a.png"), model.encode([image])[0])


def test_a_deit_extractor_has_its_own_defaults(tmp_path):
    folder = tiny.copy("vit", tmp_path)
    settings = dict(feature_extractor_type="DeiTFeatureExtractor", size=40, crop_size=32)
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    processor = hf.DeiTImageProcessorPil.from_pretrained(folder)
    assert_same(ours(folder), theirs(tiny.load("vit")[0], processor, input_for(folder)))


def test_a_cut_list_of_merges_is_refused(tmp_path):
    folder = tiny.copy("roberta", tmp_path)
    (folder / "tokenizer.json").unlink()
    tiny.edit(folder / "vocab.json", **tiny.numbered(f"w{i}" for i in range(2000)))
    (folder / "merges.txt").write_text("#version: 0.2\nw 1\n")
    assert "merges.txt: 1 merges are too few" in refusal(folder)


def test_pooling_makes_a_classifiers_checkpoint_an_embedder(tmp_path):
    model = save_modules(tmp_path, "bert-classifier", Pooling(32, "max"))
    shutil.copytree(tiny.folder("bert-classifier"), tmp_path, dirs_exist_ok=True)
    assert_same(ours(tmp_path), model.encode(TEXT))


@pytest.mark.parametrize(
    ("name", "module"),
    [("llama", "Dense"), ("t5", "Pooling"), ("bert-classifier", "Dense"), ("vit", "Normalize")],
)
def test_a_module_that_is_not_applied_is_refused(tmp_path, name, module):
    folder = tiny.copy(name, tmp_path)
    listed = [
        dict(path=path, type=f"sentence_transformers.models.{kind}")
        for path, kind in [("", "Transformer"), ("1", module)]
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    assert "modules.json" in refusal(folder) and module in refusal(folder)


def test_the_transformer_in_a_folder_of_its_own(tmp_path):
    save_modules(tmp_path, "roberta", Pooling(32, "cls"), Dense(32, 8))
    (inner := tmp_path / "0_Transformer").mkdir()
    for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]:
        (tmp_path / name).rename(inner / name)
    (tmp_path / "sentence_bert_config.json").unlink()
    tiny.edit(inner / "sentence_roberta_config.json", max_seq_length=9)
    tiny.edit(tmp_path / "config.json", __version__="0.4.1")
    listed = json.loads((tmp_path / "modules.json").read_text())
    listed[0]["path"] = inner.name
    (tmp_path / "modules.json").write_text(json.dumps(listed))
    assert_same(ours(tmp_path), SentenceTransformer(str(tmp_path), device="cpu").encode(TEXT))


@pytest.mark.parametrize(
    ("family", "file", "ids"),
    [
        ("t5", "spiece.model", dict(pad_id=0, eos_id=1, unk_id=2, bos_id=-1)),
        ("xlm-roberta", "sentencepiece.bpe.model", {}),
        ("roberta", "merges.txt", None),
    ],
)
def test_a_vocabulary_from_before_tokenizer_json(drive, tmp_path, family, file, ids):
    tiny.edit(tmp_path / "config.json", model_type=family)
    if ids is None:
        trained = tiny.roberta_tokenizer().train_new_from_iterator(tiny.TEXTS, 300)
        trained.backend_tokenizer.model.save(str(tmp_path))
    else:
        options = dict(
            vocab_size=50,
            hard_vocab_limit=False,
            minloglevel=2,
            user_defined_symbols=["<sep>"],
            control_symbols=["<cls>"],
        )
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(tiny.TEXTS), model_prefix=tmp_path / "m", **options, **ids
        )
        (tmp_path / "m.model").rename(tmp_path / file)
    texts = [*tiny.TEXTS, " ﬁne  ＡＢ ☃", "a <extra_id_0> b<extra_id_99></s><mask><pad>", "a<sep> <cls>b"]
    got = tiny.rows(
        drive("tokenize", tmp_path, input=tiny.lines(json.dumps({"text": text}) for text in texts))
    )
    assert [row["ids"] for row in got] == hf.AutoTokenizer.from_pretrained(tmp_path)(texts)["input_ids"]


@pytest.fixture
def hub():
    hub = MockHub()
    yield hub
    hub.close()


def download(drive, hub, home, files, model=REPO, **options):
    hub.publish({name: text.encode() for name, text in files.items()})
    return drive("hub", model, env={"HF_HOME": str(home), "HF_ENDPOINT": hub.endpoint}, **options)


def distinct(*names):
    return {name: json.dumps({"name": name}) for name in names}


def downloaded(hub):
    return {request.file for request in hub.requests if request.method == "GET"} - {"tree"}


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "mamba"},
        {"architecture": "levit_128"},
        {"model_type": "bert", "quantization_config": {}},
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights_are_downloaded(drive, hub, tmp_path, config):
    files = {"config.json": json.dumps(config), "tokenizer.json": "{}", "model.safetensors": "large"}
    assert f'"{list(config)[-1]}"' in download(drive, hub, tmp_path, files, status=1).stderr
    assert downloaded(hub) == {"config.json"}


@pytest.mark.parametrize(
    "names",
    [
        "config.json spiece.model model.safetensors adapter_config.json adapter_model.bin",
        "config.json vocab.json merges.txt chat_template.jinja model.safetensors",
        "config.json processor_config.json model.safetensors",
    ],
)
def test_every_file_that_matters_is_downloaded(drive, hub, tmp_path, names):
    download(drive, hub, tmp_path, distinct(*names.split(), "README.md"))
    assert downloaded(hub) == set(names.split())
