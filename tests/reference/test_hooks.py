"""A listed fault gives what a PyTorch hook making the same flip gives."""

import functools
import json

import numpy as np
import pytest
import tiny
import torch

from unflip import torch as hooks

TEXT = tiny.TEXTS[1]
LINEAR = ["attn.q", "attn.k", "attn.v", "attn.out", "ffn.up", "ffn.down"]
ROLES = [
    *LINEAR,
    "attn.scores",
    "attn.softmax",
    "attn.context",
    "attn.sum",
    "attn.norm",
    "ffn.act",
    "ffn.norm",
]
GATED = ["ffn.gate", "ffn.mul"]

load = functools.cache(tiny.load)


def strike(unflip, tmp_path, command, name, faults, *args, **options):
    """Returns the results, and the values that the log says were struck, in the list's order."""
    (tmp_path / "list").write_text(tiny.lines(map(json.dumps, faults)))
    flags = "--faults", tmp_path / "list", "--log-faults", tmp_path / "log", "--protect", "none", "--json"
    done = unflip(command, tiny.folder(name), *args, *flags, **options)
    log = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert len(log) == len(faults), done.stderr
    struck = []
    for fault in faults:
        (line,) = [line for line in log if fault.items() <= line.items()]
        assert int(line["old"], 16) ^ int(line["new"], 16) == 1 << fault["bit"]
        struck.append(np.uint32(int(line["old"], 16)).view(np.float32))
    return tiny.rows(done), struck


def at_greatest(sites, site, row, bit):
    """A fault at the row's greatest value, where it is sure to matter."""
    head, column = np.unravel_index(np.abs(sites[site][:, row]).argmax(), sites[site][:, row].shape)
    index = [int(head), row, int(column)] if site.endswith(("scores", "softmax")) else [row, int(column)]
    return {"site": site, "index": index, "bit": bit}


def output(name, inputs):
    result = load(name)[0](**inputs)
    if "logits" in result:
        return result.logits[0]
    mean = result.last_hidden_state[0].mean(0)
    return torch.nn.functional.normalize(mean, dim=0) if name == tiny.MINILM else mean


def check_output(name, inputs, fault, got, old):
    with hooks.strike(load(name)[0], [fault]) as struck:
        want = output(name, inputs)
    assert [s.old for s in struck] == [pytest.approx(old, rel=1e-4, abs=1e-5)], fault
    error = np.abs((got["logits"] if isinstance(got, dict) else got) - want.numpy()).max()
    assert error < 1e-5 and error < (want - output(name, inputs)).abs().max() / 10, fault


@pytest.mark.parametrize("bit", [24, 31])
@pytest.mark.parametrize("name", [tiny.MINILM, "bert-odd", "mpnet", "stella", "distilbert-classifier", "vit"])
def test_activations(unflip, tmp_path, name, bit):
    model, processor = load(name)
    text = tiny.picture(tmp_path / "a.png") if name == "vit" else TEXT
    inputs = tiny.prepare(processor, text)
    sites = hooks.record(model, lambda: model(**inputs))
    names = ["encoder.norm", *(f"encoder.0.{role}" for role in ROLES + GATED * (name == "stella"))]
    faults = [
        at_greatest(sites, site, 0 if name == "vit" else 3, bit) | {"input": i}
        for i, site in enumerate(names)
    ]
    command = "classify" if "head" in sites else "embed"
    results, old = strike(
        unflip, tmp_path, command, name, faults, input=tiny.lines([str(text)] * len(faults))
    )
    for case in zip(faults, results, old, strict=True):
        check_output(name, inputs, *case)


@pytest.mark.parametrize("name", [tiny.MINILM, "bert-odd", "stella"])
def test_weights(unflip, tmp_path, name):
    inputs = tiny.prepare(load(name)[1], TEXT)
    places = [(f"encoder.1.{role}", [17, 6]) for role in LINEAR + GATED[:1] * (name == "stella")]
    places += [(f"encoder.0.{role}", [19]) for role in ("attn.v.bias", "attn.norm", "ffn.norm.bias")]
    for site, index in [*places, ("encoder.embed", [inputs["input_ids"][0, 2].item(), 18])]:
        fault = {"target": "weights", "site": site, "index": index, "bit": 31}
        results, old = strike(unflip, tmp_path, "embed", name, [fault], input=TEXT)
        check_output(name, inputs, fault, results[0], old[0])


@pytest.mark.parametrize("name", ["marian", "t5-gated", "llama"])
def test_decoders(unflip, tmp_path, name):
    """A second, harmless flip reads a state steps later, which a key or value reaches by the cache."""
    model, tokenizer = load(name)
    options = dict(max_new_tokens=8, num_beams=1)
    clean = hooks.record(model, lambda: tiny.write(model, tokenizer, TEXT, **options))
    state = "decoder.1.ffn.sum"
    last = clean[state].shape[1] - 1
    probe = {"site": state, "index": [last, 1], "bit": 0, "input": 0}
    roles = ROLES + [role.replace("attn", "cross") for role in ROLES if "attn" in role and name != "llama"]
    places = [(f"decoder.0.{role}", last - 4) for role in roles] + [
        ("decoder.1.attn.k", 0),
        ("decoder.1.attn.v", 1),
    ]
    for site, row in places + [("encoder.1.attn.v", 2)] * (name != "llama"):
        faults = [at_greatest(clean, site, row, 31) | {"input": 0}, probe]
        with hooks.strike(model, faults[:1]) as struck, hooks.strike(model, [probe]) as probed:
            text, _ = tiny.write(model, tokenizer, TEXT, **options)
        later = [s.old for s in probed]
        faults = faults[: 1 + len(later)]  # the text may now end before the probe
        results, old = strike(unflip, tmp_path, "generate", name, faults, "--max-new-tokens", 8, input=TEXT)
        assert results[0]["text"] == text, site
        assert old == pytest.approx([s.old for s in struck] + later, rel=5e-5, abs=5e-5), site
        if site.startswith("decoder") and site.endswith((".k", ".v")):
            assert later != pytest.approx([clean[state][0, last, 1]], abs=2e-4), site


def test_a_tied_table_is_struck_for_all_its_users(unflip, tmp_path):
    model, tokenizer = load("llama")
    word = tiny.prepare(tokenizer, TEXT)["input_ids"][0, -1].item()
    fault = {"target": "weights", "site": "decoder.embed", "index": [word, 3], "bit": 31}
    with hooks.strike(model, [fault]):
        logits = model(**tiny.prepare(tokenizer, TEXT)).logits[0]
    probe = {"input": 0, "site": "head", "index": [len(logits) - 1, word], "bit": 0}
    _, old = strike(unflip, tmp_path, "generate", "llama", [fault, probe], "--max-new-tokens", 1, input=TEXT)
    assert old[1] == pytest.approx(logits[-1, word].item(), abs=1e-5)
