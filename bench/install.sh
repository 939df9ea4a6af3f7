#!/bin/sh
# Installs the peers of `python -m bench` in a virtual environment, which it makes if need be.
set -eu
venv=${1:?usage: bench/install.sh VENV}

[ -x "$venv/bin/python" ] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet -r "$(dirname "$0")/requirements.txt"
# These two would pin other versions of what is already there.
"$venv/bin/python" -m pip install --quiet --no-deps mrfi pytorchfi

[ ! -x "$venv/llama.cpp/bin/llama-server" ] || exit 0
for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        exec "$conda" create --yes --quiet --prefix "$(cd "$venv" && pwd)/llama.cpp" \
            --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
    fi
done
echo "llama.cpp is skipped: it needs micromamba, mamba or conda, or a llama-server on the PATH." >&2
