"""Keywords, which come from the library's table of options, and their way into its structures."""

import difflib
import itertools
import numbers
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict

import numpy as np

from unflip import _c
from unflip._errors import UsageError, call

FileName: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = FileName | Iterable[Any]
Names: TypeAlias = str | Iterable[str]
Listener: TypeAlias = bool | Callable[[str, int, int], object]


class Option(NamedTuple):
    """A row of the table: unflip_option in unflip_options.h."""

    flag: str
    group: str
    commands: list[str]
    field: str
    type: str


def _read_table() -> Iterator[tuple[str, Option]]:
    for pointer in itertools.takewhile(bool, map(_c.lib.option_at, itertools.count())):
        if (row := pointer.contents).command_only:
            continue
        yield (
            row.name.decode(),
            Option(
                flag="--" + (row.flag or row.name).decode().replace("_", "-"),
                group=(row.group or b"").decode(),
                commands=(row.commands or b"").decode().split(),
                field=row.field.decode().rpartition(".")[2],
                type=_c.OPTION_TYPES[row.type],
            ),
        )


TABLE = dict(_read_table())


def _group(group: str) -> frozenset[str]:
    return frozenset(name for name, option in TABLE.items() if option.group == group)


def _taken_by(*commands: str) -> frozenset[str]:
    """Without the machine's options, which belong to a Model, and the output file."""
    taken = {name for name, option in TABLE.items() if set(commands) & set(option.commands)}
    return frozenset(taken - _group("machine") - {"output"})


RUN_KEYWORDS = _taken_by("embed", "classify", "translate", "generate") - {"sample"} | {"progress"}
STUDY_KEYWORDS = {verb: _taken_by(verb) | {"metric", "progress"} for verb in ("eval", "scan", "harden")}
STRESS_KEYWORDS = _taken_by("stress") | {"progress"}
REPORT_KEYWORDS = _taken_by("report") - {"format"}
DRAW_KEYWORDS = _group("faults") - {"faults", "log_faults"}
INJECTING = _group("faults") - {"seed"}
DECODING = tuple(sorted(_group("decoding")))
GUARDING = tuple(sorted(_group("protection") & RUN_KEYWORDS - {"isolate", "deadline"}))
OF_A_SESSION = (*DECODING, "isolate", "deadline", "logits")

if TYPE_CHECKING:  # a type checker cannot read the table
    Faults: TypeAlias = dict[str, Any]
    Options: TypeAlias = dict[str, Any]
    StudyOptions: TypeAlias = dict[str, Any]
    ReportOptions: TypeAlias = dict[str, Any]
else:

    def _typed(name: str, keywords: Iterable[str]) -> type:
        return TypedDict(name, dict.fromkeys(sorted(keywords), Any), total=False)

    Faults = _typed("Faults", DRAW_KEYWORDS)
    Options = _typed("Options", RUN_KEYWORDS)
    StudyOptions = _typed("StudyOptions", frozenset().union(*STUDY_KEYWORDS.values()))
    ReportOptions = _typed("ReportOptions", REPORT_KEYWORDS)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            raise TypeError(f"there is no option {name!r} here; did you mean {nearest!r}?")


def merge(defaults: Mapping[str, Any], given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """One flat set of options, without those that are None. `faults` is a list, or True if they are drawn."""
    check_names(given, known)
    prefixes = {"prefix", "prompt", "query_prefix", "document_prefix"}
    replaced = set() if prefixes.isdisjoint(given) else prefixes
    if "faults" in given:
        replaced |= INJECTING
    options = {name: value for name, value in defaults.items() if name not in replaced}
    if isinstance(drawn := given.get("faults"), Mapping):
        check_names(drawn, DRAW_KEYWORDS)
        given = {**drawn, **given, "faults": True}
    options.update(given)
    for switch in ("faults", "log_faults"):
        if options.get(switch) is False:
            del options[switch]
    # An iterator becomes a list, because options are read more than once.
    return {name: list(v) if isinstance(v, Iterator) else v for name, v in options.items() if v is not None}


def injects(options: Mapping[str, Any]) -> bool:
    return not INJECTING.isdisjoint(options)


def mode_number(mode: str) -> int:
    if mode not in _c.MODES:
        raise UsageError(f"mode: {mode!r} is none of {', '.join(_c.MODES)}")
    return _c.MODES.index(mode)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def spell(name: str, value: Any) -> str:
    """The value as it would be typed after its flag."""
    if is_path(value):
        return os.fsdecode(value)
    if _is_number(value):
        return str(value)
    if isinstance(value, bytes | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name}: expected a text, a number or a list of them, not {type(value).__name__}")
    if not (words := [spell(name, item) for item in value]):
        raise UsageError(f"{name}: the list is empty")
    return ",".join(words)


def c_text(name: str, text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{name}: expected a text, not {type(text).__name__}")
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


def _check_type(name: str, value: Any) -> None:
    """The library checks the value. A list must not be joined where one text is meant."""
    fits, expected = {
        "switch": (isinstance(value, numbers.Integral | np.bool_), "True or False"),
        "text": (is_path(value) or _is_number(value), "one text"),
        "list": (True, ""),
        "whole": (_is_number(value) and isinstance(value, numbers.Integral), "a whole number"),
        "number": (_is_number(value), "a number"),
    }[TABLE[name].type]
    if not fits:
        raise TypeError(f"{name}: expected {expected}, not {value!r:.60}")


class Settings(_c.Owned):
    """The library's unflip_options. Keywords that only Python knows are left out."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(call(_c.lib.options_new), _c.lib.options_free)
        for name, value in options.items():
            if name not in TABLE or value is None:
                continue
            _check_type(name, value)
            if TABLE[name].type != "switch":
                call(_c.lib.options_set, self, name.encode(), c_text(name, spell(name, value)))
            elif value:
                call(_c.lib.options_set, self, name.encode(), None)

    def _structure(self, function: Callable[..., int], *arguments: Any) -> _c.Borrowed:
        return _c.Borrowed(function(self, *arguments), self, *arguments)

    def model(self) -> _c.Borrowed:
        return self._structure(_c.lib.options_model)

    def faults(self) -> _c.Borrowed:
        return self._structure(_c.lib.options_faults)

    def campaign(
        self,
        progress: _c.Progress | None = None,
        run_progress: _c.Progress | None = None,
        metric: _c.Metric | None = None,
    ) -> _c.Borrowed:
        return self._structure(_c.lib.options_campaign, progress, run_progress, metric)

    def report(self, files: list[bytes], documents: list[bytes], progress: _c.Progress) -> _c.Borrowed:
        sources = _c.texts(files), len(files), _c.texts(documents), len(documents)
        return self._structure(_c.lib.options_report, *sources, progress)


def name_keywords(message: str) -> str:
    """The library names an option by its field, in backticks. Text in double quotes is the user's."""
    keywords = {option.field: name for name, option in TABLE.items()} | {name: name for name in TABLE}
    return re.sub(
        r'"[^"]*"|(?<![^ (])`(\w+)`(?![/\w]|\.\w)', lambda found: keywords.get(found[1], found[0]), message
    )
