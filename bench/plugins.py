"""Your own guards and fault models on MiniLM: python -m bench.plugins. Prints Markdown.

Each campaign flips one exponent bit of attn.v in each run, layer by layer. Python functions race a PyTorch
hook loop that does the same, and C functions race the built-in that does. The sides take turns, and each
keeps its fastest pass. unflip's time includes tokenizing, the clean runs and the scoring."""

import argparse
import functools
import importlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import hooks
from bench.batches import prepare
from bench.context import run
from bench.data import own_data, read_data, spread
from bench.models import MODELS, by_length, folder
from bench.package import import_unflip

ROOT = Path(__file__).resolve().parents[1]
MINILM, ROLE, BITS, LIMIT = MODELS["minilm"], "attn.v", range(23, 31), 100
TEXTS, TRIALS, HOOK_TRIALS = 32, 24, 2

Job = Callable[[], int]  # returns how many runs it made


def clip(site: str, values: Any) -> bool:
    if np.abs(values).max() <= LIMIT:
        return False
    np.clip(np.nan_to_num(values, copy=False), -LIMIT, LIMIT, out=values)
    return True


def clip_hook(module: Any, inputs: Any, values: Any) -> None:
    if not values.abs().max() <= LIMIT:
        values.nan_to_num_().clamp_(-LIMIT, LIMIT)


def flip(rng: np.random.Generator, site: str, shape: tuple[int, ...]) -> list[dict[str, Any]]:
    return [{"index": rng.integers(shape), "bit": rng.integers(BITS.start, BITS.stop)}]


def hook_loop(texts: list[str], guarded: bool) -> Job:
    """The texts are one batch, of like lengths."""
    encoder, rng = hooks.Encoder(MINILM, folder(MINILM)), np.random.default_rng(0)
    ids, mask = map(torch.from_numpy, prepare(MINILM, texts).values())
    lengths = mask.sum(1).numpy()
    taps = [layer.attention.self.taps[hooks.ROLES.index(ROLE)] for layer in encoder.layers]
    for tap in taps if guarded else ():
        tap.register_forward_hook(clip_hook)

    def strike(module: Any, inputs: Any, values: Any) -> None:
        index = np.arange(len(texts)), rng.integers(lengths), rng.integers(values.shape[2], size=len(texts))
        places, bits = np.ravel_multi_index(index, values.shape), rng.choice(BITS, len(texts))
        hooks.flip(values, torch.from_numpy(places), torch.from_numpy(bits))

    def job() -> int:
        for tap in taps * HOOK_TRIALS:
            with tap.register_forward_hook(strike, prepend=True), torch.inference_mode():
                encoder(ids, mask)
        return len(taps) * HOOK_TRIALS * len(texts)

    return job


class Race:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.unflip = importlib.import_module("unflip")
        self.model = self.unflip.Model(
            folder(MINILM), threads=options.threads, protect="none", progress=False
        )
        data = read_data(options.data) if options.data else own_data(scratch)
        ordered = by_length(MINILM, data.short)
        self.texts = spread(ordered[len(ordered) * 9 // 20 : len(ordered) * 11 // 20], TEXTS)
        self.cells: list[Any] = []  # of each scan

    def scan(self, **options: Any) -> int:
        results = self.model.scan(self.texts, sites=ROLE, by="layer", trials=self.options.trials, **options)
        self.cells.append([(cell["outcomes"], cell["score"]) for cell in results["cells"]])
        return sum(cell["runs"] for cell in results["cells"])

    def plugin(self, name: str, *flags: str) -> Path:
        library, source = self.scratch / name, Path(__file__).with_name("plugin.c")
        run(
            "cc",
            "-O3",
            "-march=native",
            "-shared",
            "-fPIC",
            f"-I{ROOT}/include",
            *flags,
            source,
            "-o",
            library,
        )
        return library

    def ranger_plan(self, sites: str) -> Path:
        """With the bounds of the C guard, so that both give the same results."""
        names: set[str] = set()
        self.model.encode(
            self.texts[0], protect=self.unflip.Guard(lambda site, _: names.add(site), sites=sites)
        )
        plan = dict(self.model.harden(self.texts[:1], method="repair", guard_sites=ROLE, sites=ROLE))
        plan["sites"] = dict.fromkeys(names, {"method": "ranger", "low": -LIMIT, "high": LIMIT})
        (path := self.scratch / f"{sites}.json").write_text(json.dumps(plan))
        return path

    def row(self, name: str, peer: str, ours: Job, theirs: Job) -> None:
        clock = time.process_time if self.options.cpu_time else time.perf_counter
        speeds = [0.0, 0.0]
        for side, job in list(enumerate((ours, theirs))) * self.options.turns:
            start = clock()
            speeds[side] = max(speeds[side], job() / (clock() - start))
        print(
            f"| {name} | {speeds[0]:,.0f} | {peer} | {speeds[1]:,.0f} | {speeds[0] / speeds[1]:.2f} |",
            flush=True,
        )

    def run(self) -> None:
        built_in = functools.partial(self.scan, bits=BITS)
        print("| function | runs a second | beside | runs a second | ratio |\n|---|--:|---|--:|--:|")
        ours = functools.partial(built_in, protect=self.unflip.Guard(clip, sites=ROLE))
        self.row(f"Python guard on `{ROLE}`", "hook loop", ours, hook_loop(self.texts, guarded=True))
        ours = functools.partial(self.scan, faults=self.unflip.FaultModel(flip))
        self.row("Python fault model", "hook loop", ours, hook_loop(self.texts, guarded=False))
        guard = self.plugin("guard.so", "-DGUARD", f"-DLIMIT={LIMIT}")
        for sites in (ROLE, "linear"):
            ours = functools.partial(built_in, plugin=guard, protect="clip", guard_sites=sites)
            theirs = functools.partial(built_in, protect=self.ranger_plan(sites))
            self.row(f"C guard on `{sites}`", "`ranger`", ours, theirs)
            if self.cells[-1] != self.cells[-2]:
                sys.exit(f"on {sites}, the C guard's results are not those of ranger")
        ours = functools.partial(self.scan, plugin=self.plugin("flip.so"))
        self.row("C fault model", "`--bits 23-30`", ours, built_in)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.plugins", description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--trials", type=int, default=TRIALS, help="of each campaign")
    parser.add_argument("--data", type=Path, help="as for python -m bench; without it, texts are generated")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="where unflip is")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    options = parser.parse_args()
    import_unflip(options.build)
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        Race(options, Path(scratch)).run()


if __name__ == "__main__":
    main()
