"""A loaded model with its default options: it hands out sessions, and turns to use them."""

import dataclasses
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from unflip import _c
from unflip._campaign import DECODING, GUARDING, add_guards, add_plans, campaign_of, guard_key
from unflip._data import Files
from unflip._errors import UsageError, call
from unflip._options import Mode, Options, c_text, fill, merge, mode_number
from unflip._records import describe
from unflip._sharing import Session, Sharing
from unflip._waiting import Display, Show, Watch, watched

Value = TypeVar("Value")
BEARS_ON_GUARD = frozenset({*GUARDING, *DECODING, "prefix", "prompt"})


def _session_key(guard: Hashable, mode: Mode, options: Mapping[str, Any]) -> Hashable:
    return guard, mode, *map(options.get, DECODING)


class Engine:
    def __init__(self, name: str, machine: dict[str, Any], defaults: Mapping[str, Any]) -> None:
        self.machine = {key: value for key, value in machine.items() if value is not None}
        self.defaults = merge({}, defaults, Options)
        self.sharing = Sharing()
        watch, given = Watch(), c_text("name", name)
        with Files() as files, Display(self.defaults.get("progress")) as display:
            found = watched(
                lambda: _c.take_text(call(_c.lib.download, given, watch.progress)), watch, display
            )
            self.folder = Path(found).absolute()
            self._load(files, watch, display)

    def _load(self, files: Files, watch: Watch, display: Display) -> None:
        options = dict(self.defaults)
        calibrated = "calibrate" in options
        add_plans(options, files)
        wanted = options | self.machine | {"isa": os.environ.get("UNFLIP_ISA")}
        opening = fill(_c.ModelOptions(), wanted | ({"protect": "none"} if calibrated else {}))

        def open_model() -> _c.Owned:
            return _c.Owned(call(_c.lib.model_open, os.fsencode(self.folder), opening), _c.lib.model_close)

        model = watched(open_model, watch, display)
        self._handle: _c.Owned | None = model
        info = describe(model)
        self._set_prefix(options)
        files.add_data("calibrate", options, info)
        if calibrated:
            campaign = self._settings(options, True, files, watch)
            watched(
                lambda: call(_c.lib.calibrate, model, mode_number(info.usual_mode), campaign), watch, display
            )
            info = describe(model)
        self.info = dataclasses.replace(info, protect=files.rename(info.protect))
        self.guard = guard_key(options, info.usual_mode, files)
        # For _running.embed_short: the key of its sessions, unless the defaults ask for more than it does.
        asked = {name for name, value in self.defaults.items() if name != "progress" or callable(value)}
        simple = asked <= BEARS_ON_GUARD and not info.takes_images and info.usual_mode == "embed"
        self.plain = _session_key(self.guard, "embed", options) if simple else None
        self.prefix = c_text("prefix", options["prefix"]) if "prefix" in options else None

    def close(self) -> None:
        self._handle = None
        self.sharing.close()

    def handle(self) -> _c.Owned:
        """Every call begins here."""
        if not (handle := self._handle):
            raise UsageError("the model is closed")
        if self.sharing.process != os.getpid():
            self.sharing = self.sharing.after_fork()
        self.sharing.check_caller()
        return handle

    def options(self, given: Mapping[str, Any], kind: type) -> dict[str, Any]:
        options = merge(self.defaults, given, kind)
        self._set_prefix(options)
        return options

    def _set_prefix(self, options: dict[str, Any]) -> None:
        if (name := options.pop("prompt", None)) is None:
            return
        if (text := _c.lib.model_prompt(self.handle(), c_text("prompt", name))) is None:
            raise UsageError(f"prompt: the model has no prompt named {name!r}; prefix= takes a text")
        options["prefix"] = text.decode()

    def _settings(self, options: Mapping[str, Any], guarded: bool, files: Files, watch: Watch) -> _c.Campaign:
        names = (*DECODING, "prefix", *(GUARDING if guarded else ()))
        wanted = {name: options[name] for name in names if name in options}
        if guarded and "calibrate" not in wanted:
            wanted.setdefault("protect", "repair")
        return campaign_of(wanted | self.machine, files, watch.progress)

    @contextmanager
    def session(
        self, mode: Mode, options: dict[str, Any], given: Iterable[str], show: Show
    ) -> Iterator[Session]:
        """An idle one that fits, or a new one. One that met an error is not used again."""
        model, guard = self.handle(), self.guard
        with Files() as files:
            if mode != self.info.usual_mode or not BEARS_ON_GUARD.isdisjoint(given):
                options = dict(options)
                add_guards(options, self.info, files)
                guard = guard_key(options, mode, files)
            session = self.sharing.take(_session_key(guard, mode, options))
            if not session.handle:
                settings = self._settings(options, guard != self.guard, files, session.watch)
                settings.session.progress = session.watch.progress

                def make() -> _c.Owned:
                    made = call(_c.lib.session_protected, model, mode_number(mode), settings)
                    return _c.Owned(made, _c.lib.session_free, model, session.watch)

                session.handle = self.in_turn(make, session.watch, show)
        try:
            yield session
        except BaseException:
            session.handle.free()
            raise
        self.sharing.give_back(session)

    def in_turn(
        self, work: Callable[[], Value], watch: Watch, show: Show | None, alone: bool = False
    ) -> Value:
        """Without `show`, the work is short and is done on this thread."""
        if show is None:
            return self.sharing.in_turn(work, alone, watch)
        with self.sharing.calling_back():
            return watched(lambda: self.sharing.in_turn(work, alone, watch), watch, show)
