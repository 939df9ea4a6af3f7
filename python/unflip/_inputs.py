"""Whatever a call is given, as batches of the library's inputs."""

import ctypes
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from typing import Any

from unflip import _c
from unflip._arrays import cut_into_inputs, holds_arrays, named_arrays
from unflip._c import Mode
from unflip._chat import Rendered, is_chat
from unflip._choice import has_choices
from unflip._data import NO_CHATS, Files, in_memory, is_image, is_table, pixels
from unflip._engine import Engine
from unflip._errors import FormatError, UsageError, call
from unflip._options import (
    Settings,
    c_text,
    is_path,
    whole,
)
from unflip._records import Info

# Enough to keep every thread busy, while memory stays flat.
BATCH_TEXTS = 4096
BATCH_IMAGES = max(64, 8 * (os.cpu_count() or 1))
PAIR_KEYS = (("text", "text_pair"), ("question", "context"))  # as transformers' pipelines take a pair


def named_pair(item: Any, info: Info) -> tuple[str, str] | None:
    """The two texts of a dictionary that names a pair for a model's head."""
    for first, second in PAIR_KEYS if info.head and isinstance(item, Mapping) else ():
        if isinstance(item.get(first), str) and isinstance(item.get(second), str):
            return item[first], item[second]
    return None


def is_single(inputs: object, info: Info, options: Mapping[str, Any]) -> bool:
    """Whether this is one input, and not a collection. With `columns`, dictionaries are a table's rows."""
    if holds_arrays(inputs, info) or not (info.takes_texts or info.takes_images):
        return False
    if isinstance(inputs, str) and info.takes_images and inputs.lower().endswith((".npy", ".npz")):
        return False
    if isinstance(inputs, str):
        return not (info.takes_images and os.path.isdir(inputs))
    if info.takes_images:
        return is_image(inputs)
    if info.head in ("values", "answer") and isinstance(inputs, tuple) and len(inputs) == 2:
        return all(isinstance(text, str) for text in inputs)  # a query and its passage
    if has_choices(inputs) and "score" in info.can:
        return True
    return "columns" not in options and (is_chat(inputs) or named_pair(inputs, info) is not None)


def is_table_row(item: object, info: Info, options: Mapping[str, Any]) -> bool:
    return isinstance(item, Mapping) and ("columns" in options or named_pair(item, info) is None)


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


def _set_image(slot: _c.Input, item: Any, number: int) -> None:
    if is_path(item):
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

    def __init__(
        self, inputs: Any, mode: Mode, options: dict[str, Any], engine: Engine, files: Files
    ) -> None:
        info = self._info = engine.info
        self._mode, self._chat_template = mode, engine.chat_template
        self._images, self._max_tokens = not info.takes_texts, max(info.max_tokens, 128)
        self._size = BATCH_IMAGES if self._images else BATCH_TEXTS
        self._prefix = c_text("prefix", options["prefix"]) if "prefix" in options else None
        self._read: _c.Owned | _c.Borrowed | None = None
        limit = whole("limit", options["limit"]) if "limit" in options else None
        if holds_arrays(inputs, info):
            self._read = cut_into_inputs(named_arrays(inputs, info), engine.handle())
            self.total = min(self._read._as_parameter_.contents.count, limit or sys.maxsize)
            return
        if is_single(inputs, info, options):
            inputs = [inputs]
        self.total = len(inputs) if isinstance(inputs, Sized) else 0
        tabular = is_path(inputs) or is_table(inputs)
        if not tabular:
            if isinstance(inputs, bytes | Set) or not isinstance(inputs, Iterable):
                raise TypeError(
                    f"expected a list of inputs, a path, a frame or a data set, not {type(inputs).__name__}"
                )
            rest = itertools.islice(inputs, limit)
            first = list(itertools.islice(rest, 1))
            inputs = self._items = itertools.chain(first, rest)
            tabular = bool(first) and is_table_row(first[0], info, options)
        if tabular:
            self._read_table(inputs, options, engine, files)
        elif "columns" in options:
            raise UsageError("columns: these inputs are not a table")
        self.total = min(self.total, limit or self.total)

    def _read_table(self, inputs: Any, options: dict[str, Any], engine: Engine, files: Files) -> None:
        source = options | {"inputs": inputs if (table := in_memory(inputs)) is None else table}
        files.add_data("inputs", source, engine.info)
        if table is not None and not os.path.getsize(source["inputs"]):
            self._items, self.total = itertools.chain(), 0
            return
        reading = {name: source.get(name) for name in ("columns", "quoting", "limit")}
        campaign = Settings(reading | {"data": source["inputs"]}).campaign()
        read = call(_c.lib.inputs_read_for, engine.handle(), campaign)
        self._read, self.total = _c.Owned(read, _c.lib.inputs_free), read.contents.count

    @property
    def stacked(self) -> bool:
        """Whether arrays were cut along an axis that the model's inputs lack."""
        return bool(self._read and self._read._as_parameter_.contents.stacked)

    def most_tokens(self, batch: Any) -> int:
        """About how many, for telling a short call from a long one."""
        if self._images or len(batch) > 64 or any(s.array_count or s.choice_count for s in batch):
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
            (_set_image if self._images else self._set_text)(batch[number], item, first + number)
        return batch

    def _set_text(self, slot: _c.Input, item: Any, number: int) -> None:
        if self._mode == "score" and has_choices(item):
            item, choices = item[0], [utf8(choice, number) for choice in item[1]]
            if not choices:
                raise UsageError(f"input {number}: there are no choices")
            slot.choices, slot.choice_count = _c.texts(choices), len(choices)
        if is_chat(item):
            item = self._render(item, self._mode == "write" or slot.choice_count > 0, f"input {number}")
        if isinstance(item, Rendered):
            slot.text, slot.prompt, slot.bare = utf8(item, number), b"", True
        elif pair := named_pair(item, self._info) or (
            isinstance(item, tuple | list) and len(item) == 2 and item
        ):
            if self._mode in ("write", "score"):
                raise UsageError(
                    f"input {number}: the model continues one text, and this is a pair; "
                    'a chat is a list of {"role": ..., "content": ...}'
                )
            slot.text, slot.second_text = utf8(pair[0], number), utf8(pair[1], number)
        else:
            slot.text = utf8(item, number)

    def _render(self, chat: Any, reply: bool, place: str) -> str:
        if self._mode not in ("write", "score"):
            raise UsageError(f"{place}: {NO_CHATS}")
        if self._prefix:
            raise UsageError("prefix: a chat's template decides how it begins; use a system message")
        return self._chat_template.render(chat, reply, place)
