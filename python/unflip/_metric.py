"""A user's own metric, as callbacks of a campaign."""

import threading
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unflip import _c
from unflip._c import Mode
from unflip._errors import UsageError
from unflip._options import (
    c_text,
    mode_number,
    spell,
    whole,
)
from unflip._records import Floats, Info, output
from unflip._sharing import Sharing


@dataclass(frozen=True)
class Metric:
    """Scores a campaign in place of a task.

    `observe(row, output)` gets a row's number in the data and the model's output for it. Alone, it returns
    from 0 (the worst) to 1 (the best), and the score is the mean. With `score(rows, values)` it returns any
    `width` numbers, and `score` turns those of all rows into one from 0 to 1. An output that is bad or not
    finite is not observed: it counts as 0, or its values are NaN.

    A store is resumed only by a metric of the same name and `version`."""

    observe: Callable[[int, Any], ArrayLike]
    score: Callable[[NDArray[np.intp], Floats], float] | None = None
    _: KW_ONLY
    width: int = 1
    mode: Mode | None = None
    name: str | None = None
    version: str | None = None


class Callbacks:
    """Lets one thread at a time into the metric, and keeps its first exception for the campaign's caller."""

    def __init__(self, given: Metric | Callable[[int, Any], float], info: Info, sharing: Sharing) -> None:
        metric = self._metric = given if isinstance(given, Metric) else Metric(given)
        if not callable(metric.observe):
            raise TypeError("metric: expected a function; the built-in metrics are chosen with task=")
        self._info, self._sharing, self._mode = info, sharing, metric.mode or info.usual_mode
        self._lock = threading.Lock()
        self.error: BaseException | None = None

    def structure(self) -> _c.Metric:
        metric = self._metric
        name = metric.name or getattr(metric.score or metric.observe, "__name__", "<")
        structure = _c.Metric(
            name=c_text("name", "metric" if "<" in name and not metric.name else name),
            version=None if metric.version is None else c_text("version", spell("version", metric.version)),
            mode=mode_number(self._mode),
            width=whole("width", metric.width),
        )
        structure.observe = _c.Observe(self._serialized(self._observe))
        if metric.score:
            structure.score = _c.Score(self._serialized(self._score))
        return structure

    def _serialized(self, function: Callable[..., None]) -> Callable[..., bool]:
        def callback(context: object, *arguments: Any) -> bool:
            with self._lock, self._sharing.calling_back():
                try:
                    if self.error is None:
                        function(*arguments)
                except BaseException as error:
                    self.error = error
                return self.error is None

        return callback

    def _output(self, result: _c.Result) -> Any:
        found = output(result, self._mode, self._info)
        if self._mode != "classify" or result.finite or isinstance(found, dict) or found.logits.ndim > 1:
            return found
        # Under non_finite="argmax", such logits have a class too.
        label = self._info.labels[result.label]
        return replace(found, label=label, index=result.label, probability=result.probability)

    def _observe(self, row: int, results: Any, count: int, values: Any) -> None:
        outputs = [self._output(results[i]) for i in range(count)]
        seen = self._metric.observe(row, np.stack(outputs) if count > 1 else outputs[0])
        numbers = np.asarray(seen).ravel()
        if numbers.dtype.kind not in "biuf" or len(numbers) != self._metric.width:
            raise UsageError(
                f"the metric gave {seen!r} for row {row}, and not {self._metric.width} number(s)"
            )
        for i, number in enumerate(numbers.tolist()):
            values[i] = number

    def _score(self, rows: Any, values: Any, count: int, score: Any) -> None:
        assert self._metric.score
        shape = (count, self._metric.width) if self._metric.width > 1 else (count,)
        numbers = np.ctypeslib.as_array(rows, (count,)).astype(np.intp)
        score[0] = float(self._metric.score(numbers, np.ctypeslib.as_array(values, shape).copy()))
