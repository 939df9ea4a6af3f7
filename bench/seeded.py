"""A BERT checkpoint of any size with seeded random weights, written with NumPy alone."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
POSITIONS = 256


class Shape(NamedTuple):
    layers: int
    width: int
    heads: int
    inner: int


def write_bert(folder: Path, shape: Shape, words: list[str]) -> dict[str, Any]:
    """Returns the tensors, by their names in the checkpoint."""
    width, vocabulary = shape.width, SPECIALS + words
    tables = {"word": len(vocabulary), "position": POSITIONS, "token_type": 2}
    sizes: dict[str, tuple[int, ...]] = {
        f"embeddings.{name}_embeddings.weight": (rows, width) for name, rows in tables.items()
    }
    layer: dict[str, tuple[int, ...]] = {
        f"attention.{name}": (width, width)
        for name in ("self.query", "self.key", "self.value", "output.dense")
    }
    layer |= {"intermediate.dense": (shape.inner, width), "output.dense": (width, shape.inner)}
    layer |= {"attention.output.LayerNorm": (width,), "output.LayerNorm": (width,)}
    parts = {f"encoder.layer.{i}.{name}": size for i in range(shape.layers) for name, size in layer.items()}
    for name, size in (parts | {"embeddings.LayerNorm": (width,)}).items():
        sizes |= {f"{name}.weight": size, f"{name}.bias": size[:1]}

    draw = np.random.default_rng(0)
    tensors, header, end = {}, {}, 0
    for name, size in sizes.items():
        values = draw.standard_normal(size, dtype=np.float32) * np.float32(0.5 / size[-1] ** 0.5)
        tensors[name] = values + 1 if name.endswith("LayerNorm.weight") else values
        header[name] = {"dtype": "F32", "shape": size, "data_offsets": [end, end := end + values.nbytes]}
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(tensors.values())

    config = {"model_type": "bert", "vocab_size": len(vocabulary), "max_position_embeddings": POSITIONS}
    config |= {"hidden_size": width, "intermediate_size": shape.inner}
    config |= {"num_hidden_layers": shape.layers, "num_attention_heads": shape.heads}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    return tensors
