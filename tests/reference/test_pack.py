"""Packs, as users of the command and of Python meet them. tests/unit/test_pack.c has the C calls."""

import dataclasses
import hashlib
import json
import os
import pickle
import shutil

import numpy as np
import onnx_models
import packs
import pytest
import tiny
import torch
import transformers
from conftest import ROOT

import unflip as package

pytestmark = pytest.mark.filterwarnings("ignore")
FULL = os.environ.get("UNFLIP_FULL") == "1"
STORED = ROOT / "tests" / "stored"
TYPES = ["f32", "bf16", "int8", "f16", "int4", "bf16-pure", "f16-pure"]
QUICK = ["roberta-classifier", "mpnet", "marian-odd", "qwen3", "modernbert-answers", "dinov2", "detr"]


def outputs(model, inputs):
    """All that a user can see of the model and its results."""
    seen = [repr(dataclasses.replace(model.info, guard_bytes=0)), repr(model.sites())]
    for mode in model.info.can:
        options = {"max_new_tokens": 5} if mode == "write" else {}
        with np.printoptions(threshold=10**6, floatmode="unique"):
            seen.append(repr(model.run(inputs, mode, **options)))
    return seen


def reopened(model, tmp_path, **options):
    model.pack(tmp_path / "model.unflip")
    return package.Model(tmp_path / "model.unflip", **options)


@pytest.mark.parametrize("name", tiny.MODELS if FULL else QUICK)
def test_a_pack_gives_its_checkpoints_bits(name, tmp_path):
    pictures = [tiny.picture(tmp_path / f"{seed}.png", seed) for seed in (0, 25)]
    inputs = pictures if tiny.takes_images(name) else [*tiny.TEXTS, "Él <s> ﬁ 中 12"]
    for dtype in TYPES:
        model = package.Model(tiny.folder(name), dtype=dtype, threads=1)
        assert outputs(reopened(model, tmp_path, threads=1), inputs) == outputs(model, inputs), dtype


@pytest.mark.parametrize("name", onnx_models.MODELS if FULL else ["unet", "time_series"])
def test_an_imported_graph_runs_at_every_shape(name, tmp_path):
    onnx_models.export(name, tmp_path / "model.onnx", False)
    for dtype in ["f32", "int8"]:
        model = package.Model(tmp_path / "model.onnx", dtype=dtype, threads=1)
        pack = reopened(model, tmp_path, threads=1)
        for example in onnx_models.examples(name):
            assert pack.forward(example).tobytes() == model.forward(example).tobytes()
    assert (tmp_path / "model.unflip").stat().st_size < 1.1 * model.info.weight_bytes + 2**20


def test_an_imported_encoder_keeps_its_head_at_every_length(tmp_path):
    source, folder = tiny.folder("roberta"), tmp_path / "onnx"
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model.safetensors"))
    network = onnx_models.Wrapped(transformers.AutoModel.from_pretrained(source), "last_hidden_state").eval()
    names, example = ["input_ids", "attention_mask"], (torch.full((1, 5), 5), torch.ones(1, 5).long())
    free = dict.fromkeys(names, [0, 1])
    torch.onnx.export(
        network, example, folder / "model.onnx", input_names=names, dynamo=False, dynamic_axes=free
    )
    kinds = {"": "Transformer", "1": "Pooling", "2": "Dense", "3": "Normalize"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    tiny.edit(folder / "1/config.json", pooling_mode=["mean"])
    tiny.edit(folder / "2/config.json", out_features=5, bias=False, activation_function="torch.nn.Tanh")
    tiny.save_file({"linear.weight": torch.randn(5, 32)}, folder / "2/model.safetensors")
    for dtype in ["f32", "int8", "f16-pure"]:
        model = package.Model(folder, dtype=dtype, threads=1)
        assert outputs(reopened(model, tmp_path), tiny.TEXTS) == outputs(model, tiny.TEXTS)


def test_prompts_and_the_chat_template_travel_with_it(tmp_path):
    folder = tiny.copy("llama", tmp_path)
    (folder / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }} and then")
    chat = [{"role": "user", "content": "a bit"}]
    model = package.Model(folder, max_new_tokens=6)
    expected, pack = model.generate(chat), reopened(model, tmp_path, max_new_tokens=6)
    shutil.rmtree(folder)
    assert pack.generate(chat) == expected != model.generate("a bit")
    folder = tiny.copy("bert", tmp_path)
    tiny.edit(
        folder / "config_sentence_transformers.json",
        prompts={"q": "ask ", "d": "doc "},
        default_prompt_name="d",
    )
    pack, plain = reopened(package.Model(folder), tmp_path), package.Model(tiny.folder("bert"))
    assert np.array_equal(pack.encode("x"), plain.encode("doc x"))
    assert np.array_equal(pickle.loads(pickle.dumps(pack)).encode("x", prompt="q"), plain.encode("ask x"))


@pytest.mark.parametrize(
    "options", [dict(protect="none"), dict(guard_sites="attn.v"), dict(protect="drop", calibrate=tiny.TEXTS)]
)
def test_the_protection_is_the_packs_default(options, tmp_path):
    model = package.Model(tiny.folder("bert"), **options)
    pack = reopened(model, tmp_path)
    faults = dict(sites="attn.v,ffn.up", bits=30, count=3, seed=1)
    expected, found = model.run(tiny.TEXTS, **faults), pack.run(tiny.TEXTS, **faults)
    assert pack.info.protect == model.info.protect and found.outputs.tobytes() == expected.outputs.tobytes()
    repaired = pack.run(tiny.TEXTS, protect="repair", **faults)
    assert repaired.outputs.tobytes() == model.encode(tiny.TEXTS).tobytes() != found.outputs.tobytes()


def test_a_scan_of_the_pack_is_a_scan_of_the_checkpoint(unflip, tmp_path):
    folder, pack, data, plan = (
        tiny.folder("bert"),
        tmp_path / "b.unflip",
        tmp_path / "t.txt",
        tmp_path / "p.json",
    )
    data.write_text(tiny.lines(tiny.TEXTS))
    unflip(
        "harden", folder, "--data", data, "--sites", "attn.v", "--bits", 30, "--method", "repair", "-o", plan
    )
    unflip("pack", folder, "--protect", plan, "-o", pack)
    flags = [
        "--data",
        data,
        "--target",
        "activations,weights",
        "--bits",
        30,
        "--trials",
        5,
        "--by",
        "none",
        "--json",
    ]
    runs = [(folder, plan), (pack, plan), (pack, "packed")]
    scans = [
        json.loads(unflip("scan", model, *flags, "--protect", protect).stdout) for model, protect in runs
    ]
    first, *others = ([cell["outcomes"] for cell in scan["cells"]] for scan in scans)
    assert others == [first, first]


@pytest.fixture
def stored(tmp_path):
    return shutil.copy(STORED / "encoder-1.unflip", tmp_path / "copy")


def damage(path, page, flips):
    data = np.fromfile(path, np.uint8)
    data[page * 4096 :][:4096] = 0
    data[np.random.default_rng(page).choice(len(data), flips)] ^= 16
    wrong = np.unpackbits(data ^ np.fromfile(path, np.uint8)).sum()
    data.tofile(path)
    return wrong


@pytest.mark.parametrize("page", [0, 5, 13])
def test_verify_and_mend(unflip, stored, page):
    whole, texts = stored.read_bytes(), tiny.lines(tiny.TEXTS)
    pin, expected = hashlib.sha256(whole).hexdigest(), unflip("embed", stored, input=texts).stdout
    assert pin in unflip("pack", stored, "--verify").stdout
    wrong = damage(stored, page, 10)
    assert unflip("embed", stored, "--sha256", pin.upper(), input=texts).stdout == expected
    assert package.Model(stored).counts.restores == 1
    assert f"{wrong} wrong bits, which can be mended" in unflip("pack", stored, "--verify", status=1).stdout
    assert package.verify_pack(stored, sha256=pin).damaged_bits == wrong and stored.read_bytes() != whole
    assert json.loads(unflip("pack", stored, "--mend", "--json").stdout)["mended"]
    assert stored.read_bytes() == whole


def test_refusals(unflip, stored):
    def refusal(*flags, status=1):
        return unflip("embed", stored, *flags, input="x\n", status=status).stderr

    whole = stored.read_bytes()
    assert "not the one that --sha256 asks for" in refusal("--sha256", "0" * 64)
    assert "64 hexadecimal digits" in refusal("--sha256", "abc", status=2)
    assert "holds weights in f32" in refusal("--dtype", "int8", status=2)
    with pytest.raises(package.UsageError, match="pins a pack"):
        package.Model(tiny.folder("bert"), sha256="0" * 64)
    stored.write_bytes(whole[:-4096])
    assert "cut short" in refusal()
    stored.write_bytes(lost := whole[:4096] + bytes(30000) + whole[34096:])
    assert "copy: it is damaged beyond repair" in refusal()
    with pytest.raises(package.FormatError, match="beyond repair"):
        package.mend_pack(stored)
    assert stored.read_bytes() == lost


def crc32c(data):
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * np.uint32(0x82F63B78)
    crc, table = 0xFFFFFFFF, table.tolist()
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    return crc


def test_the_container_is_as_documented():
    pack = packs.Pack(STORED / "encoder-1.unflip")
    crcs = np.array([crc32c(pack.body), crc32c(pack.parity)], "<u4").tobytes()
    assert pack.tables == [crcs.ljust(64, b"\0")] * 3
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] << 1 ^ (0x11D if powers[-1] & 128 else 0))
    parity = np.frombuffer(pack.parity, np.uint8).reshape(2, 4, pack.row + 64)
    for view, column in [(0, 0), (0, 700), (1, 5), (1, pack.row)]:
        word = [*pack.body[column :: pack.row + view].ljust(251, b"\0"), *parity[view, :, column]]
        for check in range(4):
            terms = [powers[(powers.index(byte) + check * j) % 255] for j, byte in enumerate(word) if byte]
            assert np.bitwise_xor.reduce(terms) == 0


@pytest.mark.parametrize("name", ["encoder", "translator", "decoder", "imported"])
def test_a_stored_pack_keeps_opening(name):
    """The results are those of the checkpoint or the ONNX file that it was made from."""
    expected = json.loads((STORED / "packs-1.json").read_text())[name]
    model = package.Model(STORED / f"{name}-1.unflip", sha256=expected["sha256"])
    assert packs.results(model) == expected["results"]
    assert not model.counts.restores + model.counts.alarms
    assert not package.verify_pack(STORED / f"{name}-1.unflip").damaged_bits


@pytest.mark.parametrize("name, dtype", [("llama", "int4"), ("gpt2", "f32")])
def test_csv_lists_name_the_checkpoints_modules_in_a_pack_too(unflip, tmp_path, name, dtype):
    """GPT-2 keeps three transposed matrices in one tensor."""
    (tmp_path / "texts.txt").write_text("a bit flips\n")
    unflip("pack", tiny.folder(name), "--dtype", dtype, "-o", "first.unflip", cwd=tmp_path)
    unflip("pack", "first.unflip", "-o", "again.unflip", cwd=tmp_path)
    common = ["--dtype", dtype, "--data", "texts.txt", "--max-new-tokens", 1]
    drawn = ["--target", "weights", "--sites", "attn.k,attn.v,ffn.down", "--bits", "0-3", "--trials", 12]
    logs = []
    for model in tiny.folder(name), "again.unflip":
        unflip("eval", model, *common, *drawn, "--log-faults", "list.csv", cwd=tmp_path)
        unflip("eval", model, *common, "--faults", "list.csv", "--log-faults", "log.jsonl", cwd=tmp_path)
        logs.append([(tmp_path / file).read_text() for file in ("list.csv", "log.jsonl")])
    assert logs[0] == logs[1] and ".mlp." in logs[1][0]
