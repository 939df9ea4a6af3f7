"""`make install` outside the checkout, and programs built against it as its users would build them."""

import json
import os
import re
import shutil

import pytest
from conftest import ROOT, run
from huggingface_hub import snapshot_download

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Bake the bread.", "The battery drains fast.", "Turn left."]
HEADERS = [path.name for path in (ROOT / "include").iterdir() if path.name != "unflip_board.h"]
LIBRARIES = {"unflip_runtime": ["unflip.h", "unflip_pack.h"], "unflip": HEADERS}
TARGETS = ["runtime", "runtime_static", "unflip", "unflip_static"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged as a packager would, so it is used from another place than the one it was made for."""
    stage = tmp_path_factory.mktemp("stage")
    run("make", ["-C", ROOT, "--assume-old=all", "install", "PREFIX=/opt/unflip", f"DESTDIR={stage}"])
    return stage / "opt/unflip"


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.glob("lib*/**/pkgconfig")).parent


@pytest.fixture(scope="module")
def minilm(prefix):
    run(prefix / "bin/unflip", ["sites", MINILM])  # downloads it
    return snapshot_download(MINILM, allow_patterns="config.json")


def flags(lib, *args):
    return run(
        "pkg-config", args, env=os.environ | {"PKG_CONFIG_PATH": str(lib / "pkgconfig")}
    ).stdout.split()


def check_search(program, minilm):
    assert run(program, [minilm, "My phone loses its charge", *TEXTS]).stdout.endswith(TEXTS[1] + "\n")
    needed = run("ldd", [program]).stdout
    assert "jansson" in needed and str(ROOT) not in needed
    return needed


def test_the_installed_command_scans(prefix, minilm):
    data = prefix / "share/doc/unflip/examples/texts.txt"
    options = ["--data", data, "--limit", 4, "--sites", "attn.v", "--bits", 30, "--by", "none", "--json"]
    (cell,) = json.loads(run(prefix / "bin/unflip", ["scan", minilm, *options], cwd=prefix).stdout)["cells"]
    assert cell["faults"] == 4 and cell["outcomes"]["silent"] > 0


@pytest.mark.parametrize("static", [False, True])
def test_the_example_builds_through_pkg_config_without_sqlite_curl_or_mpi(lib, minilm, tmp_path, static):
    given = flags(lib, "--cflags", "--libs", *["--static"] * static, "unflip_runtime")
    given = ["-l:libunflip_runtime.a" if static and flag == "-lunflip_runtime" else flag for flag in given]
    run("cc", [ROOT / "examples/search.c", *given, "-lm", f"-Wl,-rpath,{lib}", "-o", tmp_path / "search"])
    needed = re.findall(r"(\S+) =>", check_search(tmp_path / "search", minilm))
    assert any("unflip" in name for name in needed) != static
    assert not [name for name in needed if re.search("sqlite|curl|mpi", name)]


def test_the_example_builds_through_cmake(prefix, minilm, tmp_path):
    shutil.copy(ROOT / "examples/search.c", tmp_path)
    lines = ["cmake_minimum_required(VERSION 3.22)", "project(user C)", "find_package(unflip REQUIRED)"]
    for target in TARGETS:
        lines += [f"add_executable({target} search.c)", f"target_link_libraries({target} unflip::{target} m)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    run("cmake", ["-S", tmp_path, "-B", tmp_path / "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"])
    run("cmake", ["--build", tmp_path / "out"])
    for target in TARGETS:
        assert ("libunflip" in check_search(tmp_path / "out" / target, minilm)) != target.endswith("static")


def test_the_example_that_opens_the_header_runs(prefix, lib, minilm, tmp_path):
    opening = (prefix / "include/unflip.h").read_text().partition("*/")[0]
    body = "\n".join(re.findall(r"^ \*     (.*)", opening, re.M))
    (tmp_path / "a.c").write_text(f"#include <stdio.h>\n#include <unflip.h>\nint main(void) {{\n{body}\n}}\n")
    (tmp_path / "all-MiniLM-L6-v2").symlink_to(minilm)
    given = flags(lib, "--cflags", "--libs", "unflip_runtime")
    run(
        "cc", ["-std=c11", "-Wall", "-Wpedantic", "-Werror", "a.c", *given, f"-Wl,-rpath,{lib}"], cwd=tmp_path
    )
    assert run(tmp_path / "a.out", [], cwd=tmp_path).stdout.startswith("384 values")


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_exports_what_its_headers_declare_and_nothing_else(prefix, lib, name):
    text = "".join((prefix / "include" / header).read_text() for header in LIBRARIES[name])
    declared = set(re.findall(r"^UNFLIP_API [^(]*\b(unflip_\w+)\(", text, re.M))
    assert "unflip_run" in declared
    for which, suffix in ("--dynamic", "so"), ("--extern-only", "a"):
        listed = run("nm", [which, "--defined-only", lib / f"lib{name}.{suffix}"]).stdout
        assert set(re.findall(r"^\w+ \w (\S+)$", listed, re.M)) == declared
    assert "undefined" not in run("ldd", ["-r", lib / f"lib{name}.so"]).stdout


def helps(prefix):
    """Each command's options."""
    program = prefix / "bin/unflip"
    commands = re.findall(r"^  ([a-z]+)  ", run(program, ["--help"]).stdout, re.M)
    assert {"embed", "scan"} <= set(commands)
    return {name: re.findall(r"^  (--\S+)", run(program, [name, "--help"]).stdout, re.M) for name in commands}


def test_the_man_page_has_every_command_and_option(prefix):
    page = (prefix / "share/man/man1/unflip.1").read_text().replace("\\&", "").replace("\\-", "-")
    commands = helps(prefix)
    assert re.findall(r"^\.SS unflip (\w+)", page, re.M) == list(commands)
    assert set(re.findall(r"^\.B (--\S+)", page, re.M)) == set().union(*commands.values())
    assert re.search(r"^\.B --method METHOD\nthe protection to place.*\n\.br\n\.I \[harden\]$", page, re.M)


def test_bash_completes_commands_and_their_options(prefix):
    def complete(*words):
        script = """source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _unflip "$1" "${@: -1}"; echo "${COMPREPLY[@]}" """
        source = prefix / "share/bash-completion/completions/unflip"
        return run("bash", ["-c", script, source, prefix / "bin/unflip", *words]).stdout.split()

    assert complete("ha") == ["harden"]
    assert complete("scan", "model", "--") == helps(prefix)["scan"]
    assert complete("scan", "--dry") == ["--dry-run"] and not complete("embed", "--dry")
    assert not complete("scan", "--data", "te")  # left to file names
