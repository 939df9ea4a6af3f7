"""A Model in lm-evaluation-harness gives what the harness's own transformers model gives."""

import json

import lm_eval
import lm_eval.tasks
import numpy as np
import pytest
import tiny
from lm_eval.models.huggingface import HFLM
from test_choice import ROWS
from test_python_chats import CHAT, with_template

import unflip as uf

pytestmark = pytest.mark.filterwarnings("ignore::unflip.ResultWarning")

KINDS = {
    "multiple_choice": {
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc"}],
    },
    "loglikelihood_rolling": {
        "doc_to_text": "",
        "doc_to_target": "question",
        "metric_list": [{"metric": "bits_per_byte"}],
    },
    "generate_until": {
        "doc_to_target": "question",
        "generation_kwargs": {"until": ["e", "\n"], "max_gen_toks": 5},
        "metric_list": [{"metric": "exact_match"}],
    },
}


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harness")
    rows = [json.dumps({"question": q, "choices": c, "gold": g}) for q, c, g in ROWS]
    (folder / "test.jsonl").write_text("\n".join(rows))
    data = {"data_files": {"test": str(folder / "test.jsonl")}, "cache_dir": str(folder)}
    common = {"dataset_path": "json", "dataset_kwargs": data, "test_split": "test"}
    common |= {"doc_to_text": "Question: {{question}}\nAnswer:"}
    manager = lm_eval.tasks.TaskManager(include_defaults=False)

    def evaluate(model, kinds=KINDS, **options):
        tasks = [common | {"task": kind, "output_type": kind} | KINDS[kind] for kind in kinds]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("datasets.config.HF_HUB_OFFLINE", True)
            done = lm_eval.simple_evaluate(
                model, tasks=tasks, task_manager=manager, bootstrap_iters=0, **options
            )
        return {kind: [sample["filtered_resps"] for sample in done["samples"][kind]] for kind in kinds}

    return evaluate


def assert_same(ours, theirs):
    for kind, responses in theirs.items():
        if kind == "generate_until":
            assert ours[kind] == responses
        else:
            np.testing.assert_allclose(np.array(ours[kind], float), np.array(responses, float), rtol=1e-4)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_every_kind_of_request(evaluate, name):
    model, tokenizer = tiny.load(name)
    ours, theirs = (
        evaluate(uf.Model(tiny.folder(name), threads=1)),
        evaluate(HFLM(model, tokenizer=tokenizer)),
    )
    if name == "llama":  # the harness's model would score a second start token
        ids = [tiny.prepare(tokenizer, row[0]).input_ids for row in ROWS]
        theirs["loglikelihood_rolling"] = [[-model(i, labels=i).loss.item() * (i.numel() - 1)] for i in ids]
    assert_same(ours, theirs)


def test_chats_go_through_the_template(evaluate, tmp_path):
    model, tokenizer = with_template(tmp_path / "chat")
    options = dict(kinds=["multiple_choice", "generate_until"], apply_chat_template=True)
    theirs = evaluate(HFLM(tiny.load("llama")[0], tokenizer=tokenizer), **options)
    assert_same(evaluate(model, **options), theirs)


def test_campaigns_take_chats(tmp_path):
    model, _ = with_template(tmp_path / "chat")
    ((loss, tokens),) = model.run(CHAT, "score").outputs
    assert model.eval([CHAT], task="perplexity")["clean_metrics"]["perplexity"] == pytest.approx(
        np.exp(loss / tokens)
    )
    choices = ["yes", " no", "never"]
    best = model.choose((CHAT, [" " + choice.strip() for choice in choices])).index
    rows = [
        {"messages": CHAT, "choices": choices, "gold": gold} for gold in (best, best, best, (best + 1) % 3)
    ]
    assert model.eval(rows, task="choice")["clean_metrics"]["accuracy"] == 75
    with pytest.raises(uf.UsageError, match="row 1: chats and plain texts cannot be mixed"):
        model.eval([CHAT, "a text"])


def test_the_models_faults_and_protection_apply(evaluate):
    def responses(**options):
        return evaluate(uf.Model(tiny.folder("llama"), threads=1, **options), ["multiple_choice"])

    faults = dict(sites="attn.v", count=3, bits="27-30")
    assert responses(**faults) == responses() != responses(**faults, protect="none")
