"""What a model says about itself, and what its runs give."""

import ctypes
import itertools
from dataclasses import dataclass, field, fields, replace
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
class Port:
    """An input or an output, as the model declares it."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]  # None where the size is free
    optional: bool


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
    head: (
        str | None
    )  # what classify gives: "class", "labels", "values", "tokens", "answer", "boxes" or "arrays"
    similarity: str | None  # of embeddings: "cosine", "dot", "euclidean" or "manhattan"
    takes_texts: bool
    inputs: tuple[Port, ...] = field(repr=False)  # the arrays that it takes
    outputs: tuple[Port, ...] = field(repr=False)  # of an imported graph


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
    op: str  # what computes it, as "linear" or "convolution"
    shape: tuple[int | None, ...]  # for one input, without a batch axis; None counts tokens
    weight_shape: tuple[int | None, ...]
    statistics: int  # values in a BatchNorm's mean and variance


@dataclass(frozen=True)
class Counts:
    """What the protections have done since the model was opened."""

    alarms: int
    repairs: int
    reruns: int
    restores: int
    reloads: int
    failures: int
    core_failures: int
    """Inputs that kept failing on one core, and passed on another."""
    failed_core: int
    """The last such core, or -1."""


@dataclass(frozen=True)
class Label:
    label: str
    index: int
    probability: float


@dataclass(frozen=True)
class Token(Label):
    """A token's label, and its characters in the input. A metric does not see the input, and gets None."""

    text: str | None = None
    start: int | None = None
    end: int | None = None
    in_second_text: bool = False


@dataclass(frozen=True)
class Box(Label):
    """An object that a detector found."""

    box: tuple[float, ...]  # left, top, right and bottom, in the image's pixels


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model's head says of one input. Where the logits are not finite, it says nothing else."""

    label: str | None  # the first class; None for the heads "tokens", "answer" and "boxes"
    index: int | None
    probability: float  # of that class, or of the answer; a reranker's or a regression's score
    logits: Floats = field(repr=False)  # [labels]; [tokens, labels] for the heads "tokens" and "answer"
    labels: tuple[Label, ...] | None = None  # head "labels": each label that applies
    tokens: tuple[Token, ...] | None = None  # head "tokens"
    answer: str | None = None  # head "answer": passage[start:end]
    start: int | None = None
    end: int | None = None
    boxes: tuple[Box, ...] | None = None  # head "boxes": each object whose probability is over 0.5

    def __repr__(self) -> str:
        shown = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return f"Prediction({', '.join(f'{k}={v!r}' for k, v in shown.items() if v is not None)})"


@dataclass(frozen=True, eq=False)
class Run:
    """Outputs, with what is known of each. One that is `bad` is None, or a row of NaN."""

    outputs: Any  # an array of embeddings, or a list of predictions, named arrays, texts or (loss, tokens)
    bad: Flags
    alarm: Flags
    finite: Flags
    truncated: Flags  # the input was cut to the model's limit
    reached_limit: Flags  # the output was cut off by the length limit
    landed: int
    missed: int
    faults: list[dict[str, Any]] | None  # those that landed, under log_faults=True


def sizes(shape: _c.Shape) -> tuple[int, ...]:
    return tuple(shape.sizes[: shape.rank])


def record(kind: type[Record], structure: ctypes.Structure, **changed: Any) -> Record:
    """Copies the fields of the same names."""
    values = {f.name: getattr(structure, f.name) for f in fields(kind)}  # type: ignore[arg-type]
    texts = {
        name: value.decode(errors="replace") for name, value in values.items() if isinstance(value, bytes)
    }
    shapes = {
        name: tuple(size or None for size in sizes(value))
        for name, value in values.items()
        if isinstance(value, _c.Shape)
    }
    return kind(**values | texts | shapes | changed)


def describe(model: _c.Owned) -> Info:
    info = _c.lib.model_describe(model)
    return record(
        Info,
        info,
        can=frozenset(mode for mode, can in zip(_c.MODES, info.can, strict=True) if can),
        usual_mode=_c.MODES[info.usual_mode],
        head=_c.HEADS[info.head],
        labels=tuple(info.labels[i].decode() for i in range(info.label_count)),
        inputs=tuple(record(Port, info.inputs[i]) for i in range(info.input_count)),
        outputs=tuple(record(Port, info.outputs[i]) for i in range(info.output_count)),
    )


def floats(address: int, *shape: int) -> Floats:
    copy: Floats = np.empty(shape, np.float32)
    if copy.size:
        ctypes.memmove(copy.ctypes.data, address, copy.nbytes)
    return copy


def arrays(result: _c.Result, info: Info) -> dict[str, NDArray[Any]]:
    """The outputs by name. Those declared as integers or booleans get that type, if they are finite."""
    whole = {port.name: port.dtype for port in info.outputs if "float" not in port.dtype and result.finite}
    copies = {
        out.name.decode(): floats(out.data, *sizes(out.shape))
        for out in result.outputs[: result.output_count]
    }
    with np.errstate(invalid="ignore"):  # a fault can leave any float there
        return {name: copy.astype(whole[name]) if name in whole else copy for name, copy in copies.items()}


def embeddings(results: Any, width: int) -> Floats:
    rows = bytearray()
    for result in results:
        rows += NAN * width if result.bad else ctypes.string_at(result.vector, len(NAN) * width)
    return np.ndarray((len(results), width), np.float32, rows)


def _span(found: _c.Prediction, given: _c.Input | None) -> tuple[str | None, int | None, int | None]:
    """The library counts bytes, and Python characters."""
    if given is None:
        return None, None, None
    if given.text is None:  # token ids, by which the place is counted
        return None, found.start, found.end
    utf8 = given.second_text if found.in_second_text else given.text
    start, end = (len(utf8[:offset].decode(errors="replace")) for offset in (found.start, found.end))
    return utf8.decode()[start:end], start, end


def _prediction(result: _c.Result, info: Info, given: _c.Input | None) -> Prediction:
    logits, by_token = floats(result.vector, result.width), info.head in ("tokens", "answer")
    logits = logits.reshape(-1, len(info.labels)) if by_token else logits
    logits = next(iter(arrays(result, info).values()))[0] if info.head == "boxes" else logits
    nothing = Prediction(None, None, float("nan"), logits)
    if not result.finite:
        return nothing
    found = result.predictions[: result.prediction_count]
    if info.head == "tokens":
        tokens = (
            Token(info.labels[t.label], t.label, t.probability, *_span(t, given), t.in_second_text)
            for t in found
        )
        return replace(nothing, tokens=tuple(tokens))
    if info.head == "boxes":
        boxes = (Box(info.labels[b.label], b.label, b.probability, tuple(b.box)) for b in found)
        return replace(nothing, boxes=tuple(boxes))
    if info.head == "answer":
        _, start, end = _span(found[0], given) if found else (None, None, None)
        answer = (result.text or b"").decode(errors="replace")
        return replace(nothing, probability=result.probability, answer=answer, start=start, end=end)
    labels = tuple(Label(info.labels[each.label], each.label, each.probability) for each in found)
    first = info.labels[result.label], result.label, result.probability
    return Prediction(*first, logits, labels=labels if info.head == "labels" else None)


def output(result: _c.Result, mode: Mode, info: Info, given: _c.Input | None = None) -> Any:
    """A copy, since the result's memory is the session's."""
    if result.bad:
        return None
    if mode == "embed":
        return floats(result.vector, result.width)
    if mode == "classify":
        return arrays(result, info) if info.head == "arrays" else _prediction(result, info, given)
    if not result.finite:
        return None
    return result.text.decode(errors="replace") if mode == "write" else (result.loss, result.tokens)


Part: TypeAlias = tuple[Any, Flags]  # a batch's outputs, and a row of flags for each


def part(batch: Any, results: Any, mode: Mode, info: Info, as_arrays: bool = False) -> Part:
    rows = [(r.bad, r.alarm, r.finite, r.truncated, r.reached_limit) for r in results]
    flags = np.array(rows, bool).reshape(-1, 5)
    if as_arrays:
        return [None if result.bad else arrays(result, info) for result in results], flags
    if mode != "embed":
        return [
            output(result, mode, info, given) for given, result in zip(batch, results, strict=True)
        ], flags
    return embeddings(results, info.embedding_width), flags


def join(parts: list[Part], injected: _c.Injected, faults: list[dict[str, Any]] | None) -> Run:
    outputs, flags = parts[0]
    if len(parts) > 1:
        each = [outputs for outputs, _ in parts]
        outputs = list(itertools.chain(*each)) if isinstance(outputs, list) else np.concatenate(each)
        flags = np.concatenate([flags for _, flags in parts])
    bad, alarm, finite, truncated, reached_limit = flags.T
    return Run(
        outputs, bad, alarm, finite, truncated, reached_limit, injected.landed, injected.missed, faults
    )
