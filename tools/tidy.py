"""Runs clang-tidy on every C file of some builds, once each: tidy.py JOBS BUILD..."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The analyzer's time goes into the few functions whose paths it cannot exhaust. These are the budgets of
# clang's own deep and shallow modes.
ANALYZER_STEPS = 225_000 if os.environ.get("UNFLIP_FULL") else 75_000
BUDGET = [
    f"--extra-arg={word}"
    for word in ("-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={ANALYZER_STEPS}")
]
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # they save the analyzer a fifth of its time


def main(builds: list[Path], jobs: int) -> int:
    # The kernels are compiled for several instruction sets; each of their files is checked under another.
    ways: dict[str, list[dict[str, str]]] = {}
    for build in builds:
        earlier = set(ways)
        for command in json.loads((build / "compile_commands.json").read_text()):
            if "UF_INTRINSICS" not in command["command"] and command["file"] not in earlier:
                command["command"] = re.sub(
                    r" -fno-(tree|schedule)-\S+", "", command["command"]
                )  # GCC's alone
                ways.setdefault(command["file"], []).append(command)
    chosen = [commands[i % len(commands)] for i, (_, commands) in enumerate(sorted(ways.items()))]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(chosen))

        def check(file: str) -> str:
            command = ["clang-tidy", "--quiet", *BUDGET, "-p", folder, file]
            done = subprocess.run(command, capture_output=True, text=True, env=os.environ | HUGE_PAGES)
            return done.stdout + done.stderr if done.returncode else ""

        complaints = "".join(pool.map(check, sorted(ways)))
    print(complaints or f"clang-tidy: {len(ways)} files are clean")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[2:]], int(sys.argv[1])))
