"""The other inference engines. Each is loaded in its own process, and imports only its own library there.

A runner takes a batch and gives vectors, or the ids of the tokens that it wrote, the end token included."""

import functools
import json
import multiprocessing.util
import socket
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np

from bench import exports, machine
from bench.batches import Batch, unpadded
from bench.models import Model, folder
from bench.timing import SETTLE_SECONDS, Job

Runner = Callable[[Batch], Any]


@dataclass(frozen=True)
class Setup:
    peer: str
    model: Model
    dtype: str
    threads: int
    files: tuple[Path, ...]


def generate(module: Any, model: Model, batch: Batch) -> list[list[int]]:
    import torch

    end = module.generation_config.eos_token_id
    tensors = {name: torch.from_numpy(array) for name, array in batch.items()}
    written = module.generate(**tensors, max_new_tokens=model.new_tokens, num_beams=1, do_sample=False)
    rows = written[:, batch["input_ids"].shape[1] if model.kind == "generator" else 1 :].tolist()
    return [row[: row.index(end) + 1] if end in row else row for row in rows]


def _pytorch(setup: Setup) -> Runner:
    import torch

    torch.set_num_threads(setup.threads)
    module = exports.pytorch(setup.model, setup.files[0], setup.dtype)

    def run(batch: Batch) -> Any:
        with torch.inference_mode():
            if setup.model.new_tokens:
                return generate(module, setup.model, batch)
            return module(*map(torch.from_numpy, batch.values())).numpy()

    return run


def _openvino(setup: Setup) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then reports to nobody
    import openvino

    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": setup.dtype,  # left alone, it takes bf16 wherever it can
        "INFERENCE_NUM_THREADS": setup.threads,
        "ENABLE_HYPER_THREADING": True,  # or it may run fewer threads than the others
    }
    request = openvino.Core().compile_model(str(setup.files[0]), "CPU", config).create_infer_request()
    return lambda batch: request.infer(batch, share_inputs=True)[0]


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def _onnxruntime(setup: Setup) -> Runner:
    sessions = [onnxruntime_session(path, setup.threads) for path in setup.files]
    shapes = {"input_ids": (2, 64), "attention_mask": (2, 64), "pixel_values": (1, 3, 224, 224)}
    probe: Batch = {
        i.name: np.ones(shapes[i.name], "int64" if "int" in i.type else "float32")
        for i in sessions[0].get_inputs()
    }

    def seconds(session: Any) -> float:
        time.sleep(SETTLE_SECONDS)
        return min(timeit.repeat(lambda: session.run(None, probe), number=1, repeat=3))

    best = min(sessions, key=seconds)  # the optimised graph is kept only where it is the faster
    return lambda batch: best.run(None, batch)[0]


def _ctranslate2(setup: Setup) -> Runner:
    import ctranslate2

    model, path = setup.model, setup.files[0]
    loader = getattr(ctranslate2, model.kind.capitalize())
    precision = {"f32": "float32", "int8": "int8"}[setup.dtype]
    engine = loader(str(path), compute_type=precision, intra_threads=setup.threads)
    pieces = json.loads(next(path.glob("*vocabulary.json")).read_text(encoding="utf-8"))
    ids = {piece: i for i, piece in enumerate(pieces)}

    def run(batch: Batch) -> Any:
        if model.kind == "encoder":
            states = np.asarray(engine.forward_batch(unpadded(batch)).last_hidden_state)
            return exports.pool(model, states, batch["attention_mask"].astype(np.float32))
        texts = [[pieces[i] for i in row] for row in unpadded(batch)]
        options = {"beam_size": 1, "return_end_token": True}
        if model.kind == "translator":
            results = engine.translate_batch(texts, max_decoding_length=model.new_tokens, **options)
            return [[ids[piece] for piece in result.hypotheses[0]] for result in results]
        results = engine.generate_batch(
            texts, max_length=model.new_tokens, include_prompt_in_result=False, **options
        )
        return [result.sequences_ids[0] for result in results]

    return run


class _LlamaServer:
    """llama.cpp's own server, on a socket in a temporary folder, with a slot for each input of a batch."""

    SLOTS = 8
    START_SECONDS = 60

    def __init__(self, setup: Setup) -> None:
        self.new_tokens = setup.model.new_tokens
        self.folder = tempfile.TemporaryDirectory()
        self.address = f"{self.folder.name}/llama.sock"
        command = [machine.llama_server(), "-m", setup.files[0], "--host", self.address, "-t", setup.threads]
        command += ["-np", self.SLOTS, "-c", 512 * self.SLOTS, "--cache-ram", 0]
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.stop = multiprocessing.util.Finalize(self, self._stop, (self.process,), exitpriority=0)
        deadline = time.monotonic() + self.START_SECONDS
        while not (Path(self.address).exists() and "status" in self._ask("GET", "/health")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("llama-server did not start")
            time.sleep(0.05)

    @staticmethod
    def _stop(process: subprocess.Popen[bytes]) -> None:
        process.terminate()
        process.wait()

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        connection = HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(self.address)
            connection.request(method, path, body and json.dumps(body))  # type: ignore[arg-type]
            return json.load(connection.getresponse())

    def __call__(self, batch: Batch) -> list[list[int]]:
        greedy = {"samplers": ["top_k"], "top_k": 1, "cache_prompt": False, "return_tokens": True}
        answer = self._ask(
            "POST", "/completion", {"prompt": unpadded(batch), "n_predict": self.new_tokens, **greedy}
        )
        return [result["tokens"] for result in (answer if isinstance(answer, list) else [answer])]


LOADERS: dict[str, Callable[[Setup], Runner]] = {
    "OpenVINO": _openvino,
    "ORT": _onnxruntime,
    "CTranslate2": _ctranslate2,
    "llama.cpp": _LlamaServer,
    "PyTorch": _pytorch,
}


def files_for(peer: str, model: Model, dtype: str) -> tuple[Path, ...]:
    """What the peer loads, exported if need be; nothing if it lacks this model or this precision."""
    floats = dtype == "f32" or (dtype == "bf16" and machine.has_bf16())
    if peer == "OpenVINO" and floats and not model.new_tokens:
        return (exports.onnx(model),)
    if peer == "ORT" and dtype != "bf16" and not model.new_tokens:
        return tuple(exports.onnx_choices(model, dtype))
    if peer == "CTranslate2" and dtype != "bf16" and model.ctranslate2:
        return (exports.ctranslate2(model),)
    if peer == "llama.cpp" and model.kind == "generator" and machine.llama_server():
        return (exports.llama_cpp(model, dtype),)
    return (folder(model),) if peer == "PyTorch" and floats else ()


@functools.lru_cache(maxsize=1)
def _load(setup: Setup) -> Runner:
    return LOADERS[setup.peer](setup)


def job(setup: Setup, batches: list[Batch]) -> Job:
    run = _load(setup)
    return lambda: [output for batch in batches for output in run(batch)]
