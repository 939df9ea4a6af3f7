"""unflip report: its numbers against NumPy, SciPy and pandas on the stored runs, and its files."""

import io
import json
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import small_study
from conftest import BUILD
from scipy import optimize, special, stats
from small_study import query, stored_runs

study, results = small_study.study, small_study.results

STORED = Path(__file__).parents[1] / "stored"
ALARM, BAD, NOT_FINITE, UNMET = 1, 2, 4, 16
TEXTS = "scan model --data texts.txt --threads 1"
GUARDS = "--calibrate texts.txt --protect none,finite,drop,repair"
CAMPAIGNS = {
    "one": f"{TEXTS} {GUARDS} --target activations,weights --trials 60 --limit 10 --bits 26-30 --by none",
    "grid": f"{TEXTS} {GUARDS} --target activations,weights --trials 20 --limit 6 --bits 28-30 --by role,bit "
    "--sites attn.v,ffn.up,ffn.down",
    "sts": "scan model --task sts --data pairs.jsonl --limit 30 --sites attn.v,attn.k --bits 24-26 "
    "--shape row --by role,layer,head,bit",
    "sampled": "scan model --data pairs.jsonl --bits 29-30 --by none --protect none,finite --margin 5",
    "rates": f"{TEXTS} --limit 8 --rate 1e-4,1e-2 --trials 3 --protect none,repair --by none",
}
MISSION = "--fit-per-mbit 20 --inference-rate 30 --mission 8000h --scrub 1h"


@pytest.fixture(scope="session")
def scans(results, tmp_path_factory):
    """A folder of campaigns, without the model or the data, and what each scan printed."""
    folder = tmp_path_factory.mktemp("scans")
    return folder, {name: results(line, "-o", folder / f"{name}.db") for name, line in CAMPAIGNS.items()}


@pytest.fixture(scope="module")
def report(unflip, scans):
    return lambda line, *more, **options: unflip("report", *line.split(), *more, cwd=scans[0], **options)


@pytest.fixture(scope="module")
def table(report):
    return lambda line, *more: pd.DataFrame(json.loads(report(line, *more, "--json").stdout))


def runs_of(store, cell):
    """[trials, inputs]"""
    runs = stored_runs(store, cell["id"])
    return np.array([runs[key] for key in sorted(runs)]).reshape(cell["trials"], -1)


def harmful(runs):
    return (runs["flags"] & NOT_FINITE > 0) | (runs["distance"].astype(float) > 1 - 0.999)


def silent(runs):
    return harmful(runs) & (runs["flags"] & BAD == 0)


def pairs(store, cells, cell):
    """For each independent fault: whether it was harmful unprotected, and whether it was also missed."""
    place = [key for key in ("target", "role", "bit") if key in cell]
    plain = next(c for c in cells if c["protect"] == "none" and all(c[key] == cell[key] for key in place))
    dangerous, own = harmful(runs_of(store, plain)), runs_of(store, cell)
    missed = dangerous & ~((own["flags"] & BAD > 0) | ((own["flags"] & ALARM > 0) & ~harmful(own)))
    return (dangerous.any(1), missed.any(1)) if cell["target"] == "weights" else (dangerous, missed)


def hoeffding(events, count, confidence=0.95):
    def excess(p):
        divergence = special.rel_entr(events / count, p) + special.rel_entr(1 - events / count, 1 - p)
        return count * divergence + np.log(1 - confidence)

    return 1 if events >= count else optimize.brentq(excess, events / count + 1e-15, 1 - 1e-15, xtol=1e-14)


def test_the_cells_are_the_scans_own_in_csv_and_json(report, table, scans):
    cells = pd.json_normalize(scans[1]["sts"]["cells"]).rename(
        columns=lambda name: name.split("outcomes.")[-1]
    )
    from_csv = pd.read_csv(io.StringIO(report("sts.db --format csv").stdout))
    shared = ["role", "layer", "head", "bit", "score", "low", "high", "runs", "silent", "silent_percent"]
    for rows in from_csv, table("sts.db --table cells"):
        pd.testing.assert_frame_equal(rows[shared], cells[shared], check_dtype=False)
        assert np.allclose(rows["drop"], scans[1]["sts"]["clean"] - cells["score"], atol=1e-6)


def test_over_gives_the_mean_least_and_greatest(table, scans):
    expected = pd.DataFrame(scans[1]["sts"]["cells"]).groupby(["role", "bit"], sort=False)["score"]
    rows = table("sts.db --table cells --over layer,head")
    assert expected.std().max() > 1
    assert np.allclose(
        rows[["score", "least", "greatest", "cells"]], expected.agg(["mean", "min", "max", "size"])
    )
    chosen = table("sts.db --table cells --where role=*.v,bit=24,26,layer=1-3")
    assert (set(chosen.role), set(chosen.bit), set(chosen.layer), len(chosen)) == (
        {"attn.v"},
        {24, 26},
        {1},
        4,
    )


def test_the_table_of_runs_holds_each_stored_run(table, scans):
    rows = table("rates.db --table runs")
    for cell in scans[1]["rates"]["cells"]:
        own, runs = rows[rows.cell == cell["id"]], runs_of(scans[0] / "rates.db", cell).ravel()
        assert np.allclose(own.distance, runs["distance"]) and list(own.harmful) == list(harmful(runs))
        assert own.outcome.value_counts().to_dict() == {k: n for k, n in cell["outcomes"].items() if n}


def test_a_sample_is_weighted_back(table, scans, results):
    rows, cell = table("sampled.db --table runs --where protect=none"), scans[1]["sampled"]["cells"][0]
    assert len(rows) < 800 and rows.weight.sum() == pytest.approx(800)
    assert 100 * rows.weight[rows.outcome == "silent"].sum() / 800 == pytest.approx(cell["silent_percent"])
    exact = results(CAMPAIGNS["sampled"].split(" --margin")[0])["cells"]
    plain, guarded = table("sampled.db --table coverage").to_dict("records")
    assert guarded["coverage"] == pytest.approx(
        100 * exact[1]["outcomes"]["detected"] / exact[0]["outcomes"]["silent"], abs=6
    )
    assert plain["masked_percent"] + plain["tolerable_percent"] + plain["silent_percent"] == pytest.approx(
        100
    )
    assert guarded["coverage_low"] is guarded["silent_high"] is None and "margin" in guarded["coverage_note"]


@pytest.mark.parametrize("name", ["grid", "sts"])
def test_another_tolerance_equals_a_rerun(report, results, scans, tmp_path, name):
    results(CAMPAIGNS[name], "--tolerance", "0.9", "-o", tmp_path / "again.db")
    lines = f"{name}.db --tolerance 0.9", str(tmp_path / "again.db"), f"{name}.db"
    counted, rerun, before = (json.loads(report(line, "--json").stdout) for line in lines)
    for key in "cells", "coverage":
        a, b, c = (
            pd.DataFrame(d[key]).drop(columns=["file", "overhead_percent"], errors="ignore")
            for d in (counted, rerun, before)
        )
        pd.testing.assert_frame_equal(a, b)
        assert a.silent.sum() < c.silent.sum()
    assert all(run["distance"] > 0.1 for run in counted["campaigns"][0]["worst"])


def test_fidelity_of_one_trial_at_another_tolerance_has_an_exact_interval(table, results, tmp_path):
    results(f"{TEXTS} --bits 24-30 --by none -o", tmp_path / "run.db")
    (row,) = table("--table cells --tolerance 0.99", tmp_path / "run.db").itertuples()
    interval = stats.binomtest(60 - row.silent, 60).proportion_ci()
    assert row.silent and (row.low, row.high) == pytest.approx((100 * interval.low, 100 * interval.high))


def test_coverage_of_one_cell_has_the_exact_bound(table, scans):
    store, cells = scans[0] / "one.db", scans[1]["one"]["cells"]
    rows = table("one.db --table coverage")
    for cell, row in list(zip(cells, rows.itertuples(), strict=True))[2:]:
        dangerous, missed = (int(x.sum()) for x in pairs(store, cells, cell))
        assert dangerous > 5 and (row.dangerous, row.covered) == (dangerous, dangerous - missed)
        low = stats.binomtest(dangerous - missed, dangerous, alternative="greater").proportion_ci().low
        assert (
            row.coverage_low == pytest.approx(100 * low, abs=1e-7)
            and row.coverage_method == "Clopper-Pearson"
        )
    assert 0 < rows.coverage.median() < 100 and set(rows.coverage[rows.protect == "repair"]) == {100}


def test_the_runs_of_a_weight_trial_count_once(table, scans):
    rows = table("one.db --table coverage").set_index(["protect", "target"])
    assert rows.silent_high["repair", "activations"] == pytest.approx(100 * stats.beta.ppf(0.95, 1, 600))
    runs = runs_of(scans[0] / "one.db", scans[1]["one"]["cells"][1])
    met = (runs["flags"] & UNMET == 0).any(1).sum()  # the others struck embedding rows that no text reads
    assert 50 < met < 60
    assert rows.silent_high["repair", "weights"] == pytest.approx(100 * stats.beta.ppf(0.95, 1, met))
    assert rows.silent_high["none", "weights"] == pytest.approx(
        100 * hoeffding(silent(runs).mean(1).sum(), met)
    )


def test_coverage_of_a_grid_is_weighted_by_size_and_counts_a_place_once(table, scans):
    store, cells = scans[0] / "grid.db", scans[1]["grid"]["cells"]
    for row in table("grid.db --table coverage --where protect=drop,finite,repair").itertuples():
        own = [c for c in cells if (c["protect"], c["target"]) == (row.protect, row.target)]
        faults = [pairs(store, cells, cell) for cell in own]
        weights = (
            np.array([c["values"] for c in own]) / max(c["values"] for c in own) / 3
        )  # three bits a place
        dangerous, missed = weights @ np.array([[d.sum(), m.sum()] for d, m in faults])
        assert row.coverage == pytest.approx(100 * (1 - missed / dangerous))
        assert row.coverage_low == pytest.approx(100 * (1 - hoeffding(missed, dangerous)), abs=1e-6)


def test_bounds_hold_over_many_seeds(results, table, tmp_path):
    """Where runs are as far from independent as they get: weight faults, and bits that share their places."""
    line = f"{TEXTS} --limit 6 --target weights --shape row --sites attn.v,ffn.up --bits 25,30"
    line += " --by role,bit --protect none,finite"
    stores = [tmp_path / f"{seed}.db" for seed in range(40)]
    for seed, store in enumerate(stores):
        results(line, "--trials", 12, "--seed", seed, "-o", store)
    rows = table("--table coverage --where protect=finite", *stores)
    coverage = np.average(rows.coverage, weights=rows.dangerous)
    assert 5 < coverage < 95 and rows.coverage_low.mean() > 0
    assert (rows.coverage_low > coverage).mean() <= 0.05
    assert (rows.silent_high < rows.silent_percent.mean()).mean() <= 0.05


def test_no_bound_is_given_where_none_is_honest(results, table, study, tmp_path):
    (tmp_path / "list.jsonl").write_text(
        '{"input": 0, "site": "encoder.0.attn.v", "index": [1, 2], "bit": 30}\n'
    )
    for number, (flags, reason) in enumerate(
        [
            (f"--protect none,repair --faults {tmp_path}/list.jsonl", "listed"),
            ("--protect repair --bits 30 --by none", "not run unprotected"),
            ("--protect none,repair --bits 0 --by none", "none of the faults was harmful"),
            ("--protect none,repair --bits 30 --by none --target weights --margin 30", "how many trials"),
        ]
    ):
        results(f"{TEXTS} --limit 4 {flags} -o", tmp_path / f"{number}.db")
        (row,) = table("--table coverage --where protect=repair", tmp_path / f"{number}.db").itertuples()
        assert row.coverage_low is None and reason in row.coverage_note


def test_a_cell_records_its_bits_and_their_lifetime(results):
    sites = results("sites model --data texts.txt")["sites"]
    share = {site["name"]: site["compute_percent"] / 100 for site in sites}
    cells = results(f"{TEXTS} --sites ffn.up,attn.v --layers 1 --bits exponent --by role")["cells"]
    lives = [["v", "scores", "softmax", "context"], ["up", "act"]]
    for cell, ops in zip(cells, lives, strict=True):
        assert cell["bits_at_risk"] == pytest.approx(8 * cell["values"]) and cell[
            "unevenness"
        ] == pytest.approx(1)
        block = cell["role"].split(".")[0]
        assert cell["lifetime"] == pytest.approx(sum(share[f"encoder.1.{block}.{op}"] for op in ops))
    (both,) = results(f"{TEXTS} --sites ffn.up,attn.v --layers 1 --bits exponent --by none")["cells"]
    mean = np.average([c["lifetime"] for c in cells], weights=[c["values"] for c in cells])
    assert (both["lifetime"], both["unevenness"]) == pytest.approx(
        (mean, max(c["lifetime"] for c in cells) / mean)
    )


def fly(store, cells, upsets, rate, latency, scrub, length, missions, random):
    """Silent results in each of many missions, event by event: no formula of the report's is used."""
    tables = [silent(runs_of(store, cell)) for cell in cells]
    at = random.poisson(rate * length, missions)
    mission, when = np.repeat(np.arange(missions), at), random.uniform(0, length, at.sum())
    inputs, failed = random.integers(tables[0].shape[1], size=at.sum()), np.zeros(at.sum(), bool)
    starts = np.concatenate([[0], at.cumsum()])
    for cell, outcomes in zip(cells, tables, strict=True):
        if cell["target"] == "activations":
            exposure = cell["bits_at_risk"] * cell["lifetime"] * latency * at.sum()
            struck = random.integers(at.sum(), size=random.poisson(upsets * exposure))
            failed[struck[outcomes[random.integers(len(outcomes), size=len(struck)), inputs[struck]]]] = True
            continue
        hit = random.integers(
            missions, size=random.poisson(upsets * cell["bits_at_risk"] * length * missions)
        )
        trials = random.integers(len(outcomes), size=len(hit))
        harms = outcomes[trials].any(1)
        for m, trial in zip(hit[harms], trials[harms], strict=True):
            born, own = random.uniform(0, length), slice(starts[m], starts[m + 1])
            alive = (when[own] > born) & (when[own] < (born // scrub + 1) * scrub)
            failed[own] |= alive & outcomes[trial, inputs[own]]
    return np.bincount(mission, failed, missions)


@pytest.mark.parametrize(
    ("where", "upsets", "rate", "scrub", "length"),
    [
        ("target=activations", 5e-5, 2, 40, 40),
        ("target=weights", 1e-6, 2, 20, 20),  # never scrubbed
        ("target=weights", 2e-6, 1, 2, 40),  # often gone before it is met
        ("target=weights,activations", 5e-6, 1, 0.25, 40),
    ],
)
def test_the_failure_rate_agrees_with_a_monte_carlo_run(table, scans, where, upsets, rate, scrub, length):
    flags = f"--upsets-per-bit-day {upsets * 86400} --inference-rate {rate} --latency 800ms --scrub {scrub}s"
    (row,) = table(
        f"grid.db --table mission {flags} --mission {length}s --where protect=none,{where}"
    ).itertuples()
    cells = [c for c in scans[1]["grid"]["cells"] if c["protect"] == "none" and c["target"] in where]
    counts = fly(
        scans[0] / "grid.db", cells, upsets, rate, 0.8, scrub, length, 20000, np.random.default_rng(0)
    )
    assert 10 < row.failure_percent < 90
    assert row.failure_percent == pytest.approx(100 * (counts > 0).mean(), abs=1.5)
    assert 0.97 < row.silent_results / counts.mean() < 1.1  # a result that two faults harm is counted twice
    assert row.failure_percent_high > 100 * (counts > 0).mean()
    assert row.failure_percent == pytest.approx(100 * stats.expon.cdf(length / 3600, scale=1e9 / row.fit))


@pytest.mark.parametrize("fit", [20, 1e10])
def test_the_bound_counts_every_overlap_as_a_failure(table, scans, fit):
    line = f"one.db --table mission --fit-per-mbit {fit} --inference-rate 30 --mission 1y --scrub 1h"
    (row,) = table(line, "--where", "protect=repair,target=weights").itertuples()
    cell = scans[1]["one"]["cells"][1]
    faults = fit * 1e-15 * (cell["values"] - cell["unread_values"]) * 5  # in an hour, and so in an interval
    unseen = stats.beta.ppf(0.975, 1, 60 - cell["not_landed_trials"])
    fails = stats.poisson.pmf(1, faults) * unseen + stats.poisson.sf(1, faults)
    assert row.tested_fit_high == pytest.approx(-1e9 * np.log1p(-fails))
    assert row.fit == 0 and row.faults_per_scrub == pytest.approx(faults)
    assert row.tested_fit_high <= row.upset_fit
    assert row.overlap_fit == pytest.approx(row.tested_fit_high - row.upset_fit * unseen, rel=1e-6, abs=1e-8)


def test_a_mission_joins_the_targets_of_several_files(results, table, tmp_path):
    for target in "weights", "activations":
        results(CAMPAIGNS["one"].replace("activations,weights", target), "-o", tmp_path / f"{target}.db")
    joined = table(f"--table mission {MISSION}", tmp_path / "weights.db", tmp_path / "activations.db")
    pd.testing.assert_frame_equal(joined, table(f"one.db --table mission {MISSION}"))
    twice = table(f"one.db --table mission {MISSION}", tmp_path / "weights.db")
    assert "fit" not in twice and twice.note.str.contains("two campaigns").all()


def test_require_judges_the_bound_and_not_the_estimate(report, table, scans):
    low = table("one.db --table coverage --where protect=repair").coverage_low.min()
    repair = "one.db --where protect=none,repair --require"
    assert "is met" in report(repair, f"coverage>={low - 1e-6},false_alarms<=0,drop<7").stdout
    missed = report(repair, f"coverage >= {low + 1e-6}%", "-o", "missed.html", status=3)
    assert "is not met" in missed.stderr and "NOT met" in (scans[0] / "missed.html").read_text()
    report("one.db --require coverage>=50", status=3)  # finite catches less
    assert "no bound" in report("sampled.db --require coverage>=0", status=3).stderr
    assert "no protection" in report("sts.db --require coverage>=0", status=3).stderr
    high = table(f"one.db --table mission {MISSION} --where protect=repair").fit_high[0]
    report(f"{MISSION} {repair} fit<={high * 1.001}")
    report(f"{MISSION} {repair} fit<={high * 0.999}", status=3)
    assert "only the activations" in report(f"sts.db {MISSION} --require fit<=1e9", status=3).stderr
    report(f"sts.db {MISSION} --require fit<=1e9 --where target=activations")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("one.db --require coverage", "needs the quotes"),
        ("one.db --require coverage<=9", "takes >="),
        ("one.db --require fit<=9", "needs an upset rate"),
        ("one.db --require silent<=9 --require silent<=8", "given twice"),
        ("one.db --fit-per-mbit 20", "--inference-rate"),
        (f"one.db {MISSION} --scrub 5", "not a time"),
        (f"rates.db {MISSION}", "single flips"),
        ("one.db --over layer", "no cell has a layer"),
        ("one.db sts.db --over task", "no mean"),
        ("sts.db --where role=attn.z", "no cell has the role"),
        ("one.db ./one.db", "named twice"),
        ("one.db -o report.png", "end the name"),
        ("one.db -o a.svg", "needs --figure"),
        ("one.db -o a.svg --figure heat:role", "heat:ROWS,COLUMNS"),
        ("one.db -o a.svg --figure curve:bit", "have no bit"),
        ("one.db -o a.svg --figure placement", "needs a plan"),
        ("one.db --format html -o one.db", "will not write over"),
        ("one.db --format html -o sts.db", "a campaign's file"),
    ],
)
def test_wrong_usage_is_named_and_writes_nothing(report, scans, line, message):
    before = {path: path.read_bytes() for path in scans[0].iterdir()}
    assert message in report(line, status=2).stderr
    assert {path: path.read_bytes() for path in scans[0].iterdir()} == before


def test_a_failed_write_leaves_the_old_file(report, tmp_path):
    (tmp_path / "a.html").write_text("old")
    report(
        "sts.db -o",
        tmp_path / "a.html",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def edited(store, copy, sql, *values):
    shutil.copy(store, copy)
    with closing(sqlite3.connect(copy)) as db, db:
        db.execute(sql, values)
    small_study.sign(copy)
    return copy


def test_a_campaign_without_a_finished_cell_is_named_and_never_counted(report, scans, tmp_path):
    store = edited(scans[0] / "one.db", tmp_path / "half.db", "DELETE FROM documents WHERE key = 'results'")
    assert "unfinished" in report("rates.db", store, "-o", tmp_path / "a.html").stdout
    assert "Resume it with unflip scan model" in (tmp_path / "a.html").read_text()
    assert "unfinished" in report("rates.db", store, "-o", tmp_path / "a.csv", status=1).stderr
    assert "unfinished" in report("rates.db --require false_alarms<=9", store, status=3).stderr
    assert not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM pieces WHERE cell = 9 AND trial = 3",
        "UPDATE documents SET json = json_set(json, '$.inputs', 4e9, '$.rows', 4e9) WHERE key = 'results'",
        "UPDATE documents SET json = json_set(json, '$.cells[3].runs', 5) WHERE key = 'results'",
        "UPDATE documents SET json = json_remove(json, '$.cells[3].id') WHERE key = 'results'",
        "UPDATE documents SET json = '[]' WHERE key = 'results'",
    ],
)
def test_a_damaged_campaign_is_refused_by_name(report, scans, tmp_path, sql):
    assert "bad.db" in report("", edited(scans[0] / "one.db", tmp_path / "bad.db", sql), status=1).stderr


def test_saved_results_serve_where_no_runs_are_needed(report, table, scans, tmp_path):
    (tmp_path / "sts.json").write_text(json.dumps(scans[1]["sts"]))
    saved, stored = (
        table("--table cells --over head", name).drop(columns="file")
        for name in (tmp_path / "sts.json", "sts.db")
    )
    pd.testing.assert_frame_equal(saved, stored)
    assert "needs the runs" in report("--tolerance 0.9", tmp_path / "sts.json", status=2).stderr


def test_a_summary_is_what_the_scan_printed(report, unflip, study, tmp_path):
    printed = unflip(*CAMPAIGNS["sts"].split(), "-o", tmp_path / "run.db", cwd=study).stdout
    assert report("--format summary", tmp_path / "run.db").stdout == printed


def test_version_1_files_give_a_whole_report(report, tmp_path):
    files = [shutil.copy(STORED / name, tmp_path) for name in ("campaign-1.db", "plan-1.json")]
    document = json.loads(report(f"{MISSION} --json", *files, "-o", tmp_path / "a.html").stdout)
    stored = json.loads(query(files[0], "SELECT json FROM documents WHERE key = 'results'")[0][0])
    assert [c["score"] for c in document["cells"]] == pytest.approx([c["score"] for c in stored["cells"]])
    assert [row["covered"] for row in document["coverage"]] == [None, None, 2, 0]
    assert document["mission"][0]["weight_bits"] == 7 * 2 * (32 * 32 + 32 * 64)
    assert "attn.v, then attn.out, then ffn.down" in (tmp_path / "a.html").read_text()
    rounds = json.loads(report("--table placement --json", files[1]).stdout)
    assert [row["role"] for row in rounds if row["chosen"]] == ["attn.v", "attn.out", "ffn.down"]
    assert Path(files[0]).read_bytes() == (STORED / "campaign-1.db").read_bytes()


def replayed(command, folder, shell="bash"):
    env = {"PATH": f"{BUILD.resolve()}:/usr/bin:/bin"}
    return json.loads(subprocess.check_output([shell, "-c", f"{command} --json"], cwd=folder, env=env))


@pytest.mark.parametrize("name", ["grid", "rates", "sts", "sampled"])
def test_a_replay_command_makes_the_same_run(report, scans, study, name):
    before = (scans[0] / f"{name}.db").read_bytes(), sorted(study.iterdir())
    worst = json.loads(report(f"{name}.db --json").stdout)["campaigns"][0]["worst"]
    for run in worst[0], worst[-1]:
        again = replayed(run["replay"], study, "sh")
        if "trace" not in run:  # a campaign keeps only some
            assert again.pop("trace") and again.pop("parted_at") is None
        assert again == {k: v for k, v in run.items() if k not in ("id", "replay")}
        assert run["outcome"] == "silent" and " -o " not in run["replay"]
    assert ((scans[0] / f"{name}.db").read_bytes(), sorted(study.iterdir())) == before


def test_each_protection_that_let_harm_through_shows_its_worst(scans):
    leaky = {cell["protect"] for cell in scans[1]["grid"]["cells"] if cell["outcomes"]["silent"]}
    assert len(leaky) > 2 and {run["cell"]["protect"] for run in scans[1]["grid"]["worst"]} == leaky


def test_any_run_of_the_table_replays(table, results):
    rows = table("grid.db --table runs").groupby(["target", "outcome"]).tail(1)
    assert len(rows) > 6
    for row in rows.itertuples():
        run = results(CAMPAIGNS["grid"], "--replay", f"{row.cell},{row.trial},{row.input}")
        assert (run["outcome"], run["distance"]) == (row.outcome, row.distance)


def test_a_stored_command_cannot_smuggle_in_another(report, unflip, scans, study, tmp_path):
    line = f"unflip {CAMPAIGNS['rates']} --prefix $(touch${{IFS}}{tmp_path}/a);"
    line += f"`touch${{IFS}}{tmp_path}/b`\n>{tmp_path}/c"
    store = edited(
        scans[0] / "rates.db",
        tmp_path / "run.db",
        "UPDATE documents SET json = ? WHERE key = 'command'",
        json.dumps(line),
    )
    run = json.loads(report("--json", store).stdout)["campaigns"][0]["worst"][0]
    assert replayed(run["replay"], study)["input"] == run["input"]
    assert list(tmp_path.iterdir()) == [store]
    assert (
        "from 0 to 7" in unflip(*CAMPAIGNS["rates"].split(), "--replay", "2,0,8", cwd=study, status=2).stderr
    )
