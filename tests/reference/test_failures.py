"""Allocations and writes that fail, in the whole command and its libraries; and what outputs must spare.

Each sweep takes a few places spread through the run, and with UNFLIP_FULL=1 all that failing.c names."""

import json
import os
import resource
import shutil
import stat
import subprocess

import pytest
import small_study
import tiny
from conftest import BUILD, ROOT
from small_study import query, write_lines
from test_image import encode, exif_of, noise

study = small_study.study
FULL = os.environ.get("UNFLIP_FULL")
PRELOAD = f"{BUILD}/tests/failures/libfailing.so liblsan.so.0"  # a leak makes the status 23
DATA = "--data texts.txt --limit 3"
SCAN = "scan model --task sts --data pairs.jsonl --limit 4 --sites attn.v --bits 30 --by role"
HARDEN = f"harden model {DATA} --calibrate few.csv --sites attn.v --guard-sites attn.v --bits 30"


@pytest.fixture
def folder(study, tmp_path):
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests" / "stored", tmp_path, dirs_exist_ok=True)
    write_lines(tmp_path / "pairs.jsonl", (study / "pairs.jsonl").read_text().splitlines()[:6])
    (tmp_path / "few.csv").write_text('id;text\n1;"a ray"\n2;the bit flips\n', "utf-16")
    (tmp_path / "images").mkdir()
    for kind in ["JPEG", "PNG"]:
        (tmp_path / "images" / f"a.{kind}").write_bytes(encode(noise(), kind, exif=exif_of(6)))
    return tmp_path


def run(folder, line, limit=None, **settings):
    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    words = [str(tiny.folder(word[1:])) if word.startswith("@") else word for word in line.split()]
    preload = {"LD_PRELOAD": PRELOAD} if settings else {}
    return subprocess.run(
        [BUILD / "unflip", *words, "--threads", "1"],
        cwd=folder,
        env={name: str(value) for name, value in (preload | settings).items()},
        preexec_fn=None if limit is None else set_limit,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )


def places(counted, few):
    assert counted.returncode == 0, counted.stderr
    numbers = counted.stderr.splitlines()[-1].split()
    return numbers[:: 1 if FULL else len(numbers) // few + 1]


def timeless(text):
    """Without what depends on the clock."""
    try:
        document = json.loads(text)
    except ValueError:
        return text
    return (
        [document.get(key) for key in ["cells", "clean", "sites", "worst"]]
        if "model" in document
        else document
    )


def files(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "embed model few.csv --faults faults-1.jsonl --protect plan-1.json",
        "classify @vit images --json",
        "classify @roberta-classifier few.csv --dtype int8",
        "translate @marian-legacy few.csv --max-length 4 --beams 2",
        "translate @t5 few.csv --max-length 4",
        f"{SCAN} --json -o out",
        f"{HARDEN} --quiet -o out",
        "report campaign-1.db -o out.html",
    ],
    ids=lambda line: " ".join(line.split()[:2]),
)
def test_any_allocation_may_fail(folder, line):
    def attempt(n):
        done = run(folder, line, FAIL_ALLOCATION=n)
        made = [folder / name for name in files(folder) - before]
        assert [path.stem for path in made] in ([], ["out"]), n
        result = made[0].read_text() if made and "scan" not in line else done.stdout
        for path in made:
            path.unlink()
        return done, timeless(result)

    before = files(folder)
    counted, expected = attempt(0)
    tried, failures, wrong = places(counted, 25), 0, []
    for n in tried:
        done, result = attempt(n)
        failures += done.returncode
        refused = done.returncode == 1 and "memory" in done.stderr
        if not refused and (done.returncode or result != expected):
            wrong.append(f"{n}: status {done.returncode}, {done.stderr}")
    assert not wrong, "\n".join(wrong)
    print(f"\n{len(tried)} allocations, {failures} errors")
    assert failures > len(tried) / 2


WRITERS = [
    "embed model few.csv -o out.npy",
    "embed model few.csv -o out.jsonl",
    f"eval model {DATA} --count 2 --log-faults out.jsonl",
    f"{HARDEN} -o out.json",
    "report campaign-1.db -o out.html",
    "report campaign-1.db -o out.csv",
]


@pytest.mark.parametrize("line", WRITERS)
def test_an_output_is_whole_or_as_it_was(folder, line):
    out = folder / line.split()[-1]
    calls = places(run(folder, line, FAIL_WRITE=0), 9)
    old = out.read_bytes()[:200] + b"old"
    sizes = range(0, out.stat().st_size - 64, out.stat().st_size // (200 if FULL else 4) + 1)
    out.write_bytes(old)
    before = files(folder)
    assert len(calls) >= 2
    for failure in [{"FAIL_WRITE": n} for n in calls] + [{"limit": size} for size in sizes]:
        done = run(folder, line, **failure)
        assert done.returncode == 1 and out.name in done.stderr, (failure, done.stderr)
        assert out.read_bytes() == old and files(folder) == before


def test_any_write_to_a_campaign_may_fail(folder):
    line, store = f"{SCAN} --json -o run.db", folder / "run.db"
    counted = run(folder, line, FAIL_WRITE=0)
    tried, failures = places(counted, 15), 0
    for n in tried:
        store.unlink()
        done = run(folder, line, FAIL_WRITE=n)
        failures += done.returncode
        assert done.returncode == 0 or (done.returncode == 1 and "run.db: " in done.stderr), (n, done.stderr)
        assert timeless(run(folder, line).stdout) == timeless(counted.stdout)
        assert query(store, "PRAGMA integrity_check") == [("ok",)]
    print(f"\n{len(tried)} writes, {failures} errors")
    assert failures > len(tried) / 2


@pytest.mark.parametrize("line", ["embed model few.csv", "sites model", SCAN, "report campaign-1.db"])
def test_a_full_standard_output_is_an_error(folder, line):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [BUILD / "unflip", *line.split()], cwd=folder, stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1 and b"standard output: No space" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "embed model few.csv -o model/config.json",
        "embed model few.csv -o model/model.safetensors",
        "embed model few.csv --count 1 --log-faults model/vocab.txt",
        "embed model set -o set/test.csv",
        "eval model --task classification --data set --count 1 --log-faults set/train.csv",
        "harden model --task classification --data set --calibrate few.csv -o set/train.csv",
        f"eval model {DATA} --count 1 --log-faults campaign-1.db",
        f"{HARDEN} -o campaign-1.db",
        "report campaign-1.db -o campaign-1.db",
    ],
)
def test_no_input_is_written_over(folder, line):
    (folder / "set").mkdir()
    for name in ["test", "train"]:
        write_lines(folder / "set" / f"{name}.csv", ["text,label", "a bit,0", "the ray,1"])
    path = folder / line.split()[-1]
    before = path.read_bytes()
    assert run(folder, line).returncode == 2 and path.read_bytes() == before


def test_two_outputs_cannot_share_a_new_file(folder):
    assert "the same file" in run(folder, f"{SCAN} -o out --log-faults ./out").stderr


def test_a_replaced_output_stays_private(folder):
    out = write_lines(folder / "out.jsonl", ["old"])
    out.chmod(0o600)
    assert run(folder, "embed model few.csv -o out.jsonl").returncode == 0
    assert stat.S_IMODE(out.stat().st_mode) == 0o600 and len(out.read_text().splitlines()) == 2


def test_standard_output_by_name_is_appended_to(folder):
    out = write_lines(folder / "out", ["old"])
    with out.open("a") as file:
        line = "embed model few.csv -o /dev/stdout"
        subprocess.run([BUILD / "unflip", *line.split()], cwd=folder, stdout=file, check=True)
    assert out.read_text().startswith("old\n[")
