/* Checksums of products, and signatures of rows at rest. docs/protection.md derives the tolerance. */
#include "kernels/vec/table.h"

/* Distinct sizes in [1, 2) with random signs, so that two like errors in a block do not cancel. */
static const float MULTIPLIERS[UF_BLOCK] = {
    -1.5506F, 1.6521F,  1.3047F, -1.4915F, -1.9118F, 1.9463F,  1.6596F,  -1.7135F, 1.8222F,  -1.2722F,
    -1.8633F, -1.1755F, 1.8081F, -1.2897F, 1.3229F,  -1.6953F, 1.7539F,  1.7412F,  1.0816F,  1.4162F,
    -1.1287F, -1.8559F, 1.7927F, -1.9652F, -1.0351F, -1.5878F, 1.5219F,  1.4578F,  1.2269F,  -1.2428F,
    -1.4307F, 1.5103F,  1.8377F, 1.9762F,  -1.6783F, -1.3503F, -1.2541F, 1.7288F,  1.3789F,  -1.8803F,
    -1.8939F, -1.0225F, 1.6186F, -1.3699F, 1.7725F,  1.5399F,  -1.1526F, 1.5745F,  -1.0062F, -1.1008F,
    1.9264F,  1.5974F,  1.3367F, 1.1134F,  1.1648F,  1.4417F,  1.9912F,  -1.0742F, -1.1911F, -1.0534F,
    1.3987F,  1.6308F,  1.4733F, -1.2090F};

/* Distinct and odd, for the same reason: one for each half of each word. */
static const int16_t FACTORS[2 * UF_BLOCK] = {
    29391, 11397, 21547, 21843, 29625, 20569, 14899, 24951, 11405, 24191, 30687, 29931, 28945, 32035, 10491,
    30509, 11941, 30911, 17225, 28341, 30419, 11525, 10647, 21057, 20243, 15747, 28049, 5045,  5011,  29987,
    13251, 19571, 12589, 10441, 26789, 23925, 15377, 18751, 30591, 27791, 15549, 16045, 6735,  11321, 7443,
    11529, 19499, 10541, 15163, 10793, 19911, 24545, 24093, 31635, 4159,  19807, 25493, 15369, 30299, 25171,
    6875,  31445, 25743, 8025,  16827, 29731, 27411, 28677, 10627, 19761, 9945,  18315, 29955, 24931, 14991,
    6939,  30337, 27749, 17067, 19273, 17249, 28455, 6879,  27847, 9301,  9667,  8259,  4999,  9049,  23455,
    19345, 30523, 25587, 8885,  24137, 31179, 23621, 19639, 25633, 15579, 9205,  22075, 22063, 8389,  4797,
    4563,  30289, 27897, 25385, 7463,  21351, 28655, 8659,  18311, 32661, 10479, 31167, 32733, 11011, 5013,
    12349, 11069, 13695, 20519, 11977, 29121, 23313, 14779};

enum { BLOCKS_AT_ONCE = 3 };

static const float LAMBDA = 8, ROUNDING = 0x1p-24F, UNDERFLOW = 1e-30F;

/* The weighted sum of `width` values that lie in vectors `stride` apart. Adds their squares to *squares. */
UF_INLINE float weigh(const float *values, size_t stride, size_t width, uf_vec *squares) {
    uf_vec sum = uf_vset(0), own = uf_vset(0);
    UF_UNROLL
    for (size_t j = 0; j < UF_BLOCK; j += UF_LANES, values += stride) {
        if (j >= width)
            break;
        uf_vec v = uf_vload_first(values, width - j);
        sum = uf_vfma(v, uf_vload(MULTIPLIERS + j), sum);
        own = uf_vfma(v, v, own);
    }
    if (squares)
        *squares = uf_vadd(*squares, own);
    return uf_vsum(sum);
}

void UF_KERNEL(summarize)(const uf_product *p, float *checksums) {
    const size_t size = uf_checksum_size(p->depth);
    for (size_t column = 0; column < p->width; column += UF_BLOCK, checksums += size) {
        const size_t width = p->width - column;
        const float *w = p->panels + column * p->panel_depth;
        uf_vec squares = uf_vset(0);
        uf_vstore(checksums + size - UF_LANES, squares);
        for (size_t k = 0; k < p->depth; k++)
            checksums[k] = weigh(w + k * UF_LANES, p->panel_depth * UF_LANES, width, &squares);
        checksums[size - 2] = p->bias ? weigh(p->bias + column, UF_LANES, width, &squares) : 0;
        /* 7/3 is the multipliers' mean square; the sum over the block adds UF_BLOCK roundings to the depth's.
         */
        float terms = (float)(p->depth + UF_BLOCK);
        checksums[size - 1] = LAMBDA * ROUNDING * sqrtf(terms * (7.0F / 3) * uf_vsum(squares));
    }
}

/* Several blocks of one row at a time, so that their sums overlap in the pipeline. */
UF_INLINE void check_blocks(const uf_product *p, size_t row, size_t column, int blocks,
                            const float *checksums, uf_evidence *evidence) {
    const size_t depth = p->depth, size = uf_checksum_size(depth);
    const float *x = p->x[row] + p->x_first, *y = p->y[row] + p->y_first + column;
    uf_vec sums[BLOCKS_AT_ONCE], squares = uf_vset(0);
    UF_UNROLL
    for (int b = 0; b < blocks; b++)
        sums[b] = squares;
    size_t k = 0;
    for (; k + UF_LANES <= depth; k += UF_LANES) {
        uf_vec input = uf_vload(x + k);
        squares = uf_vfma(input, input, squares);
        UF_UNROLL
        for (int b = 0; b < blocks; b++)
            sums[b] = uf_vfma(input, uf_vload(checksums + b * size + k), sums[b]);
    }
    if (k < depth) {
        uf_vec input = uf_vload_first(x + k, depth - k);
        squares = uf_vfma(input, input, squares);
        UF_UNROLL
        for (int b = 0; b < blocks; b++)
            sums[b] = uf_vfma(input, uf_vload(checksums + b * size + k), sums[b]);
    }
    const float length = sqrtf(uf_vsum(squares) + (p->bias != NULL)); /* the bias is one more input, of 1 */
    UF_UNROLL
    for (int b = 0; b < blocks; b++) {
        const float *end = checksums + (b + 1) * size;
        size_t width = p->width - column - b * UF_BLOCK;
        evidence[b].expected = uf_vsum(sums[b]) + end[-2];
        evidence[b].observed = width >= UF_BLOCK ? weigh(y + b * UF_BLOCK, UF_LANES, UF_BLOCK, NULL)
                                                 : weigh(y + b * UF_BLOCK, UF_LANES, width, NULL);
        evidence[b].tolerance = length * end[-1] + UNDERFLOW;
    }
}

void UF_KERNEL(check)(const uf_product *p, const float *checksums, uf_evidence *evidence) {
    const size_t blocks = UF_CEIL_DIV(p->width, UF_BLOCK), size = uf_checksum_size(p->depth);
    for (size_t row = 0; row < p->rows; row++, evidence += blocks)
        for (size_t b = 0; b < blocks; b += BLOCKS_AT_ONCE) {
            if (blocks - b >= BLOCKS_AT_ONCE)
                check_blocks(p, row, b * UF_BLOCK, BLOCKS_AT_ONCE, checksums + b * size, evidence + b);
            else if (blocks - b == 2)
                check_blocks(p, row, b * UF_BLOCK, 2, checksums + b * size, evidence + b);
            else
                check_blocks(p, row, b * UF_BLOCK, 1, checksums + b * size, evidence + b);
        }
}

UF_INLINE uint32_t signature(const float *x, size_t count) {
    uf_ivec sum = uf_izero();
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += UF_LANES)
        sum = uf_iweigh(sum, uf_vload_first(x + i, count - i), FACTORS + 2 * (i % UF_BLOCK));
    return uf_isum(sum);
}

void UF_KERNEL(sign)(const float *x, size_t count, size_t block, uint32_t *signatures) {
    size_t i = 0;
    for (; block == UF_BLOCK && i + UF_BLOCK <= count; i += UF_BLOCK)
        *signatures++ = signature(x + i, UF_BLOCK);
    for (; i < count; i += block)
        *signatures++ = signature(x + i, UF_MIN(block, count - i));
}
