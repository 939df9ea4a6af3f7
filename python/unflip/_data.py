"""Data in memory goes to the library as temporary files, so that one reader finds columns and mistakes."""

import csv
import hashlib
import itertools
import json
import math
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Set
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import numpy as np

from unflip._arrays import holds_arrays, named_arrays
from unflip._chat import ChatTemplate, is_chat, is_message
from unflip._errors import Error, UsageError
from unflip._options import (
    is_path,
    name_keywords,
    spell,
)
from unflip._records import Info

TEST_SPLITS = ("test", "validation", "dev")
BEIR = ("corpus", "queries", "qrels")
QRELS_COLUMNS = ("query-id", "corpus-id", "score")
LABELLED_TASKS = ("sts", "pairs", "classification", "images")
PAIR_COLUMNS: dict[str | None, list[str]] = {
    "translation": ["source", "target"],
    "reranking": ["query", "document"],
}
QUESTION_COLUMNS: dict[tuple[str | None, int], list[str]] = {
    ("choice", 3): ["question", "choices", "label"],
    ("qa", 2): ["question", "answers"],
    ("qa", 3): ["question", "context", "answers"],
}
NO_CHATS = (
    "this is a chat, which only a language model takes, as a list of messages; "
    'columns="content" reads each message as a text of its own'
)


def is_a(value: object, module: str, *names: str) -> bool:
    """isinstance without an import: a module that is not loaded has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in names))


def is_dataset(data: object) -> bool:
    return is_a(data, "datasets", "Dataset", "IterableDataset")


def is_table(data: object) -> bool:
    return isinstance(data, Mapping) or is_a(data, "pandas", "DataFrame") or is_dataset(data)


def is_image(value: object) -> bool:
    """A PIL image, or an array of [height, width, 3]."""
    return is_a(value, "PIL.Image", "Image") or (isinstance(value, np.ndarray) and value.ndim == 3)


def pixels(image: Any, place: str) -> Any:
    array = image if isinstance(image, np.ndarray) else np.asarray(image.convert("RGB"))
    if array.dtype != np.uint8 or array.shape[2] != 3 or not array.size:
        raise UsageError(
            f"{place}: an image is uint8 of [height, width, 3], not {array.dtype} of {array.shape}"
        )
    return array


def column_name(name: object) -> str:
    """To the library, a bare number is a place in a file without a header."""
    return f"column {name}" if str(name).isdigit() else str(name)


def in_memory(data: Any) -> Any:
    """The data, or None if the library reads it from its path."""
    if not is_path(data):
        return data
    if not os.fsdecode(data).lower().endswith(".parquet"):
        return None
    import datasets
    import pyarrow.parquet

    return datasets.Dataset(pyarrow.parquet.read_table(data))


def _rows(data: Any, name: str, class_names: bool) -> Iterable[Any]:
    if is_a(data, "pandas", "DataFrame"):
        if not data.columns.is_unique:
            raise UsageError(f"{name}: two columns have one name")
        return (dict(zip(data.columns, row, strict=True)) for row in data.itertuples(False, None))
    if is_dataset(data):
        return _dataset_rows(data, class_names)
    if isinstance(data, Mapping):
        if any(isinstance(c, str) or is_table(c) or not hasattr(c, "__len__") for c in data.values()):
            raise UsageError(
                f"{name}: a dictionary holds columns, or splits named {', '.join(TEST_SPLITS)} or train"
            )
        if len(set(map(len, data.values()))) > 1:
            raise UsageError(f"{name}: the columns differ in length")
        return (dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True))
    if isinstance(data, str | bytes | Set) or not isinstance(data, Iterable):
        raise TypeError(f"{name}: expected a list, a frame or a data set, not {type(data).__name__}")
    return data


def _dataset_rows(data: Any, class_names: bool) -> Iterator[dict[str, Any]]:
    classes = {}
    for column, feature in (data.features or {}).items():
        if is_a(feature, "datasets", "Image"):
            data = data.cast_column(column, type(feature)(decode=False))
        elif class_names and is_a(feature, "datasets", "ClassLabel"):
            classes[column] = dict(enumerate(feature.names))
    for row in data:
        yield row | {key: names.get(int(row[key]), row[key]) for key, names in classes.items() if key in row}


def _name_cells(row: Any, task: str | None, images: bool, place: str) -> Mapping[Any, Any]:
    """A row that is a text, an image or a tuple gets the usual names of its task's columns."""
    if is_chat(row):
        raise UsageError(f"{place}: {NO_CHATS}")
    if isinstance(row, Mapping):
        return row
    cells = list(row) if isinstance(row, tuple | list | np.ndarray) and not is_image(row) else [row]
    if names := QUESTION_COLUMNS.get((task, len(cells))):
        return dict(zip(names, cells, strict=True))
    labelled = len(cells) > 1 and (
        images or task in LABELLED_TASKS or len(cells) > 2 or not isinstance(cells[1], str)
    )
    texts = len(cells) - labelled
    if not 1 <= texts <= 2 - images:
        raise UsageError(f"{place}: a row cannot have {len(cells)} items")
    pair = PAIR_COLUMNS.get(task, ["sentence1", "sentence2"])
    names = ["image"] if images else ["text"] if texts == 1 else pair
    return dict(zip([*names, "label"], cells, strict=False))


class _ChatRows:
    """Renders the chats of a campaign's rows: a row that is a chat, or a chat in one of its cells."""

    def __init__(self, template: ChatTemplate, reply: bool) -> None:
        self._template, self._reply = template, reply
        self.are_chats: bool | None = None

    def render(self, row: Any, place: str) -> Any:
        row = {"prompt": row} if is_chat(row) else row
        cells = row.values() if isinstance(row, Mapping) else row if isinstance(row, tuple | list) else ()
        has_chat = any(map(is_chat, cells))
        if self.are_chats not in (None, has_chat):
            raise UsageError(f"{place}: chats and plain texts cannot be mixed")
        self.are_chats = has_chat
        if not has_chat:
            return row
        texts = [self._template.render(c, self._reply, place) if is_chat(c) else c for c in cells]
        if not isinstance(row, Mapping):
            return texts
        named = dict(zip(row, texts, strict=True))
        return {"prompt": named["messages"]} | named if "messages" in named else named


def _unless_message(row: Any, place: str) -> Any:
    if is_message(row):
        raise UsageError(f"{place}: {NO_CHATS}")
    return row


def _as_row(place: re.Match[str]) -> str:
    """Lines count from 1, and rows from 0."""
    return f"{place[1]}, row {int(place[2]) - 1 - place[1].endswith('.tsv')}"


class Files:
    """A call's temporary files. Errors that pass through it are reworded to name the call's arguments."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self._names: dict[str, str] = {}
        self._images = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Error):
            error.args = (name_keywords(self.rename(str(error))),)
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def path(self, file: str, name: str | None = None) -> Path:
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="unflip-data-"))
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        if name:
            self._names[str(path)] = name
        return path

    def rename(self, text: str) -> str:
        if self.folder:
            text = re.sub(re.escape(str(self.folder)) + r"/images/(\d+)\.image", r"image \1", text)
        for path, name in sorted(self._names.items(), reverse=True):  # a file before its folder
            text = re.sub(f"({re.escape(path)}):(\\d+)", _as_row, text)
            text = text.replace(path + "/", "").replace(path, name)
        return text

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self.folder.rglob("*.*")) if self.folder else ():
            digest.update(path.read_bytes().replace(os.fsencode(self.folder or ""), b""))
        return digest.hexdigest()

    def write_rows(self, path: Path, rows: Iterable[Any], images: bool = False) -> Path:
        with path.open("w", encoding="ascii") as file:
            file.writelines(json.dumps(self._as_json(row, images)) + "\n" for row in rows)
        return path

    def _as_json(self, value: Any, images: bool) -> Any:
        """What JSON cannot hold becomes null, which the library refuses if it needs that column."""
        if is_path(value):  # the library looks for an image beside the list that names it
            return os.path.abspath(value) if images and os.path.isfile(value) else os.fsdecode(value)
        if isinstance(value, float | Decimal):
            return float(value) if math.isfinite(value) else None
        if isinstance(value, int):
            return value if abs(value) < 2**63 else str(value)
        if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:  # as `datasets` keeps an image
            return self._as_json(value["bytes"] or value["path"], images)
        if isinstance(value, Mapping):
            return {column_name(key): self._as_json(item, images) for key, item in value.items()}
        if isinstance(value, bytes) or is_image(value):
            return self._write_image(value) if images else None
        if isinstance(value, list | tuple):
            return [self._as_json(item, images) for item in value]
        return self._as_json(value.tolist(), images) if hasattr(value, "tolist") else None

    def _write_image(self, image: Any) -> str:
        number = next(self._images)
        path = self.path(f"images/{number}.image")
        if isinstance(image, bytes):
            path.write_bytes(image)
        else:
            import PIL.Image

            PIL.Image.fromarray(pixels(image, f"image {number}")).save(path, "PNG", compress_level=1)
        return str(path)

    def _write_qrels(self, name: str, table: Any) -> None:
        label = f"{name}['qrels']"
        with self.path(f"{name}/qrels/test.tsv", label).open("w", encoding="utf-8", newline="") as file:
            writer = None
            for row in _rows(table, label, False):
                cells = row if isinstance(row, Mapping) else dict(zip(QRELS_COLUMNS, row, strict=True))
                if not writer:
                    writer = csv.DictWriter(file, list(cells), delimiter="\t")
                    writer.writeheader()
                writer.writerow(cells)

    def _add_arrays(self, name: str, data: Any, options: dict[str, Any], info: Info) -> bool:
        """False if the data is not arrays, or a test set and a training set of them."""
        splits = data if isinstance(data, Mapping) and data.keys() == {"test", "train"} else {"test": data}
        if not holds_arrays(splits["test"], info):
            return False
        for split, arrays in splits.items():
            with zipfile.ZipFile(self.path(f"{name}/{split}.npz", name), "w") as archive:
                for key, array in named_arrays(arrays, info).items():  # np.savez cannot take every name
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                        np.lib.format.write_array(entry, array, allow_pickle=False)
        options[name] = self.path(
            f"{name}/{'train' if name == 'calibrate' and 'train' in splits else 'test'}.npz"
        )
        return True

    def add_data(
        self, name: str, options: dict[str, Any], info: Info, template: ChatTemplate | None = None
    ) -> None:
        """Turns options[name] into a path, and fits the names of its columns to that file. With a template,
        a language model's data may hold chats."""
        data = in_memory(options.get(name))
        if data is None:
            return
        if self._add_arrays(name, data, options, info):
            return
        is_main = name != "calibrate"
        task, limit = (options.get("task"), options.get("limit")) if is_main else (None, None)
        columns = "columns" if is_main else "calibrate_columns"
        if columns in options:
            options[columns] = [column_name(c.strip()) for c in spell(columns, options[columns]).split(",")]
        # A data set numbers its classes in its own way, so a head with names is matched by name.
        by_head = task == "images" or (task == "classification" and "embed" not in info.can)
        class_names = by_head and not all(label.startswith("LABEL_") for label in info.labels)

        chats = _ChatRows(template, task != "perplexity") if template and "score" in info.can else None
        if task == "choice":
            limit = None  # the whole table shows whether its answers count from 0 or from 1

        def write(file: str, split: Any, label: str, most: int | None = None) -> Path:
            rows = enumerate(itertools.islice(_rows(split, label, class_names), most))
            if columns not in options and not is_table(split):
                rows = ((i, _unless_message(row, f"{label}, row {i}")) for i, row in rows)  # type: ignore[assignment]
            if chats:
                rows = ((i, chats.render(row, f"{label}, row {i}")) for i, row in rows)  # type: ignore[assignment]
            named = (_name_cells(row, task, info.takes_images, f"{label}, row {i}") for i, row in rows)
            return self.write_rows(self.path(f"{name}/{file}", label), named, info.takes_images)

        folder = self.path(name, name)
        splits = data if isinstance(data, Mapping) else {}
        if all(part in splits for part in BEIR):
            for part in BEIR[:2]:
                write(f"{part}.jsonl", splits[part], f"{name}[{part!r}]")
            self._write_qrels(name, splits["qrels"])
            options[name] = folder
        elif test := next((split for split in (*TEST_SPLITS, "train") if split in splits), None):
            if test == "train" and is_main:
                raise UsageError(
                    f"{name}: there is no split named {' or '.join(TEST_SPLITS)}; give the split itself"
                )
            test = "train" if not is_main and "train" in splits else test
            options[name] = write("test.jsonl", splits[test], f"{name}[{test!r}]", limit)
        else:
            options[name] = write("test.jsonl", data, name, limit)
        if chats and chats.are_chats:
            if "prefix" in options:
                raise UsageError("prefix: a chat's template decides how it begins; use a system message")
            options["bare"] = True
        if task == "classification" and not by_head:
            if "train" not in splits:
                raise UsageError(
                    f"{name}: classification fits a classifier; give {{'train': ..., 'test': ...}}"
                )
            write("train.jsonl", splits["train"], f"{name}['train']")
        elif task == "retrieval" and options[name] != folder:
            raise UsageError(f"{name}: retrieval needs a dictionary of {', '.join(BEIR)}")
