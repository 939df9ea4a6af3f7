"""The hardware and the versions that a table was measured with."""

import os
import platform
import re
from importlib import metadata, util
from pathlib import Path

PACKAGES = "torch transformers sentence-transformers openvino nncf onnxruntime ctranslate2 pytorchfi mrfi"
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


def has_llama_cpp() -> bool:
    return util.find_spec("llama_cpp") is not None


def _llama_features() -> str:
    import llama_cpp

    return " ".join(
        re.findall(r"((?:AVX|AMX|NEON|DOTPROD)\w*) = 1", llama_cpp.llama_print_system_info().decode())
    )


def versions() -> dict[str, str]:
    installed = {
        package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()
    }
    found = {name: installed[name] for name in PACKAGES.split() if name in installed}
    if has_llama_cpp():
        found["llama-cpp-python"] = f"{installed['llama-cpp-python']}, built for {_llama_features()}"
    return found
