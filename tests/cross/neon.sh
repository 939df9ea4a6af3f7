#!/bin/sh
# Cross-compiles the kernels for 64-bit Arm, and requires under qemu the bits that this machine gives, on a
# processor with dot products and on one without.
set -eu
build=$1
out=$build/neon
mkdir -p "$out"
cc="aarch64-linux-gnu-gcc -std=c11 -O2 -ffp-contract=off -fno-math-errno -Wall -Werror -D_GNU_SOURCE -Iinclude -Isrc -Itests/unit"
kernels="-fno-tree-reassoc -fno-tree-ter -fno-schedule-insns -r"
vec=src/kernels/vec
$cc $kernels -DUF_ISA=neon -DUF_ISA_neon $vec/*.c -o "$out/neon.o"
$cc $kernels -DUF_ISA=neondot -DUF_BASE_ISA=neon -DUF_ISA_neon -DUF_INT8_DOTS -march=armv8.2-a+dotprod \
    $vec/product_int8.c $vec/table.c -o "$out/neondot.o"
$cc $kernels -O0 -DUF_ISA=plain -DUF_ISA_plain $vec/*.c -o "$out/plain.o" # linked, but not run
$cc -static tests/cross/kernel_digests.c tests/unit/support/kernel_cases.c src/kernels/*.c src/base/error.c src/base/words.c \
    src/base/os/linux_cores.c "$out/neon.o" "$out/neondot.o" "$out/plain.o" -lm -o "$out/kernel_digests"
"$build/tests/kernel_digests" >"$out/here.txt"
qemu-aarch64 -cpu cortex-a72 "$out/kernel_digests" neon >"$out/neon.txt"
qemu-aarch64 -cpu cortex-a76 "$out/kernel_digests" neondot >"$out/neondot.txt"
diff "$out/neon.txt" "$out/here.txt"
diff "$out/neondot.txt" "$out/here.txt"
echo "NEON gives the same bits in $(wc -l <"$out/here.txt") cases, with dot products and without"
