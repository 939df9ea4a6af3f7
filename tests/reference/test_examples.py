"""The example program, and the scan that `make demo` shows."""

import json
import subprocess

from conftest import BUILD, ROOT, run
from huggingface_hub import snapshot_download

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_the_search_finds_the_nearest_text_without_sqlite_or_curl(unflip):
    unflip("sites", MINILM)  # downloads it
    folder = snapshot_download(MINILM, allow_patterns="config.json")
    texts = ["Bake the bread.", "The battery drains fast.", "Turn left."]
    assert run(BUILD / "search", [folder, "My phone loses its charge", *texts]).stdout.endswith(
        texts[1] + "\n"
    )
    libraries = subprocess.check_output(["ldd", BUILD / "search"], text=True)
    assert "jansson" in libraries and not any(name in libraries for name in ["sqlite", "curl", "mpi"])


def test_repair_leaves_none_of_the_harm_that_the_same_faults_do_unprotected(unflip):
    options = ["--data", ROOT / "examples" / "texts.txt", "--bits", "25,30", "--by", "role", "--json"]
    cells = json.loads(unflip("scan", MINILM, *options, "--protect", "none,repair").stdout)["cells"]
    silent = {"none": 0, "repair": 0}
    for cell in cells:
        assert cell["faults"] == cell["runs"] == 16
        silent[cell["protect"]] += cell["outcomes"]["silent"]
    assert silent["none"] > 50 and silent["repair"] == 0
