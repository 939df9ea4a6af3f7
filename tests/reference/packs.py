"""A pack's container, read as docs/packs.md describes it; and the inputs of the stored packs."""

import struct
from pathlib import Path

import numpy as np

MAGIC = b"\x89unflip\n"
BLOCK = 65536


def up(size, step):
    return -(-size // step) * step


def layout(body):
    """The code's row, and the sizes of the parity and of a table of CRCs."""
    groups = -(-body // (251 * 4160))
    row = 4160 if groups > 2 else max(2048, up(-(-body // (251 * groups)), 64))
    parity = 2 * -(-body // (251 * row)) * 4 * (row + 64)
    return row, parity, up(4 * (up(body, BLOCK) + up(parity, BLOCK)) // BLOCK, 64)


class Pack:
    def __init__(self, path):
        self.bytes = data = Path(path).read_bytes()
        magic, self.version, size = struct.unpack_from("<8sQQ", data)
        assert (magic, size) == (MAGIC, len(data))
        for body in range(size // 64 * 64, 0, -64):
            self.row, parity, table = layout(body)
            if 64 + 3 * table + body + parity == size:
                break
        self.start = 64 + table
        self.body = data[self.start : self.start + body]
        self.parity = data[-table - parity : -table]
        self.tables = [data[64 : self.start], data[self.start + body :][:table], data[-table:]]
        magic, _, weights, described = struct.unpack_from("<8sQQQ", self.body, body - 64)
        assert magic == MAGIC
        self.weights, self.description = self.body[:weights], self.body[weights : weights + described]


def results(model):
    """A few outputs of a stored pack's model, as plain lists."""
    texts = ["a bit flips", "we run it again"]
    if not model.info.takes_texts:
        shapes = [(1, 3, 9, 9), (1, 3, 12, 7)]
        arrays = [(np.arange(np.prod(shape), dtype=np.float32) % 11 / 8).reshape(shape) for shape in shapes]
        return [model.forward(array).ravel().tolist() for array in arrays]
    if model.info.usual_mode == "embed":
        return model.encode(texts).tolist()
    return list(model.run(texts, "write", max_new_tokens=6).outputs)
