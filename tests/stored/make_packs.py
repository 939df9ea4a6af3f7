"""Makes the stored packs of today's format, and records what their checkpoints and ONNX file give.

Run it only for a new format version, from tests/reference: PYTHONPATH=. python ../stored/make_packs.py"""

import json
import warnings
from pathlib import Path

import conftest  # noqa: F401 (it finds the build)
import packs
import tiny
import torch
from torch import nn

import unflip

HERE = Path(__file__).parent
VERSION = 1


class Mixed(nn.Module):
    """Windows, resizing and general ops, at any size."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.grouped, self.last = nn.Conv2d(4, 4, 3, stride=2, groups=2), nn.Linear(8, 3)

    def forward(self, x):
        y = nn.functional.max_pool2d(self.grouped(self.norm(self.first(x)).relu()), 2, 1)
        y = nn.functional.interpolate(y, scale_factor=2, mode="bilinear")
        rows = torch.cat([y, y.flip(3).abs().sqrt()], 1).flatten(2).transpose(1, 2)
        mixed = rows.transpose(1, 2) @ (rows - rows.amax(2, keepdim=True))
        return self.last(mixed / rows.shape[1]).log_softmax(2)


def checkpoint(name, like, **changes):
    kind, config = tiny.MODELS[like]
    tiny.MODELS[name] = kind, config | changes
    return tiny.folder(name)


def exported():
    torch.manual_seed(0)
    path, shape = tiny.scratch() / "mixed.onnx", {"x": [2, 3]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, 9, 9),)
        torch.onnx.export(Mixed().eval(), example, path, input_names=["x"], dynamic_axes=shape, dynamo=False)
    return path


def main():
    short = dict(max_position_embeddings=48, num_hidden_layers=1)
    bounded = dict(protect="range", calibrate=tiny.TEXTS)
    models = {
        "encoder": unflip.Model(checkpoint("bert-stored", "bert-odd", **short), **bounded),
        "translator": unflip.Model(checkpoint("t5-stored", "t5-odd", num_layers=1), dtype="int8"),
        "decoder": unflip.Model(checkpoint("llama-stored", "llama-odd", **short), dtype="int4"),
        "imported": unflip.Model(exported()),
    }
    expected = {}
    for name, model in models.items():
        info = model.pack(HERE / f"{name}-{VERSION}.unflip")
        expected[name] = {"sha256": info.sha256, "results": packs.results(model)}
    (HERE / f"packs-{VERSION}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
