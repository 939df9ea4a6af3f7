"""Every kind of score interval, against SciPy and by simulation against a known truth."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_study
from scipy import stats

study, results = small_study.study, small_study.results
REPEATS = 1500
FULL = bool(os.environ.get("UNFLIP_FULL"))


@pytest.fixture(scope="module")
def intervals(drive):
    """For each row of trials' scores, its interval, which must be open and within the range."""

    def compute(scores, shared=False, pass_rate=False, rows=1, least=0.0, most=100.0):
        distinct, where = np.unique(np.sort(scores, axis=1), axis=0, return_inverse=True)
        head = f"{int(shared)} {int(pass_rate)} {rows} {least} {most} {distinct.shape[1]}"
        lines = "".join(f"{head} {' '.join(map(str, row))}\n" for row in distinct.tolist())
        printed = drive("intervals", input=lines).stdout
        low, high = np.float64(printed.split()).reshape(-1, 2)[where.ravel()].T
        assert np.all((least <= low) & (low < high) & (high <= most))
        return low, high

    return compute


def coverage(interval, truth):
    low, high = interval
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("trials, passed", [(2, 0), (2, 1), (32, 30), (32, 31), (100, 100), (1500, 1478)])
def test_all_or_nothing_gives_the_binomial_interval(intervals, trials, passed):
    exact = 100 * np.array(stats.binomtest(passed, trials).proportion_ci(method="exact"))
    scores = np.array([[100.0] * passed + [0.0] * (trials - passed)])
    assert np.ravel(intervals(scores, shared=True)) == pytest.approx(exact, abs=1e-6)
    one_trial = np.array([[100 * passed / trials]])
    assert np.ravel(intervals(one_trial, pass_rate=True, rows=trials)) == pytest.approx(exact, abs=1e-6)


def test_many_trials_give_nearly_students_interval(intervals):
    scores = np.random.default_rng(0).uniform(20, 80, (1, 2000))
    expected = stats.t.interval(0.95, 1999, scores.mean(), stats.sem(scores[0]))
    assert np.ravel(intervals(scores, shared=True)) == pytest.approx(expected, abs=0.05)


# What a trial of weight faults may score, and how often.
WEIGHT_TRIALS = {
    "rare ruin": ([100, 0], [0.985, 0.015]),
    "even odds": ([100, 0], [0.5, 0.5]),
    "rare survival": ([100, 0], [0.03, 0.97]),
    "rare ruin below the top": ([72, 0], [0.9, 0.1]),
    "slight noise and rare ruin": ([71.9, 72, 72.1, 3], [0.3, 0.37, 0.3, 0.03]),
    "partial harm": ([100, 94, 50, 0], [0.85, 0.1, 0.03, 0.02]),
    "rare gain": ([20, 100], [0.96, 0.04]),
    "both tails": ([0, 50, 100], [0.02, 0.9, 0.08]),
}


@pytest.mark.parametrize("kind", WEIGHT_TRIALS)
def test_intervals_of_weight_trials_hold(intervals, kind):
    values, chances = WEIGHT_TRIALS[kind]
    random = np.random.default_rng(1)
    for trials in [2, 3, 5, 10, 32, 100, 250]:
        scores = random.choice(np.float64(values), (REPEATS, trials), p=chances)
        assert coverage(intervals(scores, shared=True), np.dot(values, chances)) >= 0.93, trials


def test_an_unbounded_metric_gets_only_a_lower_end(intervals):
    random = np.random.default_rng(2)
    scores = random.choice([30.0, 31.0, 1e6], (REPEATS, 20), p=[0.9, 0.09, 0.01])
    for shared in [True, False]:
        low, high = intervals(scores, shared=shared, rows=50, least=1, most=np.inf)
        assert np.isinf(high).all() and np.mean(low <= 27 + 2.79 + 1e4) >= 0.93


@pytest.mark.parametrize("pass_rate", [True, False], ids=["fidelity", "other metrics"])
@pytest.mark.parametrize("harm", [0.0005, 0.004, 0.02, 0.1, 0.5, 0.99])
def test_intervals_of_independent_runs_hold(intervals, pass_rate, harm):
    random = np.random.default_rng(3)
    for rows, trials in [(1, 2), (1, 40), (16, 2), (16, 3), (16, 10), (200, 2), (200, 12)]:
        uneven = harm + min(harm, 1 - harm) * np.linspace(-1, 1, rows) * (rows > 1)
        for chances in [np.full(rows, harm), uneven]:
            scores = 100 * (random.random((REPEATS, trials, rows), np.float32) >= chances).mean(axis=2)
            found = intervals(scores, pass_rate=pass_rate, rows=rows)
            assert coverage(found, 100 * (1 - harm)) >= 0.93, (rows, trials)


STS = "--task sts --data pairs.jsonl --limit 40"
CAMPAIGNS = {
    "one trial, rare harm": (STS, "--trials 1"),
    "three trials": (f"{STS} --bits 26-30", "--trials 3"),
    "stopped by a margin": ("--data texts.txt --limit 8 --bits 20-31", "--trials 500 --margin 6"),
    "weights, few trials": (f"{STS} --target weights --bits 28-30", "--trials 4"),
    "weights, stopped by a margin": ("--data texts.txt --limit 4 --target weights", "--margin 8"),
}


@pytest.mark.parametrize("kind", CAMPAIGNS)
def test_a_campaigns_intervals_hold_the_score_over_many_trials(results, kind):
    faults, size = CAMPAIGNS[kind]
    line = f"eval model {faults} --threads 1"
    many = 20_000 if FULL else 3000
    truth = results(f"{line} --trials {many} --seed 999")["cells"][0]["score"]
    with ThreadPoolExecutor(2) as pool:
        seeds = range(1000 if FULL else 100)
        cells = list(pool.map(lambda seed: results(f"{line} {size} --seed {seed}")["cells"][0], seeds))
    low, high = np.array([[cell["low"], cell["high"]] for cell in cells]).T
    assert np.all(low < high) and coverage((low, high), truth) >= 0.93
