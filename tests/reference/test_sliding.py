"""Each kind of convolution and pool, with a BatchNorm after it: against PyTorch, and under faults."""

import json

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import save_file
from test_vision import randomize
from torch import nn

OPS = {
    "plain": nn.Conv2d(16, 21, 3, padding=1),
    "pointwise-strided": nn.Conv2d(19, 70, 1, stride=2),
    "pointwise-padded": nn.Conv2d(5, 7, 1, padding=1),
    "oblong": nn.Conv2d(7, 130, (2, 5), stride=(3, 1), padding=(0, 4)),
    "dilated": nn.Conv2d(32, 9, 3, stride=2, padding=(2, 1), dilation=(2, 3)),
    "grouped": nn.Conv2d(15, 63, 3, stride=2, padding=1, groups=3),
    "grouped-wide": nn.Conv2d(64, 160, 1, groups=2),
    "depthwise": nn.Conv2d(83, 83, 5, padding=4, dilation=2, groups=83),
    "depthwise-doubling": nn.Conv2d(11, 22, 3, groups=11),
    "transposed": nn.ConvTranspose2d(16, 19, 3, stride=2, padding=1, output_padding=1),
    "transposed-pointwise": nn.ConvTranspose2d(6, 6, 1),
    "transposed-to-one": nn.ConvTranspose2d(6, 1, 2, stride=2),
    "transposed-from-one": nn.ConvTranspose2d(1, 20, 2, stride=3),
    "transposed-grouped": nn.ConvTranspose2d(6, 20, (2, 3), stride=(1, 3), dilation=2, groups=2),
    "transposed-depthwise": nn.ConvTranspose2d(20, 20, 4, stride=2, padding=1, groups=20),
    "1d": nn.Conv1d(16, 33, 5, stride=3, padding=2, dilation=2),
    "1d-depthwise": nn.Conv1d(18, 18, 7, padding=3, groups=18),
    "1d-transposed": nn.ConvTranspose1d(5, 18, 4, stride=2, padding=1),
    "max": nn.MaxPool2d(3, 2, 1),
    "max-ceil": nn.MaxPool2d(2, 2, 1, dilation=(1, 2), ceil_mode=True),
    "max-1d": nn.MaxPool1d(4, 3, ceil_mode=True),
    "mean": nn.AvgPool2d(3, 2, 1),
    "mean-ceil": nn.AvgPool2d(4, 3, 1, ceil_mode=True),
    "mean-without-padding": nn.AvgPool2d(4, 3, 1, ceil_mode=True, count_include_pad=False),
    "mean-1d": nn.AvgPool1d(4, 3, 2, ceil_mode=True),
}
PROCESSOR = hf.ViTImageProcessorPil(size={"height": 9, "width": 14})


def write(op, folder):
    """Returns what PyTorch computes from an image."""
    kind = type(op).__name__
    dimensions, channels = int(kind[-2]), getattr(op, "in_channels", 75)
    norm = (nn.BatchNorm2d if dimensions == 2 else nn.BatchNorm1d)(getattr(op, "out_channels", channels))
    net = randomize(nn.ModuleDict({"first": nn.Conv2d(3, channels, 1), "op": op, "norm": norm}))
    save_file({k: v for k, v in net.state_dict().items() if v.ndim}, folder / "model.safetensors")
    config = {k: v for k, v in vars(op).items() if isinstance(v, int)}
    for key in "kernel_size", "stride", "dilation", "padding", "output_padding":
        config[key] = np.broadcast_to(getattr(op, key, int(key == "dilation")), 2).tolist()
    config |= dict(model_type="swin", in_channels=channels, dimensions=dimensions)
    config["kind"] = "conv" if "Conv" in kind else kind[:3].lower()
    (folder / "config.json").write_text(json.dumps(config))
    PROCESSOR.save_pretrained(folder)

    @torch.no_grad()
    def run(image):
        x = net.first(PROCESSOR(Image.open(image), return_tensors="pt").pixel_values)
        return norm(op(x if dimensions == 2 else x.flatten(2))).numpy().ravel()

    return run


@pytest.mark.parametrize("name", OPS)
def test_values(drive, tmp_path, name):
    image = tiny.picture(tmp_path / "a.png")
    want = write(OPS[name], tmp_path)(image)
    for dtype, tolerance in ("f32", 1e-5), ("bf16", 0.02), ("int8", 0.05):
        got = np.frombuffer(drive("sliding", tmp_path, image, dtype, encoding=None).stdout, np.float32)
        assert got.shape == want.shape and np.abs(got - want).max() <= tolerance * np.abs(want).max(), dtype


@pytest.mark.parametrize("name", OPS)
def test_skipping_changes_nothing_and_repair_lets_no_harm_through(drive, tmp_path, name):
    write(OPS[name], tmp_path)
    images = tmp_path / "images.txt"
    images.write_text("".join(f"{tiny.picture(tmp_path / f'{i}.png', i)}\n" for i in range(2)))
    faults = [("activations", "compute"), ("activations", "memory"), ("weights", "compute")]
    for dtype, (target, strike) in zip(np.roll(["f32", "bf16", "int8"], len(name)), faults, strict=True):
        runs = {}
        for way in "skip", "plain":
            log = tmp_path / f"{way}.jsonl"
            results = json.loads(drive("sliding", tmp_path, images, dtype, target, strike, way, log).stdout)
            runs[way] = results["cells"], sorted(log.read_text().splitlines())
        assert runs["skip"] == runs["plain"], (dtype, target, strike)
        unprotected, repaired = (cell["outcomes"] for cell in results["cells"])
        assert unprotected["silent"] + unprotected["tolerable"] and repaired["corrected"], (dtype, strike)
        assert not repaired["silent"] and not repaired["detected"], (dtype, strike)
        assert not results["protections"]["repair"]["false_alarms"]
