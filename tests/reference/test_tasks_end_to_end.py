"""Every task through eval, on the evaluation data as it lies, against independent references."""

import json

import numpy as np
import pytest
import sacrebleu
import small_study
import torch
import transformers
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, ndcg_score
from small_study import WORDS, write_lines

study = small_study.study
MINILM, T5, VIT = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small",
    "google/vit-base-patch16-224",
)


@pytest.fixture(scope="module")
def evaluate(unflip):
    """With a fault an input, which the clean score must not show."""

    def run(model, task, data, *more):
        command = ["eval", model, "--task", task, "--data", data, *more, "--json"]
        found = json.loads(unflip(*command, "--bits", "30").stdout)
        (cell,) = found["cells"]
        assert cell["runs"] == found["inputs"] == cell["faults"] + cell["missed"]
        assert found["protections"]["none"]["score"] == found["clean"]
        return found

    return run


def read_rows(path, count):
    return [json.loads(line) for line in path.read_text().splitlines()[:count]]


def embed(unflip, model, texts, folder):
    unflip(
        "embed",
        model,
        write_lines(folder / "in.jsonl", [{"text": text} for text in texts]),
        "-o",
        folder / "out.npy",
    )
    vectors = np.float64(np.load(folder / "out.npy"))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize(
    "task, name, column, metric",
    [
        ("sts", "sts12", "score", lambda gold, cosines: spearmanr(gold, cosines).statistic),
        ("pairs", "twittersemeval2015", "label", average_precision_score),
    ],
)
def test_pairs(unflip, evaluate, shared, tmp_path, task, name, column, metric):
    rows = read_rows(shared / "data" / name / "test.jsonl", 30)
    vectors = embed(
        unflip, MINILM, [row[key] for row in rows for key in ["sentence1", "sentence2"]], tmp_path
    )
    expected = 100 * metric([row[column] for row in rows], (vectors[::2] * vectors[1::2]).sum(1))
    assert evaluate(MINILM, task, shared / "data" / name, "--limit", 30)["clean"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["banking77", "toxic-conversations"])
@pytest.mark.parametrize("more", [[], ["--strike-train"]])
def test_classification(evaluate, shared, study, name, more):
    found = evaluate(
        study / "model", "classification", shared / "data" / name, "--limit", 20, "--shots", 1, *more
    )
    assert found["metric"] == "accuracy" and (found["inputs"] > 20) == bool(more)


def test_retrieval(unflip, evaluate, shared, study, tmp_path):
    random = np.random.RandomState(0)
    texts = [" ".join(random.choice(WORDS, 8)) for _ in range(35)]
    grades = random.randint(3, size=(5, 30)) * (random.rand(5, 30) < 0.4)
    write_lines(tmp_path / "queries.jsonl", [{"_id": f"q{i}", "text": t} for i, t in enumerate(texts[:5])])
    write_lines(
        tmp_path / "corpus.jsonl", [{"_id": f"d{i}", "title": "", "text": t} for i, t in enumerate(texts[5:])]
    )
    (tmp_path / "qrels").mkdir()
    judgements = [f"q{q}\td{d}\t{grades[q, d]}" for q, d in np.argwhere(grades)]
    write_lines(tmp_path / "qrels/test.tsv", ["query-id\tcorpus-id\tscore", *judgements])
    vectors = embed(unflip, study / "model", texts, tmp_path)
    expected = 100 * ndcg_score(grades, vectors[:5] @ vectors[5:].T, k=10)
    assert evaluate(study / "model", "retrieval", tmp_path)["clean"] == pytest.approx(expected)
    assert evaluate(study / "model", "retrieval", shared / "data/scifact", "--limit", 2)["inputs"] == 2 + 5183


def test_cifar(evaluate, shared, tmp_path):
    """A model that always answers "ship" scores the share of ships."""
    folder = shared / "data/cifar10"
    names = (folder / "batches.meta.txt").read_text().split()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        image_size=32, patch_size=8, id2label=dict(enumerate(names[::-1])), **sizes
    )
    model = transformers.ViTForImageClassification(config)
    model.classifier.bias.data[names[::-1].index("ship")] = 100
    model.save_pretrained(tmp_path)
    write_lines(
        tmp_path / "preprocessor_config.json", [{"image_processor_type": "ViTImageProcessor", "size": 32}]
    )
    labels = np.fromfile(folder / "test_batch.bin", np.uint8, 50 * 3073)[::3073]
    expected = 100 * np.mean(labels == names.index("ship"))
    assert evaluate(tmp_path, "images", folder, "--limit", 50)["clean"] == pytest.approx(expected)
    assert evaluate(tmp_path, "classification", folder, "--limit", 10, "--shots", 1)["inputs"] == 10


def test_imagenet(evaluate, shared):
    assert evaluate(VIT, "images", shared / "data/imagenet-sample", "--limit", 1)["clean"] == 100


@pytest.mark.parametrize("name", ["kde4-en-fr", "newstest-en-fr"])
def test_translation(unflip, evaluate, shared, name):
    folder, decoding = shared / "data" / name, ["--limit", 4, "--max-length", 12, "--beams", 2]
    if name == "kde4-en-fr":
        source = folder / "test.jsonl"
        references = [row["translation"]["fr"] for row in read_rows(source, 4)]
    else:
        source, references = folder / "source.en", (folder / "reference.fr").read_text().splitlines()[:4]
    decoding += ["--prefix", "translate English to French: "]
    written = unflip("translate", T5, source, *decoding, "--protect", "none").stdout.splitlines()
    metrics = evaluate(T5, "translation", folder, *decoding)["clean_metrics"]
    assert metrics["bleu"] == pytest.approx(sacrebleu.corpus_bleu(written, [references]).score)
    assert metrics["chrf"] == pytest.approx(sacrebleu.corpus_chrf(written, [references]).score)


def test_perplexity(evaluate, shared, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.2, **sizes)
    )
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    path = shared / "data/newstest-en-fr/source.en"
    texts = [tokenizer(text, return_tensors="pt").input_ids for text in path.read_text().splitlines()[:4]]
    loss = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in texts)
    expected = np.exp(loss / sum(ids.numel() - 1 for ids in texts))
    assert evaluate(tmp_path, "perplexity", path, "--limit", 4)["clean"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["sts12", "banking77", "scifact", "kde4-en-fr", "newstest-en-fr"])
def test_fidelity_takes_any_set(evaluate, shared, study, name):
    found = evaluate(study / "model", "fidelity", shared / "data" / name, "--limit", 6)
    assert (found["clean"], found["inputs"]) == (100, 6)
