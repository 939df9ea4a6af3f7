#include "kernels/product.h"

void uf_panel_place(uf_type type, size_t depth, size_t index, size_t *column, size_t *step) {
    const size_t per_word = uf_per_word(type), words = UF_CEIL_DIV(depth, per_word);
    const size_t line = index / (UF_LANES * per_word), at = index % (UF_LANES * per_word);
    const size_t part = type == UF_F16 ? at / UF_LANES : at % per_word;
    *column = line / words * UF_LANES + (type == UF_F16 ? at % UF_LANES : at / per_word);
    *step = line % words * per_word + (type == UF_INT4 ? part % 2 * 4 + part / 2 : part);
}

/* The byte that the kernels make of an int4 weight. They multiply two at once, so where a fault has made the
 * group's scale too great, the first runs over into the second. */
static float widened_nibble(const uf_product *p, size_t column, size_t step) {
    const size_t group = uf_panel_index(UF_INT8, UF_CEIL_DIV(p->depth, UF_GROUP), column, step / UF_GROUP);
    const uint32_t scale = uf_read_bits(p->groups, UF_INT8, group) - UF_WEIGHT_OFFSET;
    uint32_t pair = 0;
    for (size_t i = 0; i < 2; i++) {
        const size_t index = uf_panel_index(UF_INT4, p->depth, column, step / 2 * 2 + i);
        pair += ((uf_read_bits(p->panels, UF_INT4, index) - UF_NIBBLE_OFFSET) * scale + UF_WEIGHT_OFFSET)
                << 8 * i;
    }
    return (float)(pair >> step % 2 * 8 & 0xFF) - UF_WEIGHT_OFFSET;
}

/* The type is a constant where this is inlined. */
static inline void read_steps(uf_type type, const uf_product *p, size_t column, size_t first, size_t count,
                              float *steps) {
    for (size_t i = 0; i < count; i++) {
        const size_t index = uf_panel_index(type, p->depth, column, first + i);
        steps[i] = uf_stored_value(type, uf_read_bits(p->panels, type, index) ^ uf_weight_offset(type));
    }
}

void uf_panel_unpack(const uf_product *p, size_t column, size_t first, size_t count, float *steps) {
    switch (p->type) {
    case UF_BF16: read_steps(UF_BF16, p, column, first, count, steps); break;
    case UF_F16: read_steps(UF_F16, p, column, first, count, steps); break;
    case UF_INT8: read_steps(UF_INT8, p, column, first, count, steps); break;
    case UF_INT4:
        for (size_t i = 0; i < count; i++)
            steps[i] = widened_nibble(p, column, first + i);
        break;
    default: read_steps(UF_F32, p, column, first, count, steps); break;
    }
    for (size_t i = 0; p->w_scales && i < count; i++)
        steps[i] *= p->w_scales[column];
    for (size_t i = 0; p->precise && i < UF_PRECISE_STEPS; i++) {
        const size_t at = uf_precise_step(p->precise_steps, i, p->depth) - first;
        if (at < count)
            steps[at] += p->precise[uf_panel_index(UF_F32, UF_PRECISE_STEPS, column, i)];
    }
}
