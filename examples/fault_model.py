"""A fault model in Python, with and without protection: python fault_model.py MODEL DATA"""

import sys
from typing import Any

import numpy as np

import unflip


def lost_write(rng: np.random.Generator, site: str, shape: tuple[int, ...]) -> list[dict[str, Any]]:
    """A cache line of 16 values is never written, and reads as zeros."""
    tokens, channels = shape
    token, first = rng.integers(tokens), 16 * rng.integers(-(-channels // 16))
    return [{"index": [token, channel], "value": 0.0} for channel in range(first, min(first + 16, channels))]


faults = unflip.FaultModel(lost_write, sites="attn.v", version="1")
model = unflip.Model(sys.argv[1])
print(model.scan(sys.argv[2], faults=faults, by="layer", protect=["none", "repair"]))
