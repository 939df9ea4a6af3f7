"""Changes a tensor's bits as a row of a fault list says."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import torch

from unflip._errors import UsageError

Fault: TypeAlias = Mapping[str, Any]


class Struck(NamedTuple):
    fault: Fault
    old: float
    new: float


def bits_of(fault: Fault) -> list[int]:
    return list(fault["bits"]) if "bits" in fault else [fault["bit"]]


def apply(tensor: Any, index: Iterable[Any], fault: Fault) -> Struck:
    """Changes the bits at `index`, which may be a slice over copies of one value."""
    index, bits = tuple(index), set(bits_of(fault))
    if (
        not bits
        or not bits <= set(range(32))
        or fault.get("kind", "flip") not in ("flip", "stuck0", "stuck1")
    ):
        raise UsageError(f"{dict(fault)}: bits are 0 to 31, and the kind is flip, stuck0 or stuck1")
    mask = sum(1 << bit for bit in bits) - (1 << 32 if 31 in bits else 0)
    old, words = tensor[index].flatten()[0].item(), tensor.view(torch.int32)
    changed = {"flip": mask, "stuck0": words[index] & mask, "stuck1": ~words[index] & mask}
    words[index] ^= changed[fault.get("kind", "flip")]
    return Struck(fault, old, tensor[index].flatten()[0].item())


def fits(tensor: Any, index: list[int]) -> bool:
    return len(index) == tensor.dim() and all(
        0 <= i < size for i, size in zip(index, tensor.shape, strict=True)
    )
