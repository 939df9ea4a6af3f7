"""Fills the current folder with what the fuzz targets need: small models, and seeds/TARGET."""

import itertools
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import array_seeds
import numpy as np
import packs
import sentencepiece
import test_checkpoint as checkpoints
import test_image as images
import test_tokenizers as tokenizers
import tiny
from conftest import BUILD, ROOT
from sentencepiece.sentencepiece_model_pb2 import ModelProto

MODELS = ["bert-odd", "roberta-classifier", "mpnet", "distilbert", "gte", "vit-odd", "marian-odd", "t5-odd"]
MODELS += ["llama3", "llama-odd"]
FAULTS = ["--count 2", "--sites attn.scores --flips 2 --strike memory", "--rate 2e-3 --shape burst:3"]
FAULTS += ["--target weights --count 4 --kind stuck1", "--target weights --rate 1e-3"]
WORDS = "a bit, flips <s> alone New Word 12 é ﬁ 中 ☃"


def unflip(line):
    subprocess.run([BUILD / "unflip", *line.split(), "--threads", "1"], check=True, stdout=subprocess.DEVNULL)


def content(path):
    """JSON goes on one line, where the mutator finds it."""
    return json.dumps(json.loads(path.read_bytes())).encode() if path.suffix == ".json" else path.read_bytes()


def replacements(parent, wanted):
    for path in sorted(Path(parent).rglob("*")):
        if path.is_file() and wanted(path.name):
            yield f"{path.relative_to(parent)}\n".encode() + content(path)


def write_models():
    for name in MODELS:
        shutil.copytree(tiny.folder(name), f"models/{name}")
    folder = Path("models/mpnet")
    kinds = {"": "Transformer", "1": "Pooling", "2": "Dense", "3": "Normalize"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    tiny.edit(folder / "sentence_bert_config.json", max_seq_length=16, do_lower_case=True)
    tiny.edit(folder / "config_sentence_transformers.json", prompts={"q": "ask: "}, default_prompt_name="q")
    tiny.edit(folder / "1/config.json", pooling_mode=["mean"], include_prompt=False)
    tiny.edit(folder / "2/config.json", out_features=5, bias=False, activation_function="torch.nn.Tanh")
    tiny.save_file({"linear.weight": checkpoints.random(5, 48)}, folder / "2/model.safetensors")
    options = dict(num_beams=2, length_penalty=0.5, bad_words_ids=[[5]], forced_eos_token_id=1, max_length=9)
    tiny.edit(Path("models/t5-odd/generation_config.json"), **options)


def small_spm():
    """With a few rules of normalization, since the usual ones take 240 kB."""
    Path("rules.tsv").write_text("FB01\t66 69\n65 301\tE9\n1\t\nD A\t20\n")
    options = dict(vocab_size=36, hard_vocab_limit=False, minloglevel=2, normalization_rule_tsv="rules.tsv")
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(tiny.TEXTS), model_prefix="m", **options)
    return Path("m.model").read_bytes()


def write_tokenizers():
    Path("tokenizers").mkdir()
    for make in ["llama2", "llama3", "digits", "some_bytes", "unigram", "wordpiece"]:
        folder = Path("tokenizers", make)
        tiny.edit(folder / "tokenizer_config.json", **tokenizers.AS_FILED)
        getattr(tokenizers, make)().save(str(folder / "tokenizer.json"))
    for name in ["bert", "roberta", "t5", "marian"]:
        tiny.TOKENIZERS[name]().save_pretrained(f"tokenizers/{name}")
    Path("tokenizers/marian/source.spm").write_bytes(small_spm())
    Path("tokenizers/marian/target.spm").unlink()
    folder = Path("tokenizers/list")
    tiny.edit(folder / "config.json", model_type="bert")
    tiny.edit(folder / "added_tokens.json", alone=58)
    tiny.edit(folder / "special_tokens_map.json", unk_token={"content": "[UNK]", "lstrip": True})
    (folder / "vocab.txt").write_text(
        tiny.lines(tiny.word_pieces("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"))
    )


def checkpoint():
    matrix = checkpoints.random(3, 2)
    plain = {str(dtype): checkpoints.random(2, 2, dtype=dtype) for dtype in checkpoints.FLOATS}
    yield from (checkpoints.encode(plain, layout) for layout in checkpoints.LAYOUTS)
    views = {"a": matrix, "b": matrix.T, "c": matrix[1:, 1].expand(2, 2), "d": {"e": [0.5, 1 << 40, None]}}
    yield from (checkpoints.encode(views, layout) for layout in ["zip", "legacy"])


def image():
    xmp = b'<a tiff:Orientation="6"/>'
    for mode in ["L", "RGB", "CMYK"]:
        yield images.encode(images.noise(9, 5, mode), "JPEG", progressive=mode != "L", xmp=xmp)
    for kind in ["JPEG", "PNG"]:
        yield from (images.encode(images.noise(4, 3), kind, exif=images.exif_of(6, end)) for end in "<>")
    profile = b"Raw profile type exif\0\nexif\n30\n" + images.exif_of(3).hex().encode()
    for colour, depth in [(0, 1), (0, 16), (3, 2), (4, 8), (6, 16)]:
        samples = np.ones((5, 6, images.CHANNELS[colour]), int)
        before = images.chunk(b"PLTE", bytes(12)) * (colour == 3)
        yield images.png_of(
            samples, depth, colour, colour % 2, before=before, after=images.chunk(b"tEXt", profile)
        )
    yield images.exif_of(8)


def table():
    for text in [
        'a,b,c\n"x ""y""\nz",w,1.5\n,,\n',
        "Title\n\nSource; Target\r\né;1,5\r\n",
        'a\tb\n"stray\tx\ny\tz"\n',
        '{"a": "x", "b": 1, "c": true}\n{"a": ["x", "y"], "b": [1, 2], "c": [0, 1]}\n',
        '[{"translation": {"en": "x", "fr": "y"}},\n{"translation": {"en": "", "fr": "z"}}]',
    ]:
        yield from (bytes([way]) + text.encode(code) for way in range(5) for code in ["utf-8-sig", "utf-16"])


def sentencepiece_():
    model = small_spm()
    return [model, ModelProto.FromString(model).normalizer_spec.precompiled_charsmap]


def tokenizer():
    return (f"{WORDS}\n".encode() + seed for seed in replacements("tokenizers", lambda name: True))


def text():
    return (text.encode() for text in [WORDS, "1,000.5 &amp; a-b 3-4 <skipped>", *tokenizers.AWKWARD])


def model():
    return replacements("models", lambda name: name.endswith(".json") and name != "tokenizer.json")


def faults():
    for way, name in enumerate(["bert-odd", "t5-odd"]):
        run = f"eval models/{name} --data texts.txt --limit 2 --max-new-tokens 3 --protect repair --trials 1"
        for flags in FAULTS:
            unflip(f"{run} {flags} --log-faults log")
            yield bytes([way]) + b"".join(Path("log").read_bytes().splitlines(True)[:4])
        yield bytes([way]) + b'{"target": "guard", "index": [0, 3], "bits": [1, 2], "version": 1}\n'
        yield (
            bytes([way])
            + b'{"input": 0, "site": "encoder.0.ffn.up", "index": [0, 1], "bit": 3, "strike": "check"}\n'
        )
        yield bytes([way + 2]) + b"attn.*,linear\nactivations\n0-1\n0,2\nsign,3-5\n\n2\nrow\nflip\nmemory"
        yield bytes([way + 2]) + b"encoder.0.ffn.up\nweights\n\n\nexponent\n1e-3\n\nburst:9\nstuck0\n"


def plan():
    for method in ["clamp", "drop", "range", "repair"]:
        unflip(
            f"harden models/bert-odd --data texts.txt --calibrate texts.txt --method {method} --bits 30"
            " --guard-sites attn.v,attn.softmax,ffn.act --sites attn.v,attn.softmax,ffn.act -o plan.json"
        )
        yield json.dumps(json.loads(Path("plan.json").read_text()) | {"search": None}).encode()


def store():
    for way, flags in enumerate(["--trials 2", "--margin 100"]):
        unflip(
            "scan models/bert-odd --task sts --data pairs.jsonl --limit 3 --sites attn.v --bits 30 --by role"
            f" --target activations,weights {flags} -o {way}.db"
        )
        with closing(sqlite3.connect(f"{way}.db")) as db:
            yield (
                b"\2\n"
                + db.execute("SELECT json FROM documents WHERE key = 'results'").fetchone()[0].encode()
            )
            db.executescript("DELETE FROM documents WHERE key = 'results'; PRAGMA page_size = 512; VACUUM")
        yield bytes([way]) + Path(f"{way}.db").read_bytes()
    yield b"\2\n" + content(Path("plan.json"))


def pack():
    """The descriptions of small models in several types, and of the stored packs."""
    types = itertools.cycle(["f32", "int8", "bf16", "int4", "f16-pure"])
    for number, name in enumerate([*MODELS, "detr", "dinov2", "qwen3", "modernbert-answers"]):
        unflip(f"pack {tiny.folder(name)} --dtype {next(types)} -o {number}.unflip")
    unflip("pack models/bert-odd --protect range --calibrate texts.txt -o range.unflip")
    for number, graph in enumerate(array_seeds.onnx()):
        Path("graph.onnx").write_bytes(graph)
        subprocess.run(
            [BUILD / "unflip", "pack", "graph.onnx", "-o", f"graph{number}.unflip"], capture_output=True
        )
    stored = sorted((ROOT / "tests/stored").glob("*.unflip"))
    yield b"\0" + stored[0].read_bytes()
    yield from (b"\1" + packs.Pack(path).description for path in [*sorted(Path().glob("*.unflip")), *stored])


def main():
    write_models()
    write_tokenizers()
    Path("texts.txt").write_text(tiny.lines(tiny.TEXTS))
    pairs = [{"sentence1": a, "sentence2": tiny.TEXTS[0], "score": len(a)} for a in tiny.TEXTS]
    Path("pairs.jsonl").write_text(tiny.lines(map(json.dumps, pairs)))
    makers = [checkpoint, image, table, sentencepiece_, tokenizer, text, model, faults, plan, store, pack]
    for make in [*makers, array_seeds.onnx, array_seeds.arrays]:
        folder = Path("seeds", make.__name__.rstrip("_"))
        folder.mkdir(parents=True)
        for number, seed in enumerate(make()):
            (folder / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main()
