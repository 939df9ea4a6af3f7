/* The steps of a tile, each of which adds to a sum in the register where it lies. Left to themselves, GCC and
 * clang reorder steps, and let a result take its operand's register. They then run out of registers, and copy
 * or spill the sums. tests/reference/test_inner_loops.py watches for that. */
#ifndef UF_KERNELS_VEC_STEPS_H
#define UF_KERNELS_VEC_STEPS_H

#include "kernels/vec/narrow.h"

/* In an instruction's text, %0 is the sum, and %1 and %2 are the operands. */
// NOLINTBEGIN(bugprone-macro-parentheses): an instruction's text must be a bare string
#if defined(UF_ISA_avx512) && defined(__AVX512F__) /* and not emulated */
#define UF_ON_REGISTERS(text, sum, a, b) __asm__ volatile(text : "+v"(sum) : "v"(a), "v"(b))
#elif defined(UF_ISA_avx2)
#define UF_ON_REGISTERS(text, sum, a, b)                                                                     \
    do {                                                                                                     \
        __asm__ volatile(text : "+x"((sum).low) : "x"((a).low), "x"((b).low));                               \
        __asm__ volatile(text : "+x"((sum).high) : "x"((a).high), "x"((b).high));                            \
    } while (0)
#elif defined(UF_ISA_neon)
#define UF_ON_REGISTERS(text, sum, a, b)                                                                     \
    UF_UNROLL for (int i = 0; i < 4;                                                                         \
                   i++) __asm__ volatile(text : "+w"((sum).val[i]) : "w"((a).val[i]), "w"((b).val[i]))
#endif
// NOLINTEND(bugprone-macro-parentheses)

#ifdef UF_ISA_neon
#define UF_FMA_TEXT "fmla %0.4s, %1.4s, %2.4s"
#define UF_INT8_DOT_TEXT "sdot %0.4s, %1.16b, %2.16b"
#else
#define UF_FMA_TEXT "vfmadd231ps %2, %1, %0"
#ifdef UF_ISA_avx2
#define UF_INT8_DOT_TEXT "%{vex%} vpdpbusd %2, %1, %0"
#else
#define UF_INT8_DOT_TEXT "vpdpbusd %2, %1, %0"
#endif
#endif

/* The same bits as uf_vstep. */
UF_INLINE uf_vec uf_vstep_in_place(uf_type type, uf_vec x, uf_vec w, uf_vec sum) {
#ifdef UF_ON_REGISTERS
    if (type == UF_INT8) {
#ifdef UF_INT8_DOTS
        UF_ON_REGISTERS(UF_INT8_DOT_TEXT, sum, w, x);
#elif defined(UF_ISA_neon)
        UF_UNROLL
        for (int i = 0; i < 4; i++) {
            int32x4_t low, high;
            __asm__ volatile("smull %1.4s, %3.4h, %4.4h\n"
                             "smull2 %2.4s, %3.8h, %4.8h\n"
                             "addp %1.4s, %1.4s, %2.4s\n"
                             "add %0.4s, %0.4s, %1.4s"
                             : "+w"(sum.val[i]), "=&w"(low), "=&w"(high)
                             : "w"(x.val[i]), "w"(w.val[i]));
        }
#else
        const uf_vec products = uf_vint8_dot(x, w, uf_vset(0));
        UF_ON_REGISTERS("vpaddd %1, %0, %0", sum, products, products);
#endif
#ifdef UF_BF16_DOTS
    } else if (type == UF_BF16) {
        UF_ON_REGISTERS("vdpbf16ps %2, %1, %0", sum, w, x);
#endif
    } else {
        UF_ON_REGISTERS(UF_FMA_TEXT, sum, x, w);
    }
    return sum;
#else
    return uf_vstep(type, x, w, sum);
#endif
}

/* The same address, from which the compiler must load again, and not keep what it loaded last. */
UF_INLINE const float *uf_reload(const float *address) {
    __asm__ volatile("" : "+r"(address));
    return address;
}

#endif
