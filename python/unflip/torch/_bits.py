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
    return list(fault["bits"]) if "bits" in fault else [fault["bit"]] if "bit" in fault else []


def _new_bits(value: float | str) -> int:
    if isinstance(value, str) and value.lower().startswith("0x"):
        return int(value, 16)
    return int(torch.tensor(float(value), dtype=torch.float32).view(torch.int32)) % 2**32


def _masks(fault: Fault) -> tuple[int, int]:
    """The bits to clear, and those to flip afterwards."""
    kind, bits = fault.get("kind", "flip"), set(bits_of(fault))
    if "value" in fault or kind == "zero":
        return 2**32 - 1, _new_bits(fault.get("value", 0))
    if not bits or not bits <= set(range(32)) or kind not in ("flip", "stuck0", "stuck1"):
        raise UsageError(
            f"{dict(fault)}: bits are 0 to 31, and the kind is flip, stuck0, stuck1 or zero; or give a value"
        )
    mask = sum(1 << bit for bit in bits)
    return 0 if kind == "flip" else mask, 0 if kind == "stuck0" else mask


def apply(tensor: Any, index: Iterable[Any], fault: Fault) -> Struck:
    """Changes the bits at `index`, which may be a slice over copies of one value."""
    index = tuple(index)
    clear, flip = (mask - (mask >> 31 << 32) for mask in _masks(fault))  # as signed numbers
    old, words = tensor[index].flatten()[0].item(), tensor.view(torch.int32)
    words[index] = words[index] & ~clear ^ flip
    return Struck(fault, old, tensor[index].flatten()[0].item())


def fits(tensor: Any, index: list[int]) -> bool:
    return len(index) == tensor.dim() and all(
        0 <= i < size for i, size in zip(index, tensor.shape, strict=True)
    )
