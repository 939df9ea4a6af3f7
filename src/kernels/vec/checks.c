/* Checksums of products, and signatures of rows at rest. docs/protection.md derives the tolerance. */
#include "kernels/checksum.h"
#include "kernels/vec/table.h"

enum { ROWS_AT_ONCE = 2, BLOCKS_AT_ONCE = 2, PERIOD = 64 };

UF_VECTOR static const float MULTIPLIERS[UF_MAX_BLOCK] = {UF_CHECKSUM_MULTIPLIERS};

/* Distinct and odd, for the same reason: one for each half of each word. */
UF_VECTOR static const int16_t FACTORS[2 * PERIOD] = {
    29391, 11397, 21547, 21843, 29625, 20569, 14899, 24951, 11405, 24191, 30687, 29931, 28945, 32035, 10491,
    30509, 11941, 30911, 17225, 28341, 30419, 11525, 10647, 21057, 20243, 15747, 28049, 5045,  5011,  29987,
    13251, 19571, 12589, 10441, 26789, 23925, 15377, 18751, 30591, 27791, 15549, 16045, 6735,  11321, 7443,
    11529, 19499, 10541, 15163, 10793, 19911, 24545, 24093, 31635, 4159,  19807, 25493, 15369, 30299, 25171,
    6875,  31445, 25743, 8025,  16827, 29731, 27411, 28677, 10627, 19761, 9945,  18315, 29955, 24931, 14991,
    6939,  30337, 27749, 17067, 19273, 17249, 28455, 6879,  27847, 9301,  9667,  8259,  4999,  9049,  23455,
    19345, 30523, 25587, 8885,  24137, 31179, 23621, 19639, 25633, 15579, 9205,  22075, 22063, 8389,  4797,
    4563,  30289, 27897, 25385, 7463,  21351, 28655, 8659,  18311, 32661, 10479, 31167, 32733, 11011, 5013,
    12349, 11069, 13695, 20519, 11977, 29121, 23313, 14779};

/* The weighted sum of `width` values that lie in vectors `stride` apart. Adds their squares to *squares. */
UF_INLINE float weigh(const float *values, size_t stride, size_t width, uf_vec *squares) {
    uf_vec sums[2] = {uf_vset(0), uf_vset(0)}, own = uf_vset(0);
    size_t j = 0;
    for (; j + 2 * UF_LANES <= width; j += 2 * UF_LANES, values += 2 * stride) {
        const uf_vec a = uf_vload(values), b = uf_vload(values + stride);
        sums[0] = uf_vfma(a, uf_vload(MULTIPLIERS + j), sums[0]);
        sums[1] = uf_vfma(b, uf_vload(MULTIPLIERS + j + UF_LANES), sums[1]);
        own = uf_vadd(own, uf_vfma(a, a, uf_vmul(b, b)));
    }
    for (; j < width; j += UF_LANES, values += stride) {
        const uf_vec a = uf_vload_first(values, width - j);
        sums[0] = uf_vfma(a, uf_vload(MULTIPLIERS + j), sums[0]);
        own = uf_vfma(a, a, own);
    }
    if (squares)
        *squares = uf_vadd(*squares, own);
    return uf_vsum(uf_vadd(sums[0], sums[1]));
}

/* Step k of the narrow panel that starts at `column`, as floats before any scale. */
UF_INLINE uf_vec load_step(const uf_product *p, size_t column, size_t k) {
    if (uf_is_integer(p->type))
        return uf_vweights(UF_INT8, uf_vload_bytes(p, column, k / 4), k % 4);
    const float *line = p->panels + column * p->panel_depth + k / 2 * UF_LANES;
    return p->type == UF_F16 ? uf_vload_part(UF_F16, line, (int)(k % 2))
                             : uf_vweights(UF_BF16, uf_vload(line), k % 2);
}

/* Input k's weights in a block of narrow columns, as floats. Returns their sum before any scaling. */
UF_VECTOR static float widen_step(const uf_product *p, size_t column, size_t width, size_t k, float *row) {
    uf_vec sum = uf_vset(0);
    for (size_t j = 0; j < width; j += UF_LANES) {
        const uf_vec w = uf_vfirst(load_step(p, column + j, k), width - j, 0);
        uf_vstore(row + j, uf_is_integer(p->type) ? uf_vmul(w, uf_vload(p->w_scales + column + j)) : w);
        sum = uf_vadd(sum, w);
    }
    return uf_vsum(sum);
}

UF_VECTOR void UF_KERNEL(summarize)(const uf_product *p, float *checksums) {
    const size_t size = uf_checksum_size(p->depth, p->type);
    for (size_t column = 0; column < p->width; column += p->block, checksums += size) {
        const size_t width = UF_MIN(p->block, p->width - column);
        const float *w = p->panels + column * p->panel_depth;
        uf_vec squares = uf_vset(0);
        for (size_t k = p->depth / UF_LANES * UF_LANES; k < size; k += UF_LANES)
            uf_vstore(checksums + k, squares);
        for (size_t k = 0; p->type == UF_F32 && k < p->depth; k++)
            checksums[k] = weigh(w + k * UF_LANES, p->panel_depth * UF_LANES, width, &squares);
        for (size_t k = 0; p->type != UF_F32 && k < p->depth; k++) {
            float row[UF_MAX_BLOCK];
            const float total = widen_step(p, column, width, k, row);
            checksums[k] = weigh(row, UF_LANES, width, &squares);
            if (uf_is_integer(p->type)) /* 192 bytes sum to 16 bits */
                checksums[uf_padded(p->depth) + k] = uf_float_of((uint16_t)(int32_t)total);
        }
        for (size_t i = 0; p->precise && i < UF_PRECISE_STEPS; i++)
            checksums[uf_precise_step(p->precise_steps, i, p->depth)] +=
                weigh(p->precise + column * UF_PRECISE_STEPS + i * UF_LANES, UF_PRECISE_STEPS * UF_LANES,
                      width, &squares);
        checksums[size - 2] = p->bias ? weigh(p->bias + column, UF_LANES, width, &squares) : 0;
        checksums[size - 1] = uf_checksum_tolerance(p->depth, uf_vsum(squares));
    }
}

/* Integers need no tolerance. The checksums of floats then cover the scales and the bias. */
UF_INLINE bool total_is_exact(const uf_product *p, size_t row, size_t block, const float *checksums) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments;
    const float *sums = checksums + uf_padded(p->depth);
    uf_vec total = uf_vset(0);
    for (size_t s = 0; s < segments; s++, sums += depth) {
        const void *x = uf_column_at(p->x[row * segments + s], UF_INT8, p->x_first);
        for (size_t k = 0; k < depth; k += UF_LANES) {
            const uf_vec ints = uf_vfirst(uf_vload_int8(uf_column_at(x, UF_INT8, k)), depth - k, 0);
            total = uf_vadd_ints(total, uf_vmultiply_halves(ints, uf_vload(sums + k)));
        }
    }
    uint32_t expected = uf_isum(uf_ifold(total));
    uf_outlier outlier;
    for (size_t i = 0; uf_read_outlier(p, row, i, &outlier); i++)
        expected += (uint32_t)(outlier.high * UF_OUTLIER_UNIT) *
                    (uint32_t)(int16_t)uf_bits_of(checksums[uf_padded(p->depth) + outlier.step]);
    return expected == p->totals[row][block];
}

/* What its scale and its outliers make of the squares of a row's bytes. */
UF_INLINE float scale_squares(const uf_product *p, size_t row, float squares) {
    const float scale = *(const float *)p->x_scales[row];
    uf_outlier outlier;
    for (size_t i = 0; uf_read_outlier(p, row, i, &outlier); i++)
        squares += (float)(outlier.high * outlier.high) * (UF_OUTLIER_UNIT * UF_OUTLIER_UNIT);
    return scale * scale * squares;
}

UF_INLINE void add_terms(uf_vec *sums, int blocks, uf_vec input, const float *checksums, size_t size) {
    UF_UNROLL
    for (int b = 0; b < blocks; b++)
        sums[b] = uf_vfma(input, uf_vload(checksums + b * size), sums[b]);
    sums[blocks] = uf_vfma(input, input, sums[blocks]);
}

/* The rows and blocks that are checked together. `type`, `rows` and `blocks` are constants once inlined. */
typedef struct {
    uf_type type;
    size_t row, block;
    int rows, blocks;
} check_tile;

/* Like a product's tile, but each lane sums over its own inputs, and one more sum takes their squares. */
UF_INLINE void sum_inputs(const uf_product *p, check_tile t, const float *checksums,
                          uf_vec sums[ROWS_AT_ONCE][BLOCKS_AT_ONCE + 1]) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments,
                 size = uf_checksum_size(p->depth, t.type);
    for (size_t s = 0; s < segments; s++, checksums += depth) {
        const void *x[ROWS_AT_ONCE];
        UF_UNROLL
        for (int r = 0; r < t.rows; r++)
            x[r] = uf_column_at(p->x[(t.row + r) * segments + s], t.type, p->x_first);
        size_t k = 0;
        for (; k + UF_LANES <= depth; k += UF_LANES) {
            UF_UNROLL
            for (int r = 0; r < t.rows; r++)
                add_terms(sums[r], t.blocks, uf_vload_stored(x[r], t.type, k), checksums + k, size);
        }
        UF_UNROLL
        for (int r = 0; r < t.rows; r++)
            if (k < depth)
                add_terms(sums[r], t.blocks, uf_vfirst(uf_vload_stored(x[r], t.type, k), depth - k, 0),
                          checksums + k, size);
    }
}

UF_INLINE void examine_tile(const uf_product *p, check_tile t, const float *checksums,
                            uf_evidence *evidence) {
    const size_t size = uf_checksum_size(p->depth, t.type), stride = UF_CEIL_DIV(p->width, p->block);
    uf_vec sums[ROWS_AT_ONCE][BLOCKS_AT_ONCE + 1];
    checksums += t.block * size;
    UF_UNROLL
    for (int r = 0; r < t.rows; r++)
        sums[r][0] = sums[r][1] = sums[r][2] = uf_vset(0);
    sum_inputs(p, t, checksums, sums);
    UF_UNROLL
    for (int r = 0; r < t.rows; r++) {
        const float stored_squares = uf_vsum(sums[r][t.blocks]);
        const float squares =
            t.type == UF_INT8 ? scale_squares(p, t.row + r, stored_squares) : stored_squares;
        const float length = sqrtf(squares + (p->bias != NULL)); /* a bias is an input of 1 */
        UF_UNROLL
        for (int b = 0; b < t.blocks; b++) {
            const size_t column = (t.block + b) * p->block;
            const float *end = checksums + (b + 1) * size, *y = p->y[t.row + r] + p->y_first + column;
            uf_evidence *found = &evidence[(t.row + r) * stride + t.block + b];
            const float dot = uf_vsum(sums[r][b]);
            found->expected =
                (t.type == UF_INT8 ? uf_finish_dot(p, t.row + r, dot, end - size) : dot) + end[-2];
            found->observed = weigh(y, UF_LANES, UF_MIN(p->block, p->width - column), NULL);
            found->tolerance = length * end[-1] + UF_CHECKSUM_UNDERFLOW;
            if (t.type == UF_INT8 && p->totals && !total_is_exact(p, t.row + r, t.block + b, end - size))
                found->tolerance = NAN;
        }
    }
}

UF_INLINE void examine_rows(uf_type type, const uf_product *p, size_t row, int rows, const float *checksums,
                            uf_evidence *evidence) {
    for (size_t b = 0; b * p->block < p->width; b += BLOCKS_AT_ONCE) {
        const check_tile pair = {type, row, b, rows, BLOCKS_AT_ONCE}, last = {type, row, b, rows, 1};
        if ((b + 1) * p->block < p->width)
            examine_tile(p, pair, checksums, evidence);
        else
            examine_tile(p, last, checksums, evidence);
    }
}

UF_INLINE void examine_product(uf_type type, const uf_product *p, const float *checksums,
                               uf_evidence *evidence) {
    size_t row = 0;
    for (; row + ROWS_AT_ONCE <= p->rows; row += ROWS_AT_ONCE)
        examine_rows(type, p, row, ROWS_AT_ONCE, checksums, evidence);
    if (row < p->rows)
        examine_rows(type, p, row, 1, checksums, evidence);
}

UF_VECTOR void UF_KERNEL(check)(const uf_product *p, const float *checksums, uf_evidence *evidence) {
    UF_FOR_TYPE(p->type, examine_product, p, checksums, evidence);
}

/* Here a wide type stands for floats that are yet to be rounded to it. */
UF_INLINE uf_vec load_signed(uf_type type, const void *row, size_t column) {
    return uf_is_wide(type) ? uf_vrounded(uf_format_of(type), uf_vload((const float *)row + column))
                            : uf_vload_stored(row, type, column);
}

/* A narrow row is signed as the floats that it stands for. The factors come round again after a period, so
 * the sum is tripled there, to tell the periods apart. */
UF_INLINE uint32_t signature(uf_type type, const void *row, size_t first, size_t count) {
    uf_ivec sum = uf_izero();
    for (; count >= PERIOD; count -= PERIOD, first += PERIOD) {
        uf_ivec halves[2] = {uf_izero(), uf_izero()};
        UF_UNROLL
        for (size_t i = 0; i < PERIOD; i += UF_LANES)
            halves[i / UF_LANES % 2] =
                uf_iweigh(halves[i / UF_LANES % 2], load_signed(type, row, first + i), FACTORS + 2 * i);
        sum = uf_iadd(uf_iadd(sum, sum), uf_iadd(sum, uf_iadd(halves[0], halves[1])));
    }
    if (count)
        sum = uf_iadd(uf_iadd(sum, sum), sum);
    for (size_t i = 0; i < count; i += UF_LANES)
        sum = uf_iweigh(sum, uf_vfirst(load_signed(type, row, first + i), count - i, 0), FACTORS + 2 * i);
    return uf_isum(sum);
}

UF_INLINE void sign_rows(uf_type type, const void *const *rows, size_t count, size_t width, size_t block,
                         uint32_t *signatures) {
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < width; i += block)
            *signatures++ = signature(type, rows[r], i, UF_MIN(block, width - i));
}

UF_VECTOR void UF_KERNEL(sign)(const void *const *rows, uf_type type, size_t count, size_t width,
                               size_t block, uint32_t *signatures) {
    UF_FOR_TYPE(type, sign_rows, rows, count, width, block, signatures);
}

UF_VECTOR void UF_KERNEL(sign_for)(const void *const *rows, uf_type type, size_t count, size_t width,
                                   size_t block, uint32_t *signatures) {
    if (uf_format_of(type) == UF_BF16)
        sign_rows(UF_WIDE_BF16, rows, count, width, block, signatures);
    else if (uf_format_of(type) == UF_F16)
        sign_rows(UF_WIDE_F16, rows, count, width, block, signatures);
    else
        UF_KERNEL(sign)(rows, UF_F32, count, width, block, signatures);
}

UF_INLINE uint32_t total_of_rows(uf_type type, const void *const *rows, size_t count, size_t first,
                                 size_t width) {
    uf_vec sum = uf_vset(0);
    for (size_t r = 0; r < count; r++) {
        size_t i = 0;
        for (; i + UF_LANES <= width; i += UF_LANES)
            sum = uf_vadd_ints(sum, uf_vload_stored(rows[r], type, first + i));
        if (i < width)
            sum = uf_vadd_ints(sum, uf_vfirst(uf_vload_stored(rows[r], type, first + i), width - i, 0));
    }
    return uf_isum(uf_ifold(sum));
}

UF_VECTOR uint32_t UF_KERNEL(total)(const void *const *rows, uf_type type, size_t count, size_t first,
                                    size_t width) {
    return UF_FOR_TYPE(type, total_of_rows, rows, count, first, width);
}
