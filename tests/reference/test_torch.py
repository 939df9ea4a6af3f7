"""unflip.torch: faults and plans do in transformers what they do in unflip."""

import functools
import json

import numpy as np
import pytest
import tiny
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as sentence

import unflip
import unflip.torch

SHORT = dict(max_new_tokens=3)
NO_COUNTERPART = {"encoder.type", "encoder.class", "encoder.pixels"}


@functools.cache
def folder(name):
    if name != "sentence":
        return tiny.folder(name)
    torch.manual_seed(0)
    steps = [
        sentence.Transformer(str(tiny.folder("bert"))),
        sentence.Pooling(32, "cls"),
        sentence.Dense(32, 20),
    ]
    SentenceTransformer(modules=[*steps, sentence.Normalize()]).save(str(tiny.scratch() / name))
    return tiny.scratch() / name


@functools.cache
def model_and_inputs(name):
    pictures = [tiny.picture(tiny.scratch() / f"{seed}.png", seed) for seed in range(4)]
    model = unflip.Model(folder(name), threads=1, progress=False)
    return model, pictures if name == "vit" else tiny.TEXTS, SHORT if "write" in model.info.can else {}


def assert_same_outputs(agreement, error=1e-4):
    for run in agreement.runs:
        ours, theirs = run.unflip.output, run.torch.output
        assert run.agrees, run
        assert ours == theirs if isinstance(ours, str | None) else np.allclose(ours, theirs, error, error), (
            run
        )


@pytest.mark.parametrize("target", ["activations", "weights"])
@pytest.mark.parametrize(
    "name",
    [
        "sentence",
        "mpnet-classifier",
        "gte-classifier",
        "vit",
        "marian",
        "t5-gated",
        "llama",
        "mistral",
        "gpt2",
    ],
)
def test_every_site_is_struck_alike(name, target):
    model, inputs, options = model_and_inputs(name)
    drawn = dict(target=target, bits="sign", count=8, trials=1, by="stack,role,layer", log_faults=True)
    scan = model.scan(inputs[:1], **drawn, **options)
    agreement = unflip.torch.replay(model, inputs[:1], scan.faults, **options)
    assert_same_outputs(agreement)
    lacking = {fault["site"] for fault in scan.faults} - {
        f["site"] for run in agreement.runs for f in run.faults
    }
    assert lacking <= (NO_COUNTERPART if target == "activations" else set()), agreement.skipped
    assert agreement.skipped.total() == len(lacking) and len(agreement.runs) > 15
    first = agreement.runs[0].torch.output
    assert not all(np.array_equal(run.torch.output, first) for run in agreement.runs)


@pytest.mark.parametrize(
    "name, faults, options",
    [
        ("sentence", dict(bits="23-27", kind="stuck1", strike="memory", shape="row"), {}),
        ("distilbert-classifier", dict(bits="22-25", flips=2, shape="row"), {}),
        ("t5", dict(bits="31", shape="row", sites="decoder.*"), dict(beams=3)),
        ("llama", dict(bits="31", shape="row", sites="attn.k_rotary,attn.v"), dict(beams=2, prefix="so ")),
        ("llama", dict(bits="24,31", count=3), dict(mode="score")),
    ],
)
def test_harm_is_what_a_campaign_counts(name, faults, options, tmp_path):
    model, inputs, short = model_and_inputs(name)
    mode = options.pop("mode", None)
    options |= {} if mode else short
    log, data = tmp_path / "log.jsonl", tmp_path / "texts.txt"
    data.write_text(tiny.lines(inputs))
    faults.setdefault("sites", "attention,linear")
    task = dict(task="perplexity") if mode else {}
    (cell,) = model.eval(data, **faults, **options, **task, trials=4, log_faults=log)["cells"]
    agreement = unflip.torch.replay(model, data, log, mode=mode, **options)
    assert_same_outputs(agreement, 1e-3)
    assert len(agreement.runs) == cell["runs"] and agreement.rate == 1
    harmful = (agreement.to_pandas().torch_verdict == "harmful").sum()
    assert 0 < harmful == cell["outcomes"]["silent"] < cell["runs"]
    assert str(agreement).split("\n")[-1].split() == ["all", *map(str, [cell["runs"]] * 2 + [harmful] * 2)]


def test_weights_are_put_back_and_hooks_taken_off():
    model, tokenizer = tiny.load("bert")
    inputs = tiny.prepare(tokenizer, tiny.TEXTS[0])
    clean = model(**inputs).last_hidden_state
    weight = {"target": "weights", "site": "encoder.0.ffn.up", "index": [1, 2], "bit": 22, "kind": "stuck1"}
    faults = [
        weight,
        weight | {"bit": 31, "kind": "flip"},
        {"site": "encoder.1.attn.scores", "index": [0, 1, 2], "bit": 31},
    ]
    with pytest.raises(KeyError), unflip.torch.strike(model, faults) as struck:
        assert not torch.equal(model(**inputs).last_hidden_state, clean)
        assert len(struck) == 3 and struck[2].new == -struck[2].old
        raise KeyError
    assert torch.equal(model(**inputs).last_hidden_state, clean)


@functools.cache
def plan_for(name, method):
    """With faults so dense that the search takes role after role."""
    model, inputs, options = model_and_inputs(name)
    faults = dict(rate=1e-2, bits="26-28", trials=1)
    return model.harden(inputs[:4], method=method, calibrate=inputs, **faults, **options)


@pytest.mark.parametrize(
    "name, method",
    [
        ("sentence", "clamp"),
        ("sentence", "drop"),
        ("sentence", "range"),
        ("vit", "range"),
        ("marian", "range"),
        ("llama", "clamp"),
    ],
)
def test_a_plan_as_hooks_gives_what_it_gives_in_unflip(name, method):
    model, inputs, options = model_and_inputs(name)
    plan = plan_for(name, method)
    struck = model.eval(
        inputs, sites=list(plan["sites"]), bits="28,30", trials=4, log_faults=True, **options
    ).faults
    guarded = unflip.torch.replay(model, inputs, struck, protect=plan, **options)
    assert_same_outputs(guarded, 1e-3)
    bare = model.eval(inputs, faults=struck, protect="none", **options)["cells"][0]["outcomes"]["silent"]
    assert sum(run.torch.verdict == "harmful" for run in guarded.runs) < bare


@pytest.mark.parametrize("method", ["clamp", "range"])
def test_padding_raises_no_alarm_and_stays_masked(method, tmp_path):
    plan_for("sentence", method).save(tmp_path / "plan.json")
    encoder = SentenceTransformer(str(folder("sentence")), model_kwargs={"attn_implementation": "eager"})
    clean = encoder.encode(tiny.TEXTS)
    with unflip.torch.protect(encoder, tmp_path / "plan.json") as guard:
        assert any(site.endswith("softmax") for site in guard.sites)
        assert np.allclose(encoder.encode(tiny.TEXTS), clean, atol=1e-5)
        quiet = guard.alarms
        unflip.torch.modules(encoder)["encoder.0.attn.v"].weight.data[3, 4] = 1e30
        assert np.isfinite(encoder.encode(tiny.TEXTS)).all() and guard.alarms >= quiet + len(tiny.TEXTS)
    assert not np.isfinite(encoder.encode(tiny.TEXTS)).any()


def test_range_refuses_an_output_that_is_not_finite_under_fused_attention_too():
    model, plan = tiny.hf.AutoModel.from_pretrained(folder("sentence")), plan_for("sentence", "range")
    sites = {
        site: entry for site, entry in plan["sites"].items() if "encoder" in site and "softmax" not in site
    }
    inputs = tiny.prepare(tiny.bert_tokenizer(), tiny.TEXTS[0])
    clean = model(**inputs).last_hidden_state
    with unflip.torch.protect(model, dict(plan) | {"sites": sites}) as guard:
        assert torch.equal(model(**inputs).last_hidden_state, clean) and not guard.alarms
        model.encoder.layer[1].output.LayerNorm.bias.data[0] = torch.nan
        with pytest.raises(unflip.FaultError):
            model(**inputs)


def test_a_guarded_decoder_writes_padded_batches_as_it_writes_each_text():
    model, tokenizer = tiny.load("marian")
    texts = tiny.TEXTS[:4]
    with unflip.torch.protect(model, plan_for("marian", "range")):
        written = model.generate(**tokenizer(texts, padding=True, return_tensors="pt"), **SHORT)
    ours = model_and_inputs("marian")[0].translate(texts, protect=plan_for("marian", "range"), **SHORT)
    assert tokenizer.batch_decode(written, skip_special_tokens=True) == ours


def test_what_cannot_be_done_is_refused(tmp_path):
    model, inputs, _ = model_and_inputs("sentence")
    plan = plan_for("sentence", "clamp")
    fused = tiny.hf.AutoModel.from_pretrained(folder("sentence"))
    with pytest.raises(unflip.FormatError, match="another model"):
        unflip.torch.protect(tiny.load("roberta")[0], plan)
    with pytest.raises(unflip.UsageError, match="eager"):
        unflip.torch.protect(fused, plan)
    with pytest.raises(unflip.UnsupportedError, match="repair"):
        unflip.torch.protect(fused, dict(plan) | {"sites": {"encoder.0.attn.v": {"method": "repair"}}})
    with pytest.raises(unflip.UsageError, match="float32"):
        unflip.torch.protect(tiny.load(folder("sentence"))[0].bfloat16(), plan)
    fault = {"input": 0, "site": "encoder.0.attn.v", "index": [0, 0], "bit": 3}
    (tmp_path / "list").write_text(json.dumps(fault) + "\n{oops\n")
    with pytest.raises(unflip.FormatError, match="list:2"):
        unflip.torch.replay(model, inputs, tmp_path / "list")
    with pytest.raises(unflip.UsageError, match="input 9"):
        unflip.torch.replay(model, inputs, [fault | {"input": 9}])
    late = unflip.torch.replay(model, inputs, [fault | {"index": [50, 0]}])
    assert not late.runs and late.skipped == {"no fault landed in unflip": 1}
