"""ResNets and Swin against transformers and timm, from the image file on: every site, and the same flips."""

import dataclasses
import functools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import timm
import tiny
import torch
import transformers as hf
from outputs import assert_same, refusal
from PIL import Image
from safetensors.torch import save_file

from unflip import Model

CROPPED = functools.partial(hf.ConvNextImageProcessorPil, size={"shortest_edge": 29}, crop_pct=0.9)
RESNET = dict(embedding_size=10, hidden_sizes=[16, 44, 72], depths=[2, 1, 1], num_labels=3)
SWIN = dict(embed_dim=12, depths=[2, 2], num_heads=[2, 3], window_size=3, mlp_ratio=1.5, num_labels=3)


def warped(height, width):
    return functools.partial(hf.ViTImageProcessorPil, size={"height": height, "width": width})


TRANSFORMERS = {
    "resnet": (hf.ResNetConfig(**RESNET), CROPPED),
    "resnet-basic": (hf.ResNetConfig(**RESNET, layer_type="basic", hidden_act="gelu"), warped(21, 35)),
    "swin": (hf.SwinConfig(**SWIN), warped(27, 38)),
    "swin-one-window": (hf.SwinConfig(**SWIN, image_size=24, use_absolute_embeddings=True), warped(24, 24)),
}
NARROW = dict(layers=[1, 2, 1, 1], channels=[16, 24, 8, 20])
TIMM = {
    "resnet18": NARROW,
    "resnet26t": NARROW | dict(stem_width=8),
    "resnext50d_32x4d": NARROW | dict(cardinality=5, base_width=12, stem_width=8),
    "wide_resnet50_2": NARROW | dict(num_classes=0),
}
PUBLISHED = [
    "microsoft/resnet-50",
    "microsoft/swin-tiny-patch4-window7-224",
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
]


@dataclasses.dataclass
class Reference:
    name: object  # what unflip opens
    module: torch.nn.Module
    prepare: object  # from a Pillow image to a batch of one

    def run(self, image):
        with torch.no_grad():
            result = self.module(self.prepare(Image.open(image).convert("RGB")))
        return getattr(result, "logits", result)[0].numpy()


def randomize(module):
    """Norms and biases start as ones and zeros, which would hide a mix-up."""
    torch.manual_seed(0)
    for name, tensor in module.state_dict().items():
        if name.endswith(("running_var", "weight")) and tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if name.endswith("weight") else 0.3)
    return module.eval()


def from_transformers(name):
    module = hf.AutoModelForImageClassification.from_pretrained(name, attn_implementation="eager")
    processor = hf.AutoImageProcessor.from_pretrained(name, backend="pil")
    return Reference(name, module, lambda image: processor(image, return_tensors="pt").pixel_values)


def from_timm(name, source):
    module = timm.create_model(f"{source}:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return Reference(name, module, lambda image: transform(image)[None])


def write_timm_config(folder, architecture, arguments):
    preprocessing = dict(input_size=[3, 37, 37], interpolation="bicubic", crop_pct=0.9, mean=[0.4, 0.5, 0.6])
    config = dict(
        architecture=architecture, model_args=arguments, num_classes=arguments.get("num_classes", 3)
    )
    folder.mkdir(exist_ok=True)
    config["pretrained_cfg"] = preprocessing | dict(std=[0.3, 0.2, 0.1], first_conv="conv1", classifier="fc")
    (folder / "config.json").write_text(json.dumps(config))


@functools.cache
def load(name):
    if name in PUBLISHED:
        return from_timm(name, "hf-hub") if name.startswith("timm") else from_transformers(name)
    folder = tiny.scratch() / f"vision-{name}"
    if name in TIMM:
        write_timm_config(folder, name, TIMM[name])
        module = randomize(timm.create_model(name, **dict(num_classes=3) | TIMM[name]))
        save_file(module.state_dict(), folder / "model.safetensors")
        return from_timm(folder, "local-dir")
    config, processor = TRANSFORMERS[name]
    randomize(hf.AutoModelForImageClassification.from_config(config)).save_pretrained(folder)
    processor().save_pretrained(folder)
    return from_transformers(folder)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return tiny.picture(tmp_path_factory.mktemp("vision") / "a.png")


# Each of these gives the module whose output is a site. A name that ends in "<" stands for its input.


def resnet_modules(model):
    def unit(prefix, names, module):
        parts = module.convolution, module.normalization, getattr(module, "activation", None)
        return {prefix + name: part for name, part in zip(names, parts, strict=False) if name}

    stem, blocks = model.resnet.embedder, [b for stage in model.resnet.encoder.stages for b in stage.layers]
    sites = unit("encoder.", ("conv", "norm", "act"), stem.embedder) | {"encoder.pool": stem.pooler}
    for number, block in enumerate(blocks):
        at = f"encoder.{number}."
        for i, layer in enumerate(block.layer, 1):
            sites |= unit(at, (f"conv{i}", f"norm{i}", i < len(block.layer) and f"act{i}"), layer)
        if hasattr(block.shortcut, "convolution"):
            sites |= unit(at, ("shortcut", "shortcut_norm"), block.shortcut)
        sites |= {at + "sum<": block.activation, at + "act": block}
    return sites | {"encoder.pixels<": stem, "pool": model.resnet.pooler, "head": model.classifier[1]}


def timm_modules(model):
    stem = list(model.conv1) if isinstance(model.conv1, torch.nn.Sequential) else [model.conv1]
    names = ["conv1", "norm1", "act1", "conv2", "norm2", "act2", "conv", "norm", "act", "pool"]
    sites = dict(
        zip(
            (f"encoder.{n}" for n in names[::-1]),
            [*stem, model.bn1, model.act1, model.maxpool][::-1],
            strict=False,
        )
    )
    stages = [stage for name, stage in model.named_children() if name.startswith("layer")]
    for number, block in enumerate(block for stage in stages for block in stage):
        at, last = f"encoder.{number}.", block.act3 if hasattr(block, "act3") else block.act2
        parts = {n.replace("bn", "norm"): m for n, m in block.named_children() if re.match("conv|bn|act", n)}
        parts |= zip(
            ["shortcut_norm", "shortcut", "shortcut_pool"], list(block.downsample or [])[::-1], strict=False
        )
        sites |= {at + n: m for n, m in parts.items() if m is not last and type(m) is not torch.nn.Identity}
        sites |= {at + "sum<": last, at + "act": last}
    return sites | {"encoder.pixels<": model, "pool": model.global_pool, "head": model.fc}


def swin_modules(model):
    swin, number = model.swin, 0
    sites = {"encoder.embed": swin.embeddings.patch_embeddings.projection, "encoder.pixels<": swin.embeddings}
    sites |= {"encoder.embed_norm": swin.embeddings.norm, "encoder.position": swin.embeddings}
    for stage in swin.encoder.layers:
        for block in stage.blocks:
            at, attention, number = f"encoder.{number}.", block.attention, number + 1
            sites |= {f"{at}attn.{n}": getattr(attention, f"{n[0]}_proj") for n in ("q", "k", "v", "out")}
            parts = {
                "attn.norm": block.layernorm_before,
                "attn.windows<": attention,
                "attn.softmax": attention,
            }
            parts |= {"attn.context<": attention.o_proj, "attn.map<": block.drop_path}
            parts |= {"attn.sum<": block.layernorm_after, "ffn.norm": block.layernorm_after, "ffn.sum": block}
            parts |= {"ffn.up": block.mlp.fc1, "ffn.act<": block.mlp.fc2, "ffn.down": block.mlp.fc2}
            sites |= {at + name: module for name, module in parts.items()}
        if merge := stage.downsample:
            sites |= {
                at + "merge.patches<": merge.norm,
                at + "merge.norm": merge.norm,
                at + "merge.reduce": merge,
            }
            sites[at + "merge.reduce"] = merge.reduction
    return sites | {"encoder.norm": swin.layernorm, "pool": swin.pooler, "head": model.classifier}


def modules_of(model):
    describe = (
        swin_modules
        if hasattr(model, "swin")
        else resnet_modules
        if hasattr(model, "resnet")
        else timm_modules
    )
    return describe(model)


def watch(modules, see):
    """Calls see(site, tensor) for each site in the next runs. Returns the hooks."""

    def after(site, _, __, output):
        if site.endswith("softmax"):  # [window, head, query, key]
            see(site, output[1].transpose(0, 1))
        else:
            see(site, output[0] if isinstance(output, tuple) else output)

    return [
        module.register_forward_pre_hook(lambda _, inputs, site=site[:-1]: see(site, inputs[0]))
        if site.endswith("<")
        else module.register_forward_hook(functools.partial(after, site))
        for site, module in modules.items()
    ]


def run_watched(reference, image, see):
    hooks = watch(modules_of(reference.module), see)
    try:
        return reference.run(image)
    finally:
        for hook in hooks:
            hook.remove()


def check_sites(reference, image, layers=None):
    want = {}
    run_watched(reference, image, lambda site, tensor: want.update({site: tensor.numpy().copy()}))
    with Model(reference.name, protect="none", threads=1) as model:
        for site in model.sites():
            if site.role == "attn.scores" or layers and site.layer not in (None, -1, *layers):
                continue
            got = model.read_site(image, site.name)
            if want[site.name].ndim == 4 and "softmax" not in site.name and site.name != "pool":
                assert got.shape == want[site.name].shape[1:], site.name
            assert_same(got.ravel(), want[site.name].ravel(), site.name)


@pytest.mark.parametrize("name", [*TRANSFORMERS, *TIMM])
def test_every_site(name, image):
    check_sites(load(name), image)


@pytest.mark.parametrize(
    "name", [PUBLISHED[2], *(pytest.param(name, marks=tiny.full) for name in PUBLISHED[:2] + PUBLISHED[3:])]
)
def test_published_checkpoints(name, image):
    check_sites(load(name), image, layers=[7])


def logits_under(unflip, reference, image, fault, folder):
    (folder / "faults.jsonl").write_text(json.dumps(fault) + "\n")
    options = ["--faults", folder / "faults.jsonl", "--protect", "none", "--threads", 1, "--json"]
    return np.array(json.loads(unflip("classify", reference.name, image, *options).stdout)["logits"])


def greatest(values):
    return list(map(int, np.unravel_index(int(values.argmax()), values.shape)))


def flip(values, index, bit):
    values.detach().view(torch.int32)[tuple(index)] ^= torch.tensor(1 << bit).to(torch.int32)


@pytest.mark.parametrize(
    "name, site",
    [
        ("resnet", "encoder.conv"),
        ("resnet-basic", "encoder.0.norm2"),
        ("resnet-basic", "encoder.2.shortcut"),
        ("resnext50d_32x4d", "encoder.1.conv2"),
        ("resnext50d_32x4d", "encoder.1.shortcut_pool"),
        ("swin", "encoder.embed"),
        ("swin", "encoder.1.attn.v"),
        ("swin", "encoder.1.merge.norm"),
    ],
)
def test_a_flipped_activation_is_pytorchs(unflip, image, tmp_path, name, site):
    reference, index = load(name), []

    def strike(seen, tensor):
        if seen == site:
            values = tensor[0] if tensor.ndim == 4 else tensor.view(-1, tensor.shape[-1])
            index.extend(greatest(values))
            flip(values, index, 31)

    want = run_watched(reference, image, strike)
    assert np.abs(want - reference.run(image)).max() > 1e-3
    fault = {"input": 0, "site": site, "index": index, "bit": 31}
    assert_same(logits_under(unflip, reference, image, fault, tmp_path), want)


@pytest.mark.parametrize(
    "name, site, suffix, tensor",
    [
        ("resnet", "encoder.conv", "", "weight"),
        ("resnet-basic", "encoder.1.conv2", "", "weight"),
        ("resnet", "encoder.norm", "", "weight"),
        ("resnet", "encoder.3.norm3", ".mean", "running_mean"),
        ("resnet-basic", "encoder.norm", ".variance", "running_var"),
        ("resnext50d_32x4d", "encoder.1.conv2", "", "weight"),
        ("swin", "encoder.embed", "", "weight"),
        ("swin", "encoder.1.attn.softmax", "", "relative_position_bias.relative_position_bias_table"),
    ],
)
def test_a_flipped_weight_is_pytorchs(unflip, image, tmp_path, name, site, suffix, tensor):
    reference = load(name)
    values = modules_of(reference.module)[site].state_dict()[tensor]
    index = greatest(values)
    flip(values, index, 26)
    want = reference.run(image)
    flip(values, index, 26)
    assert np.abs(want - reference.run(image)).max() > 1e-4 * np.abs(want).max()
    fault = {"target": "weights", "site": site + suffix, "index": index, "bit": 26}
    assert_same(logits_under(unflip, reference, image, fault, tmp_path), want)


@pytest.mark.parametrize("name", ["resnet", "swin"])
def test_each_option_of_the_config_is_followed_or_refused(name, image, tmp_path):
    from test_checkpoint_options import SHAPE_ERRORS, each_edit, run_or_refuse

    config = TRANSFORMERS[name][0]
    others = dict(hidden_act="silu", layer_type="basic", depths=[1, 1], hidden_sizes=[8, 8], num_heads=[1, 1])
    for key, value in config.to_diff_dict().items():
        if isinstance(value, int | float) and key not in others:
            others[key] = (
                not value if isinstance(value, bool) else value + (1 if isinstance(value, int) else 0.25)
            )
    own = {field.name for field in dataclasses.fields(config)} - {
        f.name for f in dataclasses.fields(hf.PreTrainedConfig)
    }
    assert own - set(others) <= {"_out_features", "_out_indices"}  # these only choose a backbone's outputs
    folder = shutil.copytree(load(name).name, tmp_path / name)

    def logits():
        with Model(folder, protect="none", threads=1) as model:
            return model.read_site(image, "head").ravel()

    for key in each_edit(folder / "config.json", [(key, others[key]) for key in sorted(own & set(others))]):
        got = run_or_refuse(logits, key, *SHAPE_ERRORS, "image_size")
        if got is not None:
            assert_same(got, from_transformers(folder).run(image), key)


def test_every_name_in_timms_table_has_timms_sizes(tmp_path):
    """Each is made narrow, which leaves its depths, groups, stem and shortcuts as they are."""
    source = (Path(__file__).parents[2] / "src/models/timm_resnet.c").read_text()
    for name in re.findall(r'^    \{"(\w*resne\w+)", \{', source, re.MULTILINE):
        arguments = dict(channels=[16, 2, 2, 2] if "x" not in name else [16] * 4)
        with torch.device("meta"):
            state = timm.create_model(name, num_classes=3, **arguments).state_dict()
        write_timm_config(tmp_path, name, arguments)
        zeros = {key: torch.zeros(tensor.shape, dtype=torch.float16) for key, tensor in state.items()}
        save_file(zeros, tmp_path / "model.safetensors")
        Model(tmp_path, protect="none", threads=1).close()


@pytest.mark.parametrize(
    "architecture, arguments, key",
    [
        ("seresnet50", {}, "architecture"),
        ("vit_base_patch16_224", {}, "architecture"),
        ("resnet18", {"act_layer": "silu"}, "act_layer"),
        ("resnet18", {"output_stride": 16}, "output_stride"),
        ("resnet18", {"global_pool": "max"}, "global_pool"),
    ],
)
def test_timms_other_models_are_refused_by_name(tmp_path, architecture, arguments, key):
    write_timm_config(tmp_path, architecture, arguments)
    assert f'"{key}"' in refusal(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name, targets",
    [
        ("swin", ["q_proj", "k_proj", "v_proj", "o_proj", "fc1", "fc2", "reduction"]),
        ("resnet", ["convolution"]),
    ],
)
def test_a_lora_adapter(name, targets, image, tmp_path):
    reference = from_transformers(load(name).name)
    before = reference.run(image)
    config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False)
    peft.get_peft_model(reference.module, config).eval().save_pretrained(tmp_path)
    want = reference.run(image)
    assert np.abs(want - before).max() > 1e-3
    with Model(tmp_path, protect="none", threads=1) as model:
        assert_same(model.read_site(image, "head").ravel(), want)


@pytest.mark.parametrize("name, dtype", [("resnet", "int8"), ("resnext50d_32x4d", "bf16"), ("swin", "f32")])
def test_a_session_that_is_set_up_allocates_nothing(drive, name, dtype):
    counts = json.loads(drive("allocations", load(name).name, "repair", dtype, 2, 1, 10, 0, "").stdout)
    assert counts["allocations"] == 0 and counts["repairs"] and counts["reloads"]
