"""--device cuda through the command, on the stand-in for a GPU. tests/unit/test_cuda.c has the rest."""

import json
import os
import shutil
import sys

import pytest
import test_sliding
import tiny
from conftest import BUILD, ROOT, run
from PIL import Image

STANDIN = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests" / "cuda")}
MODULE = BUILD / "lib" / "libunflip_cuda.so"
COMMANDS = {
    "vit": "classify",
    "vit-odd": "embed",
    "mpnet": "embed",
    "distilbert-classifier": "classify",
    "stella": "embed",
    "marian-odd": "translate",
    "t5-gated": "translate",
    "llama": "generate",
    # These have ops or kinds of attention that run on the host.
    "mistral": "generate",
    "qwen3": "generate",
    "modernbert": "embed",
    "deit": "classify",
    "dinov2": "classify",
    "detr": "classify",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_architecture_meets_faults_as_on_the_cpu(unflip, name, tmp_path):
    command = COMMANDS[name]
    line = [command, tiny.folder(name), "--json", "--bits", "24-30", "--count", 2]
    line += [tiny.picture(tmp_path / "in.png")] if tiny.takes_images(name) else []
    if name == "detr":  # its graph is built for one shape of image
        Image.open(line[-1]).resize((53, 40)).save(line[-1])
    line += ["--max-new-tokens", 4] if command in ("translate", "generate") else []
    for protect in ("none", "repair"):
        found = []
        for device in ("cpu", "cuda"):
            log = tmp_path / f"{protect}-{device}.jsonl"
            options = ["--protect", protect, "--device", device, "--log-faults", log]
            done = unflip(*line, *options, input=tiny.lines(tiny.TEXTS[:2]), env=STANDIN)
            found.append((done.stdout, sorted(log.read_text().splitlines())))
        assert found[0] == found[1] and found[0][1]


@pytest.mark.parametrize("name", test_sliding.OPS)
def test_each_convolution_and_pool_gives_the_cpus_bits(drive, tmp_path, name):
    test_sliding.write(test_sliding.OPS[name], tmp_path)
    line = ["sliding", tmp_path, tiny.picture(tmp_path / "a.png"), "f32"]
    cpu, cuda = (drive(*line, encoding=None, env=STANDIN | {"DEVICE": d}).stdout for d in ("cpu", "cuda"))
    assert cpu and cpu == cuda


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="there is a GPU")
def test_without_a_gpu_it_says_why(unflip, tmp_path):
    line = ["embed", tiny.folder("bert"), "--device", "cuda"]
    if shutil.which("nvcc"):
        assert "no usable NVIDIA GPU: " in unflip(*line, input="a\n", status=1).stderr
    alone = shutil.copy(BUILD / "unflip", tmp_path)
    assert "built only where nvcc" in run(alone, line, 1, input="a\n").stderr
    assert "int8 needs the CPU" in unflip(*line, "--dtype", "int8", status=1, env=STANDIN).stderr
    assert "cuda:N" in unflip(*line[:-1], "cuda:x", status=2).stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_the_module_holds_code_for_both_architectures():
    code = MODULE.read_bytes()
    assert b"-arch sm_80" in code and b"-arch sm_90" in code


def test_a_store_names_the_device(unflip, tmp_path):
    (tmp_path / "texts.txt").write_text("a b\n")
    line = ["eval", tiny.folder("bert"), "--data", "texts.txt", "--device", "cuda", "-o", "run.db", "--json"]
    assert json.loads(unflip(*line, cwd=tmp_path, env=STANDIN).stdout)["clean"] == 100
    assert b'"isa": "cuda"' in (tmp_path / "run.db").read_bytes().replace(b'":"', b'": "')


def test_the_benchmark_agrees_with_pytorch():
    line = ["-m", "bench.gpu", BUILD / "unflip", "--models", "tiny", "--batch", 4, "--torch-device", "cpu"]
    printed = run(sys.executable, line, cwd=ROOT, env=STANDIN).stdout
    assert "fp32 equals the CPU's" in printed and "exact campaign" in printed
