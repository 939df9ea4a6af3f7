"""How Python's threads share a model. Each call has a session, and one that damages weights runs alone."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from unflip import _c
from unflip._errors import Cancelled, UsageError
from unflip._waiting import POLL_SECONDS, Watch

Value = TypeVar("Value")
MOST_IDLE_SESSIONS = 16


class Session:
    """The library's session is made on first use, since that may take a calibration."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.watch = Watch()
        self.handle: _c.Owned | None = None


class Sharing:
    """A pool of idle sessions, and a first-come queue of the calls that use the model."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._turns: dict[
            object, bool
        ] = {}  # for each waiting or running call, in order: whether it runs alone
        self._idle: list[Session] = []
        self._most_idle = MOST_IDLE_SESSIONS
        self._thread = threading.local()

    def after_fork(self) -> "Sharing":
        if any(self._turns.values()):
            raise UsageError(
                "this process was forked while the model's weights were being struck; open it again"
            )
        return Sharing()

    def take(self, key: Hashable) -> Session:
        with self._lock:
            for i in reversed(range(len(self._idle))):
                if self._idle[i].key == key:
                    return self._idle.pop(i)
        return Session(key)

    def give_back(self, session: Session) -> None:
        with self._lock:
            self._idle.append(session)
            del self._idle[: max(0, len(self._idle) - self._most_idle)]

    def close(self) -> None:
        with self._lock:
            self._most_idle = 0
            self._idle.clear()

    def in_turn(self, work: Callable[[], Value], alone: bool, watch: Watch) -> Value:
        turn = object()
        try:
            with self._lock:
                self._turns[turn] = alone
                while not self._may_go(turn):
                    if watch.stopped:
                        raise Cancelled("stopped")
                    self._changed.wait(POLL_SECONDS)
            return work()
        finally:
            with self._lock:
                self._turns.pop(turn, None)
                if self._turns:
                    self._changed.notify_all()

    def _may_go(self, turn: object) -> bool:
        for earlier, alone in self._turns.items():
            if earlier is turn:
                break
            if alone or self._turns[turn]:
                return False
        return True

    @contextmanager
    def calling_back(self) -> Iterator[None]:
        self._thread.called_back = True
        try:
            yield
        finally:
            self._thread.called_back = False

    def check_caller(self) -> None:
        if getattr(self._thread, "called_back", False):
            raise UsageError(
                "a callback cannot use the model that is calling it; open a second Model for that"
            )
