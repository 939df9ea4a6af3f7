"""The models: downloaded, or made with seeded random weights at a published model's size."""

import functools
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bench.context import say
from bench.data import own_pairs

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "unflip" / "bench"
SMALL_FILES = ["*config*.json", "modules.json", "*token*.json", "vocab.*", "merges.txt"]


@dataclass(frozen=True)
class Model:
    name: str
    kind: Literal["encoder", "image", "translator", "generator"]
    source: str  # on the Hub; with random weights, it gives only the tokenizer and perhaps the sizes
    random: bool = False
    extra: bool = False  # run only when named
    passes: int = 1  # a small model takes this many times the inputs
    most_tokens: int = 512
    first_token_pooling: bool = False
    convolutional: bool = False
    ctranslate2: bool = True  # whether that has the architecture
    prefix: str = ""
    new_tokens: int = 0


MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_L12 = Model(
    "minilm-l12", "encoder", MINILM.replace("L6", "L12"), extra=True, passes=2, most_tokens=128
)
MODELS = {
    model.name: model
    for model in (
        Model("minilm", "encoder", MINILM, passes=4, most_tokens=256),
        Model(
            "mpnet", "encoder", "sentence-transformers/all-mpnet-base-v2", most_tokens=384, ctranslate2=False
        ),
        Model("gte-base", "encoder", MINILM, random=True, first_token_pooling=True, ctranslate2=False),
        Model("vit", "image", "google/vit-base-patch16-224", ctranslate2=False),
        Model("resnet-50", "image", "microsoft/resnet-50", convolutional=True, ctranslate2=False),
        Model("swin", "image", "microsoft/swin-tiny-patch4-window7-224", ctranslate2=False),
        Model(
            "t5-small",
            "translator",
            "google-t5/t5-small",
            prefix="translate English to French: ",
            new_tokens=32,
        ),
        Model("smollm2", "generator", "HuggingFaceTB/SmolLM2-135M-Instruct", new_tokens=16),
        MINILM_L12,
        Model("bert-base", "encoder", "google-bert/bert-base-uncased", random=True, extra=True),
        Model("roberta-base", "encoder", "FacebookAI/roberta-base", random=True, extra=True),
        Model("distilbert", "encoder", "distilbert/distilbert-base-uncased", random=True, extra=True),
        Model("marian", "translator", "", random=True, extra=True, new_tokens=32),
    )
}


def cached(model: Model, name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder that `make` writes once. One that was interrupted is never taken for whole."""
    path = CACHE / model.name / name
    if not path.exists():
        say(f"making {path}")
        partial = path.parent / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial / name)
        (partial / name).rename(path)
        shutil.rmtree(partial)
    return path


def download(source: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(source, allow_patterns=patterns, ignore_patterns=["onnx/*.json"]))


@functools.cache
def folder(model: Model) -> Path:
    if model.random:
        return cached(model, "checkpoint", lambda path: _make_random(model, path))
    return download(model.source, [*SMALL_FILES, "model.safetensors"])


def _make_marian(path: Path) -> Any:
    import sentencepiece
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    size = 59514
    with (path / "source.spm").open("wb") as file:
        texts = (pair["sentence1"] for pair in own_pairs())
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=texts, model_writer=file, hard_vocab_limit=False, minloglevel=2
        )
    shutil.copy(path / "source.spm", path / "target.spm")
    trained = sentencepiece.SentencePieceProcessor(str(path / "source.spm"))
    pieces = ["</s>", "<unk>", *map(trained.id_to_piece, range(3, trained.get_piece_size()))]
    pieces += [*(f"▁w{i}" for i in range(len(pieces), size - 1)), "<pad>"]
    (path / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    MarianTokenizer(
        *(str(path / name) for name in ("source.spm", "target.spm", "vocab.json"))
    ).save_pretrained(path)
    stack = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    config = MarianConfig(
        vocab_size=size,
        d_model=512,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
        pad_token_id=size - 1,
        decoder_start_token_id=size - 1,
        forced_eos_token_id=None,
        **{f"{part}_{key}": value for part in ("encoder", "decoder") for key, value in stack.items()},
    )
    return MarianMTModel(config)


def _make_encoder(model: Model, path: Path) -> Any:
    from transformers import AutoConfig, AutoModel, AutoTokenizer, GteConfig

    source = download(model.source, SMALL_FILES)
    AutoTokenizer.from_pretrained(source, model_max_length=model.most_tokens).save_pretrained(path)
    if model.first_token_pooling:
        modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
        listed = [{"type": f"sentence_transformers.models.{kind}", "path": place} for kind, place in modules]
        (path / "modules.json").write_text(json.dumps(listed))
        (path / "1_Pooling").mkdir()
        (path / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    gte = model.name == "gte-base"
    return AutoModel.from_config(
        GteConfig(vocab_size=30528, pad_token_id=0) if gte else AutoConfig.from_pretrained(source)
    )


def _make_random(model: Model, path: Path) -> None:
    import torch

    torch.manual_seed(0)
    path.mkdir()
    (_make_encoder(model, path) if model.source else _make_marian(path)).save_pretrained(path)


@functools.cache
def tokenizer(model: Model) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder(model))


def token_ids(model: Model, texts: list[str]) -> list[list[int]]:
    prefixed = [model.prefix + text for text in texts]
    return list(tokenizer(model)(prefixed, truncation=True, max_length=model.most_tokens)["input_ids"])


def by_length(model: Model, texts: list[str]) -> list[str]:
    return [text for _, text in sorted(zip(map(len, token_ids(model, texts)), texts, strict=True))]


def unflip_options(model: Model) -> list[object]:
    writing = ["--beams", 1, "--max-new-tokens", model.new_tokens] if model.new_tokens else []
    return [*writing, *(["--prefix", model.prefix] if model.prefix else [])]
