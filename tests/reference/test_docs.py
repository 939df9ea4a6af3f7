"""Every sh, python and c block of README.md, CONTRIBUTING.md and docs/ runs.

A page's blocks run in order in one folder, which holds small stand-ins for the models and the data that pages
name. Shell blocks share their variables, and Python blocks their names. A c or cmake block is saved as the
last file of its kind that the text before it names, and a later shell block builds it."""

import json
import os
import re
import shutil
import sys
from typing import NamedTuple

import huggingface_hub
import lm_eval
import lm_eval.tasks
import pytest
import test_vision
import tiny
from conftest import BUILD, ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# Commands that are left out, and why.
NOT_RUN = {
    r"make\b": "it builds, and CI runs it; that the target exists is checked",
    r"(python3? -m )?pip install\b": "it installs; the tests of the wheel do so in a place of their own",
    r"srun\b": "it needs Slurm",
    r".*--device cuda": "it needs a GPU",
    r"reproduce/run\.sh": "test_reproduce.py runs it",
    r"ROW\(": "one line of a table",
}

# A Hub name is a folder's name too.
MODELS = {
    "MODEL": "bert",
    tiny.MINILM: "bert",
    tiny.T5_SMALL: "t5",
    tiny.SMOLLM: "llama",
    "google/vit-base-patch16-224": "vit",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "distilbert-classifier",
    "distilbert/distilbert-base-cased-distilled-squad": "modernbert-answers",
}
PAIRS = [dict(sentence1=a, sentence2=b, score=len(a + b) % 5) for a in tiny.TEXTS[:3] for b in tiny.TEXTS[2:]]
TRANSLATIONS = [{"translation": {"en": text, "fr": text[::-1]}} for text in tiny.TEXTS[:4]]
QUESTIONS = [dict(question=text, choices=["yes", "no"], gold=0) for text in tiny.TEXTS[:2]]
ANSWERS = [dict(question="What flips?", context="A bit flips.", answers=["A bit"])]
FILES = {
    "arc-easy/test.jsonl": QUESTIONS,
    "squad/test.jsonl": ANSWERS,
    "texts.txt": tiny.TEXTS,
    "hosts": ["localhost"],
    "pairs.jsonl": PAIRS,
    "sts12/test.jsonl": PAIRS,
    "kde4-en-fr/test.jsonl": TRANSLATIONS,
    "kde4-en-fr/train.jsonl": TRANSLATIONS,
    "KDE4.en-fr.en": tiny.TEXTS,
    "KDE4.en-fr.fr": tiny.TEXTS,
}


class Block(NamedTuple):
    language: str
    code: str
    line: int
    before: str


def blocks(page):
    text, end = page.read_text(), 0
    for found in re.finditer(r"^( *)```(\w*)\n(.*?)^\1```$", text, re.M | re.S):
        if found[2] not in ("text", "json", "csv", ""):
            code = re.sub(f"(?m)^{found[1]}", "", found[3])
            yield Block(found[2], code, text.count("\n", 0, found.start(3)), text[end : found.start()])
        end = found.end()


def commands(block):
    return block.code.replace("\\\n", " ").splitlines()


def excuse(command):
    return next((pattern for pattern in NOT_RUN if re.match(pattern, command.strip())), None)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", ["--install", BUILD, "--prefix", folder])
    return folder


@pytest.fixture
def folder(prefix, tmp_path, monkeypatch):
    for name, stand_in in MODELS.items():
        shutil.copytree(tiny.folder(stand_in), tmp_path / name)
    shutil.copytree(test_vision.load("resnet").name, tmp_path / "microsoft/resnet-50")
    for name, rows in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(
            tiny.lines(row if isinstance(row, str) else json.dumps(row) for row in rows)
        )
    for name in "examples", "include":
        shutil.copytree(ROOT / name, tmp_path / name)
    tiny.picture(tmp_path / "cat.jpg")
    (tmp_path / "build").mkdir()
    for name in "unflip", "lib":
        (tmp_path / "build" / name).symlink_to(BUILD / name)
    (tmp_path / "build/aarch64").symlink_to(BUILD / "boards/aarch64")
    lib = next(prefix.glob("lib*/**/pkgconfig")).parent
    settings = dict(
        PATH=os.pathsep.join([str(prefix / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]),
        PKG_CONFIG_PATH=lib / "pkgconfig",
        LD_LIBRARY_PATH=lib,
        CMAKE_PREFIX_PATH=prefix,
        CMAKE_GENERATOR="Ninja",
        HF_HUB_OFFLINE=1,  # a model without a stand-in fails
        HF_HUB_CACHE=tmp_path / "cache",
        OMPI_ALLOW_RUN_AS_ROOT=1,
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1,
    )
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(lm_eval, "simple_evaluate", with_local_tasks(lm_eval.simple_evaluate))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def with_local_tasks(evaluate):
    """The harness itself runs, but each task that a page names reads the stand-in for ARC."""
    task = dict(
        dataset_path="json",
        dataset_kwargs={"data_files": {"test": "arc-easy/test.jsonl"}, "cache_dir": "cache"},
        test_split="test",
        output_type="multiple_choice",
        doc_to_text="question",
        doc_to_choice="choices",
        doc_to_target="gold",
        metric_list=[{"metric": "acc"}],
    )
    return lambda model, tasks: evaluate(
        model,
        tasks=[task | {"task": name} for name in tasks],
        task_manager=lm_eval.tasks.TaskManager(include_defaults=False),
        bootstrap_iters=0,
    )


def run_shell(block, variables):
    lines = [":" if excuse(line) else line for line in commands(block)]
    lines = [line.replace("MODEL", tiny.T5_SMALL) if "--task translation" in line else line for line in lines]
    script = "\n".join([*lines, "env -0 > .variables"])
    run("bash", ["-aex", "-o", "pipefail", "-c", script], env=variables, input="")
    with open(".variables") as file:
        variables.update(pair.split("=", 1) for pair in file.read().split("\0")[:-1])


def save_source(block, later, folder):
    if block.language == "c" and " main(" not in block.code:  # a part of the library
        flags = ["-fsyntax-only", "-Wall", "-Werror", f"-I{ROOT}/src", f"-I{ROOT}/include", "-xc", "-"]
        run("cc", flags, input=block.code)
        return
    name = re.findall(r"`(\w+\.c)`" if block.language == "c" else r"`(CMakeLists\.txt)`", block.before)[-1]
    builder = name if block.language == "c" else "cmake "
    assert any(b.language == "sh" and builder in b.code for b in later), f"nothing builds {name}"
    (folder / name).write_text(block.code)


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))], ids=lambda page: page.name)
def test_the_examples_run(page, folder):
    variables, names, left = dict(os.environ), {"__name__": "__main__"}, list(blocks(page))
    while left:
        block = left.pop(0)
        if block.language == "sh":
            run_shell(block, variables)
        elif block.language == "python":
            exec(compile("\n" * block.line + block.code, page, "exec"), names)
        elif not excuse(block.code):
            assert block.language in ("c", "cmake"), f"{page.name}:{block.line}: cannot run {block.language}"
            save_source(block, left, folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], path


def prose(page):
    return re.sub(r"^ *```.*?```$", "", page.read_text(), flags=re.M | re.S)


def test_the_make_targets_that_pages_name_exist():
    left_out = [line for page in PAGES for block in blocks(page) for line in commands(block) if excuse(line)]
    targets = {found[1] for line in left_out if (found := re.match(r"make ([a-z-]+)", line))}
    assert (
        {"test", "install"}
        <= targets
        <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M))
    )
