"""One input that cannot be read does not fail the others, and Python scrubs a model by itself."""

import ctypes
import json
import os
import time
from pathlib import Path

import numpy as np
import pytest
import small_study
import tiny
from PIL import Image

import unflip as uf

study = small_study.study


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for i, name in enumerate("abc"):
        Image.new("RGB", (40, 40), (90 * i, 7, 200)).save(folder / f"{name}.png")
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:50])
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return MAKE_VIT


def test_the_command_goes_on_after_a_damaged_image(unflip, vit, images):
    done = unflip("classify", vit, images[0].parent, "--json", status=1)
    first, damaged, last = map(json.loads, done.stdout.splitlines())
    assert "1 of 3 inputs could not be read" in done.stderr and "b.png" in done.stderr and damaged["bad"]
    for result, image in (first, images[0]), (last, images[2]):
        assert result["logits"] == json.loads(unflip("classify", vit, image, "--json").stdout)["logits"]


def test_python_keeps_the_other_results(vit, images):
    model = uf.Model(vit)
    with pytest.raises(uf.FormatError, match="input 1: .*b.png") as raised:
        model.classify(images)
    run = raised.value.run
    assert run.bad.tolist() == [False, True, False] and run.outputs[1] is None
    np.testing.assert_array_equal(run.outputs[2].logits, model.classify(images[2]).logits)


def flip_a_letter_of(word):
    """In the tokenizer's table of texts, where each word follows the one before it."""
    before = small_study.WORDS[small_study.WORDS.index(word) - 1]
    flipped = 0
    with open("/proc/self/mem", "rb") as memory:
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, access, *rest = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if access != "rw-p" or rest[3:] not in ([], ["[heap]"]) or end - start > 1 << 28:
                continue
            memory.seek(start)
    return flipped, before


def threads():
    return len(os.listdir("/proc/self/task"))
