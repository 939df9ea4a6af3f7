"""A user's own guards and fault models, in Python and as plugins; and Ranger, which one of them equals."""

import ctypes
import gc
import json
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
import small_study
import tiny
import torch
import transformers
from conftest import ROOT, compile_plugin, run
from small_study import stored_rows

import unflip as uf
from unflip import _c_plugins

study = small_study.study

EXAMPLES = ROOT / "examples"
SITE = "encoder.0.ffn.up"
HUGE = {"input": 0, "site": SITE, "index": [1, 5], "value": 1e30}
FAULTS = {"sites": "attn.v,ffn.up", "bits": "26-30", "trials": 2, "by": "role"}


@pytest.fixture(scope="module")
def model(study):
    return uf.Model(study / "model", threads=2, protect="none")


@pytest.fixture(scope="module")
def texts(study):
    return (study / "texts.txt").read_text().splitlines()[:20]


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    return {
        name: compile_plugin(EXAMPLES / f"{name}.c", folder / f"{name}.so")
        for name in ("guard", "fault_model")
    }


def limit(site, values):
    """What examples/guard.c does."""
    outside = ~(np.abs(values) <= 1000)
    if outside.any() and not site.attempt:
        return uf.RECOMPUTE
    values[outside] = 0
    return outside.any()


def one_flip(rng, site, shape):
    return [{"index": rng.integers(shape), "bit": rng.integers(26, 31)}]


def cells(results, protect):
    return [
        {key: value for key, value in cell.items() if key not in ("protect", "id")}
        for cell in results["cells"]
        if cell["protect"] == protect
    ]


def total(results, protect, outcome):
    return sum(cell["outcomes"][outcome] for cell in cells(results, protect))


def test_the_structures_match_the_headers():
    claims = [f"UNFLIP_PLUGIN_ABI == {_c_plugins.ABI}"]
    claims += [
        f"UNFLIP_{n} == {getattr(_c_plugins, n)}" for n in ("PASS", "ALARM", "RECOMPUTE", "REFUSE", "STOP")
    ]
    claims += [f"UNFLIP_FAULT_{kind.upper()} == {i}" for i, kind in enumerate(_c_plugins.FAULT_KINDS)]
    for name in ("view", "guard", "fault", "draw", "fault_model", "plugin"):
        structure = getattr(_c_plugins, name.title().replace("_", ""))
        claims.append(f"sizeof(unflip_{name}) == {ctypes.sizeof(structure)}")
        for field, kind in structure._fields_:
            claims.append(f"offsetof(unflip_{name}, {field}) == {getattr(structure, field).offset}")
            claims.append(f"sizeof(((unflip_{name} *)0)->{field}) == {ctypes.sizeof(kind)}")
    source = "#include <unflip_plugin.h>\n" + "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
    run("cc", ["-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"], input=source)


def test_edits_reach_the_output_as_a_hooks_do_in_pytorch():
    def edit(values):
        values[..., 1, :] *= 0.5
        values[..., 2] += 0.25

    folder = tiny.folder("llama")
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    for layer in reference.model.layers:
        for module in (layer.self_attn.v_proj, layer.mlp.down_proj):
            module.register_forward_hook(lambda _, __, output: edit(output))
    with torch.no_grad():
        ids = transformers.AutoTokenizer.from_pretrained(folder)(tiny.TEXTS[0], return_tensors="pt").input_ids
        expected = reference(ids).logits.numpy()
    ours = uf.Model(folder, protect=uf.Guard(lambda _, values: edit(values), sites="attn.v,ffn.down"))
    np.testing.assert_allclose(ours.forward({"input_ids": ids.numpy()}), expected, atol=1e-4)


def test_attention_goes_on_from_the_guards_scores_and_weights(model, texts):
    seen = {}

    def even_out(site, values):
        seen[site.role] = values.copy()
        if site.role == "attn.scores":
            values[0] = 0
        if site.role == "attn.softmax":
            values[1] = np.eye(len(values[1]))

    model.encode(texts[3], protect=uf.Guard(even_out, sites="encoder.1.attn.*"))
    v, context = seen["attn.v"], seen["attn.context"]
    assert seen["attn.scores"].shape == (2, len(v), len(v))
    np.testing.assert_allclose(seen["attn.softmax"][0], 1 / len(v), rtol=1e-6)
    np.testing.assert_allclose(context[:, :16], np.tile(v[:, :16].mean(0), (len(v), 1)), atol=1e-6)
    np.testing.assert_array_equal(context[:, 16:], v[:, 16:])


def test_a_decoder_shows_its_prompt_and_then_each_step():
    seen = []
    watch = uf.Guard(
        lambda site, values: seen.append((site.first_token, values)), sites="decoder.0.attn.softmax"
    )
    llama = uf.Model(tiny.folder("llama"), min_new_tokens=3, max_new_tokens=3)
    assert llama.generate(tiny.TEXTS[0], protect=watch) == llama.generate(tiny.TEXTS[0])
    heads, prompt, _ = seen[0][1].shape
    steps = [(prompt + i, (heads, 1, prompt + i + 1)) for i in range(2)]
    assert [(first, values.shape) for first, values in seen] == [(0, (heads, prompt, prompt)), *steps]
    assert not np.triu(seen[0][1], 1).any()


@pytest.mark.parametrize("name", ["mistral", "modernbert", "t5", "detr", "imported"])
def test_other_kinds_of_model_survive_a_recomputation_of_every_site(name, tmp_path):
    if name == "imported":
        nn = torch.nn
        layers = nn.Conv1d(2, 5, 3), nn.BatchNorm1d(5), nn.Softmax(1), nn.Flatten(), nn.Linear(35, 3)
        one = torch.randn(1, 2, 9, generator=torch.Generator().manual_seed(0))
        other, one = uf.Model.from_torch(nn.Sequential(*layers), one), one.numpy()
    else:
        other = uf.Model(tiny.folder(name), **({"max_new_tokens": 3} if name == "t5" else {}))
        tiny.picture(tmp_path / "a.png")
        one = [tmp_path / "a.png" if name == "detr" else tiny.TEXTS[1]]
    seen, mode = {}, "score" if name == "mistral" else None

    def spoil_once(site, values):
        seen[site] = values.copy()
        if not site.attempt:
            values[...] = np.nan
            return uf.RECOMPUTE

    done = other.run(one, mode, protect=uf.Guard(spoil_once))
    assert repr(done.outputs) == repr(other.run(one, mode, protect="none").outputs) and done.alarm.all()
    for site in list(seen)[:: len(seen) // 20 + 1] if name != "t5" else ():
        assert np.array_equal(seen[site], other.read_site(one if name == "imported" else one[0], site, mode))


def test_what_a_guard_writes_is_rounded_to_the_sites_type(study, texts):
    for dtype, stored in (("bf16", {0.30078125, 1000}), ("int8", {0, 127})):

        def write(site, values):
            if site.dtype == dtype:  # noqa: B023
                values[...], values[0] = 0.3, 1000.2

        narrow = uf.Model(study / "model", dtype=dtype, protect=uf.Guard(write))
        site = next(site.name for site in narrow.sites() if site.type == dtype and site.width > 1)
        assert set(narrow.read_site(texts[0], site).ravel().tolist()) == stored


def test_each_answer_has_its_effect(model, texts):
    def answer_with(answer, faults=(HUGE,), **options):
        attempts = []

        def guard(site, values):
            if not (np.abs(values) < 1000).all():
                attempts.append(site.attempt)
                return answer

        done = model.run(texts[:2], protect=uf.Guard(guard, sites=SITE), faults=list(faults), **options)
        assert not done.alarm[1] and np.array_equal(done.outputs[1], clean[1])
        return bool(done.alarm[0]), bool(done.bad[0]), np.array_equal(done.outputs[0], clean[0]), attempts

    clean = model.encode(texts[:2])
    assert answer_with(None) == (False, False, False, [0])
    assert answer_with(True) == (True, False, False, [0])
    assert answer_with(uf.REFUSE) == (True, True, False, [0])
    assert answer_with(uf.RECOMPUTE) == (True, False, True, [0])
    assert answer_with(uf.RECOMPUTE, [HUGE, HUGE | {"attempt": 1}]) == (True, False, True, [0, 1])
    # A fault in the site's input needs a rerun, and a permanent one outlasts every pass.
    earlier = HUGE | {"site": "encoder.0.attn.norm"}
    assert answer_with(uf.RECOMPUTE, [earlier]) == (True, False, True, [0, 1, 2])
    assert answer_with(uf.RECOMPUTE, permanent=True) == (True, True, False, [0, 1, 2] * 3)
    # A value at rest is struck after its guard.
    assert answer_with(uf.REFUSE, strike="memory") == (False, False, False, [])


def test_a_guard_can_compare_two_computations(model, texts):
    def agree(site, values):
        return None if site.attempt and values.tobytes() == site.previous.tobytes() else uf.RECOMPUTE

    faults = {"sites": "linear", "bits": 3, "seed": 1}
    assert np.array_equal(model.encode(texts, protect=uf.Guard(agree), **faults), model.encode(texts))


def test_ranger_clips_to_what_calibration_saw(model, texts):
    seen = {}
    watch = uf.Guard(
        lambda site, values: seen.setdefault(site, []).append(values.ravel()), sites="linear,ffn.act"
    )
    model.encode(texts[:8], protect=watch)
    bounds = {site: (np.concatenate(all).min(), np.concatenate(all).max()) for site, all in seen.items()}

    def clip(site, values):
        before = values.copy()
        values[...] = np.where(np.isnan(values), 0, values.clip(*bounds[site]))
        return (before != values).any()

    protect = ["none", "ranger", uf.Guard(clip)]
    results = model.scan(texts, protect=protect, guard_sites="linear,ffn.act", calibrate=texts[:8], **FAULTS)
    assert cells(results, "ranger") == cells(results, "clip") != cells(results, "none")
    alarms = [results["protections"][name]["false_alarms"] for name in ("ranger", "clip")]
    assert 0 < alarms[0] == alarms[1] < len(texts)


def test_false_alarms_do_not_cost_the_skipping(model, texts):
    calls = []
    wolf = uf.Guard(lambda site, values: calls.append(site.layer) is None, sites="attn.v", name="wolf")
    options = {"protect": wolf, "sites": "ffn.down", "layers": 1, "trials": 200, "by": "none"}
    results = model.scan(texts[:2], **options)
    assert len(calls) < 200 and results["cells"][0]["alarms"] == 400
    assert results["cells"] == model.scan(texts[:2], no_skip=True, **options)["cells"]


def test_a_plugins_guard_equals_the_same_guard_in_python(unflip, model, plugins, study):
    data, flags = study / "texts.txt", [f"--{name}={value}" for name, value in FAULTS.items()]
    plugin = ["--plugin", plugins["guard"].name, "--protect", "none,limit", "--json"]
    printed = unflip("scan", model.folder, "--data", data, *flags, *plugin, cwd=plugins["guard"].parent)
    results = model.scan(data, protect=["none", uf.Guard(limit, sites="linear")], **FAULTS)
    assert json.loads(printed.stdout)["cells"] == results["cells"]
    assert (
        results["cells"] == model.scan(data, plugin=plugins["guard"], protect="none,limit", **FAULTS)["cells"]
    )
    assert total(results, "limit", "corrected") > 0
    assert total(results, "limit", "silent") < total(results, "none", "silent")
    assert "limit" in results.to_html()


def test_a_plugins_guard_is_the_default_protection(unflip, model, plugins, study, texts, tmp_path):
    faults = small_study.write_lines(tmp_path / "faults.jsonl", [HUGE])
    flags = ["--limit", 20, "--faults", faults, "--plugin", plugins["guard"], "-o", tmp_path / "out.npy"]
    unflip("embed", model.folder, study / "texts.txt", *flags)
    assert np.array_equal(np.load(tmp_path / "out.npy"), model.encode(texts))
    guarded = uf.Model(model.folder, plugin=plugins["guard"])
    assert guarded.info.protect == "limit" and guarded.run(texts, faults=[HUGE]).alarm.tolist()[:2] == [
        True,
        False,
    ]


def test_a_store_resumes_only_by_name_and_version(model, texts, tmp_path):
    def scan(store, **about):
        return model.scan(
            texts, protect=uf.Guard(limit, **{"sites": "linear"} | about), store=tmp_path / store, **FAULTS
        )

    first = scan("a.db", version="1")
    rows = stored_rows(tmp_path / "a.db")
    assert scan("a.db", version="1")["cells"] == first["cells"] and stored_rows(tmp_path / "a.db") == rows
    with pytest.raises(uf.FormatError, match="version of limit"):
        scan("a.db", version="2")
    for other in ({"name": "other"}, {"sites": "attn.v"}):
        with pytest.raises(uf.FormatError, match="protect"):
            scan("a.db", version="1", **other)
    scan("b.db")
    with pytest.raises(uf.UsageError, match="only a guard with a version resumes"):
        scan("b.db")


@pytest.mark.parametrize("kind", ["guard", "fault model"])
def test_an_exception_stops_the_campaign_and_leaves_the_store_whole(kind, model, texts, tmp_path):
    calls_left = [300]

    def fragile(function):
        def call(*arguments):
            calls_left[0] -= 1
            return function(*arguments) if calls_left[0] > 0 else {}["lost"]

        return call

    options = FAULTS | {"trials": 10}
    if kind == "guard":
        options["protect"] = uf.Guard(fragile(limit), version=1)
    else:
        options = {"faults": uf.FaultModel(fragile(one_flip), sites="linear", version=1), "trials": 10}
    with pytest.raises(KeyError, match="lost") as raised:
        model.scan(texts, store=tmp_path / "run.db", **options)
    assert re.search(r"call.* (encoder|embed)", raised.value.__notes__[0])
    stored_rows(tmp_path / "run.db")
    calls_left[0] = 10**9
    assert (
        model.scan(texts, store=tmp_path / "run.db", **options)["cells"]
        == model.scan(texts, **options)["cells"]
    )


def test_harden_places_a_guard_and_its_plan_finds_it_again(unflip, model, plugins, texts, study, tmp_path):
    ours, faults = uf.Guard(limit, sites="linear", version="1"), {"sites": "ffn.up", "bits": 30}
    plan = model.harden(study / "texts.txt", method=ours, **faults)
    assert plan["search"]["rounds"][0]["chosen"] == "ffn.up" and plan["sites"][SITE] == {"method": "guard"}
    flags = ["--data", study / "texts.txt", "--sites=ffn.up", "--bits=30", "-o", tmp_path / "plan.json"]
    unflip("harden", model.folder, *flags, "--plugin", plugins["guard"])
    assert json.loads((tmp_path / "plan.json").read_text())["sites"] == plan["sites"]
    for options in (
        {"protect": plan},
        *({"protect": tmp_path / "plan.json", "plugin": p} for p in (ours, plugins["guard"])),
    ):
        assert np.array_equal(model.encode(texts, faults=[HUGE], **options), model.encode(texts))
    with pytest.raises(uf.UsageError, match='places the guard "limit"; give it with plugin'):
        model.encode(texts, protect=tmp_path / "plan.json")
    with pytest.raises(uf.UsageError, match='version "1" of the guard'):
        model.encode(texts, protect=tmp_path / "plan.json", plugin=uf.Guard(limit, version="2"))


def test_harden_places_ranger(model, texts):
    plan = model.harden(texts, method="ranger", calibrate=texts, sites="ffn.up", bits=30)
    assert {entry["method"] for entry in plan["sites"].values()} == {"ranger"}
    assert (
        model.run(texts, protect=plan, faults=[HUGE | {"site": next(iter(plan["sites"]))}]).alarm.sum() == 1
    )


def test_a_fault_models_draws_are_paired_logged_and_replayed(model, texts):
    faults = uf.FaultModel(one_flip, sites="attn.v")
    drawn = model.run(texts, faults=faults, log_faults=True, seed=3)
    assert len(drawn.faults) == 2 * len(texts) and len({tuple(f["index"]) for f in drawn.faults}) > len(texts)
    assert np.array_equal(model.run(texts, faults=drawn.faults).outputs, drawn.outputs, equal_nan=True)
    assert model.run(texts, faults=faults, log_faults=True, seed=4).faults != drawn.faults
    results = model.scan(texts, faults=faults, protect=["none", uf.Guard(limit)], log_faults=True)
    places = [
        sorted(
            (f["input"], f["site"], f["index"], f["bit"])
            for f in results.faults
            if f["cell"]["protect"] == name
        )
        for name in ("none", "limit")
    ]
    assert places[0] == places[1] and [cell["layer"] for cell in cells(results, "none")] == [0, 1]


def test_a_fault_model_can_set_values_and_stick_bits(model, texts):
    listed = [
        {"index": [1, 2], "value": 7.5},
        {"index": [0, 3], "bits": [0, 31], "kind": "stuck1"},
        {"index": [2, 0], "bit": 31},
    ]
    done = model.run(texts[:1], faults=uf.FaultModel(lambda *_: listed, sites=SITE))
    expected = model.run(texts[:1], faults=[fault | {"input": 0, "site": SITE} for fault in listed])
    assert np.array_equal(done.outputs, expected.outputs) and not np.array_equal(
        done.outputs, model.encode(texts[:1])
    )


def test_a_plugins_fault_model_draws_the_faults(unflip, model, plugins, study, tmp_path):
    def embed(*flags):
        unflip(
            "embed",
            model.folder,
            study / "texts.txt",
            "--protect",
            "none",
            *flags,
            "-o",
            tmp_path / "out.npy",
        )
        return np.load(tmp_path / "out.npy")

    log, plugin = tmp_path / "log.jsonl", plugins["fault_model"]
    drawn = embed("--plugin", plugin, "--log-faults", log)
    faults = [json.loads(line) for line in log.read_text().splitlines()]
    assert {fault["site"] for fault in faults} == {"encoder.0.attn.v", "encoder.1.attn.v"}
    assert 3 * len(drawn) < len(faults) <= 4 * len(drawn)
    assert np.array_equal(embed("--faults", log), drawn, equal_nan=True)
    assert np.array_equal(model.run(study / "texts.txt", plugin=plugin).outputs, drawn, equal_nan=True)
    printed = unflip("scan", model.folder, "--data", study / "texts.txt", "--plugin", plugin, "--json")
    assert json.loads(printed.stdout)["cells"] == model.scan(study / "texts.txt", plugin=plugin)["cells"]


@pytest.mark.parametrize(
    "fault, message",
    [
        ({"index": [0, 64], "bit": 1}, rf"\[0, 64\] is outside {SITE}, whose shape is \[6, 64\]"),
        ({"index": [-1, 0], "bit": 1}, "outside"),
        ({"index": [0], "bit": 1}, "outside"),
        ({"index": [0.5, 0], "bit": 1}, "whole number"),
        ({"index": [0, 0], "bit": 32}, "32 is outside 0 to 31"),
        ({"index": [0, 0], "bits": []}, "bit"),
        ({"index": [0, 0], "bit": 1, "value": 0}, "one of"),
        ({"index": [0, 0], "bit": 1, "knd": "stuck0"}, "one of"),
        ({"index": [0, 0], "value": "0"}, "expected a number"),
        ([0, 0], "a dictionary"),
    ],
)
def test_a_bad_fault_is_named(fault, message, model, texts):
    with pytest.raises((uf.UsageError, TypeError), match=message):
        model.scan(texts[:1], faults=uf.FaultModel(lambda *_: [fault], sites=SITE))


def test_a_bad_guard_is_named(model, texts):
    for guard, message in (
        (uf.Guard(lambda _, values: values.clip(-1, 1)), "in place.*returned ndarray"),
        (uf.Guard(limit, name="Repair"), "name of a built-in"),
        (uf.Guard(limit, name="a,b"), "without commas"),
        (uf.Guard(limit, sites="attn.w"), 'guard "limit": unknown site "attn.w"'),
        ([uf.Guard(limit), uf.Guard(limit)], "two guards are named"),
        (uf.Guard(lambda *_: model.encode("a")), "cannot use the model that is calling it"),
    ):
        with pytest.raises((uf.UsageError, TypeError), match=message):
            model.scan(texts, protect=guard)
    with pytest.raises(uf.UnsupportedError, match="cannot call Python"):
        model.encode(texts, protect=uf.Guard(limit), isolate=True)
    with pytest.raises(uf.UnsupportedError, match="cannot call Python"):
        model.stress(texts, protect=uf.Guard(limit))


FAILING = """#include <stdio.h>
#include <unflip_plugin.h>
static unflip_answer check(void *context, const unflip_view *view, unflip_error *err) {
    snprintf(err->message, sizeof err->message, "no %s in layer %d", (char *)context, view->layer);
    return view->layer == 1 ? UNFLIP_STOP : UNFLIP_PASS;
}
static const unflip_guard guard = {.name = "g", .sites = "attn.v", .check = check, .context = "table"};
UNFLIP_PLUGIN(.guards = &guard, .guard_count = 1);
"""


@pytest.mark.parametrize(
    "source, status, message",
    [
        (FAILING, 2, 'the guard "g" failed at encoder.1.attn.v: no table in layer 1'),
        (FAILING.replace("UNFLIP_STOP", "9"), 2, "it returned 9"),
        (
            FAILING.replace("UNFLIP_PLUGIN(", "const unflip_plugin unflip_plugin_contents = {99,").replace(
                "1);", "1};"
            ),
            1,
            "ABI 99",
        ),
        ("int other;", 1, "bad.so: not a plugin"),
        (None, 1, "bad.so: cannot open"),
    ],
    ids=["stop", "answer", "abi", "other", "missing"],
)
def test_a_bad_plugin_is_named(source, status, message, unflip, study, tmp_path):
    if source:
        (tmp_path / "bad.c").write_text(source)
        compile_plugin(tmp_path / "bad.c", tmp_path / "bad.so")
    data = ["--data", study / "texts.txt", "--plugin", tmp_path / "bad.so"]
    assert message in unflip("scan", study / "model", *data, status=status).stderr


def test_a_plugin_is_not_written_over_and_its_guard_is_suggested(unflip, plugins, study):
    command = ["embed", study / "model", study / "texts.txt", "--plugin", plugins["guard"]]
    assert "reads this file" in unflip(*command, "-o", plugins["guard"], status=2).stderr
    assert 'nor the guard "limit"' in unflip(*command, "--protect", "limt", status=2).stderr


def test_read_site_and_trace_go_through_the_guard(model, texts):
    def drop(site, values):
        values[np.abs(values) > 1000] = 0

    read = model.read_site(texts[0], SITE, faults=[HUGE], protect=uf.Guard(drop, sites=SITE))
    expected = model.read_site(texts[0], SITE)
    expected[tuple(HUGE["index"])] = 0
    assert np.array_equal(read, expected)
    assert model.trace(texts[0], [HUGE], protect=uf.Guard(limit))["outcome"] == "corrected"


def test_a_closed_model_lets_go_of_its_guard(study, texts):
    guard = uf.Guard(limit)
    alive = weakref.ref(guard)
    guarded = uf.Model(study / "model", protect=guard)
    guarded.encode(texts)
    del guard, guarded
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("name, printed", [("guard", "median"), ("fault_model", "lost_write")])
def test_the_python_examples_run(name, printed, study):
    command = [sys.executable, EXAMPLES / f"{name}.py", study / "model", study / "texts.txt"]
    assert printed in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_packs_guard_stays_on_its_sites_when_it_is_given_again(unflip, plugins, study, texts, tmp_path):
    seen = set()
    guard = uf.Guard(lambda site, values: seen.add(site.name), sites="linear", name="ours", version="1")
    uf.Model(study / "model", protect=guard, guard_sites=SITE).pack(tmp_path / "ours.unflip")
    uf.Model(tmp_path / "ours.unflip", protect=guard).encode(texts[0])
    assert seen == {SITE}
    uf.Model(tmp_path / "ours.unflip", protect=guard, guard_sites="linear").encode(texts[0])
    assert len(seen) > 1
    plugin = ["--plugin", plugins["guard"]]
    unflip("pack", study / "model", *plugin, "--guard-sites", SITE, "-o", tmp_path / "first.unflip")
    unflip("pack", tmp_path / "first.unflip", *plugin, "-o", tmp_path / "again.unflip")
    assert (tmp_path / "first.unflip").read_bytes() == (tmp_path / "again.unflip").read_bytes()
