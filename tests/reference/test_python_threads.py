"""Long calls leave Python free, report progress and stop when told; threads and forks share a model."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_study
from small_study import WORDS, started, stored_rows

import unflip as uf

study = small_study.study

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [" ".join(WORDS[i % 9 : 12 + i % 14]) for i in range(200)]
# Left alone, each of these would take many minutes within one call into the library.
ENDLESS = {
    "encode": f"Model('{MINILM}', threads=1, protect='twice').encode(['word ' * 250] * 4000, progress=tell)",
    "translate": "Model('google-t5/t5-small', threads=1).translate(['a b c ' * 99] * 4000, progress=tell)",
    "scan": "Model('model', threads=1).scan('texts.txt', trials=10**5, store=sys.argv[1], progress=tell)",
}
SCRIPT = """
import signal, sys
from unflip import Model
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
def tell(what, done, total):
    if what in ("inputs", "runs"):  # and not a download
        print(done, total, flush=True)
try:
    {}
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.fixture(scope="module")
def model(study):
    return uf.Model(study / "model", threads=2)


@pytest.mark.parametrize("call", ENDLESS)
def test_ctrl_c_stops_a_long_call(call, model, tmp_path):
    command = sys.executable, "-c", SCRIPT.format(ENDLESS[call]), tmp_path / "run.db"
    with started(command, cwd=model.folder.parent) as process:
        total = 0
        while not total:
            done, total = map(int, process.stdout.readline().split())
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=120)
    assert done < total and out.endswith("stopped\n") and not err
    assert call != "scan" or stored_rows(tmp_path / "run.db") < total


def test_a_listener_stops_a_campaign_of_weight_faults_and_the_model_is_whole(model, tmp_path):
    clean, heard = model.encode(TEXTS, protect="none"), []

    def listen(what, done, total):
        heard.append((done, total, threading.current_thread()))
        if len(heard) == 2:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        model.eval(
            TEXTS, target="weights", rate=0.01, trials=10**5, log_faults=tmp_path / "log", progress=listen
        )
    assert heard[1][0] < heard[1][1] and heard[1][2] is threading.current_thread()
    assert np.array_equal(model.encode(TEXTS, protect="none"), clean) and not list(tmp_path.iterdir())


def test_progress_is_shown_and_cleared(capsys, monkeypatch):
    clock = iter(range(0, 99, 10))
    monkeypatch.setattr(uf._waiting.time, "monotonic", lambda: next(clock))
    with uf._waiting.Display(True) as display:
        display("runs", 0, 4000)
        display("runs", 1000, 4000)
    monkeypatch.undo()
    shown = "runs: 1,000 of 4,000, 0:00:30 left"
    assert capsys.readouterr().err.split("\r") == ["", "runs: 0 of 4,000", shown, " " * len(shown), ""]


def test_threads_share_a_model_while_its_weights_are_struck(model):
    weights = {"target": "weights", "rate": 1e-2, "bits": 24}
    calls = [
        lambda: model.encode(TEXTS).tobytes(),
        lambda: model.encode(TEXTS, protect="none").tobytes(),
        lambda: model.encode(TEXTS[0], protect="none").tobytes(),
        lambda: model.encode(TEXTS, protect="none", **weights).tobytes(),
        lambda: model.encode(TEXTS, protect="none", bits=24).tobytes(),
        lambda: model.eval(TEXTS[:50], trials=2, **weights)["cells"],
        lambda: model.read_site(TEXTS[0], "pool").tobytes(),
        model.scrub,
    ]
    wanted, alarms = [call() for call in calls], model.counts.alarms
    assert wanted[0] == wanted[1] != wanted[3]
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(lambda call: call(), calls * 8)) == wanted * 8
    assert model.counts.alarms == alarms


def test_a_forked_process_goes_on_with_the_model(model):
    wanted, context = model.encode(TEXTS), multiprocessing.get_context("fork")
    child = context.Process(
        target=lambda: sys.exit(0 if np.array_equal(model.encode(TEXTS), wanted) else 1), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
