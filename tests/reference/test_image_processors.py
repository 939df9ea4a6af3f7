"""Resizing, cropping and levels against transformers' image processors and timm's transform."""

import json
import subprocess

import numpy as np
import pytest
import timm.data
import tiny
import transformers as hf
from conftest import BUILD
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

CLASSES = ["ViT", "DeiT", "Beit", "Bit", "CLIP", "ConvNext"]
IMAGENET = dict(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
PUBLISHED = dict(image_mean=IMAGENET["mean"], image_std=IMAGENET["std"], resample=3, size=224)

# Another value for each option that an image processor takes.
CHANGES = dict(
    do_convert_rgb=True,
    do_resize=False,
    size=[40, 31],
    crop_size=45,
    resample=1,
    do_rescale=False,
    rescale_factor=0.01,
    do_normalize=False,
    image_mean=0.3,
    image_std=[0.1, 0.2, 0.3],
    do_pad=True,
    pad_size={"height": 50, "width": 50},
    data_format="channels_last",
    input_data_format="channels_last",
    device="cpu",
    return_tensors="pt",
    disable_grouping=True,
    image_seq_length=7,
    crop_pct=0.7,
    do_reduce_labels=True,
)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Wide, tall, smaller than any crop, and with odd margins."""
    folder = tmp_path_factory.mktemp("images")
    for i, shape in enumerate([(251, 337), (301, 250), (9, 13), (256, 259), (700, 11)]):
        pixels = np.random.default_rng(i).integers(0, 256, (*shape, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{i}.png", compress_level=0)
    return sorted(folder.iterdir())


def compare(done, images, reference):
    offset = 0
    for path in images:
        height, width = np.frombuffer(done.stdout, np.int32, 2, offset).tolist()
        got = np.frombuffer(done.stdout, np.float32, height * width * 3, offset + 8)
        offset += 8 + got.nbytes
        want = np.moveaxis(np.asarray(reference(Image.open(path))), 0, -1)
        assert (
            want.shape == (height, width, 3) and np.abs(got - want.ravel()).max() <= 1e-6 * np.abs(want).max()
        ), path


def check(folder, images, may_refuse=()):
    command = [BUILD / "tests/drive_preprocess", folder, "ViTImageProcessor", *images]
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        assert any(f'"{key}"' in done.stderr.decode() for key in may_refuse), done.stderr
        return
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    compare(done, images, lambda image: processor(image)["pixel_values"][0])


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_has_its_own_defaults(images, tmp_path, name):
    tiny.edit(tmp_path / "preprocessor_config.json", feature_extractor_type=f"{name}FeatureExtractor")
    check(tmp_path, images[:3])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        pytest.param("ConvNext", PUBLISHED | dict(crop_pct=0.875), id="resnet-50"),
        pytest.param("ViT", PUBLISHED, id="swin-tiny"),
        ("ConvNext", dict(size={"shortest_edge": 383})),
        ("ViT", dict(size={"shortest_edge": 30}, do_center_crop=True, crop_size={"height": 35, "width": 23})),
        ("DeiT", dict(do_resize=False, crop_size=20)),
    ],
)
def test_resizing_and_cropping(images, tmp_path, name, settings):
    tiny.edit(tmp_path / "preprocessor_config.json", image_processor_type=f"{name}ImageProcessor", **settings)
    check(tmp_path, images)


@pytest.mark.parametrize("name", CLASSES)
def test_every_option_is_implemented_inert_or_refused(images, tmp_path, name):
    kind = getattr(hf, f"{name}ImageProcessorPil")
    flipped = dict(
        do_center_crop=not getattr(kind, "do_center_crop", False),
        default_to_square=not kind.default_to_square,
    )
    for key in kind.valid_kwargs.__annotations__:
        settings = dict(image_processor_type=f"{name}ImageProcessor", size=36, crop_size=32)
        (tmp_path / "preprocessor_config.json").write_text(
            json.dumps(settings | {key: (CHANGES | flipped)[key]})
        )
        sizing = key in ("do_center_crop", "default_to_square")
        check(tmp_path, images[:1], may_refuse=[key, *["size"] * sizing])


def test_a_whole_processors_file_comes_first(images, tmp_path):
    tiny.edit(tmp_path / "preprocessor_config.json", image_processor_type="ViTImageProcessor")
    nested = dict(image_processor_type="DeiTImageProcessor", size=40, crop_size=30)
    tiny.edit(tmp_path / "processor_config.json", image_processor=nested)
    check(tmp_path, images[:1])


def test_another_class_is_refused(drive, tmp_path):
    tiny.edit(tmp_path / "preprocessor_config.json", image_processor_type="LevitImageProcessor")
    assert "LevitImageProcessor" in drive("preprocess", tmp_path, "ViTImageProcessor", status=1).stderr


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({}, id="resnet18.a1_in1k"),
        dict(input_size=[3, 37, 37], crop_pct=0.9, interpolation="bilinear"),
        dict(input_size=[3, 40, 40], crop_pct=0.93, crop_mode="squash"),
    ],
)
def test_timm(drive, images, tmp_path, changes):
    settings = dict(input_size=[3, 224, 224], test_input_size=[3, 288, 288], crop_pct=0.95, test_crop_pct=1.0)
    settings |= dict(interpolation="bicubic", crop_mode="center") | IMAGENET | changes
    tiny.edit(tmp_path / "config.json", architecture="resnet18", pretrained_cfg=settings)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=settings))
    compare(drive("preprocess", tmp_path, "timm", *images, encoding=None), images, transform)
    for key, value in dict(
        crop_mode="border", interpolation="lanczos", input_size=[1, 9, 9], mean=None
    ).items():
        tiny.edit(tmp_path / "config.json", pretrained_cfg=settings | {key: value})
        assert f'"{key}"' in drive("preprocess", tmp_path, "timm", status=1).stderr
