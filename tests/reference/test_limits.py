"""Past each limit, a refusal within a second of processor time and 256 MiB. Below them, cost in proportion.

`UNFLIP_FULL=1 pytest -s tests/reference/test_limits.py` adds the larger sizes, and prints the figures of
docs/results.md."""

import json
import os
import shutil
import struct

import pytest
import small_study
import tiny
from conftest import BUILD
from PIL import Image
from test_checkpoint import LEGACY_HEADER
from test_image import encode, noise, png_file

study = small_study.study
MIB = 1 << 20
DEEP = "[" * 100_000


@pytest.fixture
def capped(drive, study, tmp_path):
    """Runs a command line in a folder that holds the small study. Gives the message, seconds and MiB."""
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)

    def run(line, status=0, mib=256, seconds=1):
        command = [BUILD / "unflip", *line.split(), "--threads", 1, "--quiet"]
        *message, cost = drive(
            "capped", mib, seconds, *command, status=status, cwd=tmp_path
        ).stderr.splitlines()
        return "".join(message), *map(float, cost.split())

    return run


def write(path, content):
    """A number gives so many zeros, which take no room on the disk."""
    content = content() if callable(content) else content
    path.write_bytes(
        content.encode() if isinstance(content, str) else b"" if isinstance(content, int) else content
    )
    if isinstance(content, int):
        os.truncate(path, content)


def header(text):
    return struct.pack("<Q", len(text)) + text.encode()


def bert(**changes):
    config = dict(model_type="bert", vocab_size=31, hidden_size=32, intermediate_size=64, num_hidden_layers=2)
    return json.dumps(config | dict(num_attention_heads=2, max_position_embeddings=64) | changes)


def huge_jpeg():
    data = encode(noise(), "JPEG")
    size = data.index(b"\xff\xc0") + 5
    return data[:size] + b"\xf0\0\xf0\0" + data[size + 4 :]


EMBED, EVAL = "embed model", "eval model --data texts.txt"
RATES = ",".join(f"{i}e-9" for i in range(1, 61))
AXES = f"--target activations,weights --rate {RATES} --protect none,finite,twice"
PAST = {
    "line": (f"{EMBED} a.txt", "a.txt", 4096 * MIB, "limit of 64 MiB"),
    "quoted cell": (f"{EMBED} a.csv", "a.csv", lambda: 'text\n"' + ("a" * 999 + "\n") * 70_000, "not closed"),
    "JSON row": (
        f"{EMBED} a.json",
        "a.json",
        lambda: '{"text": [\n' + ("0, " * 99 + "\n") * 230_000,
        "limit of",
    ),
    "columns": (f"{EMBED} a.csv", "a.csv", lambda: "text" + "," * 10 * MIB, "limit of 65536"),
    "nested row": (f"{EMBED} a.jsonl", "a.jsonl", '{"text": ' + DEEP, "depth"),
    "nested plan": (f"{EVAL} --protect a.json", "a.json", DEEP, "depth"),
    "nested fault": (f"{EVAL} --faults a.jsonl", "a.jsonl", DEEP[:60_000], "depth"),
    "fault's line": (f"{EVAL} --faults a.jsonl", "a.jsonl", DEEP, "longer than 65536"),
    "nested config": (EVAL, "model/config.json", DEEP, "depth"),
    "config": (EVAL, "model/config.json", 4096 * MIB, "limit of 268435456"),
    "layers": (EVAL, "model/config.json", bert(num_hidden_layers=1 << 24), "no tensor"),
    "width": (
        EVAL,
        "model/config.json",
        bert(hidden_size=1 << 24, vocab_size=1 << 24),
        "config.json implies",
    ),
    "vocabulary": (EVAL, "model/vocab.txt", lambda: "a" * 5000, "over 4096 bytes"),
    "header": (EVAL, "model/model.safetensors", lambda: header("{" + " " * 17 * MIB), "limit of 16777216"),
    "nested header": (EVAL, "model/model.safetensors", header('{"a":' + DEEP), "depth"),
    "pickle": (
        EVAL,
        "model/pytorch_model.bin",
        lambda: LEGACY_HEADER + b"N" + b"\x85" * 3 * MIB,
        "2097152 steps",
    ),
    "PNG": ("embed vit a.png", "a.png", png_file(20000, 20000, 8, 2, 0, b""), "past the limit"),
    "JPEG": ("embed vit a.jpg", "a.jpg", huge_jpeg, "past the limit"),
    "image file": ("embed vit a.png", "a.png", 4096 * MIB, "limit of 1073741824"),
    "grid": (
        f"scan model --data texts.txt --by role,layer,head,bit {AXES}",
        "",
        "",
        "262144 cells",
    ),
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(capped, tmp_path, name):
    line, file, content, words = PAST[name]
    if " vit " in line:
        tiny.copy("vit", tmp_path)
    if file.endswith(".bin"):
        (tmp_path / "model" / "model.safetensors").unlink()
    if file:
        write(tmp_path / file, content)
    message, seconds, mib = capped(line, status=1)
    print(f"\n| {name} | {seconds:.2f} | {mib:.0f} |")
    assert words in message and (file.split("/")[0] in message), message


def test_a_folder_that_holds_itself(capped, tmp_path):
    for name in "ab":
        (tmp_path / name).symlink_to(".")
    tiny.copy("vit", tmp_path)
    assert "deeper than the limit of 16" in capped("embed vit .", status=1)[0]


def test_a_jpeg_of_many_markers(capped, tmp_path):
    data = encode(noise(), "JPEG")
    write(tmp_path / "a.jpg", data[:2] + b"\xff\xe1\0\2" * 1_000_000 + data[2:])
    capped(f"embed {tiny.folder('vit')} a.jpg")


def test_a_huge_length_to_write_stops_at_the_last_position(capped, tmp_path):
    write(tmp_path / "a.txt", "a bit\n")
    capped(f"translate {tiny.folder('marian')} a.txt --max-length 2000000000")


PAIR = '{"sentence1": "a cosmic ray", "sentence2": "the bit flips", "score": %d}'
FAULT = '{"input": %d, "site": "encoder.0.attn.v", "index": [1, 2], "bit": 3, "trial": %d}\n'
OUT = "-o /dev/null"


def table(n, head, row, tail=""):
    return head + "".join(row % i for i in range(n)) + tail


# The command with {n} in it or not, its file, the usual size, and whether memory stays flat.
BELOW = {
    "lines of text": (f"{EMBED} a.txt {OUT}", "a.txt", lambda n: "the bit flips\n" * n, 10_000, True),
    "rows of CSV": (
        f"{EMBED} a.csv {OUT}",
        "a.csv",
        lambda n: table(n, "id,text\n", '%d,"a, ray"\n'),
        10_000,
        True,
    ),
    "objects in an array": (
        f"{EMBED} a.json --columns sentence1 {OUT}",
        "a.json",
        lambda n: table(n, "[", PAIR + ",\n", PAIR % 0 + "]"),
        10_000,
        True,
    ),
    "pairs in sts": (
        "eval model --task sts --data a.jsonl",
        "a.jsonl",
        lambda n: table(n, "", PAIR + "\n"),
        3_000,
        False,
    ),
    "listed faults": (
        f"{EVAL} --faults a.jsonl",
        "a.jsonl",
        lambda n: "".join(FAULT % (i % 60, i // 60) for i in range(n)),
        6_000,
        False,
    ),
    "trials of a scan": (
        "scan model --data texts.txt --sites attention --by role --trials {n}",
        "",
        None,
        20,
        False,
    ),
    "pixels": (
        f"embed vit a.jpg {OUT}",
        "a.jpg",
        lambda n: encode(Image.linear_gradient("L").resize((4000, n // 4000)).convert("RGB"), "JPEG"),
        12_000_000,
        False,
    ),
}
BELOW |= {
    f"bytes of one word, {name}": (
        f"eval {name} --data a.txt --max-new-tokens 1",
        "a.txt",
        lambda n: "ab" * (n // 2),
        MIB,
        False,
    )
    for name in ["bert", "roberta", "xlm-roberta", "marian"]
}


@pytest.mark.parametrize(
    "name", [name if name == "lines of text" else pytest.param(name, marks=tiny.full) for name in BELOW]
)
def test_ten_times_the_usual_size(capped, tmp_path, name):
    line, file, content, usual, flat = BELOW[name]
    if line.split()[1] != "model":
        tiny.copy(line.split()[1], tmp_path)
    costs = []
    for n in [usual, 10 * usual]:
        if file:
            write(tmp_path / file, content(n))
        costs += capped(line.format(n=n), mib=2048, seconds=30)[1:]
    print(f"\n| {name} | {usual:,} | {costs[0]:.2f} | {costs[2]:.2f} | {costs[1]:.0f} | {costs[3]:.0f} |")
    assert costs[3] < costs[1] * (1.2 if flat else 10)
