"""Checks that each folder of src/ includes only those before it, and that checks never see the injector."""

import re
import sys
from pathlib import Path

FOLDERS = ["base", "formats", "text", "kernels", "graph", "ops", "check", "exec", "cuda", "fault", "guard"]
FOLDERS += [
    "decode",
    "models",
    "pack",
    "runtime",
    "minimal",
    "options",
    "stats",
    "tasks",
    "store",
    "campaign",
    "stress",
    "report",
    "hub",
    "cli",
]

# What a folder must not include although it comes earlier. Taps are in exec/, after check/.
FORBIDDEN = {
    "check": {"ops"},  # checks, the executor and guards read descriptors, and name no kind of op
    "exec": {"ops"},
    "fault": {"ops"},
    "guard": {"ops", "exec", "fault"},
    # A stress test is evidence only if it shares nothing with the injector, and knows nothing of the checks.
    "stress": {"kernels", "graph", "ops", "check", "exec", "fault", "guard"},
}
GPU_USERS = {"runtime/backends.c"}
SOURCES = Path(__file__).resolve().parents[1] / "src"


def wrong_includes(path: Path) -> list[str]:
    name = path.relative_to(SOURCES)
    folder = name.parts[0]
    if folder not in FOLDERS:
        return [f"{path}: src/{folder} is not in the order of folders"]
    allowed = set(FOLDERS[: FOLDERS.index(folder) + 1]) - FORBIDDEN.get(folder, set())
    if folder != "cuda" and str(name) not in GPU_USERS:
        allowed.discard("cuda")
    found = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include "([^"/]+)/([^"]+)"', line)
        if include and include[1] not in allowed:
            found.append(f"{path}:{number}: {folder}/ must not include {include[1]}/{include[2]}")
    return found


if __name__ == "__main__":
    problems = [line for path in sorted(SOURCES.rglob("*.[ch]*")) for line in wrong_includes(path)]
    sys.exit("\n".join(problems) or None)
