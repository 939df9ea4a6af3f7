"""What a user's guard and fault model share: how they are described, and how the library calls them."""

import threading
import traceback
import weakref
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from unflip import _c, _c_plugins
from unflip._errors import Error
from unflip._options import Names, c_text, spell
from unflip._sharing import Sharing

USAGE_ERROR = 6  # unflip_status
MOST_CAUSE_CHARACTERS = 160  # so that the library's message holds all of it


@dataclass(frozen=True, eq=False)
class Callback:
    function: Callable[..., Any]
    _: KW_ONLY
    sites: Names | None = None
    name: str | None = None
    version: str | int | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"{type(self).__name__}: expected a function, not {type(self.function).__name__}")
        if self.sites is not None:
            object.__setattr__(self, "sites", spell("sites", self.sites))
        if self.name is None:
            object.__setattr__(self, "name", self._default_name())

    def _default_name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__)).strip("<>")


class SiteName(str):
    """A site's name, with more about the site as attributes."""

    name: str
    role: str
    layer: int | None
    dtype: str

    @classmethod
    def of(cls, given: _c_plugins.View | _c_plugins.Draw) -> Self:
        site = cls(name := given.site.decode(errors="replace"))
        site.name, site.role, site.dtype = name, given.role.decode(errors="replace"), given.type.decode()
        site.layer = None if given.layer < 0 else given.layer
        return site


class Binding:
    """A function as a plugin. It lets in one thread at a time, and keeps the first exception."""

    alive: "weakref.WeakSet[Binding]" = weakref.WeakSet()
    _alive_lock = threading.RLock()

    def __init__(self, given: Callback, sharing: Callable[[], Sharing]) -> None:
        self.given, self.plugin = given, _c_plugins.Plugin(abi=_c_plugins.ABI)
        self._sharing, self._lock = sharing, threading.Lock()
        self._error: BaseException | None = None
        self._cause = ""
        with self._alive_lock:
            self.alive.add(self)

    def _description(self) -> dict[str, bytes]:
        given = {name: getattr(self.given, name) for name in ("name", "version", "sites")}
        return {name: c_text(name, spell(name, value)) for name, value in given.items() if value is not None}

    def _callback(self, failed: int) -> Callable[[object, Any, Any], int]:
        own = weakref.proxy(self)  # a cycle would keep the binding alive after its call

        def callback(context: object, request: Any, error: Any) -> int:
            with own._lock, own._sharing().calling_back():
                try:
                    return int(own._call(request.contents))
                except BaseException as raised:
                    own._keep(raised, error.contents)
                    return failed

        return callback

    def _call(self, request: Any) -> int:
        raise NotImplementedError

    def _keep(self, raised: BaseException, error: _c.Error) -> None:
        if self._error is None:
            line = "".join(traceback.format_exception_only(raised)).strip()[:MOST_CAUSE_CHARACTERS]
            self._error, self._cause = raised, "".join(c if c.isprintable() else " " for c in line)
        error.code, error.message = USAGE_ERROR, self._cause.encode()

    @classmethod
    def cause_of(cls, error: Error) -> BaseException | None:
        """The exception that made the library fail with this error, with a note of where."""
        with cls._alive_lock:
            bindings = list(cls.alive)
        for binding in bindings:
            if (raised := binding._error) is not None and binding._cause in str(error):
                binding._error = None
                raised.add_note("unflip: " + str(error).partition(binding._cause)[0].rstrip(": "))
                return raised
        return None
