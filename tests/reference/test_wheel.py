"""pip installs the package from a git URL, and from a wheel that carries its libraries.

There is one compile: pip keeps the wheel that it builds from a commit, which make_wheel.py then repairs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import small_study
from conftest import ROOT

results, study = small_study.results, small_study.study
SCAN = """
import sys, unflip
assert unflip.__file__.startswith(sys.prefix)
results = unflip.Model("model").scan(open("texts.txt").read().splitlines(), by="layer", bits=30)
assert "layer" in repr(results)
print(results.json)
"""
# What every manylinux system has.
SYSTEM = re.compile(r"linux-vdso|/lib.*/ld-linux|lib(c|m|z|dl|rt|pthread|resolv|gcc_s)\.so")


def output(*command, cwd=None):
    outside = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "UNFLIP_LIBRARY")}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=outside)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(venv, requirement):
    output(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = sys.executable, "-m", "pip", "--python", venv / "bin/python", "--cache-dir", venv.parent / "cache"
    output(*pip, "install", "--no-compile", requirement)
    return venv


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """Of the working tree as it is, committed or not."""
    folder = tmp_path_factory.mktemp("wheel")
    repository = folder / "repository"
    output("git", "init", repository)
    git = "git", "--git-dir", repository / ".git", "--work-tree", ROOT
    output(*git, "add", "--all", cwd=ROOT)
    output(
        *git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "--no-gpg-sign",
        "-m",
        "test",
    )
    return install(folder / "git", f"git+{repository.as_uri()}@{output(*git, 'rev-parse', 'HEAD').strip()}")


def check_scans(venv, data, results):
    wanted = results("scan model --data texts.txt --by layer --bits 30")["cells"]
    assert any(cell["outcomes"]["silent"] for cell in wanted)
    flags = "--data", "texts.txt", "--by", "layer", "--bits", 30, "--json"
    assert json.loads(output(venv / "bin/unflip", "scan", "model", *flags, cwd=data))["cells"] == wanted
    assert json.loads(output(venv / "bin/python", "-c", SCAN, cwd=data))["cells"] == wanted
    (packages,) = venv.glob("lib/*/site-packages")
    assert {path.name.split("-")[0] for path in packages.glob("*.dist-info")} == {"numpy", "unflip"}
    sources = [path.relative_to(ROOT / "python") for path in (ROOT / "python/unflip").rglob("*.py")]
    assert all((packages / path).exists() for path in [*sources, "unflip/py.typed"])
    return packages


def test_a_git_url(from_git, study, results):
    check_scans(from_git, study, results)


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="the licences come from Debian's packages")
def test_a_wheel_with_its_libraries(from_git, study, results):
    folder = from_git.parent
    (plain,) = (folder / "cache").rglob("unflip-*.whl")
    wheel = Path(output(sys.executable, ROOT / "tools/make_wheel.py", folder / "dist", plain).strip())
    assert "-py3-none-manylinux" in wheel.name
    packages = check_scans(install(folder / "wheel", wheel), study, results)

    for program in packages / "unflip/libunflip.so", packages / "unflip/unflip":
        needed = [line.strip() for line in output("ldd", program).splitlines()]
        carried = [line.split()[0] for line in needed if not SYSTEM.match(line)]
        assert all(str(packages) in line for line in needed if not SYSTEM.match(line)) and len(carried) > 10
    (licences,) = packages.glob("unflip-*.dist-info/licenses/libraries")
    listed = re.findall(
        r"^(\S+): (.+); \S+=\S+; see the file (\S+)$", (licences / "README").read_text(), re.M
    )
    assert {file for file, _, _ in listed} == set(carried)
    assert all(
        (licences / notice).stat().st_size and not terms.startswith("GPL") for _, terms, notice in listed
    )
