"""How often unflip and transformers agree on harm: python -m bench.agreement DATA_FOLDER [PART...]

Prints the tables of docs/results.md, and a line for each run on which the two differ. The parts are
the keys of SCANS, and "plans"."""

import json
import random
import struct
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import unflip
import unflip.torch

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "rows": "sentence-transformers/all-MiniLM-L6-v2",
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
    "rows": [(60, dict(by="bit", bits="23-31", sites="attention", shape="row"))],
    "vit": [(8, dict(by="bit", bits="23-28,31")), (20, dict(by="role,bit", bits="29,30", layers="0-11"))],
    "t5": [(16, dict(by="bit", bits="23-31")), (4, dict(by="role", bits=30))],
}


def sample(key: str, data: Path, count: int) -> list[Any]:
    pool: list[Any]
    if key == "vit":
        pool = sorted((data / "imagenet-sample").glob("*/*"))
    else:
        lines = (data / ("kde4-en-fr" if key == "t5" else "sts12") / "test.jsonl").read_text().splitlines()
        pool = [
            row["translation"]["en"] if key == "t5" else row["sentence1"] for row in map(json.loads, lines)
        ]
    return random.Random(0).sample(pool, count)


def report(agreement: unflip.torch.Agreement) -> None:
    finite = Counter((run.unflip.finite, run.torch.finite) for run in agreement.runs)
    print(agreement, f"finite in unflip, torch: {dict(finite)}", sep="\n")
    for run in agreement.differences:
        old, new = (struct.unpack(">f", bytes.fromhex(run.faults[0][key][2:]))[0] for key in ("old", "new"))
        ours, theirs = (
            f"{o.verdict} ({o.distance:.3g})" if o.finite else "not finite" for o in (run.unflip, run.torch)
        )
        print(f"  {run.site} bit {run.bit}, {old:.3g} -> {new:.3g}: unflip {ours}, torch {theirs}")


def two_pass_layer_norm(x: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + eps).sqrt() * weight + bias


def measure(key: str, data: Path) -> None:
    model, options = unflip.Model(MODELS[key], progress=False), OPTIONS.get(key, {})
    for count, grid in SCANS[key]:
        inputs = sample(key, data, count)
        faults = model.scan(inputs, **grid, **options, log_faults=True).faults or []
        print(f"\n{key}, {count} inputs, {grid}", flush=True)
        report(agreement := unflip.torch.replay(model, inputs, faults, **options))
        if agreement.differences and grid.get("target") != "weights":
            print("the runs that differ, with the two-pass formula as PyTorch's LayerNorm:")
            again = [{**f, "trial": n} for n, run in enumerate(agreement.differences) for f in run.faults]
            with mock.patch("torch.nn.functional.layer_norm", two_pass_layer_norm):
                report(unflip.torch.replay(model, inputs, again, **options))


def probe_layer_norm() -> None:
    """Row i has one huge value, in column i."""
    rows = torch.randn(384, 384, generator=torch.Generator().manual_seed(0)).fill_diagonal_(1e37)
    result = torch.nn.functional.layer_norm(rows, (384,), torch.ones(384), torch.full((384,), 0.5))
    lost = result.isnan().all(1).nonzero().flatten().tolist()
    print(f"PyTorch's LayerNorm: {int((result == 0.5).all(1).sum())} rows of biases; NaN in rows {lost}")


def measure_plans(data: Path) -> None:
    """Each plan is made on other texts than it is tried on."""
    model, texts = unflip.Model(MODELS["minilm"], progress=False), sample("minilm", data, 316)
    search, calibration, inputs = texts[:16], texts[16:216], texts[216:]
    faults: dict[str, Any] = dict(sites="linear", rate=1e-4)
    drawn = model.eval(inputs, **faults, log_faults=True).faults or []
    print("no plan", unflip.torch.replay(model, inputs, drawn), sep="\n")
    for method in "clamp", "drop", "range":
        plan = dict(model.harden(search, method=method, calibrate=calibration, **faults))
        plans = {f"{method} on {len(plan['sites'])} sites": plan}
        if method == "drop":  # to tell a difference in the alarms from one in what is done about them
            sites = {site: entry | {"threshold": 0} for site, entry in plan["sites"].items()}
            plans["the same, with every alarm always on"] = plan | {"sites": sites}
        for title, tried in plans.items():
            agreement = unflip.torch.replay(model, inputs, drawn, protect=tried)
            gaps = [np.abs(run.unflip.output - run.torch.output).max() for run in agreement.runs]
            print(title, agreement, sep="\n")
            print(
                "within 1e-5:", sum(gap < 1e-5 for gap in gaps), "greatest gap:", np.nanmax(gaps), flush=True
            )


if __name__ == "__main__":
    probe_layer_norm()
    for part in sys.argv[2:] or [*SCANS, "plans"]:
        if part == "plans":
            measure_plans(Path(sys.argv[1]))
        else:
            measure(part, Path(sys.argv[1]))
