"""A Model is an encoder for the real mteb package, on local data."""

import json
import shutil

import datasets
import mteb
import numpy as np
import pytest
import scipy.stats
import small_study
from tiny import edit

import unflip as uf

study = small_study.study


@pytest.fixture(scope="module")
def folder(study):
    return study / "model"


@pytest.fixture(scope="module")
def pairs(folder):
    lines = (folder.parent / "pairs.jsonl").read_text().splitlines()
    return datasets.Dataset.from_list([json.loads(line) for line in lines[:120]])


@pytest.fixture
def score(tmp_path):
    """With mteb's cache on, as it is by default: no run may be taken for another."""

    def evaluate(model, name, data, **options):
        task = mteb.get_task(name)
        task.dataset, task.data_loaded = data, True
        cache = mteb.ResultCache(tmp_path / "cache")
        result = mteb.evaluate(
            model, task, cache=cache, co2_tracker=False, show_progress_bar=False, **options
        )
        return 100 * result.task_results[0].get_score()

    return evaluate


def test_sts_without_faults_and_with_them(folder, pairs, score):
    def sts(**options):
        return score(uf.Model(folder, threads=1, **options), "STS12", datasets.DatasetDict(test=pairs))

    own = uf.Model(folder, threads=1)
    clean, weights = sts(), uf.Faults(target="weights", rate=0.05, bits=25, seed=2)
    assert isinstance(own, mteb.EncoderProtocol)
    assert clean == pytest.approx(own.eval(pairs, task="sts")["clean"], abs=0.3)  # ties fall apart in fp32
    struck = own.eval(pairs, task="sts", trials=1, **weights)["cells"][0]["score"]
    assert sts(protect="none", faults=weights) == pytest.approx(struck, abs=0.3) and abs(struck - clean) > 2

    activations = uf.Faults(sites="ffn.norm", bits=30, count=2)
    with pytest.warns(uf.ResultWarning, match="scored as zeros"):
        assert sts(protect="none", faults=activations) < clean - 20
    assert sts(faults=activations) == clean
    with pytest.raises(uf.UsageError, match="give it to the Model"):
        score(uf.Model(folder, prefix="a "), "STS12", {"test": pairs}, encode_kwargs={"bits": 30})


def test_the_texts_of_a_pair_meet_different_faults(folder):
    model, task = uf.Model(folder, threads=1, protect="none", sites="pool", bits=24), mteb.get_task("STS12")
    places = []
    for text in "a bit", "a sum":
        struck = model.encode(
            [{"text": [text] * 40}], task_metadata=task.metadata, hf_split="test", hf_subset=""
        )
        places.append((struck != model.encode(text, faults=None)).argmax(axis=1))
    assert np.mean(places[0] == places[1]) < 0.3 and scipy.stats.entropy(np.bincount(places[0])) > 2


def test_retrieval_uses_the_models_prompts(folder, pairs, score, tmp_path):
    prompted = shutil.copytree(folder, tmp_path / "model")
    edit(
        prompted / "config_sentence_transformers.json",
        prompts={"query": "quiet storm ", "document": "orbit "},
    )
    queries = [{"id": f"q{i}", "text": text} for i, text in enumerate(pairs["sentence1"][:30])]
    corpus = [{"id": f"d{i}", "title": "", "text": text} for i, text in enumerate(pairs["sentence2"])]
    split = {
        "queries": datasets.Dataset.from_list(queries),
        "corpus": datasets.Dataset.from_list(corpus),
        "relevant_docs": {f"q{i}": {f"d{i}": 1} for i in range(30)},
        "top_ranked": None,
    }
    beir = {"corpus": corpus, "queries": queries, "qrels": [(f"q{i}", f"d{i}", 1) for i in range(30)]}
    scores = []
    for model in uf.Model(folder, threads=1), uf.Model(prompted, threads=1):
        scores.append(score(model, "SciFact", {"default": {"test": dict(split)}}))
        assert scores[-1] == pytest.approx(model.eval(beir, task="retrieval")["clean"], abs=0.01)
    assert abs(scores[0] - scores[1]) > 1
