"""A loaded model with its default options. It hands out sessions, and decides when each may run."""

import dataclasses
import os
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from unflip import _c, _plugins, _scrubbing
from unflip._c import Mode
from unflip._callback import Binding
from unflip._campaign import add_guards, add_plans, guard_key
from unflip._chat import ChatTemplate
from unflip._data import Files
from unflip._errors import Error, UsageError, call
from unflip._options import (
    DECODING,
    GUARDING,
    OF_A_SESSION,
    RUN_KEYWORDS,
    Settings,
    c_text,
    merge,
    mode_number,
)
from unflip._packs import carried_file
from unflip._records import describe
from unflip._sharing import Session, Sharing
from unflip._waiting import Display, Show, Watch, watched

Value = TypeVar("Value")
AFFECTS_GUARD = frozenset({*GUARDING, *DECODING, "prefix", "prompt"})


def _session_key(guard: Hashable, mode: Mode, options: Mapping[str, Any]) -> Hashable:
    return guard, mode, *map(options.get, OF_A_SESSION)


class Engine:
    def __init__(self, name: str, machine: dict[str, Any], defaults: Mapping[str, Any]) -> None:
        self.machine = {key: value for key, value in machine.items() if value is not None}
        self.defaults = merge({}, defaults, RUN_KEYWORDS)
        self.sharing = Sharing()
        watch, given = Watch(), c_text("name", name)
        with Files() as files, Display(self.defaults.get("progress")) as display:
            hidden = os.environ.get("HF_HUB_DISABLE_PROGRESS_BARS", "").upper() in ("1", "ON", "YES", "TRUE")
            show = Display(False) if hidden and "progress" not in self.defaults else display
            found = watched(lambda: _c.take_text(call(_c.lib.download, given, watch.progress)), watch, show)
            self.folder = Path(found).absolute()
            engine = weakref.proxy(self)
            self.chat_template = ChatTemplate(self.folder, lambda name: carried_file(engine.handle(), name))
            self._load(files, watch, display)

    def _load(self, files: Files, watch: Watch, display: Display) -> None:
        options = dict(self.defaults)
        self._bind(options)
        calibrated = "calibrate" in options
        add_plans(options, files)
        wanted: dict[str, Any] = {
            name: options[name] for name in ("protect", "guard_sites", "plugin", "guards") if name in options
        }
        wanted |= self.machine | {"isa": os.environ.get("UNFLIP_ISA")}
        opening = _plugins.BoundSettings(wanted | ({"protect": "none"} if calibrated else {}))

        def open_model() -> _c.Owned:
            opened = call(_c.lib.model_open, os.fsencode(self.folder), opening.model())
            return _c.Owned(opened, _c.lib.model_close, opening)

        model = watched(open_model, watch, display)
        self._handle: _c.Owned | None = model
        info = describe(model)
        self._set_prefix(options)
        files.add_data("calibrate", options, info)
        if calibrated:
            campaign = self._settings(options, guarded=True).campaign(watch.progress)
            watched(
                lambda: call(_c.lib.calibrate, model, mode_number(info.usual_mode), campaign), watch, display
            )
            info = describe(model)
        _scrubbing.start(model)
        self.info = dataclasses.replace(info, protect=files.rename(info.protect))
        self.guard = guard_key(options, info.usual_mode, files)
        # The session key for _running.embed_short, or None if the defaults need more than that path does.
        asked = {name for name, value in self.defaults.items() if name != "progress" or callable(value)}
        simple = asked - {"isolate"} <= AFFECTS_GUARD and not info.takes_images and info.usual_mode == "embed"
        simple = simple and "guards" not in options and "faults" not in options
        self.short_key = _session_key(self.guard, "embed", options) if simple else None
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
            _scrubbing.start(handle)
        self.sharing.check_caller()
        return handle

    def options(self, given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
        options = merge(self.defaults, given, known)
        self._set_prefix(options)
        self._bind(options)
        return options

    def _bind(self, options: dict[str, Any]) -> None:
        engine = weakref.proxy(self)  # its sessions hold the bindings
        _plugins.bind(options, lambda: engine.sharing)

    def _set_prefix(self, options: dict[str, Any]) -> None:
        if (name := options.pop("prompt", None)) is None:
            return
        if (text := _c.lib.model_prompt(self.handle(), c_text("prompt", name))) is None:
            raise UsageError(f"prompt: the model has no prompt named {name!r}; prefix= takes a text")
        options["prefix"] = text.decode()

    def _settings(self, options: Mapping[str, Any], guarded: bool) -> Settings:
        """What a session or a calibration reads."""
        names = (*OF_A_SESSION, "prefix", "quoting", *((*GUARDING, "guards") if guarded else ()))
        wanted = {name: options[name] for name in names if name in options}
        if guarded and "calibrate" not in wanted and not _plugins.has_guards(wanted):
            wanted.setdefault("protect", "repair")
        return _plugins.BoundSettings(wanted | self.machine)

    @contextmanager
    def session(
        self, mode: Mode, options: dict[str, Any], given: Iterable[str], show: Show
    ) -> Iterator[Session]:
        """An idle session that fits, or a new one. A session that met an error is not used again."""
        model, guard = self.handle(), self.guard
        if options.get("isolate"):
            _plugins.refuse_to_fork(options, "isolate")
        with Files() as files:
            if mode != self.info.usual_mode or not AFFECTS_GUARD.isdisjoint(given):
                options = dict(options)
                add_guards(options, self.info, files)
                guard = guard_key(options, mode, files)
            session = self.sharing.take(_session_key(guard, mode, options))
            if not session.handle:
                progress = session.watch.progress
                settings = self._settings(options, guard != self.guard)
                campaign = settings.campaign(progress, progress)

                def make() -> _c.Owned:
                    made = call(_c.lib.session_protected, model, mode_number(mode), campaign)
                    return _c.Owned(made, _c.lib.session_free, model, session.watch, settings)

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
        """Without `show`, the work is short and is done on this thread, unless it may call a user's function:
        ctypes would swallow a Ctrl-C that met such a call on the main thread."""
        if show is None and not Binding.alive:
            return self.sharing.in_turn(work, alone, watch)
        try:
            with self.sharing.calling_back():
                return watched(
                    lambda: self.sharing.in_turn(work, alone, watch), watch, show or Display(False)
                )
        except Error as error:
            if (cause := Binding.cause_of(error)) is None:
                raise
        raise cause
