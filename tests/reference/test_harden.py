"""The greedy placement, against scans of the same protections; and the plans that it writes."""

import json

import pytest
import small_study
from small_study import write_lines

study, results = small_study.study, small_study.results

FAULTS = "--sites linear --rate 2e-3 --trials 3"
HARDEN = f"harden model --task sts --data pairs.jsonl --limit 60 --calibrate texts.txt {FAULTS}"


@pytest.fixture(scope="module")
def plan(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("plan") / "plan.json"
    results(HARDEN, "--budget", 3, "-o", path)
    return path


def guard_sites(roles):
    return ",".join(roles).replace("activations", "ffn.act")


def fidelity_of(store, cell, parity):
    runs = [
        run for (_, number), run in small_study.stored_runs(store, cell["id"]).items() if number % 2 == parity
    ]
    return 100 * sum(float(run["distance"]) <= 1 - 0.999 for run in runs) / len(runs)


@pytest.mark.parametrize("trials", [1, 3])  # for one trial, the search keeps no clean run
def test_every_score_is_a_scans_on_the_same_draws(results, tmp_path, trials):
    """The search takes the even rows; the check takes the odd ones, with the next seed."""
    common = f"model --data texts.txt --calibrate texts.txt {FAULTS} --trials {trials} --threads 1"
    search = results(f"harden {common} -o {tmp_path / 'plan.json'} --guard-sites attn.k,attn.out,ffn.*")

    def score(flags, parity=0):
        store = tmp_path / "run.db"
        store.unlink(missing_ok=True)
        return pytest.approx(
            fidelity_of(store, results(f"eval {common} {flags} -o {store}")["cells"][0], parity)
        )

    assert search["unprotected"] == score("")
    left, placed = {candidate["role"] for candidate in search["rounds"][0]["candidates"]}, []
    assert left == {"attn.k", "attn.out", "ffn.up", "ffn.down", "activations"}
    for step in search["rounds"]:
        scores = {candidate["role"]: candidate["score"] for candidate in step["candidates"]}
        assert scores == {
            role: score(f"--protect drop --guard-sites {guard_sites([*placed, role])}") for role in left
        }
        assert scores[step["chosen"]] == max(scores.values())
        placed.append(step["chosen"])
        left.remove(step["chosen"])
    check = search["check"]
    assert check["held_out"] and check["fresh_faults"]
    assert check["unprotected"]["score"] == score("--seed 1", 1)
    assert check["protected"]["score"] == score(f"--seed 1 --protect {tmp_path / 'plan.json'}", 1)


def test_it_says_how_many_texts_were_truncated(unflip, study, tmp_path):
    data = write_lines(tmp_path / "texts.txt", ["ray " * 99, "a bit", "the ray", "bit " * 99])
    line = ["harden", "model", "--data", data, "--calibrate", data, "--sites", "attn.v"]
    assert "2 of 4 texts were truncated" in unflip(*line, "-o", tmp_path / "plan", cwd=study).stderr


def test_it_stops_at_the_budget(plan):
    search = json.loads(plan.read_text())["search"]
    assert search["stopped_by"] == "budget" and 0 < search["check"]["cost_percent"] <= 3
    assert all(c["cost_percent"] <= 3 for step in search["rounds"] for c in step["candidates"])


def test_it_stops_at_recovery(unflip, study, tmp_path):
    path = tmp_path / "plan.json"
    line = f"harden model --data texts.txt --method repair --sites attn.v,ffn.down --bits 30 -o {path}"
    text = unflip(*line.split(), cwd=study).stdout
    search = json.loads(path.read_text())["search"]
    assert search["stopped_by"] == "recovery" and search["check"]["protected"]["score"] == 100
    *before, last = [max(c["score"] for c in step["candidates"]) for step in search["rounds"]]
    assert last == 100 and all(score < 99.9 for score in before)
    for candidate in search["rounds"][0]["candidates"]:
        assert [candidate["role"], f"{candidate['score']:.2f}"] in [
            row.replace("*", "").split()[:2] for row in text.splitlines()
        ]


@pytest.mark.parametrize("method", ["clamp", "drop", "range", "repair"])
def test_a_plan_equals_its_method_on_its_sites(unflip, study, results, tmp_path, method):
    path = tmp_path / "plan.json"
    results(HARDEN, "--method", method, "--budget", 8, "--guard-sites", "linear,ffn.act", "-o", path)
    sites = ",".join(json.loads(path.read_text())["sites"])
    ways = [f"--protect {path}", f"--protect {method} --guard-sites {sites} --calibrate texts.txt"]
    for line in [
        f"scan model --data texts.txt --by layer {FAULTS}",
        f"eval model --data texts.txt {FAULTS} --target weights",
    ]:
        planned, named = (
            [cell | {"protect": ""} for cell in results(f"{line} {way}")["cells"]] for way in ways
        )
        assert planned == named and planned[0]["alarms"]
    planned, named = (
        unflip(*f"embed model texts.txt --bits 29 --sites linear {way}".split(), cwd=study) for way in ways
    )
    assert planned.stdout == named.stdout


def test_a_plan_for_another_model_is_refused(unflip, study, plan):
    for line in ["embed other texts.txt", "eval other --data texts.txt"]:
        assert "another model" in unflip(*line.split(), "--protect", plan, cwd=study, status=1).stderr


def site(**entry):
    return {"sites": {"encoder.0.attn.q": {"method": "drop", "low": -1, "high": 1, "threshold": 1} | entry}}


@pytest.mark.parametrize(
    "change, words",
    [
        ({"version": 2}, "version"),
        ({"format": "other"}, "not a plan"),
        ({"sites": []}, "not a plan"),
        ({"sites": {"encoder.9.attn.q": {"method": "repair"}}}, "encoder.9.attn.q"),
        (site(method="dorp"), "dorp"),
        (site(low=2), '"low" is above'),
        (site(high=None), '"high"'),
        (site(high=1e39), '"high"'),
        (site(threshold=-1), '"threshold"'),
        (site(method="range"), "32 finite numbers"),
        (None, "not valid JSON"),
    ],
)
def test_a_damaged_or_later_plan_is_refused(unflip, study, plan, tmp_path, change, words):
    content = json.loads(plan.read_text()) | change if change else plan.read_text()[:200]
    path = write_lines(tmp_path / "damaged.json", [content])
    message = unflip("embed", "model", "texts.txt", "--protect", path, cwd=study, status=1).stderr
    assert words in message and str(path) in message
