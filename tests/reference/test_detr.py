"""DETR against transformers, site by site, on images of several sizes."""

import json
import re

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from PIL import Image

import unflip

REAL = "facebook/detr-resnet-50"

# From a module's name to its site's, in this order.
RENAMES = [
    (r"^model\.", ""),
    (r"layers\.(\d+)\.self_attn", r"\1.attn"),
    (r"layers\.(\d+)\.encoder_attn", r"\1.cross"),
    (r"layers\.(\d+)\.(mlp|final)", r"\1.ffn"),
    (r"_layer_norm|\.layernorm", ".norm"),
    (r"\.([qkv])_proj", r".\1"),
    ("o_proj", "out"),
    ("fc1", "up"),
    ("fc2", "down"),
    ("input_projection", "encoder.embed"),
    ("^position_embedding", "encoder.position"),
    ("class_labels_classifier", "head"),
    ("bbox_predictor.layers.0", "box.dense1"),
    ("bbox_predictor.layers.1", "box.dense2"),
    ("bbox_predictor.layers.2", "box.head"),
]


def reference_sites(model, processor, image):
    """The sites that a module returns, as [row, channel], with the last map and each softmax."""
    sites, hooks = {}, []

    def keep(name):
        def hook(module, args, output):
            if isinstance(output, tuple) and name.endswith(("attn", "cross")):
                sites[name + ".softmax"] = output[1][0]
            elif torch.is_tensor(output):
                sites[name] = output[0].flatten(1).T if output.dim() == 4 else output[0]
            if name == "encoder.embed":
                sites["last map"] = args[0][0]

        return hook

    for name, module in model.named_modules():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        hooks.append(module.register_forward_hook(keep(name)))
    sites["box.sigmoid"] = model(**tiny.prepare(processor, image)).pred_boxes[0]
    for hook in hooks:
        hook.remove()
    return sites


def check_sites(folder, images, wanted=".", tolerance=2e-5):
    model, processor = tiny.load(folder)
    with unflip.Model(folder, protect="none", threads=1) as ours:
        names = [site.name for site in ours.sites()]
        last_map = names[names.index("encoder.embed") - 1]
        for image in images:
            want = reference_sites(model, processor, image)
            want[last_map] = want["last map"]
            compared = [name for name in names if name in want and re.search(wanted, name)]
            assert {"box.sigmoid", "head"} < set(compared)
            for name in compared:
                got, expected = ours.read_site(image, name), want[name].numpy()
                assert got.shape[-2:] == expected.shape[-2:], name
                assert np.abs(got - expected).max() <= tolerance * np.abs(expected).max(), name


def noise(path, width, height):
    Image.fromarray(np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)).save(path)
    return path


def test_seeded_weights(tmp_path):
    """The shorter side decides, or the longer, or the image has its size already."""
    sizes = [(45, 31), (33, 101), (40, 53), (200, 67)]
    check_sites(tiny.folder("detr"), [noise(tmp_path / f"{w}.png", w, h) for w, h in sizes])


@pytest.mark.parametrize(
    "changes", [dict(size=dict(height=30, width=50)), dict(size=24, max_size=31), dict(size=24)]
)
def test_the_processors_sizes(tmp_path, changes):
    folder = tiny.copy("detr", tmp_path)
    tiny.edit(folder / "preprocessor_config.json", **changes)
    check_sites(folder, [tiny.picture(tmp_path / "a.png")], "head|box")


def test_an_image_that_would_be_resized_to_nothing(tmp_path):
    with unflip.Model(tiny.folder("detr")) as model, pytest.raises(unflip.Error, match="300 by 1 pixels"):
        model.read_site(noise(tmp_path / "line.png", 300, 1), "head")


def test_a_dilated_backbone_from_timm(tmp_path):
    folder = tiny.copy("detr", tmp_path)
    torch.manual_seed(0)
    model = hf.DetrForObjectDetection(hf.DetrConfig(**tiny.DETR, backbone="resnet18", dilation=True))
    tiny.randomize(model)
    model.save_pretrained(folder)
    check_sites(folder, [tiny.picture(tmp_path / "a.png")], "head|box|backbone", 1e-4)


@tiny.full
def test_the_real_checkpoint(shared):
    photo = shared / "data/coco/val2017/000000041888.jpg"
    check_sites(REAL, [photo], r"head$|sigmoid|backbone|^encoder.position|5.cross.softmax|5.ffn.norm", 1e-4)


@tiny.full
def test_average_precision_on_coco(unflip, shared):
    done = unflip("eval", REAL, "--task", "detection", "--data", shared / "data/coco", "--json")
    assert json.loads(done.stdout)["clean"] == pytest.approx(65.96, abs=0.2)
