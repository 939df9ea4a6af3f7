"""The other inference engines. Each is loaded in its own process, and imports only its own library there.

A runner takes a batch and gives vectors, or the ids of the tokens that it wrote, the end token included."""

import functools
import json
import logging
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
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
        "INFERENCE_NUM_THREADS": setup.threads,
        "ENABLE_HYPER_THREADING": True,  # or it may run fewer threads than the others
    }
    if setup.dtype != "int8":  # left alone, it takes bf16 wherever it can, which int8 may do between products
        config["INFERENCE_PRECISION_HINT"] = setup.dtype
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


class _LlamaCpp:
    """llama.cpp through its C interface, with a sequence for each input of a batch."""

    SEQUENCES, MOST_TOKENS = 8, 512

    def __init__(self, setup: Setup) -> None:
        import llama_cpp as llama

        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(bytes(setup.files[0]), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_threads = options.n_threads_batch = setup.threads
        options.n_seq_max = self.SEQUENCES
        options.n_ctx = options.n_batch = self.SEQUENCES * self.MOST_TOKENS
        self.llama, self.new_tokens = llama, setup.model.new_tokens
        self.context = llama.llama_init_from_model(model, options)
        self.vocabulary = llama.llama_model_get_vocab(model)
        self.batch = llama.llama_batch_init(options.n_batch, 0, 1)

    def _step(self, texts: dict[int, list[int]], fed: int | None) -> dict[int, int]:
        """Feeds each text's last `fed` tokens, or all of them, and gives its likeliest next one."""
        llama, batch, count, last = self.llama, self.batch, 0, {}
        for sequence, tokens in texts.items():
            for position in range(len(tokens) - (fed or len(tokens)), len(tokens)):
                batch.token[count], batch.pos[count] = tokens[position], position
                batch.n_seq_id[count], batch.seq_id[count][0] = 1, sequence
                batch.logits[count] = position == len(tokens) - 1
                last[sequence], count = count, count + 1
        batch.n_tokens = count
        if llama.llama_decode(self.context, batch):
            raise RuntimeError("llama_decode failed")
        shape = (llama.llama_vocab_n_tokens(self.vocabulary),)
        return {
            sequence: int(
                np.ctypeslib.as_array(llama.llama_get_logits_ith(self.context, row), shape).argmax()
            )
            for sequence, row in last.items()
        }

    def __call__(self, batch: Batch) -> list[list[int]]:
        self.llama.llama_memory_clear(self.llama.llama_get_memory(self.context), False)
        texts = dict(enumerate(unpadded(batch)))
        written: list[list[int]] = [[] for _ in texts]
        for step in range(self.new_tokens):
            for sequence, token in self._step(texts, 1 if step else None).items():
                texts[sequence].append(token)
                written[sequence].append(token)
                if token == self.llama.llama_vocab_eos(self.vocabulary):
                    del texts[sequence]
            if not texts:
                break
        return written


LOADERS: dict[str, Callable[[Setup], Runner]] = {
    "OpenVINO": _openvino,
    "ORT": _onnxruntime,
    "CTranslate2": _ctranslate2,
    "llama.cpp": _LlamaCpp,
    "PyTorch": _pytorch,
}


def files_for(peer: str, model: Model, dtype: str, calibration: list[str]) -> tuple[Path, ...]:
    """What the peer loads, exported if need be; nothing if it lacks this model or this precision."""
    floats = dtype == "f32" or (dtype == "bf16" and machine.has_bf16())
    if peer == "OpenVINO" and floats and not model.new_tokens:
        return (exports.onnx(model),)
    if peer == "OpenVINO" and dtype == "int8" and not model.new_tokens:
        return (exports.openvino_int8(model, calibration),)
    if peer == "ORT" and dtype in ("f32", "int8") and not model.new_tokens:
        return tuple(exports.onnx_choices(model, dtype))
    if peer == "CTranslate2" and dtype in ("f32", "int8") and model.ctranslate2:
        return (exports.ctranslate2(model),)
    if peer == "llama.cpp" and model.kind == "generator" and machine.has_llama_cpp():
        return (exports.llama_cpp(model, dtype),)
    return (folder(model),) if peer == "PyTorch" and floats else ()


@functools.lru_cache(maxsize=1)
def _load(setup: Setup) -> Runner:
    return LOADERS[setup.peer](setup)


def job(setup: Setup, batches: list[Batch]) -> Job:
    run = _load(setup)
    return lambda: [output for batch in batches for output in run(batch)]
