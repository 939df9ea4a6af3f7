"""Disassembles each product's inner loops, and fails if their sums leave the registers.

Nothing is run, so this holds for instruction sets that the machine lacks. What the build has not compiled is
compiled here, with only the tallest tiles and those of one row; UNFLIP_FULL=1 compiles every height.
"""

import json
import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the compilers' targets are set for x86"
)

FLOATS = ["f32", "bf16", "f16"]
PRODUCTS = {
    "avx2": [*FLOATS, "int8"],
    "avxvnni": ["int8"],
    "avx512": [*FLOATS, "int8"],
    "avx512vnni": ["int8"],
    "avx512bf16": ["bf16"],
    "neon": [*FLOATS, "int8"],
    "neondot": ["int8"],
}
ARM_FLAGS = {
    "neon": "-DUF_ISA=neon -DUF_ISA_neon",
    "neondot": "-DUF_ISA=neondot -DUF_BASE_ISA=neon -DUF_ISA_neon -DUF_INT8_DOTS -march=armv8.2-a+dotprod",
}
# The registers that hold a whole tile's sums: five or six rows of 16 lanes, or six of 64.
LEAST_SUMS = {
    "avx2": 10,
    "avxvnni": 12,
    "avx512": 24,
    "avx512vnni": 24,
    "avx512bf16": 24,
    "neon": 20,
    "neondot": 24,
}
FEWER_TILES = """
#include "kernels/vec/tile.h"
#undef FOR_TILE
#define FOR_TILE(threes, tallest, rows, panels, ...) \\
    ((rows) == 1 && (panels) ? FOR_PANELS(false, 1, 4, __VA_ARGS__) \\
     : FOR_PANELS(false, tallest, UF_ACCUMULATORS / 6, __VA_ARGS__))
"""

MULTIPLY = re.compile(r"vfmadd|vpdpbusd|vdpbf16ps|vpmaddwd|fmla|sdot|smull")
VECTOR_STORE = re.compile(r"vmov\w+ %[xyz]mm\d+,.*\(|(st[rp1]|stur) \{?[qv]\d")
VECTOR_COPY = re.compile(r"vmov(aps|ups|apd|dq\w+) %[yz]mm\d+,%[yz]mm\d+$|mov v\d+\.16b, v")
NEEDS_A_COPY = re.compile(r"mla ")  # Arm widens int4 by adding to a copy of its group's shift
BRANCH = re.compile(r"(j\w+|b|b\.\w+|cbn?z|tbn?z) (?:.*, )?([0-9a-f]+) <")
LEAVES = re.compile(r"(jmp|b|bl|br|call|ret|notrack)\b(?!\.)")


def build_command(isa: str, product: str) -> list[str]:
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if f"unflip_runtime_{isa}.dir" in entry["command"] and entry["file"].endswith(f"product_{product}.c"):
            return shlex.split(entry["command"])
    raise AssertionError(f"the build has no {product} product for {isa}")


def flags_for(isa: str, product: str) -> list[str]:
    if isa in ARM_FLAGS:
        return ARM_FLAGS[isa].split()
    return [word for word in build_command(isa, product) if word.startswith(("-m", "-DUF_"))]


def listing_of(path: Path, prefix: str = "") -> str:
    command = [prefix + "objdump", "-d", "--no-show-raw-insn", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def built_listing(compiler: str, isa: str, product: str) -> str | None:
    """The library's own code, if this compiler made it for speed."""
    command = [] if isa in ARM_FLAGS else build_command(isa, product)
    if "-O2" not in command or any("sanitize" in word for word in command):
        return None
    path = BUILD / command[command.index("-o") + 1]
    return listing_of(path) if (b"clang version" in path.read_bytes()) == (compiler == "clang") else None


def disassemble(compiler: str, flags: list[str], source: str, folder: Path) -> str:
    arm = any("neon" in flag for flag in flags)
    prefix = "aarch64-linux-gnu-" * arm
    if compiler == "gcc":
        command = [prefix + "gcc", "-fno-tree-reassoc", "-fno-tree-ter", "-fno-schedule-insns"]
    else:
        command = ["clang", *["--target=aarch64-linux-gnu"] * arm]
    command += [
        "-Wall",
        "-Wextra",
        "-Werror",
        "-std=c11",
        "-O2",
        "-fPIC",
        "-fvisibility=hidden",
        "-ffp-contract=off",
        "-fno-math-errno",
    ]
    command += ["-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}/src", *flags]
    subprocess.run(
        [*command, "-xc", "-c", "-", "-o", folder / "product.o"], input=source, text=True, check=True
    )
    return listing_of(folder / "product.o", prefix)


def inner_loops(listing: str) -> list[list[str]]:
    """The loops that multiply in the functions named *_tile, and have no loop inside them."""
    loops = []
    for function in re.findall(r"<\w+_tile[.\w]*>:\n(.*?)(?:\n\n|\Z)", listing, re.DOTALL):
        lines = [line.split(":", 1) for line in function.splitlines()]
        places = {int(address, 16): i for i, (address, _) in enumerate(lines)}
        code = [" ".join(text.replace("{vex}", "").split()) for _, text in lines]
        targets = {
            i: places.get(int(m[2], 16), len(code))
            for i, text in enumerate(code)
            if (m := BRANCH.match(text))
        }
        for end, start in targets.items():
            inside = range(start, end)
            nested = any(start < targets.get(i, end) <= i or LEAVES.match(code[i]) for i in inside)
            if not nested and any(MULTIPLY.match(code[i]) for i in inside):
                loops.append(code[start : end + 1])
    return loops


def count(kind: re.Pattern[str], loop: list[str]) -> int:
    return sum(bool(kind.match(text)) for text in loop)


def complaint(loop: list[str]) -> str | None:
    """A sum changes at every step, so one that is not in a register must be stored."""
    multiplies, stores = count(MULTIPLY, loop), count(VECTOR_STORE, loop)
    copies = count(VECTOR_COPY, loop) - count(NEEDS_A_COPY, loop)
    if stores or copies > multiplies / 2:
        return f"{stores} stores and {copies} copies for {multiplies} multiplies:\n" + "\n".join(loop)
    return None


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("isa", "product"), [(isa, p) for isa, products in PRODUCTS.items() for p in products]
)
def test_sums_stay_in_registers(isa, product, compiler, tmp_path):
    source = (
        "" if os.environ.get("UNFLIP_FULL") else FEWER_TILES
    ) + f'#include "kernels/vec/product_{product}.c"\n'
    loops = inner_loops(
        built_listing(compiler, isa, product)
        or disassemble(compiler, flags_for(isa, product), source, tmp_path)
    )
    assert max((count(MULTIPLY, loop) for loop in loops), default=0) >= LEAST_SUMS[isa]
    complaints = list(filter(None, map(complaint, loops)))
    assert not complaints, f"in {len(complaints)} of {len(loops)} loops, such as one with {complaints[0]}"


def test_a_tile_with_more_sums_than_registers_is_noticed(tmp_path):
    source = """#include "kernels/vec/tile.h"
                void crowded_tile(tile *t) { multiply_floats(t, UF_F32, 6, 2); }"""
    assert any(map(complaint, inner_loops(disassemble("gcc", flags_for("avx2", "f32"), source, tmp_path))))
