"""Stress tests and isolated sessions, from the command and from Python."""

import csv
import json
import os
import platform
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pytest
import small_study
import tiny
from conftest import BUILD, ROOT, compile_plugin, run
from onnx import TensorProto, helper, save
from scipy.stats import beta

import unflip as uf

study = small_study.study
TEXTS = [" ".join(small_study.WORDS[i % 9 : 12 + i]) for i in range(8)]
RUNS = 150


def children(parent="self"):
    found = (path.read_text().split() for path in Path(f"/proc/{parent}/task").glob("*/children"))
    return {int(pid) for pids in found for pid in pids}


def outcomes(results):
    return {(row["protect"], row["into"]): row["outcomes"] for row in results["rows"]}


def save_graph(path, nodes, shape):
    """Its input is x, and each node's result is an output."""
    names = ["x", *(node.output[0] for node in nodes)]
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]
    graph = helper.make_graph(nodes, "graph", ports[:1], ports[1:])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory):
    """The instants are not seeded. This model spends its time in products, so its counts are far from 0."""
    return small_study.write_model(tmp_path_factory.mktemp("wide") / "model", width=256, inner=1024)


@pytest.fixture(scope="module")
def saved(unflip, study, wide_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("stress") / "stress.json"
    options = "--runs", RUNS, "--bits", "27-30", "-o", path
    return path, unflip("stress", wide_model, "--data", study / "texts.txt", *options).stdout


@pytest.mark.parametrize("machine", ["this", "aarch64"])
def test_a_flip_reaches_the_register(machine, tmp_path):
    emulated = machine not in ("this", platform.machine())
    sources = ROOT / "tests/cross/registers.c", ROOT / "src/stress/flipper.c", ROOT / "src/stress/registers.c"
    flags = "-std=c11", "-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}/src"
    program = tmp_path / "registers"
    run("aarch64-linux-gnu-gcc" if emulated else "cc", [*flags, *sources, "-static", "-o", program])
    done = run("qemu-aarch64", [program], timeout=60) if emulated else run(program, [], timeout=60)
    assert "vector registers" in done.stdout


def test_flips_hurt_and_repair_mends_them(saved):
    counts = outcomes(json.loads(saved[0].read_text()))
    assert len(counts) == 8 and all(sum(row.values()) == RUNS for row in counts.values())
    for into in "vectors", "data":
        assert counts["none", into]["silent"] > 0 == counts["none", into]["corrected"]
        assert counts["repair", into]["corrected"] > 0
    assert counts["none", "integers"]["crashed"] > RUNS / 10
    assert counts["none", "heap"]["harmless"] > RUNS / 2  # so one run's damage did not reach the next


def test_repair_stops_silent_harm(unflip, study, wide_model):
    """A flip in the result after its last check does get through: here, in about one run of 20,000."""
    options = "--runs", 4 * RUNS, "--bits", "27-30", "--protect", "repair", "--into", "vectors,data", "--json"
    counts = outcomes(
        json.loads(unflip("stress", wide_model, "--data", study / "texts.txt", *options).stdout)
    )
    assert counts["repair", "vectors"]["silent"] == 0 and counts["repair", "data"]["silent"] <= 1


SLOW_TO_START = """#include <stdlib.h>
#include <time.h>
#include <unflip_plugin.h>
#include <unistd.h>
static unflip_answer check(void *context, const unflip_view *view, unflip_error *err) {
    static pid_t started_in;
    (void)context, (void)view, (void)err;
    if (started_in != getpid()) {
        started_in = getpid();
        for (const clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;)
            continue;
        if (started_in != getpid()) /* the instant fell in the loop, and this is a struck copy */
            abort();
    }
    return UNFLIP_PASS;
}
static const unflip_guard guard = {.name = "slow", .sites = "attn.v", .check = check};
UNFLIP_PLUGIN(.guards = &guard, .guard_count = 1);
"""


def test_the_start_of_a_new_process_draws_no_flips(unflip, study, tmp_path):
    (tmp_path / "slow.c").write_text(SLOW_TO_START)
    guard = "--plugin", compile_plugin(tmp_path / "slow.c", tmp_path / "slow.so"), "--protect", "slow"
    options = "--runs", 25, "--into", "vectors,heap", "--json"
    results = json.loads(
        unflip("stress", study / "model", "--data", study / "texts.txt", *guard, *options).stdout
    )
    assert outcomes(results)["slow", "vectors"]["crashed"] < 5


def test_flips_land_in_a_model_of_one_op(unflip, tmp_path):
    save_graph(tmp_path / "model.onnx", [helper.make_node("Relu", ["x"], ["y"])], ["n", 4])
    np.save(tmp_path / "inputs.npy", np.arange(1, 9, dtype=np.float32).reshape(2, 4))
    command = "stress", tmp_path / "model.onnx", "--data", tmp_path / "inputs.npy", "--protect", "none"
    [row] = json.loads(unflip(*command, "--into", "vectors", "--runs", 25, "--json").stdout)["rows"]
    assert row["runs"] == 25


def test_silent_runs_say_where_the_flip_fell(saved):
    for row in json.loads(saved[0].read_text())["rows"]:
        assert len(row["silent_runs"]) == min(100, row["outcomes"]["silent"])
        for silent in row["silent_runs"]:
            assert "+0x" in silent["address"]
            assert ("register" in silent) == (row["into"] in ("vectors", "integers"))
            assert row["into"] == "integers" or 27 <= silent["bit"] % 32 <= 30


def test_reports_show_the_counts_with_exact_bounds(unflip, saved, tmp_path):
    path, printed = saved
    assert unflip("report", path).stdout.splitlines() == printed.splitlines()
    unflip("report", path, "-o", tmp_path / "table.csv")
    counts = outcomes(json.loads(path.read_text()))
    rows = list(csv.DictReader((tmp_path / "table.csv").open()))
    assert len(rows) == len(counts)
    for row in rows:
        counted = counts[row["protect"], row["into"]]
        assert {name: int(row[name]) for name in counted} == counted
        silent, good = counted["silent"], counted["harmless"] + counted["corrected"]
        assert float(row["silent_upper_percent"]) == pytest.approx(
            100 * beta.ppf(0.95, silent + 1, RUNS - silent)
        )
        assert float(row["good_lower_percent"]) == pytest.approx(100 * beta.ppf(0.05, good, RUNS - good + 1))


def test_a_report_sums_pieces_with_other_seeds(unflip, study, wide_model, saved, tmp_path):
    def table(*files):
        unflip("report", *files, "-o", tmp_path / "table.csv")
        return list(csv.DictReader((tmp_path / "table.csv").open()))

    command = "stress", wide_model, "--data", study / "texts.txt", "--runs", 7, "--protect", "repair"
    piece, other_bits = tmp_path / "piece.json", tmp_path / "other.json"
    unflip(*command, "--into", "data", "--seed", 1, "--bits", "27-30", "-o", piece)
    unflip(*command, "--into", "data", "--seed", 2, "-o", other_bits)
    first, more = outcomes(json.loads(saved[0].read_text())), outcomes(json.loads(piece.read_text()))
    rows = table(saved[0], piece)
    assert len(rows) == len(first)
    for row in rows:
        key = row["protect"], row["into"]
        expected = {name: count + more.get(key, {}).get(name, 0) for name, count in first[key].items()}
        assert {name: int(row[name]) for name in expected} == expected
        silent, runs = expected["silent"], sum(expected.values())
        assert float(row["silent_upper_percent"]) == pytest.approx(
            100 * beta.ppf(0.95, silent + 1, runs - silent)
        )
    assert "the sum of 2 tests" in unflip("report", saved[0], piece).stdout
    (tmp_path / "copy.json").write_text(piece.read_text())
    assert [row["runs"] for row in table(piece, tmp_path / "copy.json", other_bits)] == ["7"] * 3


def test_a_stopped_test_keeps_its_counts(unflip, study, wide_model, tmp_path):
    path = tmp_path / "stopped.json"
    command = BUILD / "unflip", "stress", wide_model, "--data", study / "texts.txt", "-o", path
    options = "--runs", str(10**7), "--threads", "1"
    with Popen([*command, *options], text=True, stdout=PIPE, stderr=PIPE) as test:
        runs_seen = set()
        while len(runs_seen) < 30 and test.poll() is None:
            runs_seen |= {run for tester in children(test.pid) for run in children(tester)}
            time.sleep(0.005)
        test.send_signal(signal.SIGINT)
        printed, complaint = test.communicate(timeout=60)
    results = json.loads(path.read_text())
    assert test.returncode == 1 and "counts so far" in complaint and results["stopped"]
    assert results["rows"] and all(0 < row["runs"] < 10**7 for row in results["rows"])
    assert unflip("report", path).stdout == printed


def test_results_replace_only_results(unflip, study, saved, tmp_path):
    path = tmp_path / "out.json"
    command = "stress", study / "model", "--data", study / "texts.txt", "--runs", 1, "-o", path
    path.write_text('{"format": "unflip plan"}')
    assert "will not write over it" in unflip(*command, status=2).stderr
    path.write_text(saved[0].read_text())
    unflip(*command)
    assert json.loads(path.read_text())["rows"][0]["runs"] == 1


def test_a_report_takes_the_file_as_anyones(unflip, saved, tmp_path):
    results, path = json.loads(saved[0].read_text()), tmp_path / "edited.json"
    path.write_text(json.dumps(results | {"model": "<script>"}))
    page = unflip("report", path, "--format", "html").stdout
    assert (
        "script" in page.split("<h2>")[1].split("</h2>")[0]
        and "<script>" not in page
        and "<td>integers</td>" in page
    )
    assert "do not apply" in unflip("report", path, "--require", "silent<=1", status=2).stderr
    results["rows"][1]["outcomes"]["harmless"] += 1
    path.write_text(json.dumps(results))
    assert "row 1 of the stress test is damaged" in unflip("report", path, status=1).stderr


@pytest.mark.parametrize(
    "options, words",
    [(["--into", "stack"], "--into"), (["--bits", "40"], "--bits"), (["--limit", 1], "two different inputs")],
)
def test_wrong_options_are_named(unflip, study, options, words):
    assert (
        words in unflip("stress", study / "model", "--data", study / "texts.txt", *options, status=2).stderr
    )


@pytest.mark.parametrize("name, dtype", [("bert", "int8"), ("llama", "bf16"), ("vit", "f32")])
def test_an_isolated_caller_survives(unflip, name, dtype, tmp_path):
    inputs = [tiny.picture(tmp_path / f"{i}.png", i) for i in range(2)] if name == "vit" else tiny.TEXTS[:2]
    (tmp_path / "inputs.txt").write_text(tiny.lines(map(str, inputs)))
    options = "--into", "integers,data", "--runs", 40, "--protect", "repair", "--max-new-tokens", 3
    command = "stress", tiny.folder(name), "--data", tmp_path / "inputs.txt", "--dtype", dtype
    counted = outcomes(json.loads(unflip(*command, *options, "--isolate", "--json").stdout))
    for into in "integers", "data":
        assert [counted["repair", into][lost] for lost in ("crashed", "hung", "refused")] == [0, 0, 0]
    assert counted["repair", "integers"]["corrected"] >= 4


def test_python_stresses_and_leaves_no_process(study):
    before = children()
    results = uf.Model(study / "model", isolate=True).stress(TEXTS, into=["heap"], runs=5, protect="repair")
    [row] = results.rows()
    assert (row["into"], row["runs"], row["isolate"]) == ("heap", 5, True)
    assert "Stress test of" in repr(results) and children() <= before


def test_python_survives_its_workers_being_killed(study):
    before, clean = children(), uf.Model(study / "model").encode(TEXTS)
    with uf.Model(study / "model", threads=2, isolate=True) as model, ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            for vectors in pool.map(model.encode, [TEXTS] * 6):
                np.testing.assert_array_equal(vectors, clean)
            assert (workers := children() - before)
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
    assert children() <= before


def test_arrays_of_any_shape_reach_the_worker(tmp_path):
    nodes = [helper.make_node("Add", ["x", "x"], ["y"]), helper.make_node("Relu", ["y"], ["z"])]
    save_graph(tmp_path / "model.onnx", nodes, ["n", "t", 4])
    with uf.Model(tmp_path / "model.onnx", isolate=True) as model:
        for rows in 3, 5:
            x = np.random.default_rng(rows).normal(size=(2, rows, 4)).astype(np.float32)
            outputs = model.forward(x)
            np.testing.assert_array_equal(outputs["y"], 2 * x)
            np.testing.assert_array_equal(outputs["z"], np.maximum(2 * x, 0))


def test_injected_faults_reach_the_worker(unflip, study, tmp_path):
    def embed(*more):
        log = tmp_path / "faults.jsonl"
        options = "--protect", "none", "--bits", "26", "--log-faults", log, *more
        return unflip("embed", study / "model", study / "texts.txt", *options).stdout, log.read_text()

    ordinary = embed()
    assert embed("--isolate") == ordinary and ordinary[1]
