"""The Python package runs models as the command and transformers do, and binds the headers as they are."""

import ctypes
import json
import pickle
import re
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tiny
import torch
from conftest import ROOT
from tiny import TEXTS

import unflip as uf
from unflip import _c, _inputs

HEADERS = sorted((ROOT / "include").glob("*.h"))


def load(name, **options):
    return uf.Model(tiny.folder(name), threads=2, **options)


@pytest.fixture(scope="module")
def bert():
    return load("bert")


def c_name(structure):
    return "unflip_" + re.sub("(?<=.)([A-Z])", r"_\1", structure.__name__).lower()


def test_structures_and_calls_match_the_headers():
    declared = re.sub(r"/\*.*?\*/", "", "".join(h.read_text() for h in HEADERS), flags=re.S)
    bodies = {name: body for body, name in re.findall(r"typedef struct \{([^}]*)\} (\w+);", declared)}
    claims = [f'!__builtin_strcmp(UNFLIP_VERSION, "{uf.__version__}")']
    claims += [f"UNFLIP_{mode.upper()} == {i}" for i, mode in enumerate(_c.MODES)]
    claims += ["UNFLIP_ERROR_FAULT == 7", "UNFLIP_ERROR_CANCELLED == 8"]
    for structure in ctypes.Structure.__subclasses__():
        if structure.__module__ != _c.__name__:
            continue
        name, fields = c_name(structure), [field for field, _ in structure._fields_]
        body = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", bodies[name])
        assert re.findall(r"(\w+)(?:\[[^]]*\])?[,;]", body) == fields, name
        claims.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
        for field, kind in structure._fields_:
            member, real = f"(({name} *)0)->{field}", kind in (ctypes.c_float, ctypes.c_double)
            claims.append(f"offsetof({name}, {field}) == {getattr(structure, field).offset}")
            claims.append(f"sizeof({member}) == {ctypes.sizeof(kind)}")
            claims.append(f"_Generic({member}, float: 1, double: 1, default: 0) == {int(real)}")
    assert len(claims) > 250
    source = "".join(f'#include "{header}"\n' for header in HEADERS)
    source += "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
    subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)
    for name, (_, *arguments) in _c.PROTOTYPES.items():
        assert re.search(rf"\bunflip_{name}\(([^)]*)\)", declared)[1].count(",") + 1 == len(arguments), name
        assert getattr(_c.lib, name)


def test_importing_needs_only_numpy():
    script = "import sys; before = set(sys.modules); import unflip; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    outside = {name.split(".")[0] for name in loaded.split()} - sys.stdlib_module_names
    assert {name for name in outside if not name.startswith("_")} == {"numpy", "unflip"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prefix": "query: ", "dtype": "int8"},
        {"protect": "none", "sites": ["attn.v", "ffn.up"], "bits": range(23, 29), "seed": 7, "count": 3},
        {"protect": "none", "target": "weights", "rate": 1e-2, "bits": "mantissa"},
    ],
)
def test_embeddings_are_the_commands(unflip, tmp_path, options):
    flags = [
        word for name, value in options.items() for word in (f"--{name}", uf._options.spell(name, value))
    ]
    unflip("embed", tiny.folder("bert"), *flags, "-o", tmp_path / "o.npy", input=tiny.lines(TEXTS))
    wanted, per_call = np.load(tmp_path / "o.npy"), dict(options)
    plain = load("bert", dtype=per_call.pop("dtype", None))
    own = load("bert", **options)
    for _ in "first call", "a later one, which may take the short way":
        assert np.array_equal(own.encode(TEXTS), wanted)
    assert np.array_equal(plain.encode(TEXTS, **per_call), wanted)
    assert np.array_equal(plain.encode(TEXTS), wanted) == (not options)


def test_sites_hold_transformers_values(bert):
    model, tokenizer = tiny.load("bert")[:2]
    with torch.no_grad():
        wanted = model(**tiny.prepare(tokenizer, TEXTS[1]), output_hidden_states=True, output_attentions=True)
    assert bert.read_site(TEXTS[1], "encoder.0.ffn.norm") == pytest.approx(
        wanted.hidden_states[1][0].numpy(), abs=1e-4
    )
    assert bert.read_site(TEXTS[1], "encoder.1.attn.softmax") == pytest.approx(
        wanted.attentions[1][0].numpy(), abs=1e-5
    )
    for site in bert.sites():
        assert bert.read_site("x", site.name).shape[-1] == (site.width or 3)


def test_classes_are_the_commands(unflip, tmp_path):
    paths = [tiny.picture(tmp_path / f"{i}.png", i) for i in range(3)]
    vit, wanted = load("vit"), tiny.rows(unflip("classify", tiny.folder("vit"), *paths, "--json"))
    images = [PIL.Image.open(path) for path in paths]
    table = datasets.Dataset.from_dict({"image": images}).cast_column("image", datasets.Image())
    arrays = [np.asfortranarray(image) for image in images]
    for inputs in paths, images, arrays, tmp_path, str(tmp_path), table, pd.DataFrame({"image": arrays}):
        for got, row in zip(vit.classify(inputs), wanted, strict=True):
            assert (got.label, got.index) == (row["label"], row["index"])
            assert got.probability == pytest.approx(row["probability"], abs=1e-6)
            assert np.array_equal(got.logits, np.float32(row["logits"]))
    assert vit.classify(images[1]).label == vit.classify(str(paths[1])).label == wanted[1]["label"]
    with pytest.raises(uf.UsageError, match="input 0: an image is uint8"):
        vit.classify([np.zeros((8, 8, 3))])

    model, tokenizer = tiny.load("bert-classifier")[:2]
    logits = model(**tiny.prepare(tokenizer, *TEXTS[:2])).logits[0].detach().numpy()
    assert load("bert-classifier").classify([TEXTS[:2]])[0].logits == pytest.approx(logits, abs=1e-4)


@pytest.mark.parametrize(("name", "verb"), [("t5", "translate"), ("llama", "generate")])
def test_texts_are_the_commands(unflip, name, verb):
    write = getattr(load(name, max_new_tokens=9), verb)
    for beams in 1, 3:
        flags = "--json", "--beams", beams, "--max-new-tokens", 9
        wanted = [
            row["text"] for row in tiny.rows(unflip(verb, tiny.folder(name), *flags, input=tiny.lines(TEXTS)))
        ]
        assert write(TEXTS, beams=beams) == wanted and any(wanted)
        assert write(TEXTS[1], beams=beams) == wanted[1]


def test_inputs_in_every_form(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(_inputs, "BATCH_TEXTS", 3)
    texts = [*TEXTS, "", 'two\nlines, "quoted" \U0001f6f0', "7"]
    wanted = np.stack([bert.encode(text) for text in texts])
    frame = pd.DataFrame({"when": pd.Timestamp(0), "gap": np.nan, "Text": texts}, index=range(9, 0, -1))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    table = datasets.Dataset.from_dict({"id": range(9), "sentence": texts})
    forms = tuple(texts), iter(texts), np.array(texts), frame, frame["Text"], table, table["sentence"]
    forms += (
        table.to_iterable_dataset(),
        list(table),
        {"text": texts},
        tmp_path / "t.parquet",
        tmp_path / "t.csv",
    )
    for inputs in forms:
        assert np.array_equal(bert.encode(inputs), wanted), inputs
    unnamed = pd.DataFrame(zip(reversed(texts), texts, strict=True))
    assert np.array_equal(bert.encode(unnamed, columns=1, limit=4), wanted[:4])
    assert bert.encode([]).shape == bert.encode(frame[:0]).shape == (0, 32)


def test_faults_do_not_depend_on_batches_and_their_log_replays(bert, tmp_path, monkeypatch):
    drawn = uf.Faults(sites="linear", bits="25-28", seed=3)
    whole = bert.run(TEXTS, protect="none", faults=drawn, log_faults=True)
    assert whole.landed == len(whole.faults) == 6 and not whole.alarm.any()
    assert (whole.outputs != bert.encode(TEXTS)).any(axis=1).all()
    monkeypatch.setattr(_inputs, "BATCH_TEXTS", 4)
    bert.encode(TEXTS, protect="none", log_faults=tmp_path / "log", **drawn)
    for faults in drawn, whole.faults, tmp_path / "log":
        assert np.array_equal(bert.encode(TEXTS, protect="none", faults=faults), whole.outputs)

    before, repaired = bert.counts, bert.run(TEXTS, faults=whole.faults)
    assert repaired.alarm.all() and np.array_equal(repaired.outputs, bert.encode(TEXTS))
    assert bert.counts.repairs >= before.repairs + 6
    struck = load("bert", protect="none", faults=iter(whole.faults))
    for model in struck, struck, pickle.loads(pickle.dumps(struck)):
        assert np.array_equal(model.encode(TEXTS), whole.outputs)
    assert np.array_equal(struck.encode(TEXTS, faults=None), repaired.outputs)


def test_a_bad_result_is_never_handed_over_as_good(bert):
    flip = {"input": 2, "site": "encoder.1.ffn.down", "index": [0, 3], "bit": 27}
    with pytest.raises(uf.FaultError, match="input 2: .* 6 results") as caught:
        bert.encode(TEXTS, protect="twice", faults=[flip])
    run = caught.value.run
    assert run.bad.tolist() == [i == 2 for i in range(6)] and np.isnan(run.outputs[2]).all()
    assert np.array_equal(run.outputs[~run.bad], bert.encode(TEXTS)[~run.bad])

    classifier, wreck = load("bert-classifier"), uf.Faults(rate=0.2, bits=30)
    assert classifier.run(TEXTS[:2], protect="finite", **wreck).outputs == [None, None]
    with pytest.warns(uf.ResultWarning, match="1 of 1 results are not finite"):
        assert classifier.classify("x", protect="none", **wreck).label is None
    with pytest.warns(uf.ResultWarning, match="not finite"):
        assert load("t5").translate(TEXTS[1], protect="none", **wreck) is None


def test_warnings_point_at_the_caller(bert):
    with pytest.warns(uf.ResultWarning, match="1 of 2 texts were truncated") as caught:
        bert.encode(["x", "long " * 99])
    assert caught[0].filename == __file__
    with pytest.warns(uf.ResultWarning, match="1 of the faults did not land"):
        bert.encode("x", faults=[{"input": 5, "site": "encoder.0.attn.q", "index": [0, 0], "bit": 30}])


def test_each_calibration_and_plan_is_its_own(unflip, bert, tmp_path):
    data, faults = tmp_path / "calibrate.txt", {"sites": "linear", "bits": 30, "count": 4}
    flags = "--protect", "clamp", "--calibrate", data, "--sites", "linear", "--bits", 30, "--count", 4
    seen = []
    for texts in TEXTS[:1], TEXTS:
        data.write_text(tiny.lines(texts))
        seen.append(np.float32(tiny.rows(unflip("embed", bert.folder, *flags, input=tiny.lines(TEXTS)))))
        for calibrate in texts, data:
            assert np.array_equal(
                bert.encode(TEXTS, protect="clamp", calibrate=calibrate, **faults), seen[-1]
            )
        assert np.array_equal(
            load("bert", protect="clamp", calibrate=texts).encode(TEXTS, **faults), seen[-1]
        )
    assert not np.array_equal(*seen)


@pytest.mark.parametrize(
    ("inputs", "options", "error", "message"),
    [
        (["a", None], {}, TypeError, "input 1: expected a text"),
        (["a\0b"], {}, uf.FormatError, "input 0: .*NUL"),
        (["\ud800"], {}, uf.FormatError, "input 0: .*surrogates"),
        (b"x", {}, TypeError, "not bytes"),
        (pd.DataFrame({"text": ["a", None]}), {}, uf.FormatError, '^inputs, row 1: "text" is null'),
        (pd.DataFrame({"body": ["a"]}), {}, ValueError, "^inputs: .*body"),
        (ROOT / "absent.txt", {}, OSError, "absent.txt"),
        ("x", {"bit": 3}, TypeError, "did you mean 'bits'"),
        ("x", {"faults": {"site": "all"}}, TypeError, "did you mean 'sites'"),
        ("x", {"bits": 32}, uf.UsageError, "^bits: "),
        ("x", {"bits": []}, uf.UsageError, "bits: the list is empty"),
        ("x", {"count": 0}, uf.UsageError, 'count: "0" is not'),
        ("x", {"seed": -1, "count": 1}, uf.UsageError, 'seed: "-1" is not'),
        ("x", {"trials": 1.5}, TypeError, "whole number"),
        ("x", {"protect": "drop"}, uf.UsageError, "give calibrate\\b"),
        ("x", {"prompt": "query"}, uf.UsageError, "no prompt named"),
        (
            "x",
            {"faults": [{"input": 0, "site": "no", "index": [0, 0], "bit": 1}]},
            ValueError,
            "^faults, row 0: ",
        ),
    ],
)
def test_mistakes_are_named(bert, inputs, options, error, message):
    with pytest.raises(error, match=message):
        bert.encode(inputs, **options)
    assert np.isfinite(bert.encode("x")).all()


def test_models_that_cannot_serve(bert, tmp_path):
    with pytest.raises(uf.UnsupportedError, match="cannot write text"):
        bert.translate([])
    with pytest.raises(uf.Error, match="config.json"):
        uf.Model(tmp_path)
    with pytest.raises(uf.UsageError, match="^device: .*cuda"):
        load("bert", device="abacus")
    with load("bert") as closed:
        closed.scrub()
    with pytest.raises(uf.UsageError, match="closed"):
        closed.encode("x")


# Flips a bit wherever the given bytes lie in this process, and scrubs.
DAMAGE_AND_SCRUB = """
import ctypes, re, sys, unflip
model, wanted = unflip.Model(sys.argv[1], threads=1), re.compile(re.escape(bytes.fromhex(sys.argv[2])))
clean = model.encode("x")
for line in open("/proc/self/maps").read().splitlines():
    span, access, *_, inode = line.split()[:5]
    start, end = (int(address, 16) for address in span.split("-"))
    if access.startswith("rw") and inode == "0":
        memory = (ctypes.c_ubyte * (end - start)).from_address(start)
        for place in [found.start() for found in wanted.finditer(memory)]:
            memory[place + 2] ^= 1
model.scrub()
assert model.counts.restores == 1 and (model.encode("x", protect="none") == clean).all()
"""


def test_a_scrub_reaches_the_last_weights():
    last = tiny.load("bert")[0].encoder.layer[-1].output.LayerNorm.bias.detach().numpy()
    subprocess.run(
        [sys.executable, "-c", DAMAGE_AND_SCRUB, tiny.folder("bert"), last.tobytes().hex()], check=True
    )


def test_a_log_does_not_replace_an_input(bert, tmp_path):
    data = tmp_path / "texts.jsonl"
    data.write_text(text := json.dumps({"text": "x"}) + "\n")
    for call in bert.encode, bert.eval:
        with pytest.raises(uf.UsageError, match="will not write over"):
            call(data, log_faults=data)
    assert data.read_text() == text
