"""unflip.torch.replay on the ResNets and Swin that run from their checkpoints."""

import pytest
import test_vision
import tiny

import unflip as uf
import unflip.torch


@pytest.mark.parametrize("name", ["resnet", "resnext50d_32x4d", "swin"])
@pytest.mark.parametrize("target", ["activations", "weights"])
def test_a_fault_at_every_role_does_the_same_in_pytorch(name, target, tmp_path):
    images = [tiny.picture(tmp_path / "a.png")]
    with uf.Model(test_vision.load(name).name, threads=1) as model:
        drawn = model.scan(images, target=target, bits=22, by="role", trials=4, log_faults=True)
        agreement = unflip.torch.replay(model, images, drawn.faults, judge="values")
    assert len(agreement.runs) > 10 and sum(agreement.skipped.values()) <= 8, agreement.skipped
    assert max(run.torch.distance for run in agreement.runs) > 1e-4
    for run in agreement.runs:
        assert run.torch.distance == pytest.approx(run.unflip.distance, rel=0.01, abs=1e-5), run.faults
