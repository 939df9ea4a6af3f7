"""The scan that `make demo` shows."""

import json

from conftest import ROOT

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_repair_leaves_none_of_the_harm_that_the_same_faults_do_unprotected(unflip):
    options = ["--data", ROOT / "examples" / "texts.txt", "--bits", "25,30", "--by", "role", "--json"]
    cells = json.loads(unflip("scan", MINILM, *options, "--protect", "none,repair").stdout)["cells"]
    silent = {"none": 0, "repair": 0}
    for cell in cells:
        assert cell["faults"] == cell["runs"] == 16
        silent[cell["protect"]] += cell["outcomes"]["silent"]
    assert silent["none"] > 50 and silent["repair"] == 0
