"""Each kind of head gives the same in the command, in Python and in transformers, and is judged alike."""

import functools
import json

import numpy as np
import pytest
import tiny
import torch

import unflip as uf
from unflip.torch import replay

LABELS = tiny.LABELS["id2label"]
HEADS = {
    "tokens": ("BertForTokenClassification", tiny.LABELS),
    "answer": ("BertForQuestionAnswering", {}),
    "labels": ("BertForSequenceClassification", tiny.LABELS | {"problem_type": "multi_label_classification"}),
    "values": ("BertForSequenceClassification", {"num_labels": 1}),
}
PAIRS = [("où a", "été à la\tmer"), ("why", "naïve bits 🛰 flip"), ("x", "we run")]


@functools.cache
def load(head):
    kind, config = HEADS[head]
    torch.manual_seed(1)
    config = tiny.hf.BertConfig(vocab_size=64, initializer_range=0.2, **tiny.sizes(**config))
    reference, folder = getattr(tiny.hf, kind)(config).eval(), tiny.scratch() / f"python-{head}"
    if head == "labels":  # one label applies, one does not, and one is close to the line
        logits = reference(**tiny.bert_tokenizer()(*PAIRS[0], return_tensors="pt")).logits[0]
        reference.classifier.bias.data += torch.tensor([3, -3, 0.05]) - logits.detach()
    reference.save_pretrained(folder)
    tiny.bert_tokenizer().save_pretrained(folder)
    model = uf.Model(folder, threads=1)
    assert model.info.head == head
    return model, reference.requires_grad_(False)


def command(unflip, tmp_path, head, rows, *flags):
    (tmp_path / "rows.jsonl").write_text(tiny.lines(map(json.dumps, rows)))
    return unflip("classify", load(head)[0].folder, tmp_path / "rows.jsonl", *flags)


def test_token_labels(unflip, tmp_path):
    (model, reference), texts = load("tokens"), [second for _, second in PAIRS]
    rows = [{"text": text} for text in texts]
    printed = command(unflip, tmp_path, "tokens", rows).stdout.splitlines()
    listed = tiny.rows(command(unflip, tmp_path, "tokens", rows, "--json"))
    for text, got, line, row in zip(texts, model.classify(texts), printed, listed, strict=True):
        inputs = tiny.bert_tokenizer()(text, return_offsets_mapping=True, return_tensors="pt")
        spans = inputs.pop("offset_mapping")[0, 1:-1].tolist()
        logits = reference(**inputs).logits[0]
        names = [LABELS[index] for index in logits[1:-1].argmax(1).tolist()]
        wanted = [(text[a:b], a, b, name) for (a, b), name in zip(spans, names, strict=True)]
        assert [(t.text, t.start, t.end, t.label) for t in got.tokens] == wanted
        assert [(t["text"], t["start"], t["end"], t["label"]) for t in row["tokens"]] == wanted
        assert line == " ".join(f"{piece}/{name}" for piece, _, _, name in wanted)
        assert np.allclose([t.probability for t in got.tokens], logits[1:-1].softmax(1).amax(1), atol=1e-5)
        assert np.allclose(got.logits, logits, atol=1e-4) and np.array_equal(
            got.logits, np.float32(row["logits"])
        )


def test_answers(unflip, tmp_path):
    model, reference = load("answer")
    rows = [{"question": question, "context": passage} for question, passage in PAIRS]
    printed = command(unflip, tmp_path, "answer", rows).stdout.splitlines()
    listed = tiny.rows(command(unflip, tmp_path, "answer", rows, "--json"))
    for pair, got, line, row in zip(PAIRS, model.classify(rows), printed, listed, strict=True):
        inputs = tiny.bert_tokenizer()(*pair, return_offsets_mapping=True, return_tensors="pt")
        spans, output = inputs.pop("offset_mapping")[0].tolist(), reference(**inputs)
        passage = [i for i, text in enumerate(inputs.sequence_ids()) if text == 1]
        first, last = max(
            ((i, k) for i in passage for k in passage if i <= k),
            key=lambda span: output.start_logits[0, span[0]] + output.end_logits[0, span[1]],  # noqa: B023
        )
        start, end = spans[first][0], spans[last][1]
        assert (got.answer, got.start, got.end) == (pair[1][start:end], start, end)
        assert (row["answer"], row["start"], row["end"]) == (got.answer, start, end)
        assert line == got.answer.replace("\t", "\\t") + f"\t{got.probability:.4f}"
        assert model.classify(pair).answer == got.answer


def test_several_labels_and_a_rerankers_score(unflip, tmp_path):
    rows = [{"sentence1": first, "sentence2": second} for first, second in PAIRS]
    for head in "labels", "values":
        model, reference = load(head)
        printed = command(unflip, tmp_path, head, rows).stdout.splitlines()
        listed = tiny.rows(command(unflip, tmp_path, head, rows, "--json"))
        for pair, got, line, row in zip(PAIRS, model.classify(rows), printed, listed, strict=True):
            scores = reference(**tiny.bert_tokenizer()(*pair, return_tensors="pt")).logits[0].sigmoid()
            assert got.probability == pytest.approx(scores.max().item(), abs=1e-5)
            assert row["probability"] == pytest.approx(got.probability, abs=1e-6)
            if head == "labels":
                names = [LABELS[i] for i, score in enumerate(scores) if score > 0.5]
                assert (
                    [each.label for each in got.labels] == [each["label"] for each in row["labels"]] == names
                )
                assert names and line.split("\t")[::2] == names


@pytest.mark.parametrize("head, rule", [*((head, {}) for head in HEADS), ("labels", {"judge": "values"})])
def test_pytorch_is_judged_as_a_campaign_is(head, rule):
    model, inputs = load(head)[0], tiny.TEXTS[:3] if head == "tokens" else PAIRS
    results = model.eval(inputs, sites="linear", shape="row", bits="19-25", trials=8, log_faults=True, **rule)
    agreement = replay(model, inputs, results.faults, **rule)
    (cell,) = results["cells"]
    harmful = sum(run.torch.verdict == "harmful" for run in agreement.runs)
    assert agreement.rate == 1 and len(agreement.runs) == cell["runs"]
    assert 0 < harmful == cell["outcomes"]["silent"] < cell["runs"]


def test_a_result_that_is_not_finite_says_nothing(unflip, tmp_path):
    wreck = dict(protect="none", sites="head", shape="row", bits="23-30", flips=8, kind="stuck1")
    flags = [word for name, value in wreck.items() for word in (f"--{name}", value)]
    for head, key in ("tokens", "tokens"), ("answer", "answer"), ("labels", "labels"):
        (got,) = load(head)[0].run(PAIRS[:1], **wreck).outputs
        rows = [{"question": "a", "context": "b"}]
        (row,) = tiny.rows(command(unflip, tmp_path, head, rows, "--json", *flags))
        assert getattr(got, key) is None and row[key] is None


@pytest.mark.parametrize("head", [None, "values"])
def test_reranking_and_its_prefixes(head):
    model = uf.Model(load(head)[0].folder if head else tiny.folder("bert"), prefix="replaced: ", threads=1)
    queries = tiny.TEXTS[:3]
    rows = [
        (query, text, int(k == i + 2)) for i, query in enumerate(queries) for k, text in enumerate(tiny.TEXTS)
    ]
    pairs = [("q: " + query, "d: " + text) for query, text, _ in rows]
    if head:
        scores = np.array([found.probability for found in model.classify(pairs, prefix="")])
    else:
        a, b = (model.encode(list(texts), prefix="") for texts in zip(*pairs, strict=True))
        scores = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    ranks = [(own >= own[i + 2]).sum() for i, own in enumerate(scores.reshape(len(queries), -1))]
    results = model.eval(rows, task="reranking", query_prefix="q: ", document_prefix="d: ")
    assert results["clean"] == pytest.approx(100 * np.mean(1 / np.array(ranks)))


def test_quoting_reaches_the_reader(unflip, tmp_path):
    (path := tmp_path / "texts.tsv").write_text('text\n"a b"\n')
    model = uf.Model(tiny.folder("bert"), threads=1)
    for quoting, text in ("csv", "a b"), ("none", '"a b"'):
        wanted = model.encode([text])
        assert np.array_equal(model.encode(path, quoting=quoting), wanted)
        assert np.array_equal(
            np.float32(tiny.rows(unflip("embed", model.folder, path, "--quoting", quoting))), wanted
        )
