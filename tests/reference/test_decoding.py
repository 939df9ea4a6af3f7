"""Translations and completions against transformers' generate."""

import numpy as np
import pytest
import tiny
import torch
import xxhash
from safetensors.torch import load_file, save_file

SENTENCES = [
    "Good morning.",
    "The meeting was moved to Thursday afternoon.",
    "Where is the nearest railway station?",
    "She has never seen the sea.",
    "Prices rose by 3.5% in the first quarter of 2019.",
    "Please close the window before you leave.",
    "The committee did not accept the proposal.",
    "I don't know why the computer stopped.",
    "Children under twelve travel for free.",
    "It rained all night, and the river is high.",
    'He said: "We will try again tomorrow."',
    "This file cannot be opened.",
    "The old bridge was built in 1887.",
    "How much does a ticket to Lyon cost?",
    "Our neighbours grow tomatoes on their roof.",
    "Thank you very much!",
    "The results surprised everybody in the laboratory.",
    "Save your changes before closing the program.",
    "A satellite must survive years of radiation.",
    "They walked home because the last bus had gone.",
    "The museum is closed on Mondays.",
    "Would you like tea or coffee?",
    "Nobody was hurt in the accident.",
    "The law comes into force next year.",
    "My brother works in a small hospital.",
    "Error 404: page not found",
    "If the light turns red, call an engineer.",
    "We need more time.",
    "The orchestra played two pieces by Ravel.",
    "Water boils at a lower temperature in the mountains.",
]


def check(unflip, name, texts, beams=None, *flags, **options):
    """Returns the lengths of the results."""
    model, tokenizer = tiny.load(name)
    if beams:
        flags, options = (*flags, "--beams", beams), options | {"num_beams": beams}
    want = [tiny.write(model, tokenizer, text, **options) for text in texts]
    command = "translate" if model.config.is_encoder_decoder else "generate"
    done = unflip(command, tiny.folder(name), "--json", *flags, input=tiny.lines(texts))
    assert [row["text"] for row in tiny.rows(done)] == [text for text, _ in want]
    assert any(text for text, _ in want) or max(length for _, length in want) == 1
    return [length for _, length in want]


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("name", [tiny.T5_SMALL, pytest.param("google/flan-t5-small", marks=tiny.full)])
def test_real_translations(unflip, name, beams):
    texts = SENTENCES if name == tiny.T5_SMALL else SENTENCES[:6]
    prefix, (model, tokenizer) = "translate English to French: ", tiny.load(name)
    inputs = tokenizer([prefix + text for text in texts], padding=True, return_tensors="pt")
    want = tokenizer.batch_decode(
        model.generate(**inputs, num_beams=beams, max_length=24), skip_special_tokens=True
    )
    done = unflip(
        "translate", name, "--prefix", prefix, "--beams", beams, "--max-length", 24, input=tiny.lines(texts)
    )
    assert done.stdout == tiny.lines(want)


@tiny.full
@pytest.mark.parametrize("beams", [1, 4])
def test_real_completions(unflip, beams):
    texts = ["Cosmic rays are", "def flip(x):", "The capital of France is"]
    check(unflip, tiny.SMOLLM, texts, beams, "--max-new-tokens", 16, max_new_tokens=16)


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    "name",
    ["marian-legacy", "marian-odd", "t5-gated", "llama", "llama-odd", "mistral", "qwen2", "qwen3", "gpt2"],
)
def test_random_weights(unflip, name, beams):
    check(unflip, name, tiny.TEXTS, beams, "--max-new-tokens", 12, max_new_tokens=12)


def with_settings(tmp_path, name, **settings):
    folder = tiny.copy(name, tmp_path)
    tiny.edit(
        folder / "generation_config.json", **{"max_new_tokens": 14, "_from_model_config": False} | settings
    )
    return folder


BANNED = [[i] for i in (0, 2, 4, 5, 5, 9, 12, 17, 20, 21, 27)]
ENDS = [0, 2, 7, 11, 15]


@pytest.mark.parametrize("name", ["marian", "llama-odd"])
@pytest.mark.parametrize(
    "settings",
    [
        {"forced_eos_token_id": None},
        {"forced_eos_token_id": 2, "max_new_tokens": 5},
        {"forced_eos_token_id": 2, "max_new_tokens": 1},
        {"bad_words_ids": BANNED},
        {"bad_words_ids": BANNED, "renormalize_logits": True, "eos_token_id": ENDS},
        {"eos_token_id": ENDS},
        {"eos_token_id": ...},
        {"eos_token_id": ENDS, "length_penalty": 2.0},
        {"eos_token_id": ENDS, "length_penalty": 0.0},
        {"eos_token_id": ENDS, "length_penalty": -0.5},
        {"eos_token_id": ENDS, "length_penalty": 1.5, "early_stopping": True},
        {"eos_token_id": ENDS, "length_penalty": 1.5, "early_stopping": "never"},
        {"max_new_tokens": ..., "max_length": 18},
        {"repetition_penalty": 1.7, "eos_token_id": ENDS},
        {"repetition_penalty": 0.8, "bad_words_ids": BANNED, "renormalize_logits": True},
        {"no_repeat_ngram_size": 2, "min_length": 15, "eos_token_id": ENDS[:4]},
        {"no_repeat_ngram_size": 1, "min_length": 99, "min_new_tokens": 4, "eos_token_id": ENDS[:4]},
        {"encoder_no_repeat_ngram_size": 1},
        {"forced_bos_token_id": 6, "begin_suppress_tokens": list(range(3, 25))},
        {"suppress_tokens": [*range(4, 22), 999]},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_generation_settings(unflip, tmp_path, name, settings):
    folder = with_settings(tmp_path, name, num_beams=4, **settings)
    texts = [text[:12] for text in tiny.TEXTS]
    lengths = check(unflip, folder, texts, 1) + check(unflip, folder, texts)
    assert settings.get("eos_token_id") != ENDS or len(set(lengths)) > 1


@pytest.mark.parametrize("lead", [12, 200])
def test_a_banned_token_far_ahead_of_the_rest(unflip, tmp_path, lead):
    folder = with_settings(
        tmp_path, "marian", bad_words_ids=[[5]], renormalize_logits=True, eos_token_id=ENDS
    )
    tensors = load_file(folder / "model.safetensors")
    tensors["final_logits_bias"][0, 5] += lead
    save_file(tensors, folder / "model.safetensors")
    check(unflip, folder, tiny.TEXTS, 4)


def test_settings_in_an_old_config(unflip, tmp_path):
    folder = with_settings(tmp_path, "marian")
    (folder / "generation_config.json").unlink()
    tiny.edit(folder / "config.json", num_beams=3, max_length=9, bad_words_ids=BANNED)
    assert max(check(unflip, folder, tiny.TEXTS)) == 8


def test_writing_stops_at_the_last_position(unflip, tmp_path):
    folder = with_settings(tmp_path, "marian", eos_token_id=..., forced_eos_token_id=...)
    check(unflip, folder, tiny.TEXTS[:2], 2, "--max-length", 500, max_new_tokens=64)


def test_flags_replace_the_checkpoints_rules(unflip, tmp_path):
    folder = with_settings(tmp_path, "llama-odd", repetition_penalty=3.0, eos_token_id=ENDS)
    rules = dict(repetition_penalty=1.0, no_repeat_ngram_size=2, min_new_tokens=6)
    flags = [word for key, value in rules.items() for word in ("--" + key.replace("_", "-"), value)]
    assert min(check(unflip, folder, tiny.TEXTS, 1, *flags, **rules)) > 6


def gumbel_noise(seed, ids, step, vocabulary):
    """unflip's noise, from NumPy's Philox, whose counter goes up before its first use."""
    key = np.array([seed, int.from_bytes(b"sample")], np.uint64)
    text = xxhash.xxh3_64_intdigest(ids.numpy().astype("<i4").tobytes())
    counters = [(text << 64 | step << 128 | token << 192) - 1 for token in range(vocabulary)]
    bits = np.array([np.random.Philox(counter=c, key=key).random_raw(4)[3] for c in counters])
    return torch.tensor(-np.log(-np.log(((bits >> 12) + 0.5) / 2**52)))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("qwen3", {}),
        ("qwen3", {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.1}),
        ("marian", {"top_k": 0, "top_p": 0.6, "temperature": 1.5}),
        ("llama-odd", {"min_p": 0.3}),
        ("llama-odd", {"typical_p": 0.4}),
        ("llama-odd", {"epsilon_cutoff": 0.04}),
        ("llama-odd", {"eta_cutoff": 0.3}),
    ],
)
def test_sampling_draws_from_the_distribution_of_transformers(unflip, tmp_path, monkeypatch, name, settings):
    """With the same noise in place of its multinomial draw, generate must write the same text."""
    folder = with_settings(tmp_path, name, do_sample=True, **settings)
    (model, tokenizer), want = tiny.load(folder), []
    for text in tiny.TEXTS[:4]:
        ids, steps = tiny.prepare(tokenizer, text)["input_ids"], iter(range(99))

        def draw(p, num_samples, ids=ids, steps=steps):
            return (p.log() + gumbel_noise(5, ids, next(steps), p.shape[1])).argmax(1, keepdim=True)

        monkeypatch.setattr(torch, "multinomial", draw)
        want.append(tiny.write(model, tokenizer, text)[0])
    command = ["translate" if name == "marian" else "generate", folder, "--json", "--sampling-seed", 5]
    for threads, order in [(1, 1), (3, -1)]:
        done = unflip(*command, "--threads", threads, input=tiny.lines(tiny.TEXTS[:4][::order]))
        assert [row["text"] for row in tiny.rows(done)] == want[::order]


def test_beams_ask_for_a_search_and_sampling_flags_for_draws(unflip, tmp_path):
    folder = with_settings(tmp_path, "llama-odd", do_sample=True, temperature=0.6, top_p=0.9)
    check(unflip, folder, tiny.TEXTS, 1, do_sample=False)
    flags = ["--temperature", 0.6, "--top-p", 0.9, "--max-new-tokens", 14]
    drawn = unflip("generate", folder, input="a bit\n").stdout
    assert drawn == unflip("generate", tiny.folder("llama-odd"), *flags, input="a bit\n").stdout
    assert drawn != unflip("generate", folder, "--sampling-seed", 1, input="a bit\n").stdout
    assert "2 beams" in unflip("generate", folder, "--beams", 2, "--do-sample", input="a\n", status=1).stderr
    tiny.edit(folder / "generation_config.json", top_h=0.5)
    assert '"top_h"' in unflip("generate", folder, input="a\n", status=1).stderr
    unflip("generate", folder, "--beams", 1, input="a\n")


def test_a_prompt_that_leaves_no_room(unflip):
    done = unflip("generate", tiny.folder("llama"), "--max-length", 4, input="a long prompt\n", status=2)
    assert "--max-length 4" in done.stderr


@pytest.mark.parametrize("name", ["llama", "t5", "marian"])
def test_a_text_that_the_length_limit_ended_says_so(unflip, tmp_path, name):
    """The end token is made one that some texts come to before the limit, and others do not."""
    folder, (model, tokenizer) = tiny.copy(name, tmp_path), tiny.load(name)
    options = dict(max_new_tokens=4, num_beams=1, forced_eos_token_id=None)
    written = [model.generate(**tiny.prepare(tokenizer, t), **options)[0, -4:].tolist() for t in tiny.TEXTS]
    end = next(token for ids in written for token in ids[:3] if any(token not in other for other in written))
    tiny.edit(folder / "generation_config.json", eos_token_id=end, forced_eos_token_id=...)
    command = "translate" if model.config.is_encoder_decoder else "generate"
    done = unflip(
        command, folder, "--json", "--beams", 1, "--max-new-tokens", 4, input=tiny.lines(tiny.TEXTS)
    )
    assert [row["reached_limit"] for row in tiny.rows(done)] == [end not in ids for ids in written]
