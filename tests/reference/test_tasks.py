"""The tasks' scores, against SciPy, scikit-learn and sacreBLEU."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import sacrebleu
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, ndcg_score

EMBED, CLASSIFY, WRITE, SCORE = range(4)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def task(drive, tmp_path):
    """Opens a task and, given vectors or results, scores it. With status=1, gives the error."""

    def run(name, path, vectors=None, status=0, **request):
        request = {"task": name, "path": str(path), "modes": [EMBED], **request}
        if vectors is not None:
            request.setdefault("results", [{}] * len(vectors))
            request["width"] = vectors.shape[1]
        request["vectors"] = str(tmp_path / "vectors")
        np.asarray([] if vectors is None else vectors, np.float32).tofile(request["vectors"])
        done = drive("task", input=json.dumps(request), status=status)
        return done.stderr if status else json.loads(done.stdout)

    return run


def cosines(a, b):
    a, b = a.astype(float), b.astype(float)
    with np.errstate(invalid="ignore"):
        values = (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return np.nan_to_num(values, nan=0).astype(np.float32).astype(float)


def make_pairs(path, key, values):
    return write_rows(
        path, [{"sentence1": f"a{i}", "sentence2": f"b{i}", key: v} for i, v in enumerate(values)]
    )


def test_sts_with_ties_faults_and_weights(task, tmp_path):
    rng = np.random.default_rng(0)
    vectors = rng.integers(-2, 3, (600, 5)).astype(np.float32)
    gold = np.round(cosines(vectors[::2], vectors[1::2]) + rng.normal(size=300), 1)
    vectors[3, 0], vectors[10, 1], vectors[20], vectors[31] = np.nan, np.inf, 0, 3e38
    weights = rng.integers(0, 4, 300)
    path = make_pairs(tmp_path / "test.jsonl", "score", gold)
    got = task("sts", path, vectors, weights=weights.tolist())
    similar = cosines(vectors[::2], vectors[1::2])
    repeated = 100 * stats.spearmanr(similar.repeat(weights), gold.repeat(weights))[0]
    assert got["inputs"][:4] == ["a0", "b0", "a1", "b1"]
    assert got["spearman"] == pytest.approx(100 * stats.spearmanr(similar, gold)[0], abs=1e-9)
    assert got["pearson"] == pytest.approx(100 * stats.pearsonr(similar, gold)[0], abs=1e-9)
    assert got["weighted"] == pytest.approx(repeated, abs=1e-9)
    assert task("sts", path, vectors, weights=(weights / 7).tolist())["weighted"] == pytest.approx(repeated)


@pytest.mark.parametrize("constant", ["cosines", "scores"])
def test_an_undefined_correlation_is_zero(task, tmp_path, constant):
    rng = np.random.default_rng(0)
    vectors = np.full((14, 3), np.nan) if constant == "cosines" else rng.normal(size=(14, 3))
    path = make_pairs(tmp_path / "a.jsonl", "score", [0.1] * 7 if constant == "scores" else range(7))
    got = task("sts", path, vectors, weights=rng.random(7).tolist())
    assert (got["spearman"], got["pearson"], got["weighted"]) == (0, 0, 0)


def test_pairs(task, tmp_path):
    rng = np.random.default_rng(1)
    vectors = rng.integers(-2, 3, (800, 6)).astype(np.float32)
    a, b = vectors[::2], vectors[1::2]
    labels = abs(a - b).sum(1) + rng.normal(size=400) < 8
    weights = rng.integers(0, 3, 400)
    got = task(
        "pairs", make_pairs(tmp_path / "a.jsonl", "label", labels.tolist()), vectors, weights=weights.tolist()
    )
    ways = [cosines(a, b), (a * b).sum(1), -np.linalg.norm(a - b, axis=1), -abs(a - b).sum(1)]
    precisions = [100 * average_precision_score(labels, way) for way in ways]
    assert got["cosine_ap"] == pytest.approx(precisions[0])
    assert got["max_ap"] == pytest.approx(max(precisions)) and max(precisions) > precisions[0]
    assert got["weighted"] == pytest.approx(
        100 * average_precision_score(labels, ways[0], sample_weight=weights)
    )


def mteb_draws(labels, shots):
    order = list(range(len(labels)))
    for _ in range(10):
        np.random.RandomState(42).shuffle(order)
        taken = Counter()
        yield [i for i in order if taken.update([labels[i]]) or taken[labels[i]] <= shots]


@pytest.mark.parametrize(("classes", "shots", "scale"), [(2, 16, 0.2), (7, 8, 0.2), (20, 3, 1)])
@pytest.mark.parametrize("strike_train", [False, True])
def test_classification(task, tmp_path, classes, shots, scale, strike_train):
    rng = np.random.default_rng(classes)
    labels = rng.integers(0, classes, 1100)
    vectors = (scale * (rng.normal(size=(classes, 24))[labels] / 2 + rng.normal(size=(1100, 24)))).astype(
        "f4"
    )
    rows = [{"text": str(i), "label": int(label)} for i, label in enumerate(labels)]
    write_rows(tmp_path / "train.jsonl", rows[:700])
    write_rows(tmp_path / "test.jsonl", rows[700:])
    draws = list(mteb_draws(labels[:700], shots))
    used = sorted(set().union(*draws))
    right = np.mean(
        [
            LogisticRegression().fit(vectors[d], labels[d]).predict(vectors[700:]) == labels[700:]
            for d in draws
        ],
        0,
    )
    vectors[700:720, 0], right[:20] = np.nan, 0
    order = [*range(700, 1100), *used]
    got = task("classification", tmp_path, vectors[order], shots=shots, strike_train=strike_train)
    assert got["inputs"] + got["train"] == [str(i) for i in order]
    assert (len(got["train"]), got["separable"]) == ((0, False) if strike_train else (len(used), True))
    assert got["accuracy"] == pytest.approx(100 * right.mean(), abs=0.03)

    got = task(
        "classification", tmp_path, vectors[order], shots=shots, strike_train=strike_train, argmax=True
    )
    right[:20] = labels[700:720] == 0
    assert got["accuracy"] == pytest.approx(100 * right.mean(), abs=0.03)


def test_struck_training_rows_may_be_huge_or_not_finite(task, tmp_path):
    rows = [{"text": str(i), "label": "abc"[i % 3]} for i in range(12)]
    write_rows(tmp_path / "train.jsonl", rows)
    write_rows(tmp_path / "test.jsonl", rows)
    vectors = np.tile(np.eye(3), (8, 1))
    vectors[12] = np.nan
    assert task("classification", tmp_path, vectors, strike_train=True)["accuracy"] == 100
    vectors[13] = 3e38
    assert 0 <= task("classification", tmp_path, vectors, strike_train=True)["accuracy"] <= 100


def test_a_text_classifier_is_scored_by_its_own_head(task, tmp_path):
    path = write_rows(
        tmp_path / "a.jsonl", [{"text": "t", "label": x} for x in ["negative", 1, "1.0", "Positive"]]
    )
    model = {"modes": [CLASSIFY], "labels": ["NEGATIVE", "POSITIVE"]}
    results = [{"label": 0, "non_finite": True}, {"label": 1}, {"label": 0}, {"label": 1, "bad": True}]
    assert task("classification", path, results=results, **model)["accuracy"] == 25
    assert task("classification", path, results=results, argmax=True, **model)["accuracy"] == 50
    write_rows(path, [{"text": "t", "label": 2}])
    assert 'a.jsonl:1: the label "2" is none' in task("classification", path, status=1, **model)


def make_beir(folder, queries, documents, judgements):
    write_rows(folder / "queries.jsonl", [{"_id": f"q{i}", "text": f"q{i}"} for i in range(queries)])
    write_rows(
        folder / "corpus.jsonl",
        [{"_id": str(i), "title": "T", "text": f"{i}\u00a0"} for i in range(documents)],
    )
    (folder / "qrels").mkdir()
    lines = [f"q{query}\t{document}\t{gain}\n" for query, document, gain in judgements]
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))


def test_retrieval(task, tmp_path):
    rng = np.random.default_rng(2)
    vectors = (rng.normal(size=(680, 19)) * rng.uniform(0.1, 9, (680, 1))).astype(np.float32)
    similar = cosines(vectors[:530, None], vectors[None, 530:])
    gains = rng.integers(1, 4, similar.shape) * (similar + rng.normal(0, 0.2, similar.shape) > 0.4)
    gains[:, 0] = 1
    make_beir(tmp_path, 540, 150, [(q + 10, d, gains[q, d]) for q, d in zip(*gains.nonzero(), strict=True)])
    got = task("retrieval", tmp_path, vectors, query_prompt="Q: ", document_prompt="D: ")
    assert got["inputs"][0] == "Q: q10" and got["inputs"][530] == "D: T 0" and not got["separable"]
    assert got["ndcg_at_10"] == pytest.approx(100 * ndcg_score(gains, similar, k=10))
    got = task("retrieval", tmp_path / "qrels/test.tsv", vectors[np.r_[:5, 530:680]], limit=5)
    assert got["ndcg_at_10"] == pytest.approx(100 * ndcg_score(gains[:5], similar[:5], k=10))


def test_retrieval_orders_ties_by_id_and_counts_missing_documents(task, tmp_path):
    make_beir(tmp_path, 1, 30, [(0, 8, 1), (0, "absent", 1)])
    got = task("retrieval", tmp_path, np.full((31, 4), np.nan))
    assert got["ndcg_at_10"] == pytest.approx(100 / np.log2(3) / (1 + 1 / np.log2(3)))


def check_translation(task, path, written, references, **request):
    got = task("translation", path, modes=[WRITE], results=[{"text": text} for text in written], **request)
    assert got["bleu"] == pytest.approx(sacrebleu.corpus_bleu(written, [references]).score, abs=1e-9)
    assert got["chrf"] == pytest.approx(sacrebleu.corpus_chrf(written, [references]).score, abs=1e-9)
    return got


def test_translation_of_awkward_text(task, tmp_path):
    rng = random.Random(3)
    pieces = [
        *"aé😀19..,,--'\"&;<(/ \n\t\x1c\x85\u00a0\u2028\u200b\u3000",
        "&amp;",
        "&quot;",
        "lt;",
        "<skipped>",
    ]
    references = ["".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(400)]
    written = ["".join(rng.choice(pieces) if rng.random() < 0.1 else c for c in text) for text in references]
    path = write_rows(tmp_path / "a.jsonl", [{"translation": {"en": "x", "fr": text}} for text in references])
    weights = [rng.randrange(3) for _ in references]
    got = check_translation(task, path, written, references, weights=weights)
    rows = np.arange(400).repeat(weights)
    expected = sacrebleu.corpus_bleu([written[i] for i in rows], [[references[i] for i in rows]])
    assert got["weighted"] == pytest.approx(expected.score, abs=1e-9) and got["columns"] == "en,fr"


@pytest.mark.parametrize("written", ["", "a", "x y z w", "a c b e d", "a b c", "a b c d e f g h"])
def test_translation_smoothing_and_brevity(task, tmp_path, written):
    (tmp_path / "news.de").write_text("q\n")
    (tmp_path / "news.en").write_text("a b c d e\n")
    check_translation(task, tmp_path / "news.de", [written], ["a b c d e"])


def test_translation_of_real_text(task, shared):
    folder = shared / "data/newstest-en-fr"
    source, reference = (
        (folder / name).read_text().split("\n")[:-1] for name in ("source.en", "reference.fr")
    )
    assert check_translation(task, folder, source, reference)["inputs"] == source


def test_perplexity_keeps_unusable_rows(task, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("a\n\nb\n")
    results = [{"loss": 9, "tokens": 3}, {}, {"loss": 1, "tokens": 2, "non_finite": True}]
    got = task("perplexity", path, modes=[SCORE], results=results, weights=[2, 1, 0])
    assert got["perplexity"] == pytest.approx(np.exp((9 + 2 * np.log(1e6)) / 5))
    assert got["weighted"] == pytest.approx(np.exp(3))
    assert (
        task("perplexity", path, modes=[SCORE], results=[{"loss": 1e300, "tokens": 1}] * 3)["perplexity"]
        == 1e30
    )


def test_fidelity_takes_both_texts_of_a_pair(task, tmp_path):
    path = make_pairs(tmp_path / "a.jsonl", "score", [1, 2])
    got = task(None, path, results=[{}, {"harmful": True}, {"bad": True}, {}], weights=[3, 1, 0, 0])
    assert (got["inputs"], got["fidelity"], got["weighted"]) == (["a0", "b0", "a1", "b1"], 50, 75)


def test_limit_sample_and_hash(task, tmp_path):
    path = make_pairs(tmp_path / "a.jsonl", "score", range(100))
    assert task("sts", path, limit=2)["inputs"] == ["a0", "b0", "a1", "b1"]
    first, again, other = (task("sts", path, sample=10, seed=seed) for seed in (1, 1, 2))
    rows = [int(text[1:]) for text in first["inputs"][::2]]
    assert rows == sorted(set(rows)) and len(rows) == 10
    assert first == again and first["hash"] != other["hash"]
    before = task("sts", path)["hash"]
    assert task("sts", make_pairs(tmp_path / "b.jsonl", "score", range(100)))["hash"] == before
    assert task("sts", make_pairs(path, "score", range(1, 101)))["hash"] != before


def make_images(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(path)
    return folder


def test_image_folders_are_matched_to_the_models_labels(task, tmp_path):
    folder = make_images(
        tmp_path / "set", "Tiger_cat/a.JPEG", "tench/more/b.png", "tench/.c.png", "notes.txt"
    )
    model = {
        "images": True,
        "modes": [CLASSIFY],
        "labels": ["tench, Tinca tinca", "crane", "tiger cat", "crane"],
    }
    assert task("images", folder, results=[{"label": 2}, {"label": 0}], **model)["accuracy"] == 100
    make_images(folder, "crane/d.png")
    assert "more than one" in task("images", folder, status=1, **model)
    (folder / "labels.tsv").write_text("folder\tindex\nTiger_cat\t1\ncrane\t3\n")
    assert 'no row for the folder "tench"' in task("images", folder, status=1, **model)
    (folder / "labels.tsv").write_text("folder\tindex\nTiger_cat\t1\ncrane\t3\ntench\t2\n")
    assert task("images", folder, results=[{"label": i} for i in (1, 3, 2)], **model)["accuracy"] == 100


def test_image_folders_with_splits(task, tmp_path):
    paths = ["val/a/1.png", "train/a/2.png", "train/b/3.png"]
    got = task("classification", make_images(tmp_path / "set", *paths), images=True)
    assert got["inputs"] + got["train"] == [str(tmp_path / "set" / path) for path in paths]


def test_cifar(task, tmp_path):
    def write(name, labels):
        records = [
            bytes([label]) + b"".join(bytes([label + 16 * c]) * 1024 for c in range(3)) for label in labels
        ]
        (tmp_path / name).write_bytes(b"".join(records))

    write("test_batch.bin", [1, 0])
    write("data_batch_1.bin", [0])
    write("data_batch_2.bin", [1])
    (tmp_path / "batches.meta.txt").write_text("airplane\nautomobile\n")
    got = task("classification", tmp_path, images=True)
    assert got["inputs"] == ["0111210111210111", "0010200010200010"] == got["train"][::-1]
    model = {"images": True, "modes": [CLASSIFY], "results": [{"label": 1}, {"label": 0}]}
    assert task("images", tmp_path, labels=["automobile", "airplane"], **model)["accuracy"] == 0
    assert task("images", tmp_path, labels=["LABEL_0", "LABEL_1"], **model)["accuracy"] == 100
    assert "`task` classification" in task(
        "images", tmp_path, labels=["tench", "goldfish"], status=1, **model
    )
    (tmp_path / "test_batch.bin").write_bytes(bytes(4000))
    assert "byte 3073 is cut off" in task(None, tmp_path, images=True, status=1)


IMAGENET = {"images": True, "modes": [CLASSIFY], "labels": [f"class {i}" for i in range(1000)]}


@pytest.mark.parametrize(
    ("name", "folder", "file", "request_", "inputs", "train", "unlabelled"),
    [
        ("sts", "sts12", "test.jsonl", {}, 6216, 0, 6216),
        ("pairs", "twittersemeval2015", "test.jsonl", {}, 10086, 0, 10086),
        ("classification", "banking77", "test.jsonl", {}, 3080, 4616, 3080),
        ("classification", "toxic-conversations", "test.jsonl", {"shots": 16}, 2000, 0, 2000),
        ("classification", "cifar10", "test_batch.bin", {"images": True}, 2000, 0, 2000),
        ("retrieval", "scifact", "corpus.jsonl", {}, 5483, 0, 6292),
        ("images", "imagenet-sample", "", IMAGENET, 200, 0, 200),
        ("translation", "kde4-en-fr", "test.jsonl", {"modes": [WRITE]}, 2000, 0, 2000),
        ("translation", "newstest-en-fr", "source.en", {"modes": [WRITE]}, 3000, 0, 3000),
    ],
)
def test_public_sets_open_as_they_lie(task, shared, name, folder, file, request_, inputs, train, unlabelled):
    folder = shared / "data" / folder
    got = task(name, folder, **request_)
    assert got == task(name, folder / file, **request_)
    assert len(got["inputs"]) == inputs and (not train or len(got["train"]) == train)
    assert len(task("fidelity", folder, **request_ | {"shots": 0})["inputs"]) == unlabelled


@pytest.mark.parametrize(
    ("name", "text", "request_", "message"),
    [
        ("stss", "", {}, 'unknown task "stss"; the tasks are fidelity, sts'),
        ("translation", "", {}, "needs a model that writes text"),
        ("images", "", {}, "needs a model that takes images"),
        ("sts", "", {"shots": 2}, "`shots` applies only"),
        ("sts", "a,b,c\nx,y,1\n", {}, "among the columns (a, b, c); name them with `columns`"),
        ("sts", "a,b,c\nx,y,1\n", {"columns": "a,b"}, "exactly 3"),
        (
            "sts",
            "a,b,c\nx,y,1\nx,y,n/a\n",
            {"columns": "a,b,c"},
            'test.csv:3: the score "n/a" is not a number',
        ),
        ("sts", "sentence1,sentence2,score\nx,y,1\nTotal,,1\n", {}, "test.csv:3: the last row lacks a text"),
        ("sts", "sentence1,sentence2,score\n", {}, "there are no rows"),
        ("pairs", "sentence1,sentence2,label\nx,y,2\n", {}, 'test.csv:2: the label "2" is not 0 or 1'),
        ("classification", "text,label\nx,cat\n", {}, 'test.csv:2: the training set lacks the label "cat"'),
        ("classification", "text,label\nx,\n", {}, "test.csv:2: the label is empty"),
        ("retrieval", "", {}, "retrieval needs a folder with corpus.jsonl"),
    ],
)
def test_errors_name_their_cause(task, tmp_path, name, text, request_, message):
    (tmp_path / "test.csv").write_text(text)
    (tmp_path / "train.csv").write_text("text,label\nx,0\ny,1\n")
    assert message in task(name, tmp_path / "test.csv", status=1, **request_)


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_rare_spelling_of_a_label_is_refused(task, tmp_path, split):
    rows = [{"text": "x", "label": label} for label in ["calm", "a", "A"] * 10]
    paths = {name: write_rows(tmp_path / f"{name}.jsonl", rows) for name in ["train", "test"]}
    task("classification", paths["test"])
    write_rows(paths[split], [*rows, {"text": "x", "label": "Calm"}])
    message = task("classification", paths["test"], status=1)
    assert f'{split}.jsonl:31: the label "Calm" differs from "calm" only in letter case' in message


def test_a_column_without_texts_is_refused(task, tmp_path):
    (tmp_path / "test.csv").write_text("sentence1,sentence2,label\na,,0\nb,,1\n")
    assert "every text in the second of the columns" in task("pairs", tmp_path / "test.csv", status=1)


def test_any_document_may_lack_a_title(task, tmp_path):
    make_beir(tmp_path, 1, 4, [(0, "d", 1)])
    titles = [{}, {"title": "B"}, {"title": None}, {"Title": "D"}]
    write_rows(
        tmp_path / "corpus.jsonl",
        [{"_id": id, "text": "x"} | t for id, t in zip("abcd", titles, strict=True)],
    )
    assert task("retrieval", tmp_path)["inputs"][1:] == ["x", "B x", "x", "D x"]


def test_parallel_texts_must_have_one_length(task, tmp_path):
    (tmp_path / "source.en").write_text("a\n\nb\n")
    (tmp_path / "reference.fr").write_text("a\nb\n")
    assert "source.en has 3 lines, but" in task("translation", tmp_path, modes=[WRITE], status=1)


COSINE, DOT, EUCLIDEAN, MANHATTAN = range(4)
CLASS_HEAD = {"modes": [CLASSIFY], "head": 1}
RERANKER = {"modes": [CLASSIFY], "head": 3, "labels": ["LABEL_0"]}


def similarities(kind, a, b):
    a, b = a.astype(float), b.astype(float)
    return [cosines(a, b), (a * b).sum(-1), -np.linalg.norm(a - b, axis=-1), -abs(a - b).sum(-1)][kind]


@pytest.mark.parametrize("kind", [DOT, EUCLIDEAN, MANHATTAN])
def test_tasks_compare_by_the_checkpoints_similarity(task, tmp_path, kind):
    rng = np.random.default_rng(kind)
    vectors = (rng.normal(size=(120, 9)) * rng.uniform(0.1, 9, (120, 1))).astype(np.float32)
    gains = 1 * (rng.random((20, 100)) < 0.3)
    make_beir(tmp_path, 20, 100, [(q, d, 1) for q, d in zip(*gains.nonzero(), strict=True)])
    wanted = ndcg_score(gains, similarities(kind, vectors[:20, None], vectors[None, 20:]), k=10)
    assert task("retrieval", tmp_path, vectors, similarity=kind)["ndcg_at_10"] == pytest.approx(100 * wanted)
    alike, labels = similarities(kind, vectors[::2], vectors[1::2]), gains[0, :60]
    path = make_pairs(tmp_path / "pairs.jsonl", "label", labels.tolist())
    got = task("sts", path, vectors, similarity=kind)
    assert got["spearman"] == pytest.approx(100 * stats.spearmanr(alike, labels)[0])
    got = task("pairs", path, vectors, similarity=kind)
    name = ["cosine", "dot", "euclidean", "manhattan"][kind]
    assert got[f"{name}_ap"] == pytest.approx(100 * average_precision_score(labels, alike))


@pytest.mark.parametrize("relevant", ["b", "a"])
def test_a_querys_own_document_is_left_out_unless_it_is_judged_relevant(task, tmp_path, relevant):
    write_rows(tmp_path / "Queries.JSONL", [{"_id": "a", "text": "a"}])
    write_rows(tmp_path / "corpus.jsonl", [{"_id": name, "text": name} for name in "abc"])
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.TSV").write_text(f"query-id\tcorpus-id\tscore\na\t{relevant}\t1\n")
    vectors = np.float32([[1, 0], [1, 0], [1, 1], [0, 1]])
    assert task("retrieval", tmp_path, vectors)["ndcg_at_10"] == 100
    assert (
        task("reranking", tmp_path, vectors[[0, 2, 0, 3] if relevant == "b" else [0, 1, 0, 2, 0, 3]])["map"]
        == 100
    )


def test_a_large_corpus_is_reranked_only_with_candidates(task, tmp_path):
    make_beir(tmp_path, 2, 1001, [(0, 7, 1), (1, 9, 1), (1, "absent", 1)])
    assert "top_ranked.jsonl" in task("reranking", tmp_path, status=1, **RERANKER)
    assert task("fidelity", tmp_path, **RERANKER)["inputs"] == ["q0 | T 7", "q1 | T 9"]


def write_candidates(folder, layout, relevant):
    """Query q's document d is named "q d"; each query's relevant documents come first."""
    names = [[f"{q} {d}" for d in range(len(row))] for q, row in enumerate(relevant)]
    pairs = [(q, d, int(value)) for q, row in enumerate(relevant) for d, value in enumerate(row)]
    if layout == "lists":
        rows = [
            {"query": f"q{q}", "positive": names[q][: row.sum()], "negative": names[q][row.sum() :]}
            for q, row in enumerate(relevant)
        ]
        return write_rows(folder / "test.jsonl", rows)
    if layout == "table":
        mixed = sorted(pairs, key=lambda pair: pair[1])
        rows = [{"query": f"q{q}", "passage": names[q][d], "label": value} for q, d, value in mixed]
        return write_rows(folder / "test.jsonl", rows)
    make_beir(folder, len(relevant), 0, [(q, names[q][d], value) for q, d, value in pairs if value])
    write_rows(folder / "corpus.jsonl", [{"_id": name, "text": name} for row in names for name in row])
    write_rows(
        folder / "top_ranked.jsonl", [{"query-id": f"q{q}", "corpus-ids": n} for q, n in enumerate(names)]
    )
    return folder


@pytest.mark.parametrize("layout", ["lists", "table", "beir"])
def test_reranking(task, tmp_path, layout):
    rng = np.random.default_rng(4)
    relevant = np.arange(25) < rng.integers(1, 4, (12, 1))
    path, logits = write_candidates(tmp_path, layout, relevant), rng.normal(size=(12, 25))

    def mean_precision(scores):
        return pytest.approx(100 * np.mean(list(map(average_precision_score, relevant, scores))))

    got = task("reranking", path, logits.reshape(-1, 1), query_prompt="Q ", document_prompt="D ", **RERANKER)
    ranks = 1 + np.take_along_axis(relevant, (-logits).argsort(), 1).argmax(1)
    assert got["inputs"][26] == "Q q1 | D 1 1" and got["map"] == mean_precision(logits)
    assert got["mrr_at_10"] == pytest.approx(100 * np.mean((ranks <= 10) / ranks))
    assert task("reranking", path, logits.round().reshape(-1, 1), **RERANKER)["map"] == mean_precision(
        logits.round()
    )
    assert task("reranking", path, np.full((300, 1), np.nan), **RERANKER)["map"] == mean_precision(0 * logits)
    assert task("reranking", path, logits[:5].reshape(-1, 1), limit=5, **RERANKER)["map"] == mean_precision(
        logits[:5]
    )
    assert len(task("reranking", path, sample=3, **RERANKER)["inputs"]) == 75

    vectors = rng.normal(size=(600, 7))
    got = task("reranking", path, vectors, query_prompt="Q ", document_prompt="D ")
    assert got["inputs"][2:4] == ["Q q0", "D 0 1"]
    assert got["map"] == mean_precision(cosines(vectors[::2], vectors[1::2]).reshape(12, 25))
    assert sorted(task("fidelity", path, **RERANKER)["inputs"])[:2] == ["q0 | 0 0", "q0 | 0 1"]


def test_a_cross_encoder_reads_pairs_in_every_task(task, tmp_path):
    rng = np.random.default_rng(5)
    labels, logits = rng.integers(0, 2, 40), rng.normal(size=(40, 2)).astype(np.float32)
    path = make_pairs(tmp_path / "a.jsonl", "label", labels.tolist())
    for request in RERANKER, RERANKER | {"columns": "sentence1,sentence2"}, CLASS_HEAD:
        assert task("fidelity", path, **request)["inputs"][:2] == ["a0 | b0", "a1 | b1"]
    got = task("sts", path, logits[:, :1], **RERANKER)
    assert got["spearman"] == pytest.approx(100 * stats.spearmanr(logits[:, 0], labels)[0])
    got = task("pairs", path, logits, labels=["other", "same"], **CLASS_HEAD)
    assert got["ap"] == pytest.approx(100 * average_precision_score(labels, logits[:, 1] - logits[:, 0]))
    assert "one score" in task("sts", path, labels=list("abc"), status=1, **CLASS_HEAD)
    assert "reranking" in task("retrieval", path, status=1, **RERANKER)


def test_a_heads_labels_go_by_name_where_a_table_has_names_and_numbers(task, tmp_path):
    def accuracy(names, labels, **request):
        rows = [{"text": "t", "label": i, "label_text": name} for i, name in enumerate(names)]
        path, results = write_rows(tmp_path / "a.jsonl", rows), [{"label": 1}, {"label": 0}]
        return task("classification", path, labels=labels, results=results, **CLASS_HEAD, **request)

    assert accuracy(["positive", "negative"], ["NEGATIVE", "POSITIVE"])["accuracy"] == 100
    assert accuracy(["positive", "negative"], ["LABEL_0", "LABEL_1"])["accuracy"] == 0
    error = accuracy(["positive", "dull"], ["NEGATIVE", "POSITIVE"], status=1)
    assert all(part in error for part in ["a.jsonl:1", '"positive"', '"NEGATIVE"', '"dull"'])


@pytest.mark.parametrize(("test", "train"), [("test.TSV", "train.tsv"), ("My_Test.tsv", "my_TRAIN.tsv")])
def test_the_training_set_is_found_in_any_letter_case_and_read_with_the_same_quoting(
    task, tmp_path, test, train
):
    for name in test, train:
        (tmp_path / name).write_text('text\tlabel\n"a"\t0\nb\t1\n')
    for quoting, text in ("none", '"a"'), ("csv", "a"):
        got = task("classification", tmp_path / test, width=2, quoting=quoting)
        assert got["inputs"] == got["train"] == [text, "b"]
