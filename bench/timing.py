"""Contenders in processes of their own, timed by the rule in src/cli/bench.c."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

TURNS = 3
TURN_SECONDS = 0.15
SETTLE_SECONDS = 0.06  # the last contender's threads spin for a while before they sleep

Job = Callable[[], Any]  # one pass over some inputs, which returns their outputs

_job: list[Job] = []


def _prepare(make: Callable[..., Job], *args: Any) -> None:
    _job.clear()
    _job.append(make(*args))


def _take_turn() -> tuple[float, Any]:
    time.sleep(SETTLE_SECONDS)
    passes: list[float] = []
    while sum(passes) < TURN_SECONDS:
        start = time.perf_counter()
        outputs = _job[0]()
        passes.append(time.perf_counter() - start)
    return min(passes), outputs


class Contenders:
    """A process for each name, started on first use and kept, so that each imports its library once."""

    def __init__(self) -> None:
        self._processes: dict[str, ProcessPoolExecutor] = {}

    def race(
        self, jobs: dict[str, tuple[Any, ...]], turns: int = TURNS
    ) -> dict[str, tuple[float, Any] | Exception]:
        """Each job is a function that makes a Job, and its arguments. Gives each name's fastest pass
        and its outputs, or what went wrong."""
        results: dict[str, tuple[float, Any] | Exception] = {}
        for turn in range(turns):
            for name, job in jobs.items():
                before = results.get(name, (float("inf"), None))
                if isinstance(before, Exception):
                    continue
                try:
                    if turn == 0:
                        self._process(name).submit(_prepare, *job).result()
                    seconds, outputs = self._process(name).submit(_take_turn).result()
                    results[name] = min(seconds, before[0]), outputs
                except Exception as error:  # one broken peer must not cost the whole table
                    results[name] = error
                    self._processes.pop(name).shutdown()
        return results

    def _process(self, name: str) -> ProcessPoolExecutor:
        if name not in self._processes:
            self._processes[name] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self._processes[name]

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].shutdown()
