"""embed, classify, translate, generate and sites, used as a person would use them."""

import json
import subprocess

import numpy as np
import pytest
import tiny
import transformers as hf
from conftest import BUILD

TEXTS = tiny.lines(tiny.TEXTS)


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "texts.txt").write_text(TEXTS)
    return tmp_path / "texts.txt"


@pytest.fixture
def embed(unflip):
    return lambda *args, **options: unflip("embed", tiny.folder("bert"), *args, **options)


def listing(tmp_path, *faults):
    (tmp_path / "faults.jsonl").write_text(tiny.lines(map(json.dumps, faults)))
    return "--faults", tmp_path / "faults.jsonl"


def test_pipes_files_and_tables_agree(embed, texts, tmp_path):
    want = embed(input=TEXTS).stdout
    assert len(want.splitlines()) == len(tiny.TEXTS)
    tables = {
        "a.csv": "id,text\n" + tiny.lines(f'{i},"{text}"' for i, text in enumerate(tiny.TEXTS)),
        "a.tsv": "id\ttext\n" + tiny.lines(f"{i}\t{text}" for i, text in enumerate(tiny.TEXTS)),
        "a.jsonl": tiny.lines(json.dumps({"text": text}) for text in tiny.TEXTS),
        "crlf.txt": "\r\n".join(tiny.TEXTS),
    }
    for name, content in tables.items():
        (tmp_path / name).write_bytes(content.encode())
        assert embed(tmp_path / name).stdout == want, name
    assert embed(texts).stdout == embed("-", "--json", "--threads", 3, input=TEXTS).stdout == want
    assert embed(tmp_path / "a.csv", "--columns", "id").stdout == embed(input=tiny.lines("012345")).stdout
    assert embed(texts, "-o", tmp_path / "out.jsonl").stdout == ""
    assert (tmp_path / "out.jsonl").read_text() == want


def test_an_answer_comes_before_the_pipe_closes():
    command = [BUILD / "unflip", "embed", tiny.folder("bert")]
    with subprocess.Popen(
        ["timeout", "60", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as p:
        for text in tiny.TEXTS:
            p.stdin.write(text.encode() + b"\n")
            assert len(json.loads(p.stdout.readline())) == 32


@pytest.mark.parametrize(
    "faults", [[], ["--sites", "pool", "--bits", "23-29", "--count", 30, "--protect", "none"]]
)
def test_printed_floats_are_those_of_the_array(embed, tmp_path, faults):
    """More texts than one slice holds; the flips give values of every size."""
    many = tiny.lines(" ".join(tiny.LETTERS[int(digit)] for digit in str(i)) for i in range(2500))
    embed(*faults, "-o", tmp_path / "out.npy", input=many)
    saved, printed = (
        np.load(tmp_path / "out.npy"),
        np.array(tiny.rows(embed(*faults, input=many)), np.float32),
    )
    assert saved.shape == (2500, 32)
    np.testing.assert_array_equal(printed, np.where(np.isfinite(saved), saved, np.nan))


def test_limit_and_sample(embed, texts, tmp_path):
    everything = embed(texts).stdout.splitlines()
    assert embed(texts, "--limit", 2).stdout.splitlines() == everything[:2]
    assert embed(texts, "--sample", 99).stdout.splitlines() == everything
    samples = [embed(texts, "--sample", 3, "--seed", seed).stdout.splitlines() for seed in (0, 0, 1, 2, 3)]
    assert samples[0] == samples[1] and len(set(map(tuple, samples))) > 1
    assert all(
        len(sample) == 3 and sample == [row for row in everything if row in sample] for sample in samples
    )
    embed(texts, "--sample", 3, "-o", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").shape == (3, 32)
    assert "--sample" in embed("--sample", 2, input=TEXTS, status=2).stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [("embed", "bert"), ("classify", "bert-classifier"), ("translate", "marian"), ("generate", "llama")],
)
def test_a_line_out_for_every_line_in(unflip, command, name):
    def run(text):
        return unflip(command, tiny.folder(name), input=text).stdout

    assert run("") == ""
    assert run("\na\n\nb") == "".join(run(text + "\n") for text in ("", "a", "", "b"))
    assert run("\na\n\nb").count("\n") == 4


def test_no_input_gives_an_empty_array(embed, tmp_path):
    embed("-o", tmp_path / "out.npy", input="")
    assert np.load(tmp_path / "out.npy").shape == (0, 32)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("bert-classifier", None),
        ("bert-classifier", "multi_label_classification"),
        ("roberta-classifier", None),
        ("xlm-roberta-classifier", None),
        ("xlm-roberta-classifier", "regression"),
    ],
)
def test_labels_and_scores_are_the_pipelines(unflip, tmp_path, name, problem):
    folder = tiny.copy(name, tmp_path)
    tiny.edit(folder / "config.json", problem_type=problem)
    pairs = [{"text": a, "text_pair": b} for a, b in zip(tiny.TEXTS, tiny.TEXTS[::-1], strict=True)]
    (tmp_path / "a.jsonl").write_text(tiny.lines(map(json.dumps, pairs)))
    pipeline = hf.pipeline("text-classification", str(folder))
    for columns, inputs in ("text", tiny.TEXTS), ("text,text_pair", pairs):
        args = "classify", folder, tmp_path / "a.jsonl", "--columns", columns
        results = zip(
            pipeline(inputs, top_k=None),
            tiny.rows(unflip(*args, "--json")),
            unflip(*args).stdout.splitlines(),
            strict=True,
        )
        for i, (ranked, row, line) in enumerate(results):
            assert (row["input"], row["label"]) == (i, ranked[0]["label"])
            assert row["probability"] == pytest.approx(ranked[0]["score"], abs=1e-4)
            several = problem == "multi_label_classification"
            shown = [each for each in ranked if each["score"] > 0.5] if several else ranked[:1]
            cells = line.split("\t") if line else []
            printed = dict(zip(cells[::2], map(float, cells[1::2]), strict=True))
            assert printed == pytest.approx({each["label"]: each["score"] for each in shown}, abs=1e-4)


def test_several_images(unflip, tmp_path):
    (tmp_path / "photos").mkdir()
    paths = [
        tiny.picture(tmp_path / name, i) for i, name in enumerate(["z.jpg", "photos/a.png", "photos/b.jpg"])
    ]
    model, processor = tiny.load("vit")
    results = tiny.rows(unflip("classify", tiny.folder("vit"), paths[0], tmp_path / "photos", "--json"))
    features = tiny.rows(unflip("embed", tiny.folder("vit"), input=tiny.lines(map(str, paths))))
    for path, row, vector in zip(paths, results, features, strict=True):
        inputs = tiny.prepare(processor, path)
        assert row["path"] == str(path)
        np.testing.assert_allclose(row["logits"], model(**inputs).logits[0], atol=1e-5)
        np.testing.assert_allclose(vector, model.vit(**inputs).last_hidden_state[0, 0], atol=1e-5)
    plain = unflip("classify", tiny.folder("vit"), *paths, "--limit", 2).stdout.splitlines()
    assert [line.split("\t")[:2] for line in plain] == [[row["path"], row["label"]] for row in results[:2]]
    paths[1].write_text("no picture")
    assert str(paths[1]) in unflip("classify", tiny.folder("vit"), *paths, status=1).stderr


def test_a_bad_result_keeps_its_line_and_gives_status_3(embed, unflip, tmp_path):
    faults = listing(
        tmp_path, *({"input": 1, "site": "encoder.norm", "index": [1, i], "bit": 30} for i in range(32))
    )
    clean = tiny.rows(embed(input=TEXTS))
    done = embed(*faults, "--protect", "finite", input=TEXTS, status=3)
    assert tiny.rows(done) == [clean[0], None, *clean[2:]] and "input 1:" in done.stderr
    embed(*faults, "--protect", "finite", "-o", tmp_path / "out.npy", input=TEXTS, status=3)
    assert np.isnan(np.load(tmp_path / "out.npy")).all(1).nonzero()[0].tolist() == [1]
    assert "1 of 6 results are not finite" in embed(*faults, "--protect", "none", input=TEXTS).stderr
    assert tiny.rows(embed(*faults, input=TEXTS)) == clean

    args = "classify", tiny.folder("bert-classifier"), *faults, "--protect", "finite"
    assert unflip(*args, input=TEXTS, status=3).stdout.splitlines()[1] == "(fault)"
    row = tiny.rows(unflip(*args, "--json", input=TEXTS, status=3))[1]
    assert row["bad"] and row["label"] is None

    faults = listing(
        tmp_path, *({"input": 1, "site": "decoder.1.ffn.norm", "index": [0, i], "bit": 30} for i in range(32))
    )
    args = "translate", tiny.folder("marian"), *faults, "--protect", "finite"
    assert [bool(line) for line in unflip(*args, input="a\nb\n", status=3).stdout.splitlines()] == [
        True,
        False,
    ]
    assert tiny.rows(unflip(*args, "--json", input="a\nb\n", status=3))[1]["text"] is None


def test_faults_that_do_not_land_are_counted(embed, tmp_path):
    faults = [
        {"input": i, "site": "encoder.0.attn.v", "index": [t, 0], "bit": 3}
        for i, t in [(0, 0), (0, 50), (7, 0)]
    ]
    message = embed(*listing(tmp_path, *faults), input="a\n").stderr
    assert "1 fault landed" in message and "2 did not land" in message


def test_an_input_is_never_overwritten(embed, unflip, texts, tmp_path):
    (tmp_path / "link").symlink_to(texts)
    embed(texts, "-o", texts, status=2)
    embed(texts, "-o", tmp_path / "link", status=2)
    embed(texts, "--count", 1, "--log-faults", texts, status=2)
    with texts.open() as file:
        embed("-o", texts, stdin=file, status=2)
    assert texts.read_text() == TEXTS
    photo = tiny.picture(tmp_path / "a.png")
    before = photo.read_bytes()
    unflip("classify", tiny.folder("vit"), "-o", photo, input=f"{photo}\n", status=2)
    assert photo.read_bytes() == before


def test_a_failure_leaves_the_old_output(embed, tmp_path):
    (tmp_path / "out.npy").write_text("old")
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"text": \n')
    assert "a.jsonl:2" in embed(tmp_path / "a.jsonl", "-o", tmp_path / "out.npy", status=1).stderr
    assert (tmp_path / "out.npy").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["embed", "bert", "absent.txt"], 1, "absent.txt"),
        (["embed", "bert", "--sites", "attn.sofmax"], 2, 'did you mean "attn.softmax"'),
        (["embed", "bert", "--layers", "2"], 2, "--layers"),
        (["embed", "bert", "--heads", "2"], 2, "--heads"),
        (["embed", "bert", "--prompt", "query"], 2, '"query"'),
        (["embed", "llama"], 1, "cannot give embeddings"),
        (["classify", "bert"], 1, "cannot classify"),
        (["translate", "bert"], 1, "cannot write text"),
        (["translate", "t5", "-o", "a.npy"], 2, "a.npy"),
        (["translate", "t5", "--beams", "17"], 2, "--beams"),
    ],
)
def test_wrong_commands(unflip, tmp_path, args, status, words):
    done = unflip(args[0], tiny.folder(args[1]), *args[2:], input="a\n", status=status, cwd=tmp_path)
    assert words in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"input": 0, "site": "encoder.1.atn.v", "index": [0, 0]}, 'did you mean "encoder.1.attn.v"'),
        ({"input": 0, "site": "encoder.1.attn.v", "index": [0, 32]}, "channel 32 is out of range"),
        ({"input": 0, "site": "encoder.1.attn.scores", "index": [2, 0, 0]}, "head 2 is out of range"),
        ({"target": "weights", "site": "encoder.1.ffn.up", "index": [64, 0]}, "out 64 is out of range"),
    ],
)
def test_wrong_faults(embed, tmp_path, fault, words):
    message = embed(*listing(tmp_path, fault | {"bit": 0}), input="a\n", status=1).stderr
    assert "faults.jsonl:1" in message and words in message and message.count("\n") == 1


@pytest.mark.parametrize("name", ["bert-classifier", "stella", "vit", "t5", "llama"])
def test_sites(unflip, name):
    document = json.loads(unflip("sites", tiny.folder(name), "--json").stdout)
    assert document["weights"] == tiny.load(name)[0].num_parameters()
    for share in "activation_percent", "weight_percent", "compute_percent":
        assert sum(site[share] for site in document["sites"]) == pytest.approx(100)
    table = unflip("sites", tiny.folder(name)).stdout.splitlines()[3:]
    assert [line.split()[0] for line in table] == [site["name"] for site in document["sites"]]


def test_sites_takes_the_length_of_the_data(unflip, texts):
    document = json.loads(unflip("sites", tiny.folder("bert"), "--data", texts, "--json").stdout)
    lengths = [len(ids) for ids in tiny.load("bert")[1](tiny.TEXTS)["input_ids"]]
    assert document["tokens"] == pytest.approx(np.mean(lengths))
