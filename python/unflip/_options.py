"""Keywords, which are the command's flags, and their way into the library's structures."""

import ctypes
import difflib
import numbers
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from unflip import _c
from unflip._errors import UsageError

if TYPE_CHECKING:
    from unflip._metric import Metric
    from unflip._reports import Plan

Mode: TypeAlias = Literal["embed", "classify", "write", "score"]
FileName: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = FileName | Iterable[Any]
Names: TypeAlias = str | Iterable[str]
Numbers: TypeAlias = str | int | Iterable[str | int]
Protection: TypeAlias = "FileName | Plan"
Listener: TypeAlias = bool | Callable[[str, int, int], object]


class Faults(TypedDict, total=False):
    """What to strike. Each is the flag of that name in docs/faults.md; a list stands for its commas."""

    sites: Names | None
    target: Names | None
    layers: Numbers | None
    heads: Numbers | None
    bits: Numbers | None
    rate: str | float | Iterable[float] | None
    flips: Numbers | None
    shape: str | None
    kind: str | None
    strike: str | None
    count: int | None
    trials: int | None
    seed: int | None


class Options(Faults, total=False):
    """What a model and each of its calls take. A call's own keywords come before the model's."""

    faults: Faults | FileName | Iterable[Mapping[str, Any]] | None
    log_faults: FileName | bool | None
    protect: "Protection | Iterable[Protection] | None"
    guard_sites: Names | None
    calibrate: Data | None
    calibrate_columns: Numbers | None
    calibrate_limit: int | None
    prefix: str | None
    prompt: str | None
    beams: int | None
    max_length: int | None
    max_new_tokens: int | None
    columns: Numbers | None
    quoting: str | None
    limit: int | None
    progress: Listener | None


class StudyOptions(Options, total=False):
    """What eval, scan and harden take."""

    task: str | None
    judge: str | None
    query_prefix: str | None
    document_prefix: str | None
    metric: "Metric | Callable[[int, Any], float] | None"
    sample: int | None
    shots: int | None
    strike_train: bool
    non_finite: Literal["wrong", "argmax"] | None
    tolerance: float | None
    no_skip: bool


class ReportOptions(TypedDict, total=False):
    """Each is the flag of that name in docs/reports.md."""

    where: Names | None
    over: Names | None
    tolerance: float | None
    value: str | None
    whiskers: str | None
    title: str | None
    fit_per_mbit: str | float | None
    upsets_per_bit_day: str | float | None
    inference_rate: str | float | None
    mission: str | float | None
    scrub: str | float | None
    latency: str | float | None
    require: Names | None


STRIKING = frozenset(Faults.__annotations__) - {"seed"} | {"faults", "log_faults"}
_KEYWORDS = {*StudyOptions.__annotations__, *ReportOptions.__annotations__}
_KEYWORDS |= {"by", "margin", "method", "budget", "data", "dtype", "device", "threads", "table", "figure"}


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            raise TypeError(f"there is no option {name!r} here; did you mean {nearest!r}?")


def merge(defaults: Mapping[str, Any], given: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """One flat set of options, without those that are None. `faults` is a list, or True if they are drawn."""
    check_names(given, kind.__annotations__)
    replaced = {"prefix", "prompt"} if "prefix" in given or "prompt" in given else set()
    if "faults" in given:
        replaced |= STRIKING
    options = {name: value for name, value in defaults.items() if name not in replaced}
    if isinstance(drawn := given.get("faults"), Mapping):
        check_names(drawn, Faults.__annotations__)
        given = {**drawn, **given, "faults": True}
    options.update(given)
    for switch in ("faults", "log_faults"):
        if options.get(switch) is False:
            del options[switch]
    # Options are read more than once.
    return {name: list(v) if isinstance(v, Iterator) else v for name, v in options.items() if v is not None}


def strikes(options: Mapping[str, Any]) -> bool:
    return not STRIKING.isdisjoint(options)


def mode_number(mode: str) -> int:
    if mode not in _c.MODES:
        raise UsageError(f"mode: {mode!r} is none of {', '.join(_c.MODES)}")
    return _c.MODES.index(mode)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def spell(name: str, value: Any) -> str:
    """As the flag's value would be typed."""
    if is_path(value):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, bytes | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name}: expected a text, a number or a list of them, not {type(value).__name__}")
    if not (words := [spell(name, item) for item in value]):
        raise UsageError(f"{name}: the list is empty")
    return ",".join(words)


def c_text(name: str, text: str) -> bytes:
    if "\0" in text:
        raise UsageError(f"{name}: the text holds a NUL character")
    return os.fsencode(text)


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """ctypes would wrap a number that does not fit, and the library takes 0 for "the default"."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}: expected a whole number, not {value!r}")
    if not least <= operator.index(value) <= most:
        raise UsageError(f"{name}: {value} is outside {least} to {most}")
    return operator.index(value)


def positive(name: str, value: float) -> float:
    if not 0 < value < float("inf"):
        raise UsageError(f"{name}: {value} is not a number above 0")
    return float(value)


_CONVERSIONS: dict[Any, Callable[[str, Any], Any]] = {
    ctypes.c_char_p: lambda name, value: c_text(name, spell(name, value)),
    ctypes.c_bool: lambda name, value: bool(value),
    ctypes.c_int: whole,
    ctypes.c_size_t: lambda name, value: (
        whole(name, value, 0, 2**63 - 1) if "seed" in name else whole(name, value)
    ),
    ctypes.c_double: positive,
}


def fill(structure: Any, options: Mapping[str, Any]) -> Any:
    """Sets each plain field that an option is named after."""
    for name, kind in structure._fields_:
        if options.get(name) is not None and kind in _CONVERSIONS:
            setattr(structure, name, _CONVERSIONS[kind](name, options[name]))
    return structure


def reword(message: str) -> str:
    """The library names flags; here they are keywords."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return name + ("=" if flag[2] else "") if name in _KEYWORDS else flag[0]

    def field(found: re.Match[str]) -> str:
        name = {"list": "faults", "log": "log_faults"}.get(found[1], found[1])
        return name if name in _KEYWORDS or name == "store" else found[0]

    message = re.sub(r'"[^"]*"|`([a-z_]+)`', field, message)
    return re.sub(r"(?<![^ (])--([a-z]+(?:-[a-z]+)*)( (?=[A-Z0-9']))?", keyword, message)
