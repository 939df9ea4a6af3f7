"""Every architecture against transformers' eager attention, site by site."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from huggingface_hub import snapshot_download
from tiny import full

from unflip.torch import record

EMBED, CLASSIFY, WRITE, SCORE = range(4)
STEPS = 6
SENTENCE = "A cosmic ray flipped one bit, and nobody noticed."

# Sums and lookups that transformers does not keep apart; the next site depends on each.
UNSEEN = {
    "type",
    "class",
    "pixels",
    "pool",
    "dense",
    "dense.act",
    "normalize",
    "distillation",
    "head.sum",
    "head.mean",
}


def read_sites(drive, folder, mode, text, second, names):
    data = drive("read_sites", folder, mode, STEPS, text, second or "", *names, encoding=None).stdout
    offset = 0
    for name in names:
        shape = np.frombuffer(data, np.uintp, 3, offset).tolist()
        values = np.frombuffer(data, np.float32, math.prod(shape), offset + 24).reshape(shape)
        offset += 24 + values.nbytes
        yield name, values


def reference_sites(model, inputs, mode):
    if mode == WRITE:
        return record(model, lambda: model.generate(**inputs, num_beams=1, max_new_tokens=STEPS))
    return record(model, lambda: model(inputs["input_ids"][:, :-1]) if mode == SCORE else model(**inputs))


def check_sites(unflip, drive, name, texts, second=None, layers=None, tolerance=2e-5):
    """The tolerance is a share of the site's greatest value."""
    model, processor = tiny.load(name)
    listed = json.loads(unflip("sites", tiny.folder(name), "--json").stdout)["sites"]
    folder = (
        tiny.folder(name) if name in tiny.MODELS else snapshot_download(name, allow_patterns="config.json")
    )
    mode = WRITE if model.can_generate() else CLASSIFY if "For" in type(model).__name__ else EMBED
    mode = SCORE if mode == WRITE and not model.config.is_encoder_decoder else mode
    for text in texts:
        want = reference_sites(model, tiny.prepare(processor, text, second), mode)
        assert all(
            site["name"] in want or site["layer"] is None and site["role"] in UNSEEN for site in listed
        )
        names = [
            s["name"] for s in listed if s["name"] in want and (not layers or s["layer"] in (None, *layers))
        ]
        for site, got in read_sites(drive, folder, mode, text, second, names):
            assert got.shape == want[site].shape, site
            assert np.abs(got - want[site]).max() <= tolerance * np.abs(want[site]).max(), site


@pytest.mark.parametrize("name", [name for name in tiny.MODELS if "detr" not in name])
def test_random_weights(unflip, drive, name, tmp_path):
    texts = [tiny.picture(tmp_path / "a.png")] if tiny.takes_images(name) else tiny.TEXTS[2:4]
    if name.startswith(("qwen", "gpt2")):  # their tokenizers add no token, and one alone is only predicted
        texts[1] += "y"
    check_sites(unflip, drive, name, texts)


@pytest.mark.parametrize("name", [name for name in tiny.MODELS if name.endswith("classifier")])
def test_text_pairs(unflip, drive, name):
    check_sites(unflip, drive, name, tiny.TEXTS[:1], tiny.TEXTS[1])


@pytest.mark.parametrize("name", ["mpnet", "t5", "t5-odd", "llama3", "mistral", "modernbert"])
def test_past_the_last_bucket_and_a_prompt_chunk(unflip, drive, name):
    check_sites(unflip, drive, name, ["abcdefghi " * 30 + "z"], layers=[name == "modernbert"])


@pytest.mark.parametrize("name", ["roberta", "mpnet"])
def test_a_literal_padding_token_takes_no_position(unflip, drive, name):
    check_sites(unflip, drive, name, ["a<pad>b c"], layers=[0])


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        (tiny.MINILM, None),
        (tiny.T5_SMALL, [5]),
        pytest.param("sentence-transformers/all-mpnet-base-v2", [0, 11], marks=full),
        pytest.param("FacebookAI/roberta-base", [0, 11], marks=full),
        pytest.param("FacebookAI/xlm-roberta-base", [0, 11], marks=full),
        pytest.param("distilbert/distilbert-base-uncased-finetuned-sst-2-english", [0, 5], marks=full),
        pytest.param("google/flan-t5-small", [0, 7], marks=full),
        pytest.param(tiny.SMOLLM, [0, 29], marks=full),
        pytest.param("openai-community/gpt2", [0, 11], marks=full),
    ],
)
def test_real_checkpoints(unflip, drive, name, layers):
    texts = [SENTENCE, "translate English to German: Où est Škoda?"]
    check_sites(unflip, drive, name, texts, layers=layers, tolerance=1e-4)


@full
def test_real_cross_encoder(unflip, drive):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    check_sites(unflip, drive, name, ["what flips bits?", "who noticed?"], SENTENCE, tolerance=1e-4)


@full
def test_real_modernbert(unflip, drive):
    text = SENTENCE * 8  # longer than a local layer's window
    check_sites(unflip, drive, "answerdotai/ModernBERT-base", [text], layers=[1, 21], tolerance=1e-4)


@full
def test_real_dinov2(unflip, drive, shared):
    photo = min((shared / "data/imagenet-sample").glob("*/*"))
    check_sites(unflip, drive, "facebook/dinov2-small", [photo], layers=[0, 11], tolerance=1e-4)


@full
def test_real_vit(unflip, drive, shared):
    name = "google/vit-base-patch16-224"
    photos = sorted(path for path in (shared / "data/imagenet-sample").glob("*/*"))[::40][:4]
    check_sites(unflip, drive, name, photos[:1], layers=[11], tolerance=1e-4)
    model, processor = tiny.load(name)
    for photo, got in zip(photos, tiny.rows(unflip("classify", name, *photos, "--json")), strict=True):
        logits = model(**tiny.prepare(processor, photo)).logits[0]
        assert got["label"] == model.config.id2label[logits.argmax().item()]
        np.testing.assert_allclose(got["logits"], logits, atol=1e-4)


@pytest.mark.parametrize("name", ["llama", pytest.param(tiny.SMOLLM, marks=full)])
def test_perplexity(unflip, name, tmp_path):
    model, tokenizer = tiny.load(name)
    texts = [text for text in tiny.TEXTS if len(text) > 1]
    ids = [tiny.prepare(tokenizer, text)["input_ids"] for text in texts]
    loss = sum(model(x, labels=x).loss.item() * (x.numel() - 1) for x in ids) / sum(
        x.numel() - 1 for x in ids
    )
    (tmp_path / "a.txt").write_text(tiny.lines(texts))
    done = unflip("eval", tiny.folder(name), "--task", "perplexity", "--data", tmp_path / "a.txt", "--json")
    assert json.loads(done.stdout)["clean"] == pytest.approx(math.exp(loss), rel=1e-4)


@full
def test_gte_at_8192_tokens(unflip):
    model, tokenizer = tiny.load("new")
    model.set_attn_implementation("sdpa")
    text = " ".join(np.random.default_rng(0).choice(list(tiny.LETTERS), 9000))
    inputs = tokenizer(text, truncation=True, max_length=8192, return_tensors="pt")
    done = unflip("embed", tiny.folder("new"), input=text)
    torch.testing.assert_close(torch.tensor(tiny.rows(done)), model(**inputs)[0].mean(1), atol=1e-4, rtol=0)
    assert "8192 tokens" in done.stderr


def refused(unflip, folder, *words):
    message = unflip("sites", folder, status=1).stderr
    assert message.count("\n") == 1 and all(word in message for word in words), message


@pytest.mark.parametrize(
    ("name", "file", "key", "value"),
    [
        ("bert", "config", "model_type", "mamba"),
        ("bert", "config", "position_embedding_type", "relative_key"),
        ("bert", "config", "is_decoder", True),
        ("bert", "config", "add_cross_attention", True),
        ("bert", "config", "hidden_act", "mish"),
        ("bert", "config", "pruned_heads", {"0": [1]}),
        ("bert", "config", "quantization_config", {"bits": 4}),
        ("bert", "config", "hidden_size", ...),
        ("bert", "config", "num_hidden_layers", -1),
        ("bert", "config_sentence_transformers", "truncate_dim", 8),
        ("bert", "config_sentence_transformers", "default_prompt_name", "query"),
        ("bert", "sentence_bert_config", "transformer_task", "fill-mask"),
        ("bert", "sentence_bert_config", "processing_kwargs", {"text": {"max_length": 8}}),
        ("bert-classifier", "config", "id2label", {"0": "a", "1": "b", "7": "c"}),
        ("mpnet", "config", "relative_attention_num_buckets", 16),
        ("new", "config", "layer_norm_type", "rms_norm"),
        ("new", "config", "pack_qkv", False),
        ("new", "config", "logn_attention_scale", True),
        ("new", "config", "position_embedding_type", "absolute"),
        ("vit", "config", "num_channels", 1),
        ("vit", "preprocessor_config", "do_center_crop", True),
        ("vit", "preprocessor_config", "resample", 1),
        ("vit", "preprocessor_config", "size", 64),
        ("marian", "config", "share_encoder_decoder_embeddings", False),
        ("t5", "config", "architectures", ["T5EncoderModel"]),
        ("t5", "config", "relative_attention_max_distance", 1000),
        ("llama", "config", "architectures", ["LlamaForSequenceClassification"]),
        ("llama", "config", "partial_rotary_factor", 0.5),
        ("llama", "config", "is_causal", False),
        ("llama", "generation_config", "eos_token_id", 1000),
    ],
)
def test_options_are_refused_by_name(unflip, tmp_path, name, file, key, value):
    folder = tiny.copy(name, tmp_path)
    tiny.edit(folder / f"{file}.json", **{key: value})
    refused(unflip, folder, f'{file}.json: "{key}"')


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("marian", "num_beam_groups", 3),
        ("marian", "bad_words_ids", [[3, 4]]),
        ("marian", "forced_eos_token_id", [0, 1]),
        ("llama", "repetition_penalty", -1.1),
    ],
)
def test_a_generation_option_is_refused_only_when_text_is_written(unflip, tmp_path, name, key, value):
    folder = tiny.copy(name, tmp_path)
    tiny.edit(folder / "generation_config.json", **{key: value})
    for command in [["generate", folder], ["eval", folder, "--data", "-"]]:
        assert f'generation_config.json: "{key}"' in unflip(*command, input="a bit", status=1).stderr
    assert unflip("sites", folder).stdout == unflip("sites", tiny.folder(name)).stdout
    if name == "llama":
        score = ["--task", "perplexity", "--data", "-", "--json"]
        edited, plain = (
            tiny.rows(unflip("eval", f, *score, input="a bit")) for f in [folder, tiny.folder(name)]
        )
        assert edited[0]["clean"] == plain[0]["clean"]


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("llama", {"rope_parameters": {"rope_type": "yarn", "factor": 2}}, ["rope_type", "yarn"]),
        ("new", {"rope_scaling": {"type": "ntk", "factor": 2, "mixed_b": 0.5}}, ["mixed_b"]),
        ("bert", {"intermediate_size": 65}, ["intermediate.dense.weight", "[64, 32]", "[65, 32]"]),
        ("bert", {"num_hidden_layers": 3}, ["no tensor", "encoder.layer.2."]),
        ("roberta-classifier", {"num_labels": 1 << 24}, ["out_proj.weight", "[16777216, 40]"]),
        ("bert", {"num_attention_heads": 5}, ["5 heads"]),
        ("llama", {"tie_word_embeddings": False}, ['no tensor "lm_head.weight"']),
        ("llama", {"num_key_value_heads": 4}, ["k_proj.weight", "[32, 64]"]),
    ],
)
def test_configs_that_do_not_fit(unflip, tmp_path, name, changes, words):
    folder = tiny.copy(name, tmp_path)
    tiny.edit(folder / "config.json", **changes)
    refused(unflip, folder, *words)


@pytest.mark.parametrize(
    "path",
    [
        "bert/config.json",
        "bert/model.safetensors",
        "bert/tokenizer.json",
        "vit/preprocessor_config.json",
        "marian/vocab.json",
    ],
)
def test_a_missing_file_is_named(unflip, tmp_path, path):
    folder = tiny.copy(str(Path(path).parent), tmp_path)
    (tmp_path / path).unlink()
    refused(unflip, folder, Path(path).name)


DAMAGE = {
    "empty": lambda path, data: path.write_bytes(b""),
    "": lambda path, data: path.write_bytes(data[: len(data) // 2]),
    "Git LFS pointer": lambda path, data: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "web page": lambda path, data: path.write_text("\n<!DOCTYPE html><html>Sign in</html>"),
    "not a": lambda path, data: path.write_text('{"a": 1}' if data.startswith(b"[") else str([1] * 9)),
    "not a regular file": lambda path, data: os.mkfifo(path),
    "No such file": lambda path, data: path.symlink_to("lost-blob"),
}


@pytest.mark.parametrize("name", ["bert", "vit", "marian", "marian-legacy"])
def test_every_damaged_file_is_named_with_its_cause(unflip, tmp_path, name):
    folder = tiny.copy(name, tmp_path)
    if name == "bert":
        (folder / "modules.json").write_text(
            '[{"path": "1", "type": "sentence_transformers.models.Pooling"}]'
        )
        for file in [
            "1/config",
            "sentence_bert_config",
            "config_sentence_transformers",
            "special_tokens_map",
        ]:
            tiny.edit(folder / f"{file}.json", unused=1)
    for path in [path for path in folder.rglob("*.*") if path.name != "target.spm"]:
        data = path.read_bytes()
        for words, damage in DAMAGE.items():
            path.unlink()
            damage(path, data)
            refused(unflip, folder, str(path), words)
        path.unlink()
        path.write_bytes(data)
    unflip("sites", folder)
