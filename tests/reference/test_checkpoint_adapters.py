"""LoRA adapters against peft."""

import dataclasses
import json
import shutil

import peft
import pytest
import tiny
import torch
import transformers as hf
from outputs import TEXT, assert_same, input_for, ours, refusal, theirs
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

import unflip

# The base model, and the adapter's options.
ADAPTERS = {
    "plain": ("bert", dict(target_modules=["value", "dense"], task_type="FEATURE_EXTRACTION")),
    "rslora": (
        "roberta",
        dict(target_modules=r".*\.0\..*\.(query|key)", use_rslora=True, fan_in_fan_out=True),
    ),
    "patterns": (
        "mpnet",
        dict(
            target_modules=["q", "v"],
            rank_pattern={"1.attention.attn.q": 2},
            alpha_pattern={"^encoder.layer.0.*v": 3, "q": 5},
        ),
    ),
    "biases": ("distilbert", dict(target_modules=["lin1"], bias="all", layers_to_transform=[1])),
    "embeddings": ("bert", dict(target_modules=["word_embeddings", "position_embeddings"])),
    "head": ("distilbert-classifier", dict(target_modules=["q_lin"], task_type="SEQ_CLS")),
    "packed": ("gte", dict(target_modules="all-linear")),
    "convolution": (
        "vit",
        dict(target_modules=["projection", "k_proj", "o_proj", "fc1", "fc2"], modules_to_save=["classifier"]),
    ),
    "tied-table": ("llama", dict(target_modules=["embed_tokens", "up_proj"], task_type="CAUSAL_LM")),
    "tied-head": ("llama", dict(target_modules=["lm_head"], task_type="CAUSAL_LM")),
    "saved-table": ("llama", dict(target_modules=["v_proj"], modules_to_save=["embed_tokens", "norm"])),
    "transposed": ("gpt2", dict(target_modules=["c_attn", "c_proj", "wpe"], task_type="CAUSAL_LM")),
    "qwen3": ("qwen3", dict(target_modules="all-linear", task_type="CAUSAL_LM")),
    "modernbert": ("modernbert-classifier", dict(target_modules=["Wqkv", "Wi"], task_type="SEQ_CLS")),
    "dinov2": ("dinov2", dict(target_modules=["v_proj", "o_proj", "fc1"])),
    "t5": ("t5", dict(target_modules=["q", "wo"], task_type="SEQ_2_SEQ_LM")),
    "marian": ("marian", dict(target_modules=["fc1", "lm_head"], task_type="SEQ_2_SEQ_LM")),
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def train(model, folder, **options):
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=6, **options)).eval()
    torch.manual_seed(0)
    with torch.no_grad():
        for tensor in adapted.parameters():
            tensor += torch.randn_like(tensor) * 0.1 * tensor.requires_grad
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_beside_its_base_and_alone(tmp_path, kind):
    name, options = ADAPTERS[kind]
    model, processor = tiny.load(name)
    given = input_for(tiny.folder(name))
    before = theirs(model, processor, given)
    want = theirs(train(model, tmp_path / "alone", **options), processor, given)
    assert abs(want - before).max() > 1e-3
    assert_same(ours(tmp_path / "alone", given), want)
    both = shutil.copytree(tmp_path / "alone", tiny.copy(name, tmp_path), dirs_exist_ok=True)
    tiny.edit(both / "adapter_config.json", base_model_name_or_path="not/needed")
    assert_same(ours(both), want)


def test_a_new_head_on_a_plain_encoder(tmp_path):
    model = hf.AutoModelForSequenceClassification.from_pretrained(tiny.folder("bert"), num_labels=5)
    adapted = train(model, tmp_path, target_modules=["query"], task_type="SEQ_CLS")
    assert_same(ours(tmp_path), theirs(adapted, tiny.load("bert")[1]))
    tiny.edit(tmp_path / "adapter_config.json", task_type="FEATURE_EXTRACTION")
    assert '"classifier.' in refusal(tmp_path)


def test_as_sentence_transformers_saves_one(tmp_path):
    model = SentenceTransformer(str(tiny.folder("bert")), device="cpu")
    model.add_adapter(peft.LoraConfig(r=2, target_modules=["key"], init_lora_weights=False))
    model.save(str(tmp_path), create_model_card=False)
    assert_same(ours(tmp_path), model.encode(TEXT))


def test_a_base_by_its_hub_name(unflip, tmp_path):
    model, tokenizer = tiny.load(tiny.MINILM)
    want = theirs(train(model, tmp_path, target_modules=["value"]), tokenizer)
    assert (
        json.loads((tmp_path / "adapter_config.json").read_text())["base_model_name_or_path"] == tiny.MINILM
    )
    assert_same(torch.tensor(tiny.rows(unflip("embed", tmp_path, input=TEXT))[0]).numpy(), want)
    tiny.edit(tmp_path / "adapter_config.json", base_model_name_or_path="/no/such/folder")
    assert "/no/such/folder" in unflip("sites", tmp_path, status=1).stderr


@pytest.fixture
def adapted(tmp_path):
    train(tiny.load("bert")[0], tmp_path, target_modules=["value"])
    return tmp_path


def test_reloaded_weights_have_the_adapter(adapted):
    """So many flips are more than the weights' code corrects, so the files are read again."""
    faults = unflip.Faults(target="weights", bits=30, rate=0.3)
    with unflip.Model(adapted) as model:
        clean = model.encode([TEXT])
        assert (model.encode([TEXT], faults=faults) == clean).all() and model.counts.reloads


# Another value for each of LoraConfig's options.
CHANGES = dict(
    task_type="MYSTERY",
    peft_type="IA3",
    auto_mapping={"base_model_class": "BertModel", "parent_library": "transformers"},
    peft_version="0.1.0",
    revision="main",
    r=2,
    lora_alpha=20,
    lora_dropout=0.5,
    target_modules=["query"],
    exclude_modules=".*1.attention.*",
    bias="all",
    modules_to_save=["nothing"],
    init_lora_weights="pissa",
    layers_to_transform=1,
    layers_pattern=None,
    rank_pattern={"value": 2},
    alpha_pattern={"0.attention.self.value": 1},
    megatron_core="other",
    trainable_token_indices=[5],
    qalora_group_size=2,
    layer_replication=[[0, 2], [0, 1]],
    alora_invocation_tokens=[5],
    target_parameters=["weight"],
    use_bdlora={"nblocks": 2},
    **dict.fromkeys(
        ["megatron_config", "arrow_config", "kasa_config", "monteclora_config", "velora_config"], {}
    ),
)
# These only choose an adapter's first values, unless init_lora_weights names them; or are not saved.
INERT = {"loftq_config", "eva_config", "corda_config", "astra_config", "lora_ga_config", "runtime_config"}


def test_every_option_is_implemented_inert_or_refused(adapted):
    path = adapted / "adapter_config.json"
    saved, tokenizer = json.loads(path.read_text()), tiny.load("bert")[1]
    for key in (
        {field.name for field in dataclasses.fields(peft.LoraConfig)} - INERT - {"base_model_name_or_path"}
    ):
        path.write_text(
            json.dumps(
                saved
                | {
                    key: not saved[key]
                    if key not in CHANGES and isinstance(saved[key], bool)
                    else CHANGES[key]
                }
            )
        )
        if message := refusal(adapted):
            assert f'"{key}"' in message
        else:
            reference = peft.PeftModel.from_pretrained(
                hf.AutoModel.from_pretrained(tiny.folder("bert")), adapted
            )
            assert_same(ours(adapted), theirs(reference, tokenizer), key)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lora_B.weight", "lora_magnitude_vector", "lacks its other factor"),
        ("layer.1", "layer.7", "adapts no matrix"),
        ("1.attention.self.value", "1.intermediate.dense", "shape"),
    ],
)
def test_tensors_that_do_not_fit_are_named(adapted, old, new, words):
    path = adapted / "adapter_model.safetensors"
    save_file({name.replace(old, new): tensor for name, tensor in load_file(path).items()}, path)
    tiny.edit(adapted / "adapter_config.json", target_modules=["value", "dense"])
    with pytest.raises(unflip.Error, match=f"adapter_model.safetensors: the tensor .*{words}"):
        ours(adapted)


@pytest.mark.parametrize("file", ["adapter_config.json", "adapter_model.safetensors"])
def test_half_an_adapter_is_refused(adapted, file):
    shutil.copytree(tiny.folder("bert"), adapted, dirs_exist_ok=True)
    (adapted / file).unlink()
    assert file in refusal(adapted)
