"""The Python package beside the command: python -m bench.python. Prints Markdown.

Both sides take turns, and each keeps its fastest pass. In bulk, each loads the model and goes through the
data, so Python's time leaves out only its own start and imports. Singly, the other side is the command's
`bench`, which calls the library in a loop."""

import argparse
import importlib
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.context import run
from bench.data import own_data

ROOT = Path(__file__).resolve().parents[1]
MINILM, T5 = "sentence-transformers/all-MiniLM-L6-v2", "google-t5/t5-small"
PREFIX = "translate English to French: "
SINGLES = 64


def processor_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Race:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.clock = processor_seconds if options.cpu_time else time.perf_counter

    def load(self, name: object) -> Any:
        unflip = importlib.import_module("unflip")
        return unflip.Model(name, threads=self.options.threads, progress=False)

    def command(self, *words: object) -> str:
        return run(self.options.build / "unflip", *words, "--threads", self.options.threads, "--quiet")

    def write(self, texts: list[str]) -> Path:
        path = self.scratch / "texts.txt"
        path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        return path

    def time(self, job: Callable[[], object]) -> tuple[float, object]:
        start = self.clock()
        outputs = job()
        return self.clock() - start, outputs

    def row(
        self, name: str, theirs: Callable[[], tuple[float, object]], ours: Callable[[], tuple[float, object]]
    ) -> None:
        turns = [(theirs(), ours()) for _ in range(self.options.turns)]
        (_, wanted), (_, got) = turns[-1]
        if wanted is not None and wanted != got:
            sys.exit(f"bench: {name}: Python's results are not the command's")
        command, python = (min(turn[side][0] for turn in turns) for side in (0, 1))
        print(
            f"| {name} | {1e3 * command:,.2f} | {1e3 * python:,.2f} | {python / command - 1:+.1%} |",
            flush=True,
        )

    def embed(self, texts: list[str]) -> None:
        data, out, folder = self.write(texts), self.scratch / "out.npy", self.load(MINILM).folder

        def theirs() -> bytes:
            self.command("embed", folder, data, "-o", out)
            return bytes(np.load(out).data)

        def ours() -> bytes:
            np.save(out, self.load(folder).encode(data.read_text("utf-8").splitlines()))
            return bytes(np.load(out).data)

        self.row(f"MiniLM, {len(texts):,} texts", lambda: self.time(theirs), lambda: self.time(ours))

    def translate(self, texts: list[str]) -> None:
        data, folder = self.write(texts), self.load(T5).folder

        def theirs() -> list[str]:
            lines = self.command("translate", folder, data, "--prefix", PREFIX, "--json").splitlines()
            return [json.loads(line)["text"] for line in lines]

        def ours() -> object:
            return self.load(folder).translate(data.read_text("utf-8").splitlines(), prefix=PREFIX)

        self.row(f"t5-small, {len(texts):,} texts", lambda: self.time(theirs), lambda: self.time(ours))

    def scan(self, texts: list[str]) -> None:
        data, folder = self.write(texts), self.load(MINILM).folder

        def theirs() -> object:
            return json.loads(self.command("scan", folder, "--data", data, "--sites", "attention", "--json"))[
                "cells"
            ]

        def ours() -> object:
            return self.load(folder).scan(texts, sites="attention")["cells"]

        self.row(
            f"MiniLM, a scan of {len(texts):,} texts", lambda: self.time(theirs), lambda: self.time(ours)
        )

    def singly(self, texts: list[str]) -> None:
        data, model = self.write(texts), self.load(MINILM)

        def theirs() -> tuple[float, object]:
            timed = json.loads(self.command("bench", model.folder, "--data", data, "--batch", 1, "--json"))
            return timed["rows"][0]["protected"]["seconds"] / len(texts), None

        def ours() -> tuple[float, object]:
            passes = [self.time(lambda: [model.encode(text) for text in texts])[0] for _ in range(3)]
            return min(passes) / len(texts), None

        self.row("MiniLM, one short text a call", theirs, ours)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.python", description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--texts", type=int, default=3000)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine, with --threads 1; bulk rows only"
    )
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT / "python"))
    os.environ["UNFLIP_LIBRARY"] = str(options.build / "lib/libunflip.so")
    print("| under `repair` | command, ms | Python, ms | more time |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        race, texts = Race(options, Path(scratch)), own_data(Path(scratch)).short[: options.texts]
        race.embed(texts)
        race.translate(texts[: max(1, len(texts) // 20)])
        race.scan(texts[: max(1, len(texts) // 20)])
        if not options.cpu_time:
            race.singly(texts[:SINGLES])


if __name__ == "__main__":
    main()
