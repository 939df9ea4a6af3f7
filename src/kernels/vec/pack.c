/* Lays weights, keys and values out in the panels that products read. */
#include "kernels/vec/table.h"

/* A panel whose column j is rows[j], as far as `words`. Columns past `count` repeat the last. */
static void pack_words(float *panel, const float *const *rows, size_t count, size_t words) {
    const float *from[UF_LANES];
    for (size_t i = 0; i < UF_LANES; i++)
        from[i] = rows[UF_MIN(i, count - 1)];
    size_t k = 0;
    for (; k + 4 <= words; k += 4) {
        uf_vec steps[4];
        uf_vgather4(from, k, steps);
        UF_UNROLL
        for (int c = 0; c < 4; c++, panel += UF_LANES)
            uf_vstore(panel, steps[c]);
    }
    for (; k < words; k++)
        for (size_t i = 0; i < UF_LANES; i++)
            *panel++ = from[i][k];
}

/* Pairs of bf16 are moved as words into the panel's far half, and then parted. */
static void pack_bf16_pairs(float *panel, const float *const *rows, size_t count, size_t words) {
    const float *pairs = panel + words * UF_LANES;
    pack_words(panel + words * UF_LANES, rows, count, words);
    for (size_t k = 0; k < words; k++, panel += 2 * UF_LANES) {
        const uf_vec both = uf_vload(pairs + k * UF_LANES);
        uf_vstore(panel, uf_vweights(UF_BF16, both, 0));
        uf_vstore(panel + UF_LANES, uf_vweights(UF_BF16, both, 1));
    }
}

void UF_KERNEL(pack_rows)(float *panels, const void *const *rows, uf_type type, size_t count, size_t first,
                          size_t depth) {
    for (size_t j = 0; j < count; j += UF_LANES, panels += depth * UF_LANES) {
        const size_t columns = UF_MIN(UF_LANES, count - j);
        const float *from[UF_LANES];
        for (size_t i = 0; i < columns; i++)
            from[i] = uf_column_at(rows[j + i], type, first);
        if (type == UF_F32)
            pack_words(panels, from, columns, depth);
        else if (type == UF_BF16 && first % 2 == 0 && depth % 2 == 0)
            pack_bf16_pairs(panels, from, columns, depth / 2);
        else
            for (size_t i = 0; i < depth * UF_LANES; i++)
                panels[i] =
                    uf_read_value(rows[j + UF_MIN(i % UF_LANES, columns - 1)], type, first + i / UF_LANES);
    }
}

UF_INLINE void pack_steps(uf_type type, float *panels, const void *const *rows, size_t count, size_t first,
                          size_t width) {
    for (size_t k = 0; k < count; k++)
        for (size_t j = 0; j < width; j += UF_LANES)
            uf_vstore(panels + j * count + k * UF_LANES, uf_vload_stored(rows[k], type, first + j));
}

void UF_KERNEL(pack_columns)(float *panels, const void *const *rows, uf_type type, size_t count, size_t first,
                             size_t width) {
    UF_FOR_TYPE(type, pack_steps, panels, rows, count, first, width);
}

/* Writes one column of weights as words of a narrow type, with zeros after the last. */
static void narrow_column(uf_type type, float *words, float *scale, const float *column, size_t depth,
                          float *spare) {
    if (type == UF_INT8) {
        *scale = UF_KERNEL(int8_scale)(column, depth);
        UF_KERNEL(quantize)(spare, column, depth, *scale);
    }
    words[(depth - 1) / uf_per_word(type)] = 0;
    UF_KERNEL(narrow)(words, type == UF_INT8 ? spare : column, type, depth);
    for (size_t k = 0; type == UF_INT8 && k < UF_ROUND_UP(depth, 4); k++)
        ((uint8_t *)words)[k] ^= UF_WEIGHT_OFFSET;
}

static void pack_weights(uf_type type, float *panel, float *scales, const float *columns, size_t count,
                         size_t depth, float *spare) {
    const float *words[UF_LANES];
    for (size_t i = 0; i < count; i++) {
        float *narrowed = spare + (i + 1) * uf_padded(depth);
        words[i] = type == UF_F32 ? columns + i * depth : narrowed;
        if (type != UF_F32)
            narrow_column(type, narrowed, type == UF_INT8 ? scales + i : NULL, columns + i * depth, depth,
                          spare);
    }
    if (count)
        pack_words(panel, words, count, UF_CEIL_DIV(depth, uf_per_word(type)));
}

void UF_KERNEL(pack_f32)(float *panel, float *scales, const float *columns, size_t count, size_t depth,
                         float *spare) {
    pack_weights(UF_F32, panel, scales, columns, count, depth, spare);
}

void UF_KERNEL(pack_bf16)(float *panel, float *scales, const float *columns, size_t count, size_t depth,
                          float *spare) {
    pack_weights(UF_BF16, panel, scales, columns, count, depth, spare);
}

void UF_KERNEL(pack_int8)(float *panel, float *scales, const float *columns, size_t count, size_t depth,
                          float *spare) {
    pack_weights(UF_INT8, panel, scales, columns, count, depth, spare);
}
