"""Fixtures for the tests that compare unflip with independent references."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNFLIP_BUILD", ROOT / "build"))

# `import unflip` finds the checkout's package and the ordinary build, in child processes too.
sys.path.insert(0, str(ROOT / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
os.environ["UNFLIP_LIBRARY"] = str(BUILD / "lib" / "libunflip.so")

# The references are millions of lasting objects, which the collector would keep walking.
gc.set_threshold(50_000)


def run(program, args, status=0, **options):
    options.setdefault("encoding", "utf-8")
    done = subprocess.run([program, *map(str, args)], capture_output=True, **options)
    assert done.returncode == status, done.stderr
    return done


def compile_plugin(source, library, *more):
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-fvisibility=hidden"]
    run("cc", [*flags, f"-I{ROOT}/include", source, *more, "-o", library])
    return library


@pytest.fixture(scope="session")
def unflip():
    """Runs the command, and asserts its exit status."""
    return lambda *args, **options: run(BUILD / "unflip", args, **options)


@pytest.fixture(scope="session")
def drive():
    """Runs tests/drivers/NAME.c, and asserts its exit status."""
    return lambda name, *args, **options: run(BUILD / "tests" / f"drive_{name}", args, **options)


@pytest.fixture(scope="session")
def shared():
    """The folder of evaluation data, which is kept beside the checkout and not in it."""
    folder = Path(os.environ.get("UNFLIP_SHARED", ROOT.parent / "shared"))
    if not folder.is_dir():
        pytest.skip(f"no evaluation data at {folder}")
    return folder
