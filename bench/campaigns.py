"""Campaigns, in runs a second. A run is one input under one fault, or under one trial's faults.

Each contender makes one pass, which takes seconds. Loading is left out; our time includes tokenizing, the
clean run and the scoring, and the peers' does not."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import hooks, image_hooks
from bench.batches import cosines, prepare
from bench.context import Context, Failed, run, say
from bench.data import batched, spread
from bench.models import MINILM_L12, MODELS, Model, by_length, folder, token_ids, unflip_options
from bench.report import Record

ROWS = [
    "exact",
    "exact-12",
    "exact-bf16",
    "exact-int8",
    "exact-resnet-50",
    "exact-swin",
    "weights",
    "dense-vit",
    "dense-t5",
    "margin-value",
    "margin-row",
    "margin-weights",
    "mpi",
    "memory",
]

MINILM = MODELS["minilm"]
BATCH = 32
PEER_CELLS = 36
BITS = range(23, 30)
SAPKAL = ["--sites", "attention", "--by", "role,layer,head,bit"]
ONE_HEAD = [*SAPKAL, "--heads", 0]
MARGIN_BITS = "23,25,27,29"
RATES = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3]
SAME = 1 - 1e-8  # a cosine that rounding keeps, and that a misplaced fault seldom does

# A child's peak starts at its parent's size, so the parent must be a small process.
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _total(results: Any, key: str) -> int:
    return sum(cell[key] for cell in results["cells"])


def _record(results: Any) -> Record:
    runs, seconds = _total(results, "runs"), results["seconds"]
    return {
        "cells": len(results["cells"]),
        "runs": runs,
        "seconds": seconds,
        "unflip": runs / seconds,
        "peers": {},
    }


def _draw(config: Any, texts: list[str], model: Model, cell: int, layer: int, weights: bool) -> hooks.Strike:
    draw = np.random.default_rng(cell)
    batch = prepare(model, texts)
    width, inner, heads = (config[key] for key in ("hidden_size", "intermediate_size", "num_attention_heads"))
    if weights:
        shapes = np.array([(width, width)] * 4 + [(inner, width), (width, inner)])
        which = draw.choice(len(shapes), p=shapes.prod(1) / shapes.prod(1).sum())
        index = draw.integers(shapes[which])[None]
        return hooks.Strike(batch, layer, list(hooks.LINEAR)[which], (30 + 7 * cell) % 32, index, True)
    role, head = hooks.ROLES[cell % len(hooks.ROLES)], int(draw.integers(heads))
    lengths = batch["attention_mask"].sum(1)
    if role in ("attn.scores", "attn.softmax"):
        columns = [np.full(len(texts), head), draw.integers(lengths), draw.integers(lengths)]
    else:
        columns = [
            draw.integers(lengths),
            head * (width // heads) + draw.integers(width // heads, size=len(texts)),
        ]
    return hooks.Strike(batch, layer, role, BITS[-1 - cell % len(BITS)], np.stack(columns, 1))


class Campaigns:
    def __init__(self, context: Context) -> None:
        self.context, self.threads = context, max(context.threads)
        self.hook_speed: float | None = None  # on MiniLM's grid

    def _pairs(self, model: Model, count: int) -> Path:
        """A few pairs whose lengths stand for the whole set's."""
        lengths = np.reshape(list(map(len, token_ids(model, self.context.data.short))), (-1, 2)).sum(1)
        chosen = sorted(spread(np.argsort(lengths, kind="stable").tolist(), count))
        return self.context.write("pairs.jsonl", (json.dumps(self.context.data.pairs[i]) for i in chosen))

    def _scan_args(self, model: Model, pairs: int, *options: object) -> list[object]:
        return ["scan", folder(model), "--task", "sts", "--data", self._pairs(model, pairs), *options]

    def _scan(self, *args: object) -> Any:
        return self.context.unflip_json(*args, "--threads", self.threads)

    def _bits(self, usual: str = f"{BITS[0]}-{BITS[-1]}") -> list[object]:
        return ["--bits", 29, "--layers", 5] if self.context.smoke else ["--bits", usual]

    def _replay(self, model: Model, texts: list[str], strike: hooks.Strike) -> Any:
        site = {"site": f"encoder.{strike.layer}.{strike.role}", "bit": strike.bit}
        faults = (
            json.dumps(site | {"index": index} | ({"target": "weights"} if strike.weights else {"input": i}))
            for i, index in enumerate(strike.indices.tolist())
        )
        files = self.context.write("texts.txt", texts), self.context.write("faults.jsonl", faults)
        output = self.context.scratch / "struck.npy"
        self.context.unflip(
            "embed", folder(model), files[0], "--faults", files[1], "--protect", "none", "-o", output
        )
        return np.load(output)

    def _hook_loops(self, model: Model, peers: list[str], weights: bool = False) -> dict[str, float]:
        """Cells spread evenly over roles and layers, each on one of the batches of the whole sorted set."""
        context, cells = self.context, self.context.size(PEER_CELLS, len(hooks.ROLES))
        config = json.loads((folder(model) / "config.json").read_text())
        batches = spread(batched(by_length(model, context.data.short), context.size(BATCH, 2)), cells)
        batches = [batches[7 * cell % cells] for cell in range(cells)]  # so that length does not follow depth
        layers = spread(range(config["num_hidden_layers"]), cells)
        strikes = [_draw(config, batches[i], model, i, layers[i], weights) for i in range(cells)]
        checked = range(0, cells, context.size(5))  # a step that meets every role
        ours = np.concatenate([self._replay(model, batches[i], strikes[i]) for i in checked])
        jobs = {peer: (hooks.single_job, peer, model, folder(model), self.threads, strikes) for peer in peers}
        speeds = {}
        for peer, (seconds, outputs) in self._race(jobs).items():
            speeds[peer] = sum(map(len, batches)) / seconds
            theirs = np.concatenate([outputs[i] for i in checked])
            # Past an overflow, what is left depends on the order of a norm's sums.
            same = ~(cosines(ours, theirs) < SAME) if weights else cosines(ours, theirs) >= SAME
            if same.mean() < 0.85:
                context.complain(f"{peer}, {model.name}", f"only {same.mean():.0%} of struck runs match ours")
        return speeds

    def _race(self, jobs: dict[str, tuple[Any, ...]]) -> dict[str, tuple[float, Any]]:
        wanted = {peer: job for peer, job in jobs.items() if self.context.wants(peer)}
        timed = {}
        for peer, result in self.context.contenders.race(wanted, 1).items():
            if isinstance(result, Exception):
                self.context.complain(peer, repr(result))
            else:
                timed[peer] = result
        return timed

    def exact(self, model: Model, pairs: int) -> Record:
        record = _record(
            self._scan(*self._scan_args(model, self.context.size(pairs, 2), *SAPKAL, *self._bits()))
        )
        record["peers"] = self._hook_loops(model, list(hooks.INJECTORS))
        if model == MINILM:
            self.hook_speed = record["peers"].get("hook")
        return record

    def narrow(self, dtype: str) -> Record:
        """Beside the fp32 hook loop, which is what users would otherwise run."""
        bits = ["--bits", "exponent", *(["--layers", 5] if self.context.smoke else [])]
        record = _record(
            self._scan(*self._scan_args(MINILM, self.context.size(4, 2), *SAPKAL, *bits, "--dtype", dtype))
        )
        return record | {"peers": self._hook_loops(MINILM, ["hook"])}

    def images(self, model: Model) -> Record:
        """Single faults in any bit of the layers' products. The hook loop repeats some of our own faults."""
        context = self.context
        images, log = context.data.images[: context.size(4, 2)], context.scratch / "log.jsonl"
        inputs = context.write("inputs.txt", images)
        faults = ["--sites", "linear", "--by", "layer", "--trials", context.size(16), "--log-faults", log]
        record = _record(self._scan("scan", folder(model), "--data", inputs, *faults))
        trials: dict[tuple[int, int], list[Record]] = {}
        for fault in map(json.loads, log.read_text().splitlines()):
            trials.setdefault((fault["cell"]["layer"], fault.get("trial", 0)), []).append(fault)
        chosen = [trials[key] for key in spread(sorted(trials), context.size(12, 2))]
        job = image_hooks.job, model, folder(model), self.threads, prepare(model, images), chosen
        for peer, (seconds, outputs) in self._race({"hook": job}).items():
            record["peers"][peer] = len(images) * len(chosen) / seconds
            ours = np.concatenate([self._logits_under(model, inputs, trial) for trial in chosen])
            theirs = np.concatenate(outputs)
            same = (cosines(ours, theirs) >= SAME) | ~(np.isfinite(ours).all(1) | np.isfinite(theirs).all(1))
            if same.mean() < 0.85:
                context.complain(f"{peer}, {model.name}", f"only {same.mean():.0%} of struck runs match ours")
        return record

    def _logits_under(self, model: Model, inputs: Path, faults: list[Record]) -> Any:
        lines = (
            json.dumps({key: fault[key] for key in ("input", "site", "index", "bit")}) for fault in faults
        )
        options = ["--faults", self.context.write("faults.jsonl", lines), "--protect", "none", "--json"]
        printed = self.context.unflip("classify", folder(model), inputs, *options)
        return np.array([json.loads(line)["logits"] for line in printed.splitlines()], np.float32)

    def weights(self) -> Record:
        faults = [
            "--target",
            "weights",
            "--sites",
            "linear",
            "--by",
            "none",
            "--trials",
            self.context.size(200, 2),
        ]
        record = _record(self._scan(*self._scan_args(MINILM, self.context.size(32, 2), *faults)))
        return record | {"peers": self._hook_loops(MINILM, ["hook", "restart"], weights=True)}

    def dense(self, model: Model) -> Record:
        context, writes = self.context, bool(model.new_tokens)
        if writes:
            inputs = spread(batched(by_length(model, context.data.sources), context.size(BATCH)), 1)[0]
        else:
            inputs = context.data.images[: context.size(4)]
        rates, trials = RATES[-context.size(len(RATES)) :], context.size(4)
        faults = ["--sites", "linear", "--target", "weights" if writes else "activations", "--trials", trials]
        grid = ["--rate", ",".join(map(str, rates)), "--by", "none", *unflip_options(model)]
        results = self._scan(
            "scan", folder(model), "--data", context.write("inputs.txt", inputs), *faults, *grid
        )
        record = _record(results)
        job = hooks.dense_job, model, folder(model), self.threads, prepare(model, inputs), rates
        for peer, (seconds, made) in self._race({"hook": job}).items():
            record["peers"][peer] = len(inputs) * len(rates) / seconds
            if abs(made * trials / _total(results, "faults") - 1) > 0.05:
                context.complain(
                    model.name,
                    f"the hook made {made} faults a trial, and we {_total(results, 'faults') / trials}",
                )
        return record

    def margin(self, shape: str) -> Record:
        """Our speed is that of the runs that the sample stands for: every cell on every row."""
        pairs = self.context.size(len(self.context.data.pairs), 16)
        grid = [*ONE_HEAD, *self._bits(MARGIN_BITS), "--shape", shape, "--margin", 1]
        record = _record(self._scan(*self._scan_args(MINILM, pairs, *grid)))
        record["unflip"] = record["cells"] * 2 * pairs / record["seconds"]
        self.hook_speed = self.hook_speed or self._hook_loops(MINILM, ["hook"]).get("hook")
        return record | {"peers": {"hook": self.hook_speed} if self.hook_speed else {}}

    def margin_weights(self) -> Record:
        """Our speed is that of the runs that the sample replaces: 100 trials of every cell on every row."""
        pairs = self.context.size(len(self.context.data.pairs), 16)
        grid = ["--target", "weights", "--sites", "linear", *self._bits("23-30"), "--by", "role,bit"]
        record = _record(
            self._scan(*self._scan_args(MINILM, pairs, *grid, "--margin", self.context.size(1, 30)))
        )
        record["unflip"] = record["cells"] * 100 * 2 * pairs / record["seconds"]
        return record | {"peers": self._hook_loops(MINILM, ["hook"], weights=True)}

    def mpi(self) -> Record | None:
        program = self.context.build / "unflip-mpi"
        if not program.exists() or not shutil.which("mpirun"):
            say(f"skipping MPI, which needs mpirun and {program}")
            return None
        args = self._scan_args(MINILM, self.context.size(32, 2), *ONE_HEAD, *self._bits())
        as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}  # as in a container
        one, two = (
            json.loads(
                run("mpirun", "-n", ranks, program, *args, "--threads", 1, "--json", env=os.environ | as_root)
            )
            for ranks in (1, 2)
        )
        if one["cells"] != two["cells"]:
            self.context.complain("MPI", "two ranks do not give the cells of one")
        return _record(two) | {"one_rank": _record(one)["unflip"]}

    def memory(self) -> Record:
        args = self._scan_args(
            MINILM, self.context.size(8, 2), *ONE_HEAD, *self._bits(), "--threads", self.threads
        )
        command = [sys.executable, "-S", "-c", PEAK_SCRIPT, self.context.build / "unflip", *args]
        return {"peak_megabytes": [int(run(*command, "--trials", n)) * 1024 / 1e6 for n in (1, 10)]}


def measure(context: Context, names: list[str]) -> Iterator[Record]:
    campaigns = Campaigns(context)
    rows = [
        lambda: campaigns.exact(MINILM, 8),
        lambda: campaigns.exact(MINILM_L12, 4),
        lambda: campaigns.narrow("bf16"),
        lambda: campaigns.narrow("int8"),
        lambda: campaigns.images(MODELS["resnet-50"]),
        lambda: campaigns.images(MODELS["swin"]),
        campaigns.weights,
        lambda: campaigns.dense(MODELS["vit"]),
        lambda: campaigns.dense(MODELS["t5-small"]),
        lambda: campaigns.margin("value"),
        lambda: campaigns.margin("row"),
        campaigns.margin_weights,
        campaigns.mpi,
        campaigns.memory,
    ]
    for name, row in zip(ROWS, rows, strict=True):
        if name in names:
            say(f"campaign {name}")
            try:
                if record := row():
                    yield {"row": name, "threads": campaigns.threads} | record
            except Failed as error:
                context.complain(f"unflip, {name}", error)
