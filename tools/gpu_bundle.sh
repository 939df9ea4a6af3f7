#!/bin/sh
# Packs what checks a GPU, with its libraries: gpu_bundle.sh BUILD
# The driver, glibc and GCC's run-time libraries, which PyTorch needs too, are left out.
set -eu
build=$1 bundle=$1/gpu-check
rm -rf "$bundle"
mkdir -p "$bundle/lib" "$bundle/bench"
cp "$build/unflip" "$build/tests/test_cuda" "$build"/lib/libunflip_cuda*.so "$bundle/lib"
strip --strip-unneeded "$bundle"/lib/*
cp bench/__init__.py bench/gpu.py bench/seeded.py "$bundle/bench"
ldd "$bundle"/lib/* | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so/ { print $3 }' | sort -u |
    xargs cp -L -t "$bundle/lib"

# PyTorch keeps its own libraries, so only our programs are shown these.
for program in unflip test_cuda; do
    printf '#!/bin/sh\nlib=$(dirname "$0")/lib\nLD_LIBRARY_PATH=$lib:${LD_LIBRARY_PATH:-$lib} exec "$lib/%s" "$@"\n' \
        $program >"$bundle/$program"
done
cat >"$bundle/run" <<'END'
#!/bin/sh
# The parity tests, then the benchmark, which needs a python3 with NumPy and PyTorch.
set -eu
cd "$(dirname "$0")"
UNFLIP_CASES=${UNFLIP_CASES:-20} ./test_cuda
python3 -m bench.gpu ./unflip "$@"
END
chmod +x "$bundle/run" "$bundle/unflip" "$bundle/test_cuda"
# The programs share most of their code, and so do the modules: a large window stores it once.
tar -C "$build" --sort=name -cf - gpu-check | xz --x86 --lzma2=preset=6,dict=48MiB >"$bundle.tar.xz"
echo "On a machine with a GPU, unpack $bundle.tar.xz ($(du -k "$bundle.tar.xz" | cut -f1) KiB) and run gpu-check/run"
