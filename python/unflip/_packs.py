"""Packs: a model and its protection in one file that mends itself."""

import ctypes
import os
from dataclasses import dataclass
from typing import Any

from unflip import _c
from unflip._errors import call
from unflip._options import FileName, c_text
from unflip._records import record


@dataclass(frozen=True)
class PackInfo:
    """`sha256` is the undamaged file's. `damaged_bits` counts those that were wrong and could be mended."""

    sha256: str
    bytes: int
    weight_bytes: int
    damaged_bits: int


def _text(name: str, value: FileName | None) -> bytes | None:
    return None if value is None else c_text(name, os.fsdecode(value))


def _described(function: Any, *arguments: Any) -> PackInfo:
    info = _c.PackInfo()
    call(function, *arguments, info)
    return record(PackInfo, info)


def write(model: _c.Owned, path: FileName) -> PackInfo:
    return _described(_c.lib.pack, model, _text("path", path))


def verify_pack(path: FileName, *, sha256: str | None = None) -> PackInfo:
    """Checks every byte. Raises FormatError if the pack cannot be mended, or has another SHA-256."""
    return _described(_c.lib.pack_verify, _text("path", path), _text("sha256", sha256))


def mend_pack(path: FileName, output: FileName | None = None, *, sha256: str | None = None) -> PackInfo:
    """Writes the mended pack to `output`, or else over the damaged one."""
    return _described(_c.lib.pack_mend, _text("path", path), _text("output", output), _text("sha256", sha256))


def carried_file(model: _c.Owned, name: str) -> bytes | None:
    """One of the checkpoint's files of settings, if the model's pack has it."""
    start, size = ctypes.c_void_p(), ctypes.c_size_t()
    call(_c.lib.pack_file, model, name.encode(), start, size)
    return None if start.value is None else ctypes.string_at(start, size.value)
