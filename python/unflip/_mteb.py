"""A Model as an encoder of the mteb package."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from mteb.models import ModelMeta
from mteb.models.abs_encoder import AbsEncoder, get_prompt_name
from mteb.models.model_meta import ScoringFunction

from unflip import _c, _running
from unflip._data import Files
from unflip._engine import Engine
from unflip._errors import FaultError, UnsupportedError, UsageError, warn, warn_of
from unflip._options import (
    DRAW_KEYWORDS,
    RUN_KEYWORDS,
    injects,
    is_path,
    spell,
)
from unflip._packs import carried_file
from unflip._records import Floats
from unflip._reports import stamp


def _config(engine: Engine) -> Any:
    path = engine.folder / "config_sentence_transformers.json"
    return json.loads(
        path.read_bytes() if path.exists() else carried_file(engine.handle(), path.name) or b"{}"
    )


def _revision(engine: Engine) -> str:
    """mteb keeps results by name and revision, so this covers all that bears on an embedding."""
    options = engine.options({}, RUN_KEYWORDS)
    drawn = {name: spell(name, options[name]) for name in sorted(DRAW_KEYWORDS & options.keys())}
    listed: Any = options.get("faults")
    if is_path(listed):
        listed = Path(listed).read_bytes()
    elif isinstance(listed, Iterable):
        with Files() as files:
            listed = files.write_rows(files.path("faults.jsonl"), listed).read_bytes()
    stamps = [stamp(path) for path in sorted(engine.folder.rglob("*")) or [engine.folder]]
    facts = _c.VERSION, stamps, engine.info.dtype, engine.guard, options.get("prefix"), drawn, listed
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def meta(engine: Engine, name: str) -> Any:
    info = engine.info
    return ModelMeta.create_empty(
        {
            "name": "unflip/" + os.path.basename(name.rstrip("/")),
            "revision": _revision(engine),
            "n_parameters": info.weight_count,
            "max_tokens": info.max_tokens,
            "embed_dim": info.embedding_width,
            "modalities": ["image" if info.takes_images else "text"],
            "similarity_fn_name": ScoringFunction(info.similarity or "cosine"),
        }
    )


class Similarity(AbsEncoder):  # type: ignore[misc]
    """mteb's own functions, chosen by the model's metadata."""

    def __init__(self, model_meta: Any) -> None:
        self.mteb_model_meta = model_meta

    def encode(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError


def encode(engine: Engine, batches: Any, given: dict[str, Any]) -> Floats:
    if own := given.keys() & RUN_KEYWORDS:
        raise UsageError(
            f"{min(own)}: give it to the Model, or mteb would keep these results as another run's"
        )
    if given.get("precision", "float32") != "float32":
        raise UnsupportedError("precision: embeddings are float32")
    defaults = engine.defaults
    options: dict[str, Any] = {"limit": None, "columns": None}
    prompts = _config(engine).get("prompts")
    if defaults.keys().isdisjoint({"prefix", "prompt"}) and (
        name := get_prompt_name(prompts, given["task_metadata"], given.get("prompt_type"))
    ):
        options["prompt"] = name
    if given.get("show_progress_bar") is False:
        options["progress"] = False

    inputs = (item for batch in batches for item in batch["image" if engine.info.takes_images else "text"])
    first = list(itertools.islice(inputs, 64))
    # Each call numbers its inputs from 0, so under one seed both texts of a pair would meet the same fault.
    # Weight faults must be the same in every call.
    if injects(defaults) and "weights" not in spell("target", defaults.get("target", "")).lower():
        digest = hashlib.sha256(str(defaults.get("seed", 0)).encode())
        for item in first:
            digest.update(repr(item).encode() if isinstance(item, str) else np.asarray(item).tobytes())
        options["seed"] = int.from_bytes(digest.digest()[:7])
    run = _running.run(engine, itertools.chain(first, inputs), "embed", options)

    lost = run.bad | ~run.finite
    warn_of(len(lost), int(run.truncated.sum()), run.missed)
    if lost.any() and not injects(defaults):
        raise FaultError(
            f"input {lost.argmax()}: the embedding is bad or not finite, and no fault was injected"
        )
    if lost.any():
        warn(f"{lost.sum()} of {len(lost)} embeddings are bad or not finite, and are scored as zeros")
    vectors: Floats = run.outputs
    vectors[lost] = 0
    return vectors
