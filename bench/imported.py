"""ONNX files beside ONNX Runtime, and campaigns on PyTorch modules beside PyTorchFI, all from Python."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import exports, peers
from bench.batches import Batch, cosines, prepare
from bench.context import Context, say
from bench.data import batched, spread
from bench.models import MODELS, SMALL_FILES, Model, by_length, cached, download, folder
from bench.package import import_unflip
from bench.report import LEAST_ACCURACY, Record
from bench.timing import Job

TRANSFORMERS = ["minilm", "vit", "swin"]
CNNS = ["resnet18", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0"]  # torchvision's, seeded
ROWS = [
    "onnx-xenova",
    *(f"onnx-{name}" for name in TRANSFORMERS + CNNS),
    *(f"pytorchfi-{name}" for name in CNNS[:2]),
]
XENOVA = "Xenova/all-MiniLM-L6-v2"
TRIALS, PEER_TRIALS = 200, 12


def _cnn(name: str) -> Any:
    """Its BatchNorms have seen one batch, without which its values would fade to subnormals."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.get_model(name)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        module(torch.randn(4, 3, 224, 224))
    return module.eval().requires_grad_(False)


def _cnn_file(name: str) -> Path:
    def write(path: Path) -> None:
        import torch

        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(
            _cnn(name), example, path, input_names=["pixel_values"], external_data=False, verbose=False
        )

    return cached(Model(name, "image", ""), "plain-f32.onnx", write)


def embed_job(build: Path, model: Path, threads: int, texts: list[str]) -> Job:
    opened = import_unflip(build).Model(model, protect="none", threads=threads)
    return lambda: opened.encode(texts)


def forward_job(build: Path, path: Path, threads: int, batches: list[Batch]) -> Job:
    model = import_unflip(build).Model(path, protect="none", threads=threads)
    return lambda: np.concatenate([model.forward(batch) for batch in batches])


def onnxruntime_job(path: Path, threads: int, batches: list[Batch]) -> Job:
    session = peers.onnxruntime_session(path, threads)
    return lambda: np.concatenate([session.run(None, batch)[0] for batch in batches])


def scan_job(build: Path, name: str, threads: int, pixels: Any, trials: int) -> Job:
    """Like the next job, it strikes any bit of any convolution's output, and returns its number of runs."""
    import torch

    model = import_unflip(build).Model.from_torch(_cnn(name), torch.from_numpy(pixels[:1]), threads=threads)
    options = {"sites": "conv", "by": "none", "judge": "class", "trials": trials}
    return lambda: sum(cell["runs"] for cell in model.scan(pixels, **options)["cells"])


def pytorchfi_job(name: str, threads: int, pixels: Any, trials: int) -> Job:
    """PyTorchFI's usual loop copies the model for each fault. This one, which is faster, declares it once."""
    import torch
    from pytorchfi.core import fault_injection

    torch.set_num_threads(threads)
    module = _cnn(name).to(memory_format=torch.channels_last)
    batch = torch.from_numpy(pixels).contiguous(memory_format=torch.channels_last)
    injector = fault_injection(module, len(batch), input_shape=list(batch.shape[1:]))
    draw, armed = np.random.default_rng(0), [0]

    def inject(_: Any, __: Any, output: Any) -> None:
        for values in output if injector.get_current_layer() == armed[0] else []:
            index = tuple(map(int, draw.integers(values.shape)))
            values.view(torch.int32)[index] ^= torch.tensor(1 << int(draw.integers(32))).int()
        injector.updateLayer()

    faulty = injector.declare_neuron_fi(function=inject)

    def job() -> int:
        for _ in range(trials):
            armed[0] = draw.integers(injector.get_total_layers())
            injector.reset_current_layer()
            with torch.inference_mode():
                faulty(batch).argmax(1)
        return trials * len(batch)

    return job


def _jobs(context: Context, row: str, threads: int) -> tuple[int, dict[str, tuple[Any, ...]]]:
    """The row's batch size, and its contenders."""
    kind, name = row.split("-", 1)
    build, images = context.build, context.data.images[: context.size(4)]
    if kind == "pytorchfi":
        pixels = prepare(MODELS["resnet-50"], images)["pixel_values"]
        return len(images), {
            "unflip": (scan_job, build, name, threads, pixels, context.size(TRIALS, 2)),
            "PyTorchFI": (pytorchfi_job, name, threads, pixels, context.size(PEER_TRIALS, 2)),
        }
    if name in ("xenova", "minilm"):
        minilm = MODELS["minilm"]
        texts = spread(batched(by_length(minilm, context.data.short), context.size(32, 2)), context.size(4))
        batches = [prepare(minilm, batch) for batch in texts]
    else:
        batches = [prepare(MODELS["resnet-50"], [image]) for image in images]
    size = len(next(iter(batches[0].values())))
    if name == "xenova":
        file = download(XENOVA, [*SMALL_FILES, "onnx/model.onnx"]) / "onnx/model.onnx"
        flat = [text for batch in texts for text in batch]
        files = {"unflip": file, "native": folder(minilm)}
        return size, {peer: (embed_job, build, path, threads, flat) for peer, path in files.items()}
    file = _cnn_file(name) if name in CNNS else exports.onnx(MODELS[name])
    return size, {
        "unflip": (forward_job, build, file, threads, batches),
        "ORT": (onnxruntime_job, file, threads, batches),
    }


def _measure(context: Context, row: str, threads: int) -> Record | None:
    batch, jobs = _jobs(context, row, threads)
    wanted = {name: job for name, job in jobs.items() if name == "unflip" or context.wants(name)}
    speeds, ours = {}, None
    is_campaign = row.startswith("pytorchfi")
    for name, result in context.contenders.race(wanted, 1 if is_campaign else context.turns).items():
        if isinstance(result, Exception):
            context.complain(f"{name}, {row}", repr(result))
            continue
        seconds, outputs = result
        speeds[name] = (outputs if is_campaign else len(outputs)) / seconds
        ours = outputs if name == "unflip" else ours
        if (
            not is_campaign
            and ours is not None
            and not cosines(ours, outputs).min() >= LEAST_ACCURACY["inputs/s"]["f32"]
        ):
            context.complain(f"{name}, {row}", "its outputs are not ours")
    if "unflip" not in speeds:
        return None
    return {"row": row, "batch": batch, "threads": threads, "unflip": speeds.pop("unflip"), "peers": speeds}


def measure(context: Context, names: list[str]) -> Iterator[Record]:
    for row in (row for row in ROWS if row in names):
        for threads in context.threads:
            say(f"imported {row}, threads: {threads}")
            if record := _measure(context, row, threads):
                yield record
