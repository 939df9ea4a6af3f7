"""--margin against the exact scan of the same faults."""

import numpy as np
import pytest
import small_study

study, results = small_study.study, small_study.results
GRID = "scan model --task sts --data pairs.jsonl --sites attention --bits 24-30 --by role,layer,bit"


def test_intervals_hold_the_exact_scores_with_fewer_runs(results):
    held, harmed, runs = [], [], 0
    for shape in ["value", "row"]:
        exact = results(GRID, "--shape", shape)
        sampled = results(GRID, "--shape", shape, "--margin", 3)["cells"]
        for whole, part in zip(exact["cells"], sampled, strict=True):
            held.append(part["low"] - 1e-6 <= whole["score"] <= part["high"] + 1e-6)
            harmed += held[-1:] if exact["clean"] - whole["score"] > 1 else []
            goal = max(3, abs(exact["clean"] - part["score"]) / 10)
            assert not part["sampling"] or part["high"] - part["score"] <= goal + 1e-6
            runs += part["runs"] / whole["runs"]
    assert len(harmed) > 15 and sum(harmed) >= 0.85 * len(harmed)
    assert sum(held) >= 0.93 * len(held) and runs < len(held) / 2


@pytest.mark.parametrize("task, margin", [("sts", 3), ("fidelity", 5)])
def test_samples_hold_the_exact_scores_where_harm_is_rare(results, task, margin):
    held = []
    for seed in range(6):
        line = f"scan model --task {task} --data pairs.jsonl --rate 1e-4,3e-4,1e-3 --sites linear --by role"
        exact, sampled = (
            results(line, "--seed", seed, *more)["cells"] for more in [[], ["--margin", margin]]
        )
        pairs = zip(exact, sampled, strict=True)
        held += [part["low"] <= whole["score"] <= part["high"] for whole, part in pairs if part["sampling"]]
    assert len(held) > 60 and np.mean(held) >= 0.93


def test_weight_cells_get_trials_until_even_unseen_harm_is_bounded(results):
    line = "eval model --data texts.txt --limit 4 --target weights --sites ffn.up --bits 0 --margin 2"
    (cell,) = results(line)["cells"]
    assert cell["score"] == 100 and cell["outcomes"]["silent"] == 0
    assert 98 <= cell["low"] < 100 and cell["trials"] >= 300 / 2.1  # the rule of three


def test_trials_of_activations_stop_at_the_margin(results):
    line = "eval model --data texts.txt --limit 16 --bits 20-31"
    found = results(f"{line} --margin 3 --trials 600")
    (cell,) = found["cells"]
    assert found["sampled"] and cell["sampling"] == "trials" and cell["runs"] == 16 * cell["trials"] < 2000
    assert 2 < max(cell["score"] - cell["low"], cell["high"] - cell["score"]) <= 3
    assert results(f"{line} --trials {cell['trials']}")["cells"] == [cell | {"sampling": None}]


def test_a_cell_that_ran_in_full_is_not_called_a_sample(results):
    for line in [
        "eval model --data texts.txt --limit 16 --bits 30",
        "eval model --data texts.txt --trials 2",
    ]:
        found = results(f"{line} --margin 0.1")
        assert not found["sampled"] and found["cells"] == results(line)["cells"]


def test_retrieval_is_sampled_too(results, tmp_path):
    random = np.random.RandomState(0)
    documents = [list(random.choice(small_study.WORDS, 8)) for _ in range(900)]
    rows = [{"_id": f"d{i}", "title": "", "text": " ".join(words)} for i, words in enumerate(documents)]
    small_study.write_lines(tmp_path / "corpus.jsonl", rows)
    queries = [{"_id": f"q{i}", "text": " ".join(words[:6])} for i, words in enumerate(documents[:200])]
    small_study.write_lines(tmp_path / "queries.jsonl", queries)
    (tmp_path / "qrels").mkdir()
    judgements = [f"q{i}\td{i}\t1" for i in range(200)]
    small_study.write_lines(tmp_path / "qrels/test.tsv", ["query-id\tcorpus-id\tscore", *judgements])
    line = "scan model --task retrieval --sites attention --bits 25,27,30 --by role,layer,bit --data"
    exact, sampled = (results(line, tmp_path, *more)["cells"] for more in [[], ["--margin", 2]])
    pairs = list(zip(exact, sampled, strict=True))
    assert sum(part["low"] - 1e-6 <= whole["score"] <= part["high"] + 1e-6 for whole, part in pairs) >= 34
    assert sum(part["runs"] for part in sampled) < 0.6 * sum(whole["runs"] for whole in exact)
    assert min(whole["score"] for whole in exact) < max(whole["score"] for whole in exact) / 2
