"""`unflip bench` and the tables of `python -m bench`: what they count and print, never their speed."""

import json
import sys

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT))
from bench.report import markdown  # noqa: E402
from bench.seeded import Shape, write_bert  # noqa: E402

WIDTH, INNER, LAYERS = 32, 48, 2


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    write_bert(folder, Shape(LAYERS, WIDTH, 2, INNER), ["the", "night", "train"])
    return folder


def test_counts_the_products_of_real_tokens(unflip, bert, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("the\nthe night train\nleft out\n")
    options = ["--data", texts, "--limit", 2, "--batch", 8, "--threads", 1, "--protect", "twice", "--json"]
    results = json.loads(unflip("bench", bert, *options).stdout)
    assert (results["protect"], results["threads"]) == ("twice", 1)
    assert set(results["load_seconds"]) == {"unprotected", "protected"}
    (row,) = results["rows"]
    assert (row["inputs"], row["batch"], row["tokens"], row["written"]) == (2, 2, 3 + 5, 0)
    operations = sum(2 * LAYERS * n * WIDTH * (4 * WIDTH + 2 * INNER + 2 * n) for n in (3, 5))
    for speed in (row["unprotected"], row["protected"]):
        assert speed["gflops"] * speed["seconds"] * 1e9 == pytest.approx(operations)
        assert speed["inputs_per_second"] * speed["seconds"] == pytest.approx(2)
        assert speed["percent_of_limit"] == pytest.approx(100 * speed["gflops"] / results["limit_gflops"])


def test_makes_its_own_inputs(unflip, bert):
    lines = unflip("bench", bert, "--batch", 2, "--threads", 1).stdout.splitlines()
    assert "under repair" in lines[1]
    assert [line.split()[:3] for line in lines[-2:]] == [["short", "15", "2"], ["long", "173", "2"]]


def test_refuses_a_sample_of_no_data(unflip, bert):
    assert "need --data" in unflip("bench", bert, "--sample", 2, status=2).stderr


def test_tables_show_losses_and_problems():
    row = {
        "model": "m",
        "dtype": "f32",
        "row": "short-single",
        "threads": 2,
        "tokens": 9,
        "batch": 1,
        "unit": "inputs/s",
        "isa": "i",
    }
    row |= {"unflip": 110, "repair": 90, "gflops": 5, "limit_gflops": 10, "overhead_percent": 22.2}
    row |= {"peers": {"slow": 10, "fast": 100}, "accuracy": {"unflip": 1, "slow": 1, "fast": 0.5}}
    results = {"command": "c", "hardware": "h", "data": "d", "versions": {}, "problems": ["other: crashed"]}
    text = markdown(results | {"inference": [row], "commands": [], "campaigns": []})
    assert (
        "| m | 9 | 1 | 2 | 110 | 90 | 10 | 100† | 1.10 | **0.90** | +22.2% | 1.0000; 0.5000 | 5 (50%) |"
        in text
    )
    assert "fast on m (short-single), 0.5000" in text and "- other: crashed" in text
