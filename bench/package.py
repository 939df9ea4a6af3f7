"""The checkout's Python package, on one of its builds."""

import os
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def import_unflip(build: Path = ROOT / "build") -> Any:
    sys.path.insert(0, str(ROOT / "python"))
    os.environ["UNFLIP_LIBRARY"] = str(build / "lib" / "libunflip.so")
    import unflip

    return unflip
