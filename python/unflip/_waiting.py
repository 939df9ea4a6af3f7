"""Long calls run on a thread of their own, while the caller's shows progress and handles Ctrl-C."""

import datetime
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Self, TypeAlias, TypeVar

from unflip import _c
from unflip._errors import call
from unflip._options import (
    Listener,
)

Value = TypeVar("Value")
Show: TypeAlias = Callable[[str, int, int], None]
POLL_SECONDS = 0.1
NOTE = "note: "  # UNFLIP_NOTE


class Watch(_c.Owned):
    """Lets this thread follow and stop a call that another one makes."""

    def __init__(self) -> None:
        super().__init__(call(_c.lib.watch_new), _c.lib.watch_free)
        self.progress: _c.Progress = _c.lib.watch_progress(self)
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True
        _c.lib.watch_stop(self)


class Display:
    """Passes progress to a callback. Without one, it redraws a line on a terminal or in a notebook, and adds
    a line to a log every 30 seconds."""

    def __init__(self, listener: Listener | None) -> None:
        self._listener = listener
        self._shown = time.monotonic()
        self._stage = ("", 0, 0.0)  # its name, and how much was done when it was first seen
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            print("\r" + " " * self._width, end="\r", file=sys.stderr, flush=True)

    def __call__(self, what: str, done: int, total: int) -> None:
        if what.startswith(NOTE):
            warnings.warn(what.removeprefix(NOTE), stacklevel=2)
        elif callable(self._listener):
            self._listener(what, done, total)
        elif self._listener is not False and sys.stderr:
            self._draw(what, done, total)

    def _draw(self, what: str, done: int, total: int) -> None:
        now = time.monotonic()
        if what != self._stage[0] or done < self._stage[1]:
            self._stage = what, done, now
        live = self._listener or sys.stderr.isatty() or "ipykernel" in sys.modules
        if now - self._shown < (0.5 if live else 30):
            return
        line = f"{what}: {done:,}" + (f" of {total:,}" if total else "")
        if total >= done > self._stage[1]:
            left = (total - done) * (now - self._stage[2]) / (done - self._stage[1])
            line += f", {datetime.timedelta(seconds=round(left))} left"
        print(f"\r{line:{self._width}}" if live else f"{line}\n", end="", file=sys.stderr, flush=True)
        self._shown, self._width = now, len(line) if live else 0


def watched(work: Callable[[], Value], watch: Watch, show: Show) -> Value:
    """An exception from Ctrl-C or from `show` stops the work, and is raised once that has ended."""
    values: list[Value] = []
    errors: list[BaseException] = []
    ended, working = threading.Event(), threading.Lock()

    def run() -> None:
        with working:
            try:
                if not watch.stopped:
                    values.append(work())
            except BaseException as error:
                errors.append(error)
        ended.set()

    try:
        threading.Thread(target=run, name="unflip", daemon=True).start()
        while not ended.wait(POLL_SECONDS):
            if (stage := _c.lib.watch_take(watch)).what:
                show(stage.what.decode(errors="replace"), stage.done, stage.total)
    except BaseException:
        _stop(watch, working)
        errors.clear()
        raise
    last = _c.lib.watch_take(watch).what.decode(errors="replace")
    if errors:
        raise errors.pop()
    if last.startswith(NOTE):
        show(last, 0, 0)
    return values.pop()


def _stop(watch: Watch, working: threading.Lock) -> None:
    """Waits through any further Ctrl-C, since the library is still using the caller's memory and files."""
    while True:
        try:
            watch.stop()
            with working:
                return
        except KeyboardInterrupt:
            continue
