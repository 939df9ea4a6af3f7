"""Whole commands, from a new process to a file of embeddings, beside sentence-transformers."""

import sys
import time
from collections.abc import Iterator

import numpy as np

from bench.batches import cosines
from bench.context import Context, run, say
from bench.models import MODELS, folder
from bench.report import LEAST_ACCURACY, Record

PEER = "sentence-transformers"
SCRIPT = """
import sys, numpy, torch, sentence_transformers
folder, texts, output, threads = sys.argv[1:]
torch.set_num_threads(int(threads))
model = sentence_transformers.SentenceTransformer(folder, device="cpu")
numpy.save(output, model.encode(open(texts, encoding="utf-8").read().rstrip("\\n").split("\\n")))
"""
TURNS = 2  # the first also fills the page cache


def measure(context: Context) -> Iterator[Record]:
    model, threads = folder(MODELS["minilm"]), max(context.threads)
    ours, theirs = context.scratch / "ours.npy", context.scratch / "theirs.npy"
    for count in (1, context.size(2000, 8)):
        say(f"whole commands, texts: {count}")
        texts = context.write("texts.txt", context.data.short[:count])
        embed = [context.build / "unflip", "embed", model, texts, "-o", ours, "--threads", threads]
        commands = {"unflip": [*embed, "--protect", "none"], "repair": embed}
        if context.wants(PEER):
            commands[PEER] = [sys.executable, "-c", SCRIPT, model, texts, theirs, threads]
        seconds = dict.fromkeys(commands, float("inf"))
        for name in list(commands) * context.size(TURNS):
            start = time.perf_counter()
            run(*commands[name])
            seconds[name] = min(seconds[name], time.perf_counter() - start)
        if (
            PEER in seconds
            and not cosines(np.load(ours), np.load(theirs)).min() >= LEAST_ACCURACY["inputs/s"]["f32"]
        ):
            context.complain(PEER, "its embeddings are not ours")
        yield {"texts": count, "threads": threads, "seconds": seconds}
