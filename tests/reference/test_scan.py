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
    assert (cell["score"], cell["faults"], cell["outcomes"]["not_landed"]) == (100, 0, 60)
    assert results(f"{EVAL} --bits 30")["cells"] == results(f"{SCAN} --bits 30 --by none")["cells"]


def test_results_say_when_nothing_was_struck(results, tmp_path):
    for flags in ["--margin 1", f"--faults {write_lines(tmp_path / 'empty.jsonl', [])}"]:
        found = results(f"{EVAL} {flags}")
        (cell,) = found["cells"]
        assert "nothing was struck" in found["fault_model"] and not found["sampled"] and found["faults"] == 0
        assert (cell["outcomes"]["masked"], cell["low"], cell["high"], cell["silent_percent"]) == (
            0,
            None,
            None,
            None,
        )


def exact_interval(passed, count):
    return [100 * end for end in stats.binomtest(passed, count).proportion_ci(method="exact")]


@pytest.mark.parametrize("trials", [1, 2, 7])
def test_fidelity_has_a_binomial_interval(results, tmp_path, trials):
    (cell,) = results(f"{EVAL} --bits 25-30 --trials {trials}", "-o", tmp_path / "run.db")["cells"]
    passed = [
        float(run["distance"]) <= 1 - 0.999 for run in stored_runs(tmp_path / "run.db", cell["id"]).values()
    ]
    assert len(passed) == 60 * trials and 0 < sum(passed) < len(passed)
    expected = [100 * np.mean(passed), *exact_interval(sum(passed), len(passed))]
    assert [cell[key] for key in ["score", "low", "high"]] == pytest.approx(expected)


def test_weight_trials_that_all_agree_leave_the_interval_open(results):
    (cell,) = results(f"{EVAL} --limit 4 --target weights --bits 0")["cells"]
    assert [cell["low"], cell["high"]] == pytest.approx(exact_interval(100, 100)) and cell["sd"] == 0


def test_runs_that_no_fault_met_are_counted_apart(results, tmp_path):
    log = tmp_path / "log.jsonl"
    (cell,) = results(f"{EVAL} --sites ffn.down --bits 30 --rate 1e-3 --log-faults {log}")["cells"]
    met = {json.loads(line)["input"] for line in log.read_text().splitlines()}
    assert 0 < len(met) < 60 and cell["outcomes"]["not_landed"] == 60 - len(met)
    assert cell["silent_percent"] == pytest.approx(100 * cell["outcomes"]["silent"] / len(met))


def test_rows_of_a_table_that_the_data_never_reads_are_untested(results, tmp_path):
    texts, log = write_lines(tmp_path / "texts.txt", ["a bit flips", "a ray"]), tmp_path / "log.jsonl"
    ids = {2, 3} | {5 + small_study.WORDS.index(word) for word in ["a", "bit", "flips", "ray"]}
    read = {"embed": ids, "position": set(range(5)), "type": {0}}
    sizes = {"embed": 5 + len(small_study.WORDS), "position": small_study.POSITIONS, "type": 2}
    flags = "--target weights --sites embed,position,type --bits 30 --trials 200"
    found = results(f"eval model --data {texts} {flags} --log-faults {log}")
    (cell,) = found["cells"]
    faults = [json.loads(line) for line in log.read_text().splitlines()]
    unread = sum(fault["index"][0] not in read[fault["site"].split(".")[-1]] for fault in faults)
    assert 0 < unread < 200 and cell["not_landed_trials"] == unread
    assert cell["outcomes"]["not_landed"] == 2 * unread
    assert cell["unread_bits"] == small_study.WIDTH * sum(sizes[name] - len(read[name]) for name in read)
    for name, rows in sizes.items():
        used = len(read[name])
        words = f"{rows - used} of the {rows} rows of encoder.{name} (the data reads {used})"
        assert words in found["untested"]


def test_the_whole_models_exposure_is_given_whatever_was_struck(results):
    part = results(f"{EVAL} --limit 5 --sites attn.v --bits 0-5")
    for cell in results(f"{EVAL} --limit 5 --target activations,weights --trials 1")["cells"]:
        assert part["exposure"][cell["target"]] == pytest.approx(cell["bits_at_risk"] * cell["lifetime"])


def test_results_that_are_not_finite_are_counted_apart(results, tmp_path):
    (cell,) = results(f"{EVAL} --bits 30 --trials 3", "-o", tmp_path / "run.db")["cells"]
    count = sum(bool(run["flags"] & 4) for run in stored_runs(tmp_path / "run.db", cell["id"]).values())
    assert 0 < count == cell["silent_non_finite"] < cell["outcomes"]["silent"]
    assert cell["silent_non_finite_percent"] == pytest.approx(100 * count / 180)


@pytest.mark.parametrize(
    "flags, said, unsaid, untested",
    [
        ("--bits 30", ["of all sites", "flips bit 30", "runs in f32"], "was struck", "31 of the 32 bits"),
        (
            "--dtype bf16 --bits 30",
            ["the f32 activations of", "No bf16 value was struck", "runs in bf16"],
            "all sites",
            "every bf16 value",
        ),
        (
            "--dtype bf16 --bits exponent",
            ["f32 activations and bf16 activations of all sites"],
            "was struck",
            "8 of the 16 bits of bf16",
        ),
        (
            "--dtype int8 --target weights --sites linear --bits exponent",
            ["f32 scales", "No int8 value was struck"],
            "weight",
            "every int8 value",
        ),
    ],
)
def test_results_name_the_type_and_what_was_struck(results, flags, said, unsaid, untested):
    found = results(f"{EVAL} --limit 2 --trials 1 {flags}")
    assert all(words in found["fault_model"] for words in said) and unsaid not in found["fault_model"]
    assert untested in found["untested"]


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


def test_kinds_of_fault_share_a_figures_panel(unflip, results, tmp_path):
    line = "scan model --data texts.txt --limit 2 --by none --shape value,row --kind flip,zero"
    results(line, "-o", tmp_path / "kinds.db")
    figure = unflip("report", tmp_path / "kinds.db", "--figure", "bars:shape,kind").stdout
    assert figure.count(">row<") == 1 and ">flip<" in figure and ">zero<" in figure
