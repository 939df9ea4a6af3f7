"""Campaigns from Python give the command's results from data in any form, and take a user's metric."""

import html
import json
import re
import shlex
import tempfile
from xml.etree import ElementTree

import datasets
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import small_study
import tiny
from small_study import query, write_lines

import unflip as uf

study = small_study.study

FAULTS = {"sites": "attn.v", "bits": [27, 29], "seed": 4}
FLAGS = "--sites", "attn.v", "--bits", "27,29", "--seed", 4


@pytest.fixture(scope="module")
def model(study):
    return uf.Model(study / "model", threads=1)


@pytest.fixture(scope="module")
def pairs(model):
    return pd.read_json(model.folder.parent / "pairs.jsonl", lines=True)[:60]


@pytest.fixture(scope="module")
def texts(pairs):
    return pairs["sentence1"].tolist()


@pytest.fixture(autouse=True)
def no_file_is_left(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").glob("unflip-data-*"))


def numbers(document):
    return {key: document[key] for key in ("task", "rows", "clean", "cells", "settings")}


def command(unflip, *words):
    return json.loads(unflip(*words, "--json").stdout)


def test_a_scan_is_the_commands_from_every_form_of_data(unflip, model, pairs, tmp_path):
    pairs.to_csv(path := tmp_path / "pairs.csv")
    pairs.to_parquet(tmp_path / "pairs.parquet")
    flags = "--task", "sts", "--data", path, "--sample", 40, "--protect", "none,repair", *FLAGS
    wanted = numbers(command(unflip, "scan", model.folder, *flags))
    assert len(wanted["cells"]) == 4 and wanted["cells"][0]["outcomes"]["silent"]
    table, options = (
        datasets.Dataset.from_pandas(pairs),
        {"task": "sts", "sample": 40, "protect": ["none", "repair"]},
    )
    splits = datasets.DatasetDict(train=table.select([0]), validation=table)
    rows = list(pairs.itertuples(index=False))
    for data in (
        path,
        str(path),
        tmp_path / "pairs.parquet",
        pairs,
        table,
        splits,
        rows,
        pairs.to_dict("list"),
    ):
        results = model.scan(data, **options, **FAULTS)
        assert numbers(results) == wanted and tempfile.tempdir not in results.json
    renamed = pairs.set_axis([2, 0, 1], axis=1)
    assert numbers(model.scan(renamed, columns=[2, 0, 1], faults=FAULTS, **options)) == wanted
    with pytest.raises(uf.FormatError, match='^data, row 2: the score "high"'):
        model.eval([*rows[:2], ("a", "b", "high")], task="sts")


def test_tasks_of_several_tables(unflip, model, texts, tmp_path):
    rows = [{"text": text, "label": len(text) % 3} for text in texts]
    splits = {"train": rows[:40], "test": rows[40:]}
    beir = {
        "corpus": [{"_id": f"d{i}", "title": "", "text": text} for i, text in enumerate(texts)],
        "queries": [{"_id": f"q{i}", "text": text[:12]} for i, text in enumerate(texts[:9])],
    }
    for name, table in (splits | beir).items():
        write_lines(tmp_path / f"{name}.jsonl", table)
    qrels = pd.DataFrame({"query-id": f"q{i}", "corpus-id": f"d{i}", "score": 1} for i in range(9))
    (tmp_path / "qrels").mkdir()
    qrels.to_csv(tmp_path / "qrels/test.tsv", sep="\t", index=False)
    for task, data in ("classification", splits), ("retrieval", beir | {"qrels": qrels}):
        wanted = command(unflip, "eval", model.folder, "--task", task, "--data", tmp_path, *FLAGS)
        assert numbers(model.eval(data, task=task, **FAULTS)) == numbers(wanted)
        with pytest.raises(uf.UsageError, match=f"^data: {task}"):
            model.eval(rows, task=task)


def test_a_data_sets_classes_are_matched_by_name(tmp_path):
    vit = uf.Model(tiny.folder("vit"), threads=1)
    paths = [str(tiny.picture(tmp_path / f"{i}.png", i)) for i in range(4)]
    names = [*vit.info.labels[1:], vit.info.labels[0]]  # no class has the model's number
    labels = [names.index(prediction.label) for prediction in vit.classify(paths)]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=names))
    table = datasets.Dataset.from_dict({"image": paths, "label": labels}, features)
    assert vit.eval(table, task="images")["clean"] == 100
    assert vit.eval(zip(table["image"], labels, strict=True), task="images")["clean"] == 0


def test_a_store_resumes_and_records_its_command(unflip, model, texts, tmp_path):
    data, store = write_lines(tmp_path / "my texts.txt", texts), tmp_path / "run.db"
    results = model.scan(data, by=["layer", "bit"], store=store, no_skip=True, **FAULTS)
    line = json.loads(query(store, "SELECT json FROM documents WHERE key = 'command'")[0][0])
    pieces = query(store, "SELECT count(*) FROM pieces")
    assert numbers(command(unflip, *shlex.split(line)[1:])) == numbers(results)
    assert numbers(model.scan(texts, by="layer,bit", store=store, **FAULTS)) == numbers(results)
    assert query(store, "SELECT count(*) FROM pieces") == pieces
    with pytest.raises(uf.Error, match="data"):
        model.scan(texts[1:], by="layer,bit", store=store, **FAULTS)
    with pytest.raises(uf.UsageError, match="campaign's file"):
        results.save(store)


def test_frames_and_displays_are_the_reports(unflip, model, texts, tmp_path):
    options = {"by": "layer,bit", "protect": "none,repair", **FAULTS}
    kept, unkept = (
        model.scan(texts, store=(store := tmp_path / "run.db"), **options),
        model.scan(texts, **options),
    )
    for results in kept, unkept:
        frame = results.to_pandas()
        assert frame["score"].tolist() == pytest.approx([cell["score"] for cell in results["cells"]])
        assert frame["silent"].tolist() == [cell["outcomes"]["silent"] for cell in results["cells"]]
        assert len(results.to_pandas(over="layer", where="protect=none")) == 2
        assert ElementTree.fromstring(
            results.figure("heat:layer,bit", where="protect=none")._repr_svg_()
        ).tag.endswith("svg")
    assert len(kept.to_pandas("runs")) == 8 * 60 and len(uf.Report(store, unkept).rows()) == 16
    assert repr(kept) == unflip("report", store, "--format", "summary").stdout.rstrip()
    assert repr(uf.Report(store)) == unflip("report", store).stdout.rstrip() != repr(kept)
    assert kept.meets("silent<=50") and not kept.meets("silent<=0.001")
    kept.export(tmp_path / "run.html", title='<b>"&')
    page = html.unescape(
        re.fullmatch('<iframe sandbox [^<>]* srcdoc="([^"<>]*)"></iframe>', kept._repr_html_())[1]
    )
    assert page == kept.to_html() and kept.to_html(title='<b>"&') == (tmp_path / "run.html").read_text()
    assert "runs" in repr(model.scan(texts, dry_run=True))

    store.unlink()
    model.scan(texts, store=store, bits=0)
    assert kept.rows() == unkept.rows()  # and not those of the new campaign


def test_a_plan_is_the_commands(unflip, model, texts, tmp_path):
    data, faults = write_lines(tmp_path / "texts.txt", texts), {"sites": "ffn.up", "bits": 30}
    flags = "--data", data, "--calibrate", data, "--sites", "ffn.up", "--bits", 30, "--method", "range"
    unflip("harden", model.folder, *flags, "-o", tmp_path / "wanted.json")
    plan = model.harden(texts, calibrate=texts, method="range", **faults)
    assert plan["sites"] and plan["sites"] == json.loads((tmp_path / "wanted.json").read_text())["sites"]
    assert plan["search"]["rounds"][0]["chosen"] in set(plan.to_pandas()["role"])
    assert "Stopped" in repr(plan)
    plan.save(tmp_path / "plan.json")
    runs = [model.run(texts, protect=protect, **faults) for protect in (plan, tmp_path / "plan.json")]
    runs.append(uf.Model(model.folder, protect=plan).run(texts, **faults))
    assert runs[0].alarm.any() and all(run.outputs.tobytes() == runs[0].outputs.tobytes() for run in runs)
    assert list(model.eval(texts, protect=["none", plan], **faults)["protections"]) == ["none", "plan"]


def test_a_metric_scores_what_the_model_gave(model, texts):
    clean, faults = model.encode(texts), {"sites": "attn.v", "bits": [29, 30], "seed": 4}

    def closeness(row, vector):
        return np.exp(-np.abs(vector - clean[row]).sum())

    results = model.eval(texts, metric=closeness, log_faults=True, **faults)
    run = model.run(texts, protect="none", faults=results.faults)
    wanted = [closeness(row, vector) if run.finite[row] else 0 for row, vector in enumerate(run.outputs)]
    (cell,) = results["cells"]
    assert (results["metric"], results["clean"], cell["faults"]) == (
        "closeness",
        100,
        60,
    ) and not run.finite.all()
    assert (
        cell["score"] == pytest.approx(100 * np.mean(wanted)) and cell["low"] < cell["score"] < cell["high"]
    )
    assert model.eval(texts, metric=closeness, sample=9)["clean"] == 100  # rows keep their numbers
    assert model.harden(texts, metric=closeness, method="repair", **faults)["search"]["metric"] == "closeness"


def test_a_metric_over_all_rows_equals_the_built_in_one(model, pairs):
    def cosine(row, both):
        first, second = both.astype(float)
        return first @ second / np.linalg.norm(first) / np.linalg.norm(second)

    def spearman(rows, cosines):
        return scipy.stats.spearmanr(np.nan_to_num(cosines), pairs["score"][rows]).statistic

    own = model.scan(pairs, metric=uf.Metric(cosine, spearman), sample=50, **FAULTS)
    built_in = model.scan(pairs, task="sts", sample=50, **FAULTS)
    for ours, theirs in zip(own["cells"], built_in["cells"], strict=True):
        assert [ours[k] for k in ("score", "low")] == pytest.approx(
            [theirs[k] for k in ("score", "low")], abs=0.02
        )


def test_a_metric_gets_texts_classes_and_losses():
    llama, seen = uf.Model(tiny.folder("llama"), threads=2, max_new_tokens=4), {}
    classifier = uf.Model(tiny.folder("bert-classifier"), threads=2)

    def note(row, output):
        seen[row] = getattr(output, "label", output)
        return [row, 1]

    for model, mode in (llama, "write"), (llama, "score"), (classifier, "classify"):
        metric = uf.Metric(note, lambda rows, values: values[:, 0].mean() / 10, width=2, mode=mode)
        assert model.eval(tiny.TEXTS, metric=metric)["clean"] == 25
        assert [seen[row] for row in range(6)] == [
            getattr(o, "label", o) for o in model.run(tiny.TEXTS, mode).outputs
        ]


def test_a_metrics_mistakes_stop_the_campaign(model, texts, tmp_path):
    for metric, error, message in [
        (lambda row, vector: 1 / (row - 7) * 0, ZeroDivisionError, None),
        (lambda row, vector: 72.4, uf.UsageError, "row 0: .* gave 72.4, and must give from 0"),
        (lambda row, vector: np.nan, uf.UsageError, "gave nan"),
        (lambda row, vector: None, uf.UsageError, "gave None"),
        (uf.Metric(lambda row, vector: 1, lambda rows, values: -1), uf.UsageError, "gave -1"),
        (lambda row, vector: model.encode("a"), uf.UsageError, "second Model"),
    ]:
        with pytest.raises(error, match=message):
            model.scan(texts, metric=metric, **FAULTS)

    def scan(store, version):
        return model.eval(
            texts, metric=uf.Metric(lambda row, vector: 1, version=version), store=tmp_path / store
        )

    scan("a.db", None)
    with pytest.raises(uf.UsageError, match="only a metric with a version resumes"):
        scan("a.db", None)
    assert numbers(scan("b.db", "1")) == numbers(scan("b.db", "1"))
    with pytest.raises(uf.Error, match="b.db"):
        scan("b.db", "2")
