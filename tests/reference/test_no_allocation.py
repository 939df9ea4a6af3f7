"""After unflip_reserve nothing in the process allocates, whatever the inputs and the faults."""

import json
import shutil

import pytest
import tiny
from huggingface_hub import snapshot_download

# Texts that normalizers and byte spellings lengthen most, one long word, and marks that need sorting.
HARD = ["\ufdfa" * 200, "x" * 600, " " * 599 + "a", "한" * 200, "a" + "\u0301\u0323" * 149, "1 漢,İ" * 70]
TEXTS = [*HARD, *tiny.TEXTS]


def count(drive, folder, protect="repair", dtype="f32", threads=2, beams=1, inputs=12, tokens=0, texts=TEXTS):
    counts = json.loads(
        drive("allocations", folder, protect, dtype, threads, beams, inputs, tokens, *texts).stdout
    )
    assert counts.pop("seen_in_jansson") > 0
    allocations = counts.pop("allocations")
    assert protect != "repair" or all(counts.values()), counts
    return allocations


@pytest.mark.parametrize(
    "name, options",
    [
        ("bert", dict(inputs=1030, protect="none", texts=tiny.TEXTS)),
        ("bert-classifier", dict(protect="twice", threads=1)),
        ("roberta-classifier", dict(dtype="int8")),
        ("xlm-roberta", dict(dtype="bf16", threads=3)),
        ("vit", dict(inputs=20)),
        ("vit-odd", dict(protect="none", inputs=1)),
        ("marian", dict(beams=4)),
        ("t5", dict(inputs=200, tokens=48, texts=tiny.TEXTS)),
        ("t5-gated", dict(beams=16, inputs=14, tokens=48, texts=tiny.TEXTS, dtype="int8")),
        ("llama", dict(beams=3, inputs=3, tokens=620)),
        ("llama-odd", dict(protect="finite", inputs=200, tokens=48, texts=tiny.TEXTS)),
    ],
)
def test_a_session_that_is_set_up_allocates_nothing(drive, name, options):
    assert count(drive, tiny.folder(name), **options) == 0


@pytest.mark.parametrize("name, words", [(tiny.T5_SMALL, 32128), (tiny.SMOLLM, 49152)])
def test_nor_do_real_tokenizers(drive, tmp_path, name, words):
    """They have character maps, merges and regular expressions. The model under them is a small one."""
    real = snapshot_download(name, allow_patterns=["tokenizer.json", "tokenizer_config.json"])
    sizes = tiny.sizes(16, 1, 16, num_hidden_layers=1, vocab_size=words, max_position_embeddings=128)
    tiny.hf.LlamaForCausalLM(tiny.hf.LlamaConfig(**sizes)).save_pretrained(tmp_path)
    for file in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(f"{real}/{file}", tmp_path)
    assert count(drive, tmp_path, "none", inputs=len(HARD)) == 0


def test_beyond_the_limits_it_runs_on_and_allocates(drive):
    assert count(drive, tiny.folder("bert"), tokens=4) > 0
