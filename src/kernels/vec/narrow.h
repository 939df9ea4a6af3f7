/* One step of a product in each type. A word of weights holds 1, 2, 4 or 8 of a column's values. A processor
 * without instructions for that takes the word in two parts. */
#ifndef UF_KERNELS_VEC_NARROW_H
#define UF_KERNELS_VEC_NARROW_H

#include "kernels/vec/vec.h"

#ifdef UF_BF16_DOTS
enum { UF_BF16_PARTS = 1 };
#else
enum { UF_BF16_PARTS = 2 };

UF_INLINE uf_vec uf_vbf16_dot(uf_vec x, uf_vec w, uf_vec sum) {
    return uf_vfma(x, w, sum);
}

UF_INLINE void uf_vstore_bf16_operand(float *to, uf_vec x) {
    uf_vstore(to, x);
}
#endif

#if defined(UF_INT8_DOTS) || defined(UF_PAIRS_SATURATE)
enum { UF_INT8_PARTS = 1 };
#else
enum { UF_INT8_PARTS = 2 };

UF_INLINE uf_vec uf_vint8_dot(uf_vec x, uf_vec w, uf_vec sum) {
    return uf_vadd_ints(sum, uf_vmultiply_halves(x, w));
}
#endif

UF_INLINE int uf_parts(uf_type type) {
    return type == UF_F32    ? 1
           : type == UF_F16  ? 2
           : type == UF_BF16 ? (int)UF_BF16_PARTS
                             : (int)UF_INT8_PARTS;
}

UF_INLINE uf_vec uf_vset_bits(uint32_t bits) {
    return uf_vset(uf_float_of(bits));
}

/* To the nearest whole number, ties to even, of a value under 2^22. */
UF_INLINE uf_vec uf_vround(uf_vec v) {
    return uf_vsub(uf_vadd(v, uf_vset(0x1.8p23F)), uf_vset(0x1.8p23F));
}

/* A NaN becomes `low`. */
UF_INLINE uf_vec uf_vclamp(uf_vec v, float low, float high) {
    return uf_vmin(uf_vmax(v, uf_vset(low)), uf_vset(high));
}

#ifndef UF_ROUNDS_TO_BF16
/* To the nearest, ties to even, in each lane's upper half. */
UF_INLINE uf_vec uf_vround_to_bf16(uf_vec v) {
    const uf_vec odd = uf_vand(uf_vshift_right(v, 16), 1);
    const uf_vec rounded = uf_vadd_ints(v, uf_vadd_ints(odd, uf_vset(uf_float_of(0x7FFF))));
    /* Doubling keeps an infinity, and sets a bit in the upper half of a NaN. */
    return uf_vpick_less(uf_vabs(v), uf_vset(INFINITY), rounded, uf_vadd(v, v));
}
#endif

/* The floats that storing these in bf16 or f16 would leave. */
UF_INLINE uf_vec uf_vrounded(uf_type format, uf_vec v) {
    return format == UF_BF16 ? uf_vand(uf_vround_to_bf16(v), 0xFFFF0000) : uf_vround_to_f16(v);
}

/* Value `index` of each word, as a float. Bytes are stored 128 above their values. */
UF_INLINE uf_vec uf_vweights(uf_type type, uf_vec words, size_t index) {
    if (type == UF_INT8)
        return uf_vsub(uf_vfrom_ints(uf_vand(uf_vshift_right(words, 8 * (int)index), 0xFF)), uf_vset(128));
    return type == UF_F32 ? words : index ? uf_vand(words, 0xFFFF0000) : uf_vshift_left(words, 16);
}

UF_INLINE uf_vec uf_vpart(uf_type type, uf_vec words, int part) {
#ifdef UF_SIGNED_DOTS
    if (type == UF_INT8)
        return uf_vsigned_bytes(words);
#endif
    if (uf_parts(type) == 1)
        return words;
    return type == UF_BF16 ? uf_vweights(type, words, (size_t)part)
           : part          ? uf_vhigh_bytes(words)
                           : uf_vand(words, 0x00FF00FF);
}

/* What a step multiplies, from one line of a panel. */
UF_INLINE uf_vec uf_vload_part(uf_type type, const float *line, int part) {
    return type == UF_F16 ? uf_vload_f16(line + part * UF_LANES / 2) : uf_vpart(type, uf_vload(line), part);
}

UF_INLINE uf_vec uf_vstep(uf_type type, uf_vec x, uf_vec w, uf_vec sum) {
    return type == UF_INT8   ? uf_vint8_dot(x, w, sum)
           : type == UF_BF16 ? uf_vbf16_dot(x, w, sum)
                             : uf_vfma(x, w, sum);
}

#ifndef UF_ISA_cuda
/* What turns a group's nibbles into int8's bytes, two at a time: (nibble - 8) scale + 128. */
typedef struct {
    uf_vec scale, shift;
} uf_widening;

UF_INLINE uf_widening uf_group_widening(const float *panel_of_groups, size_t group) {
    const uf_vec words = uf_vload(panel_of_groups + group / 4 * UF_LANES);
    const uf_vec byte = uf_vand(uf_vshift_right(words, (int)(group % 4 * 8)), 0xFF);
    const uf_vec scale =
        uf_vscale_halves(uf_vadd_ints(byte, uf_vshift_left(byte, 16)), uf_vset_bits(0x00010001),
                         uf_vset_bits(0xFF80FF80)); /* less its offset */
    return (uf_widening){
        scale, uf_vscale_halves(scale, uf_vset_bits(0xF7F8F7F8) /* -0x0808 */, uf_vset_bits(0x80808080))};
}

/* The first or the last four steps of a line of int4, as a line of int8. */
UF_INLINE uf_vec uf_vwiden_nibbles(uf_vec words, bool last, uf_widening by) {
    return uf_vscale_halves(uf_vand(last ? uf_vshift_right(words, 4) : words, 0x0F0F0F0F), by.scale,
                            by.shift);
}

/* Line `word` of the int8 panel that starts at `column`, or that an int4 panel there stands for. */
UF_INLINE uf_vec uf_vload_bytes(const uf_product *p, size_t column, size_t word) {
    const float *panel = p->panels + column * p->panel_depth;
    if (p->type == UF_INT8)
        return uf_vload(panel + word * UF_LANES);
    return uf_vwiden_nibbles(
        uf_vload(panel + word / 2 * UF_LANES), word % 2,
        uf_group_widening(p->groups + column * uf_group_words(p->depth), word / (UF_GROUP / 4)));
}
#else /* the GPU refuses int4 */
#define uf_vload_bytes(p, column, word) uf_vload((p)->panels + (column) * (p)->panel_depth + (word)*UF_LANES)
#endif

#endif
