"""How often unflip and transformers agree on harm: python -m bench.agreement DATA_FOLDER [minilm] [vit] [t5]

Prints the tables of docs/torch.md, and a line for each run on which the two differ."""

import json
import random
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import unflip
import unflip.torch
from unflip.torch._reference import Reference

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "vit": "google/vit-base-patch16-224",
    "t5": "google-t5/t5-small",
}
OPTIONS: dict[str, dict[str, Any]] = {"t5": dict(prefix="translate English to French: ", max_new_tokens=24)}

# The number of inputs, and the grid.
SCANS: dict[str, list[tuple[int, dict[str, Any]]]] = {
    "minilm": [
        (100, dict(by="bit")),
        (60, dict(by="role", bits=30)),
        (2, dict(by="bit", bits="23-31", target="weights", sites="linear", trials=40)),
    ],
    "vit": [(8, dict(by="bit", bits="23-31")), (4, dict(by="role", bits=30, layers="0-11"))],
    "t5": [(16, dict(by="bit", bits="23-31")), (4, dict(by="role", bits=30))],
}


def sample(key: str, data: Path, count: int) -> list[Any]:
    pool: list[Any]
    if key == "vit":
        pool = sorted((data / "imagenet-sample").glob("*/*"))
    else:
        lines = (
            (data / ("sts12" if key == "minilm" else "kde4-en-fr") / "test.jsonl").read_text().splitlines()
        )
        pool = [
            row["sentence1"] if key == "minilm" else row["translation"]["en"]
            for row in map(json.loads, lines)
        ]
    return random.Random(0).sample(pool, count)


def first_not_finite(reference: Reference, item: Any, run: unflip.torch.Comparison) -> str | None:
    """In transformers, after the struck site."""
    with unflip.torch.strike(reference.module, run.faults):
        sites = unflip.torch.record(reference.module, lambda: reference(item))
    return next((s for s, values in sites.items() if s != run.site and not np.isfinite(values).all()), None)


def differences(reference: Reference, inputs: list[Any], agreement: unflip.torch.Agreement) -> Iterator[str]:
    for run in agreement.runs:
        if run.agrees and run.unflip.finite == run.torch.finite:
            continue
        old, new = (struct.unpack(">f", bytes.fromhex(run.faults[0][key][2:]))[0] for key in ("old", "new"))
        ours, theirs = (
            f"{o.verdict} ({o.distance:.3g})" if o.finite else "not finite" for o in (run.unflip, run.torch)
        )
        where = "" if run.torch.finite else f" from {first_not_finite(reference, inputs[run.input], run)}"
        yield f"  {run.site} bit {run.bit}, {old:.3g} -> {new:.3g}: unflip {ours}, torch {theirs}{where}"


def measure(key: str, data: Path) -> None:
    model, options = unflip.Model(MODELS[key], progress=False), OPTIONS.get(key, {})
    reference = Reference(model, model.info.usual_mode, options)
    for count, grid in SCANS[key]:
        inputs = sample(key, data, count)
        faults = model.scan(inputs, **grid, **options, log_faults=True).faults or []
        agreement = unflip.torch.replay(model, inputs, faults, **options)
        finite = Counter((run.unflip.finite, run.torch.finite) for run in agreement.runs)
        print(
            f"{key}, {count} inputs, {grid}", agreement, f"finite in unflip, torch: {dict(finite)}", sep="\n"
        )
        print(*differences(reference, inputs, agreement), "", sep="\n", flush=True)


if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        measure(name, Path(sys.argv[1]))
