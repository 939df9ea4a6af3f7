/* Flips bits of registers that hold a known pattern, and requires that the program itself then reads that bit
 * changed, and no other. It runs on this machine, and under qemu for AArch64. */
#include <stdio.h>
#include <string.h>

#include "stress/flipper.h"

enum { MOST_BYTES = 32 * 64 };

/* Each loads the registers from `bytes`, waits until *done is set, and stores them back. */
typedef void holder(uint8_t *bytes, const volatile bool *done);

// clang-format off
#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EACH(numbers, line) ".irp n," numbers "\n" line "\n.endr\n"
#define HOLDER(name, numbers, load, store, ...) \
    __attribute__((noinline)) static void name(uint8_t *bytes, const volatile bool *done) { \
        __asm__ volatile(EACH(numbers, load) WAIT EACH(numbers, store) \
                         : : "r"(bytes), "r"(done) : "memory", "cc", __VA_ARGS__); \
    }

#ifdef __x86_64__
#define WAIT "1: cmpb $0, (%1)\n je 1b\n"
/* A caller expects nothing to last in the vector registers. */
HOLDER(hold_xmm, LOW, "movups \\n*16(%0), %%xmm\\n", "movups %%xmm\\n, \\n*16(%0)", "xmm0")
HOLDER(hold_ymm, LOW, "vmovups \\n*32(%0), %%ymm\\n", "vmovups %%ymm\\n, \\n*32(%0)", "xmm0")
HOLDER(hold_zmm, ALL, "vmovups \\n*64(%0), %%zmm\\n", "vmovups %%zmm\\n, \\n*64(%0)", "xmm0")
HOLDER(hold_general, "8,9,10,11,12,13,14,15", "mov \\n*8-64(%0), %%r\\n", "mov %%r\\n, \\n*8-64(%0)",
       "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15")
#else
#define WAIT "1: ldrb w9, [%1]\n cbz w9, 1b\n"
HOLDER(hold_neon, ALL, "ldr q\\n, [%0, \\n*16]", "str q\\n, [%0, \\n*16]",
       "x9", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15")
HOLDER(hold_general, "0,1,2,3,4,5,6,7", "ldr x\\n, [%0, \\n*8]", "str x\\n, [%0, \\n*8]",
       "x9", "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7")
#endif
// clang-format on

static bool flip_is_seen(holder *hold, uf_bit_home home, const char *isa, size_t byte) {
    static char signal_stack[UF_SIGNAL_STACK_BYTES];
    uint8_t held[MOST_BYTES], expected[MOST_BYTES];
    for (size_t i = 0; i < MOST_BYTES; i++)
        held[i] = expected[i] = (uint8_t)(37 * i + 11);
    uf_flip_record record = {0};
    uf_flipper flipper = {.flip = {.home = home, .byte = byte, .bit = (int)(byte % 8), .seconds = 5e-4},
                          .vectors = uf_vector_registers_of(isa),
                          .record = &record,
                          .signal_stack = signal_stack};
    expected[byte] ^= (uint8_t)(1 << flipper.flip.bit);
    if (!uf_flipper_arm(&flipper))
        return false;
    hold(held, &record.made);
    uf_flipper_disarm(&flipper);
    timer_delete(flipper.timer);
    return record.landed && !memcmp(held, expected, sizeof held);
}

static int count_failures(holder *hold, uf_bit_home home, const char *isa) {
    enum { GENERAL_BYTES_HELD = 64 };
    const uf_vector_registers vectors = uf_vector_registers_of(isa);
    const size_t bytes = home == UF_IN_GENERAL_REGISTER ? GENERAL_BYTES_HELD : vectors.count * vectors.bytes;
    int failures = 0, flips = 0;
    hold((uint8_t[MOST_BYTES]){0}, &(bool){true}); /* so that an emulator has translated it */
    for (size_t byte = 0; byte < bytes; byte += home == UF_IN_GENERAL_REGISTER ? 3 : 15, flips++)
        failures += !flip_is_seen(hold, home, isa, byte);
    printf("%s, %s registers: %d of %d flips were seen\n", isa,
           home == UF_IN_GENERAL_REGISTER ? "general" : "vector", flips - failures, flips);
    return failures;
}

int main(void) {
    int failures = count_failures(hold_general, UF_IN_GENERAL_REGISTER, "plain");
#ifdef __x86_64__
    failures += count_failures(hold_xmm, UF_IN_VECTOR_REGISTER, "plain");
    if (__builtin_cpu_supports("avx2"))
        failures += count_failures(hold_ymm, UF_IN_VECTOR_REGISTER, "avx2");
    if (__builtin_cpu_supports("avx512f"))
        failures += count_failures(hold_zmm, UF_IN_VECTOR_REGISTER, "avx512");
#else
    failures += count_failures(hold_neon, UF_IN_VECTOR_REGISTER, "neon");
#endif
    return failures != 0;
}
