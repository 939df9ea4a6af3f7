#!/bin/sh
# Cross-compiles the kernels for 64-bit Arm, and requires under qemu the bits that this machine gives.
set -eu
build=$1
out=$build/neon
mkdir -p "$out"
cc="aarch64-linux-gnu-gcc -std=c11 -O2 -ffp-contract=off -fno-math-errno -Wall -Werror -D_GNU_SOURCE -Iinclude -Isrc -Itests/unit"
for isa in neon plain; do
    $cc -DUF_ISA=$isa -DUF_ISA_$isa -r src/kernels/vec/*.c -o "$out/$isa.o"
done
$cc -static tests/cross/kernel_digests.c tests/unit/support/kernel_cases.c src/kernels/*.c src/base/error.c src/base/words.c \
    "$out/neon.o" "$out/plain.o" -lm -o "$out/kernel_digests"
qemu-aarch64 "$out/kernel_digests" >"$out/arm.txt"
"$build/tests/kernel_digests" >"$out/here.txt"
cmp "$out/arm.txt" "$out/here.txt"
echo "NEON gives the same bits in $(wc -l <"$out/arm.txt") cases"
