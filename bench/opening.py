"""How long a model takes to open under `repair`, and how large it is: as a checkpoint, and as a pack.

python -m bench.opening [MODEL...]"""

import sys
import tempfile
import time
from pathlib import Path

from bench.package import import_unflip

unflip = import_unflip()
MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-50", "google/vit-base-patch16-224"]
TURNS = 5  # the first also fills the page cache


def seconds_to_open(path: Path, dtype: str) -> float:
    start = time.perf_counter()
    with unflip.Model(path, dtype=dtype):
        return time.perf_counter() - start


def main() -> None:
    print("| model | type | checkpoint, ms | pack, ms | ratio | pack over its weights |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        pack = Path(scratch, "model.unflip")
        for name in sys.argv[1:] or MODELS:
            for dtype in "f32", "int8":
                with unflip.Model(name, dtype=dtype) as model:
                    info, folder = model.pack(pack), model.folder
                turns = [[seconds_to_open(path, dtype) for path in (folder, pack)] for _ in range(TURNS)]
                slow, quick = (1000 * min(column) for column in zip(*turns, strict=True))
                larger = info.bytes / info.weight_bytes - 1
                print(f"| {name} | {dtype} | {slow:.0f} | {quick:.0f} | {slow / quick:.1f} | {larger:.1%} |")


if __name__ == "__main__":
    main()
