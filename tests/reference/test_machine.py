"""The machine's limits, its compilers, and the state that CUDA shares with the calling program."""

import os
import resource
import shutil
import struct
import subprocess
import sys

import pytest
import tiny
from conftest import BUILD, ROOT, run

STANDIN = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests" / "cuda")}
MIB = 1 << 20


def test_threads_that_cannot_start_are_an_error(unflip):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (8 * MIB, 8 * MIB))
        resource.setrlimit(resource.RLIMIT_AS, (150 * MIB, 150 * MIB))

    line = ["embed", tiny.folder("bert"), "--threads", 32]
    assert "of 32 threads" in unflip(*line, input="a\n", status=1, preexec_fn=limit, timeout=30).stderr


def test_an_unusable_nvcc_leaves_out_the_module(tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text("#!/bin/sh\necho 'Unsupported gpu architecture compute_90' >&2\nexit 1\n")
    nvcc.chmod(0o755)
    line = ["-S", ROOT, "-B", tmp_path / "build", "-G", "Ninja", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"]
    said = run("cmake", line, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stderr
    assert "without the CUDA module" in said and "compute_90" in said
    assert "libunflip_cuda" not in (tmp_path / "build" / "build.ninja").read_text()


def fatbin_entries(module):
    """(kind, compute capability) of each piece of GPU code, where kind 1 is PTX and 2 is an image."""
    start = 0
    while start := module.find(struct.pack("<IHH", 0xBA55ED50, 1, 16), start) + 1:
        at = start + 15
        end = at + struct.unpack_from("<Q", module, at - 8)[0]
        while at < end:
            kind, header, size, capability = struct.unpack_from("<H2xIQ12xI", module, at)
            yield kind, capability
            at += header + size


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_the_module_holds_ptx_that_every_supported_gpu_can_compile():
    module = (BUILD / "lib" / "libunflip_cuda.so").read_bytes()
    assert set(fatbin_entries(module)) == {(1, 80), (2, 80), (2, 90)}


def on_the_standin(program, **settings):
    line = [sys.executable, "-c", program, tiny.folder("bert")]
    done = subprocess.run(line, capture_output=True, text=True, env=STANDIN | settings, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


KEEPS_THE_DEVICE = """
import ctypes, sys, unflip
driver, current = ctypes.CDLL("libunflip_cuda.so"), ctypes.c_void_p()
def show():
    driver.cuCtxGetCurrent(ctypes.byref(current))
    print(current.value)
model = unflip.Model(sys.argv[1], device="cuda:1")
show()
driver.cuCtxSetCurrent(ctypes.c_void_p(1))
model.encode(["a b"])
show()
model.close()
show()
"""


def test_the_callers_device_stays_current():
    assert on_the_standin(KEEPS_THE_DEVICE, STANDIN_DEVICE="1").split() == ["None", "1", "1"]


FORKS = """
import os, sys, unflip
model = unflip.Model(sys.argv[1], device="cuda")
before = model.encode(["a b"])
if not os.fork():
    for call in [lambda: model.encode(["a b"]), lambda: unflip.Model(sys.argv[1], device="cuda")]:
        try:
            call()
        except unflip.Error as error:
            print(error, flush=True)
    model.close()
    os._exit(0)
assert os.wait()[1] == 0
assert (model.encode(["a b"]) == before).all()
"""


def test_cuda_after_a_fork_is_an_error():
    using, loading = on_the_standin(FORKS).splitlines()
    assert "forked" in using and "forked" in loading
