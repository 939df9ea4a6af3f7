/* Checksums of products of floats. docs/protection.md derives the tolerance. */
#include "kernels/checksum.h"
#include "kernels/vec/table.h"

enum { ROWS_AT_ONCE = 2, BLOCKS_AT_ONCE = 2 };

UF_VECTOR static const float MULTIPLIERS[UF_MAX_BLOCK] = {UF_CHECKSUM_MULTIPLIERS};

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

/* Input k's weights in a block of narrow columns, as floats. */
UF_VECTOR static void widen_step(const uf_product *p, size_t column, size_t width, size_t k, float *row) {
    for (size_t j = 0; j < width; j += UF_LANES) {
        const float *line = p->panels + (column + j) * p->panel_depth + k / 2 * UF_LANES;
        uf_vstore(row + j, p->type == UF_F16 ? uf_vload_part(UF_F16, line, (int)(k % 2))
                                             : uf_vweights(UF_BF16, uf_vload(line), k % 2));
    }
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
            widen_step(p, column, width, k, row);
            checksums[k] = weigh(row, UF_LANES, width, &squares);
        }
        checksums[size - 2] = p->bias ? weigh(p->bias + column, UF_LANES, width, &squares) : 0;
        checksums[size - 1] = uf_checksum_tolerance(p->depth, uf_vsum(squares));
    }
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
        const float squares = uf_vsum(sums[r][t.blocks]);
        const float length = sqrtf(squares + (p->bias != NULL)); /* a bias is an input of 1 */
        UF_UNROLL
        for (int b = 0; b < t.blocks; b++) {
            const size_t column = (t.block + b) * p->block;
            const float *end = checksums + (b + 1) * size, *y = p->y[t.row + r] + p->y_first + column;
            uf_evidence *found = &evidence[(t.row + r) * stride + t.block + b];
            found->expected = uf_vsum(sums[r][b]) + end[-2];
            found->observed = weigh(y, UF_LANES, UF_MIN(p->block, p->width - column), NULL);
            found->tolerance = length * end[-1] + UF_CHECKSUM_UNDERFLOW;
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
    if (p->type == UF_F32)
        examine_product(UF_F32, p, checksums, evidence);
    else if (p->type == UF_BF16)
        examine_product(UF_BF16, p, checksums, evidence);
    else
        examine_product(UF_F16, p, checksums, evidence);
}
