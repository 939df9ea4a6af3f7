"""Files of today's formats keep opening. tests/stored/README.md says how they were made."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import small_study
from conftest import ROOT
from small_study import query, stored_rows

study, results = small_study.study, small_study.results
STORED = ROOT / "tests" / "stored"


def document(store, key):
    return json.loads(query(store, "SELECT json FROM documents WHERE key = ?", key)[0][0])


@pytest.mark.parametrize("cut", [False, True], ids=["finished", "half done"])
def test_a_campaign_resumes(results, tmp_path, cut):
    store = shutil.copy(STORED / "campaign-1.db", tmp_path)
    cells, rows = document(store, "results")["cells"], stored_rows(store)
    if cut:
        with closing(sqlite3.connect(store)) as db:
            db.executescript(
                "DELETE FROM pieces WHERE rowid % 2; DELETE FROM documents WHERE key = 'results'"
            )
    line = document(store, "command").removeprefix("unflip ")
    for found, expected in zip(results(line, "-o", store)["cells"], cells, strict=True):
        for key in ["role", "target", "protect", "runs", "faults", "alarms", "outcomes"]:
            assert found[key] == expected[key]
        assert found["score"] == pytest.approx(expected["score"])
    assert stored_rows(store) == rows


def test_a_fault_list_replays(results, tmp_path):
    """Each line holds the bits that it met and left, so the new log must say the same."""
    listed, log = STORED / "faults-1.jsonl", tmp_path / "log.jsonl"
    results("eval model --data texts.txt --limit 4", "--faults", listed, "--log-faults", log)
    old, new = ([json.loads(line) for line in path.read_text().splitlines()] for path in [listed, log])
    assert len(old) == len(new) and all(any(fault.items() <= other.items() for other in new) for fault in old)


def test_a_plan_protects(results):
    plan = STORED / "plan-1.json"
    line = "eval model --data texts.txt --sites linear --bits 30 --protect"
    sites = ",".join(json.loads(plan.read_text())["sites"])
    (planned,) = results(line, plan)["cells"]
    (named,) = results(line, "drop", "--guard-sites", sites, "--calibrate", "texts.txt")["cells"]
    assert planned["alarms"] > 0 and planned["outcomes"] == named["outcomes"]
