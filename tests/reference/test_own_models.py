"""Model.from_torch, and campaigns on graphs that have no task."""

import copy
import functools

import numpy as np
import pytest
import tiny
import torch
import torchvision
from outputs import assert_same
from torch import nn

import unflip as uf
import unflip.torch


def seeded(make):
    torch.manual_seed(0)
    module = make()
    for part in module.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.running_mean.normal_(0, 0.2), part.running_var.uniform_(0.5, 1.5)
    return module


class Heads(nn.Module):
    """Has an output for every judge, and returns those that it is asked for."""

    def __init__(self, *wanted):
        super().__init__()
        self.wanted = wanted
        self.body = nn.Sequential(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU())
        self.classes, self.places = nn.Linear(6, 4, bias=False), nn.Linear(6, 4)

    def forward(self, image):
        maps = self.body(image)
        rows = maps.flatten(2).transpose(1, 2)[:, :9]
        outputs = {
            "maps": lambda: maps,
            "mask": lambda: (maps[:, :1] - 0.2).sigmoid(),
            "scores": lambda: self.classes(maps.amax((2, 3)) - 1),
            "one": lambda: self.classes(maps.amax((2, 3)))[:, :1].sigmoid(),
            "rows": lambda: 9 * self.classes(rows),
            "boxes": lambda: self.places(rows).sigmoid(),
        }
        return {name: outputs[name]() for name in self.wanted}


IMAGES = torch.randn(6, 3, 6, 6, generator=torch.Generator().manual_seed(1))


@functools.cache
def heads(*wanted):
    module = seeded(lambda: Heads(*wanted)).eval().requires_grad_(False)
    return module, uf.Model.from_torch(module, IMAGES[:2], threads=1)


def confident_boxes(out):
    scores, labels = out["rows"][0].softmax(-1)[:, :-1].max(-1)
    return labels[scores > 0.5], torchvision.ops.box_convert(out["boxes"][0], "cxcywh", "xyxy")[scores > 0.5]


def boxes_differ(a, b):
    from scipy.optimize import linear_sum_assignment

    (labels, boxes), (other_labels, other_boxes) = confident_boxes(a), confident_boxes(b)
    same = ((torchvision.ops.box_iou(boxes, other_boxes) >= 0.5) & (labels[:, None] == other_labels)).numpy()
    return same[linear_sum_assignment(same, maximize=True)].sum() < max(same.shape)


def moved(a, b):
    return max((b[key].double() - a[key]).norm() / a[key].norm() for key in a)


JUDGES = [
    (("scores", "maps"), None, lambda a, b: moved(a, b) > 0.01),
    (("scores", "maps"), "class", lambda a, b: a["scores"].argmax() != b["scores"].argmax()),
    (("scores", "maps"), "labels", lambda a, b: ((a["scores"] > 0) != (b["scores"] > 0)).any()),
    (("scores", "maps"), "embedding", lambda a, b: torch.cosine_similarity(a["scores"], b["scores"]) < 0.999),
    (("one",), "values", lambda a, b: abs(a["one"] - b["one"]) > 0.01),
    (("maps",), "pixels", lambda a, b: (a["maps"].argmax(1) != b["maps"].argmax(1)).float().mean() > 0.01),
    (("mask",), "pixels", lambda a, b: ((a["mask"] > 0.5) != (b["mask"] > 0.5)).float().mean() > 0.01),
    (("rows", "boxes"), "tokens", lambda a, b: (a["rows"].argmax(2) != b["rows"].argmax(2)).any()),
    (("rows", "boxes"), "boxes", boxes_differ),
]


@pytest.mark.parametrize("wanted, judge, is_harm", JUDGES, ids=[f"{j[0][0]}-{j[1]}" for j in JUDGES])
def test_each_judge_counts_what_a_hook_loop_counts(wanted, judge, is_harm):
    module, model = heads(*wanted)
    options = dict(sites="body.0", bits="21-24,31", shape="row", by="none", trials=20, log_faults=True)
    results = model.scan(IMAGES, judge=judge, **options)
    harmed = 0
    for trial in range(20):
        for number, image in enumerate(IMAGES[:, None]):
            faults = [f for f in results.faults if (f.get("trial", 0), f["input"]) == (trial, number)]
            with unflip.torch.strike(module, faults):
                struck = module(image)
            harmed += bool(is_harm(module(image), struck))
    assert 0 < harmed < 120 and results["cells"][0]["outcomes"]["silent"] == harmed
    assert results["judge"] == (judge or "values")


def test_a_graph_without_a_task_says_how_it_is_judged(tmp_path):
    module, model = heads("scores", "maps")
    results = model.scan(IMAGES, by="role", margin=20, store=tmp_path / "run.db", judge=None)
    assert '"values", which a graph without a task gets by default' in " ".join(str(results).split())
    assert "<html" in results.to_html()
    with pytest.raises(uf.UsageError, match=r'"scores" is \[1, 4\].*does not suit.*class, labels'):
        model.scan(IMAGES, judge="pixels")
    labels = module(IMAGES)["scores"].argmax(1)
    labels[:3] = (labels[:3] + 1) % 4
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(IMAGES, labels), batch_size=4)
    assert model.eval(loader, task="classification")["clean"] == 50
    outputs = model.forward({"image": IMAGES.numpy()})
    for name, expected in module(IMAGES).items():
        assert_same(outputs[name], expected.numpy())
        assert outputs[name].shape == expected.shape


def assert_replays(model, inputs, judge="values", **options):
    for target in "activations", "weights":
        faults = model.scan(
            inputs, target=target, bits=22, by="role", trials=3, log_faults=True, **options
        ).faults
        agreement = unflip.torch.replay(model, inputs, faults, judge=judge)
        assert len(agreement.runs) > sum(agreement.skipped.values()), agreement.skipped
        for run in agreement.runs:
            assert run.torch.distance == pytest.approx(run.unflip.distance, rel=0.01, abs=1e-5), run.faults


def test_torchvisions_resnet_keeps_its_names_and_its_batch_norms():
    block = torchvision.models.resnet.BasicBlock
    module = seeded(lambda: torchvision.models.ResNet(block, [1, 1, 1, 1], num_classes=5))
    before, images = copy.deepcopy(module.state_dict()), torch.randn(2, 3, 32, 32)
    model = uf.Model.from_torch(module, images, threads=1)
    assert module.training and all(torch.equal(t, module.state_dict()[name]) for name, t in before.items())
    sites = {site.name: site for site in model.sites()}
    assert {"conv1", "bn1", "layer1.0.relu", "layer1.0.relu_2", "layer2.0.downsample.0", "fc"} <= sites.keys()
    assert sites["layer2.0.conv1"].weight_shape == (128, 64, 3, 3) and sites["bn1"].statistics == 128
    assert_same(model.read_site(images[:1], "conv1"), module.conv1(images[:1])[0].detach().numpy())
    assert_replays(model, images[:1])


def test_a_transformers_model_takes_any_length():
    module, tokenizer = tiny.load("bert-classifier")
    module.set_attn_implementation("sdpa")
    model = uf.Model.from_torch(
        module, tokenizer(tiny.TEXTS[:2], padding=True, return_tensors="pt"), threads=1
    )
    assert module.config._attn_implementation == "sdpa"
    inputs = [dict(tokenizer(text, return_tensors="pt")) for text in tiny.TEXTS[2:4]]
    assert_same(model.forward(inputs), np.concatenate([module(**one).logits.detach() for one in inputs]))
    assert "attn.softmax" in {site.role for site in model.sites()}
    assert_replays(model, inputs[:1])
    module.set_attn_implementation("eager")


def test_an_example_without_a_batch_is_one_input():
    module = seeded(lambda: nn.Sequential(nn.Linear(5, 3), nn.Softmax(0))).requires_grad_(False)
    model, examples = uf.Model.from_torch(module, torch.randn(4, 5), threads=1), torch.randn(2, 4, 5)
    assert model.forward(examples[0]).shape == (4, 3)
    assert_same(model.forward(examples), torch.stack([module(one) for one in examples]).numpy())
    with pytest.raises(uf.UsageError, match=r"takes the shape \[4, 5\], and was given \[3, 5\]"):
        model.forward(examples[0, :3])


class Branching(nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1


class TwoFaced(nn.Module):
    def forward(self, x):
        return x * (2 if torch.compiler.is_exporting() else 3)


@pytest.mark.parametrize(
    "module, error, message",
    [
        (Branching(), uf.UnsupportedError, "(?s)could not export Branching: .*data-dependent.*torch.where"),
        (TwoFaced(), uf.UnsupportedError, "TwoFaced and its export differ on the example"),
        (nn.Linear(2, 2), uf.UsageError, "Linear fails on the example"),
    ],
)
def test_a_module_that_cannot_be_had_is_refused_with_the_reason(module, error, message):
    with pytest.raises(error, match=message):
        uf.Model.from_torch(module, torch.ones(1, 3))
