"""Inputs as the peers take them, and the comparison of their outputs with ours."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.models import Model, folder, token_ids, tokenizer

Array: TypeAlias = NDArray[Any]
Batch = dict[str, Array]  # input_ids and attention_mask, or pixel_values


def _pixels(model: Model, paths: list[str]) -> Array:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder(model), backend="pil")
    images = [Image.open(path).convert("RGB") for path in paths]
    return np.ascontiguousarray(processor(images, return_tensors="np").pixel_values, np.float32)


def prepare(model: Model, inputs: list[str]) -> Batch:
    if model.kind == "image":
        return {"pixel_values": _pixels(model, inputs)}
    rows = token_ids(model, inputs)
    ids: Array = np.full((len(rows), max(map(len, rows))), tokenizer(model).pad_token_id, np.int64)
    mask = np.zeros_like(ids)
    for i, row in enumerate(rows):
        place = slice(-len(row), None) if model.kind == "generator" else slice(len(row))
        ids[i, place], mask[i, place] = row, 1
    return {"input_ids": ids, "attention_mask": mask}


def unpadded(batch: Batch) -> list[list[int]]:
    rows = zip(batch["input_ids"], batch["attention_mask"], strict=True)
    return [ids[mask == 1].tolist() for ids, mask in rows]


def cosines(ours: Array, theirs: Array) -> Array:
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    with np.errstate(all="ignore"):
        return np.asarray((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
