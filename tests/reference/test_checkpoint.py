"""Weight files, against what torch and safetensors wrote; and damaged or hostile ones."""

import collections
import io
import json
import os
import struct
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch

LAYOUTS = ["safetensors", "zip", "legacy"]
FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
LEGACY_HEADER = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}."


def file_name(layout):
    return "model.safetensors" if layout == "safetensors" else "pytorch_model.bin"


def encode(tensors, layout, **options):
    if layout == "safetensors":
        return safetensors.torch.save(tensors, metadata={"format": "pt"})
    out = io.BytesIO()
    torch.save(tensors, out, _use_new_zipfile_serialization=layout == "zip", **options)
    return out.getvalue()


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def rezip(data, change=lambda name, content: content, **options):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w", **options) as new:
        for name in old.namelist():
            if (content := change(name.split("/", 1)[1], old.read(name))) is not None:
                with new.open(name, "w", force_zip64=True) as entry:
                    entry.write(content)
    return out.getvalue()


@pytest.fixture
def check(drive, tmp_path):
    def check(tensors, steps=(7, 1 << 20)):
        for step in steps:
            out = io.BytesIO(drive("checkpoint", tmp_path, step, *tensors, encoding=None).stdout)
            for name, tensor in tensors.items():
                (rank,) = struct.unpack("Q", out.read(8))
                assert struct.unpack(f"{rank}Q", out.read(8 * rank)) == tuple(tensor.shape), name
                ours = np.frombuffer(out.read(4 * tensor.numel()), "f4")
                theirs = tensor.detach().float().flatten().numpy()
                same = (ours.view("u4") == theirs.view("u4")) | (np.isnan(ours) & np.isnan(theirs))
                assert same.all(), (name, step)

    return check


@pytest.fixture
def refuses(drive, tmp_path):
    def refuses(name, data, words):
        (tmp_path / name).write_bytes(data)
        message = drive("checkpoint", tmp_path, 64, "w", status=1, errors="replace").stderr
        assert message.startswith(str(tmp_path / name)) and words in message and message.count("\n") == 1

    return refuses


@pytest.mark.parametrize("layout", LAYOUTS)
def test_types_and_shapes(check, tmp_path, layout):
    shapes = [(), (0, 3), (5,), (301, 67), (2, 3, 4, 5)]
    tensors = {f"{dtype}{shape}": random(*shape, dtype=dtype) for dtype in FLOATS for shape in shapes}
    for dtype in [torch.float16, torch.bfloat16]:
        tensors[f"every {dtype}"] = torch.arange(-(1 << 15), 1 << 15).to(torch.int16).view(dtype)
    unread = {"position_ids": torch.arange(9), "mask": torch.ones(3, dtype=torch.bool)}
    (tmp_path / file_name(layout)).write_bytes(encode(unread | tensors, layout))
    check(tensors)


@pytest.mark.parametrize("layout", ["zip", "legacy"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_views_share_storages(check, tmp_path, layout, dtype):
    matrix, block = random(1500, 11, dtype=dtype), random(3, 4, 5, 6, dtype=dtype)
    views = [matrix, matrix.T, matrix[7:90], matrix[:, 3], matrix[1::200, 2:9:3], matrix[:1].T, matrix[4, 5]]
    views += [matrix[2].expand(5, 11), matrix[3, 3].expand(9), block.permute(2, 0, 3, 1), block[:, 1:2, ::2]]
    tensors = {str(i): view for i, view in enumerate(views)}
    (tmp_path / "pytorch_model.bin").write_bytes(encode(tensors, layout))
    check(tensors, steps=(1, 13, 60, 3000, 1 << 20))


@pytest.mark.parametrize("layout", ["zip", "legacy"])
def test_state_dict_of_parameters(check, tmp_path, layout):
    torch.manual_seed(0)
    tensors = torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(200))).state_dict(keep_vars=True)
    weights = dict(tensors)
    tensors["extra"] = {"rate": 0.1, "steps": [1 << 40, -1, None], "nested": random(2)}
    (tmp_path / "pytorch_model.bin").write_bytes(encode(tensors, layout))
    check(weights)


def test_zip64_and_pairs_as_python_2_wrote_them(check, tmp_path):
    class Pairs:
        def __reduce__(self):
            return collections.OrderedDict, ([["w", random(4)]],)

    (tmp_path / "pytorch_model.bin").write_bytes(rezip(encode(Pairs(), "zip")))
    check({"w": random(4)})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_shards(check, drive, tmp_path, layout):
    tensors = {f"t{i}": random(i + 1, 3) for i in range(6)}
    shards = {name: f"{i % 3}-{file_name(layout)}" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        (tmp_path / shard).write_bytes(encode({n: tensors[n] for n in shards if shards[n] == shard}, layout))
    index = tmp_path / f"{file_name(layout)}.index.json"
    index.write_text(json.dumps({"weight_map": shards}))
    check(tensors)
    (tmp_path / f"copy-{file_name(layout)}").write_bytes((tmp_path / shards["t0"]).read_bytes())
    for shard, words in [
        (shards["t0"], "lacks the tensor u"),
        ("gone", "gone: No such"),
        (f"copy-{file_name(layout)}", "twice"),
    ]:
        index.write_text(json.dumps({"weight_map": shards | {"u": shard}}))
        assert words in drive("checkpoint", tmp_path, 1, status=1).stderr


def test_safetensors_comes_first(check, tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(encode({"w": random(2)}, "zip"))
    (tmp_path / "model.safetensors").write_bytes(encode({"w": random(3)}, "safetensors"))
    check({"w": random(3)})


def test_bad_shard_lists(refuses):
    name = "model.safetensors.index.json"
    for shard in ["../model.safetensors", "/model.safetensors", "a/b", "..", "", "a\0b", 3]:
        refuses(name, json.dumps({"weight_map": {"w": shard}}).encode(), "not a file in the same folder")
    refuses(name, b"{}", "weight_map")
    refuses(name, b"<!DOCTYPE html>", "web page")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_failed_downloads(refuses, layout):
    name, data = file_name(layout), encode({"w": random(90)}, layout)
    for size in [*range(1, len(data), 29), len(data) - 1]:
        refuses(name, data[:size], "cut off")
    refuses(name, b"", "empty")
    refuses(name, b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer")
    refuses(name, b"\n<!DOCTYPE html><html></html>", "web page")
    refuses(name, b"Entry not found", "not a")
    refuses(name, encode({"w": torch.ones(2, dtype=torch.int8)}, layout), "w: weights of type I8")


def test_no_weights_or_a_pipe(drive, tmp_path):
    assert "no model.safetensors or pytorch_model.bin" in drive("checkpoint", tmp_path, 1, status=1).stderr
    os.mkfifo(tmp_path / "model.safetensors")
    assert "not a regular file" in drive("checkpoint", tmp_path, 1, status=1, timeout=20).stderr


def test_bad_safetensors_headers(refuses):
    good = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    for header, words in [
        ({"w": good | {"shape": [1 << 40, 1 << 40]}}, "overflows"),
        ({"w": good | {"shape": [-2]}}, "malformed"),
        ({"w": good | {"shape": [1] * 9}}, "limit of 8 axes"),
        ({"w": good | {"shape": [3]}}, "do not match"),
        ({"w": good | {"data_offsets": [8, 0]}}, "malformed"),
        ({"w": good | {"data_offsets": [4, 12]}}, "gap"),
        ({"w": good | {"dtype": "F8_E4M3"}}, "F8_E4M3 is not supported"),
        ({"w": good | {"shape": [1], "data_offsets": [0, 4]}}, "too long"),
        ({"w": good, "v": good}, "overlap"),
        ({"w": 1}, "no dtype"),
        ('{"w": 1, "w": 1}', "duplicate"),
    ]:
        text = (header if isinstance(header, str) else json.dumps(header)).encode()
        refuses("model.safetensors", struct.pack("<Q", len(text)) + text + bytes(8), words)
    refuses("model.safetensors", struct.pack("<Q", 1 << 63) + b"{}", "limit")


@pytest.mark.parametrize("layout", ["zip", "legacy"])
def test_pickles_run_nothing(refuses, tmp_path, layout):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    class View:
        def __init__(self, *place):
            self.place = place

        def __reduce__(self):
            rebuild, (storage, _, _, _, *rest) = random(6).__reduce_ex__(2)
            return rebuild, (storage, *self.place, *rest)

    for content, words in [
        ({"w": Trap()}, "names posix.mkdir"),
        (torch.nn.Linear(2, 2), "names torch.nn.modules.linear.Linear"),
        ({"model": {"w": random(2)}}, "not a dict of tensors"),
        ({"w": random(2)._neg_view()}, "negated"),
        ({"w": View(1, (6,), (1,))}, "beyond its storage"),
        ({"w": View(0, (2, 3), (4, 1))}, "beyond its storage"),
        ({"w": View(0, (5,), (1 << 62,))}, "beyond its storage"),
        ({"w": View(0, (1 << 40,), (0,))}, "beyond its storage"),
        ({"w": View(5, (2,), (-1,))}, "not a tensor"),
    ]:
        refuses("pytorch_model.bin", encode(content, layout), words)
    refuses("pytorch_model.bin", encode({"w": random(2)}, layout, pickle_protocol=4), "protocol 4")
    assert not (tmp_path / "ran").exists()


def test_bad_pickles(refuses):
    for program, words in [
        (b"(" * (3 << 20), "limit"),
        (b"N" + b"\x85" * (3 << 20), "limit"),
        (b"X\xff\xff\xff\xff", "limit"),
        (b"Nr\xff\xff\xff\xff.", "malformed"),
        (b"h\0.", "malformed"),
        (b"N(\x85.", "malformed"),
        (b"N)R.", "malformed"),
        (b"c" + b"x" * 999, "malformed"),
        (b"ios\nsystem\n.", "opcode 0x69"),
        (b"]q\0h\0a.].", "not a dict"),
    ]:
        refuses("pytorch_model.bin", LEGACY_HEADER + program, words)


def test_bad_archives(refuses):
    data = encode({"w": random(6)}, "zip")
    for entry, content, words in [
        ("byteorder", b"big", "big-endian"),
        ("data/0", bytes(20), "wrong size"),
        ("data/0", None, "missing"),
        ("data.pkl", None, "no data.pkl"),
    ]:
        refuses("pytorch_model.bin", rezip(data, {entry: content}.get), words)
    refuses("pytorch_model.bin", rezip(data, compression=zipfile.ZIP_DEFLATED), "compressed")
