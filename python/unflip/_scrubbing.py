"""Each model under `repair` has a thread that scrubs it. It stops for a fork, which would copy its locks."""

import os
import threading
import weakref

from unflip import _c
from unflip._errors import Error, call, warn

_models: weakref.WeakSet[_c.Owned] = weakref.WeakSet()
_lock = threading.RLock()


def start(model: _c.Owned) -> None:
    with _lock:
        _models.add(model)
        try:
            call(_c.lib.model_start_scrubbing, model, 0)
        except Error as error:
            warn(f"{error}; call scrub() from time to time")


def _before_fork() -> None:
    _lock.acquire()
    for model in _models:
        _c.lib.model_stop_scrubbing(model)


def _in_parent() -> None:
    try:
        for model in list(_models):
            start(model)
    finally:
        _lock.release()


def _in_child() -> None:
    """A model is scrubbed again once the child uses it."""
    _models.clear()
    _lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
