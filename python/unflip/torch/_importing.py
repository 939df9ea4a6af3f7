"""Model.from_torch: exports a module, opens the file, and checks that the two agree."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from unflip._errors import Error, UnsupportedError
from unflip._model import Model
from unflip._options import FileName
from unflip.torch._export import TOLERANCE, Source, Tensors, difference, is_tokens

Opened = TypeVar("Opened", bound=Model)


def _check(model: Model, source: Source, inputs: Tensors) -> None:
    expected, ours = source(inputs), model.forward(inputs, protect="none", faults=None, progress=False)
    for name, theirs in expected.items():
        error = difference(ours[name] if len(expected) > 1 else ours, theirs)
        if error <= TOLERANCE:
            continue
        is_random = difference(source(inputs)[name], theirs) > TOLERANCE
        raise UnsupportedError(
            f'{source.name} and its export differ on the example: "{name}" by {error:.3g} of its size. '
            + (
                "The module gives another result each time: turn off its randomness and its state."
                if is_random
                else "The module may do work that the exporter does not see, as in NumPy."
            )
        )


def _export_and_check(source: Source, inputs: Tensors, path: Path, free_length: bool, threads: Any) -> None:
    """In fp32 and unprotected, whatever the caller asks of the model later."""
    source.export(inputs, path, free_length)
    with Model(path, threads=threads, protect="none") as model:
        _check(model, source, inputs)
        if free_length:
            _check(
                model, source, {n: t[:, : len(t[0]) // 2] if is_tokens(t) else t for n, t in inputs.items()}
            )


def _write(source: Source, path: Path, threads: Any) -> None:
    inputs = source.batch_of_one() or source.example
    if any(map(is_tokens, inputs.values())):
        try:
            return _export_and_check(source, inputs, path, True, threads)
        except (Error, RuntimeError, ValueError, IndexError):
            pass  # the module works at the example's length only
    _export_and_check(source, inputs, path, False, threads)


def _remove(folder: Path, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)


def from_torch(
    kind: Callable[..., Opened], module: Any, example: Any, save: FileName | None, options: dict[str, Any]
) -> Opened:
    source = Source(module, example)
    folder = Path(tempfile.mkdtemp(prefix="unflip-export-"))
    cleanup = weakref.finalize(source, _remove, folder, os.getpid())
    path = folder / (Path(save).name if save else "model.onnx")
    try:
        _write(source, path, options.get("threads"))
        for file in folder.iterdir() if save else ():
            shutil.copyfile(file, Path(save or "").with_name(file.name))
        model = kind(save or path, **options)
    except BaseException as error:
        cleanup()
        if isinstance(error, Error):
            error.args = (str(error).replace(str(path), source.name),)
        raise
    if save:
        cleanup()
    else:
        model.name = f"<{source.name}>"
    model._source = source
    return model
