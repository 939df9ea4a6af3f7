#!/bin/sh
# Installs the peers of `python -m bench` in a virtual environment, which it makes if need be.
set -eu
venv=${1:?usage: bench/install.sh VENV}

[ -x "$venv/bin/python" ] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet -r "$(dirname "$0")/requirements.txt"
# These two would pin other versions of what is already there.
"$venv/bin/python" -m pip install --quiet --no-deps mrfi pytorchfi
# pip compiles llama.cpp from this package's source, for this processor.
CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" \
    "$venv/bin/python" -m pip install --quiet --no-binary llama-cpp-python --no-cache-dir llama-cpp-python
