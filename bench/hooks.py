"""Fault campaigns as they are run in PyTorch. Each strikes real tokens only, with a real IEEE flip."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bench import exports
from bench.batches import Array, Batch
from bench.models import Model
from bench.peers import generate
from bench.timing import Job

ROLES = ["attn.q", "attn.k", "attn.v", "attn.scores", "attn.softmax", "attn.context"]
LINEAR = {
    "attn.q": "attention.self.query",
    "attn.k": "attention.self.key",
    "attn.v": "attention.self.value",
    "attn.out": "attention.output.dense",
    "ffn.up": "intermediate.dense",
    "ffn.down": "output.dense",
}


@dataclass
class Strike:
    """One batch of one cell: a fault in each input's activation, or one in the weights for them all."""

    batch: Batch
    layer: int
    role: str
    bit: int
    indices: Array  # [faults, the site's dimensions], as in a fault list
    weights: bool = False

    def places(self, shape: Any) -> Any:
        """In the flattened tensor."""
        inputs = [] if self.weights else [np.arange(len(self.indices))]
        return torch.from_numpy(np.ravel_multi_index((*inputs, *self.indices.T), tuple(shape)))

    def flip(self, tensor: Any) -> None:
        flip(tensor, self.places(tensor.shape), torch.tensor(self.bit))


def flip(tensor: Any, places: Any, bits: Any) -> None:
    tensor.view(torch.int32).view(-1)[places] ^= (1 << bits).to(torch.int32)


class Tap(nn.Module):  # type: ignore[misc]
    """Something to hook, since scores, softmax and context are no module's output in transformers."""

    weight = torch.empty(0)  # PyTorchFI asks every layer for one

    def __init__(self, layer: int, role: str) -> None:
        super().__init__()
        self.site = layer, role

    def forward(self, x: Any) -> Any:
        return x


class Attention(nn.Module):  # type: ignore[misc]
    """BERT's, with taps. It keeps PyTorch's fused kernel unless a fault falls inside that."""

    def __init__(self, stock: Any, layer: int) -> None:
        super().__init__()
        self.query, self.key, self.value = stock.query, stock.key, stock.value
        self.heads = stock.num_attention_heads
        self.taps = nn.ModuleList(Tap(layer, role) for role in ROLES)
        self.fused = True

    def forward(self, x: Any, attention_mask: Any = None, **_: Any) -> tuple[Any, None]:
        q, k, v = (
            tap(linear(x)).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for tap, linear in zip(self.taps, (self.query, self.key, self.value), strict=False)
        )
        if self.fused:
            context = nn.functional.scaled_dot_product_attention(q, k, v, attention_mask)
        else:
            scores = self.taps[3](q @ k.transpose(2, 3)) * q.shape[3] ** -0.5
            context = self.taps[4](scores.masked_fill(~attention_mask, -torch.inf).softmax(3)) @ v
        return self.taps[5](context.transpose(1, 2).flatten(2).contiguous()), None


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Model, checkpoint: Path) -> None:
        super().__init__()
        bert = exports.pytorch(model, checkpoint).inner
        self.model, self.embeddings, self.layers = model, bert.embeddings, bert.encoder.layer
        for number, layer in enumerate(self.layers):
            layer.attention.self = Attention(layer.attention.self, number)

    def states(self, x: Any, mask: Any, layers: slice) -> Any:
        for layer in self.layers[layers]:
            x = layer(x, mask[:, None, None, :].bool())
        return x

    def forward(self, ids: Any, mask: Any = None, first: int = 0, state: Any = None) -> Any:
        if mask is None:  # PyTorchFI's first call, with random floats
            ids, mask = torch.ones_like(ids, dtype=torch.long), torch.ones_like(ids)
        x = self.embeddings(ids) if state is None else state
        return exports.pool(self.model, self.states(x, mask, slice(first, None)), mask)


# An injector gives the encoder to run, and a function that arms a strike and returns what disarms it.
Arm = Callable[[Strike], Callable[[], object]]


def _tap(encoder: Encoder, strike: Strike) -> Any:
    return encoder.layers[strike.layer].attention.self.taps[ROLES.index(strike.role)]


def _hook(encoder: Encoder) -> tuple[Encoder, Arm]:
    def arm(strike: Strike) -> Any:
        if not strike.weights:
            return _tap(encoder, strike).register_forward_hook(lambda _, __, out: strike.flip(out)).remove
        matrix = encoder.layers[strike.layer].get_submodule(LINEAR[strike.role]).weight
        strike.flip(matrix)
        return lambda: strike.flip(matrix)

    return encoder, arm


def _pytorchfi(encoder: Encoder) -> tuple[Encoder, Arm]:
    from pytorchfi.core import fault_injection

    armed: list[Strike] = []

    def inject(tap: Tap, _: Any, output: Any) -> None:
        if armed and tap.site == (armed[0].layer, armed[0].role):
            armed[0].flip(output)

    def arm(strike: Strike) -> Any:
        armed.append(strike)
        return armed.clear

    injector = fault_injection(encoder, 32, input_shape=[8], layer_types=[Tap])
    return injector.declare_neuron_fi(function=inject), arm


def _mrfi(encoder: Encoder) -> tuple[Encoder, Arm]:
    import mrfi

    # Its own selectors would put some faults on padding.
    config = {"type": "activation_out", "module_type": "Tap", "enabled": False}
    config |= {"selector": {"method": "listed"}, "error_mode": {"method": "FloatFixedBitFlip", "bit": 0}}
    mrfi.MRFI(encoder, mrfi.EasyConfig({"faultinject": [config]}))

    def arm(strike: Strike) -> Any:
        mrfi.add_function("listed", strike.places)
        injection = _tap(encoder, strike).FI_config.activation_out[0]
        injection.error_mode.args.bit, injection.enabled = strike.bit, True
        return functools.partial(setattr, injection, "enabled", False)

    return encoder, arm


INJECTORS = {"hook": _hook, "restart": _hook, "PyTorchFI": _pytorchfi, "MRFI": _mrfi}


def single_job(peer: str, model: Model, checkpoint: Path, threads: int, strikes: list[Strike]) -> Job:
    """Clean states for `restart` are made beforehand, since a whole grid would share them."""
    torch.set_num_threads(threads)
    encoder, arm = INJECTORS[peer](Encoder(model, checkpoint))
    calls = []
    with torch.inference_mode():
        for strike in strikes:
            ids, mask = map(torch.from_numpy, strike.batch.values())
            first = strike.layer if peer == "restart" else 0
            state = encoder.states(encoder.embeddings(ids), mask, slice(first)) if first else None
            calls.append((ids, mask, first, state))
        encoder(*calls[0])

    def run(strike: Strike, call: tuple[Any, ...]) -> Any:
        attention = encoder.layers[strike.layer].attention.self
        attention.fused = strike.role not in ("attn.scores", "attn.softmax")
        disarm = arm(strike)
        with torch.inference_mode():
            vectors = encoder(*call).numpy()
        disarm()
        attention.fused = True
        return vectors

    return lambda: list(map(run, strikes, calls))


def dense_job(model: Model, checkpoint: Path, threads: int, batch: Batch, rates: list[float]) -> Job:
    """One trial at each rate, in the layers' linear sites: their weights if the model writes, or else
    their activations. The job returns the number of faults."""
    torch.set_num_threads(threads)
    module = exports.pytorch(model, checkpoint)
    in_layers = [(name, m) for name, m in module.named_modules() if any(map(str.isdigit, name.split(".")))]
    linears = [m for _, m in in_layers if isinstance(m, nn.Linear)]
    draw = np.random.default_rng(0)
    made: list[tuple[Any, Any, Any]] = []

    def strike(tensor: Any, rate: float) -> None:
        places = draw.choice(tensor.numel(), draw.binomial(tensor.numel(), rate), replace=False)
        fault = torch.from_numpy(places), torch.from_numpy(draw.integers(32, size=len(places)))
        flip(tensor, *fault)
        made.append((tensor if model.new_tokens else None, *fault))

    def trial(rate: float) -> int:
        made.clear()
        if model.new_tokens:
            for linear in linears:
                strike(linear.weight, rate)
            generate(module, model, batch)
            for fault in made:
                flip(*fault)
        else:
            hooks = [m.register_forward_hook(lambda _, __, out: strike(out, rate)) for m in linears]
            module(torch.from_numpy(batch["pixel_values"]))
            for hook in hooks:
                hook.remove()
        return sum(len(places) for _, places, _ in made)

    def job() -> int:
        with torch.inference_mode():
            return sum(map(trial, rates))

    return job
