"""A campaign's file: kills, signals, full disks, other campaigns, and what can be recomputed from it."""

import json
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing

import numpy as np
import pytest
import small_study
from conftest import BUILD
from small_study import await_commit, query, started, stored_rows, stored_runs, write_lines

study, results = small_study.study, small_study.results

STS = "scan model --task sts --data pairs.jsonl"
EXACT = f"{STS} --bits 23-30 --by role,bit"
SAMPLED = f"{STS} --bits 23-25,30 --by role,bit --margin 0.3"
WEIGHTS = "scan model --data texts.txt --target weights --sites linear --by role --margin 4 --limit 30"
ENDLESS = f"{STS} --by role,bit --trials 1000 --threads 1"
SHORT = "scan model --data texts.txt --sites attention --bits 24-30 --by role"


def start(study, line, *more, **options):
    return started([BUILD / "unflip", *line.split(), *more], cwd=study, **options)


@pytest.mark.parametrize("line", [EXACT, SAMPLED, WEIGHTS], ids=["exact", "sampled", "weights"])
def test_a_killed_scan_resumes_to_the_same_cells(study, results, tmp_path, line):
    whole, store = tmp_path / "whole.db", tmp_path / "run.db"
    expected = results(line, "-o", whole)
    moments = random.Random(line)
    for threads, commits in [(2, 0), (2, 1), (1, 2), (3, 0)]:
        with start(study, line, "-o", store, "--threads", threads) as scan:
            await_commit(scan, store, commits)
            time.sleep(moments.uniform(0, 0.05 if commits < 2 else 0.3))
            scan.kill()
    resumed = results(line, "-o", store)
    assert resumed["cells"] == expected["cells"]
    assert resumed["worst"] == expected["worst"]
    assert stored_rows(store) == stored_rows(whole)  # nothing was run twice
    assert results(line, "-o", store)["cells"] == expected["cells"]
    assert stored_rows(store) == stored_rows(whole)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_and_a_second_scan_is_kept_out(unflip, study, tmp_path, number):
    store = tmp_path / "run.db"
    with start(study, ENDLESS, "-o", store) as scan:
        await_commit(scan, store)
        assert "another scan is using" in unflip(*ENDLESS.split(), "-o", store, cwd=study, status=1).stderr
        scan.send_signal(number)
        out, message = scan.communicate(timeout=60)
    assert (scan.returncode, out) == (1, "")
    assert "stopped" in message and "the same command resumes" in message
    assert list(tmp_path.iterdir()) == [store]
    assert stored_rows(store) > 0


def finished_cells(store):
    return [json.loads(text) for (text,) in query(store, "SELECT json FROM cells ORDER BY id")]


def test_finished_cells_can_be_read_while_it_runs_and_after_a_kill(unflip, study, results, tmp_path):
    store, line = tmp_path / "run.db", "scan model --data texts.txt --by role,bit --trials 150 --threads 1"
    with start(study, line, "-o", store) as scan:
        await_commit(scan, store)
        while scan.poll() is None and not finished_cells(store):
            time.sleep(0.05)
        shown = json.loads(unflip("report", store, "--json").stdout)["cells"]
        assert scan.poll() is None
        scan.kill()
    first = finished_cells(store)[0]
    (alone,) = results(line, "--sites", first["role"], "--bits", first["bit"])["cells"]
    assert first["outcomes"] == alone["outcomes"] and first["low"] == pytest.approx(alone["low"])
    assert (shown[0]["role"], shown[0]["score"]) == (first["role"], first["score"])


def test_bf16_resumes_only_in_the_arithmetic_that_began_it(unflip, study, results, tmp_path):
    store, line = tmp_path / "run.db", f"{SHORT} --dtype bf16 --limit 4"

    def scan(status):
        return unflip(
            *line.split(), "-o", store, cwd=study, status=status, env=os.environ | {"UNFLIP_ISA": "plain"}
        )

    scan(0)
    execute(store, """UPDATE documents SET json = replace(json, '"isa":"portable"', '"isa":"avx512bf16"')""")
    before = store.read_bytes()
    assert "made with avx512bf16 arithmetic" in scan(1).stderr and store.read_bytes() == before
    assert "isa" not in results(SHORT, "--limit", 4)["settings"]


def test_scans_that_start_at_once_do_not_corrupt_it(study, results, tmp_path):
    store, whole = tmp_path / "run.db", tmp_path / "whole.db"
    with ExitStack() as stack:
        scans = [stack.enter_context(start(study, SHORT, "-o", store, "--threads", 1)) for _ in range(6)]
        for scan in scans:
            message = scan.communicate(timeout=60)[1]
            assert scan.returncode == 0 or "another scan is using" in message
    assert results(SHORT, "-o", store)["cells"] == results(SHORT, "-o", whole)["cells"]
    assert stored_rows(store) == stored_rows(whole)


@pytest.mark.parametrize("limit", [100, 6000, 40_000])
def test_a_limit_on_file_size_leaves_it_resumable(unflip, study, results, tmp_path, limit):
    store, line = tmp_path / "run.db", f"{SHORT} --trials 10"

    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = unflip(*line.split(), "-o", store, cwd=study, status=1, preexec_fn=set_limit)
    assert done.stderr.startswith(f"unflip: {store}: ") and "too large" in done.stderr
    assert query(store, "PRAGMA integrity_check") == [("ok",)]
    assert results(line, "-o", store)["cells"] == results(line)["cells"]


def test_a_full_disk_leaves_it_resumable(unflip, study, results, tmp_path):
    store, line = tmp_path / "run.db", f"{SHORT} --trials 10"
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "none", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        assert "disk is full" in unflip(*line.split(), "-o", store, cwd=study, status=1).stderr
        assert query(store, "PRAGMA integrity_check") == [("ok",)]
        subprocess.run(["mount", "-o", "remount,size=8m", tmp_path], check=True)
        assert results(line, "-o", store)["cells"] == results(line)["cells"]
    finally:
        subprocess.run(["umount", tmp_path], check=True)


@pytest.fixture(scope="module")
def finished(results, tmp_path_factory):
    store = tmp_path_factory.mktemp("finished") / "run.db"
    results(SHORT, "-o", store)
    return store


@pytest.mark.parametrize(
    "change, name",
    [("--data pairs.jsonl", "data"), ("--limit 59", "data"), ("--prefix a", "tokens")]
    + [
        (f"--{name} {value}", name)
        for name, value in [("seed", 1), ("bits", 30), ("count", 2), ("rate", 0.01)]
    ]
    + [(f"--{name} {value}", name) for name, value in [("flips", 2), ("shape", "row"), ("kind", "stuck1")]]
    + [(f"--{name} {value}", name) for name, value in [("strike", "memory"), ("trials", 2), ("margin", 1)]]
    + [("--target weights", "target"), ("--tolerance 0.9", "tolerance"), ("--protect repair", "protect")]
    + [(flag, "faults") for flag in ["--sites linear", "--layers 1", "--heads 1", "--by layer"]]
    + [("", "model")],
)
def test_another_campaign_is_refused_by_name(unflip, study, finished, change, name):
    before = finished.read_bytes()
    line = f"{SHORT} {change}" if change else SHORT.replace("model", "other")
    message = unflip(*line.split(), "-o", finished, cwd=study, status=1).stderr
    assert f'differs in "{name}"' in message and f"unflip {SHORT}" in message
    assert finished.read_bytes() == before


def execute(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
    small_study.sign(path)


@pytest.mark.parametrize(
    "content", [b"x", b"\n", b"notes\n" * 500, "CREATE TABLE mine (x)", "PRAGMA user_version = 7"], ids=len
)
def test_another_file_is_never_overwritten(unflip, study, tmp_path, content):
    path = tmp_path / "mine"
    path.write_bytes(content) if isinstance(content, bytes) else execute(path, content)
    before = path.read_bytes()
    assert "not a campaign" in unflip(*SHORT.split(), "-o", path, cwd=study, status=1).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "sql, words",
    [
        ("PRAGMA user_version = 4", "version 4"),
        ("UPDATE pieces SET runs = x'00' WHERE cell = 2", "damaged"),
        (
            "UPDATE pieces SET observations = x'' WHERE cell = 2",
            "run.db: the stored runs of cell 2 do not fit",
        ),
        (
            "DROP TABLE pieces; CREATE VIEW pieces AS"
            " WITH r(cell, trial) AS (SELECT -1, 0 UNION ALL SELECT * FROM r) SELECT * FROM r",
            "run.db: ",
        ),
        ("DELETE FROM documents", "settings are missing"),
    ],
)
def test_a_later_or_damaged_file_is_refused(unflip, study, finished, tmp_path, sql, words):
    store = shutil.copy(finished, tmp_path)
    execute(store, sql)
    assert words in unflip(*SHORT.split(), "-o", store, cwd=study, status=1, timeout=60).stderr


@pytest.mark.parametrize("field", ["stratum", "input"])
def test_a_pairs_second_run_is_checked_too(unflip, study, results, tmp_path, field):
    store, line = tmp_path / "run.db", f"{STS} --limit 3 --sites attn.v --by none"
    results(line, "-o", store)
    runs = np.frombuffer(query(store, "SELECT runs FROM pieces WHERE cell = 1")[0][0], small_study.RUN).copy()
    runs[field][1] = 249
    execute(store, f"UPDATE pieces SET runs = x'{runs.tobytes().hex()}' WHERE cell = 1")
    assert (
        "run.db: the runs of cell 1 are damaged"
        in unflip(*line.split(), "-o", store, cwd=study, status=1).stderr
    )


@pytest.mark.parametrize(
    "table, column", [("pieces", "runs"), ("pieces", "observations"), ("documents", "json")]
)
def test_a_flipped_bit_in_the_file_is_refused(unflip, study, finished, tmp_path, table, column):
    store, data = tmp_path / "run.db", bytearray(finished.read_bytes())
    ((value,),) = query(finished, f"SELECT CAST({column} AS BLOB) FROM {table} ORDER BY rowid DESC LIMIT 1")
    for at in [found.start() for found in re.finditer(re.escape(value[:24]), data)]:
        data[at + min(len(value), 24) // 2] ^= 1
    store.write_bytes(data)
    for line in [["report", store], [*SHORT.split(), "-o", store]]:
        assert "run.db: the file is damaged" in unflip(*line, cwd=study, status=1).stderr
    assert store.read_bytes() == data


def test_other_commands_do_not_write_over_it(unflip, study, finished):
    assert "campaign" in unflip("embed", "model", "texts.txt", "-o", finished, cwd=study, status=2).stderr


def outcome(run, tolerance):
    alarm, bad, not_finite, identical = (run["flags"] & 1 << i for i in range(4))
    if bad:
        return "detected"
    if not_finite or float(run["distance"]) > 1 - tolerance:
        return "silent"
    return "corrected" if alarm else "masked" if identical else "tolerable"


def test_the_runs_give_the_outcomes_at_another_tolerance(results, tmp_path):
    store, line = tmp_path / "run.db", f"{SHORT} --trials 3 --protect none,finite,drop --calibrate texts.txt"
    usual = results(line, "-o", store)
    assert (
        json.loads(query(store, "SELECT json FROM documents WHERE key = 'results'")[0][0]).keys()
        == usual.keys()
    )
    for tolerance in [0.9, 0.99999]:
        cells = results(line, "--tolerance", tolerance)["cells"]
        assert cells != usual["cells"]
        for cell in cells:
            counts = Counter(outcome(run, tolerance) for run in stored_runs(store, cell["id"]).values())
            assert counts == Counter(cell["outcomes"])


@pytest.mark.parametrize(
    "flags",
    [
        "--bits 24-30 --shape row",
        "--count 3 --strike memory --trials 2",
        "--target weights --trials 20 --bits 25-30",
    ],
)
def test_the_worst_runs_replay(unflip, study, results, tmp_path, flags):
    worst = results(f"{STS} --limit 30 --by role {flags}", "-o", tmp_path / "run.db")["worst"]
    pairs = map(json.loads, (study / "pairs.jsonl").read_text().splitlines()[:30])
    texts = [pair[key] for pair in pairs for key in ["sentence1", "sentence2"]]
    embed = ["embed", study / "model", write_lines(tmp_path / "texts.txt", texts), "--protect", "none"]
    unflip(*embed, "-o", tmp_path / "clean.npy")
    assert len(worst) == 10
    for run in worst:
        unflip(
            *embed,
            "--faults",
            write_lines(tmp_path / "f.jsonl", run["faults"]),
            "-o",
            tmp_path / "faulty.npy",
        )
        clean, faulty = (np.load(tmp_path / f"{name}.npy")[run["input"]] for name in ["clean", "faulty"])
        assert run["text"] == texts[run["input"]]
        assert np.array_equal(np.float32(run["clean"]), clean[:6])
        if run["faulty"] is None:
            assert not np.isfinite(faulty).all()
            continue
        assert np.array_equal(np.float32(run["faulty"]), faulty[:6])
        a, b = np.float64(clean), np.float64(faulty)
        cosine = a @ b / np.sqrt((a @ a) * (b @ b)) if b.any() else 0
        assert run["distance"] == pytest.approx(1 - cosine, abs=1e-6)
