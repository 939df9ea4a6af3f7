"""The hardware and the versions that a table was measured with."""

import os
import platform
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

PACKAGES = "torch transformers sentence-transformers openvino onnxruntime ctranslate2 pytorchfi mrfi"
FEATURES = "avx2 avx_vnni avx512f avx512_vnni avx512_bf16 amx_bf16 amx_int8 asimd bf16 i8mm"


def _cpuinfo(key: str) -> str:
    found = re.search(rf"^(?:{key})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def features() -> list[str]:
    return [feature for feature in FEATURES.split() if feature in _cpuinfo("flags|Features").split()]


def has_bf16() -> bool:
    return any(feature.endswith("bf16") for feature in features())


def hardware() -> str:
    name = _cpuinfo("model name") or platform.machine()
    return f"{name}, {len(os.sched_getaffinity(0))} processors ({', '.join(features())})"


def llama_server() -> str | None:
    """One on the PATH, which may be built for this processor, or else the one from install.sh."""
    return shutil.which("llama-server") or shutil.which("llama-server", path=f"{sys.prefix}/llama.cpp/bin")


def _llama_version(server: str, scratch: Path) -> str:
    """With the instruction sets that it was built for, which it logs before it misses its model."""
    logs = [
        subprocess.run([server, *args], capture_output=True, text=True).stderr
        for args in (["--version"], ["-m", os.devnull, "--host", str(scratch / "llama.sock")])
    ]
    version = re.search("version: (.*)", logs[0])
    sets = re.findall(r"((?:SSE|AVX|AMX|NEON)\w*) = 1", logs[1])
    held_back = "avx2" in features() and "AVX2" not in sets
    warning = " (**not for this processor's AVX2, so its figures understate it**)" if held_back else ""
    return f"{version[1] if version else '?'}, built for {' '.join(sets) or '?'}{warning}"


def versions(scratch: Path) -> dict[str, str]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    found = {name: installed[name] for name in PACKAGES.split() if name in installed}
    server = llama_server()
    return found | {"llama.cpp": _llama_version(server, scratch) if server else "not installed"}
