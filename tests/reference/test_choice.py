"""Choices score as in transformers, with faults too, and every layout of their data is read alike."""

import csv
import json
import os

import numpy as np
import pandas as pd
import pytest
import tiny
import torch

import unflip as uf

pytestmark = pytest.mark.filterwarnings("ignore::unflip.ResultWarning")

ROWS = [
    ("Which is wet?", ["water", "dry sand, mostly", 'a "hot" stone'], 0),
    ("What flies?", ["a brick", "it's a bird", "x"], 1),
    ("Où est le café?", ["nowhere at all", "far", "déjà là"], 2),
    ("What is cold?", ["fire", "ice", "the sun at noon"], 1),
]
PAIRS = [(f"Question: {asked}\nAnswer:", [" " + text for text in texts]) for asked, texts, _ in ROWS]
LETTERS = "ABC"


def reference_scores(model, tokenizer, context, choices):
    """Each choice in a pass of its own."""
    start, scores = tokenizer(context.rstrip()).input_ids, []
    for choice in choices:
        added = tokenizer(context + choice).input_ids[len(start) :]
        ids = torch.tensor((start + added)[-model.config.max_position_embeddings - 1 :])
        logits = model(ids[None, :-1]).logits[0, -len(added) :].log_softmax(-1)
        scores.append(logits[range(len(added)), added].sum().item())
    return np.array(scores)


@pytest.fixture(scope="module")
def llama():
    return uf.Model(tiny.folder("llama"), threads=2, progress=False)


@pytest.mark.parametrize("name", ["llama", "gpt2", "qwen2"])
def test_scores_are_those_of_transformers(name):
    model, reference = uf.Model(tiny.folder(name), threads=2), tiny.load(name)
    pairs = [*PAIRS, ("It ends in a space ", ["b", "so it does"]), ("word " * 700, [" a", " b"])]
    if name == "qwen2":  # a context and a choice of several chunks each
        pairs[-1] = "ab c " * 45, [" de f" * 45, " g"]
    for (context, choices), chosen in zip(pairs, model.choose(pairs), strict=True):
        wanted = reference_scores(*reference, context, choices)
        assert chosen.log_likelihoods == pytest.approx(wanted, rel=1e-4, abs=1e-3)
        assert chosen.index == wanted.argmax()
    alone = model.choose(PAIRS[1], protect="none", isolate=True)
    assert np.array_equal(alone.log_likelihoods, model.choose(pairs)[1].log_likelihoods)


def test_a_fault_strikes_its_own_choice_or_through_the_context_all(llama):
    (context, choices), (model, tokenizer) = PAIRS[0], tiny.load("llama")
    rows, clean = len(tokenizer(context).input_ids), llama.choose(PAIRS[0]).log_likelihoods
    for row, beam in (2, 0), (rows + 1, 1):

        def strike(module, inputs, values, row=row):
            values[0, row, 3] = 50

        fault = {"input": 0, "site": "decoder.0.attn.v", "index": [row, 3], "beam": beam, "value": 50}
        with model.model.layers[0].self_attn.v_proj.register_forward_hook(strike):
            struck = [row < rows or i == beam for i in range(3)]
            wanted = reference_scores(model, tokenizer, context, np.array(choices)[struck].tolist())
        scores = llama.choose(PAIRS[0], faults=[fault], protect="none").log_likelihoods
        assert scores[struck] == pytest.approx(wanted, rel=1e-4)
        assert list(scores != clean) == struck
        sites = llama.trace(PAIRS[0], [fault], "score")["trace"]
        assert [site["changed"] for site in sites if site["struck"]] == [1] and sites[-1]["changed"]
        assert np.array_equal(llama.choose(PAIRS[0], faults=[fault]).log_likelihoods, clean)  # repaired


def test_the_task_gives_both_accuracies(llama):
    reference = tiny.load("llama")
    scores = [reference_scores(*reference, *pair) for pair in PAIRS]
    for gold in range(3):
        metrics = llama.eval([(asked, texts, gold) for asked, texts, _ in ROWS], task="choice")[
            "clean_metrics"
        ]
        by_length = [s / list(map(len, row[1])) for s, row in zip(scores, ROWS, strict=True)]
        assert metrics == {
            "accuracy": 100 * np.mean(np.argmax(scores, 1) == gold),
            "accuracy_norm": 100 * np.mean(np.argmax(by_length, 1) == gold),
        }


def outcomes(results):
    keys = "runs", "outcomes", "score", "missed"
    return [[cell[key] for key in keys] for cell in results["cells"]]


@pytest.mark.parametrize(
    "faults",
    [
        {"bits": "20-30"},
        {"strike": "memory", "bits": "28-30"},
        {"shape": "tile:3x4", "bits": "29"},
        {"shape": "column", "bits": "22"},
        {"target": "weights", "bits": "30"},
    ],
    ids=str,
)
def test_skipping_changes_no_run_and_repair_leaves_no_harm(llama, faults):
    options = dict(task="choice", by="role", trials=3, protect="none,repair", judge="values", tolerance=1e-9)
    results = llama.scan(ROWS, **options, **faults)
    assert outcomes(results) == outcomes(llama.scan(ROWS, no_skip=True, **options, **faults))
    table = results.to_pandas()
    assert table.missed.sum() == 0
    assert table[table.protect == "none"].silent.sum() > 0 == table[table.protect == "repair"].silent.sum()


def test_faults_reach_every_choice_and_replay(llama):
    options = dict(task="choice", judge="values", tolerance=1e-9)
    drawn = llama.eval(ROWS, bits="24-30", trials=30, log_faults=True, **options)
    assert {fault.get("beam", 0) for fault in drawn.faults} == {0, 1, 2}
    assert outcomes(llama.eval(ROWS, faults=drawn.faults, **options)) == outcomes(drawn)


def write_layouts(folder):
    def jsonl(name, rows):
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    def table(name, rows, **style):
        with (folder / name).open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, **style).writerows(rows)

    jsonl("foundry.jsonl", ({"query": f"Question: {q}", "choices": c, "gold": g} for q, c, g in ROWS))
    jsonl("piqa.jsonl", ({"goal": q, "sol1": c[0], "sol2": c[1], "sol3": c[2]} for q, c, _ in ROWS))
    (folder / "piqa-labels.lst").write_bytes(b"".join(b"%d\r\n" % g for _, _, g in ROWS))
    hub = [
        {"question": q, "choices": {"text": c, "label": list(names)}, "answerKey": names[g]}
        for (q, c, g), names in zip(ROWS, [LETTERS, "123"] * 2, strict=True)
    ]
    jsonl("hub.jsonl", hub)
    pd.DataFrame(hub).to_csv(folder / "hub.csv", index=False)
    labelled = [[{"text": t, "label": n} for t, n in zip(c, LETTERS, strict=True)] for _, c, _ in ROWS]
    ai2 = zip(ROWS, labelled, strict=True)
    jsonl(
        "ai2.jsonl",
        ({"question": {"stem": q, "choices": c}, "answerKey": LETTERS[g]} for (q, _, g), c in ai2),
    )
    (folder / "texts.json").write_text(
        json.dumps([{"Question": q, "options": c, "answer": c[g]} for q, c, g in ROWS])
    )
    table(
        "from-1.tsv",
        [["question", "option_1", "option_2", "option_3", "answer"]] + [[q, *c, g + 1] for q, c, g in ROWS],
        delimiter="\t",
    )
    table(
        "sheet.csv",
        [["Quiz"], [], ["Question", *LETTERS, "D", "Answer"]]
        + [[q, *c, "", LETTERS[g].lower()] for q, c, g in ROWS],
        delimiter=";",
    )
    pd.DataFrame(ROWS, columns=["question", "choices", "label"]).to_csv(folder / "pandas.csv")
    table("headless.csv", [[q, *c, LETTERS[g]] for q, c, g in ROWS])


def test_every_layout_gives_the_same_campaign(llama, unflip, tmp_path):
    write_layouts(tmp_path)
    options = dict(task="choice", bits="30", trials=8)
    wanted = llama.eval(ROWS, **options)
    for path in set(tmp_path.iterdir()) - {tmp_path / "piqa-labels.lst"}:
        results = llama.eval(path, columns="1,2,3,4,5" if path.stem == "headless" else None, **options)
        assert (results["clean_metrics"], outcomes(results)) == (wanted["clean_metrics"], outcomes(wanted)), (
            path.name
        )
    flags = ["--task", "choice", "--bits", "30", "--trials", "8", "--json", "--prompt-template"]
    done = unflip(
        "eval", llama.folder, "--data", tmp_path / "hub.jsonl", *flags, r"Question: {question}\nAnswer:"
    )
    assert outcomes(json.loads(done.stdout)) == outcomes(wanted)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"choices": ["a", "b"], "gold": 2}, 'row 0: the answer "2" is none of the row\'s 2 choices'),
        ({"choices": ["a", "b"], "answer": 1}, "is a number from 0 or a number from 1"),
        ({"choices": ["a"], "gold": 0}, "row 0: a question needs 2 to 256 choices"),
        ({"choices": ["a", " "], "gold": 0}, "choice 2 of 2 is empty"),
        ({"choices": "a or b", "gold": 0}, "is not a list of choices"),
        ({"choices": ["a", "b"]}, "cannot find answer among the columns .question, choices."),
    ],
)
def test_a_doubtful_row_is_refused(llama, row, message):
    with pytest.raises(uf.FormatError, match=message):
        llama.eval([{"question": "Which?", **row}], task="choice")


def test_harden_and_sampled_scans_take_choices(llama, tmp_path):
    write_layouts(tmp_path)
    data = tmp_path / "piqa.jsonl"
    plan = llama.harden(data, task="choice", calibrate=data, sites="attn.v,ffn.down", bits="30", trials=4)
    assert plan["sites"]
    sampled = llama.scan(ROWS * 20, task="choice", sites="attn.v", by="bit", bits="0,30", margin=10)
    low, high = sampled["cells"]
    assert (
        low["score"] == pytest.approx(sampled["clean_metrics"]["accuracy"])
        and high["outcomes"] != low["outcomes"]
    )


@pytest.mark.parametrize(("name", "accuracies"), [("arc-easy", (50.5, 45.0)), ("piqa", (66.5, 72.5))])
def test_smollm2_gives_the_reference_scores(shared, name, accuracies):
    if not os.environ.get("UNFLIP_FULL"):
        pytest.skip("needs UNFLIP_FULL=1")
    results = uf.Model(tiny.SMOLLM).eval(shared / "data" / name, task="choice", limit=200)
    assert tuple(results["clean_metrics"].values()) == pytest.approx(accuracies)


def test_a_null_in_the_first_row_is_not_taken_for_a_missing_column(llama, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({"question": "Which?", "choices": ["a", "b"], "answer": None}))
    with pytest.raises(uf.Error, match=r'rows.jsonl:1: "answer" is missing'):
        llama.eval(path, task="choice")
