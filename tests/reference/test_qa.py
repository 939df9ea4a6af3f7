"""Exact match and F1 are SQuAD's, for models that write and for heads that extract."""

import json
import re
import string
from collections import Counter

import pandas as pd
import pytest
import tiny
import torch

import unflip as uf

pytestmark = pytest.mark.filterwarnings("ignore::unflip.ResultWarning")

PASSAGE = "The cat, an Élan of a cat, sat—the whole day—on the U.S. mat in 1999; the cat sat."
QUESTIONS = ["Who sat?", "Where did it sit?", "When?", "What is the élan?", "How long?", "Why not?"]


def accepted(answers):
    """Some right, some partly right, and some wrong."""
    ways = [
        lambda a: ["nothing", f"The {a.upper()}!"],
        lambda a: [f"{a} {a} more"],
        lambda a: [a[1:], "a—an"],
        lambda a: [],
        lambda a: [" ".join(reversed(a.split())) + " x"],
        lambda a: [a],
    ]
    return [way(answer) for way, answer in zip(ways, answers, strict=True)]


def words(text):
    return re.sub(
        r"\b(a|an|the)\b", " ", text.lower().translate(str.maketrans("", "", string.punctuation))
    ).split()


def f1(given, wanted):
    shared = (Counter(given) & Counter(wanted)).total()
    return 2 / (len(given) / shared + len(wanted) / shared) if shared else given == wanted


def squad_scores(answers, golds):
    rows = [
        (words(a), list(filter(None, map(words, g))) or [[]]) for a, g in zip(answers, golds, strict=True)
    ]
    exact = sum(given in listed for given, listed in rows)
    partly = sum(max(f1(given, wanted) for wanted in listed) for given, listed in rows)
    return pytest.approx({"exact_match": 100 * exact / len(rows), "f1": 100 * partly / len(rows)})


@pytest.mark.parametrize(
    ("name", "template"), [("llama", "{1}\nQuestion: {0}\nAnswer:"), ("t5", "question: {0} context: {1}")]
)
def test_a_written_answer_is_its_first_line(name, template):
    model = uf.Model(tiny.folder(name), threads=1, max_new_tokens=6)
    written = [
        tiny.write(*tiny.load(name), template.format(q, PASSAGE), max_new_tokens=6)[0] for q in QUESTIONS
    ]
    answers = [text.lstrip(" \t\r\n").split("\n")[0] for text in written]
    golds = accepted(answers)
    results = model.eval([(q, PASSAGE, g) for q, g in zip(QUESTIONS, golds, strict=True)], task="qa")
    assert results["clean_metrics"] == squad_scores(answers, golds)
    assert 0 < results["clean_metrics"]["exact_match"] < 100


def test_writing_ends_with_the_first_line(tmp_path):
    """The model is given a line end in place of a token that it writes early."""
    model, tokenizer = tiny.load("gpt2")
    ids = tiny.prepare(tokenizer, "Question: When?\nAnswer:").input_ids
    written = model.generate(ids, max_new_tokens=3)[0, ids.shape[1] :].tolist()
    (line_end,) = tokenizer("\n").input_ids
    model.config.tie_word_embeddings = False
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone(), requires_grad=False)
    for token in sorted(
        set(model.generate(ids, max_new_tokens=12)[0, ids.shape[1] :].tolist()) - {written[0]}
    ):
        model.lm_head.weight[line_end] = 1.01 * model.lm_head.weight[token]
        written = model.generate(ids, max_new_tokens=40)[0, ids.shape[1] :].tolist()
        if 0 < [*written, line_end].index(line_end) < 12:
            break
    steps = written.index(line_end)
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    ours, rows = uf.Model(tmp_path, max_new_tokens=40), [("When?", tokenizer.decode(written[:steps]))]
    options = dict(task="qa", sites="attn.v", bits="24-30", trials=60, protect="none,repair")
    results = ours.eval(rows, log_faults=True, **options)
    assert results["clean"] == 100
    assert max(fault["index"][0] for fault in results.faults) == ids.shape[1] + steps - 1
    plain = ours.eval(rows, no_skip=True, **options)
    assert [cell["outcomes"] for cell in results["cells"]] == [cell["outcomes"] for cell in plain["cells"]]


def test_an_extracted_answer_in_every_layout(tmp_path):
    model = uf.Model(tiny.folder("modernbert-answers"), threads=1)
    answers = [found.answer for found in model.classify([(q, PASSAGE) for q in QUESTIONS])]
    golds = accepted(answers)
    pairs = list(zip(QUESTIONS, golds, strict=True))
    hub = pd.DataFrame({"context": PASSAGE, "question": q, "answers": {"text": g}} for q, g in pairs)
    hub.to_csv(tmp_path / "hub.csv")
    asked = [{"question": q, "answers": [{"text": text} for text in g]} for q, g in pairs]
    squad = {"version": "2", "data": [{"paragraphs": [{"context": PASSAGE, "qas": asked}]}]}
    (tmp_path / "dev.json").write_text(json.dumps(squad, indent=1))
    for data in hub, tmp_path / "hub.csv", tmp_path:
        assert model.eval(data, task="qa")["clean_metrics"] == squad_scores(answers, golds)
    plain, repaired = model.eval(hub, task="qa", bits="30", trials=20, protect="none,repair")["cells"]
    assert (
        plain["score"]
        < repaired["score"]
        == pytest.approx(model.eval(hub, task="qa")["clean_metrics"]["exact_match"])
    )
    with pytest.raises(uf.FormatError, match="cannot find question,context"):
        model.eval(hub.drop(columns="context"), task="qa")
