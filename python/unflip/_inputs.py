"""Whatever a call is given, as batches of the library's inputs."""

import ctypes
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from unflip import _c
from unflip._data import Files, in_memory, is_image, is_table, pixels
from unflip._errors import FormatError, UsageError, call
from unflip._options import c_text, fill, is_path, whole
from unflip._records import Info

# Enough to keep every thread busy, while memory stays flat.
BATCH_TEXTS = 4096
BATCH_IMAGES = max(64, 8 * (os.cpu_count() or 1))


def is_single(inputs: object, info: Info) -> bool:
    if isinstance(inputs, str):
        return not (info.takes_images and os.path.isdir(inputs))
    return info.takes_images and is_image(inputs)


def utf8(text: object, number: int) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"input {number}: expected a text or a pair of texts, not {type(text).__name__}")
    if "\0" in text:
        raise FormatError(f"input {number}: the text holds a NUL character")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise FormatError(f"input {number}: {error}") from None


def guess_tokens(text: bytes) -> int:
    return 4 + len(text) // 3


def _set(slot: _c.Input, item: Any, number: int, images: bool) -> None:
    if not images and isinstance(item, tuple | list) and len(item) == 2:
        slot.text, slot.second_text = utf8(item[0], number), utf8(item[1], number)
    elif not images:
        slot.text = utf8(item, number)
    elif is_path(item):
        slot.image_path = c_text(f"input {number}", os.fsdecode(item))
    elif is_image(item):
        array = pixels(item, f"input {number}")
        slot.pixels = array.tobytes()
        slot.height, slot.width, _ = array.shape
    else:
        raise TypeError(
            f"input {number}: expected a path, a PIL image or an array, not {type(item).__name__}"
        )


class Batches:
    """`total` is 0 where the number of inputs is not known beforehand."""

    def __init__(self, inputs: Any, options: dict[str, Any], info: Info, files: Files) -> None:
        self._images, self._max_tokens = info.takes_images, max(info.max_tokens, 128)
        self._size = BATCH_IMAGES if self._images else BATCH_TEXTS
        self._prefix = c_text("prefix", options["prefix"]) if "prefix" in options else None
        self._read: _c.Owned | None = None
        limit = whole("limit", options["limit"]) if "limit" in options else None
        if is_single(inputs, info):
            inputs = [inputs]
        self.total = len(inputs) if isinstance(inputs, Sized) else 0
        tabular = is_path(inputs) or is_table(inputs)
        if not tabular:
            if isinstance(inputs, bytes) or not isinstance(inputs, Iterable):
                raise TypeError(
                    f"expected inputs, a path, a frame or a data set, not {type(inputs).__name__}"
                )
            rest = itertools.islice(inputs, limit)
            first = list(itertools.islice(rest, 1))
            inputs = self._items = itertools.chain(first, rest)
            tabular = bool(first) and isinstance(first[0], Mapping)
        if tabular:
            self._read_table(inputs, options, info, files)
        elif "columns" in options:
            raise UsageError("columns: these inputs are not a table")
        self.total = min(self.total, limit or self.total)

    def _read_table(self, inputs: Any, options: dict[str, Any], info: Info, files: Files) -> None:
        source = options | {"inputs": inputs if (table := in_memory(inputs)) is None else table}
        files.add_data("inputs", source, info)
        if table is not None and not os.path.getsize(source["inputs"]):
            self._items, self.total = itertools.chain(), 0
            return
        given = fill(_c.Campaign(), {"data": source["inputs"], "columns": source.get("columns")})
        read = call(_c.lib.inputs_read, given.data, given.columns, self._images, options.get("limit", 0))
        self._read, self.total = _c.Owned(read, _c.lib.inputs_free), read.contents.count

    def most_tokens(self, batch: Any) -> int:
        """About how many, for telling a short call from a long one."""
        if self._images or len(batch) > 64:
            return len(batch) * self._max_tokens
        return sum(guess_tokens(b"".join((s.prompt or b"", s.text, s.second_text or b""))) for s in batch)

    def __iter__(self) -> Iterator[Any]:
        """Gives one batch at least, so that a mode is refused with no inputs too."""
        for first in itertools.count(0, self._size):
            batch = self._batch(first)
            if first and not batch:
                return
            for slot in batch if self._prefix is not None else ():
                slot.prompt = self._prefix
            yield batch
            if len(batch) < self._size:
                return

    def _batch(self, first: int) -> Any:
        if self._read:
            items = self._read._as_parameter_.contents.items
            batch = (_c.Input * min(self._size, self.total - first))()
            if batch:
                ctypes.memmove(batch, ctypes.addressof(items[first]), ctypes.sizeof(batch))
            return batch
        items = list(itertools.islice(self._items, self._size))
        batch = (_c.Input * len(items))()
        for number, item in enumerate(items):
            _set(batch[number], item, first + number, self._images)
        return batch
