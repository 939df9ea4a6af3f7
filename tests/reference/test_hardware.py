"""Faults as hardware makes them land where they should: against NumPy, SciPy and PyTorch."""

import csv
import functools
from ast import literal_eval
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file
from scipy import stats

import unflip
import unflip.torch

TEXTS = tiny.TEXTS[:3]
STEPS = 5
WRITING = dict(max_new_tokens=STEPS, min_new_tokens=STEPS)


@functools.cache
def model_of(name):
    return unflip.Model(tiny.folder(name), threads=1, progress=False, protect="none")


def log_of(name, **options):
    writing = WRITING if "write" in model_of(name).info.can else {}
    return model_of(name).eval(TEXTS, log_faults=True, **writing, **options).faults


def by_run(faults):
    runs = defaultdict(list)
    for fault in faults:
        runs[fault.get("trial", 0), fault.get("input")].append(fault)
    return runs


@functools.cache
def prompt_length(name, number):
    return len(tiny.load(name)[1](TEXTS[number])["input_ids"])


def assert_torch_agrees(name, faults, **options):
    agreement = unflip.torch.replay(model_of(name), TEXTS, faults, **options)
    assert agreement.runs and not agreement.skipped
    for run in agreement.runs:
        ours, theirs = run.unflip.output, run.torch.output
        assert run.agrees, run
        assert ours == theirs if isinstance(ours, str | None) else np.allclose(ours, theirs, 1e-3, 1e-3), run
    return agreement


def covered(shape, first, rows, columns):
    mask = np.zeros((rows, columns), bool)
    row, column = first
    if shape == "column":
        mask[:, column] = True
    elif shape == "lane:5":
        mask[:, column % 5 :: 5] = True
    else:
        mask[row - row % 3 :, column - column % 12 :][:3, :12] = True
    return sorted(np.argwhere(mask).tolist())


@pytest.mark.parametrize("target", ["activations", "weights"])
@pytest.mark.parametrize("shape", ["column", "tile:3x12", "lane:5"])
def test_a_shape_covers_its_values_around_the_one_drawn(shape, target):
    drawn = dict(sites="encoder.0.ffn.up", target=target, bits="sign", trials=4)
    single, shaped = by_run(log_of("bert", **drawn)), log_of("bert", shape=shape, **drawn)
    for (trial, number), faults in by_run(shaped).items():
        size = (64, 32) if target == "weights" else (prompt_length("bert", number), 64)
        assert sorted(f["index"] for f in faults) == covered(shape, single[trial, number][0]["index"], *size)
        assert [f.get("follows", False) for f in faults].count(False) == 1
    assert_torch_agrees("bert", shaped)


def test_a_column_of_a_decoder_lasts_through_its_steps_and_spares_masked_keys():
    column = log_of("llama", sites="decoder.0.attn.v", shape="column", bits="sign", trials=2)
    for (_, number), faults in by_run(column).items():
        assert [f["index"][0] for f in faults] == list(range(prompt_length("llama", number) + STEPS - 1))
    keys = log_of("llama", sites="decoder.0.attn.scores", shape="column", bits="sign", trials=2)
    for (_, number), faults in by_run(keys).items():
        head, _, key = faults[0]["index"]
        end = prompt_length("llama", number) + STEPS - 1
        assert [f["index"] for f in faults] == [[head, query, key] for query in range(key, end)]
    assert_torch_agrees("llama", column + [f | {"cell": 1} for f in keys], **WRITING)


@pytest.mark.parametrize("target", ["activations", "weights"])
def test_zero_and_random_replace_the_value(target):
    drawn = dict(sites="ffn.up", target=target, shape="row", trials=8)
    zeros, randoms = log_of("bert", kind="zero", **drawn), log_of("bert", kind="random", **drawn)
    assert [f["index"] for f in zeros] == [f["index"] for f in randoms]
    assert {f["new"] for f in zeros} == {"0x00000000"}
    words = np.array([int(f["new"], 16) for f in randoms])
    ones = (words[:, None] >> np.arange(32) & 1).sum(0)
    assert stats.chi2.sf(((2 * ones - len(words)) ** 2 / len(words)).sum(), 32) > 1e-4
    assert_torch_agrees("bert", zeros)
    assert_torch_agrees("bert", log_of("bert", kind="random", sites="attn.out", target=target, trials=4))


@pytest.mark.parametrize(("dtype", "width"), [("f32", 32), ("bf16", 16), ("int8", 8)])
def test_a_bit_error_rate_strikes_each_stored_bit_by_itself(dtype, width):
    model = unflip.Model(tiny.folder("bert"), dtype=dtype, threads=1, progress=False)
    drawn = dict(sites="encoder.0.ffn.up", target="weights", ber=0.03, trials=3, log_faults=True)
    faults = [f for f in model.eval(TEXTS[:1], **drawn).faults if f["site"] == "encoder.0.ffn.up"]
    flipped = np.array([int(f["old"], 16) ^ int(f["new"], 16) for f in faults])[:, None] >> np.arange(32) & 1
    values = 3 * 64 * 32
    assert not flipped[:, width:].any() and stats.chisquare(flipped[:, :width].sum(0)).pvalue > 1e-4
    seen = np.bincount(np.minimum(flipped.sum(1), 3), minlength=4)
    seen[0] = values - len(faults)
    law = stats.binom(width, 0.03)
    assert stats.chisquare(seen, values * np.array([*law.pmf([0, 1, 2]), law.sf(2)])).pvalue > 1e-4


def test_a_bit_error_rate_in_activations():
    faults = log_of("bert", sites="encoder.0.ffn.up", bits="0-15", ber=0.02, trials=2)
    bits = 2 * 16 * 64 * sum(prompt_length("bert", number) for number in range(len(TEXTS)))
    flipped = sum((int(f["old"], 16) ^ int(f["new"], 16)).bit_count() for f in faults)
    assert stats.binomtest(flipped, bits, 0.02).pvalue > 1e-4


@pytest.mark.parametrize(
    ("faults", "protect", "outcome"),
    [
        (dict(sites="attn.out"), "repair", "detected"),  # every retry fails its checksum
        (dict(sites="attn.out"), "twice", "silent"),  # both runs are wrong alike
        (dict(sites="attn.out", strike="memory"), "repair", "detected"),
        (dict(sites="attn.out", target="weights", trials=1), "repair", "detected"),
    ],
)
def test_a_permanent_fault_is_never_corrected(faults, protect, outcome):
    run = functools.partial(model_of("bert").eval, TEXTS, protect=protect, log_faults=True)
    drawn = dict(shape="column", kind="random", **faults)
    transient, permanent = run(**drawn), run(permanent=True, **drawn)
    assert "are transient" in repr(transient) and "permanent" in repr(permanent)
    assert transient["cells"][0]["outcomes"]["corrected" if protect == "repair" else "detected"] == len(TEXTS)
    assert permanent["cells"][0]["outcomes"][outcome] == len(TEXTS)
    assert permanent.faults == [f | {"permanent": True} for f in transient.faults]
    for listed in (run(faults=permanent.faults), run(faults=transient.faults, permanent=True)):
        assert listed["cells"][0]["outcomes"] == permanent["cells"][0]["outcomes"]
        assert "are permanent" in listed["fault_model"]


@pytest.mark.parametrize("amount", [dict(count=20), dict(rate=0.2)])
@pytest.mark.parametrize(
    ("when", "steps"),
    [(dict(phase="prefill"), {0}), (dict(phase="decode"), {1, 2, 3, 4}), (dict(steps="0,2"), {0, 2})],
)
def test_only_the_chosen_steps_are_struck(when, steps, amount):
    faults = log_of("llama", sites="attn.v", bits=0, trials=4, **when, **amount)
    assert {max(0, f["index"][0] - prompt_length("llama", f["input"]) + 1) for f in faults} == steps


def test_a_translator_s_encoder_belongs_to_the_prefill():
    assert all(
        f["site"].startswith("decoder") and f["index"][-2] for f in log_of("marian", phase="decode", count=9)
    )
    assert any(f["site"].startswith("encoder") for f in log_of("marian", phase="prefill", count=9))


@pytest.mark.parametrize(("target", "first"), [("activations", 0), ("cache", 1)])
def test_a_step_s_cell_strikes_what_eval_does(target, first):
    scan = model_of("llama").scan(TEXTS, by="step", target=target, log_faults=True, **WRITING)
    assert [cell["step"] for cell in scan["cells"]] == list(range(first, STEPS))
    own = [{k: v for k, v in f.items() if k != "cell"} for f in scan.faults if f["cell"]["step"] == 2]
    assert own == log_of("llama", target=target, steps=2)


@pytest.mark.parametrize("name", ["llama", "gpt2", "marian"])
def test_the_cache_is_struck_as_in_transformers(name):
    options = dict(beams=1, **WRITING)
    drawn = log_of(name, target="cache", shape="tile:4x16", kind="zero", trials=4, beams=1)
    faults = [f | {"kind": None, "value": 200.0 * (-1) ** f["index"][1]} for f in drawn]
    for fault in faults:
        cached = (1 if name == "marian" else prompt_length(name, fault["input"])) + fault["step"] - 1
        assert ".cross." in fault["site"] or fault["index"][0] < cached
    agreement = assert_torch_agrees(name, faults, **options)
    assert any(run.torch.verdict == "harmful" for run in agreement.runs)
    for run in agreement.runs:  # the same entry, with the same value, in transformers' own cache
        model, tokenizer = tiny.load(name)
        with unflip.torch.strike(model, run.faults) as struck:
            model.generate(
                **tokenizer(TEXTS[run.input], return_tensors="pt"), num_beams=1, do_sample=False, **WRITING
            )
        logged = np.array([int(s.fault["old"], 16) for s in struck], np.uint32).view(np.float32)
        assert len(struck) == len(run.faults) and np.allclose([s.old for s in struck], logged, 1e-3, 1e-4)


def test_repair_finds_damage_in_the_cache():
    (cell,) = model_of("llama").eval(TEXTS, target="cache", protect="repair", trials=5, **WRITING)["cells"]
    assert cell["outcomes"]["corrected"] == cell["runs"] == cell["faults"]


def test_a_list_sets_values():
    values = [2.5, -1e30, float("inf"), "-inf", float("nan"), "0x00000001"]
    rows = [
        dict(input=0, site="encoder.0.attn.v", index=[1, 2], value=v, trial=i) for i, v in enumerate(values)
    ]
    landed = log_of("bert", faults=rows)
    expected = np.array([2.5, -1e30, np.inf, -np.inf, np.nan, 1e-45], np.float32)
    np.testing.assert_array_equal(
        np.array([int(f["new"], 16) for f in landed], np.uint32).view(np.float32), expected
    )
    assert_torch_agrees("bert", rows[:1])


def test_a_list_is_split_into_the_cells_of_the_scan_that_logged_it():
    model = model_of("bert")
    for target in ("activations", "weights"):
        drawn = model.eval(
            TEXTS, sites="attn.v,ffn.up", target=target, bits="29-30", trials=12, log_faults=True
        )
        cells = model.scan(TEXTS, faults=drawn.faults, by="role,layer,bit")["cells"]
        expected = Counter((f["site"], f["bit"]) for f in drawn.faults)
        assert {(f"encoder.{c['layer']}.{c['role']}", c["bit"]): c["faults"] for c in cells} == expected
        assert sum(c["outcomes"]["silent"] for c in cells) == drawn["cells"][0]["outcomes"]["silent"] > 0


def test_count_shape_and_kind_are_axes():
    axes = dict(count=[1, 3], shape=["value", "tile:2x2"], kind=["flip", "zero"])
    cells = model_of("bert").scan(TEXTS, by="none", trials=3, **axes)["cells"]
    for cell, values in zip(cells, product(*axes.values()), strict=True):
        alone = dict(zip(axes, values, strict=True))
        (single,) = model_of("bert").eval(TEXTS, trials=3, **alone)["cells"]
        assert cell | {"id": 0} == single | alone | {"id": 0}


def test_dtype_is_an_axis_of_one_store(tmp_path):
    dtypes, store = ["f32", "bf16", "int8"], tmp_path / "scan.db"
    drawn = dict(sites="linear", target="weights", by="none", trials=4)
    scan = model_of("bert").scan(TEXTS, dtype=dtypes, store=store, log_faults=True, **drawn)
    assert [f["cell"]["dtype"] for f in scan.faults] == [dtype for dtype in dtypes for _ in range(4)]
    for cell, dtype in zip(scan["cells"], dtypes, strict=True):
        alone = unflip.Model(tiny.folder("bert"), dtype=dtype, threads=1, progress=False).scan(TEXTS, **drawn)
        assert cell == alone["cells"][0] | {"dtype": dtype}
    assert model_of("bert").scan(TEXTS, dtype=dtypes, store=store, **drawn)["cells"] == scan["cells"]
    assert list(scan.to_pandas().dtype) == dtypes
    with pytest.raises(unflip.FormatError, match="differs"):
        model_of("bert").scan(TEXTS, dtype=["f32", "int8"], store=store, **drawn)


def write_csv(path, rows, **format):
    with path.open("w", newline="") as file:
        csv.writer(file, **format).writerows([("Injection", "Layer", "TensorIndex", "Bit"), *rows])
    return path


@pytest.mark.parametrize("name", ["bert", "gpt2", "gte-classifier", "vit"])
def test_a_csv_list_names_pytorch_s_own_modules_and_indices(name, tmp_path):
    stored, random = load_file(tiny.folder(name) / "model.safetensors"), np.random.default_rng(0)
    tensors = {
        n.removesuffix(".weight"): t for n, t in stored.items() if n.endswith(".weight") and "pooler" not in n
    }
    layers = [layer for layer in tensors for _ in range(3)]
    rows = [(i, n, tuple(map(int, random.integers(tensors[n].shape))), i % 32) for i, n in enumerate(layers)]
    listed, inputs = write_csv(tmp_path / "list.csv", rows), TEXTS[:1]
    inputs = [tiny.picture(tmp_path / "picture.png")] if name == "vit" else inputs
    options = dict(faults=listed, **dict(max_new_tokens=1) if name == "gpt2" else {})
    landed = model_of(name).eval(inputs, log_faults=True, **options).faults
    expected = [int(tensors[n][index].view(torch.int32)) % 2**32 for _, n, index, _ in rows]
    assert [(int(f["old"], 16), f["bit"]) for f in landed] == [
        (old, i % 32) for i, old in enumerate(expected)
    ]
    model_of(name).eval(inputs, log_faults=tmp_path / "log.csv", **options)
    _, *written = csv.reader((tmp_path / "log.csv").read_text().splitlines())
    assert [(int(i), n, literal_eval(index), int(bit)) for i, n, index, bit in written] == rows


def test_a_csv_list_of_an_imported_module(tmp_path):
    torch.manual_seed(0)
    layers = [
        torch.nn.Conv2d(2, 3, (2, 3)),
        torch.nn.BatchNorm2d(3),
        torch.nn.Flatten(),
        torch.nn.Linear(18, 4),
    ]
    module, inputs = torch.nn.Sequential(*layers).eval(), torch.randn(2, 2, 4, 4)
    model = unflip.Model.from_torch(module, inputs[:1], progress=False)
    rows = [(0, "0", (2, 1, 0, 2), 31), (1, "1", (2,), 23), (2, "3", (3, 17), 24)]
    listed = write_csv(tmp_path / "list.csv", rows)
    landed = model.eval(inputs.numpy(), faults=listed, log_faults=True).faults
    expected = [
        int(module.get_submodule(n).weight[index].view(torch.int32)) % 2**32 for _, n, index, _ in rows
    ]
    assert [int(f["old"], 16) for f in landed] == expected
    agreement = unflip.torch.replay(model, inputs.numpy(), listed)
    assert len(agreement.runs) == 6 and agreement.rate == 1


QUERY = "encoder.layer.0.attention.self.query"


def test_csv_lists_as_people_save_them(tmp_path):
    plain = log_of(
        "bert",
        faults=write_csv(
            tmp_path / "a.csv", [(0, QUERY, (1, 2), 3), (0, QUERY, (1, 2), 4), (1, QUERY, (5, 6), 7)]
        ),
    )
    rows = [
        (90.0, f"bert.{QUERY}.weight", "[5, 6]", "7.0"),
        (17, f" {QUERY}", (np.int64(1), np.int64(2)), "3,4"),
    ]
    other = log_of("bert", faults=write_csv(tmp_path / "b.csv", rows, delimiter=";"))
    assert [(f.get("trial"), f["index"], f["new"]) for f in other] == [
        (f.get("trial"), f["index"], f["new"]) for f in plain[1:]
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((0, QUERY + "x", (1, 2), 3), f'did you mean "{QUERY}"'),
        ((0, QUERY, (1, 32), 3), r"shape \(32, 32\)"),
        ((0, QUERY, (1, -2), 3), "not an index"),
        ((0, QUERY, (1, 2), 32), "from 0 to 31"),
        ((0, QUERY, (1, 2), 1.5), "from 0 to 31"),
    ],
)
def test_a_wrong_csv_row_is_named(row, cause, tmp_path):
    with pytest.raises(unflip.FormatError, match=f"list.csv:2: .*{cause}"):
        log_of("bert", faults=write_csv(tmp_path / "list.csv", [row]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (dict(shape="tile:4"), "rows and columns"),
        (dict(shape="lane:0"), "lane"),
        (dict(kind="zero", bits=30), "replace whole values"),
        (dict(ber=1e-3, rate=1e-3), "in place of"),
        (dict(ber=1e-3, shape="row"), "each bit by itself"),
        (dict(target="cache"), "writes text"),
        (dict(by="step"), "writes text"),
        (dict(log_faults="never.csv"), "only flips in weights"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(unflip.UsageError, match=cause):
        model_of("bert").scan(TEXTS, **options)
