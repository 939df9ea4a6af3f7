"""A user's own guard, as the library's unflip_guard."""

import ctypes
import enum
import threading
from collections.abc import Callable

import numpy as np

from unflip import _c_plugins
from unflip._callback import Binding, Callback, SiteName
from unflip._records import Floats, sizes
from unflip._sharing import Sharing


class Answer(enum.Enum):
    RECOMPUTE = _c_plugins.RECOMPUTE
    REFUSE = _c_plugins.REFUSE


RECOMPUTE, REFUSE = Answer.RECOMPUTE, Answer.REFUSE
BUILT_IN = ("none", "finite", "twice", "ranger", "clamp", "drop", "range", "repair")


class Guard(Callback):
    """A protection of your own, for `protect=` and for harden's `method=`.

    `function(site, values)` gets a GuardedSite and one input's tensor there, as a float32 array that it may
    change in place. It returns nothing, True for an alarm, RECOMPUTE or REFUSE. What it does must depend on
    its arguments alone, since a campaign leaves out the calls that would repeat the fault-free run's.

    A store is resumed only by a guard of the same `name` and `version`."""

    def _default_name(self) -> str:
        name = super()._default_name()
        return f"own_{name}" if name.lower() in BUILT_IN else name


class GuardedSite(SiteName):
    first_token: int  # a decoder shows each step's tokens, and this is the position of the first
    attempt: int  # 0, and one more after each RECOMPUTE
    previous: Floats | None  # the last attempt's values


class GuardBinding(Binding):
    def __init__(self, given: Guard, sharing: Callable[[], Sharing]) -> None:
        super().__init__(given, sharing)
        check = _c_plugins.Check(self._callback(failed=_c_plugins.STOP))
        self.plugin.guards = ctypes.pointer(_c_plugins.Guard(**self._description(), check=check))
        self.plugin.guard_count = 1
        self._previous: dict[int, Floats] = {}  # by thread

    def _call(self, view: _c_plugins.View) -> int:
        site, thread = GuardedSite.of(view), threading.get_ident()
        site.first_token, site.attempt = view.first_token, view.attempt
        previous = self._previous.pop(thread, None)
        site.previous = previous if view.attempt else None
        values: Floats = np.empty(sizes(view.shape), np.float32)  # a copy, which the function may keep
        address, size = values.ctypes.data, values.nbytes
        ctypes.memmove(address, view.values, size)
        answer = self.given.function(site, values.view())  # a view cannot be resized
        ctypes.memmove(view.values, address, size)
        if answer is RECOMPUTE:
            self._previous[thread] = values
        if isinstance(answer, Answer):
            return answer.value
        if answer is None or isinstance(answer, bool | np.bool_):
            return _c_plugins.ALARM if answer else _c_plugins.PASS
        raise TypeError(
            "a guard changes the values in place, and returns nothing, True, False, unflip.RECOMPUTE or "
            f"unflip.REFUSE; this one returned {type(answer).__name__}"
        )
