"""A tiny BERT and its data, the same bit for bit on every machine, and ways to watch a scan of them."""

import json
import sqlite3
import subprocess
import time
import zlib
from contextlib import closing, contextmanager

import numpy as np
import pytest
from safetensors.numpy import save_file

VOCABULARY = """a the cosmic ray bit flips memory cell satellite orbit model answer sum check fails holds
quiet storm over under small large wrong right slowly twice"""
WORDS = VOCABULARY.split()
WIDTH, INNER, LAYERS, HEADS, POSITIONS = 32, 64, 2, 2, 64

# uf_run, in src/campaign/outcome.h
RUN = np.dtype(
    [("input", "<u4"), ("distance", "<f4"), ("margin", "<f4"), ("faults", "<u4"), ("guard_faults", "<u4")]
    + [("missed", "<u2"), ("steps", "<u2"), ("flags", "u1"), ("bit", "u1"), ("stratum", "u1"), ("_", "u1")]
)


def write_model(folder, seed=0, width=WIDTH, inner=INNER):
    random = np.random.RandomState(seed)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tensors = {}

    def draw(*shape):  # whole numbers over a power of two, which owe nothing to a maths library
        return (random.randint(-256, 257, shape, dtype=np.int32) / 1024).astype(np.float32)

    def add(name, *shape):
        tensors[f"{name}.weight"] = draw(*shape) + np.float32(len(shape) == 1)
        tensors[f"{name}.bias"] = draw(shape[0]) / np.float32(8)

    for name, rows in [("word", len(vocabulary)), ("position", POSITIONS), ("token_type", 2)]:
        tensors[f"embeddings.{name}_embeddings.weight"] = draw(rows, width)
    add("embeddings.LayerNorm", width)
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        for name in ["self.query", "self.key", "self.value", "output.dense"]:
            add(f"{layer}.attention.{name}", width, width)
        add(f"{layer}.attention.output.LayerNorm", width)
        add(f"{layer}.intermediate.dense", inner, width)
        add(f"{layer}.output.dense", width, inner)
        add(f"{layer}.output.LayerNorm", width)
    config = {
        "model_type": "bert",
        "architectures": ["BertModel"],
        "vocab_size": len(vocabulary),
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
    }
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    return folder


def write_lines(path, rows):
    path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))
    return path


def write_study(folder):
    """model, other (another model), pairs.jsonl (for sts) and texts.txt."""
    random = np.random.RandomState(1)

    def words(count):
        return [WORDS[i] for i in random.randint(len(WORDS), size=count, dtype=np.int32)]

    pairs = []
    for i in range(400):
        first, changed = words(6 + i % 7), i % 6
        second = words(changed) + first[changed:]
        pairs.append({"sentence1": " ".join(first), "sentence2": " ".join(second), "score": 5 - changed})
    write_lines(folder / "pairs.jsonl", pairs)
    write_lines(folder / "texts.txt", [" ".join(words(4 + i % 9)) for i in range(60)])
    write_model(folder / "model")
    write_model(folder / "other", seed=1)
    return folder


def query(store, sql, *values):
    with closing(sqlite3.connect(store)) as db:
        return db.execute(sql, values).fetchall()


def stored_runs(store, cell):
    """By (trial, input). A run may be stored more than once."""
    pieces = query(store, "SELECT trial, runs FROM pieces WHERE cell = ?", cell)
    return {(trial, int(run["input"])): run for trial, blob in pieces for run in np.frombuffer(blob, RUN)}


def stored_rows(store):
    assert query(store, "PRAGMA integrity_check") == [("ok",)]
    return query(store, "SELECT total(rows) FROM pieces")[0][0]


@contextmanager
def started(command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(list(map(str, command)), **pipes, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def await_commit(process, store, commits=2):
    """Until the file has grown so many times: in a new one, first by its settings and then by runs."""
    size = store.stat().st_size if store.exists() else 0
    while commits and process.poll() is None:
        time.sleep(0.02)
        before, size = size, store.stat().st_size if store.exists() else 0
        commits -= size > before


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def results(unflip, study):
    """Runs a command line in the study's folder, and returns its JSON."""
    return lambda line, *more: json.loads(unflip(*line.split(), *more, "--json", cwd=study).stdout)


def sign(store):
    """Gives the rows of an edited campaign file their checksums, as docs/campaigns.md defines them."""

    def as_bytes(value):
        if isinstance(value, int):
            return value.to_bytes(8, "little", signed=True)
        return value.encode() if isinstance(value, str) else value

    with closing(sqlite3.connect(store)) as db, db:
        db.create_function("crc32", -1, lambda *values: zlib.crc32(b"".join(map(as_bytes, values))))
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            *columns, last = (
                name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])
            )
            if last == "checksum":
                db.execute(f"UPDATE {table} SET checksum = crc32({', '.join(columns)})")
