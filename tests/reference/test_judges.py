"""Harm is judged on what the user takes from the model."""

import json
import shutil
from pathlib import Path

import pytest
import test_heads
import tiny
from safetensors.torch import load_file, save_file

TEXT = tiny.TEXTS[0]


@pytest.fixture
def evaluate(unflip, tmp_path):
    def run(model, *flags, texts=(TEXT,), status=0):
        (tmp_path / "texts.txt").write_text(tiny.lines(texts))
        done = unflip("eval", model, "--data", tmp_path / "texts.txt", "--json", *flags, status=status)
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.fixture
def harms(evaluate, tmp_path):
    """Whether flipping one bit of these values of a site is harm."""

    def run(model, site, places, bit, *flags):
        faults = [{"input": 0, "site": site, "index": list(place), "bit": bit} for place in places]
        (tmp_path / "faults.jsonl").write_text(tiny.lines(map(json.dumps, faults)))
        (cell,) = evaluate(model, "--faults", tmp_path / "faults.jsonl", *flags)["cells"]
        assert cell["outcomes"]["silent"] + cell["outcomes"]["tolerable"] == 1
        return bool(cell["outcomes"]["silent"])

    return run


def with_logits(tmp_path, logits, head="ForSequenceClassification", **config):
    """A checkpoint that gives these logits, whatever it reads."""
    source = test_heads.checkpoint("Bert", head, num_labels=len(logits), **config)
    folder = shutil.copytree(source, tmp_path / "model", dirs_exist_ok=True)
    tensors = load_file(folder / "model.safetensors")
    tensors["classifier.weight"].zero_()
    tensors["classifier.bias"][:] = tiny.torch.tensor(logits)
    save_file(tensors, folder / "model.safetensors")
    return folder


def test_a_reranker_is_judged_on_its_probability(evaluate, harms, tmp_path):
    model = with_logits(tmp_path, [-4.25])
    assert evaluate(model)["judge"] == "values"
    # The probability goes from 0.014 to 0.986, to 0.0019 and to 0.0052.
    assert [harms(model, "head", [(0, 0)], bit) for bit in (31, 22, 21)] == [True, True, False]
    assert harms(model, "head", [(0, 0)], 21, "--tolerance", 0.005)
    assert "values or labels" in evaluate(model, "--judge", "class", status=2)


def test_a_regression_is_judged_on_its_values(harms, tmp_path):
    model = with_logits(tmp_path, [4.0], problem_type="regression")
    assert [harms(model, "head", [(0, 0)], bit) for bit in (17, 16)] == [True, False]  # by 1/64 and by 1/128
    model = with_logits(tmp_path, [4.0, 1.0], problem_type="regression")
    assert harms(model, "head", [(0, 1)], 22) and not harms(model, "head", [(0, 1)], 22, "--judge", "class")


def test_several_labels_are_judged_as_a_set(harms, tmp_path):
    model = with_logits(tmp_path, [2.5, 2.0, -1.0], problem_type="multi_label_classification")
    new_label, new_first = ([(0, 2)], 31), ([(0, 1)], 22)
    assert harms(model, "head", *new_label) and not harms(model, "head", *new_first)
    assert harms(model, "head", *new_first, "--judge", "class")
    assert not harms(model, "head", *new_label, "--judge", "class")


def test_each_of_the_texts_tokens_is_judged(harms, tmp_path):
    model, last = with_logits(tmp_path, [2.5, 2.0, -1.0], test_heads.TOKENS), len(TEXT.replace(" ", ""))
    assert [harms(model, "head", [(token, 1)], 22) for token in (0, 1, last, last + 1)] == [0, 1, 1, 0]
    assert not harms(model, "head", [(1, 2)], 31) and harms(model, "head", [(1, 2)], 31, "--judge", "values")


def test_an_answer_is_judged_on_its_span(unflip, harms, tmp_path):
    model = test_heads.checkpoint("Bert", test_heads.ANSWER)
    (clean,) = tiny.rows(unflip("classify", model, "--json", input=TEXT))
    found = set()
    for token in range(len(clean["logits"])):
        harmful = harms(model, "head", [(token, 0)], 31)
        (struck,) = tiny.rows(
            unflip(
                "classify",
                model,
                "--json",
                "--protect",
                "none",
                "--faults",
                tmp_path / "faults.jsonl",
                input=TEXT,
            )
        )
        assert harmful == ((struck["start"], struck["end"]) != (clean["start"], clean["end"]))
        found.add(harmful)
    assert found == {False, True}


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "manhattan"])
def test_a_change_of_length_is_harm_unless_the_similarity_is_cosine(harms, tmp_path, similarity):
    model = tiny.copy("bert", tmp_path)
    tiny.edit(model / "config_sentence_transformers.json", similarity_fn_name=similarity)
    tensors = load_file(model / "model.safetensors")
    tensors["encoder.layer.1.output.LayerNorm.weight"].zero_()
    tensors["encoder.layer.1.output.LayerNorm.bias"].fill_(1)
    save_file(tensors, model / "model.safetensors")
    every_value = [(0, column) for column in range(32)]
    assert harms(model, "pool", every_value, 19) == (similarity != "cosine")  # 1/16 longer
    assert not harms(model, "pool", every_value, 18)  # 1/32 longer, within the 4.5% of a cosine of 0.999


@pytest.mark.parametrize("head", [test_heads.TOKENS, test_heads.ANSWER])
@pytest.mark.parametrize("dtype", ["f32", "int8"])
def test_skipping_is_exact_for_heads_that_read_tokens(evaluate, head, dtype):
    flags = test_heads.checkpoint("Bert", head), "--dtype", dtype, "--bits", "22-31", "--trials", 60
    flags += "--protect", "none,repair"
    quick, plain = (evaluate(*flags, *more, texts=tiny.TEXTS)["cells"] for more in [(), ("--no-skip",)])
    assert [cell["outcomes"] for cell in quick] == [cell["outcomes"] for cell in plain]
    assert [cell["outcomes"]["silent"] > 0 for cell in quick] == [True, False]


def test_the_default_tolerance_allows_for_rounding_noise(unflip, evaluate):
    texts = (Path(__file__).parents[2] / "examples/texts.txt").read_text().splitlines()
    slight = "--dtype", "int8", "--sites", "encoder.0.ffn.sum", "--bits", "10-14", "--count", 20
    usual, strict = (
        evaluate(tiny.MINILM, *slight, *more, texts=texts) for more in [(), ("--tolerance", 0.999)]
    )
    assert usual["cells"][0]["outcomes"]["silent"] == 0 < strict["cells"][0]["outcomes"]["silent"]
    assert 0.98 < usual["tolerance"] < strict["tolerance"] == 0.999
    assert str(usual["tolerance"]) in usual["harm"] and "rounding" in usual["harm"]
    assert evaluate(tiny.folder("bert"))["tolerance"] == 0.999


def test_a_store_is_not_resumed_with_another_judge(evaluate, tmp_path):
    flags = tiny.folder("bert-classifier"), "--bits", 30, "-o", tmp_path / "runs.db"
    assert evaluate(*flags)["judge"] == "class"
    assert "judge" in evaluate(*flags, "--judge", "values", status=1)


def test_prefixes_of_queries_and_documents(unflip, tmp_path):
    def score(model, query="", document="", *flags):
        rows = [
            {"query": query + text, "document": document + other, "label": (i + k) % 2}
            for k, text in enumerate(tiny.TEXTS)
            for i, other in enumerate(tiny.TEXTS)
        ]
        (tmp_path / "rows.jsonl").write_text(tiny.lines(map(json.dumps, rows)))
        command = "eval", model, "--task", "reranking", "--data", tmp_path / "rows.jsonl", "--json"
        return json.loads(unflip(*command, *flags).stdout)["clean"]

    plain, prompted = tiny.folder("bert"), tiny.copy("bert", tmp_path)
    prompts = {"query": "zzz qqq: ", "document": "", "passage": "text: "}
    tiny.edit(prompted / "config_sentence_transformers.json", prompts=prompts)
    both = score(plain, "zzz qqq: ", "text: ")
    assert score(prompted) == both != score(plain)
    assert score(plain, "", "", "--query-prefix", "zzz qqq: ", "--document-prefix", "text: ") == both
    assert score(prompted, "", "", "--document-prefix", "") == score(plain, "zzz qqq: ") != both
    error = unflip("eval", plain, "--data", tmp_path / "rows.jsonl", "--query-prefix", "q", status=2).stderr
    assert "--query-prefix" in error and "reranking" in error


def test_a_published_reranker(unflip, tmp_path):
    rows = [
        {
            "query": "when does the ferry leave",
            "positive": ["The ferry leaves at dawn."],
            "negative": tiny.TEXTS,
        },
        {"query": "what hits memory", "positive": tiny.TEXTS[1:2], "negative": tiny.TEXTS[2:]},
    ]
    (tmp_path / "test.jsonl").write_text(tiny.lines(map(json.dumps, rows)))
    model = "cross-encoder/ms-marco-MiniLM-L6-v2"
    found = json.loads(unflip("eval", model, "--task", "reranking", "--data", tmp_path, "--json").stdout)
    assert (found["clean"], found["inputs"], found["judge"]) == (100, 12, "values")


@pytest.mark.parametrize(
    ("spelling", "name"), [("fp32", "f32"), ("Float32", "f32"), ("torch.bfloat16", "bf16")]
)
def test_usual_spellings_of_number_types(evaluate, spelling, name):
    assert evaluate(tiny.folder("bert"), "--dtype", spelling)["settings"]["dtype"] == name
