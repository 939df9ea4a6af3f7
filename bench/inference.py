"""Inference: unflip, unprotected and under repair, beside the other engines."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench import peers
from bench.batches import cosines, prepare
from bench.context import Context, Failed, say
from bench.data import batched, spread
from bench.models import Model, by_length, folder, tokenizer, unflip_options
from bench.report import Record

ROWS = ["short-single", "short-batch", "long-single", "long-batch", "prompt", "decoding"]

# Inputs in a batch, and calls in a pass, for each of ROWS. Images count as short.
SHAPES = {
    "encoder": [(1, 8), (32, 1), (1, 1), (4, 1)],
    "image": [(1, 1), (4, 1)],
    "translator": [(1, 2), (32, 1), (1, 1), (4, 1)],
    "generator": [(1, 1), (8, 1), (1, 1), (4, 1), (1, 1), (1, 1)],
}
NEW_TOKENS = {"prompt": 1, "decoding": 64}  # in place of the model's
CALIBRATION_TEXTS = 64
COMMANDS = {"encoder": "embed", "image": "classify", "translator": "translate", "generator": "generate"}


@dataclass
class Row:
    name: str
    model: Model
    batches: list[list[str]]

    @property
    def inputs(self) -> list[str]:
        return [item for batch in self.batches for item in batch]


def _rows(context: Context, model: Model, names: list[str]) -> Iterator[Row]:
    """Batches are cut from a whole set sorted by length, so that the peers pad as little as in real use."""
    data = context.data
    for name, (size, calls) in zip(ROWS, SHAPES[model.kind], strict=False):
        if name not in names:
            continue
        long = name.startswith("long") or name == "prompt"
        texts = data.long if long else data.sources if model.new_tokens else data.short
        pool = data.images if model.kind == "image" else by_length(model, texts)
        size = context.size(size, min(size, 2))
        writer = replace(model, new_tokens=NEW_TOKENS.get(name, model.new_tokens))
        yield Row(name, writer, spread(batched(pool, size), context.size(calls * model.passes)))


def _our_outputs(context: Context, row: Row, dtype: str) -> list[Any]:
    model, file = row.model, context.write("inputs.txt", row.inputs)
    options = ["--json", "--protect", "none", "--dtype", dtype, *unflip_options(model)]
    printed = context.unflip(COMMANDS[model.kind], folder(model), file, *options)
    results = [json.loads(line) for line in printed.rstrip("\n").split("\n")]
    return results if model.kind == "encoder" else [r.get("logits", r.get("text")) for r in results]


def _accuracy(model: Model, exact: list[Any], outputs: list[Any]) -> float:
    """The mean cosine to the outputs of f32, or the share of their text that matches."""
    if not model.new_tokens:
        return float(cosines(np.array(exact), np.array(outputs)).mean())
    pairs = zip(exact, outputs, strict=True)
    return float(np.mean([difflib.SequenceMatcher(None, a, b, autojunk=False).ratio() for a, b in pairs]))


def _time_ours(context: Context, row: Row, dtype: str, threads: int) -> Record:
    model, options = row.model, ["--dtype", dtype, "--threads", threads, *unflip_options(row.model)]
    file, batch = context.write("inputs.txt", row.inputs), len(row.batches[0])
    results = context.unflip_json(
        "bench", folder(model), "--data", file, "--limit", len(row.inputs), "--batch", batch, *options
    )
    timed = results["rows"][0]
    work = timed["tokens" if row.name == "prompt" else "written" if model.new_tokens else "inputs"]
    return {
        "tokens": timed["tokens"] / timed["inputs"],
        "batch": batch,
        "unit": "tokens/s" if model.new_tokens else "inputs/s",
        "unflip": work / timed["unprotected"]["seconds"],
        "repair": work / timed["protected"]["seconds"],
        "gflops": timed["unprotected"]["gflops"],
        "limit_gflops": results["limit_gflops"],
        "overhead_percent": timed["overhead_percent"],
        "memory_overhead_percent": results["memory_overhead_percent"],
        "written": timed["written"],
        "isa": results["isa"],
    }


def _time_peers(
    context: Context, setups: list[peers.Setup], row: Row, exact: list[Any], record: Record
) -> None:
    model, batches = row.model, [prepare(row.model, batch) for batch in row.batches]
    jobs = {setup.peer: (peers.job, setup, batches) for setup in setups}
    for name, result in context.contenders.race(jobs, context.turns).items():
        if isinstance(result, Exception):
            context.complain(f"{name}, {model.name}, {record['dtype']}, {row.name}", result)
            continue
        seconds, outputs = result
        work = len(outputs)
        if model.new_tokens:
            work = work * record["tokens"] if row.name == "prompt" else sum(map(len, outputs))
            outputs = tokenizer(model).batch_decode(outputs, skip_special_tokens=True)
        record["accuracy"][name] = _accuracy(model, exact, outputs)
        record["peers"][name] = work / seconds


def export(context: Context, model: Model, dtype: str) -> dict[str, tuple[Any, ...]]:
    folder(model)
    files, data = {}, context.data
    calibration = data.images if model.kind == "image" else spread(data.short + data.long, CALIBRATION_TEXTS)
    for peer in filter(context.wants, peers.LOADERS):
        try:
            files[peer] = peers.files_for(peer, model, dtype, calibration)
        except Exception as error:  # an exporter can fail in any way
            context.complain(f"exporting {model.name} for {peer}", error)
    return {peer: paths for peer, paths in files.items() if paths}


def _measure(context: Context, model: Model, dtype: str, rows: list[Row]) -> Iterator[Record]:
    files = export(context, model, dtype)
    for row in rows:
        exact = _our_outputs(context, row, "f32")
        ours = _accuracy(model, exact, exact if dtype == "f32" else _our_outputs(context, row, dtype))
        for threads in context.threads:
            say(f"{model.name}, {dtype}, {row.name}, threads: {threads}")
            record = {"model": model.name, "dtype": dtype, "row": row.name, "threads": threads}
            record |= {"peers": {}, "accuracy": {"unflip": ours}} | _time_ours(context, row, dtype, threads)
            setups = [peers.Setup(peer, row.model, dtype, threads, paths) for peer, paths in files.items()]
            _time_peers(context, setups, row, exact, record)
            yield record


def measure(context: Context, models: list[Model], dtypes: list[str], names: list[str]) -> Iterator[Record]:
    for model in models:
        rows = list(_rows(context, model, names))
        for dtype in dtypes:
            if not rows or (dtype == "int4" and model.kind != "generator"):
                continue
            try:
                yield from _measure(context, model, dtype, rows)
            except Failed as error:
                context.complain(f"unflip, {model.name}, {dtype}", error)
