"""A flip that overflows a LayerNorm's variance erases one token, as it does in deployed engines."""

import os

import numpy as np
import pytest
import tiny
import torch

import unflip
import unflip.torch

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def two_pass_norm(norm, x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + norm.eps).sqrt() * norm.weight + norm.bias


@pytest.mark.parametrize("column", [0, 5, 8, 383])  # PyTorch's own kernel gives NaN in some columns
def test_the_row_becomes_the_bias_and_repair_mends_it(column):
    from sentence_transformers import SentenceTransformer

    text = "The battery drains fast."
    fault = [{"input": 0, "site": "encoder.2.attn.out", "index": [3, column], "bit": 30}]
    reference = SentenceTransformer(MINILM, device="cpu")
    output = reference[0].auto_model.encoder.layer[2].attention.output

    def flip(module, inputs, values):
        assert abs(values[0, 3, column]) < 1
        values.view(torch.int32)[0, 3, column] ^= 1 << 30

    def normalize(norm, inputs, _):
        rows = two_pass_norm(norm, inputs[0])
        assert torch.equal(rows[0, 3], norm.bias)
        return rows

    output.dense.register_forward_hook(flip)
    output.LayerNorm.register_forward_hook(normalize)
    model = unflip.Model(MINILM, progress=False)
    clean, struck = model.encode([text]), model.encode([text], protect="none", faults=fault)
    assert np.abs(struck - reference.encode([text])).max() < 1e-5 < np.abs(struck - clean).max()
    assert np.array_equal(model.encode([text], protect="repair", faults=fault), clean)


def test_an_erased_patch_is_no_nan():
    model = unflip.Model(tiny.folder("vit"), progress=False)
    pictures = [tiny.picture(tiny.scratch() / f"{seed}.png", seed) for seed in range(4)]
    values = model.read_site(pictures[0], "encoder.0.ffn.down")
    small = np.argwhere((np.abs(values) < 1) & (np.abs(values) > 1e-6))[::7].tolist()
    faults = [
        {"input": 0, "trial": trial, "site": "encoder.0.ffn.down", "index": index, "bit": 30}
        for trial, index in enumerate(small)
    ]
    (cell,) = model.eval(pictures[:1], faults=faults)["cells"]
    assert cell["faults"] == len(faults) > 10 and cell["non_finite"] == 0


@pytest.mark.skipif(not os.environ.get("UNFLIP_FULL"), reason="needs UNFLIP_FULL=1")
def test_vit_is_harmed_as_in_pytorch(shared):
    model = unflip.Model("google/vit-base-patch16-224", progress=False)
    images = sorted((shared / "data" / "imagenet-sample").glob("*/*"))[:4]
    faults = model.eval(images, sites="linear", bits=30, trials=25, log_faults=True).faults
    runs = unflip.torch.replay(model, images, faults).runs
    assert len(runs) == 100
    # PyTorch's LayerNorm gives NaN in the first column of each vector, and the two-pass formula in none.
    assert all(run.agrees or (run.unflip.finite and not run.torch.finite) for run in runs)
    assert sum(run.agrees for run in runs) >= 95
