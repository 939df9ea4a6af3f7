"""The inputs: seeded ones of our own making, or those of a data folder."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

T = TypeVar("T")

STS12_PAIRS = 3108
LONG_WORDS = 150
IMAGES = 8

# A sentence takes one phrase from each line. A pair's score is the number of phrases that it shares.
PHRASES = [
    line.split("|")
    for line in (
        "The engineer|A tired night nurse|Our neighbour|The mayor of the town|An old fisherman|Her brother"
        "|The new teacher|A journalist from the capital|The pilot|One of the students|The farmer|A child",
        "repaired|photographed|sold|quietly inspected|painted|forgot about|paid for|complained about"
        "|borrowed|carefully measured|wrote a letter about|found",
        "the broken radio|a wooden boat|the bridge|an expensive violin|the garden wall|a box of old maps"
        "|the school bus|a telescope|the kitchen table|a red bicycle|the weather station|two horses",
        "in the harbour|near the railway station|at home|behind the hospital|on a small island|in Paris"
        "|at the edge of the forest|outside the museum|in the mountains|at the market|by the river|abroad",
        "yesterday|before the storm arrived|last winter|on Monday morning|after a long and difficult meeting"
        "|at midnight|while everyone else was asleep|in 1998|during the election|again|this week|at dawn",
    )
]


@dataclass
class Data:
    name: str
    pairs: list[dict[str, Any]]  # sentence1, sentence2 and score
    sources: list[str]  # to translate or continue
    long: list[str]
    images: list[str]  # paths

    @property
    def short(self) -> list[str]:
        return [pair[key] for pair in self.pairs for key in ("sentence1", "sentence2")]


def spread(items: Sequence[T], count: int) -> list[T]:
    """The middle item of each of `count` equal stretches."""
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def batched(items: Sequence[T], size: int) -> list[list[T]]:
    """Whole batches only."""
    return [list(items[i : i + size]) for i in range(0, len(items) - size + 1, size)]


def _cut(text: str) -> str:
    return " ".join(text.split()[:LONG_WORDS])


def own_pairs() -> list[dict[str, Any]]:
    draw = random.Random(0)
    pairs = []
    for _ in range(STS12_PAIRS):
        first, second = zip(*(draw.sample(phrases, 2) for phrases in PHRASES), strict=True)
        shared = draw.sample(range(len(PHRASES)), draw.randint(0, len(PHRASES)))
        mixed = [(first if i in shared else second)[i] for i in range(len(PHRASES))]
        pairs.append(
            {"sentence1": " ".join(first) + ".", "sentence2": " ".join(mixed) + ".", "score": len(shared)}
        )
    return pairs


def own_data(scratch: Path) -> Data:
    pairs = own_pairs()
    sentences = [pair["sentence1"] for pair in pairs]
    images = [str(scratch / f"{i}.jpg") for i in range(IMAGES)]
    for seed, path in enumerate(images):
        blots = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), dtype=np.uint8)
        Image.fromarray(blots).resize((224, 224), Image.Resampling.BICUBIC).save(path)
    long = [_cut(" ".join(batch)) for batch in batched(sentences, 20)]
    return Data("generated texts and images", pairs, sentences, long, images)


def read_data(folder: Path) -> Data:
    def lines(name: str) -> list[str]:
        return (folder / name).read_text(encoding="utf-8").rstrip("\n").split("\n")

    pairs = [json.loads(line) for line in lines("sts12/test.jsonl")]
    long = [_cut(json.loads(line)["text"]) for line in lines("scifact/corpus.jsonl")[:256]]
    images = spread(sorted(map(str, (folder / "imagenet-sample").glob("*/*"))), IMAGES)
    name = "STS12, newstest2013, SciFact abstracts and ImageNet images"
    return Data(name, pairs, lines("newstest-en-fr/source.en"), long, images)
