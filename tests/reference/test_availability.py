"""One input that cannot be read does not fail the others, and Python scrubs a model by itself."""

import ctypes
import json
import os
import time

import numpy as np
import pytest
import tiny
from PIL import Image

import unflip as uf
from unflip import _c


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for i, name in enumerate("abc"):
        Image.new("RGB", (40, 40), (90 * i, 7, 200)).save(folder / f"{name}.png")
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:50])
    return sorted(folder.iterdir())


def test_the_command_goes_on_after_a_damaged_image(unflip, images):
    done = unflip("classify", tiny.folder("vit"), images[0].parent, "--json", status=1)
    first, damaged, last = map(json.loads, done.stdout.splitlines())
    assert "1 of 3 inputs could not be read" in done.stderr and "b.png" in done.stderr and damaged["bad"]
    for result, image in (first, images[0]), (last, images[2]):
        assert (
            result["logits"]
            == json.loads(unflip("classify", tiny.folder("vit"), image, "--json").stdout)["logits"]
        )


def test_python_keeps_the_other_results(images):
    model = uf.Model(tiny.folder("vit"))
    with pytest.raises(uf.FormatError, match=r"input 1: .*b\.png") as raised:
        model.classify(images)
    run = raised.value.run
    assert run.bad.tolist() == [False, True, False] and run.outputs[1] is None
    np.testing.assert_array_equal(run.outputs[2].logits, model.classify([images[2]])[0].logits)


def flip_a_label(model):
    """In the library's own memory, as radiation would. Returns a view of that byte."""
    labels = _c.lib.model_describe(model._engine.handle()).labels
    byte = ctypes.c_uint8.from_address(ctypes.cast(labels, ctypes.POINTER(ctypes.c_void_p))[0])
    byte.value ^= 1
    return byte


def is_mended_while_idle(model):
    before = model.counts.restores
    byte, end = flip_a_label(model), time.monotonic() + 30
    while model.counts.restores == before and time.monotonic() < end:
        time.sleep(0.02)
    return chr(byte.value) == model.info.labels[0][0]


def test_python_scrubs_by_itself_and_after_a_fork():
    model = uf.Model(tiny.folder("vit"))
    if not (child := os.fork()):
        os._exit(not is_mended_while_idle(model))
    assert is_mended_while_idle(model) and os.waitpid(child, 0)[1] == 0
