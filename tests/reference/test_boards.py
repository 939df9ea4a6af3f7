"""The minimal run-time, as `make test-boards` builds it, against the whole one on this machine."""

import functools
import json
import platform
import re
import warnings

import onnx_models
import pytest
import tiny
import torch
from conftest import BUILD, ROOT, run

BOARDS = BUILD / "boards"
THREADS = {"aarch64": 2, "clang": 3, "musl": 1}
TEXT = "Bits flip, and coins do too."


def on_board(board, program, *args, **options):
    emulator = ["qemu-aarch64"] if board == "aarch64" and platform.machine() != "aarch64" else []
    small_stack = ["prlimit", f"--stack={128 << 10}"] if board == "musl" else []  # as docs/boards.md promises
    first, *rest = [*emulator, *small_stack, BOARDS / board / program, *args]
    return run(first, rest, **options)


@functools.cache
def source(name):
    if name != "torch":
        return tiny.folder(name)
    torch.manual_seed(0)
    file = tiny.scratch() / "board.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(onnx_models.cifar_resnet().eval(), (torch.zeros(1, 3, 32, 32),), file, dynamo=False)
    return file


@functools.cache
def pack(name, dtype="f32"):
    file = tiny.scratch() / f"board-{name}-{dtype}.unflip"
    run(BUILD / "unflip", ["pack", source(name), "--dtype", dtype, "-o", file])
    return file


def compare(drive, board, name, dtype, where, *text):
    *cases, arena = tiny.rows(on_board(board, "drive_board", pack(name, dtype), where, THREADS[board], *text))
    here = tiny.rows(drive("board", pack(name, dtype) if dtype != "f32" else source(name), "file", 1, *text))
    assert cases == here

    for mode in {case["mode"] for case in cases}:
        of = {case["case"]: case for case in cases if case["mode"] == mode}
        assert of["unprotected"]["bits"] != of["clean"]["bits"]
        assert of["computed"]["repairs"] and of["at-rest"]["reruns"] and of["weights"]["restores"]
        assert of["beyond-the-code"]["reloads"]
        assert of["at-rest"]["bits"] == of["beyond-the-code"]["bits"] == of["clean"]["bits"]
    assert arena["peak"] == arena["size"] and arena["less_fails"] and not arena["left"]
    return arena


@pytest.mark.parametrize("board", THREADS)
@pytest.mark.parametrize(
    "name, dtype, where",
    [("vit", "f32", "memory"), ("vit", "int8", "file"), ("torch", "f32", "file"), ("llama", "f32", "memory")],
)
def test_a_pack_gives_this_machines_bits_with_faults_and_repairs(drive, board, name, dtype, where):
    arena = compare(drive, board, name, dtype, where)
    assert not arena["outside"] or THREADS[board] > 1  # the C library makes the threads' stacks


@pytest.mark.parametrize("name", ["bert", "t5", "gpt2"])
def test_so_do_texts(drive, name):
    compare(drive, "clang", name, "f32", "memory", TEXT)


@pytest.mark.parametrize(
    "board, model, threads, text, message",
    [
        ("musl", lambda: source("vit"), 1, [], "opens only packs"),
        ("musl", lambda: pack("vit"), 2, [], "2 threads: the limit is 1"),
        ("musl", lambda: ROOT / "tests/stored/imported-1.unflip", 1, [], "which is [1, 3, 224, 224]"),
        ("aarch64", lambda: pack("bert"), 1, [TEXT], "without text"),
    ],
)
def test_what_was_left_out_is_refused(board, model, threads, text, message):
    assert message in on_board(board, "drive_board", model(), "file", threads, *text, status=1).stderr


@pytest.mark.parametrize("board", THREADS)
def test_the_library_has_no_state_and_exports_only_its_calls(board):
    symbols = run("readelf", ["-sW", BOARDS / board / "lib/libunflip_minimal.a"]).stdout
    exported = re.findall(r"GLOBAL +\w+ +\d+ (\S+)", symbols)
    assert "unflip_arena_size" in exported and all(name.startswith("unflip_") for name in exported)
    sections = run("readelf", ["-SW", BOARDS / board / "lib/libunflip_minimal.a"]).stdout
    variables = re.findall(r"\] \.t?(?:data|bss)\.(?!rel\.)(\S+)", sections)  # each has its own section
    assert not variables


@pytest.mark.parametrize("board", ["aarch64", "musl"])
def test_the_example_is_small_and_classifies_as_the_command_does(unflip, board, tmp_path):
    assert (BOARDS / board / "classify").stat().st_size < 1_500_000
    tiny.picture(tmp_path / "cat.png")
    tiny.picture(tmp_path / "cat.ppm")
    label, probability = re.match(
        r"\d+ (\w+) \((\S+)\)", on_board(board, "classify", pack("vit"), tmp_path / "cat.ppm").stdout
    ).groups()
    expected = json.loads(unflip("classify", source("vit"), tmp_path / "cat.png", "--json").stdout)
    assert (label, float(probability)) == (
        expected["label"],
        pytest.approx(expected["probability"], abs=1e-6),
    )


def test_the_program_that_times_repairs_meets_each_kind():
    rows = [line.split() for line in on_board("musl", "timing", pack("vit"), 5).stdout.splitlines()[2:6]]
    clean, computed, at_rest, weight = ([int(count) for count in row[-3:]] for row in rows)
    assert clean == [0, 0, 0] and computed[0] and at_rest[1] and weight[2]


def test_a_program_builds_against_the_installed_library(tmp_path):
    run("cmake", ["--install", BOARDS / "musl", "--prefix", tmp_path])
    flags = run("pkg-config", ["--cflags", "--libs", "--static", next(tmp_path.rglob("unflip_minimal.pc"))])
    run("musl-gcc", [ROOT / "examples/search.c", *flags.stdout.split(), "-static", "-o", tmp_path / "search"])
    assert "without text" in run(tmp_path / "search", [pack("bert"), "a", "b"], status=1).stderr
