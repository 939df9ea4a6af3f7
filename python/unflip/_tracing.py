"""Looks inside one run: a site's values, its weights, and how far a fault spreads."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from unflip import _c, _records
from unflip._arrays import holds_arrays
from unflip._c import Mode
from unflip._campaign import check_outputs, settings_of
from unflip._data import Files
from unflip._engine import Engine
from unflip._errors import UsageError, call
from unflip._inputs import Batches
from unflip._options import GUARDING, INJECTING, RUN_KEYWORDS, Settings, c_text, injects, mode_number
from unflip._records import Floats
from unflip._reports import Trace
from unflip._waiting import Display

Value = TypeVar("Value")
JUDGING = frozenset({"judge", "tolerance"})


def _as_list(faults: Any) -> Any:
    """One fault, as a log has it, is a list of one. Any other dictionary holds keywords."""
    return [faults] if isinstance(faults, Mapping) and "index" in faults else faults


def _for_input_0(faults: Any) -> Any:
    """Rows of a log name their input among many. Those of one input are meant for this one."""
    if not isinstance(faults, list | tuple) or not all(isinstance(row, Mapping) for row in faults):
        return faults
    if len({row["input"] for row in faults if "input" in row}) > 1:
        raise UsageError("faults: the list strikes several inputs, and there is only one here")
    return [row if row.get("target") in ("weights", "guard") else {**row, "input": 0} for row in faults]


def _with_one_input(
    engine: Engine,
    one: Any,
    mode: Mode,
    given: Mapping[str, Any],
    work: Callable[[Any, Any, Settings | None], Value],
    described: Mapping[str, Any],
) -> Value:
    """Calls `work` with a session, the input, and any faults' settings, which `described` joins."""
    given = dict(given)
    if "faults" in given:
        given["faults"] = _for_input_0(_as_list(given["faults"]))
    struck = injects(engine.options(given, RUN_KEYWORDS))
    if struck and set(GUARDING).isdisjoint({*engine.defaults, *given}):
        given["protect"] = "none"
    options = engine.options(given, RUN_KEYWORDS)
    if options.get("log_faults") is True:
        raise UsageError('log_faults: give a path here, or take the faults from a trace\'s "faults"')
    with Files() as files, Display(False) as display:
        batches = Batches(one if holds_arrays(one, engine.info) else [one], mode, options, engine, files)
        if batches.total > 1:
            raise UsageError(f"a site is read for one input, and these arrays hold {batches.total}")
        wanted = {name: options[name] for name in (*INJECTING, "seed") if name in options}
        if isinstance(options.get("protect"), str):
            wanted["protect"] = options["protect"]
        settings = settings_of({**wanted, **described}, files) if struck else None
        if settings and "log_faults" in options:
            check_outputs(settings.campaign(), options.get("protect"), options.get("calibrate"), one)
        batch = next(iter(batches))
        with engine.session(mode, options, given, display) as session:
            # Other sessions would meet a weight fault too.
            return engine.in_turn(
                lambda: work(session.handle, batch, settings), session.watch, display, struck
            )


def _copy(tensor: _c.Tensor) -> Floats:
    return _records.floats(tensor.values, *_records.sizes(tensor.shape))


def read_site(engine: Engine, one: Any, site: str, mode: Mode, given: Mapping[str, Any]) -> Floats:
    name, number, tensor = c_text("site", site), mode_number(mode), _c.Tensor()

    def read(session: Any, batch: Any, settings: Settings | None) -> Floats:
        call(_c.lib.read_faulty_site, session, number, batch, settings and settings.faults(), name, tensor)
        return _copy(tensor)

    return _with_one_input(engine, one, mode, given, read, {})


def read_weights(engine: Engine, name: str) -> Floats:
    wanted, tensor = c_text("name", name), _c.Tensor()
    options = engine.options({}, RUN_KEYWORDS)
    with Display(False) as display, engine.session(engine.info.usual_mode, options, (), display) as session:
        engine.in_turn(
            lambda: call(_c.lib.read_weights, session.handle, wanted, tensor), session.watch, display
        )
        return _copy(tensor)


def trace(engine: Engine, name: str, one: Any, faults: Any, mode: Mode, given: Mapping[str, Any]) -> Trace:
    if faults is None or faults is False:
        raise UsageError("faults: a trace needs some")
    number = mode_number(mode)

    def follow(session: Any, batch: Any, settings: Settings | None) -> str:
        assert settings
        return _c.take_text(call(_c.lib.trace, session, number, batch, 0, settings.campaign()))

    running = {key: value for key, value in given.items() if key not in JUDGING}
    described = {key: given[key] for key in JUDGING & given.keys()} | {"model_name": name}
    if faults is not True or not injects(engine.options(running, RUN_KEYWORDS)):
        running["faults"] = faults
    return Trace(_with_one_input(engine, one, mode, running, follow, described))
