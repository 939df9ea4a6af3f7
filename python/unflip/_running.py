"""Runs inputs through a session, batch by batch, with the faults that were asked for."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from unflip import _c, _records
from unflip._arrays import join_outputs
from unflip._c import Mode
from unflip._campaign import check_outputs, read_log, settings_of
from unflip._choice import choice_of
from unflip._data import Files
from unflip._engine import Engine
from unflip._errors import Error, FaultError, call
from unflip._inputs import Batches, guess_tokens, utf8
from unflip._options import INJECTING, RUN_KEYWORDS, injects, mode_number
from unflip._records import Floats, Run
from unflip._sharing import Session
from unflip._waiting import Display

QUICK_WORK = 1e10  # tokens times weights: a fraction of a second, and not worth a thread to wait on


def run(engine: Engine, inputs: Any, mode: Mode, given: Mapping[str, Any], as_arrays: bool = False) -> Run:
    """With `as_arrays`, the outputs are those of Model.forward, unless one is bad."""
    options, injected = engine.options(given, RUN_KEYWORDS), _c.Injected()
    rejections: list[Error] = []
    if as_arrays and mode == "score":
        options["logits"] = True
    with Files() as files, Display(options.get("progress")) as display:
        batches = Batches(inputs, mode, options, engine, files)
        faults = {name: options[name] for name in (*INJECTING, "seed") if name in options}
        settings = settings_of(faults, files) if injects(options) else None
        if settings and "log_faults" in options:
            paths = inputs if isinstance(inputs, list | tuple) and engine.info.takes_images else [inputs]
            check_outputs(settings.campaign(), options.get("protect"), options.get("calibrate"), *paths)
        with engine.session(mode, options, given, display) as session:
            if settings:
                call(_c.lib.inject, session.handle, mode_number(mode), settings.faults())
            parts = list(
                _run_batches(engine, session, mode, batches, options, display, as_arrays, rejections)
            )
            if settings:
                call(_c.lib.inject_end, session.handle, injected)
        done = _records.join(parts, injected, read_log(options, files))
    if rejections:
        rejections[0].run = done
        raise rejections[0]
    if as_arrays and not done.bad.any():
        return dataclasses.replace(done, outputs=join_outputs(done.outputs, batches.stacked))
    return done


def embed_short(engine: Engine, inputs: Any) -> Floats | Run | None:
    """A fast path for a few short texts, where the overhead of `run` would show. Gives the embeddings; a Run
    if a result needs a warning or an error; or None if this path does not apply."""
    texts = [inputs] if isinstance(inputs, str) else inputs
    if not (
        engine.short_key and isinstance(texts, list) and len(texts) <= 16 and set(map(type, texts)) == {str}
    ):
        return None
    engine.handle()
    sharing, batch, tokens = engine.sharing, (_c.Input * len(texts))(), 0
    for i, text in enumerate(texts):
        slot, encoded = batch[i], utf8(text, i)
        slot.text, slot.prompt = encoded, engine.prefix
        tokens += guess_tokens(encoded)
    if (
        tokens * engine.info.weight_count >= QUICK_WORK
        or not (session := sharing.take(engine.short_key)).handle
    ):
        return None
    results = (_c.Result * len(texts))()
    if sharing.in_turn(lambda: _run_batch(session, "embed", batch, results), False, session.watch):
        return None
    outputs: Floats | Run = _records.embeddings(results, engine.info.embedding_width)
    for result in results:
        if result.bad or result.truncated or not result.finite:
            outputs = _records.join(
                [_records.part(batch, results, "embed", engine.info)], _c.Injected(), None
            )
    sharing.give_back(session)
    return outputs


def _run_batches(
    engine: Engine,
    session: Session,
    mode: Mode,
    batches: Batches,
    options: Mapping[str, Any],
    display: Display,
    as_arrays: bool,
    rejections: list[Error],
) -> Iterator[_records.Part]:
    # Other sessions would meet a weight fault too.
    alone = "target" in options or options.get("faults", True) is not True
    first = 0

    def show(what: str, done: int, total: int) -> None:
        display(what, first + done, batches.total)

    def counted_from_first(error: Error) -> Error:
        if first and not injects(options):  # an injection numbers the inputs of all batches
            error.args = (f"counting from input {first}: {error}",)
        return error

    for batch in batches:
        results = (_c.Result * len(batch))()
        work = functools.partial(_run_batch, session, mode, batch, results)
        quick = mode != "write" and batches.most_tokens(batch) * engine.info.weight_count < QUICK_WORK
        try:
            if rejection := engine.in_turn(work, session.watch, None if quick else show, alone):
                rejections.append(counted_from_first(rejection))
        except Error as error:
            counted_from_first(error)
            raise
        outputs, flags = _records.part(batch, results, mode, engine.info, as_arrays)
        for i, slot in enumerate(batch if mode == "score" else ()):
            if slot.choice_count:
                outputs[i] = choice_of(results[i])
        yield outputs, flags
        first += len(batch)
        with engine.sharing.calling_back():
            display("inputs", first, batches.total)


def _run_batch(session: Session, mode: Mode, batch: Any, results: Any) -> Error | None:
    """Bad results are flagged. Returns the error of the first input that could not be read."""
    if results:
        results[-1].label = -1  # overwritten once the library has filled in every result
    try:
        call(_c.lib.run, session.handle, mode_number(mode), batch, len(batch), results)
    except Error as error:
        if any(result.rejected for result in results):
            return error
        if not isinstance(error, FaultError) or results[-1].label == -1:
            raise
    return None
