"""--margin against the exact scan of the same faults."""

import json
import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import small_study
import tiny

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


def holds(cell, score):
    return cell["low"] - 1e-6 <= score <= cell["high"] + 1e-6


@pytest.mark.parametrize("task", ["sts", "fidelity"])
def test_probes_estimate_the_score_of_whole_trials_with_few_of_their_runs(results, task):
    line = f"scan other --task {task} --data pairs.jsonl --limit 128 --target weights --sites attn.v,ffn.down"
    line += " --bits 26,30 --by role,bit --trials 80"
    exact, sampled = results(line), results(f"{line} --margin 10")
    for whole, part in zip(exact["cells"], sampled["cells"], strict=True):
        assert part["sampling"] == "probes" and holds(part, whole["score"])
        assert part["silent_low"] <= whole["silent_percent"] <= part["silent_high"]
        assert whole["bit"] == 30 or part["runs"] < whole["runs"] / 20
    assert min(cell["score"] for cell in exact["cells"]) < exact["clean"] - 20


def test_few_trials_get_more_rows_until_the_margin_holds_for_those_trials(results):
    line = "eval model --data pairs.jsonl --target weights --rate 1e-3 --trials 12"
    (whole,), (part,), (full,) = (
        results(f"{line} {more}")["cells"] for more in ["", "--margin 4", "--margin 1e-3"]
    )
    assert part["trials"] == 12 and 12 < part["runs"] < whole["runs"] / 3
    assert abs(part["score"] - whole["score"]) < max(4, (100 - whole["score"]) / 10)
    assert full["runs"] >= part["runs"] and holds(full, whole["score"])


def test_intervals_of_probes_hold_the_mean_over_all_faults(study):
    import unflip

    model = unflip.Model(study / "model", threads=1)
    seeds = 400 if os.environ.get("UNFLIP_FULL") else 40
    for bits in ["0-31", "29-30"]:
        options = {"data": study / "texts.txt", "target": "weights", "bits": bits}
        truth = model.eval(**options, runs=150 * seeds, seed=seeds)["cells"][0]["score"]
        cells = [model.eval(**options, margin=3, seed=seed)["cells"][0] for seed in range(seeds)]
        assert truth < 98 and np.mean([holds(cell, truth) for cell in cells]) >= 0.93 - 1 / seeds


@pytest.mark.parametrize(
    "faults", ["--sites attn.v --bits 27,30 --shape row", "--target weights --bits 26,30"]
)
def test_a_sample_is_reported_by_its_weights_and_resumes_from_any_part_of_its_runs(
    results, unflip, study, tmp_path, faults
):
    store = tmp_path / "sample.db"
    line = f"scan model --task sts --data pairs.jsonl {faults} --by bit --protect none,finite"
    line += f" --margin 6 -o {store}"
    cells = results(line)["cells"]
    assert all(cell["sampling"] for cell in cells)
    runs = json.loads(unflip("report", store, "--table", "runs", "--format", "json").stdout)
    for cell in cells:
        own = [run for run in runs if run["cell"] == cell["id"] and run["outcome"] != "not_landed"]
        silent = sum(run["weight"] for run in own if run["outcome"] == "silent")
        assert 100 * silent / sum(run["weight"] for run in own) == pytest.approx(cell["silent_percent"])
    rows = small_study.stored_rows(store)
    assert results(line)["cells"] == cells and small_study.stored_rows(store) == rows
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("DELETE FROM documents WHERE key IN ('results', 'sizes 1')")
        db.execute("DELETE FROM pieces WHERE rowid % 3 = 0")
    assert results(line, "--threads", 3)["cells"] == cells


def test_a_log_holds_each_sampled_fault_once(results, tmp_path):
    for faults in ["--target weights", "--sites ffn.up"]:
        log = tmp_path / "faults.jsonl"
        (cell,) = results(f"eval model --task sts --data pairs.jsonl {faults} --margin 8 --log-faults {log}")[
            "cells"
        ]
        lines = log.read_text().splitlines()
        assert cell["sampling"] and len(lines) == len(set(lines)) == cell["faults"]


@pytest.mark.parametrize("model, task", [("model", "fidelity"), ("gpt2", "fidelity"), ("gpt2", "perplexity")])
def test_sampled_runs_are_those_of_the_exact_scan(results, study, tmp_path, model, task):
    """Sizing faults shares the clean run, and must leave no trace in it."""
    texts = [json.loads(line)["sentence1"] for line in (study / "pairs.jsonl").read_text().splitlines()[:260]]
    line = (
        f"scan {model if model == 'model' else tiny.folder(model)} --task {task} --sites attn.v --bits 25,30"
    )
    line += f" --by bit --data {small_study.write_lines(tmp_path / 'texts.txt', texts)}"
    line += " --max-new-tokens 4" if (model, task) == ("gpt2", "fidelity") else ""
    exact, sampled = (
        results(line, "-o", tmp_path / "a.db"),
        results(line, "-o", tmp_path / "b.db", "--margin", 8),
    )
    assert exact["clean"] == sampled["clean"] and sampled["cells"][0]["sampling"] == "rows"
    fields = [name for name in small_study.RUN.names if name != "stratum"]
    for cell in range(3):
        whole, part = (small_study.stored_runs(tmp_path / name, cell) for name in ["a.db", "b.db"])
        assert all(repr(run[fields]) == repr(whole[key][fields]) for key, run in part.items())
    assert holds(sampled["cells"][0], exact["cells"][0]["score"])
