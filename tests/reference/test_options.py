"""One table of options serves the command and Python, and each names an option in its own way."""

import ast
import graphlib
import re

import pytest
import tiny
from conftest import ROOT

import unflip as uf
from unflip import _options

COMMANDS = [
    "embed",
    "classify",
    "translate",
    "generate",
    "sites",
    "eval",
    "scan",
    "harden",
    "stress",
    "report",
    "bench",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_lists_pythons_options_and_fits_a_terminal(unflip, command):
    text = unflip(command, "--help").stdout
    flags = re.findall(r"^  (--\S+)", text, re.M)
    known = {option.flag for option in _options.TABLE.values() if command in option.commands}
    assert len(flags) == len(set(flags))
    assert known <= set(flags) <= known | {"--json", "--quiet", "--help", "--replay", "--batch"}
    assert max(map(len, text.splitlines())) <= 104


def test_the_manual_names_every_flag():
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    flags = {option.flag for option in _options.TABLE.values() if option.commands} - {"--output"}
    assert not {flag for flag in flags if not re.search(rf"{flag}(?![\w-])", pages)}


def test_a_message_names_the_flag_or_the_keyword(unflip):
    llama, text = tiny.folder("llama"), "a text of several tokens"
    said = unflip("generate", llama, "--max-length", 2, input=text, status=2).stderr
    assert "--max-length" in said and "--max-new-tokens" in said and "`" not in said
    with pytest.raises(uf.UsageError, match=r"\bmax_length\b[^`-]*\bmax_new_tokens\b"):
        uf.Model(llama).generate(text, max_length=2)
    said = unflip("harden", llama, "--data", "x", "-o", "/dev/null", "--budget", 0, status=2).stderr
    assert said.startswith("unflip: --budget: ")


def test_users_text_is_not_taken_for_an_option(unflip, tmp_path):
    bert = tiny.folder("bert")
    assert "a `limit` b" in unflip("embed", bert, "a `limit` b", status=1, cwd=tmp_path).stderr
    assert '--limit: "`beams`"' in unflip("embed", bert, "--limit=`beams`", status=2).stderr
    with pytest.raises(uf.UsageError, match='^non_finite: "a `beams` b"'):
        uf.Model(bert).eval(["a"], non_finite="a `beams` b")


def test_the_package_has_no_circle_of_imports():
    package, imports = ROOT / "python", {}
    for path in package.rglob("_[!_]*.py"):
        froms = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        name = ".".join(path.relative_to(package).with_suffix("").parts)
        imports[name] = {node.module for node in froms} | {
            f"{node.module}.{alias.name}" for node in froms for alias in node.names
        }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("unflip._c") < order.index("unflip._options") < order.index("unflip._model")
