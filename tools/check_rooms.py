"""Checks that each folder of src/ includes only those before it, and that faults and guards stay apart."""

import re
import sys
from pathlib import Path

ROOMS = ["base", "formats", "text", "kernels", "graph", "cuda", "fault", "guard", "models", "runtime"]
ROOMS += ["options", "stats", "tasks", "store", "campaign", "report", "hub", "cli"]
APART = {"fault", "guard"}
SOURCES = Path(__file__).resolve().parents[1] / "src"


def trespasses(path: Path) -> list[str]:
    room = path.relative_to(SOURCES).parts[0]
    if room not in ROOMS:
        return [f"{path}: src/{room} is not in the order of folders"]
    found = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include "([^"/]+)/([^"]+)"', line)
        if not include:
            continue
        other = include[1]
        # A guard must not see the injector, nor the taps that it makes.
        blind = room == "guard" and other == "graph" and include[2] not in ("graph.h", "names.h", "watch.h")
        if other not in ROOMS[: ROOMS.index(room) + 1] or {room, other} == APART or blind:
            found.append(f"{path}:{number}: {room}/ must not include {other}/{include[2]}")
    return found


if __name__ == "__main__":
    problems = [line for path in sorted(SOURCES.rglob("*.[ch]*")) for line in trespasses(path)]
    sys.exit("\n".join(problems) or None)
