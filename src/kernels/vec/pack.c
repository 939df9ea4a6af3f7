/* Lays weights, keys and values out in the panels that products read. */
#include <float.h>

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

/* Any other rows are widened first, a piece at a time. */
static void pack_widened(float *panel, const float *const *rows, uf_type type, size_t count, size_t depth) {
    enum { PIECE = 64 };
    float wide[UF_LANES][PIECE];
    const float *from[UF_LANES];
    for (size_t k = 0; k < depth; k += PIECE) {
        for (size_t i = 0; i < count; i++) {
            UF_KERNEL(widen)(wide[i], uf_column_at(rows[i], type, k), type, UF_MIN(PIECE, depth - k));
            from[i] = wide[i];
        }
        pack_words(panel + k * UF_LANES, from, count, UF_MIN(PIECE, depth - k));
    }
}

void UF_KERNEL(pack_rows)(float *panels, const void *const *rows, uf_type type, size_t count, size_t first,
                          size_t depth) {
    for (size_t j = 0; j < count; j += UF_LANES, panels += depth * UF_LANES) {
        const size_t columns = UF_MIN(UF_LANES, count - j);
        const float *from[UF_LANES];
        for (size_t i = 0; i < columns; i++)
            from[i] = uf_column_at(rows[j + i], type, first);
        if (uf_storage_of(type) == UF_F32)
            pack_words(panels, from, columns, depth);
        else if (type == UF_BF16 && first % 2 == 0 && depth % 2 == 0)
            pack_bf16_pairs(panels, from, columns, depth / 2);
        else
            pack_widened(panels, from, type, columns, depth);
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

void UF_KERNEL(pack_f32)(uf_packed to, const float *columns, size_t count, size_t depth, float *spare) {
    pack_weights(UF_F32, to.panel, NULL, columns, count, depth, spare);
}

void UF_KERNEL(pack_bf16)(uf_packed to, const float *columns, size_t count, size_t depth, float *spare) {
    pack_weights(UF_BF16, to.panel, NULL, columns, count, depth, spare);
}

void UF_KERNEL(pack_int8)(uf_packed to, const float *columns, size_t count, size_t depth, float *spare) {
    pack_weights(UF_INT8, to.panel, to.scales, columns, count, depth, spare);
}

/* A group's steps from `first` on, each with its columns side by side, and zeros past the last step. */
static void gather_group(float steps[UF_GROUP][UF_LANES], const float *columns, size_t count, size_t depth,
                         size_t first) {
    const float *from[UF_LANES];
    for (size_t i = 0; i < UF_LANES; i++)
        from[i] = columns + UF_MIN(i, count - 1) * depth + first;
    memset(steps, 0, UF_GROUP * sizeof *steps);
    pack_words(steps[0], from, UF_LANES, UF_MIN(UF_GROUP, depth - first));
}

// NOLINTNEXTLINE(readability-non-const-parameter)
void UF_KERNEL(pack_f16)(uf_packed to, const float *columns, size_t count, size_t depth, float *spare) {
    (void)spare;
    float steps[UF_GROUP][UF_LANES];
    for (size_t k = 0; k < UF_ROUND_UP(depth, 2); k++) {
        if (k % UF_GROUP == 0)
            gather_group(steps, columns, count, depth, k);
        uf_vstore_f16(to.panel + k * UF_LANES / 2, uf_vload(steps[k % UF_GROUP]));
    }
}

/* A nibble is from -8 to 7, and its group's scale within 15 of 0. */
enum { GREATEST_GROUP_SCALE = 15, GREATEST_INT4_BYTE = UF_NIBBLE_OFFSET * GREATEST_GROUP_SCALE };

UF_INLINE uf_vec nibbles_of(const float *step, uf_vec inverse_scale) {
    return uf_vround(
        uf_vclamp(uf_vmul(uf_vload(step), inverse_scale), -UF_NIBBLE_OFFSET, UF_NIBBLE_OFFSET - 1));
}

/* Of the two whole numbers around an eighth of the greatest size, with either sign, the one that leaves the
 * least squared error. */
static uf_vec choose_group_scale(float steps[UF_GROUP][UF_LANES]) {
    uf_vec greatest = uf_vset(0), best = uf_vset(1), least_error = uf_vset(INFINITY);
    for (size_t k = 0; k < UF_GROUP; k++)
        greatest = uf_vmax(uf_vabs(uf_vload(steps[k])), greatest);
    for (int choice = 0; choice < 4; choice++) {
        const uf_vec near =
            uf_vfma(greatest, uf_vset(1.0F / UF_NIBBLE_OFFSET), uf_vset(choice < 2 ? -0.5F : 0.5F));
        const uf_vec scale =
            uf_vmul(uf_vround(uf_vclamp(near, 1, GREATEST_GROUP_SCALE)), uf_vset(choice % 2 ? -1 : 1));
        const uf_vec inverse = uf_vdiv(uf_vset(1), scale);
        uf_vec error = uf_vset(0);
        for (size_t k = 0; k < UF_GROUP; k++) {
            const uf_vec off = uf_vsub(uf_vmul(nibbles_of(steps[k], inverse), scale), uf_vload(steps[k]));
            error = uf_vfma(off, off, error);
        }
        best = uf_vpick_less(error, least_error, scale, best);
        least_error = uf_vmin(error, least_error);
    }
    return best;
}

/* `words`, with a whole number and its offset added at a bit that is empty. */
UF_INLINE uf_vec insert(uf_vec words, uf_vec whole, float offset, size_t bit) {
    return uf_vadd_ints(words, uf_vshift_left(uf_vto_ints(uf_vadd(whole, uf_vset(offset))), (int)bit));
}

void UF_KERNEL(pack_int4)(uf_packed to, const float *columns, size_t count, size_t depth, float *spare) {
    float factors[UF_LANES] = {0}, steps[UF_GROUP][UF_LANES];
    for (size_t i = 0; i < count; i++) {
        memcpy(spare, columns + i * depth, depth * sizeof *spare); /* which has padding to read */
        to.scales[i] = UF_KERNEL(int8_scale)(spare, depth) * (127.0F / GREATEST_INT4_BYTE);
        factors[i] = to.scales[i] >= FLT_MIN ? 1 / to.scales[i] : 0;
    }
    for (size_t group = 0; group * UF_GROUP < depth; group++) {
        gather_group(steps, columns, count, depth, group * UF_GROUP);
        for (size_t k = 0; k < UF_GROUP; k++)
            uf_vstore(steps[k], uf_vmul(uf_vload(steps[k]), uf_vload(factors)));
        const uf_vec scale = choose_group_scale(steps), inverse = uf_vdiv(uf_vset(1), scale);
        float *scales = to.groups + group / 4 * UF_LANES;
        uf_vstore(scales,
                  insert(group % 4 ? uf_vload(scales) : uf_vset(0), scale, UF_WEIGHT_OFFSET, group % 4 * 8));
        for (size_t k = 0; k < UF_GROUP && group * UF_GROUP + k < depth; k += 8, to.panel += UF_LANES) {
            uf_vec words = uf_vset(0);
            for (size_t i = 0; i < 8; i++)
                words = insert(words, nibbles_of(steps[k + i], inverse), UF_NIBBLE_OFFSET,
                               4 * uf_panel_index(UF_INT4, 8, 0, i));
            uf_vstore(to.panel, words);
        }
    }
}
