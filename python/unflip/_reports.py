"""Results and plans, and the library's reports of them as frames, figures and pages."""

import ctypes
import functools
import html
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from unflip import _c
from unflip._data import Files
from unflip._errors import call
from unflip._options import (
    REPORT_KEYWORDS,
    FileName,
    Settings,
    c_text,
    check_names,
)
from unflip._waiting import Display, Watch, watched


def stamp(path: FileName) -> tuple[int, ...] | None:
    """Changes when the file does."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns


def _spell_names(names: Mapping[Any, Any]) -> str | None:
    def escaped(name: Any) -> str:
        return re.sub(r"[\\,=]", r"\\\g<0>", str(name))

    return ",".join(f"{escaped(old)}={escaped(new)}" for old, new in names.items()) or None


class Figure(str):
    """SVG, which a notebook shows as a picture."""

    _export: Callable[..., None]

    def save(self, path: FileName, **options: Any) -> None:
        """Writes it as SVG or as PDF, as the suffix says."""
        self._export(path, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def _repr_svg_(self) -> str:
        return str(self)


class Report:
    """What `unflip report` makes of results, plans and campaigns' files."""

    _default_table, _repr_format = "cells", "text"

    def __init__(self, *sources: "FileName | Document", **options: Any) -> None:
        check_names(options, REPORT_KEYWORDS)
        self._sources, self._options = sources, options

    def _resolved_sources(self) -> list["FileName | Document"]:
        return [source._source() if isinstance(source, Document) else source for source in self._sources]

    def _make(self, given: Mapping[str, Any], **fixed: Any) -> tuple[str, bool]:
        check_names(given, REPORT_KEYWORDS)
        watch, met, parts = Watch(), ctypes.c_bool(), self._resolved_sources()
        files = [c_text("report", os.fsdecode(part)) for part in parts if not isinstance(part, Document)]
        documents = [part.json.encode() for part in parts if isinstance(part, Document)]
        with Files(), Display(None) as display:
            fixed = {name: value for name, value in fixed.items() if value is not None}
            merged = {**self._options, **given, **fixed}
            if isinstance(names := merged.get("names"), Mapping):
                merged["names"] = _spell_names(names)
            options = Settings(merged).report(files, documents, watch.progress)
            return watched(lambda: _c.take_text(call(_c.lib.report, options, met)), watch, display), met.value

    def rows(self, table: str | None = None, **options: Any) -> list[dict[str, Any]]:
        """A tidy table: cells, runs, coverage, mission, placement, stress or trace."""
        return list(json.loads(self._make(options, format="json", table=table or self._default_table)[0]))

    def to_pandas(self, table: str | None = None, **options: Any) -> Any:
        """The same as a DataFrame."""
        import pandas

        rows = self.rows(table, **options)  # a column of None alone would not be one of numbers
        return pandas.DataFrame({k: math.nan if v is None else v for k, v in row.items()} for row in rows)

    def figure(self, figure: str | None = None, **options: Any) -> Figure:
        """One figure, named as --figure names it: "heat:role,layer", "curve:rate,protect"."""
        drawn = Figure(self._make(options, format="svg", figure=figure)[0])
        drawn._export = functools.partial(self.export, **options, **({"figure": figure} if figure else {}))
        return drawn

    def to_html(self, **options: Any) -> str:
        return self._make(options, format="html")[0]

    def export(self, path: FileName, **options: Any) -> None:
        """Writes the report in the format that the suffix names."""
        self._make(options, output=path)

    def meets(self, require: str, **options: Any) -> bool:
        """Whether a requirement such as "coverage>=99" holds."""
        return self._make(options, format="json", require=require)[1]

    def __repr__(self) -> str:
        return self._make({}, format=self._repr_format)[0].rstrip()

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:40em;border:0;resize:vertical;background:white"
        page = html.escape(self.to_html())
        return f'<iframe sandbox title="unflip report" style="{style}" srcdoc="{page}"></iframe>'


class Document(Report, Mapping[str, Any]):
    """The JSON that the command prints with --json, read as a dictionary."""

    _repr_format = "summary"

    def __init__(self, text: str) -> None:
        super().__init__()
        self.json = text
        self._values: dict[str, Any] = json.loads(text)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def _source(self) -> "FileName | Document":
        return self

    def _resolved_sources(self) -> list["FileName | Document"]:
        return [self._source()]

    def save(self, path: FileName) -> None:
        call(_c.lib.save, c_text("path", os.fsdecode(path)), self.json.encode() + b"\n")


class Results(Document):
    """What eval or scan returns. docs/campaigns.md has the keys."""

    def __init__(self, text: str, store: FileName | None, faults: list[dict[str, Any]] | None) -> None:
        super().__init__(text)
        self.faults = faults  # those that landed, under log_faults=True
        self._store = (os.path.abspath(store), stamp(store)) if store else None

    def _source(self) -> "FileName | Document":
        """The store holds the runs too, but may since have been removed, or made again by another scan."""
        return self._store[0] if self._store and self._store[1] == stamp(self._store[0]) else self

    def _repr_html_(self) -> str | None:
        return None if "dry_run" in self else super()._repr_html_()


class Plan(Document):
    """What harden returns. Give it to `protect=`, or save it for the command and for C."""

    _default_table = "placement"


class StressResults(Document):
    """What stress returns. docs/stress.md has the keys."""

    _default_table = "stress"


class Trace(Document):
    """What trace returns. docs/tracing.md has the keys."""

    _default_table = "trace"

    def _repr_html_(self) -> str | None:
        return f"{self.figure()}<pre>{html.escape(repr(self))}</pre>"


Protection: TypeAlias = FileName | Plan
