"""Files of every released format keep opening. tests/stored/README.md says how they were made."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import small_study
from conftest import ROOT
from small_study import query, stored_rows, stored_runs

study, results = small_study.study, small_study.results
STORED = ROOT / "tests" / "stored"


def document(store, key):
    return json.loads(query(store, "SELECT json FROM documents WHERE key = ?", key)[0][0])


def execute(store, sql):
    with closing(sqlite3.connect(store)) as db:
        db.executescript(sql)


def copy_of(name, folder, finished):
    store = Path(shutil.copy(STORED / name, folder))
    if not finished:
        execute(store, "DELETE FROM pieces WHERE rowid % 2; DELETE FROM documents WHERE key = 'results'")
    return store, document(store, "command").removeprefix("unflip ").removesuffix(f" -o {name}")


def contents(store):
    return [
        query(store, f"SELECT * FROM {table}") for table in ["documents", "pieces", "pragma_user_version"]
    ]


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "half done"])
@pytest.mark.parametrize("name", ["campaign-2.db", "campaign-3.db"])
def test_a_campaign_resumes(results, tmp_path, name, finished):
    store, line = copy_of(name, tmp_path, finished)
    found = results(line, "-o", store)
    expected = document(STORED / name, "results")["cells"]
    for cell, old in zip(found["cells"], expected, strict=True):
        for key in ["role", "target", "protect", "runs", "faults", "alarms", "outcomes"]:
            assert cell[key] == old[key]
        assert cell["score"] == pytest.approx(old["score"])
    assert stored_rows(store) == stored_rows(STORED / name) and "redone" not in found


def test_stored_details_read_as_a_new_scans(unflip, results, tmp_path):
    store, line = copy_of("campaign-3.db", tmp_path, finished=True)
    results(line, "-o", tmp_path / "new.db")
    stored, new = (
        json.loads(unflip("report", path, "--table", "runs", "--json").stdout)
        for path in (store, tmp_path / "new.db")
    )
    assert [run | {"file": ""} for run in stored] == [run | {"file": ""} for run in new]
    assert all(run["site"] and run["score"] is not None for run in stored)


@pytest.mark.parametrize("name", ["campaign-1.db", "campaign-2.db"])
def test_runs_without_details_are_still_listed(unflip, tmp_path, name):
    store, _ = copy_of(name, tmp_path, finished=True)
    runs = json.loads(unflip("report", store, "--table", "runs", "--json").stdout)
    assert len(runs) == sum(cell["runs"] for cell in document(store, "results")["cells"])
    assert {run[key] for run in runs for key in ("site", "new_value", "score", "output", "became_wrong")} == {
        None
    }


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "half done"])
@pytest.mark.parametrize("name", ["campaign-1.db", "overflow-1.db"])
def test_an_earlier_arithmetic_is_redone_and_never_mixed(results, tmp_path, name, finished):
    store, line = copy_of(name, tmp_path, finished)
    before, fresh = contents(store), tmp_path / "fresh.db"
    old_runs = query(store, "SELECT total(length(runs)) FROM pieces")[0][0] / small_study.RUN.itemsize
    found, expected = results(line, "-o", store), results(line, "-o", fresh)
    assert (found["cells"], found["settings"]) == (expected["cells"], expected["settings"])
    assert found["settings"]["arithmetic"] == 2 and 0 < found["redone"] < old_runs
    for cell in found["cells"]:
        assert stored_runs(store, cell["id"]) == stored_runs(fresh, cell["id"])
    assert stored_rows(store) == stored_rows(fresh)
    assert contents(found["superseded"]) == before if finished else "superseded" not in found
    assert "redone" not in results(line, "-o", store)


def test_the_stored_overflows_are_ones_that_the_arithmetic_changes(results):
    old = STORED / "overflow-1.db"
    line = document(old, "command").removeprefix("unflip ").removesuffix(" -o overflow-1.db")
    counts = [
        sum(cell["non_finite"] for cell in found["cells"])
        for found in [results(line), document(old, "results")]
    ]
    assert counts[0] < counts[1]


def test_old_runs_that_do_not_repeat_are_all_redone(results, tmp_path):
    store, line = copy_of("overflow-1.db", tmp_path, finished=False)
    for rowid, blob in query(store, "SELECT rowid, runs FROM pieces"):
        runs = np.frombuffer(blob, small_study.RUN).copy()
        runs["distance"] /= 2
        execute(store, f"UPDATE pieces SET runs = x'{runs.tobytes().hex()}' WHERE rowid = {rowid}")
    rows = stored_rows(store)
    found = results(line, "-o", store)
    assert found["redone"] == rows and found["cells"] == results(line)["cells"]


def test_an_old_file_is_not_given_up_for_another_campaign_or_over_a_copy(unflip, study, tmp_path):
    store, line = copy_of("campaign-1.db", tmp_path, finished=True)
    before = store.read_bytes()
    assert 'differs in "seed"' in unflip(*line.split(), "--seed", 1, "-o", store, cwd=study, status=1).stderr
    taken = Path(shutil.copy(STORED / "overflow-1.db", f"{store}.v1"))
    assert f"cannot be kept as {taken}" in unflip(*line.split(), "-o", store, cwd=study, status=1).stderr
    assert store.read_bytes() == before and taken.read_bytes() == (STORED / "overflow-1.db").read_bytes()


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "half done"])
def test_a_campaign_in_int8_opens_and_ends_as_a_new_one(unflip, results, tmp_path, finished):
    name = "int8-campaign-1.db"
    old = document(STORED / name, "results")["cells"]
    listed = json.loads(unflip("report", STORED / name, "--table", "cells", "--json").stdout)
    assert [cell["score"] for cell in listed] == pytest.approx([cell["score"] for cell in old])
    store, line = copy_of(name, tmp_path, finished)
    line = line.replace("'", "")
    cells = results(line, "-o", store)["cells"]
    assert cells == results(line)["cells"]
    assert [(cell["role"], cell["runs"]) for cell in cells] == [(cell["role"], cell["runs"]) for cell in old]


TYPES = pytest.mark.parametrize("prefix, dtype", [("", "f32"), ("int8-", "int8")])


@TYPES
def test_a_fault_list_replays(results, tmp_path, prefix, dtype):
    """Each line holds the bits that it met and left, so the new log must say the same."""
    listed, log = STORED / f"{prefix}faults-1.jsonl", tmp_path / "log.jsonl"
    results(f"eval model --dtype {dtype} --data texts.txt --limit 4", "--faults", listed, "--log-faults", log)
    old, new = ([json.loads(line) for line in path.read_text().splitlines()] for path in [listed, log])
    assert len(old) == len(new) and all(any(fault.items() <= other.items() for other in new) for fault in old)


@TYPES
def test_a_plan_protects(results, prefix, dtype):
    plan = STORED / f"{prefix}plan-1.json"
    line = f"eval model --dtype {dtype} --data texts.txt --sites linear --bits 30 --protect"
    sites = ",".join(json.loads(plan.read_text())["sites"])
    (planned,) = results(line, plan)["cells"]
    (named,) = results(line, "drop", "--guard-sites", sites, "--calibrate", "texts.txt")["cells"]
    assert planned["alarms"] > 0 and planned["outcomes"] == named["outcomes"]


def test_a_plan_for_another_type_says_so(unflip, study):
    line = ["eval", "model", "--data", "texts.txt", "--protect"]
    assert (
        "the --dtype that it was made with"
        in unflip(*line, STORED / "int8-plan-1.json", cwd=study, status=1).stderr
    )
