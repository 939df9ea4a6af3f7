"""Campaigns on the families that have ops or masks of their own: skipping changes no result, repair lets no
harm through, and faults keep to the keys that a query sees."""

import json

import pytest
import tiny

FAMILIES = [
    "mistral",
    "qwen2",
    "qwen3",
    "qwen3-embedder",
    "gpt2",
    "modernbert-classifier",
    "deit",
    "dinov2",
    "detr",
]
TYPES = ["f32", *(pytest.param(dtype, marks=tiny.full) for dtype in ["bf16", "int8"])]


@pytest.fixture
def evaluate(unflip, tmp_path):
    def run(name, *flags, status=0):
        data = tmp_path / "data"
        if tiny.takes_images(name):
            data.mkdir(exist_ok=True)
            for seed in range(3):
                tiny.picture(data / f"{seed}.png", 9 * seed)
        else:
            data.write_text(tiny.lines(tiny.TEXTS[:3]))
        if name in ("mistral", "qwen2", "qwen3", "gpt2"):
            flags += ("--max-new-tokens", 6, *(["--do-sample"] if name == "qwen3" else []))
        done = unflip("eval", tiny.folder(name), "--data", data, "--json", *flags, status=status)
        return done.stderr if status else json.loads(done.stdout)

    return run


def outcomes(results):
    return [(cell["protect"], cell["target"], cell["score"], cell["outcomes"]) for cell in results["cells"]]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", FAMILIES)
def test_skipping_and_repair(evaluate, name, dtype):
    flags = ["--target", "activations,weights", "--protect", "none,repair", "--trials", 40, "--dtype", dtype]
    flags += ["--count", 8] if dtype == "int8" else ["--bits", "exponent"]
    skipping = evaluate(name, *flags)
    assert outcomes(skipping) == outcomes(evaluate(name, *flags, "--no-skip"))
    assert skipping["protections"]["repair"]["false_alarms"] == 0
    silent = {(protect, target): counts["silent"] for protect, target, _, counts in outcomes(skipping)}
    assert silent["repair", "activations"] == silent["repair", "weights"] == 0
    assert silent["none", "activations"] + silent["none", "weights"] > 0


@pytest.mark.parametrize("shape", ["value", "row"])
@pytest.mark.parametrize(
    ("name", "nearest", "furthest"), [("mistral", 0, 4), ("qwen3-embedder", 0, 6), ("modernbert", -4, 4)]
)
def test_faults_land_on_every_key_of_a_window_and_on_no_other(
    evaluate, tmp_path, name, nearest, furthest, shape
):
    log = tmp_path / "log.jsonl"
    flags = [
        "--sites",
        "attn.scores,attn.softmax",
        "--layers",
        1,
        "--bits",
        3,
        "--trials",
        60,
        "--shape",
        shape,
    ]
    (cell,) = evaluate(name, *flags, "--log-faults", log)["cells"]
    assert cell["faults"] == cell["runs"] == 180
    places = [json.loads(line)["index"] for line in log.read_text().splitlines()]
    assert {query - key for _, query, key in places} == set(range(nearest, furthest + 1))


def test_a_listed_fault_on_a_masked_key_does_not_land(evaluate, tmp_path):
    faults = tmp_path / "faults.jsonl"
    for key, landed in [(3, 0), (4, 1), (12, 1), (13, 0)]:
        faults.write_text(json.dumps(dict(site="encoder.1.attn.softmax", input=1, index=[0, 8, key], bit=30)))
        assert evaluate("modernbert", "--faults", faults)["cells"][0]["faults"] == landed


def test_a_campaign_resumes_only_with_the_same_draws(evaluate, tmp_path):
    flags = ["--bits", 30, "-o", tmp_path / "run.db"]
    first = evaluate("qwen3", *flags)
    assert outcomes(evaluate("qwen3", *flags)) == outcomes(first)
    for other in [["--sampling-seed", 1], ["--top-p", 0.5], ["--repetition-penalty", 1.2]]:
        assert 'differs in "decoding"' in evaluate("qwen3", *flags, *other, status=1)
