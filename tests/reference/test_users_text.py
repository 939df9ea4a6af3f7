"""Names, labels and texts stay text on a terminal and in SQL."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
import small_study
import tiny
from conftest import BUILD, ROOT
from small_study import query, write_lines

study = small_study.study
NASTY = "\x1b]0;title\x07\x1b[2J\r\x9b2J\x7f'); DROP TABLE pieces; --%s%n"
RAW = os.fsdecode(b"\x9b")  # a control in terminals that are not set to UTF-8


def is_plain(done):
    """Fails too if the output is not UTF-8."""
    return not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", (done.stdout + done.stderr).decode())


@pytest.fixture
def run(unflip, study, tmp_path):
    """Each ! in a command line becomes the nasty text, and there are files of those names."""
    name = NASTY + RAW
    shutil.copytree(study / "model", tmp_path / f"model{name}")
    shutil.copy(ROOT / "tests" / "stored" / "plan-1.json", tmp_path / f"plan{name}.json")
    write_lines(tmp_path / f"{name}.jsonl", [{NASTY: f"{word} {NASTY}"} for word in small_study.WORDS[:6]])

    def run(line, status=0):
        words = [word.replace("!", name).replace("^", NASTY) for word in line.split()]
        done = unflip(*words, "--threads", 1, status=status, cwd=tmp_path, encoding=None)
        assert is_plain(done) and done.stdout + done.stderr, (line, done.stdout, done.stderr)
        return done

    return run


DATA = "model! --data !.jsonl --columns ^"


@pytest.mark.parametrize(
    "line, status",
    [
        (f"eval {DATA} --prefix ^ --protect none,plan!.json --sites linear --bits 30", 0),
        (f"scan {DATA} --dry-run", 0),
        (f"harden {DATA} --calibrate !.jsonl --calibrate-columns ^ --sites attn.v --bits 30 -o new!", 0),
        (f"sites {DATA}", 0),
        (f"bench {DATA} --batch 2 --limit 2 --protect plan!.json", 0),
        ("embed model! !.jsonl", 1),
        ("embed model! gone!", 1),
        ("embed gone!", 1),
        ("embed model! --sites !", 2),
        ("embed model! --!", 2),
        ("!", 2),
    ],
)
def test_a_command_prints_no_control(run, line, status):
    run(line, status)


def test_labels_and_paths_of_images(run, tmp_path):
    folder = tiny.copy("vit", tmp_path)
    tiny.edit(folder / "config.json", id2label={str(i): NASTY for i in range(3)})
    tiny.picture(tmp_path / f"{NASTY}{RAW}.png")
    assert run("classify vit !.png").stdout.count(b"DROP TABLE") == 2


def test_a_campaign_keeps_them_as_they_are(run, tmp_path):
    line = f"scan {DATA} --prefix ^ --sites attn.v --bits 30 --by role -o file:^?mode=memory"
    run(line)
    store = shutil.copy(tmp_path / f"file:{NASTY}?mode=memory", tmp_path / "copy.db")
    documents = {key: json.loads(text) for key, text in query(store, "SELECT key, json FROM documents")}
    assert documents["results"]["prefix"] == documents["results"]["columns"] == NASTY
    assert documents["results"]["worst"][0]["text"].endswith(NASTY) and query(store, "SELECT * FROM pieces")
    assert shlex.split(documents["command"])[:2] == ["unflip", "scan"]
    run("report copy.db")
    run(f"{line} --seed 1", status=1)


def texts_in(value, path=()):
    if isinstance(value, str):
        yield path
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else []
    ):
        yield from texts_in(item, (*path, key))


def test_a_report_on_a_strangers_campaign(tmp_path):
    store = shutil.copy(ROOT / "tests" / "stored" / "campaign-1.db", tmp_path)
    ((text,),) = query(store, "SELECT json FROM documents WHERE key = 'results'")
    for *parents, last in texts_in(json.loads(text)):
        place = results = json.loads(text)
        for key in parents:
            place = place[key]
        place[last] += NASTY
        results["clean_metrics"][NASTY] = 1
        with closing(sqlite3.connect(store)) as db, db:
            db.execute("UPDATE documents SET json = ? WHERE key = 'results'", [json.dumps(results)])
        done = subprocess.run([BUILD / "unflip", "report", store], capture_output=True)
        assert done.returncode in (0, 1) and is_plain(done), (parents, last)
