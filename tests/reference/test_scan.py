"""The results of eval and scan, their summary, and their refusals."""

import json

import numpy as np
import pytest
import small_study
from scipy import stats
from small_study import stored_runs, write_lines

study, results = small_study.study, small_study.results

SCAN, EVAL = "scan model --data texts.txt", "eval model --data texts.txt"
OUTCOMES = {"masked", "tolerable", "corrected", "detected", "silent"}


def test_the_keys(results):
    found = results(
        f"{SCAN} --task fidelity --by role,layer,bit --sites attn.v --bits 27 --protect none,repair"
    )
    assert found.keys() >= {"model", "task", "metric", "clean", "seconds", "protections", "cells"}
    assert found["protections"]["repair"].keys() == {"score", "false_alarms", "harmed", "overhead_percent"}
    assert [(c["role"], c["layer"], c["bit"], c["protect"]) for c in found["cells"]] == [
        ("attn.v", layer, 27, protect) for protect in ["none", "repair"] for layer in [0, 1]
    ]
    for cell in found["cells"]:
        assert cell.keys() >= {"alarms", "non_finite"} and cell["outcomes"].keys() == OUTCOMES
        assert cell["runs"] == cell["faults"] == sum(cell["outcomes"].values()) == 60
        assert cell["low"] <= cell["score"] <= cell["high"] and cell["sd"] is None


def test_eval_injects_nothing_unless_asked(results):
    (cell,) = results(f"{EVAL} --seed 3")["cells"]
    assert (cell["score"], cell["faults"], cell["outcomes"]["masked"]) == (100, 0, 60)
    assert results(f"{EVAL} --bits 30")["cells"] == results(f"{SCAN} --bits 30 --by none")["cells"]


@pytest.mark.parametrize("flags, trials", [("--bits 25-30", 7), ("--bits 25-30 --target weights", 40)])
def test_trials_give_students_interval(results, tmp_path, flags, trials):
    (cell,) = results(f"{EVAL} {flags} --trials {trials}", "-o", tmp_path / "run.db")["cells"]
    scores = np.zeros(trials)
    for (trial, _), run in stored_runs(tmp_path / "run.db", cell["id"]).items():
        scores[trial] += 100 / 60 * (float(run["distance"]) <= 1 - 0.999)
    low, high = stats.t.interval(0.95, trials - 1, scores.mean(), stats.sem(scores))
    assert 0 < low < high < 100
    expected = [scores.mean(), scores.std(ddof=1), low, high]
    assert [cell[key] for key in ["score", "sd", "low", "high"]] == pytest.approx(expected)


def test_one_weight_trial_has_no_interval(results):
    (cell,) = results(f"{EVAL} --target weights --trials 1")["cells"]
    assert (cell["low"], cell["high"], cell["sd"], cell["faults"]) == (None, None, None, 1)


def test_lists_are_axes(results):
    line = f"{SCAN} --by none --trials 2 --limit 20"
    cells = results(
        f"{line} --target activations,weights --rate 1e-4,1e-3 --flips 1,3 --protect none,finite"
    )["cells"]
    assert len(cells) == 16
    for cell in cells:
        flags = " ".join(f"--{axis} {cell[axis]}" for axis in ["target", "rate", "flips", "protect"])
        assert results(f"{line} {flags}")["cells"][0] | {"id": cell["id"]} == cell


def test_sites_without_heads(results):
    line = f"{SCAN} --sites attn.q,ffn.up --by role,head"
    assert [(c["role"], c["head"]) for c in results(line)["cells"]] == [
        ("attn.q", 0),
        ("attn.q", 1),
        ("ffn.up", None),
    ]
    assert [(c["role"], c["head"]) for c in results(f"{line} --heads 1")["cells"]] == [("attn.q", 1)]


def test_a_fault_that_did_not_land_is_not_masked(unflip, study, results, tmp_path):
    places = [(0, 1), (1, 60), (999, 1)]  # the second token and the third input do not exist
    rows = [{"input": i, "site": "encoder.0.attn.v", "index": [token, 3], "bit": 30} for i, token in places]
    line = f"{EVAL} --limit 2 --faults {write_lines(tmp_path / 'faults.jsonl', rows)}"
    (cell,) = results(line)["cells"]
    assert (cell["faults"], cell["missed"], cell["outcomes"]["not_landed"], cell["outcomes"]["masked"]) == (
        1,
        2,
        1,
        0,
    )
    done = unflip(*line.split(), cwd=study)
    assert "2 more did not land" in done.stdout and "2 of the faults did not land" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        EVAL,
        f"{EVAL} --protect none,repair",
        f"{SCAN} --sites attn.v --by layer,head,bit --bits 29-30 --trials 3",
    ]
    + [f"{SCAN} --by none --target weights,activations --protect none,finite --limit 9"],
)
def test_a_dry_run_counts_the_runs_and_writes_nothing(results, tmp_path, line):
    dry, cells = results(f"{line} --dry-run", "-o", tmp_path / "run.db")["dry_run"], results(line)["cells"]
    assert (dry["cells"], dry["runs"]) == (len(cells), sum(cell["runs"] for cell in cells))
    assert dry["seconds"] > 0 and not list(tmp_path.iterdir())


def test_the_summary_ranks_sites_by_expected_harm(unflip, study, results):
    line = f"{SCAN} --sites linear --by role --trials 5"
    harm = {cell["role"]: cell["outcomes"]["silent"] * cell["values"] for cell in results(line)["cells"]}
    text = unflip(*line.split(), cwd=study).stdout
    shown = [row.split()[:2] for row in text.splitlines() if "#" in row]
    assert [role for role, _ in shown] == sorted(filter(harm.get, harm), key=lambda role: (-harm[role], role))
    for role, share in shown:
        assert float(share[:-1]) == pytest.approx(100 * harm[role] / sum(harm.values()), abs=0.051)
    for words in ["1 fault an input", "sign", "exponent", "mantissa", "Not tested: weights"]:
        assert words in text


def test_the_summary_sets_rates_side_by_side(unflip, study, results):
    line = f"{SCAN} --rate 1e-4,1e-3 --protect none,finite --by none"
    rows = [
        row.split()
        for row in unflip(*line.split(), cwd=study).stdout.splitlines()
        if " activations 0" in " ".join(row.split())
    ]
    assert [(row[0], float(row[2]), row[4], int(row[-1])) for row in rows] == [
        (c["protect"], c["rate"], f"{c['score']:.2f}", c["outcomes"]["silent"])
        for c in results(line)["cells"]
    ]


@pytest.mark.parametrize(
    "line, words",
    [
        ("", "usage"),
        ("scna model", "did you mean scan"),
        ("scan", "usage"),
        ("scan model", "--data"),
        (f"{SCAN} --margn 1", "did you mean --margin"),
        (f"{SCAN} --limit", "needs a value"),
        (f"{SCAN} --limit 0", "--limit"),
        (f"{SCAN} --task stss", "stss"),
        (f"{SCAN} --protect drop", "--calibrate"),
        (f"{SCAN} --protect repair,repair", "twice"),
        (f"{SCAN} -o texts.txt", "will not write over"),
        (f"{EVAL} --by role", "--by"),
        ("harden model --data texts.txt", "-o"),
        ("harden model --data texts.txt -o plan.json", "--calibrate"),
    ],
)
def test_wrong_usage(unflip, study, line, words):
    done = unflip(*line.split(), cwd=study, status=2)
    assert words in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "line, status, words",
    [
        (f"{SCAN} --protect drop,repiar", 2, "repiar"),
        (f"{SCAN} --protect drop,absent.json", 1, "absent.json"),
        (f"{SCAN} --protect drop --by rol", 2, '"rol"'),
        (f"{SCAN} --protect drop --guard-sites attn.w", 2, "attn.w"),
        (f"{SCAN} --protect drop --sites attn.softmax --target weights", 2, "weights"),
        (f"{SCAN} --protect drop -o absent/run.db", 1, "absent/run.db"),
        (f"{SCAN} --protect drop -o pairs.jsonl", 1, "not a campaign"),
        (f"{SCAN} --protect drop --log-faults absent/log", 1, "absent/log"),
        ("embed model texts.txt --protect dorp", 2, "dorp"),
        ("embed model texts.txt --protect drop --bits 32", 2, "--bits"),
        ("harden model --data texts.txt -o plan.json --sites attn.softmax --target weights", 2, "weights"),
        ("harden model --data texts.txt -o plan.json --guard-sites attn.sum", 2, "--guard-sites"),
        (f"{SCAN} --protect drop", 1, "unreadable"),
    ],
)
def test_mistakes_are_refused_before_calibrating(unflip, study, line, status, words):
    """Calibrating would fail, with a message of its own."""
    assert words in unflip(*line.split(), "--calibrate", "unreadable.txt", cwd=study, status=status).stderr


def test_the_log_replays(results, tmp_path):
    log = tmp_path / "log.jsonl"
    (drawn,) = results(f"{EVAL} --bits 25-30 --trials 2 --log-faults {log}")["cells"]
    (replayed,) = results(f"{EVAL} --faults {log}")["cells"]
    assert len([json.loads(line) for line in log.read_text().splitlines()]) == drawn["faults"] == 120
    assert (replayed["score"], replayed["outcomes"]) == (drawn["score"], drawn["outcomes"])
