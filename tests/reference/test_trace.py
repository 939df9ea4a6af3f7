"""Traces, faulty sites and weights, against PyTorch with a hook that makes the same fault."""

import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tiny
import torch

import unflip as package

TEXT = tiny.TEXTS[1]
FAULT = {"site": "encoder.0.attn.v", "index": [2, 5], "bit": 25}
MODULES = {
    "encoder.0.attn.k": "encoder.layer.0.attention.self.key",
    "encoder.0.attn.v": "encoder.layer.0.attention.self.value",
    "encoder.0.attn.out": "encoder.layer.0.attention.output.dense",
    "encoder.0.ffn.act": "encoder.layer.0.intermediate",
    "encoder.1.attn.q": "encoder.layer.1.attention.self.query",
    "encoder.1.ffn.norm": "encoder.layer.1.output",
}


def flip(tensor, index, bit):
    tensor.view(torch.int32)[tuple(index)] ^= 1 << bit


def outputs_of(reference, inputs, modules, fault=None):
    seen = {}

    def keep(site):
        def hook(module, given, output):
            if fault and fault["site"] == site:
                flip(output[0], fault["index"], fault["bit"])
            seen[site] = output[0].numpy().astype(float)

        return hook

    handles = [reference.get_submodule(name).register_forward_hook(keep(s)) for s, name in modules.items()]
    reference(**inputs)
    for handle in handles:
        handle.remove()
    return seen


@pytest.fixture(scope="module")
def bert():
    return package.Model(tiny.folder("bert"), threads=2)


def by_site(trace):
    return {row["site"]: row for row in trace.rows()}


def test_a_trace_and_a_faulty_site_agree_with_hooks(bert):
    reference, tokenizer = tiny.load("bert")
    inputs = tiny.prepare(tokenizer, TEXT)
    clean, faulty = (outputs_of(reference, inputs, MODULES, fault) for fault in (None, FAULT))
    rows = by_site(bert.trace(TEXT, [FAULT]))
    assert list(rows) == [site.name for site in bert.sites()]
    assert [site for site, row in rows.items() if row["struck"]] == [FAULT["site"]]
    assert (rows["encoder.0.attn.k"]["changed"], rows["encoder.0.attn.v"]["changed"]) == (0, 1)
    for site in MODULES:
        change, row = faulty[site] - clean[site], rows[site]
        assert bert.read_site(TEXT, site, faults=FAULT) == pytest.approx(faulty[site], abs=1e-4)
        assert (row["values"], row["rows"]) == (change.size, len(change))
        assert row["changed_rows"] == change.any(1).sum()
        assert row["max_change"] == pytest.approx(abs(change).max(), rel=1e-2)
        assert row["relative_change"] == pytest.approx(
            np.linalg.norm(change) / np.linalg.norm(clean[site]), rel=1e-2
        )


def test_weights_read_as_the_checkpoint_has_them_and_their_faults_are_traced(bert):
    reference, tokenizer = tiny.load("bert")
    site, module = "encoder.0.attn.out", reference.get_submodule(MODULES["encoder.0.attn.out"])
    assert np.array_equal(bert.read_weights(site), module.weight)
    assert np.array_equal(bert.read_weights(f"{site}.bias"), module.bias)
    fault = {"target": "weights", "site": site, "index": [3, 7], "bit": 24}
    row = by_site(bert.trace(TEXT, fault))[site]
    assert (row["struck"], row["changed"]) == (1, row["rows"])  # one output channel of every token
    faulty = bert.read_site(TEXT, site, faults=[fault])
    assert np.array_equal(bert.read_weights(site), module.weight)
    flip(module.weight, fault["index"], fault["bit"])
    assert faulty == pytest.approx(
        outputs_of(reference, tiny.prepare(tokenizer, TEXT), MODULES)[site], abs=1e-4
    )
    with pytest.raises(package.UsageError, match="encoder.0.attn.out"):
        bert.read_weights("encoder.0.attn.uot")


@pytest.mark.parametrize("dtype, within", [("bf16", 2**-8), ("int8", 2**-7)])
def test_narrow_weights_are_widened(bert, dtype, within):
    exact = bert.read_weights("encoder.1.ffn.up")
    narrow = package.Model(tiny.folder("bert"), dtype=dtype).read_weights("encoder.1.ffn.up")
    assert 0 < abs(narrow - exact).max() <= within * abs(exact).max()


def test_an_image_model_is_traced_as_its_sites_read(tmp_path):
    model, (reference, _) = package.Model(tiny.folder("vit")), tiny.load("vit")
    image, patches = tiny.picture(tmp_path / "a.png"), reference.vit.embeddings.patch_embeddings.projection
    first = next(site for site in model.sites() if site.weight_rows)
    assert np.array_equal(model.read_weights(first.name).reshape(patches.weight.shape), patches.weight)
    trace = model.trace(image, sites="attn.v", layers=0, bits=22)
    (fault,) = trace["faults"]
    for site, row in by_site(trace).items():
        changed = model.read_site(image, site, faults=fault) != model.read_site(image, site)
        assert (row["changed"], row["values"]) == (changed.sum(), changed.size), site


def test_a_guard_that_repairs_leaves_no_change_and_a_rerun_ends_it(bert):
    repaired = bert.trace(TEXT, FAULT | {"bit": 30}, protect="repair")
    assert repaired["outcome"] == "corrected" and not any(row["changed"] for row in repaired.rows())
    rerun = bert.trace(TEXT, FAULT | {"strike": "memory"}, protect="repair")
    rows = rerun.rows()
    assert rerun["outcome"] == "corrected" and by_site(rerun)[FAULT["site"]]["changed"] == 1
    assert rows[-1]["changed"] == 0 and "No site after" in repr(rerun)


def test_a_decoder_is_compared_until_its_texts_part():
    model, options = package.Model(tiny.folder("llama"), protect="none"), {"max_new_tokens": 6}
    prompt = len(model.read_site(TEXT, "decoder.embed", max_new_tokens=1))
    logits = model.read_site(TEXT, "head", **options)[prompt]
    fault = {"site": "head", "index": [prompt, int(logits.argmax())], "bit": 31}
    trace = model.trace(TEXT, fault, **options)
    (written,) = model.run([TEXT], faults=[fault | {"input": 0}], **options).outputs
    assert trace["faulty"] == written != trace["clean"]
    assert trace["parted_at"] == prompt + 1
    assert [(row["site"], row["changed"]) for row in trace.rows() if row["changed"]] == [("head", 1)]


def test_the_command_traces_the_fault_that_a_run_logged(unflip, tmp_path):
    (tmp_path / "texts.txt").write_text(tiny.lines(tiny.TEXTS[:3]))
    model, drawn = tiny.folder("bert"), ["--sites", "ffn.up", "--bits", "30", "--seed", "4"]

    def run(command, *flags, **options):
        return unflip(command, model, "texts.txt", *flags, cwd=tmp_path, **options)

    run("embed", *drawn, "--protect", "none", "--log-faults", "all.jsonl")
    logged = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    trace = json.loads(run("trace", *drawn, "--input", 2, "--log-faults", "one.jsonl", "--json").stdout)
    assert (trace["faults"], trace["text"]) == ([logged[2]], tiny.TEXTS[2])
    assert json.loads(run("trace", "--faults", "one.jsonl", "--json").stdout) == trace

    for name in "a.json", "a.csv", "a.svg":
        assert f"* {logged[2]['site']}" in run("trace", "--faults", "one.jsonl", "-o", name).stdout
    assert json.loads((tmp_path / "a.json").read_text()) == trace
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table.changed) == [site["changed"] for site in trace["trace"]]
    assert table.equals(
        pd.read_csv(io.StringIO(unflip("report", tmp_path / "a.json", "--format", "csv").stdout))
    )
    assert f"struck: {logged[2]['site']}" in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
    assert "no input 3, since it holds 3 inputs" in run("trace", "--input", 3, status=2).stderr


def test_a_campaign_keeps_the_traces_of_its_worst_faults(bert, tmp_path):
    results = bert.scan(tiny.TEXTS[:3], sites="linear", bits=30, by="role", store=tmp_path / "run.db")
    worst = results["worst"][0]
    assert worst["trace"] == bert.trace(worst["text"], worst["faults"])["trace"]
    assert (
        results.to_html().count("sites in the order of computing")
        == results.to_pandas("trace").run.nunique()
        == 3
    )


@pytest.mark.parametrize("target", ["activations", "weights"])
def test_the_table_of_runs_has_each_fault_output_and_score(tmp_path, target):
    model, texts = package.Model(tiny.folder("bert-classifier"), protect="none"), tiny.TEXTS[:4]
    clean = model.classify(texts)
    labels = [each.index for each in clean[:3]] + [(clean[3].index + 1) % 3]
    data = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    faults = {"target": target, "sites": "linear", "bits": "28-30", "trials": 25}
    results = model.eval(data, task="classification", store=tmp_path / "run.db", log_faults=True, **faults)
    logged = {(fault.get("trial", 0), fault.get("input")): fault for fault in results.faults}
    runs = results.rows("runs")
    for run in runs:
        fault = logged[run["trial"], run["input"] if target == "activations" else None]
        assert (run["site"], json.loads(run["index"])) == (fault["site"], fault["index"])
        for key in "old", "new":
            value = np.uint32(int(fault[key], 16)).view(np.float32)
            assert run[key] == fault[key]
            assert (
                np.float32(run[f"{key}_value"]) == value
                if np.isfinite(value)
                else run[f"{key}_value"] is None
            )
        own = {key: value for key, value in fault.items() if key != "trial"}
        answer = model.run(texts, faults=[own]).outputs[run["input"]]
        right, was_right = answer.index == labels[run["input"]], run["input"] < 3
        assert (run["output"], run["clean_output"]) == (answer.label, clean[run["input"]].label)
        assert (run["score"], run["clean_score"]) == (100 * right, 100 * was_right)
        assert run["became_wrong"] == (was_right and not right)
    assert any(run["became_wrong"] for run in runs)
    assert np.mean([run["score"] for run in runs]) == pytest.approx(results["cells"][0]["score"])


def test_a_translators_runs_have_their_texts_and_bleu(tmp_path):
    import sacrebleu

    model, texts = package.Model(tiny.folder("marian"), protect="none", max_new_tokens=12), tiny.TEXTS[:3]
    with pytest.warns(package.ResultWarning):
        written = model.translate(texts)
    data = [{"translation": {"en": a, "fr": f"{b} and more"}} for a, b in zip(texts, written, strict=True)]
    runs = model.eval(data, task="translation", bits=30, trials=6, store=tmp_path / "run.db").rows("runs")
    assert any(run["output"] != run["clean_output"] for run in runs)
    for run in runs:
        assert (run["clean_output"], run["became_wrong"]) == (written[run["input"]], None)
        wanted = sacrebleu.corpus_bleu([run["output"] or ""], [[f"{written[run['input']]} and more"]]).score
        assert run["score"] == pytest.approx(wanted, abs=1e-3)
