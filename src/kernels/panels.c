#include "kernels/product.h"

void uf_panel_place(uf_type type, size_t depth, size_t index, size_t *column, size_t *step) {
    const size_t per_word = uf_per_word(type), word = index / per_word,
                 panel = UF_LANES * UF_CEIL_DIV(depth, per_word);
    *column = word / panel * UF_LANES + word % UF_LANES;
    *step = word % panel / UF_LANES * per_word + index % per_word;
}

void uf_panel_unpack(uf_type type, const float *panels, size_t depth, size_t column, size_t first,
                     size_t count, float *steps) {
    const float *words = panels + uf_panel_index(type, depth, column, 0) / uf_per_word(type);
    const uint32_t offset = type == UF_INT8 ? UF_WEIGHT_OFFSET : 0;
    for (size_t step = first; step < first + count; step++) {
        const uint32_t bits =
            uf_read_bits(words + (step >> uf_word_shift(type)) * UF_LANES, type, step & (uf_per_word(type) - 1));
        *steps++ = uf_stored_value(type, bits ^ offset);
    }
}
