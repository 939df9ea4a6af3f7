"""Injects a fault list's rows into a transformers model."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import torch

from unflip._errors import UnsupportedError, UsageError
from unflip.torch._modules import weights
from unflip.torch._watch import watch_tokens

Fault: TypeAlias = Mapping[str, Any]


class Struck(NamedTuple):
    fault: Fault
    old: float
    new: float


def bits_of(fault: Fault) -> list[int]:
    return list(fault["bits"]) if "bits" in fault else [fault["bit"]]


def _apply(tensor: Any, index: Iterable[Any], fault: Fault) -> Struck:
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


def _fits(tensor: Any, index: list[int]) -> bool:
    return len(index) == tensor.dim() and all(
        0 <= i < size for i, size in zip(index, tensor.shape, strict=True)
    )


def _visit(
    waiting: Mapping[str, list[Fault]],
    struck: list[Struck],
    site: str,
    tensor: Any,
    first: int,
    distinct_beams: bool,
) -> None:
    for fault in waiting.get(site, ()):
        *head, row, column = fault["index"]
        index, beam = [*head, row - first, column], fault.get("beam", 0)
        if _fits(tensor[0], index) and beam < (len(tensor) if distinct_beams else 1):
            struck.append(_apply(tensor, [beam if distinct_beams else slice(None), *index], fault))


def _no_such_tensor(fault: Fault) -> UnsupportedError:
    return UnsupportedError(f"{fault.get('site', 'the guard')}: transformers has no such tensor to strike")


@contextlib.contextmanager
def strike(model: Any, faults: Iterable[Fault]) -> Iterator[list[Struck]]:
    """Makes the faults happen while one input is run, and gives a list that fills with those that land. Their
    `input` and `trial` are ignored. The weights are put back afterwards."""
    struck: list[Struck] = []
    waiting: dict[str, dict[str, list[Fault]]] = {"compute": defaultdict(list), "memory": defaultdict(list)}
    tensors = functools.cache(lambda: weights(model))
    with contextlib.ExitStack() as undo:
        for fault in faults:
            target, phase, index = (
                fault.get("target", "activations"),
                fault.get("strike", "compute"),
                fault["index"],
            )
            if (
                target == "activations"
                and phase in waiting
                and not fault.get("attempt")
                and not fault.get("pass")
            ):
                waiting[phase][fault["site"]].append(fault)
            elif target != "weights" or (tensor := tensors().get(fault["site"])) is None:
                raise _no_such_tensor(fault)
            elif not _fits(tensor, index):
                raise UsageError(f"{fault['site']}: index {index} is outside {list(tensor.shape)}")
            else:
                undo.callback(tensor.__setitem__, tuple(index), tensor[tuple(index)].clone())
                struck.append(_apply(tensor, index, fault))
        for phase, sites in waiting.items():  # a guard's hooks come between the two phases
            visit = functools.partial(_visit, sites, struck)
            watch = (
                undo.enter_context(watch_tokens(model, visit, sites, phase == "compute")) if sites else None
            )
            if watch and (lacking := sites.keys() - watch.sites):
                raise _no_such_tensor(sites[min(lacking)][0])
        yield struck
