"""Walks the references' own lists of options. Each is changed in turn, and unflip must then refuse it by name
or compute what the reference computes. An option that a new release adds fails here until it has a value."""

import dataclasses
import inspect
import json
import re
import sys

import pytest
import tiny
import torch
import transformers as hf
from outputs import TEXT, assert_same, input_for, ours, theirs
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Dropout, Normalize, Pooling, Transformer

import unflip

ARCHITECTURES = [
    "bert-classifier",
    "roberta",
    "xlm-roberta",
    "mpnet",
    "distilbert",
    "gte",
    "vit",
    "marian",
    "t5",
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "gpt2",
    "modernbert-classifier",
    "deit",
    "dinov2",
    "detr-fixed",
]

# Keys that the base class and the attention masks read from any config.
COMMON = [
    "is_causal",
    "is_decoder",
    "per_layer_config",
    "quantization_config",
    "transformers_weights",
    "auto_map",
]

# Another value for each option that is no plain number or switch, or that the tiny configs leave out.
CONFIG_CHANGES = dict(
    transformers_version="4.0.0",
    architectures=None,
    dtype="float16",
    id2label={"0": "a", "1": "b", "2": "c"},
    label2id={"a": 0},
    num_labels=3,
    problem_type="regression",
    hidden_act="silu",
    activation="relu",
    activation_function="gelu",
    pooler_act="relu",
    feed_forward_proj="gelu",
    dense_act_fn="silu",
    rope_parameters=dict(rope_type="linear", rope_theta=70.0, factor=3.0),
    layer_norm_eps=0.1,
    layer_norm_epsilon=0.1,
    rms_norm_eps=0.1,
    classifier_dropout=0.3,
    bos_token_id=3,
    eos_token_id=3,
    pad_token_id=3,
    decoder_start_token_id=3,
    pooler_output_size=7,
    embedding_size=7,
    head_dim=8,
    num_attention_heads=1,
    n_heads=1,
    encoder_attention_heads=1,
    decoder_attention_heads=1,
    _attn_implementation="eager",
    per_layer_config={"0": {"hidden_act": "relu"}},
    quantization_config={"quant_method": "gptq"},
    transformers_weights="other.safetensors",
    auto_map={"AutoModel": "modeling.Own"},
    n_head=1,
    position_embedding_type="learned",
    backbone_config=tiny.RESNET | dict(hidden_act="silu", downsample_in_bottleneck=True),
    hidden_dropout=0.3,
    summary_last_dropout=0.3,
    num_key_value_heads=1,
    n_inner=7,
    summary_type="last",
    summary_activation="tanh",
    hidden_activation="silu",
    classifier_activation="relu",
    classifier_pooling="cls",
    norm_eps=0.1,
    sliding_window=3,
    layer_types=["sliding_attention", "full_attention"],
    _out_features=["stem"],
    _out_indices=[0],
    out_features=["stem"],
    stage_names=["stem"],
)
SHAPE_ERRORS = [
    "config.json implies",
    "have no tensor",
    "is no part of the model",
    "do not divide",
    "each layer",
]


def config_changes(model):
    config = model.config
    source = inspect.getsource(sys.modules[type(model).__module__])
    read = re.findall(r"\bconfig\.(\w+)\b(?!\()", source) + re.findall(
        r'attr\((?:self\.)?config, "(\w+)"', source
    )
    keys = {field.name for field in dataclasses.fields(config)} | {*read, *config.attribute_map, *COMMON}
    for key in sorted(keys):
        value = getattr(config, key, None)
        if key in CONFIG_CHANGES:
            yield key, CONFIG_CHANGES[key]
        elif key in ("is_causal", "is_decoder"):
            yield from [(key, True), (key, False)]
        elif isinstance(value, bool):
            yield key, not value
        else:
            yield key, value + (1 if isinstance(value, int) else 0.25)


def each_edit(path, changes):
    original = path.read_text() if path.exists() else "{}"
    for key, value in changes:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(json.loads(original) | {key: value}))
        yield key
    path.write_text(original)


def run_or_refuse(run, key, *other_causes):
    """The result, or None after a refusal that names the key."""
    try:
        return run()
    except unflip.Error as error:
        assert any(cause in str(error) for cause in [f'"{key}"', *other_causes]), (key, error)
        return None


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_config(name, tmp_path):
    folder = tiny.copy(name, tmp_path)
    model, processor = tiny.load(name)
    # Without the name of its class, a classifier's checkpoint is an encoder's.
    changes = [(k, v) for k, v in config_changes(model) if k != "architectures"]
    for key in each_edit(folder / "config.json", changes):
        got = run_or_refuse(lambda: ours(folder), key, *SHAPE_ERRORS, "image_size")
        if got is None or key == "return_dict":  # several of the reference's classes cannot run without it
            continue
        edited = type(model).from_pretrained(folder, dtype=torch.float32)
        assert_same(got, theirs(edited, processor, input_for(folder)), key)


# Options that change nothing unless sampling or beam groups are on, or that only make the same search faster.
INERT_IN_GENERATION = """
    temperature top_k top_p min_p top_h typical_p epsilon_cutoff eta_cutoff diversity_penalty use_cache
    cache_config max_cache_len compile_config disable_compile continuous_batching_config low_memory
    prefill_chunk_size num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
    prompt_lookup_num_tokens max_matching_ngram_size assistant_early_exit assistant_lookbehind
    target_lookbehind speculation_type output_attentions output_hidden_states output_scores output_logits
    return_dict_in_generate pad_token_id bos_token_id _from_model_config transformers_version
"""


def test_every_other_generation_option_is_read(tmp_path):
    """A value that suits no option is refused by each that is read. test_decoding compares the results."""
    folder = tiny.copy("t5", tmp_path)
    keys = set(hf.GenerationConfig().to_dict()) - set(INERT_IN_GENERATION.split())
    for key in each_edit(folder / "generation_config.json", [(key, {"a": 1}) for key in keys]):
        with pytest.raises(unflip.Error, match=f'"{key}"'):
            ours(folder)


MODULE_CHANGES = dict(
    transformer_task="fill-mask",
    model_kwargs={"add_pooling_layer": False},
    processor_kwargs={"model_max_length": 5},
    config_kwargs={"hidden_act": "relu"},
    processing_kwargs={"text": {"max_length": 5}},
    backend="onnx",
    modality_config={"text": {"method": "forward", "method_output_name": "pooler_output"}},
    module_input_name="token_embeddings",
    module_output_name="other",
    unpad_inputs=False,
    query_length=5,
    document_length=5,
    query_expansion={"length": 5},
    max_seq_length=5,
    do_lower_case=True,
    tokenizer_name_or_path="elsewhere",
    embedding_dimension=5,
    pooling_mode="max",
    include_prompt=False,
    in_features=5,
    out_features=5,
    bias=False,
    activation_function="torch.nn.modules.activation.ReLU",
    use_residual=True,
    dropout=0.9,
    model_type="SparseEncoder",
    __version__={},
    prompts={"query": "why "},
    default_prompt_name="document",
    similarity_fn_name="dot",
    truncate_dim=3,
)


@pytest.fixture
def sentence_model(tmp_path):
    torch.manual_seed(0)
    first = Transformer(str(tiny.reference_folder("bert")))
    modules = [first, Pooling(32), Dense(32, 16), Dropout(), Normalize()]
    prompts = dict(query="what ", document="so ")
    model = SentenceTransformer(modules=modules, device="cpu", prompts=prompts, default_prompt_name="query")
    model.save(str(tmp_path), create_model_card=False)
    return model


def test_sentence_transformers_modules(sentence_model, tmp_path):
    files = {"config_sentence_transformers.json": [*sentence_model._get_model_config(), "truncate_dim"]}
    for entry, module in zip(
        json.loads((tmp_path / "modules.json").read_text()), sentence_model, strict=True
    ):
        given = {"model_name_or_path", "init_weight", "init_bias"}
        arguments = set(inspect.signature(type(module)).parameters) - given
        files[f"./{entry['path']}/{module.config_file_name}"] = sorted({*module.config_keys, *arguments})
    for file, keys in files.items():
        for key in each_edit(tmp_path / file, [(key, MODULE_CHANGES[key]) for key in keys]):
            got = run_or_refuse(lambda: ours(tmp_path), key, *SHAPE_ERRORS)
            if got is not None:
                assert_same(got, SentenceTransformer(str(tmp_path), device="cpu").encode(TEXT), file, key)


@pytest.mark.parametrize("name", ["cosine", "dot", "euclidean", "manhattan"])
def test_similarity(sentence_model, tmp_path, name):
    sentence_model.similarity_fn_name = name
    sentence_model.save(str(tmp_path), create_model_card=False)
    with unflip.Model(tmp_path) as model:
        assert model.info.similarity == name
