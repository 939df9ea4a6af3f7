"""NumPy's files in and out, and arrays in place of a checkpoint's texts and images."""

import io
import json
import zipfile

import numpy as np
import pytest
import tiny
import torch
from outputs import assert_same

import unflip as uf

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def vit():
    with uf.Model(tiny.folder("vit"), threads=1) as model:
        yield model


@pytest.fixture(scope="module")
def pixels():
    side = tiny.load("vit")[0].config.image_size
    return RANDOM.integers(0, 2, (5, 3, side, side)).astype(np.float32)


def test_forward_gives_a_checkpoints_logits(unflip, vit, pixels, tmp_path):
    np.savez(tmp_path / "in.npz", pixel_values=pixels, label=np.arange(5))
    unflip("forward", vit.folder, tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    unflip("forward", vit.folder, tmp_path / "in.npz", "-o", tmp_path / "out.npy")
    saved = np.load(tmp_path / "out.npz")
    assert saved.files == ["logits"] and saved["logits"].shape == (5, 3)
    assert_same(saved["logits"], tiny.load("vit")[0](torch.tensor(pixels)).logits.detach().numpy())
    for same in np.load(tmp_path / "out.npy"), vit.forward(pixels), vit.forward(torch.tensor(pixels)):
        assert np.array_equal(same, saved["logits"])
    printed = tiny.rows(unflip("forward", vit.folder, tmp_path / "in.npz"))[4]["outputs"]["logits"]
    assert printed["shape"] == [1, 3] and np.array_equal(np.float32(printed["values"]), saved["logits"][4])


@pytest.mark.parametrize(
    "dtype", ["<f2", ">f2", ">f4", "<f8", ">f8", "i1", ">i2", "<i4", ">i8", "u1", ">u4", "u8", "?"]
)
@pytest.mark.parametrize("order", "CF")
def test_every_type_and_order_is_read_as_numpy_reads_it(vit, pixels, tmp_path, dtype, order):
    kind = np.dtype(dtype).kind
    values = {"f": pixels * RANDOM.normal(size=pixels.shape) ** 5 / 50, "i": 2 - 5 * pixels}.get(
        kind, 200 * pixels
    )
    array = np.asarray(values, dtype, order)
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", array)
    for name in "a.npy", "a.npz":
        assert np.array_equal(vit.forward(tmp_path / name), vit.forward(array.astype(np.float32)))


def npy(header, data=b"", version=1):
    size = len(header).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + size + header.encode() + data


def header(shape, descr="'<f4'"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n"


def zipped(**entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name + ".npy", data)
    return file.getvalue()


WHOLE = zipped(pixel_values=npy(header((2,)), b"12345678"))


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "not one of NumPy's"),
        (npy(header((2,), "'|O'"), b"\x80\x04"), "pickle"),
        (npy(header((2,), "[('a', '<f4')]")), "records"),
        (npy(header((2,), "'<c8'")), 'type "<c8"'),
        (npy(header((2,)), b"1234"), "needs 8 bytes, and there are 4"),
        (npy(header((2**31, 2**31, 4))), "more elements than the limit"),
        (npy(header((2**70,))), "axis is longer"),
        (npy(header((1,) * 7)), "more axes than the limit of 6"),
        (npy(header((-1,))), "header is damaged"),
        (npy(header("__import__('os')")), "header is damaged"),
        (npy(" " * 20000, version=2), "header is longer"),
        (npy(header((1,)), b"1234", version=9), "version 9"),
        (npy(header((1,), "'<u8'"), b"\xff" * 8), "does not fit"),
        (npy(header((0, 3, 4, 4))), "holds no inputs"),
        (npy(header((2,)), b"12345678"), r"takes the shape \[1, 3, \?, \?\], and was given \[2\]"),
        (npy(header((1, 3, 1, 1)), b"1234" * 3), "is 1 by 1"),
        (WHOLE[:-30], "cut off or damaged"),
        (WHOLE.replace(b"12345678", b"12345679"), "CRC"),
        (zipped(a=npy(header(()), b"1234"), b=npy(header(()), b"1234")), 'no input for the array "a"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_by_name(vit, tmp_path, content, message):
    (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(uf.Error, match=message) as refusal:
        vit.forward(tmp_path / "bad.npz")
    assert "bad.npz" in str(refusal.value) or "input 0" in str(refusal.value)


def test_token_ids_give_what_their_texts_give(unflip, tmp_path):
    folder, tokenizer = tiny.folder("modernbert-tagger"), tiny.load("modernbert-tagger")[1]
    padded = dict(tokenizer(tiny.TEXTS, tiny.TEXTS[::-1], padding=True, return_tensors="np"))
    np.savez(tmp_path / "in.npz", **padded)
    unflip("forward", folder, tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    saved = np.load(tmp_path / "out.npz")
    with uf.Model(folder, threads=1) as model:
        by_text = model.classify(list(zip(tiny.TEXTS, tiny.TEXTS[::-1], strict=True)))
        for i, (logits, prediction) in enumerate(zip(model.forward(padded), by_text, strict=True)):
            assert np.array_equal(logits[0], prediction.logits) and np.array_equal(
                logits, saved[f"{i}/logits"]
            )
        assert model.scan(padded, by="none", trials=2)["judge"] == "tokens"
        with pytest.raises(uf.FormatError, match="input 0: token 1 has the id -1"):
            model.forward(np.array([[1, -1]]))
        with pytest.raises(uf.UnsupportedError, match="ones, and then zeros"):
            model.forward({"input_ids": np.array([[1, 2]]), "attention_mask": np.array([[0, 1]])})
        with pytest.raises(uf.FormatError, match='"input_ids" holds 6 inputs .* "attention_mask" holds 2'):
            model.forward(padded | {"attention_mask": padded["attention_mask"][:2]})


@pytest.mark.parametrize("name", ["bert-classifier", "roberta-classifier"])
def test_a_padded_batch_of_pairs_gives_the_logits_of_transformers(name):
    module, tokenizer = tiny.load(name)
    padded = tokenizer(tiny.TEXTS, tiny.TEXTS[::-1], padding=True, return_tensors="pt")
    with uf.Model(tiny.folder(name), threads=1) as model:
        assert_same(model.forward(padded), module(**padded).logits.detach().numpy())


def test_a_language_model_gives_every_tokens_logits(unflip, tmp_path):
    ids = RANDOM.integers(3, 20, (2, 200))  # longer than one step of a prompt
    np.save(tmp_path / "ids.npy", ids)
    unflip("forward", tiny.folder("qwen2"), tmp_path / "ids.npy", "-o", tmp_path / "logits.npy")
    logits = np.load(tmp_path / "logits.npy")
    assert_same(logits, tiny.load("qwen2")[0](torch.tensor(ids)).logits.detach().numpy())
    with uf.Model(tiny.folder("qwen2"), threads=1) as model:
        assert np.array_equal(model.forward(ids), logits) and model.run(ids, "score").outputs[0][1] == 199


def test_campaigns_take_arrays_with_labels(unflip, vit, pixels, tmp_path):
    labels = vit.forward(pixels).argmax(1)
    labels[3] = (labels[3] + 1) % 3
    data = {"pixel_values": pixels, "label": labels}
    assert vit.eval(data, task="images")["clean"] == 80
    (tmp_path / "parts").mkdir()
    np.savez(tmp_path / "all.npz", **data)
    for name, part in ("2", slice(3)), ("10", slice(3, None)):
        np.savez(tmp_path / "parts" / name, **{key: array[part] for key, array in data.items()})
    options = dict(task="images", bits=30, by="none", trials=4, calibrate=pixels, protect=["none", "clamp"])
    sources = data, tmp_path / "all.npz", tmp_path / "parts", list(zip(pixels, labels, strict=True))
    cells = [vit.scan(source, store=tmp_path / "run.db", **options)["cells"] for source in sources]
    assert all(each == cells[0] for each in cells) and cells[0][0]["outcomes"]["silent"] > 0
    with pytest.raises(uf.FormatError, match='differs in "data"'):
        vit.scan(data | {"pixel_values": 1 - pixels}, store=tmp_path / "run.db", **options)
    unflip("report", tmp_path / "run.db", "-o", tmp_path / "report.html")
    assert json.loads(vit.harden(pixels, calibrate=pixels, rate=1e-3, trials=1).json)["sites"]
    with pytest.raises(uf.FormatError, match='needs an array named "label"'):
        vit.eval(pixels, task="images")
    with pytest.raises(uf.UsageError, match="does not read arrays"):
        vit.eval(pixels, task="sts")
