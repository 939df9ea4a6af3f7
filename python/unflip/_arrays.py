"""Arrays and tensors on their way into the library, and a model's outputs on their way back."""

import ctypes
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unflip import _c
from unflip._errors import LimitError, UsageError, call
from unflip._options import c_text, is_path
from unflip._records import Info, sizes

Named: TypeAlias = dict[str, NDArray[Any]]
MOST_AXES = 6


def is_array(value: object) -> bool:
    torch = sys.modules.get("torch")
    return isinstance(value, np.ndarray) or (torch is not None and isinstance(value, torch.Tensor))


def as_numpy(value: Any) -> NDArray[Any]:
    if is_array(value) and not isinstance(value, np.ndarray):
        value = (value.float() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def holds_arrays(data: Any, info: Info) -> bool:
    """Whether the data is the model's own inputs, and not texts, images or a table of them."""
    if data is None or is_path(data) or (isinstance(data, list | tuple) and not data):
        return False
    if not (info.takes_texts or info.takes_images):
        return True
    if isinstance(data, Mapping):
        return is_array(data.get(info.inputs[0].name))
    if isinstance(data, list | tuple):
        return holds_arrays(data[0], info)
    if not is_array(data):
        return False
    floats = data.dtype.kind == "f" if isinstance(data, np.ndarray) else data.is_floating_point()
    if info.takes_images:
        return bool(floats and data.ndim in (3, 4) and data.shape[-3] == 3)
    return not isinstance(data, np.ndarray) or data.dtype.kind in "iu"


def _is_numbers(value: Any) -> bool:
    """A number, or lists of them to any depth."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, numbers.Number)


def _group(data: Any, info: Info) -> Mapping[Any, Any] | None:
    """The arrays that go together, by name; None if the data is a collection of such groups."""
    names = [port.name for port in info.inputs]
    if isinstance(data, Mapping):
        return data
    if is_array(data) or _is_numbers(data) or hasattr(data, "__array__"):
        return {names[0]: data}
    if isinstance(data, tuple) and not any(isinstance(item, Mapping | tuple) for item in data):
        if len(data) > len(names) + 1:
            raise UsageError(f"the tuple has {len(data)} arrays, and the model takes {', '.join(names)}")
        return dict(zip([*names, "label"], data, strict=False))
    return None


def _converted(name: Any, value: Any) -> NDArray[Any]:
    array = as_numpy(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name}: expected an array of numbers, not {type(value).__name__} of {array.dtype}")
    if array.ndim > MOST_AXES:
        raise LimitError(f"{name}: the array has {array.ndim} axes, and the limit is {MOST_AXES}")
    if array.dtype == np.uint64 and array.size and array.max() >= 2**63:
        raise LimitError(f"{name}: an element does not fit a signed integer of 64 bits")
    return np.asarray(array, np.float32 if array.dtype.kind == "f" else np.int64, order="C")


def named_arrays(data: Any, info: Info) -> Named:
    """As a .npz file would hold them. A collection's groups are numbered, as in "0/x"."""
    if (group := _group(data, info)) is not None:
        return {str(name): _converted(name, value) for name, value in group.items()}
    if isinstance(data, bytes) or not isinstance(data, Iterable):
        raise TypeError(
            f"expected an array, or a dictionary, tuple or list of them, not {type(data).__name__}"
        )
    arrays: Named = {}
    for number, item in enumerate(data):
        batch = (
            tuple(item) if isinstance(item, list) and item and is_array(item[0]) else item
        )  # a DataLoader's
        if (group := _group(batch, info)) is None:
            raise TypeError(f"item {number}: the model takes arrays, not {type(item).__name__}")
        arrays |= {f"{number}/{name}": _converted(name, value) for name, value in group.items()}
    return arrays


def cut_into_inputs(arrays: Named, model: _c.Owned) -> _c.Borrowed:
    """The library's unflip_inputs, which point into the arrays."""
    described = (_c.Array * len(arrays))()
    for slot, (name, array) in zip(described, arrays.items(), strict=True):
        slot.name, slot.data = c_text("name", name), array.ctypes.data
        slot.type = _c.ARRAY_TYPES.index(array.dtype.name)
        slot.shape = _c.Shape(array.ndim, (ctypes.c_size_t * MOST_AXES)(*array.shape))
    inputs = call(_c.lib.inputs_from_arrays, model, described, len(described))
    return _c.Borrowed(inputs, _c.Owned(inputs, _c.lib.inputs_free, model), arrays)


def inputs_of(given: _c.Input) -> Named:
    """Copies of one input's arrays."""
    copies: Named = {}
    for array in given.arrays[: given.array_count]:
        copy = copies[array.name.decode()] = np.empty(sizes(array.shape), _c.ARRAY_TYPES[array.type])
        ctypes.memmove(copy.ctypes.data, array.data, copy.nbytes)
    return copies


def _join(parts: Sequence[NDArray[Any]], stacked: bool) -> Any:
    if len({part.shape for part in parts}) > 1:
        return list(parts)
    if stacked or (len(parts) > 1 and parts[0].shape[:1] != (1,)):
        return np.stack(parts)
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def join_outputs(each: Sequence[Named], stacked: bool) -> Any:
    """All the inputs' outputs: an array, or a dictionary of them where the model has several."""
    if not each:
        raise UsageError("there are no inputs")
    joined = {name: _join([outputs[name] for outputs in each], stacked) for name in each[0]}
    return joined if len(joined) > 1 else next(iter(joined.values()))
