"""The same faults in unflip and in transformers, and whether they do the same harm."""

import contextlib
import ctypes
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from unflip import _c
from unflip._arrays import holds_arrays, inputs_of
from unflip._c import Mode
from unflip._data import Files, is_table
from unflip._errors import FaultError, FormatError, UnsupportedError, UsageError, call
from unflip._inputs import Batches, is_single, is_table_row, named_pair
from unflip._model import Model
from unflip._options import (
    INJECTING,
    RUN_KEYWORDS,
    Data,
    FileName,
    Settings,
    is_path,
    mode_number,
)
from unflip._records import Prediction
from unflip._waiting import Display
from unflip.torch._bits import Fault, bits_of
from unflip.torch._faults import strike
from unflip.torch._guard import guard, plan_file
from unflip.torch._reference import OwnReference, Reference, search_options

NEW_TOKENS = 128  # where no length is given, since the two engines' defaults differ


class Outcome(NamedTuple):
    """A run, against the same engine's clean one."""

    verdict: Literal["harmless", "harmful", "detected"]
    finite: bool
    distance: float  # from the clean output, by the judge's measure
    output: Any


@dataclass(frozen=True)
class Comparison:
    input: int
    faults: list[Fault]  # those that landed in unflip, as its log has them
    unflip: Outcome
    torch: Outcome

    @property
    def agrees(self) -> bool:
        return self.unflip.verdict == self.torch.verdict

    def _shared(self, values: set[Any]) -> Any:
        return values.pop() if len(values) == 1 else None

    @property
    def bit(self) -> int | None:
        """None where the faults strike several."""
        bit: int | None = self._shared({bit for fault in self.faults for bit in bits_of(fault)})
        return bit

    @property
    def site(self) -> str | None:
        site: str | None = self._shared({fault["site"] for fault in self.faults})
        return site


@dataclass(frozen=True)
class Agreement:
    """A run is one input in one trial. `skipped` counts, by reason, the runs that could not be compared."""

    runs: list[Comparison] = field(repr=False)
    skipped: Counter[str]

    @property
    def rate(self) -> float:
        return sum(run.agrees for run in self.runs) / len(self.runs) if self.runs else float("nan")

    @property
    def differences(self) -> list[Comparison]:
        return [run for run in self.runs if not run.agrees]

    def to_pandas(self) -> Any:
        """A row for each run."""
        import pandas

        return pandas.DataFrame(
            {
                "input": run.input,
                "site": run.site,
                "bit": run.bit,
                "faults": len(run.faults),
                "agrees": run.agrees,
            }
            | {
                f"{side}_{key}": getattr(getattr(run, side), key)
                for side in ("unflip", "torch")
                for key in Outcome._fields[:-1]
            }
            for run in self.runs
        )

    def __str__(self) -> str:
        groups: dict[Any, list[Comparison]] = defaultdict(list)
        for run in sorted(self.runs, key=lambda run: (run.bit is None, run.bit)):
            groups["several" if run.bit is None else run.bit].append(run)
        lines = ["    bit    runs   agree   harmful in: unflip    torch"]
        for bit, runs in [*groups.items(), ("all", self.runs)]:
            ours, theirs = (
                sum(getattr(r, side).verdict == "harmful" for r in runs) for side in ("unflip", "torch")
            )
            lines.append(f"{bit:>7} {len(runs):7} {sum(run.agrees for run in runs):7} {ours:20} {theirs:8}")
        return "\n".join([*lines, *(f"{count} not compared: {why}" for why, count in self.skipped.items())])


def _as_result(output: Any) -> _c.Result:
    """An output of either engine; None stands for one that is not finite."""
    if isinstance(output, Mapping):
        output = np.concatenate([array.ravel() for array in output.values()])
    if isinstance(output, np.ndarray):
        values = np.ctypeslib.as_ctypes(output.astype(np.float32).ravel())
        vector = ctypes.cast(values, ctypes.c_void_p)  # the result keeps it alive
        return _c.Result(vector=vector, width=len(values), finite=bool(np.isfinite(output).all()))
    if isinstance(output, str):
        return _c.Result(text=output.encode(), finite=True)
    return _c.Result(loss=output[0], tokens=output[1], finite=True) if output else _c.Result()


class _Judge:
    """The library's own rule, for both engines."""

    def __init__(self, model: Model, mode: Mode, judge: str | None, tolerance: float | None) -> None:
        self._model, self._mode = model._engine.handle(), mode_number(mode)
        self._rule = Settings({"judge": judge, "tolerance": tolerance}).campaign()

    def __call__(self, given: _c.Input, clean: Any, output: Any, refused: bool) -> Outcome:
        clean, output = (x.logits if isinstance(x, Prediction) else x for x in (clean, output))
        results, harm = (_as_result(clean), _as_result(output)), _c.Harm()
        call(_c.lib.judge_output, self._model, self._mode, self._rule, given, *results, harm)
        finite = all(result.finite for result in results)
        if refused:
            return Outcome("detected", finite, harm.distance, output)
        return Outcome("harmful" if harm.harmful else "harmless", finite, harm.distance, output)


def _read_list(path: FileName) -> Iterator[Fault]:
    data = Path(path).read_bytes()
    for number, line in enumerate(data.decode(json.detect_encoding(data), "replace").split("\n"), 1):
        try:
            yield from [json.loads(line)] if line.strip() else []
        except ValueError as error:
            raise FormatError(f"{os.fspath(path)}:{number}: {error}") from None


def _trials(faults: FileName | Iterable[Fault]) -> list[list[Fault]]:
    """A scan's log holds many cells, and each cell many trials."""
    trials: dict[str, list[Fault]] = defaultdict(list)
    for number, fault in enumerate(_read_list(faults) if isinstance(faults, str | os.PathLike) else faults):
        if not isinstance(fault, Mapping):
            raise FormatError(f"faults: row {number} is not a JSON object")
        row = {key: value for key, value in fault.items() if key not in ("cell", "trial")}
        trials[json.dumps([fault.get("cell"), fault.get("trial", 0)], default=int)].append(row)
    return list(trials.values())


def _items(model: Model, mode: Mode, inputs: Data, options: dict[str, Any], files: Files) -> list[Any]:
    """Files and tables go through the library's reader, which numbers their inputs."""
    if holds_arrays(inputs, model.info):
        return [
            _item_of(slot) for batch in Batches(inputs, mode, options, model._engine, files) for slot in batch
        ]
    if is_single(inputs, model.info, options):
        return [inputs]
    if not (is_path(inputs) or is_table(inputs)):
        inputs = list(inputs)[: options.get("limit")]  # type: ignore[arg-type]
        if not inputs or not is_table_row(inputs[0], model.info, options):
            return inputs
    batches = Batches(inputs, mode, options, model._engine, files)
    return [_item_of(slot) for batch in batches for slot in batch]


def _item_of(slot: _c.Input) -> Any:
    if slot.array_count:
        return inputs_of(slot)
    first = os.fsdecode(slot.image_path or slot.text)
    return first if slot.second_text is None else (first, os.fsdecode(slot.second_text))


class _Replay:
    def __init__(self, model: Model, mode: Mode, items: list[Any], judge: _Judge, options: Any) -> None:
        self.model, self.mode, self.items, self.judge, self.options = model, mode, items, judge, options
        self.reference = OwnReference(model) if model._source else Reference(model, mode, options)
        self.clean: dict[int, tuple[Any, Any]] = {}
        self.result = Agreement([], Counter())

    def _inputs_of(self, trial: list[Fault]) -> list[int]:
        if not all(isinstance(fault.get("input"), int) for fault in trial):  # weights, which all inputs meet
            return list(range(len(self.items)))
        named = {fault["input"] for fault in trial}
        if beyond := [number for number in named if not 0 <= number < len(self.items)]:
            raise UsageError(f"faults: input {min(beyond)} is struck, but there are {len(self.items)} inputs")
        return sorted(named)

    def run_clean(self, trials: list[list[Fault]]) -> None:
        numbers = sorted({number for trial in trials for number in self._inputs_of(trial)})
        ours = self.model.run(
            [self.items[n] for n in numbers], self.mode, **self.options | {"protect": "none"}
        )
        for number, output in zip(numbers, ours.outputs, strict=True):
            self.clean[number] = output, self.reference(self.items[number])

    def compare(self, trial: list[Fault]) -> None:
        numbers = self._inputs_of(trial)
        places = {number: place for place, number in enumerate(numbers)}
        rows = [{**f, "input": places.get(f["input"], f["input"])} if "input" in f else f for f in trial]
        options = self.options | {"faults": rows, "log_faults": True}
        ours = self.model.run([self.items[number] for number in numbers], self.mode, **options)
        landed: dict[int | None, list[Fault]] = defaultdict(list)
        for fault in ours.faults or ():
            landed[fault.get("input")].append(
                fault | {"input": numbers[fault["input"]]} if "input" in fault else fault
            )
        for place, number in enumerate(numbers):
            faults, clean = landed[None] + landed[place], self.clean[number]
            try:
                theirs = self._in_torch(number, faults)
            except UnsupportedError as reason:
                self.result.skipped[str(reason)] += 1
                continue
            sides = (ours.outputs[place], bool(ours.bad[place])), theirs
            given = self._c_input(self.items[number])
            outcomes = (self.judge(given, c, *side) for c, side in zip(clean, sides, strict=True))
            self.result.runs.append(Comparison(number, faults, *outcomes))

    def _c_input(self, item: Any) -> Any:
        """A head that labels tokens is judged on the text's own tokens."""
        if self.model.info.takes_images and self.model.info.head != "arrays":
            return _c.Input()
        with Files() as files:
            prefix = {} if self.options["prefix"] is None else {"prefix": self.options["prefix"]}
            batches = Batches([item], self.mode, prefix, self.model._engine, files)
            batch = next(iter(batches))
            return _c.Borrowed(ctypes.pointer(batch[0]), batch, batches)

    def _in_torch(self, number: int, faults: list[Fault]) -> tuple[Any, bool]:
        if not faults:
            raise UnsupportedError("no fault landed in unflip")
        with strike(self.reference.module, faults, own_names=bool(self.model._source)) as struck:
            try:
                result = self.reference(self.items[number]), False
            except FaultError:
                result = None, True
        # Of several, a later one may be missed because an earlier one has changed the text.
        if len(struck) < (1 if self.mode == "write" else len(faults)):
            raise UnsupportedError("a fault did not land in PyTorch")
        return result


def replay(
    model: Model,
    inputs: Data,
    faults: FileName | Iterable[Fault],
    *,
    mode: Mode | None = None,
    judge: str | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Agreement:
    """Runs a fault list, or a campaign's log, in unflip and in PyTorch: on the module of
    Model.from_torch, or on the same checkpoint in transformers or timm.

    The options are Model.run's. Both are unprotected, unless `protect` is a plan."""
    if model.info.dtype != "f32":
        raise UnsupportedError(f"the model is in {model.info.dtype}; faults are replayed in f32")
    if drawn := INJECTING.intersection(options):
        raise UsageError(f"{min(drawn)}: replay takes a list of faults; scan(log_faults=True) draws one")
    plan, mode = options.get("protect") or "none", mode or model.info.usual_mode
    if model.info.outputs and not model._source:
        raise UnsupportedError("an ONNX file has no module in PyTorch; open the module with Model.from_torch")
    if model.info.head == "boxes":
        raise UnsupportedError(
            "a detector's checkpoint is not replayed; open its module with Model.from_torch"
        )
    given: dict[str, Any] = model._engine.options(options | {"faults": None}, RUN_KEYWORDS)
    run: dict[str, Any] = {"prefix": given.get("prefix")} | search_options(model, mode, given)
    if mode == "write" and not run.get("max_length"):
        run["max_new_tokens"] = run.get("max_new_tokens") or NEW_TOKENS
    run |= dict.fromkeys(["faults", "calibrate", "guard_sites", "columns", "quoting", "limit"]) | {
        "progress": False
    }
    is_csv = isinstance(faults, str | os.PathLike) and Path(faults).suffix.lower() in (".csv", ".tsv")
    trials = [] if is_csv else _trials(faults)
    with Files() as files, Display(given.get("progress")) as display, contextlib.ExitStack() as guarded:
        run["protect"] = plan if plan == "none" else plan_file(plan, files)
        model.run([], mode, **run)  # refuses a wrong mode or plan, before transformers is loaded
        items = [named_pair(item, model.info) or item for item in _items(model, mode, inputs, given, files)]
        if is_csv:  # the library finds the modules that it names
            data = inputs if holds_arrays(inputs, model.info) else items[:1]
            brief = {
                "progress": False,
                "prefix": run["prefix"],
                "max_new_tokens": 1 if mode == "write" else None,
            }
            listed = model.eval(data, faults=faults, log_faults=True, limit=1, protect="none", **brief)
            trials = _trials(listed.faults or ())
        both = _Replay(model, mode, items, _Judge(model, mode, judge, tolerance), run)
        both.run_clean(trials)
        if plan != "none":
            guarded.enter_context(guard(both.reference.module, run["protect"], model))
        for done, trial in enumerate(trials):
            display("trials", done, len(trials))
            both.compare(trial)
    return both.result
