"""unflip beside PyTorch on one GPU: python -m bench.gpu PATH/TO/unflip

It needs NumPy and PyTorch, and no downloads: the models are BERTs of real sizes with seeded random weights.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.seeded import SPECIALS, Shape, write_bert

SHAPES = {
    "MiniLM": Shape(6, 384, 12, 1536),
    "base": Shape(12, 768, 12, 3072),
    "stella": Shape(24, 1024, 16, 4096),
    "tiny": Shape(2, 32, 2, 48),
}
WORDS = [f"w{i}" for i in range(2000)]
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
LEAST_COSINE = {"f32": 0.99999, "bf16": 0.99}
ROLES = ["q", "k", "v", "scores", "softmax", "context"]
GRID = ["--sites", "attention", "--bits", "23-29", "--by", "role,layer,head,bit"]
SHORT, LONG = 24, 224  # tokens; texts of one length spare PyTorch any padding


class Bert:
    """As transformers runs it, with fused attention unless a fault falls inside that."""

    def __init__(self, tensors: dict[str, Any], shape: Shape, device: str, dtype: str) -> None:
        self.shape, self.device = shape, device
        self.w = {name: torch.from_numpy(t).to(device, TYPES[dtype]) for name, t in tensors.items()}

    def linear(self, name: str, x: Any) -> Any:
        return functional.linear(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def norm(self, name: str, x: Any) -> Any:
        gain, bias = self.w[f"{name}.LayerNorm.weight"], self.w[f"{name}.LayerNorm.bias"]
        return functional.layer_norm(x, gain.shape, gain, bias, 1e-12)

    def attend(self, name: str, x: Any, struck: str | None) -> Any:
        def hook(role: str, tensor: Any) -> Any:
            if role == struck:  # one value of each input, in head 0
                rows = torch.arange(len(tensor), device=self.device)
                token, column = (torch.randint(n, rows.shape, device=self.device) for n in tensor.shape[2:])
                tensor.view(torch.int32)[rows, 0, token, column] ^= 1 << 27
            return tensor

        q, k, v = (
            hook(
                part[0], self.linear(f"{name}.{part}", x).unflatten(2, (self.shape.heads, -1)).transpose(1, 2)
            )
            for part in ("query", "key", "value")
        )
        if struck in ("scores", "softmax"):
            scores = hook("scores", q @ k.transpose(2, 3)) * q.shape[3] ** -0.5
            context = hook("softmax", scores.softmax(3)) @ v
        else:
            context = functional.scaled_dot_product_attention(q, k, v)
        return hook("context", context).transpose(1, 2).flatten(2)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def __call__(self, ids: Any, layer: int = -1, role: str | None = None) -> Any:
        x = self.w["embeddings.word_embeddings.weight"][torch.from_numpy(ids).to(self.device)]
        x += self.w["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self.norm("embeddings", x + self.w["embeddings.token_type_embeddings.weight"][0])
        for i in range(self.shape.layers):
            at = f"encoder.layer.{i}"
            context = self.attend(f"{at}.attention.self", x, role if i == layer else None)
            x = self.norm(f"{at}.attention.output", x + self.linear(f"{at}.attention.output.dense", context))
            inner = functional.gelu(self.linear(f"{at}.intermediate.dense", x))
            x = self.norm(f"{at}.output", x + self.linear(f"{at}.output.dense", inner))
        return x.mean(1).float().cpu().numpy()


def fastest(job: Callable[..., object], *args: Any) -> float:
    """Of three passes after a first."""
    passes = []
    for _ in range(4):
        start = time.perf_counter()
        job(*args)
        passes.append(time.perf_counter() - start)
    return min(passes[1:])


class Race:
    def __init__(self, options: argparse.Namespace, name: str, folder: Path) -> None:
        self.options, self.name, self.folder, self.shape = options, name, folder, SHAPES[name]
        self.tensors = write_bert(folder, self.shape, WORDS)
        self.texts = folder / "texts.txt"

    def unflip(self, command: str, *args: Any, device: str = "cuda") -> str:
        line = [self.options.unflip, command, self.folder, *args, "--device", device, "--quiet"]
        return subprocess.run(list(map(str, line)), stdout=subprocess.PIPE, text=True, check=True).stdout

    def peer(self, dtype: str) -> Bert:
        return Bert(self.tensors, self.shape, self.options.torch_device, dtype)

    def write_texts(self, count: int, tokens: int) -> Any:
        """Returns their ids."""
        words = np.random.default_rng(1).integers(len(WORDS), size=(count, tokens - 2))
        self.texts.write_text("".join(" ".join(WORDS[w] for w in row) + "\n" for row in words))
        ends = SPECIALS.index("[CLS]"), SPECIALS.index("[SEP]")
        return np.pad(words + len(SPECIALS), ((0, 0), (1, 1)), constant_values=((0, 0), ends))

    def embed(self, *args: Any, device: str = "cuda") -> Any:
        self.unflip("embed", self.texts, "-o", self.folder / "out.npy", *args, device=device)
        return np.load(self.folder / "out.npy")

    def agrees(self) -> bool:
        """With the CPU to the bit, struck and repaired; and with PyTorch closely."""
        ids = self.write_texts(8, SHORT)
        faults = ["--bits", "23-29", "--count", 3]
        same = all(
            self.embed(*args).tobytes() == self.embed(*args, device="cpu").tobytes()
            for args in (faults, [*faults, "--protect", "none"])
        )
        print(f"{self.name}: fp32 {'equals' if same else 'DIFFERS FROM'} the CPU's", end="")
        for dtype, least in LEAST_COSINE.items():
            pair = torch.from_numpy(self.embed("--dtype", dtype)), torch.from_numpy(self.peer(dtype)(ids))
            cosine = float(torch.cosine_similarity(*pair).min())
            print(f"; {dtype}'s cosine to PyTorch is {cosine:.6f}", end="")
            same &= cosine >= least
        print(flush=True)
        return same

    def inference(self, dtype: str, batch: int, tokens: int) -> None:
        ids = self.write_texts(batch, tokens)
        sizes = ["--limit", batch, "--batch", batch]
        (row,) = json.loads(self.unflip("bench", "--data", self.texts, *sizes, "--dtype", dtype, "--json"))[
            "rows"
        ]
        ours, theirs = row["unprotected"]["inputs_per_second"], batch / fastest(self.peer(dtype), ids)
        print(
            f"  {dtype:4} {batch:4} x {tokens:3} tokens: {ours:9.1f} inputs/s, PyTorch {theirs:9.1f};"
            f" {ours / theirs:.2f}x; repair {row['overhead_percent']:+.1f}%",
            flush=True,
        )

    def campaign(self) -> None:
        """Sapkal's grid, with every layer and role, over as many heads and inputs as take some seconds."""
        work = self.shape.layers**2 * self.shape.width**2 * self.shape.heads
        self.write_texts(max(1, min(self.options.batch // 4, int(2e10 / work))), SHORT)
        scan = json.loads(self.unflip("scan", "--data", self.texts, *GRID, "--json"))
        ours = sum(cell["runs"] for cell in scan["cells"]) / scan["seconds"]
        ids, peer = self.write_texts(self.options.batch, SHORT), self.peer("f32")
        theirs = len(ids) * len(ROLES) / sum(fastest(peer, ids, 0, role) for role in ROLES)
        print(
            f"  exact campaign: {ours:9.0f} runs/s, hook loop {theirs:9.0f}; {ours / theirs:.2f}x", flush=True
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unflip")
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=["MiniLM", "base", "stella"])
    parser.add_argument("--batch", type=int, default=256, help="of short texts")
    parser.add_argument("--torch-device", default="cuda")
    options = parser.parse_args()
    torch.set_float32_matmul_precision("highest")  # fp32, and not TF32
    print("PyTorch", torch.__version__, "on", options.torch_device)
    agree = True
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            race = Race(options, name, Path(folder))
            agree &= race.agrees()
            for dtype in TYPES:
                for batch, tokens in [(1, SHORT), (options.batch, SHORT), (options.batch // 8, LONG)]:
                    if batch:
                        race.inference(dtype, batch, tokens)
            race.campaign()
    return not agree


if __name__ == "__main__":
    sys.exit(main())
