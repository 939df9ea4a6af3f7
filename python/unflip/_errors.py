"""The library's errors as exceptions."""

import inspect
import os
import warnings
from collections.abc import Callable
from typing import Any

from unflip import _c
from unflip._records import Run


class Error(Exception):
    """The base of unflip's exceptions. Where only some inputs failed, `run` holds the others' results."""

    run: Run | None = None


class OutOfMemoryError(Error, MemoryError):
    pass


class FileError(Error, OSError):
    """A file or the network."""


class FormatError(Error, ValueError):
    """A damaged or malformed file or input."""


class UnsupportedError(Error, NotImplementedError):
    """Well formed, but not implemented."""


class LimitError(Error, ValueError):
    """Past a limit, which the message states."""


class UsageError(Error, ValueError):
    """A wrong argument."""


class FaultError(Error):
    """A fault was found and could not be repaired."""


class Cancelled(Error):
    """Gives way to the exception that stopped the call."""


class ResultWarning(UserWarning):
    """Texts were truncated, outputs were cut off, faults did not land, or results are not finite."""


# By unflip_status.
_KINDS = Error, OutOfMemoryError, FileError, FormatError, UnsupportedError, LimitError, UsageError, FaultError


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function whose last argument is its error."""
    error = _c.Error()
    if result := function(*arguments, error):
        return result
    raise (*_KINDS, Cancelled)[error.code](error.message.decode(errors="replace"))


def warn(message: str) -> None:
    """Points at the caller's line."""
    frame, level, package = inspect.currentframe(), 1, os.path.dirname(__file__) + os.sep
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ResultWarning, level)


def warn_of(inputs: int, truncated: int, missed: int) -> None:
    if truncated:
        warn(f"{truncated} of {inputs} texts were truncated to the model's limit")
    if missed:
        warn(f"{missed} of the faults did not land: the run never reached their input, token or beam")
