"""A user's own fault model, as the library's unflip_fault_model."""

import ctypes
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from unflip import _c_plugins
from unflip._callback import Binding, Callback, SiteName
from unflip._errors import UsageError
from unflip._options import whole
from unflip._records import sizes
from unflip._sharing import Sharing

KEYS = ("index", "bit", "bits", "kind", "value")


class FaultModel(Callback):
    """A fault model of your own, for `faults=`.

    `function(rng, site, shape)` gets a NumPy Generator, a StruckSite and the shape of one input's tensor
    there. It returns that tensor's faults: a list of dictionaries, each with an "index" and a "bit", "bits"
    or a "value". With bits, "kind" may be "stuck0" or "stuck1". All its randomness must come from `rng`.

    A store is resumed only by a fault model of the same `name` and `version`."""


class StruckSite(SiteName):
    bits: int  # in each value
    weights: bool
    trial: int
    input: int


def _numbers(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _read_fault(given: Any, site: StruckSite, shape: tuple[int, ...]) -> _c_plugins.Fault:
    if not isinstance(given, Mapping):
        raise TypeError(f"a fault is a dictionary, not {given!r:.60}")
    changes = [key for key in ("bit", "bits", "value") if key in given]
    if "index" not in given or len(changes) != 1 or given.keys() - set(KEYS):
        raise UsageError(
            f'a fault has an "index", and one of "bit", "bits" and "value"; this is {given!r:.80}'
        )
    index = [whole("index", i, -(2**63), 2**63) for i in _numbers(given["index"])]
    if len(index) != len(shape) or not all(0 <= i < size for i, size in zip(index, shape, strict=True)):
        raise UsageError(f"the index {index} is outside {site}, whose shape is {list(shape)}")
    fault = _c_plugins.Fault(rank=len(index), index=tuple(index))
    kinds = _c_plugins.FAULT_KINDS[-1:] if "value" in given else _c_plugins.FAULT_KINDS[:-1]
    if (kind := given.get("kind", kinds[0])) not in kinds:
        raise UsageError(f"kind: {kind!r} is none of {', '.join(kinds)}")
    fault.kind = _c_plugins.FAULT_KINDS.index(kind)
    if "value" not in given:
        fault.bits = sum({1 << whole("bit", bit, 0, site.bits - 1) for bit in _numbers(given[changes[0]])})
    elif isinstance(given["value"], numbers.Real):
        fault.value = float(given["value"])
    else:
        raise TypeError(f"value: expected a number, not {given['value']!r:.60}")
    return fault


class FaultModelBinding(Binding):
    def __init__(self, given: FaultModel, sharing: Callable[[], Sharing]) -> None:
        super().__init__(given, sharing)
        draw = _c_plugins.DrawFaults(self._callback(failed=False))
        self.plugin.fault_model = ctypes.pointer(_c_plugins.FaultModel(**self._description(), draw=draw))

    def _call(self, draw: _c_plugins.Draw) -> bool:
        site, shape = StruckSite.of(draw), tuple(sizes(draw.shape))
        site.bits, site.weights, site.trial, site.input = draw.type_bits, draw.weights, draw.trial, draw.input
        faults = self.given.function(np.random.default_rng(draw.seed), site, shape)
        listed = [] if faults is None else [faults] if isinstance(faults, Mapping) else _numbers(faults)
        return all(draw.add(ctypes.addressof(draw), _read_fault(fault, site, shape)) for fault in listed)
