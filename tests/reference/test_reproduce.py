"""reproduce/run.sh at its quick size, on tiny models and a few rows of data."""

import csv
import json
import os
import shlex
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
import transformers as hf
from conftest import BUILD, ROOT, compile_plugin, run
from scipy import stats
from sklearn.linear_model import LogisticRegression
from small_study import query, write_lines

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
WIDTH, HEADS = 24, 12

# The quick size names layers and heads that the usual tiny models lack.
DEEP = ("BertModel", tiny.sizes(WIDTH, HEADS, 16, num_hidden_layers=10))
CIFAR_VIT = (
    "ViTForImageClassification",
    tiny.sizes(image_size=32, patch_size=16, id2label=dict(enumerate(CLASSES))),
)
STAND_INS = {
    "sentence-transformers/all-MiniLM-L6-v2": "deep",
    "sentence-transformers/all-mpnet-base-v2": "deep",
    "google/vit-base-patch16-224": "vit",
    "google-t5/t5-small": "t5",
}
ONLY_IN_HARM = {
    "microsoft/resnet-50": "deit",
    "microsoft/swin-tiny-patch4-window7-224": "dinov2",
    tiny.SMOLLM: "llama",
}


def write_sets(data):
    words = ["a bit", "flips", "rays", "we run"]
    pairs = [{"sentence1": word, "sentence2": words[0]} for word in words]
    labelled = [{"text": word, "label": i % 2} for i, word in enumerate(words)]
    sets = {
        "sts12": [pair | {"score": i} for i, pair in enumerate(pairs)],
        "twittersemeval2015": [pair | {"label": i % 2} for i, pair in enumerate(pairs)],
        "banking77": labelled,
        "toxic-conversations": labelled,
        "kde4-en-fr": [{"translation": {"en": word, "fr": word}} for word in words[:2]],
        "arc-easy": [{"query": word, "choices": ["yes", "no"], "gold": 0} for word in words],
    }
    for name, rows in sets.items():
        (data / name).mkdir(parents=True)
        for split in ["test", "train"]:
            write_lines(data / name / f"{split}.jsonl", rows)
    images = np.random.default_rng(0).integers(0, 256, (10, 3073), dtype=np.uint8)
    images[:, 0] = range(10)
    (data / "cifar10").mkdir()
    images[:4].tofile(data / "cifar10" / "test_batch.bin")
    images.tofile(data / "cifar10" / "data_batch_1.bin")
    (data / "imagenet-sample").mkdir()
    for seed in range(4):
        tiny.picture(data / "imagenet-sample" / f"{seed}.JPEG", seed)
    write_lines(data / "cifar10" / "batches.meta.txt", CLASSES)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """Holds `my data`, and `out`, where folders named as the stand-ins take the Hub's place."""
    place = tmp_path_factory.mktemp("reproduce")
    write_sets(place / "my data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tiny.MODELS, "deep", DEEP)
        patch.setitem(tiny.MODELS, "cifar-vit", CIFAR_VIT)
        tiny.save("cifar-vit", place / "cifar-vit")
        for name, model in (STAND_INS | ONLY_IN_HARM).items():
            shutil.copytree(tiny.folder(model), place / "out" / name)
    return place


def reproduce(place, *args, data="my data", out="out", status=0):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(place / "no cache")}
    options = [data, "--out", out, "--threads", 1, "--unflip", BUILD / "unflip", "--python", sys.executable]
    return run(ROOT / "reproduce" / "run.sh", [*options, *args], status, cwd=place, env=offline)


@pytest.fixture(scope="module")
def first_run(place):
    return reproduce(place)


def results(store):
    return json.loads(query(store, "SELECT json FROM documents WHERE key = 'results'")[0][0])


def table(place, name):
    with open(place / "out" / "figures" / name, newline="") as file:
        return list(csv.DictReader(file))


def test_each_stand_in_is_named(first_run):
    for name in STAND_INS:
        assert first_run.stderr.count(f"{name} stands in for") == 1


def test_faults_land_in_every_cell_of_sapkals_grid(place, first_run):
    for shape, cells in [("row", 378), ("value", 126)]:
        for name in ["sts12", "twitter", "banking77", "toxic"]:
            scan = results(place / "out" / f"sapkal-small-{shape}-{name}.db")
            assert len(scan["cells"]) == cells
            assert all(cell["faults"] >= cell["runs"] > 0 and not cell["missed"] for cell in scan["cells"])


def test_every_figure_is_drawn_from_its_own_scan(place, first_run):
    labels = {
        "ma-3": "ffn.down",
        "ma-5a": "ffn.down",
        "ma-5b": "ffn.down",
        "ma-6": "cross.v",
        "ma-7": "unprotected",
        "ma-8a": "clamp",
        "ma-8b": "repair",
    }
    labels |= {"ma-3-spared": "ffn.down", "ma-5a-no-overflow": "ffn.down", "ma-7-no-overflow": "unprotected"}
    for shape in ["row", "value"]:
        labels |= {f"sapkal-3-{shape}": "attn.softmax", f"sapkal-4-{shape}": "banking77"}
    figures = {path.stem: path for path in (place / "out" / "figures").glob("*-*.svg")}
    assert figures.keys() == labels.keys()
    for name, label in labels.items():
        assert label in "".join(ElementTree.parse(figures[name]).getroot().itertext()), name


def test_tables_2_and_3_hold_the_scans_scores(place, first_run):
    rows = table(place, "sapkal-table-2.csv")
    assert len({row["file"] for row in rows}) == len(rows) == 8
    for row in rows:
        assert float(row["clean"]) == pytest.approx(results(place / "out" / row["file"])["clean"])
    cells = results(place / "out" / "sapkal-small-row-toxic.db")["cells"]
    rows = table(place, "sapkal-table-3-row.csv")
    assert len(rows) == 6 * 7
    for row in rows:
        scores = [
            cell["score"] for cell in cells if (cell["role"], cell["bit"]) == (row["role"], int(row["bit"]))
        ]
        expected = [np.mean(scores), min(scores), max(scores)]
        assert [float(row[key]) for key in ["score", "least", "greatest"]] == pytest.approx(expected)


def test_table_4_is_vs_share_of_the_attention_block(place, first_run):
    row = table(place, "sapkal-table-4.csv")[0]
    tokens = float(row["tokens"])
    assert tokens == 2 + np.mean([4, 5, 4, 5])  # a piece a letter
    assert float(row["memory_percent"]) == pytest.approx(100 * WIDTH / (4 * WIDTH + 2 * HEADS * tokens))
    assert float(row["kilobytes"]) == pytest.approx(tokens * WIDTH * 4 / 1000)


def test_the_fitted_head_is_scikit_learns_on_transformers_embeddings(place, first_run):
    records = np.fromfile(place / "my data" / "cifar10" / "data_batch_1.bin", np.uint8).reshape(10, -1)
    images = list(records[:, 1:].reshape(10, 3, 32, 32).transpose(0, 2, 3, 1))
    pixels = hf.AutoImageProcessor.from_pretrained(place / "out" / "vit-cifar10")(images, return_tensors="pt")
    embeddings = hf.ViTModel.from_pretrained(tiny.folder("vit"))(**pixels).last_hidden_state[:, 0].detach()
    expected = LogisticRegression(max_iter=1000).fit(embeddings, records[:, 0]).decision_function(embeddings)
    model = hf.AutoModelForImageClassification.from_pretrained(place / "out" / "vit-cifar10")
    assert list(model.config.id2label.values()) == CLASSES
    np.testing.assert_allclose(model(**pixels).logits.detach(), expected, atol=1e-2)


def test_the_worst_cells_are_run_again_on_every_row(place, first_run):
    sampled = results(place / "out" / "sapkal-small-row-sts12.db")["cells"]
    least = {cell["role"]: cell["score"] for cell in sorted(sampled, key=lambda cell: -cell["score"])}
    rows = table(place, "sapkal-worst.csv")
    assert sorted(least[row["role"]] for row in rows) == sorted(least.values())[:2]
    for row in rows:
        # So few rows are never sampled, so a cell by itself must give its score in the grid.
        assert float(row["score"]) == pytest.approx(least[row["role"]])
        assert (row["sampled"], row["runs"]) == ("false", "8")


def test_the_standard_size_runs_though_its_grids_leave_out_sets(place, first_run):
    size = place / "standard.sh"
    size.write_text(f"""
        . {shlex.quote(str(ROOT / "reproduce" / "sizes" / "standard.sh"))}
        SAPKAL_3=("${{SAPKAL_3[@]/%/ --bits 27 --layers 0}}")
    """)
    model = place / "out" / "sentence-transformers" / "all-MiniLM-L6-v2"
    reproduce(
        place, "sapkal_3", "sapkal_sizes", "--size", size, "--small", model, "--large", model, out="most"
    )
    tables = {path.name for path in (place / "most" / "figures").glob("sapkal-table-*")}
    assert tables == {"sapkal-table-2.csv", "sapkal-table-3-row.csv"}
    assert len(results(place / "most" / "sapkal-sizes-large.db")["cells"]) == 10 * HEADS


def test_faults_without_overflow_have_their_rate_and_the_share_of_one_bit(place, unflip, tmp_path):
    rate, values = 0.25, 4 * 2 * 17 * 32  # images, layers, tokens and channels
    plugin = compile_plugin(ROOT / "reproduce/no_overflow.c", tmp_path / "faults.so", f"-DRATE={rate}", "-lm")
    images = place / "my data" / "imagenet-sample"
    options = ["--sites", "attn.out", "--plugin", plugin, "--log-faults", tmp_path / "log.jsonl"]
    unflip("eval", tiny.folder("vit"), "--data", images, *options)
    faults = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    flipped = [int(fault["old"], 16) ^ int(fault["new"], 16) for fault in faults if "new" in fault]
    huge = sum(mask.bit_count() > 1 for mask in flipped)
    assert stats.binomtest(len(flipped), values, rate).pvalue > 0.001
    assert stats.binomtest(huge, len(flipped), 1 / 32).pvalue > 0.001
    assert {mask for mask in flipped if mask.bit_count() == 1} == {1 << bit for bit in range(32) if bit != 30}


def test_harm_has_a_row_for_each_model_type_target_and_protection(place):
    reproduce(place, "harm")
    rows = table(place, "harm.csv")
    assert len({(row["file"], row["dtype"], row["target"], row["protect"]) for row in rows}) == 5 * 2 * 2 * 3
    assert any(int(row["silent"]) for row in rows if row["protect"] == "none")
    assert not any(int(row["silent"]) for row in rows if row["protect"] == "repair")
    struck, calibration = [
        set((place / "out" / name).read_text().splitlines())
        for name in ["images.txt", "calibration-images.txt"]
    ]
    assert len(struck) == len(calibration) == 2 and not struck & calibration
    assert "int8" in "".join(ElementTree.parse(place / "out" / "figures" / "harm.svg").getroot().itertext())


def test_a_second_run_resumes_with_the_same_models(place, first_run):
    store = place / "out" / "ma-5b.db"
    before = query(store, "SELECT * FROM pieces")
    again = reproduce(place, "ma_5b", "ma_7")
    assert "stands in" not in again.stderr and "unflip harden" not in again.stderr
    assert query(store, "SELECT * FROM pieces") == before
    assert "give another --out" in reproduce(place, "ma_5b", "--vit", "cifar-vit", status=1).stderr


def test_a_command_that_is_shown_runs_by_itself(place, first_run, unflip):
    line = next(line for line in first_run.stderr.splitlines() if line.endswith("-o ma-6.db"))
    alone = json.loads(unflip(*shlex.split(line)[2:-2], "--threads", 1, "--json", cwd=place / "out").stdout)
    assert "translate English to French: " in shlex.split(line)
    for cell, stored in zip(alone["cells"], results(place / "out" / "ma-6.db")["cells"], strict=True):
        assert (cell["faults"], cell["outcomes"]) == (stored["faults"], stored["outcomes"])


def test_the_papers_kinds_of_model_need_no_fitted_head_or_prefix(place):
    models = ["--vit", "cifar-vit", "--translator", tiny.folder("marian")]
    done = reproduce(place, "ma_5b", "ma_6", *models, out="given")
    assert "stands in" not in done.stderr and "--prefix" not in done.stderr
    assert results(place / "given" / "ma-5b.db")["task"] == "images"


def test_missing_sets_are_named_before_anything_runs(place):
    done = reproduce(place, data="cifar-vit", out="unused", status=1)
    assert "sts12/test.jsonl" in done.stderr and "cifar10/test_batch.bin" in done.stderr
    assert not (place / "unused").exists()
