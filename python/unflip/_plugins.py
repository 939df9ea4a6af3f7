"""Guards, fault models and plugins among a call's options, and their way into the library's."""

import ctypes
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from unflip import _c, _c_plugins
from unflip._callback import Binding
from unflip._errors import UnsupportedError, call
from unflip._fault_model import FaultModel, FaultModelBinding
from unflip._guard import Guard, GuardBinding
from unflip._options import Settings, c_text, spell
from unflip._reports import Plan
from unflip._sharing import Sharing


class GuardPlan(Plan):
    """A plan that places a Python guard, and brings it along."""

    def __init__(self, text: str, guard: Guard) -> None:
        super().__init__(text)
        self.guard = guard


class PluginFaults(NamedTuple):
    """Stands in `faults` for the fault model of a plugin's file."""

    path: str


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | Plan) else [given]


def _open_files(options: Mapping[str, Any]) -> dict[str, _c_plugins.Plugin]:
    paths = spell("plugin", options["plugin"]).split(",") if "plugin" in options else []
    return {
        path: _c_plugins.Plugin.from_address(call(_c.lib.plugin_open, c_text("plugin", path.strip())))
        for path in paths
    }


def _named(given: Any) -> Any:
    if isinstance(given, Iterable) and any(isinstance(one, Guard) for one in given):
        return list(map(_named, given))
    return given.name if isinstance(given, Guard) else given


def bind(options: dict[str, Any], sharing: Callable[[], Sharing]) -> None:
    """Puts each Guard's name in its place, and its binding in "guards"; and a FaultModel's in "faults"."""
    given = [one for name in ("protect", "method", "plugin") for one in as_list(options.get(name))]
    guards = [one for one in given if isinstance(one, Guard)]
    guards += [one.guard for one in given if isinstance(one, GuardPlan)]
    for name in options.keys() & {"protect", "method"}:
        options[name] = _named(options[name])
    if files := [one for one in as_list(options.pop("plugin", ())) if not isinstance(one, Guard)]:
        options["plugin"] = files
    if guards:
        options["guards"] = [GuardBinding(guard, sharing) for guard in dict.fromkeys(guards)]
    if isinstance(faults := options.get("faults", True), FaultModel):
        options["faults"] = FaultModelBinding(faults, sharing)
    for path, plugin in _open_files(options).items():
        if plugin.fault_model and faults is True:
            options["faults"] = PluginFaults(path)


def has_guards(options: Mapping[str, Any]) -> bool:
    return "guards" in options or any(plugin.guard_count for plugin in _open_files(options).values())


def is_drawn(faults: object) -> bool:
    """Whether the value of `faults` is no list."""
    return faults is True or isinstance(faults, FaultModelBinding | PluginFaults)


def bindings_of(options: Mapping[str, Any]) -> list[Binding]:
    faults = options.get("faults")
    return [*options.get("guards", ()), *([faults] if isinstance(faults, Binding) else ())]


def refuse_to_fork(options: Mapping[str, Any], feature: str) -> None:
    """A forked process may find the interpreter's lock held for ever."""
    if bindings_of(options):
        raise UnsupportedError(f"{feature} runs in other processes, which cannot call Python; use a plugin")


class BoundSettings(Settings):
    """Settings with the Python functions among the options. They live as long as this does."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        faults = options.get("faults")
        plain = {**options, "faults": None if is_drawn(faults) else faults}
        if isinstance(faults, PluginFaults):
            plain.setdefault("plugin", faults.path)
        super().__init__(plain)
        self._bindings = bindings_of(options)
        for binding in self._bindings:
            call(_c.lib.options_add_plugin, self, ctypes.addressof(binding.plugin))
