"""--runs, --error, --time and --dry-run."""

import json
import math
import sqlite3
from contextlib import closing

import pytest
import small_study
import tiny
from conftest import BUILD
from scipy import stats

study, results = small_study.study, small_study.results
STS = "scan model --task sts --data pairs.jsonl"


@pytest.mark.parametrize("runs", [25, 60, 200])
def test_runs_are_counted_exactly_and_their_interval_is_binomial(results, runs):
    (cell,) = results(f"eval model --data texts.txt --bits 26-30 --runs {runs}")["cells"]
    passed = runs - cell["outcomes"]["silent"]
    expected = stats.binomtest(passed, runs).proportion_ci()
    assert cell["runs"] == cell["faults"] == runs and 0 < passed < runs
    assert cell["sampling"] == ("even" if runs % 60 else None)
    assert cell["score"] == pytest.approx(100 * passed / runs)
    assert (cell["low"], cell["high"]) == pytest.approx((100 * expected.low, 100 * expected.high))


def test_runs_of_weights_each_meet_a_fault_of_their_own(results):
    (cell,) = results("eval model --data texts.txt --target weights --runs 150")["cells"]
    assert cell["runs"] == cell["trials"] == cell["faults"] == 150 and cell["sampling"] == "even"
    (cell,) = results(f"{STS} --by none --target weights --runs 600")["cells"]
    assert 600 <= cell["runs"] < 600 + 2 * 32 and cell["trials"] > 50


def test_a_part_of_a_trial_estimates_the_mean_over_all_faults(results):
    line = f"{STS} --limit 200 --sites attn.v,ffn.up --bits 27-30 --by role,layer,bit"
    truth = results(f"{line} --trials 6 --seed 9")["cells"]
    for runs in [120, 500]:
        cells = results(f"{line} --runs {runs}")["cells"]
        assert {cell["runs"] for cell in cells} == {runs}
        assert sum(c["low"] <= t["score"] <= c["high"] for c, t in zip(cells, truth, strict=True)) >= 15


def leveugle(population, error, confidence):
    t = stats.norm.ppf((1 + confidence) / 2)
    return math.ceil(population / (1 + error**2 * (population - 1) / (t**2 * 0.25)))


def test_an_error_gives_leveugles_sample_size(results, unflip, study):
    line = "eval model --data texts.txt --sites ffn.up --error 0.04 --confidence 0.99"
    found = results(line)
    (cell,) = found["cells"]
    assert cell["population"] == pytest.approx(cell["bits_at_risk"] * found["inputs"])
    assert cell["runs"] == cell["sample_size"] == leveugle(cell["population"], 0.04, 0.99) == 1037
    assert results(line.replace("0.04", "4").replace("0.99", "99"))["cells"] == [cell]
    for more in [[], ["--dry-run"]]:
        said = unflip(*line.split(), *more, cwd=study).stdout
        assert "n = N / (1 + e^2 (N - 1) / (t^2 p (1 - p))) = 1,037" in said
        assert f"population N of {cell['population']:,.0f}" in said


def test_a_dry_run_does_not_call_a_decoders_population_infinite(unflip, study):
    options = "--data texts.txt --limit 2 --max-new-tokens 2 --error 0.05"
    line = ["scan", tiny.folder("llama"), *options.split()]
    said = unflip(*line, "--dry-run", cwd=study).stdout
    assert "= 385 faults a cell, or fewer, for a population N that is counted once" in said
    assert "N of infinity" in unflip(*line, "--dry-run", "--flips", 2, cwd=study).stdout


def test_an_error_counts_trials_in_weights_and_allows_for_repeats(results):
    line = "eval model --data texts.txt --limit 2 --target weights --error 0.05"
    (cell,) = results(line)["cells"]
    assert cell["population"] == cell["bits_at_risk"] and cell["runs"] == 2 * cell["trials"]
    assert cell["trials"] == leveugle(cell["population"], 0.05, 0.95) == 384
    (few,) = results(f"{line} --sites attn.v --layers 0 --bits 30")["cells"]
    assert few["sample_size"] == leveugle(few["population"], 0.05, 0.95) < 300 and few["trials"] == 385


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--bits 30 --runs 5 --margin 1", "--runs and --margin each set the size"),
        ("--error 0.1 --trials 3", "--error and --trials each set the size"),
        ("--runs 5", "--runs needs faults"),
        ("--bits 30 --confidence 0.9", "--confidence goes with --error"),
        ("--bits 30 --error 0.1 --confidence 1", "--confidence: 1 is not"),
        ("--bits 30 --time soon", '--time: "soon" is not a time'),
        ("--bits 30 --time 3w", '--time: "3w" is not a time'),
    ],
)
def test_sizes_that_cannot_be_met_are_refused(unflip, study, options, cause):
    assert (
        cause in unflip("eval", "model", "--data", "texts.txt", *options.split(), cwd=study, status=2).stderr
    )


def widest(found):
    return max(cell["high"] - cell["low"] for cell in found["cells"])


def test_a_time_goes_to_the_widest_intervals_and_a_longer_one_adds_to_it(results, unflip, study, tmp_path):
    store = tmp_path / "timed.db"
    line = f"{STS} --target activations,weights --sites attn.v --bits 10,30 --by bit -o {store}"
    short = results(f"{line} --time 0.001")
    assert all(cell["low"] < cell["high"] for cell in short["cells"])
    assert results(f"{line} --time 0.001")["cells"] == short["cells"]
    budget = short["time"]["spent"] * 2 + 1
    longer = results(f"{line} --time {budget:.3f}s")
    assert widest(longer) < widest(short) and longer["time"]["spent"] > short["time"]["spent"]
    assert all(a["runs"] <= b["runs"] for a, b in zip(short["cells"], longer["cells"], strict=True))
    slight, ruinous = (cell["runs"] for cell in longer["cells"] if cell["target"] == "activations")
    assert slight < ruinous
    unflip("report", store, "--format", "csv", cwd=study)

    # The stored goals decide the steps, so an interrupted scan takes the same ones again.
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("DELETE FROM documents WHERE key = 'results'")
        db.execute("DELETE FROM pieces WHERE rowid % 3 = 0")
    assert results(f"{line} --time 0.001 --threads 1")["cells"] == longer["cells"]


def test_a_time_does_not_take_up_an_exact_scan(results, unflip, study, tmp_path):
    line = f"eval model --data texts.txt --bits 30 -o {tmp_path / 'exact.db'}"
    results(line)
    assert 'differs in "time"' in unflip(*line.split(), "--time", "1s", cwd=study, status=1).stderr


def test_a_scan_of_days_says_so_before_it_starts(unflip, study):
    line = f"{STS} --trials 16000000".split()
    dry = unflip(*line, "--dry-run", "--json", cwd=study)
    assert json.loads(dry.stdout)["dry_run"]["seconds"] > 86400 and "will take about" in dry.stderr
    with small_study.started([BUILD / "unflip", *line, "--quiet"], cwd=study) as process:
        note = process.stderr.readline()
        process.kill()
    assert note.startswith("unflip: this scan will take about") and "--margin 1" in note and "--time" in note
    assert not unflip(*line[:-2], "--dry-run", cwd=study).stderr


def test_a_decoders_population_counts_the_steps_of_its_clean_runs(results):
    found = results(
        f"eval {tiny.folder('gpt2')} --data texts.txt --limit 9 --max-new-tokens 4 --bits 30 --error 0.1"
    )
    (cell,) = found["cells"]
    assert cell["population"] == pytest.approx(9 * cell["bits_at_risk"])
    assert cell["runs"] == leveugle(cell["population"], 0.1, 0.95)
    assert found["sample_size"]["population"] == [cell["population"]] * 2


def test_python_takes_the_same_options_and_warns_of_a_long_scan(study):
    import unflip

    model = unflip.Model(study / "model")
    texts = study / "texts.txt"
    assert model.eval(texts, bits=30, runs=70)["cells"][0]["runs"] == 70
    assert model.eval(texts, bits=30, error=0.1, confidence=0.9)["cells"][0]["runs"] == 68
    assert model.eval(texts, bits=30, time=0.5)["time"]["budget"] == 0.5
    with pytest.warns(UserWarning, match="will take about .* `margin`"):
        model.scan(texts, trials=16_000_000, by="role,layer,bit", dry_run=True)
