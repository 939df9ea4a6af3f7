"""Injects a fault list's rows into a PyTorch model."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from unflip._errors import UnsupportedError, UsageError
from unflip.torch._bits import Fault, Struck, apply, fits
from unflip.torch._cache import CacheStriker
from unflip.torch._modules import transformer, weights
from unflip.torch._placed import checkpoint_places, own_places, sites_of, strike_places
from unflip.torch._watch import first_column, watch_tokens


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
        index, beam = (
            [*head, row - first, column - first_column(site, tensor.shape, first)],
            fault.get("beam", 0),
        )
        if fits(tensor[0], index) and beam < (len(tensor) if distinct_beams else 1):
            struck.append(apply(tensor, [beam if distinct_beams else slice(None), *index], fault))


def _no_such_tensor(fault: Fault) -> UnsupportedError:
    return UnsupportedError(f"{fault.get('site', 'the guard')}: transformers has no such tensor to strike")


def strike(
    model: Any, faults: Iterable[Fault], *, own_names: bool = False
) -> AbstractContextManager[list[Struck]]:
    """Makes the faults happen while one input is run, and gives a list that fills with those that land. Their
    `input` and `trial` are ignored. The weights are put back afterwards.

    The sites are a checkpoint's. With `own_names`, or in a module that no checkpoint could hold, they are
    those of Model.from_torch."""
    faults = list(faults)
    if not own_names and (places := checkpoint_places(model)):
        return strike_places(places, faults)
    if not own_names and any(hasattr(module, "config_class") for module in model.modules()):
        return _strike_transformer(model, faults)
    return strike_places(own_places(model, sites_of(faults)), faults)


@contextlib.contextmanager
def _strike_transformer(model: Any, faults: Iterable[Fault]) -> Iterator[list[Struck]]:
    struck: list[Struck] = []
    waiting: dict[str, dict[str, list[Fault]]] = {"compute": defaultdict(list), "memory": defaultdict(list)}
    cached: list[Fault] = []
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
            elif target == "cache" and not fault.get("pass"):
                cached.append(fault)
            elif target != "weights" or (tensor := tensors().get(fault["site"])) is None:
                raise _no_such_tensor(fault)
            elif not fits(tensor, index):
                raise UsageError(f"{fault['site']}: index {index} is outside {list(tensor.shape)}")
            else:
                undo.callback(tensor.__setitem__, tuple(index), tensor[tuple(index)].clone())
                struck.append(apply(tensor, index, fault))
        if cached:
            hook = CacheStriker(cached, struck)
            undo.enter_context(transformer(model).register_forward_pre_hook(hook, with_kwargs=True))
        for phase, sites in waiting.items():  # a guard's hooks come between the two phases
            visit = functools.partial(_visit, sites, struck)
            watch = (
                undo.enter_context(watch_tokens(model, visit, sites, phase == "compute")) if sites else None
            )
            if watch and (lacking := sites.keys() - watch.sites):
                raise _no_such_tensor(sites[min(lacking)][0])
        yield struck
