"""A guard in Python, compared with two built-in protections: python guard.py MODEL DATA"""

import sys

import numpy as np
from numpy.typing import NDArray

import unflip


def drop_outliers(site: str, values: NDArray[np.float32]) -> bool:
    """Needs no calibration: it measures each value against the median of its own tensor."""
    sizes = np.abs(values)
    outliers = ~(sizes <= 1000 * np.nanmedian(sizes) + 1)  # a NaN fails every comparison
    values[outliers] = 0
    return bool(outliers.any())


ours = unflip.Guard(drop_outliers, sites="attn.v", name="median", version="1")
model = unflip.Model(sys.argv[1])
print(model.scan(sys.argv[2], sites="attn.v", bits=30, by="none", protect=["none", ours, "repair"]))
