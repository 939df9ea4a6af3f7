/* One step of a product in each type. A word of weights holds 1, 2 or 4 of a column's values. A processor
 * without instructions for that takes the word in two parts. */
#ifndef UF_KERNELS_VEC_NARROW_H
#define UF_KERNELS_VEC_NARROW_H

#include "kernels/vec/vec.h"

#ifndef UF_NATIVE_DOTS
enum { UF_NARROW_PARTS = 2 };

UF_INLINE uf_vec uf_vbf16_dot(uf_vec x, uf_vec w, uf_vec sum) {
    return uf_vfma(x, w, sum);
}

UF_INLINE void uf_vstore_bf16_operand(float *to, uf_vec x) {
    uf_vstore(to, x);
}

#ifndef UF_PAIRS_SATURATE
UF_INLINE uf_vec uf_vint8_dot(uf_vec x, uf_vec w, uf_vec sum) {
    return uf_vadd_ints(sum, uf_vmultiply_halves(x, w));
}
#endif
#endif

UF_INLINE int uf_parts(uf_type type) {
#ifdef UF_PAIRS_SATURATE
    if (type == UF_INT8)
        return 1;
#endif
    return type == UF_F32 ? 1 : UF_NARROW_PARTS;
}

/* To the nearest, ties to even, in each lane's upper half. */
UF_INLINE uf_vec uf_vround_to_bf16(uf_vec v) {
    const uf_vec odd = uf_vand(uf_vshift_right(v, 16), 1);
    const uf_vec rounded = uf_vadd_ints(v, uf_vadd_ints(odd, uf_vset(uf_float_of(0x7FFF))));
    /* Doubling keeps an infinity, and sets a bit in the upper half of a NaN. */
    return uf_vpick_less(uf_vabs(v), uf_vset(INFINITY), rounded, uf_vadd(v, v));
}

/* Value `index` of each word, as a float. Bytes are stored 128 above their values. */
UF_INLINE uf_vec uf_vweights(uf_type type, uf_vec words, size_t index) {
    if (type == UF_INT8)
        return uf_vsub(uf_vfrom_ints(uf_vand(uf_vshift_right(words, 8 * (int)index), 0xFF)), uf_vset(128));
    return type == UF_F32 ? words : index ? uf_vand(words, 0xFFFF0000) : uf_vshift_left(words, 16);
}

UF_INLINE uf_vec uf_vpart(uf_type type, uf_vec words, int part) {
    if (uf_parts(type) == 1)
        return words;
    return type == UF_BF16 ? uf_vweights(type, words, (size_t)part)
           : part          ? uf_vhigh_bytes(words)
                           : uf_vand(words, 0x00FF00FF);
}

UF_INLINE uf_vec uf_vstep(uf_type type, uf_vec x, uf_vec w, uf_vec sum) {
    return type == UF_F32    ? uf_vfma(x, w, sum)
           : type == UF_BF16 ? uf_vbf16_dot(x, w, sum)
                             : uf_vint8_dot(x, w, sum);
}

#endif
