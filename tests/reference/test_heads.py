"""Heads that label tokens or find answers, against transformers; and heads that are refused."""

import functools
import json
import random

import numpy as np
import pytest
import tiny
import torch
from huggingface_hub import snapshot_download
from tiny import hf

TOKENS, ANSWER = "ForTokenClassification", "ForQuestionAnswering"
FAMILIES = {
    "Bert": tiny.sizes(),
    "Roberta": tiny.sizes(type_vocab_size=1),
    "XLMRoberta": tiny.sizes(type_vocab_size=1),
    "MPNet": tiny.sizes(),
    "DistilBert": tiny.DISTIL,
    "Gte": tiny.sizes(),
}
PAIRS = [("what flips", "a bit flips now and then"), ("why", " ".join(tiny.TEXTS[1:3])), ("how", "x")]


@functools.cache
def checkpoint(family, head, **config):
    kind = getattr(hf, family + head)
    tokenizer = tiny.TOKENIZERS[kind.config_class.model_type]()
    torch.manual_seed(1)
    model = kind(kind.config_class(vocab_size=len(tokenizer), **FAMILIES[family], **config)).eval()
    tiny.randomize(model)
    folder = tiny.scratch() / "-".join([family + head, *map(str, config.values())])
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def classify(unflip, tmp_path, model, rows, *flags):
    (tmp_path / "rows.jsonl").write_text(tiny.lines(map(json.dumps, rows)))
    done = unflip("classify", model, tmp_path / "rows.jsonl", "--json", *flags)
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def trimmed(text, start, end):
    """transformers counts the space before a word in some tokenizers, and not in others."""
    piece = text[start:end]
    return (end - len(piece.lstrip()), start + len(piece.rstrip())) if piece.strip() else None


def check_token_labels(unflip, tmp_path, name, texts):
    model, tokenizer = tiny.load(name)
    pipeline = hf.pipeline("token-classification", model=model, tokenizer=tokenizer, ignore_labels=[])
    results = classify(unflip, tmp_path, name, [{"text": text} for text in texts])
    for text, got in zip(texts, results, strict=True):
        wanted = pipeline(text)
        assert np.allclose(got["logits"], model(**tiny.prepare(tokenizer, text)).logits[0], atol=2e-4)
        assert [t["label"] for t in got["tokens"]] == [t["entity"] for t in wanted]
        assert np.allclose([t["probability"] for t in got["tokens"]], [t["score"] for t in wanted], atol=1e-4)
    return results


def check_answers(unflip, tmp_path, name, pairs):
    model, tokenizer = tiny.load(name)
    results = classify(unflip, tmp_path, name, [{"question": q, "context": c} for q, c in pairs])
    for (question, passage), got in zip(pairs, results, strict=True):
        inputs = tokenizer(question, passage, return_offsets_mapping=True, return_tensors="pt")
        offsets, output = inputs.pop("offset_mapping")[0].tolist(), model(**inputs)
        starts, ends = output.start_logits[0], output.end_logits[0]
        assert np.allclose(got["logits"], torch.stack([starts, ends], 1), atol=2e-4)
        own = [i for i, text in enumerate(inputs.sequence_ids()) if text == 1]
        _, first, last = max((starts[i] + ends[k], i, k) for i in own for k in own if i <= k < i + 30)
        assert got["answer"] == passage[got["start"] : got["end"]]
        if type(tokenizer).__name__ != "XLMRobertaTokenizer":  # whose lone "▁" has the next letter's place
            assert got["answer"] == passage[offsets[first][0] : offsets[last][1]].strip()
        start, end = (
            logits[[0, *own]].softmax(0)[1 + own.index(i)] for logits, i in [(starts, first), (ends, last)]
        )
        assert got["probability"] == pytest.approx(float(start * end), abs=1e-4)
    return results


@pytest.mark.parametrize("family", FAMILIES)
def test_token_labels(unflip, tmp_path, family):
    check_token_labels(unflip, tmp_path, checkpoint(family, TOKENS, num_labels=5), tiny.TEXTS)


@pytest.mark.parametrize("family", [family for family in FAMILIES if hasattr(hf, family + ANSWER)])
def test_answers(unflip, tmp_path, family):
    check_answers(unflip, tmp_path, checkpoint(family, ANSWER), PAIRS)


def test_an_empty_passage_has_an_empty_answer(unflip, tmp_path):
    (got,) = classify(unflip, tmp_path, checkpoint("Bert", ANSWER), [{"question": "why", "context": ""}])
    assert not got["answer"] and not got["bad"]


def test_a_prefix_gets_no_labels(unflip, tmp_path):
    model = checkpoint("Bert", TOKENS, num_labels=5)
    (got,) = classify(unflip, tmp_path, model, [{"text": "we run"}], "--prefix", "tag: ")
    (whole,) = classify(unflip, tmp_path, model, [{"text": "tag: we run"}])
    assert got["tokens"] == [t | {"start": t["start"] - 5, "end": t["end"] - 5} for t in whole["tokens"][4:]]


@tiny.full
def test_published_checkpoints(unflip, tmp_path):
    text = "My name is Wolfgang Köhler, and I live in Berlin."
    (got,) = check_token_labels(unflip, tmp_path, "dslim/bert-base-NER", [text])
    assert {("Wolfgang", "B-PER"), ("Berlin", "B-LOC")} < {(t["text"], t["label"]) for t in got["tokens"]}
    pairs = [("Where do I live?", text)]
    (got,) = check_answers(unflip, tmp_path, "distilbert/distilbert-base-cased-distilled-squad", pairs)
    assert got["answer"] == "Berlin"


PIECES = [
    *["the", "Quick", "naïve", "Straße", "İstanbul", "don't", "U.S.A.", "3.14", "(x)", "[SEP]", "</s>"],
    *["漢字かな", "한국어", "नमस्ते", "привет"],
    *["🛰", "a🛰the", "☃☃", "ﬁne", "½", "x" * 120, "a\u200bb", "\t", "\n", "  ", "\u00a0", "ＡＢ"],
]


@pytest.mark.parametrize(
    "name",
    [tiny.MINILM, "google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"],
)
def test_offsets_are_those_of_published_tokenizers(unflip, tmp_path, name):
    files = snapshot_download(name, allow_patterns=["config.json", "tokenizer*.json"])
    tokenizer, folder = hf.AutoTokenizer.from_pretrained(files), tmp_path / "model"
    sizes = tiny.sizes(4, 1, 4, num_hidden_layers=1, vocab_size=len(tokenizer))
    hf.BertForTokenClassification(hf.BertConfig(**sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    draw = random.Random(0)
    texts = ["".join(draw.choice(PIECES) + draw.choice(["", " ", " "]) for _ in range(5)) for _ in range(300)]
    for text, got in zip(
        texts, classify(unflip, tmp_path, folder, [{"text": t} for t in texts]), strict=True
    ):
        wanted = tokenizer(text, return_offsets_mapping=True, add_special_tokens=False)
        for own, token, offsets in zip(got["tokens"], wanted.tokens(), wanted["offset_mapping"], strict=True):
            expected = None if token == "▁" else trimmed(text, *offsets)
            assert trimmed(text, own["start"], own["end"]) == expected, (text, token)


@pytest.mark.parametrize("head", [TOKENS, ANSWER])
def test_a_session_that_is_set_up_allocates_nothing(drive, head):
    texts = ["\ufdfa" * 200, "x" * 600, "a" + "\u0301\u0323" * 149, *tiny.TEXTS]
    done = drive("allocations", checkpoint("Bert", head), "repair", "f32", 2, 1, 12, 0, *texts)
    assert json.loads(done.stdout)["allocations"] == 0


@pytest.mark.parametrize("head", ["ForMultipleChoice", "ForNextSentencePrediction"])
def test_other_heads_are_refused(unflip, head):
    error = unflip("sites", checkpoint("Bert", head), status=1).stderr
    assert f"Bert{head}" in error and "not implemented" in error


def test_a_t5_that_answers_questions_is_no_translator(unflip, tmp_path):
    folder = tiny.copy("t5", tmp_path)
    tiny.edit(folder / "config.json", architectures=["T5ForQuestionAnswering"])
    assert "T5ForQuestionAnswering" in unflip("sites", folder, status=1).stderr


@pytest.mark.parametrize("key", ["sbert_ce_default_activation_function", "sentence_transformers"])
def test_a_cross_encoders_activation(unflip, tmp_path, key):
    def set_activation(name):
        path = f"torch.nn.modules.activation.{name}"
        tiny.edit(
            folder / "config.json", **{key: path if key.startswith("sbert") else {"activation_fn": path}}
        )

    folder = tiny.copy("xlm-roberta-classifier", tmp_path)
    tiny.edit(folder / "config.json", problem_type="regression")
    set_activation("Sigmoid")
    (got,) = classify(unflip, tmp_path, folder, [{"query": "why", "passage": "we run"}])
    assert got["probability"] == pytest.approx(1 / (1 + np.exp(-got["logits"][0])), abs=1e-5)
    set_activation("Tanh")
    assert "Tanh" in unflip("sites", folder, status=1).stderr
