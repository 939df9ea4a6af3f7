"""What a model says about itself, and what its runs give."""

import ctypes
import itertools
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from unflip import _c
from unflip._c import Mode

Floats: TypeAlias = NDArray[np.float32]
Flags: TypeAlias = NDArray[np.bool_]
Record = TypeVar("Record")
NAN = np.float32("nan").tobytes()


@dataclass(frozen=True)
class Info:
    architecture: str
    isa: str
    dtype: str
    protect: str
    takes_images: bool
    can: frozenset[Mode]
    usual_mode: Mode
    embedding_width: int
    max_tokens: int
    weight_count: int
    site_count: int
    weight_bytes: int
    guard_bytes: int
    labels: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class Site:
    name: str
    role: str
    stack: str
    type: str
    layer: int  # -1 outside the layers
    heads: int  # 0 where it has none
    width: int  # 0 for scores and softmax
    single: bool  # one row an input, and not one a token
    weight_rows: int
    weight_columns: int
    weight_type: str | None
    bias: int
    tied: bool
    values: float
    operations: float


@dataclass(frozen=True)
class Counts:
    """What the protections have done since the model was opened."""

    alarms: int
    repairs: int
    reruns: int
    restores: int
    reloads: int
    failures: int


@dataclass(frozen=True, eq=False)
class Prediction:
    """Where the logits are not finite there is no class: `label` and `index` are None."""

    label: str | None
    index: int | None
    probability: float
    logits: Floats = field(repr=False)


@dataclass(frozen=True, eq=False)
class Run:
    """Outputs, with what is known of each. One that is `bad` is None, or a row of NaN."""

    outputs: Any  # an array of embeddings, or a list of predictions, texts or (loss, tokens)
    bad: Flags
    alarm: Flags
    finite: Flags
    truncated: Flags
    landed: int
    missed: int
    faults: list[dict[str, Any]] | None  # those that landed, under log_faults=True


def record(kind: type[Record], structure: ctypes.Structure, **changed: Any) -> Record:
    """Copies the fields of the same names."""
    values = {f.name: getattr(structure, f.name) for f in fields(kind)}  # type: ignore[arg-type]
    texts = {
        name: value.decode(errors="replace") for name, value in values.items() if isinstance(value, bytes)
    }
    return kind(**values | texts | changed)


def describe(model: _c.Owned) -> Info:
    info = _c.lib.model_describe(model)
    return record(
        Info,
        info,
        can=frozenset(mode for mode, can in zip(_c.MODES, info.can, strict=True) if can),
        usual_mode=_c.MODES[info.usual_mode],
        labels=tuple(info.labels[i].decode() for i in range(info.label_count)),
    )


def floats(address: int, *shape: int) -> Floats:
    copy: Floats = np.empty(shape, np.float32)
    if copy.size:
        ctypes.memmove(copy.ctypes.data, address, copy.nbytes)
    return copy


def embeddings(results: Any, width: int) -> Floats:
    rows = bytearray()
    for result in results:
        rows += NAN * width if result.bad else ctypes.string_at(result.vector, len(NAN) * width)
    return np.ndarray((len(results), width), np.float32, rows)


def output(result: _c.Result, mode: Mode, info: Info, any_class: bool = False) -> Any:
    """A copy, since the result's memory is the session's."""
    if result.bad:
        return None
    if mode == "embed":
        return floats(result.vector, result.width)
    if mode == "classify":
        logits = floats(result.vector, result.width)
        if not (result.finite or any_class):
            return Prediction(None, None, float("nan"), logits)
        return Prediction(info.labels[result.label], result.label, result.probability, logits)
    if not result.finite:
        return None
    return result.text.decode(errors="replace") if mode == "write" else (result.loss, result.tokens)


Part: TypeAlias = tuple[Any, Flags]  # a batch's outputs, and a row of flags for each


def part(results: Any, mode: Mode, info: Info) -> Part:
    flags = np.array([(r.bad, r.alarm, r.finite, r.truncated) for r in results], bool).reshape(-1, 4)
    if mode != "embed":
        return [output(result, mode, info) for result in results], flags
    return embeddings(results, info.embedding_width), flags


def join(parts: list[Part], injected: _c.Injected, faults: list[dict[str, Any]] | None) -> Run:
    outputs, flags = parts[0]
    if len(parts) > 1:
        each = [outputs for outputs, _ in parts]
        outputs = list(itertools.chain(*each)) if isinstance(outputs, list) else np.concatenate(each)
        flags = np.concatenate([flags for _, flags in parts])
    bad, alarm, finite, truncated = flags.T
    return Run(outputs, bad, alarm, finite, truncated, injected.landed, injected.missed, faults)
