"""Sites in a user's own module, and in transformers' and timm's ResNets and Swin, and faults in them."""

import contextlib
import functools
import itertools
import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch

from unflip._errors import UnsupportedError, UsageError
from unflip.torch._bits import Fault, Struck, apply, fits
from unflip.torch._watch import InsideAttention

PARAMETERS = {"": "weight", ".bias": "bias", ".mean": "running_mean", ".variance": "running_var"}


class Place(NamedTuple):
    module: Any
    side: str = "output"  # or "input"; or "scores" or "softmax", within an attention module
    call: int = 1


Places = dict[str, Place]


def _given(module: Any) -> Place:
    return Place(module, "input")


def _resnet(model: Any) -> Places:
    def unit(prefix: str, names: Iterable[str], module: Any) -> Places:
        parts = module.convolution, module.normalization, getattr(module, "activation", None)
        return {prefix + name: Place(part) for name, part in zip(names, parts, strict=False)}

    base = model.base_model
    sites = unit("encoder.", ("conv", "norm", "act"), base.embedder.embedder)
    sites |= {"encoder.pixels": _given(base.embedder), "encoder.pool": Place(base.embedder.pooler)}
    for number, block in enumerate(block for stage in base.encoder.stages for block in stage.layers):
        at = f"encoder.{number}."
        for i, layer in enumerate(block.layer, 1):
            sites |= unit(at, (f"conv{i}", f"norm{i}", f"act{i}")[: 2 + (i < len(block.layer))], layer)
        if hasattr(block.shortcut, "convolution"):
            sites |= unit(at, ("shortcut", "shortcut_norm"), block.shortcut)
        sites |= {at + "sum": _given(block.activation), at + "act": Place(block)}
    sites["pool"] = Place(base.pooler)
    return sites | ({"head": Place(model.classifier[1])} if model is not base else {})


def _timm_resnet(model: Any) -> Places:
    stem = [
        *(model.conv1 if isinstance(model.conv1, torch.nn.Sequential) else [model.conv1]),
        model.bn1,
        model.act1,
    ]
    names = ["conv1", "norm1", "act1", "conv2", "norm2", "act2", "conv", "norm", "act"][-len(stem) :]
    sites = {f"encoder.{name}": Place(module) for name, module in zip(names, stem, strict=True)}
    stages = (stage for name, stage in model.named_children() if name.startswith("layer"))
    for number, block in enumerate(itertools.chain(*stages)):
        at, last = f"encoder.{number}.", getattr(block, "act3", block.act2)
        parts = {n.replace("bn", "norm"): m for n, m in block.named_children() if re.match("conv|bn|act", n)}
        parts |= zip(
            ["shortcut_norm", "shortcut", "shortcut_pool"], list(block.downsample or [])[::-1], strict=False
        )
        sites |= {at + name: Place(module) for name, module in parts.items() if module is not last}
        sites |= {at + "sum": _given(last), at + "act": Place(last)}
    ends = {"encoder.pool": model.maxpool, "pool": model.global_pool, "head": model.fc}
    return (
        sites
        | {name: Place(module) for name, module in ends.items()}
        | {"encoder.pixels": _given(model.conv1)}
    )


def _swin_block(block: Any) -> Places:
    attention = block.attention
    outputs = {f"attn.{role}": getattr(attention, f"{role[0]}_proj") for role in ("q", "k", "v", "out")}
    outputs |= {"attn.norm": block.layernorm_before, "ffn.norm": block.layernorm_after, "ffn.sum": block}
    outputs |= {"ffn.up": block.mlp.fc1, "ffn.down": block.mlp.fc2}
    inputs = {"attn.windows": attention, "attn.context": attention.o_proj, "attn.map": block.drop_path}
    inputs |= {"attn.sum": block.layernorm_after, "ffn.act": block.mlp.fc2}
    sites = {role: Place(module) for role, module in outputs.items()}
    sites |= {role: _given(module) for role, module in inputs.items()}
    return sites | {f"attn.{side}": Place(attention, side) for side in ("scores", "softmax")}


def _swin(model: Any) -> Places:
    base, numbers = model.base_model, itertools.count()
    embeddings = base.embeddings
    sites = {
        "encoder.pixels": _given(embeddings),
        "encoder.embed": Place(embeddings.patch_embeddings.projection),
    }
    sites |= {"encoder.embed_norm": Place(embeddings.norm), "encoder.position": Place(embeddings)}
    for stage in base.encoder.layers:
        for block in stage.blocks:
            at = f"encoder.{next(numbers)}."
            sites |= {at + role: place for role, place in _swin_block(block).items()}
        if merge := stage.downsample:
            sites |= {at + "merge.patches": _given(merge.norm), at + "merge.norm": Place(merge.norm)}
            sites[at + "merge.reduce"] = Place(merge.reduction)
    sites |= {"encoder.norm": Place(base.layernorm), "pool": Place(base.pooler)}
    return sites | ({"head": Place(model.classifier)} if model is not base else {})


def checkpoint_places(model: Any) -> Places | None:
    """Under the names that a checkpoint's sites have; None for other models than these."""
    kind = getattr(getattr(model, "config", None), "model_type", None)
    if type(model).__module__ == "timm.models.resnet":
        return _timm_resnet(model)
    return {"resnet": _resnet, "swin": _swin}[kind](model) if kind in ("resnet", "swin") else None


def own_places(model: Any, sites: Iterable[str]) -> Places:
    """Under the names that Model.from_torch gives: a module's path, with _2 after it for its second call."""
    modules, places = dict(model.named_modules(remove_duplicate=False)), {}
    for site in sites:
        path, _, call = site.rpartition("_")
        owner, _, role = site.rpartition(".")
        owner = owner.removesuffix(".attn") if owner not in modules else owner
        if site in modules:
            places[site] = Place(modules[site])
        elif path in modules and call.isdigit():
            places[site] = Place(modules[path], call=int(call))
        elif owner in modules and role in ("scores", "softmax"):
            places[site] = Place(modules[owner], role)
    return places


def _position(tensor: Any, index: list[int]) -> list[int] | None:
    """A site's index, which has no batch axis, as an index of the tensor. Windows count as more rows."""
    shape = list(tensor.shape)
    while len(shape) > max(len(index), 2) and shape[-1] == 1 and shape[0] == 1 and len(index) < 3:
        shape.pop()  # a pooled map is one row
    merged = max(len(shape) - len(index), 0) + 1
    seen = [1] * (len(index) - len(shape)) + [math.prod(shape[:merged]), *shape[merged:]]
    if len(seen) != len(index) or not all(0 <= i < size for i, size in zip(index, seen, strict=True)):
        return None
    place = functools.reduce(
        lambda before, axis: before * axis[1] + axis[0], zip(index, seen, strict=True), 0
    )
    return [int(i) for i in torch.unravel_index(torch.tensor(place), tensor.shape)]


def _check_same_value(struck: Struck, tolerance: float) -> None:
    """A log says what unflip found there. Another value means that the two lay the site out differently."""
    if "old" not in struck.fault:
        return
    (logged,) = struct.unpack(">f", bytes.fromhex(struck.fault["old"].removeprefix("0x")))
    if abs(logged - struck.old) > tolerance:
        raise UnsupportedError(f"{struck.fault['site']}: PyTorch holds another value at that index")


class _Striker:
    """The hooks of one site."""

    def __init__(self, place: Place, faults: list[Fault], struck: list[Struck]) -> None:
        self.place, self.faults, self.struck, self.calls = place, faults, struck, 0
        self.inside: Any = None

    def strike(self, tensor: Any) -> None:
        for fault in self.faults:
            if (index := _position(tensor, fault["index"])) is not None:
                rounding = 1e-3 * float(tensor.nan_to_num(0, 0, 0).abs().max())
                self.struck.append(apply(tensor, index, fault))
                if len(self.struck) == 1:  # later faults meet values that earlier ones have changed
                    _check_same_value(self.struck[0], rounding)

    def within(self, side: str, tensor: Any, source: Any) -> None:
        if side == self.place.side and tensor.dim() == 4:  # [window, head, query, key]
            by_head = tensor.transpose(0, 1).flatten(1, 2).clone()
            self.strike(by_head)
            tensor.transpose(0, 1).copy_(by_head.unflatten(1, (len(tensor), -1)))

    def before(self, module: Any, args: Any) -> None:
        self.calls += 1
        if self.calls == self.place.call and self.place.side == "input":
            self.strike(args[0])  # in place, since a residual branch reads it too
        elif self.calls == self.place.call and self.place.side != "output":
            self.inside = InsideAttention("", False, self.within).__enter__()

    def after(self, module: Any, args: Any, output: Any) -> Any:
        if self.inside:
            self.inside = self.inside.__exit__(None, None, None)
        first = output[0] if type(output) is tuple else output
        if self.calls != self.place.call or self.place.side != "output" or not torch.is_tensor(first):
            return None
        self.strike(own := first.clone())  # the output may be a view of what others read
        return (own, *output[1:]) if type(output) is tuple else own


def _weights(places: Places, site: str) -> Any:
    for suffix, attribute in PARAMETERS.items():
        place = places.get(site.removesuffix(suffix)) if site.endswith(suffix) else None
        tensor: Any = place and place.side == "output" and getattr(place.module, attribute, None)
        if place and torch.is_tensor(tensor):
            is_transposed = type(place.module).__name__ == "Conv1D" and not suffix  # GPT-2's
            return tensor.detach().T if is_transposed else tensor.detach()
    return None


def sites_of(faults: Iterable[Fault]) -> set[str]:
    """The sites that the faults name, and those whose parameters they may name."""
    return {fault.get("site", "").removesuffix(suffix) for fault in faults for suffix in PARAMETERS}


@contextlib.contextmanager
def strike_places(places: Places, faults: Iterable[Fault]) -> Iterator[list[Struck]]:
    struck: list[Struck] = []
    waiting: dict[str, list[Fault]] = defaultdict(list)
    with contextlib.ExitStack() as undo:
        for fault in faults:
            site, target, index = (
                fault.get("site", "the guard"),
                fault.get("target", "activations"),
                fault["index"],
            )
            if (
                target == "activations"
                and site in places
                and not fault.get("attempt")
                and not fault.get("pass")
            ):
                waiting[site].append(fault)
            elif target != "weights" or (tensor := _weights(places, site)) is None:
                raise UnsupportedError(f"{site}: no module in PyTorch has such a tensor to strike")
            elif not fits(tensor, index):
                error = UnsupportedError if "old" in fault else UsageError
                raise error(f"{site}: index {index} is outside PyTorch's {list(tensor.shape)}")
            else:
                undo.callback(tensor.__setitem__, tuple(index), tensor[tuple(index)].clone())
                struck.append(apply(tensor, index, fault))
                _check_same_value(struck[-1], 0)
        for site, own in waiting.items():
            striker = _Striker(places[site], own, struck)
            undo.enter_context(striker.place.module.register_forward_pre_hook(striker.before))
            undo.enter_context(striker.place.module.register_forward_hook(striker.after, always_call=True))
        yield struck
