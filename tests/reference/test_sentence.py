"""Embeddings against sentence-transformers', element by element."""

import json
import shutil

import numpy as np
import pytest
import tiny
import tokenizers
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

OLD_KEYS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
PROMPTS = {"s2p_query": "Instruct: find a passage\nQuery: ", "passage": "text: "}
TEXTS = [*tiny.TEXTS, "", "  Outer Spaces ", "far too long " * 30]


def check(unflip, folder, texts=TEXTS, prompt=None, reference=None):
    model = SentenceTransformer(str(reference or folder), device="cpu")
    done = unflip("embed", folder, *(["--prompt", prompt] if prompt else []), input=tiny.lines(texts))
    np.testing.assert_allclose(tiny.rows(done), model.encode(texts, prompt_name=prompt), rtol=0, atol=1e-5)
    return done


def save(folder, name, pooling, *after, **options):
    first = Transformer(str(tiny.reference_folder(name)), max_seq_length=48)
    modules = [first, Pooling(first.get_embedding_dimension(), **pooling), *after]
    SentenceTransformer(modules=modules, device="cpu", **options).save(str(folder), create_model_card=False)
    return folder


def as_old_save(folder, **settings):
    """As releases before 5.4 wrote it."""
    modules = json.loads((folder / "modules.json").read_text())
    for module in modules:
        module["type"] = "sentence_transformers.models." + module["type"].split(".")[-1]
        if module["type"].endswith("Normalize"):
            shutil.rmtree(folder / module["path"])
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 40} | settings))
    path = folder / "1_Pooling/config.json"
    config = json.loads(path.read_text())
    modes = np.atleast_1d(config["pooling_mode"]).tolist()
    tiny.edit(path, **{key: mode in modes for mode, key in OLD_KEYS.items()}, pooling_mode=...)
    tiny.edit(path, word_embedding_dimension=config["embedding_dimension"], embedding_dimension=...)


@pytest.mark.parametrize(
    "name",
    [
        tiny.MINILM,
        pytest.param("sentence-transformers/all-mpnet-base-v2", marks=tiny.full),
        pytest.param("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", marks=tiny.full),
    ],
)
def test_real_embeddings(unflip, name):
    texts = [*TEXTS, "Škoda in Kyōto, 中文 ☃", "Flips in memory are rare, but they do happen. " * 60]
    assert "texts were truncated" in check(unflip, name, texts).stderr


def test_sts12(unflip, shared):
    done = unflip("eval", tiny.MINILM, "--task", "sts", "--data", shared / "data/sts12/test.jsonl", "--json")
    assert round(json.loads(done.stdout)["clean"], 2) == 72.37


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("mode", [*OLD_KEYS, ["lasttoken", "max", "cls"]], ids=str)
def test_pooling(unflip, tmp_path, mode, include_prompt):
    pooling = dict(pooling_mode=mode, include_prompt=include_prompt)
    save(tmp_path, "bert-odd", pooling, prompts=PROMPTS)
    check(unflip, tmp_path)
    check(unflip, tmp_path, prompt="s2p_query")
    as_old_save(tmp_path)
    check(unflip, tmp_path, prompt="passage")


@pytest.mark.parametrize("name", ["roberta", "xlm-roberta", "mpnet"])
def test_default_prompt_and_lowercasing(unflip, tmp_path, name):
    save(tmp_path, name, dict(include_prompt=False), prompts=PROMPTS, default_prompt_name="passage")
    check(unflip, tmp_path)
    as_old_save(tmp_path, do_lower_case=True)
    check(unflip, tmp_path, prompt="s2p_query")


@pytest.mark.parametrize("activation", [torch.nn.Tanh(), torch.nn.Identity(), torch.nn.GELU()], ids=str)
def test_dense_and_normalize(unflip, tmp_path, activation):
    torch.manual_seed(2)
    after = Dense(64, 17, activation_function=activation), Normalize(), Dense(17, 5, bias=False), Normalize()
    check(unflip, save(tmp_path, "bert", dict(pooling_mode=["mean", "max"]), *after))
    as_old_save(tmp_path)
    tiny.edit(tmp_path / "2_Dense/config.json", activation_function=...)
    torch.save(after[0].state_dict(), tmp_path / "2_Dense/pytorch_model.bin")
    (tmp_path / "2_Dense/model.safetensors").unlink()
    check(unflip, tmp_path)
    names = [site["name"] for site in json.loads(unflip("sites", tmp_path, "--json").stdout)["sites"]]
    assert len(set(names)) == len(names)


def test_a_plain_encoder_is_mean_pooled(unflip):
    check(unflip, tiny.folder("bert"))


@pytest.mark.parametrize("name", ["new", "stella"])
def test_the_first_gte_checkpoints(unflip, tmp_path, name):
    torch.manual_seed(3)
    dense = [Dense(128, 24, activation_function=torch.nn.Identity())] if name == "stella" else []
    reference = save(
        tmp_path / "a", name, dict(pooling_mode="mean" if dense else "cls"), *dense, prompts=PROMPTS
    )
    as_old_save(reference)
    published = shutil.copytree(reference, tmp_path / "b")
    tiny.LAYOUTS[name](published)
    for prompt in None, "s2p_query":
        check(unflip, published, prompt=prompt, reference=reference)


def test_other_modules_are_refused(unflip, tmp_path):
    save(tmp_path, "bert", {}, Dense(32, 32, use_residual=True))
    assert '2_Dense/config.json: "use_residual"' in unflip("sites", tmp_path, status=1).stderr
    tiny.edit(tmp_path / "1_Pooling/config.json", pooling_mode="median")
    assert '"pooling_mode": "median"' in unflip("sites", tmp_path, status=1).stderr
    (tmp_path / "modules.json").write_text('[{"path": "", "type": "sentence_transformers.models.Router"}]')
    assert "Router" in unflip("sites", tmp_path, status=1).stderr
    (tmp_path / "modules.json").write_text('{"path": ""}')
    assert "modules.json" in unflip("sites", tmp_path, status=1).stderr


def test_a_language_model_as_qwen3_embedding_is_published(unflip, tmp_path):
    """The config names the class with a head, and the tokenizer's file appends the token that is pooled."""
    folder = save(tmp_path, "qwen3-embedder", dict(pooling_mode="lasttoken"), Normalize(), prompts=PROMPTS)
    as_old_save(folder)
    tiny.edit(folder / "config.json", architectures=["Qwen3ForCausalLM"], tie_word_embeddings=True)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    end = tokenizers.processors.TemplateProcessing("$A <|endoftext|>", special_tokens=[("<|endoftext|>", 0)])
    tokenizer.post_processor = tokenizers.processors.Sequence([tokenizers.processors.ByteLevel(), end])
    tokenizer.save(str(folder / "tokenizer.json"))
    check(unflip, folder)
    check(unflip, folder, prompt="s2p_query")
