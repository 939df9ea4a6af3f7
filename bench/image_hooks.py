"""A PyTorch hook loop on ResNet or Swin, which makes the faults of one of unflip's logs."""

import functools
from pathlib import Path
from typing import Any

import torch

from bench import exports
from bench.batches import Batch
from bench.models import Model
from bench.report import Record
from bench.timing import Job

SWIN_MODULES = {
    "attn.q": "attention.q_proj",
    "attn.k": "attention.k_proj",
    "attn.v": "attention.v_proj",
    "attn.out": "attention.o_proj",
    "ffn.up": "mlp.fc1",
    "ffn.down": "mlp.fc2",
}


def _module(classifier: Any, site: str) -> Any:
    _, layer, role = site.split(".", 2)
    if hasattr(classifier, "resnet"):
        block = [b for stage in classifier.resnet.encoder.stages for b in stage.layers][int(layer)]
        return (block.shortcut if role == "shortcut" else block.layer[int(role[-1]) - 1]).convolution
    stage, block = [(s, b) for s in classifier.swin.encoder.layers for b in s.blocks][int(layer)]
    return stage.downsample.reduction if role == "merge.reduce" else block.get_submodule(SWIN_MODULES[role])


def _strike(fault: Record, inputs: int, _: Any, __: Any, output: Any) -> None:
    """Swin's attention has a window, not an input, on its first axis."""
    values = output if output.ndim == 4 else output.view(inputs, -1, output.shape[-1])
    values.view(torch.int32)[(fault["input"], *fault["index"])] ^= torch.tensor(1 << fault["bit"]).int()


def job(model: Model, checkpoint: Path, threads: int, batch: Batch, trials: list[list[Record]]) -> Job:
    """A trial is one pass over the batch, with a fault for each input."""
    torch.set_num_threads(threads)
    module, pixels = exports.pytorch(model, checkpoint), torch.from_numpy(batch["pixel_values"])

    def run(faults: list[Record]) -> Any:
        hooks = [
            _module(module.inner, f["site"]).register_forward_hook(functools.partial(_strike, f, len(pixels)))
            for f in faults
        ]
        with torch.inference_mode():
            logits = module(pixels).numpy()
        for hook in hooks:
            hook.remove()
        return logits

    run([])
    return lambda: list(map(run, trials))
