"""The narrow types against PyTorch after `half()` and `bfloat16()`, and against llama.cpp's rule for Q4_0."""

import json
import math
import sys

import numpy as np
import pytest
import tiny
import torch
from conftest import ROOT

import unflip as uf

sys.path.insert(0, str(ROOT))
from bench.seeded import Shape, write_bert  # noqa: E402

TORCH = {"f16": torch.float16, "bf16": torch.bfloat16}
TEXT = tiny.TEXTS[2]
NEW_TYPES = ["f16", "f16-pure", "bf16-pure", "int4"]
ALL_TYPES = ["f32", "bf16", "int8", *NEW_TYPES]


def input_for(name):
    return tiny.picture(tiny.scratch() / "types.png") if tiny.takes_images(name) else TEXT


def last_values(model, given, site=None, **options):
    steps = dict(max_new_tokens=1) if "write" in model.info.can else {}
    return model.read_site(given, site or model.sites()[-1].name, **steps, **options)


def pytorch(name, dtype, given):
    model, processor = tiny.load(name)
    inputs = {
        k: v.to(dtype) if v.is_floating_point() else v for k, v in tiny.prepare(processor, given).items()
    }
    logits = model.to(dtype)(**inputs).logits
    return logits.reshape(-1, logits.shape[-1])[-1].float().numpy()


@pytest.mark.parametrize("dtype", ["f16", "f16-pure", "bf16-pure"])
@pytest.mark.parametrize("name", ["roberta-classifier", "llama", "vit"])
def test_results_are_as_near_pytorchs_as_its_own_rounding(name, dtype):
    given = input_for(name)
    exact, rounded = (
        pytorch(name, kind, given) for kind in (torch.float32, TORCH[dtype.removesuffix("-pure")])
    )
    with uf.Model(tiny.folder(name), dtype=dtype, threads=1) as model:
        values = last_values(model, given)
        assert model.info.dtype == dtype
    got = values.reshape(-1, values.shape[-1])[-1]
    rounding = torch.finfo(TORCH[dtype.removesuffix("-pure")]).eps * np.abs(exact).max()
    assert np.abs(got - exact).max() > 0 and np.abs(got - rounded).max() <= 4 * max(
        np.abs(rounded - exact).max(), rounding
    )


@pytest.mark.parametrize("kind", TORCH)
@pytest.mark.parametrize("name", ["bert", "llama", "vit"])
def test_a_pure_type_rounds_every_site(unflip, name, kind):
    listed = json.loads(unflip("sites", tiny.folder(name), "--dtype", f"{kind}-pure", "--json").stdout)[
        "sites"
    ]
    assert {site["type"] for site in listed} == {kind}
    with uf.Model(tiny.folder(name), dtype=f"{kind}-pure", threads=1) as model:
        for site in [s["name"] for s in listed if s["layer"] in (None, 0)][:16]:
            values = torch.from_numpy(np.nan_to_num(last_values(model, input_for(name), site)))
            assert torch.equal(values, values.to(TORCH[kind]).float()), site


@pytest.mark.parametrize("dtype", ["f16", "f16-pure"])
def test_f16_overflows_to_infinity_as_in_pytorch(dtype, tmp_path):
    folder = tiny.copy("bert", tmp_path)
    model, tokenizer = tiny.load(folder)
    up = model.encoder.layer[0].intermediate.dense
    seen = []
    up.register_forward_hook(lambda module, inputs, result: seen.append(result[0].float().numpy()))
    model(**tiny.prepare(tokenizer, TEXT))
    up.weight *= 6e4 / up.weight.abs().max()
    model.save_pretrained(folder)
    model.half()(**tiny.prepare(tokenizer, TEXT))
    with uf.Model(folder, dtype=dtype, protect="none", threads=1) as ours:
        got, want = ours.read_site(TEXT, "encoder.0.ffn.up"), seen[-1]
    clear = np.isinf(want) == np.isinf(got)  # a sum at the very edge may round either way
    assert np.isinf(want).mean() > 0.05 and clear.mean() > 0.995
    assert np.array_equal(got[np.isinf(want) & clear], want[np.isinf(want) & clear])


@pytest.mark.parametrize("kind", TORCH)
@pytest.mark.parametrize("site", ["encoder.0.ffn.up", "encoder.0.ffn.up.bias"])
def test_a_struck_weight_is_pytorchs(kind, site):
    model, tokenizer = tiny.load("bert")
    up = model.to(TORCH[kind]).encoder.layer[0].intermediate.dense
    tensor, index = (up.bias, [3]) if site.endswith("bias") else (up.weight, [3, 5])
    tensor.view(torch.int16)[tuple(index)] ^= 1 << 14
    seen = []
    up.register_forward_hook(lambda module, inputs, result: seen.append(result[0, :, 3].float().numpy()))
    model(**tiny.prepare(tokenizer, TEXT))
    fault = [
        {"target": "weights", "site": site, "index": index if len(index) == 2 else [0, *index], "bit": 14}
    ]
    with uf.Model(tiny.folder("bert"), dtype=f"{kind}-pure", protect="none", threads=1) as ours:
        got = ours.read_site(TEXT, "encoder.0.ffn.up", faults=fault)[:, 3]
    assert np.abs(seen[0]).max() > 100 and np.allclose(got, seen[0], atol=0.05 * np.abs(seen[0]).max())


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*zip(["bert", "llama", "vit", "llama"], NEW_TYPES, strict=True), ("llama", "int8"), ("vit", "int4")],
)
def test_every_protection_runs_clean_and_repair_leaves_no_silent_harm(name, dtype):
    data = (
        [tiny.picture(tiny.scratch() / f"types{i}.png", i) for i in range(4)]
        if tiny.takes_images(name)
        else tiny.TEXTS[:4]
    )
    options = dict(max_new_tokens=3) if name == "llama" else {}
    with uf.Model(tiny.folder(name), dtype=dtype, threads=1, progress=False) as model:
        protections = ["none", "finite", "twice", "clamp", "drop", "range", "repair"]
        for target in "activations", "weights":
            results = model.scan(
                data, target=target, count=3, trials=12, protect=protections, calibrate=data, **options
            )
            cells = {cell["protect"]: cell for cell in results["cells"]}
            assert cells["repair"]["outcomes"]["corrected"] > 0 == cells["repair"]["outcomes"]["silent"]


@pytest.mark.parametrize(("part", "bit"), [("", 3), (".scale", 30), (".group_scale", 2), (".precise", 30)])
def test_each_part_of_int4_weights_is_struck_and_repaired(part, bit):
    fault = [{"target": "weights", "site": f"encoder.0.ffn.up{part}", "index": [0, 0], "bit": bit}]
    with uf.Model(tiny.folder("bert"), dtype="int4", threads=1, progress=False) as model:
        clean = model.encode([TEXT])
        assert not np.array_equal(model.encode([TEXT], protect="none", faults=fault), clean)
        assert np.array_equal(model.encode([TEXT], protect="repair", faults=fault), clean)


def round_to_q4_0(model):
    """ggml's quantize_row_q4_0_ref: of 32 weights, the greatest in size becomes -8 under an f16 scale."""
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and name != "lm_head":
            groups = layer.weight.numpy().reshape(-1, 32)
            scale = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1) / -8
            inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)
            groups[:] = (np.minimum(15, np.floor(groups * inverse + 8.5)) - 8) * scale.astype(np.float16)


def perplexity(model, tokenizer, texts):
    ids = [tokenizer(text, return_tensors="pt").input_ids for text in texts]
    losses = [model(row, labels=row).loss.item() * (row.numel() - 1) for row in ids if row.numel() > 1]
    return math.exp(sum(losses) / sum(row.numel() - 1 for row in ids))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=tiny.full) for name in (tiny.SMOLLM, "HuggingFaceTB/SmolLM2-135M")]
)
def test_a_language_model_keeps_its_perplexity(unflip, shared, name, tmp_path):
    texts = (shared / "data/newstest-en-fr/source.en").read_text().splitlines()[:100]
    (tmp_path / "texts.txt").write_text("\n".join(texts))

    def ours(dtype):
        line = "eval", name, "--task", "perplexity", "--data", tmp_path / "texts.txt", "--dtype", dtype
        return float(unflip(*line, "--tolerance", 0.1).stdout.split()[-1])

    model, tokenizer = tiny.load(name)
    assert ours("int8") < 1.02 * perplexity(model, tokenizer, texts)
    round_to_q4_0(model)
    q4_0, int4 = perplexity(model, tokenizer, texts), ours("int4")
    print(f"{name}: Q4_0 {q4_0:.2f}, int4 {int4:.2f}")
    assert int4 < q4_0


def test_int4_embeds_no_worse_than_q4_0():
    model, tokenizer = tiny.load(tiny.MINILM)
    texts = ["A cosmic ray flipped one bit, and nobody noticed.", "The battery drains fast.", *tiny.TEXTS[:3]]

    def embed():
        means = [model(**tiny.prepare(tokenizer, text)).last_hidden_state[0].mean(0) for text in texts]
        return torch.nn.functional.normalize(torch.stack(means)).numpy()

    exact = embed()
    round_to_q4_0(model)
    with uf.Model(tiny.MINILM, dtype="int4", threads=1, progress=False) as ours:
        assert np.square(ours.encode(texts) - exact).sum() <= np.square(embed() - exact).sum()


@pytest.mark.parametrize("dtype", ["f16-pure", "int8", "int4"])
def test_skipping_and_threads_change_no_result(dtype):
    faults = dict(target="activations,weights", count=2, trials=6, protect="none,repair", max_new_tokens=3)
    cells = []
    for threads, no_skip in (1, False), (2, True):
        with uf.Model(tiny.folder("llama"), dtype=dtype, threads=threads, progress=False) as model:
            results = model.scan(tiny.TEXTS[:4], no_skip=no_skip, **faults)
            cells.append([(cell["outcomes"], cell["faults"]) for cell in results["cells"]])
    assert cells[0] == cells[1]


def test_scores_of_many_bf16_keys_are_their_products_and_are_repaired(tmp_path):
    """From 48 keys on, a processor with dot products of bf16 uses those."""
    words = [f"w{i}" for i in range(70)]
    write_bert(tmp_path, Shape(layers=1, width=32, heads=2, inner=48), words)
    text, model = " ".join(words), uf.Model(tmp_path, dtype="bf16")
    sites = {site.role: site.name for site in model.sites()}
    q, k, scores = (model.read_site(text, sites[f"attn.{role}"]) for role in ("q", "k", "scores"))
    expected = np.einsum("qhd,khd->hqk", *(x.astype(np.float64).reshape(72, 2, 16) for x in (q, k)))
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    model.encode(text)
    assert model.counts.alarms == 0
    runs = model.scan([text], sites="attn.scores", bits=30, trials=20, by="none", protect="repair")
    assert runs["cells"][0]["outcomes"]["corrected"] == 20


@pytest.mark.parametrize("dtype", ALL_TYPES)
@pytest.mark.parametrize("name", tiny.MODELS)
def test_repair_raises_no_false_alarm(name, dtype):
    with uf.Model(tiny.folder(name), dtype=dtype, threads=1) as model:
        last_values(model, input_for(name))
        assert model.counts.alarms == 0


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_checksums_of_many_keys_raise_no_false_alarm_and_find_faults(dtype, tmp_path):
    """From 48 keys on, attention's products have checksums, which hold only before rounding."""
    words = [f"w{i}" for i in range(70)]
    write_bert(tmp_path, Shape(layers=1, width=32, heads=2, inner=48), words)
    text, model = " ".join(words), uf.Model(tmp_path, dtype=dtype)
    model.encode(text)
    assert model.counts.alarms == 0
    runs = model.scan([text], sites="attn.scores", bits="exponent", trials=20, by="none", protect="repair")
    assert runs["cells"][0]["outcomes"]["corrected"] == 20
