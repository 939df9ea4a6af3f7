"""A report claims only what was measured: of partial scans, unfinished ones, and earlier files."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import small_study
from safetensors.numpy import load_file
from scipy import stats
from small_study import query
from test_report import MISSION, NOT_FINITE, STORED, TEXTS, edited, runs_of, silent

study, results = small_study.study, small_study.results

BOTH = f"{TEXTS} --limit 6 --target activations,weights"
CAMPAIGNS = {
    "part": f"{BOTH} --sites ffn.down --bits 0-5 --trials 150 --by role",
    "whole": f"{BOTH} --trials 300 --by none",
    "sparse": f"{TEXTS} --sites attn.v,ffn.up --bits 30 --rate 1e-9,1e-3 --protect none,finite --by role",
    "grid": f"{TEXTS} --limit 8 --sites attn.v,ffn.up,ffn.down --bits 29-30 --by role,bit",
}
FIT_PER_BIT = 20e-6
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    made = tmp_path_factory.mktemp("claims")
    for name, line in CAMPAIGNS.items():
        results(line, "-o", made / f"{name}.db")
    for name in "campaign-1.db", "campaign-2.db", "overflow-1.db":
        shutil.copy(STORED / name, made)
    return made


@pytest.fixture(scope="module")
def report(unflip, folder):
    return lambda line, *more, **options: unflip("report", *line.split(), *more, cwd=folder, **options)


@pytest.fixture(scope="module")
def table(report):
    return lambda line, *more: pd.DataFrame(json.loads(report(line, *more, "--json").stdout))


def stored_results(store):
    return json.loads(query(store, "SELECT json FROM documents WHERE key = 'results'")[0][0])


def labels(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


@pytest.fixture(scope="module")
def weight_bits(study):
    return 32 * sum(tensor.size for tensor in load_file(study / "model" / "model.safetensors").values())


def test_sites_and_bits_that_were_not_struck_count_as_harmful(report, table, weight_bits):
    (part,), (whole,) = (
        list(table(f"{n}.db --table mission {MISSION}").itertuples()) for n in ("part", "whole")
    )
    assert part.fit == 0 and part.tested_fit_high < whole.fit < whole.fit_high < part.fit_high
    assert "not tested" in report(f"part.db {MISSION} --require fit<={whole.fit}", status=3).stderr
    report(f"part.db {MISSION} --require failure<={whole.failure_percent}", status=3)
    (weights,) = table(f"part.db --table mission {MISSION} --where target=weights").itertuples()
    assert weights.untested_fit == pytest.approx(FIT_PER_BIT * (weight_bits - weights.weight_bits))
    assert part.upset_fit + part.untested_fit == pytest.approx(whole.upset_fit + whole.untested_fit)


def test_only_a_place_narrows_a_failure_rate_to_what_was_struck(report, table):
    (row,) = table(f"part.db --table mission {MISSION} --where role=ffn.down").itertuples()
    assert row.untested_fit == 0 and row.fit_high == row.tested_fit_high
    require = f"part.db {MISSION} --require fit<={1.01 * row.fit_high} --where"
    assert "the chosen part" in report(require, "role=ffn.down").stdout
    for where in "protect=none", "file=part.db", "target=weights":
        report(require, where, status=3)


def test_a_target_that_was_not_struck_counts_as_harmful(report, table, weight_bits):
    (row,) = table(f"grid.db --table mission {MISSION}").itertuples()
    (own,) = table(f"grid.db --table mission {MISSION} --where target=activations").itertuples()
    assert row.fit_high - own.fit_high == pytest.approx(FIT_PER_BIT * weight_bits + row.constants_fit)
    missed = report(f"whole.db sparse.db {MISSION} --require fit<=1e9", status=3)
    assert "finite: no campaign's file holds its single flips" in missed.stderr


def test_rows_that_the_data_never_reads_are_untested(table, study):
    texts = [line.split() for line in (study / "texts.txt").read_text().splitlines()[:6]]
    words = (
        len(small_study.WORDS) + 3 - len({word for text in texts for word in text})
    )  # [PAD], [UNK], [MASK]
    positions = small_study.POSITIONS - 2 - max(map(len, texts))
    (row,) = table(f"whole.db --table mission {MISSION}").itertuples()
    assert row.untested_fit == pytest.approx(FIT_PER_BIT * 32 * small_study.WIDTH * (words + positions + 1))
    assert row.fit_high == pytest.approx(row.tested_fit_high + row.untested_fit + row.constants_fit)


def test_the_graph_and_the_tokenizer_count_unless_they_are_guarded(unflip, table, study, tmp_path):
    line = "scan model --data texts.txt --limit 2 --sites attn.v --bits 30 --protect none,repair --json -o"
    found = json.loads(unflip(*line.split(), tmp_path / "both.db", cwd=study).stdout)
    bits = found["exposure"]["constants"]
    assert bits > 8 * sum(map(len, small_study.WORDS))
    rates = table(f"--table mission {MISSION}", tmp_path / "both.db").set_index("protect").constants_fit
    assert rates["none"] == pytest.approx(FIT_PER_BIT * bits) and rates["repair"] == 0


def test_trials_without_harm_do_not_meet_a_perfect_score(report):
    assert "bound on the score" in report("part.db --require score>=100,drop<=0", status=3).stderr
    report("part.db --require score>=97,drop<=3")


@pytest.mark.parametrize(
    "flags", ["--margin 1", "--faults {}", "--rate 1e-12", "--rate 1e-12 --protect repair"]
)
def test_a_campaign_that_struck_nothing_says_so_and_meets_nothing(unflip, report, study, tmp_path, flags):
    (tmp_path / "empty.jsonl").touch()
    line = (
        f"eval model --data texts.txt --limit 1 {flags.format(tmp_path / 'empty.jsonl')} -o {tmp_path}/a.db"
    )
    summary = unflip(*line.split(), cwd=study).stdout
    assert "in f32, task fidelity, 1 input from" in summary and "Judge: embedding" in summary
    assert "Nothing was struck" in summary and "masked" not in summary
    assert "Nothing was struck" in report("", tmp_path / "a.db").stdout
    for requirement in "score>=1", "drop<=99", "silent<=100":
        assert "nothing was struck" in report("--require", requirement, tmp_path / "a.db", status=3).stderr


def test_unstruck_and_non_finite_runs_are_counted_apart(table, folder):
    rows = table("sparse.db --table cells")
    for cell, row in zip(stored_results(folder / "sparse.db")["cells"], rows.itertuples(), strict=True):
        runs = runs_of(folder / "sparse.db", cell)
        struck, broken = (runs["faults"] > 0).sum(), (silent(runs) & (runs["flags"] & NOT_FINITE > 0)).sum()
        assert (row.not_landed, row.silent_non_finite) == (60 - struck, broken)
        if struck:
            assert row.silent_non_finite_percent == pytest.approx(100 * broken / struck)
            assert row.silent_finite_percent == pytest.approx(100 * (silent(runs).sum() - broken) / struck)
    plain = rows[rows.protect == "none"]
    assert 0 < plain.silent_non_finite.sum() < plain.silent.sum()
    for line in "--table coverage", "--table cells --over role":
        pooled = table(f"sparse.db {line}")
        assert pooled.not_landed.sum() == rows.not_landed.sum() > 240
        assert pooled.silent_non_finite.sum() == rows.silent_non_finite.sum()


def test_figures_show_them_apart(report, table):
    (setting,) = table("sparse.db --table coverage --where protect=none,rate=1e-3").itertuples()
    outcomes = report("sparse.db --figure outcomes").stdout
    assert {"120 of 120", f"{setting.not_landed} of 120"} < set(labels(outcomes))
    for name, percent in (
        ("finite", setting.silent_finite_percent),
        ("not finite", setting.silent_non_finite_percent),
    ):
        assert float(re.search(f"silent, {name}: (.*?)%", outcomes)[1]) == pytest.approx(percent, rel=1e-5)
    for figure in "heat:role,rate", "bars:rate", "curve:rate":
        silent_harm = " ".join(labels(report(f"sparse.db --figure {figure} --value silent_percent").stdout))
        assert "not finite" in silent_harm and "struck runs" in silent_harm
        assert "no fault met these runs" in labels(report(f"sparse.db --figure {figure}").stdout)


def test_earlier_files_name_their_arithmetic_everywhere(report, table):
    for flags in "", "--format summary", "--format html", "--figure outcomes", "--json":
        assert "LayerNorm gave NaN" in report(f"campaign-1.db {flags}").stdout
        assert "LayerNorm gave NaN" not in report(f"campaign-2.db {flags}").stdout
    rows = table("campaign-1.db campaign-2.db --table cells")
    assert rows.groupby("file").arithmetic.agg(set).to_dict() == {"campaign-1.db": {1}, "campaign-2.db": {2}}
    assert "different arithmetics" in report("campaign-1.db campaign-2.db --over file", status=2).stderr


def test_earlier_files_get_intervals_with_width(table, folder, tmp_path):
    stored = stored_results(folder / "campaign-1.db")
    assert any(cell["low"] == cell["high"] for cell in stored["cells"])
    (tmp_path / "saved.json").write_text(json.dumps(stored))
    for source in "campaign-1.db", tmp_path / "saved.json":
        rows = table("--table cells", source)
        assert (
            (rows.low >= -100) & (rows.low < rows.score) & (rows.score < rows.high) & (rows.high <= 100)
        ).all()
    rows = table("overflow-1.db --table cells")
    for cell, row in zip(stored_results(folder / "overflow-1.db")["cells"], rows.itertuples(), strict=True):
        runs = runs_of(folder / "overflow-1.db", cell)
        exact = stats.binomtest(24 - row.silent - row.detected, 24).proportion_ci()
        assert (row.low, row.high) == pytest.approx((100 * exact.low, 100 * exact.high))
        assert row.silent_non_finite == (silent(runs) & (runs["flags"] & NOT_FINITE > 0)).sum()
    assert rows.silent_non_finite.sum() > 0


def test_an_earlier_partial_scan_bounds_only_its_own_cells(report):
    require = f"campaign-1.db {MISSION} --require fit<=1e9"
    assert "does not say how many" in report(require, status=3).stderr
    report(require, "--where", "role=attn.v,ffn.up")


def cut_short(store, copy, kept):
    """As a scan leaves its file when it has finished this many cells."""
    heading = stored_results(store)
    cells = heading.pop("cells")[:kept]
    del heading["worst"], heading["seconds"]
    edited(
        store,
        copy,
        "UPDATE documents SET key = 'heading', json = ? WHERE key = 'results'",
        json.dumps(heading),
    )
    with closing(sqlite3.connect(copy)) as db, db:
        db.execute("DELETE FROM cells")
        db.executemany(
            "INSERT INTO cells VALUES (?, ?, 0)", [(cell["id"], json.dumps(cell)) for cell in cells]
        )
    small_study.sign(copy)
    return copy


def test_an_unfinished_campaign_shows_its_finished_cells(report, table, folder, tmp_path):
    half = cut_short(folder / "grid.db", tmp_path / "half.db", 4)
    rows, whole = table("--table cells", half), table("grid.db --table cells")
    assert whole.finished.all() and not rows.finished.any()
    assert np.array_equal(rows[["cell", "score", "silent"]], whole[["cell", "score", "silent"]][:4])
    for flags in "", "--format summary", "--format html", "--table coverage":
        assert "only 4 of its 6 cells are finished" in report(flags, half).stdout
    assert any("unfinished" in label for label in labels(report("--figure heat:role,bit", half).stdout))
    bounds = [table(f"--table mission {MISSION}", store).untested_fit[0] for store in (half, "grid.db")]
    assert bounds[0] > bounds[1]
    report("grid.db --require silent<=100")
    for store in half, cut_short(folder / "grid.db", tmp_path / "nearly.db", 6):
        assert "unfinished" in report("--require silent<=100", store, status=3).stderr
