"""Inference: unflip, unprotected and under repair, beside the other engines."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench import peers
from bench.batches import cosines, prepare
from bench.context import Context, Failed, say
from bench.data import batched, spread
from bench.models import Model, by_length, folder, tokenizer, unflip_options
from bench.report import Record

ROWS = ["short-single", "short-batch", "long-single", "long-batch"]

# Inputs in a batch, and calls in a pass, for each of ROWS. Images count as short.
SHAPES = {
    "encoder": [(1, 8), (32, 1), (1, 1), (4, 1)],
    "image": [(1, 1), (4, 1)],
    "translator": [(1, 2), (32, 1), (1, 1), (4, 1)],
    "generator": [(1, 1), (8, 1), (1, 1), (4, 1)],
}
COMMANDS = {"encoder": "embed", "image": "classify", "translator": "translate", "generator": "generate"}

# The least mean agreement with our outputs. Rounding may turn a text at any near tie, and it stays turned.
LEAST_COSINE = {"f32": 0.99999, "bf16": 0.99, "int8": 0.9}
LEAST_TEXT_MATCH = {"f32": 0.8, "bf16": 0.4, "int8": 0.25}


@dataclass
class Row:
    name: str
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
        texts = data.long if name.startswith("long") else data.sources if model.new_tokens else data.short
        pool = data.images if model.kind == "image" else by_length(model, texts)
        size = context.size(size, min(size, 2))
        yield Row(name, spread(batched(pool, size), context.size(calls * model.passes)))


def _our_outputs(context: Context, model: Model, inputs: list[str], options: list[object]) -> list[Any]:
    file = context.write("inputs.txt", inputs)
    printed = context.unflip(
        COMMANDS[model.kind], folder(model), file, "--json", "--protect", "none", *options
    )
    results = [json.loads(line) for line in printed.rstrip("\n").split("\n")]
    return results if model.kind == "encoder" else [r.get("logits", r.get("text")) for r in results]


def _agreement(model: Model, ours: list[Any], theirs: list[Any]) -> float:
    if not model.new_tokens:
        return float(cosines(np.array(ours), np.array(theirs)).mean())
    texts = tokenizer(model).batch_decode(theirs, skip_special_tokens=True)
    pairs = zip(ours, texts, strict=True)
    return float(np.mean([difflib.SequenceMatcher(None, a, b, autojunk=False).ratio() for a, b in pairs]))


def _time_ours(context: Context, model: Model, row: Row, options: list[object]) -> Record:
    file, batch = context.write("inputs.txt", row.inputs), len(row.batches[0])
    results = context.unflip_json(
        "bench", folder(model), "--data", file, "--limit", len(row.inputs), "--batch", batch, *options
    )
    timed = results["rows"][0]
    speed = "tokens_per_second" if model.new_tokens else "inputs_per_second"
    return {
        "tokens": timed["tokens"] / timed["inputs"],
        "batch": batch,
        "unit": "tokens/s" if model.new_tokens else "inputs/s",
        "unflip": timed["unprotected"][speed],
        "repair": timed["protected"][speed],
        "gflops": timed["unprotected"]["gflops"],
        "limit_gflops": results["limit_gflops"],
        "overhead_percent": timed["overhead_percent"],
        "memory_overhead_percent": results["memory_overhead_percent"],
        "written": timed["written"],
        "isa": results["isa"],
    }


def _time_peers(
    context: Context, setups: list[peers.Setup], row: Row, ours: list[Any], record: Record
) -> None:
    record |= {"peers": {}, "agreement": {}, "peers_written": {}}
    for_model = {setup.peer: setup for setup in setups}
    batches = [prepare(setups[0].model, batch) for batch in row.batches] if setups else []
    jobs = {name: (peers.job, setup, batches) for name, setup in for_model.items()}
    for name, result in context.contenders.race(jobs, context.turns).items():
        model, dtype = for_model[name].model, for_model[name].dtype
        where = f"{name}, {model.name}, {dtype}, {row.name}"
        if isinstance(result, Exception):
            context.complain(where, result)
            continue
        seconds, outputs = result
        agreement = record["agreement"][name] = _agreement(model, ours, outputs)
        if not agreement >= (LEAST_TEXT_MATCH if model.new_tokens else LEAST_COSINE)[dtype]:
            context.complain(where, f"its outputs agree with ours only to {agreement:.6f}")
        if model.new_tokens:
            record["peers_written"][name] = sum(map(len, outputs))
        record["peers"][name] = record["peers_written"].get(name, len(outputs)) / seconds


def export(context: Context, model: Model, dtype: str) -> dict[str, tuple[Any, ...]]:
    folder(model)
    files = {}
    for peer in filter(context.wants, peers.LOADERS):
        try:
            files[peer] = peers.files_for(peer, model, dtype)
        except Exception as error:  # an exporter can fail in any way
            context.complain(f"exporting {model.name} for {peer}", error)
    return {peer: paths for peer, paths in files.items() if paths}


def _measure(context: Context, model: Model, dtype: str, rows: list[Row]) -> Iterator[Record]:
    options = ["--dtype", dtype, *unflip_options(model)]
    outputs = iter(_our_outputs(context, model, [item for row in rows for item in row.inputs], options))
    ours = [[next(outputs) for _ in row.inputs] for row in rows]
    files = export(context, model, dtype)
    for threads in context.threads:
        setups = [peers.Setup(peer, model, dtype, threads, paths) for peer, paths in files.items()]
        for row, our_outputs in zip(rows, ours, strict=True):
            say(f"{model.name}, {dtype}, {row.name}, threads: {threads}")
            record = {"model": model.name, "dtype": dtype, "row": row.name, "threads": threads}
            record |= _time_ours(context, model, row, [*options, "--threads", threads])
            _time_peers(context, setups, row, our_outputs, record)
            yield record


def measure(context: Context, models: list[Model], dtypes: list[str], names: list[str]) -> Iterator[Record]:
    for model in models:
        rows = list(_rows(context, model, names))
        for dtype in dtypes if rows else []:
            try:
                yield from _measure(context, model, dtype, rows)
            except Failed as error:
                context.complain(f"unflip, {model.name}, {dtype}", error)
