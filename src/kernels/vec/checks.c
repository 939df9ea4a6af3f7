/* Checksums of products, and signatures of rows at rest. docs/protection.md derives the tolerance. */
#include "kernels/vec/table.h"

enum { ROWS_AT_ONCE = 2, BLOCKS_AT_ONCE = 2, PERIOD = 64 };

/* Distinct sizes in [1, 2) with random signs, so that two like errors in a block do not cancel. */
UF_VECTOR static const float MULTIPLIERS[UF_MAX_BLOCK] = {
    -1.3217F, -1.0637F, -1.1959F, 1.3088F,  -1.5806F, -1.6025F, -1.2318F, -1.4917F, 1.3479F,  1.8034F,
    1.0378F,  1.5129F,  -1.1168F, 1.8825F,  1.4036F,  -1.6390F, -1.0429F, -1.9399F, 1.4989F,  1.1387F,
    -1.2934F, -1.0336F, -1.6277F, 1.1076F,  -1.6478F, -1.2980F, -1.9871F, 1.9203F,  -1.7524F, -1.9544F,
    -1.3728F, 1.1263F,  1.9729F,  1.4511F,  1.7584F,  1.3817F,  -1.6651F, 1.6545F,  -1.4468F, -1.5278F,
    1.1578F,  1.8000F,  -1.5504F, -1.6161F, 1.4775F,  -1.8315F, 1.1701F,  1.7111F,  -1.8563F, 1.3673F,
    -1.5612F, -1.0847F, -1.7683F, -1.0809F, -1.2261F, 1.1800F,  -1.8270F, -1.0075F, 1.9779F,  1.6995F,
    -1.6957F, 1.1472F,  1.2792F,  1.7167F,  -1.7941F, 1.2429F,  1.8453F,  -1.4245F, -1.7849F, -1.4825F,
    -1.6807F, -1.7482F, 1.9509F,  -1.8192F, -1.4718F, -1.0907F, 1.5701F,  -1.2853F, 1.7741F,  -1.5650F,
    1.5333F,  -1.9936F, 1.1915F,  1.4662F,  1.3304F,  1.7630F,  1.2575F,  1.3995F,  -1.7422F, 1.1016F,
    -1.8881F, 1.9660F,  1.6071F,  1.1526F,  -1.4192F, -1.5025F, 1.1991F,  -1.0117F, 1.8165F,  1.0272F,
    1.8531F,  -1.9967F, -1.7800F, -1.5557F, 1.5442F,  1.7888F,  -1.7222F, -1.6209F, 1.5197F,  -1.5927F,
    -1.1638F, 1.1329F,  -1.4338F, 1.9242F,  -1.8108F, 1.3154F,  1.0549F,  -1.8920F, 1.2199F,  -1.6913F,
    -1.1233F, -1.9446F, -1.8679F, 1.2062F,  -1.5866F, -1.6418F, -1.9074F, 1.7310F,  1.4311F,  1.4409F,
    1.4860F,  1.3505F,  -1.0021F, 1.8719F,  -1.3571F, 1.2103F,  1.2471F,  1.6125F,  -1.0585F, -1.3931F,
    -1.8774F, 1.3788F,  -1.8401F, 1.5084F,  1.1122F,  1.0756F,  1.2174F,  -1.8615F, -1.3398F, -1.0966F,
    -1.9133F, 1.1740F,  -1.0697F, -1.9342F, -1.5395F, -1.1835F, 1.2642F,  -1.4558F, -1.3039F, -1.2878F,
    -1.9822F, 1.9023F,  -1.5221F, -1.7278F, 1.6581F,  1.5742F,  -1.1436F, -1.9596F, 1.3254F,  -1.6326F,
    -1.6850F, 1.2513F,  -1.7355F, 1.6757F,  -1.9303F, -1.0178F, -1.0509F, 1.3347F,  -1.0247F, -1.4605F,
    -1.3604F, -1.2378F, -1.8999F, 1.6706F,  1.5953F,  1.3894F,  1.2741F,  -1.7061F, -1.4076F, 1.8356F,
    1.4148F,  1.2694F};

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

static const float LAMBDA = 8, ROUNDING = 0x1p-24F, UNDERFLOW = 1e-30F;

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

/* Input k's weights in a block of narrow columns, as floats. Returns their sum before any scaling. */
UF_VECTOR static float widen(const uf_product *p, size_t column, size_t width, size_t k, float *row) {
    const float *words = p->panels + column * p->panel_depth + k / uf_per_word(p->type) * UF_LANES;
    uf_vec sum = uf_vset(0);
    for (size_t j = 0; j < width; j += UF_LANES) {
        const uf_vec w =
            uf_vfirst(uf_vweights(p->type, uf_vload(words + j * p->panel_depth), k % uf_per_word(p->type)),
                      width - j, 0);
        uf_vstore(row + j, p->type == UF_INT8 ? uf_vmul(w, uf_vload(p->w_scales + column + j)) : w);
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
            const float total = widen(p, column, width, k, row);
            checksums[k] = weigh(row, UF_LANES, width, &squares);
            if (p->type == UF_INT8) /* 192 bytes sum to 16 bits */
                checksums[uf_padded(p->depth) + k] = uf_float_of((uint16_t)(int32_t)total);
        }
        checksums[size - 2] = p->bias ? weigh(p->bias + column, UF_LANES, width, &squares) : 0;
        /* 7/3 is the multipliers' mean square. */
        const float terms = (float)(p->depth + UF_BLOCK_ROUNDINGS);
        checksums[size - 1] = LAMBDA * ROUNDING * sqrtf(terms * (7.0F / 3) * uf_vsum(squares));
    }
}

/* Integers need no tolerance. The checksums of floats then cover the scales and the bias. */
UF_VECTOR static bool total_is_exact(const uf_product *p, size_t row, size_t block, const float *checksums) {
    const float *x = p->x[row] + p->x_first, *sums = checksums + uf_padded(p->depth);
    uf_vec total = uf_vset(0);
    for (size_t k = 0; k < p->depth; k += UF_LANES)
        total = uf_vadd_ints(
            total, uf_vmultiply_halves(uf_vto_ints(uf_vload_first(x + k, p->depth - k)), uf_vload(sums + k)));
    return uf_isum(uf_ifold(total)) == uf_bits_of(p->y[row][p->totals_at + block]);
}

UF_INLINE void add_terms(uf_vec *sums, int blocks, uf_vec input, const float *checksums, size_t size) {
    UF_UNROLL
    for (int b = 0; b < blocks; b++)
        sums[b] = uf_vfma(input, uf_vload(checksums + b * size), sums[b]);
    sums[blocks] = uf_vfma(input, input, sums[blocks]);
}

/* Like a product's tile, but each lane sums over its own inputs, and one more sum takes their squares. `rows`
 * and `blocks` are constants. */
UF_INLINE void check_tile(const uf_product *p, size_t row, int rows, size_t first, int blocks,
                          const float *checksums, uf_evidence *evidence) {
    const size_t depth = p->depth, size = uf_checksum_size(depth, p->type),
                 stride = UF_CEIL_DIV(p->width, p->block);
    const float *x[ROWS_AT_ONCE];
    uf_vec sums[ROWS_AT_ONCE][BLOCKS_AT_ONCE + 1];
    checksums += first * size;
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        x[r] = p->x[row + r] + p->x_first;
        sums[r][0] = sums[r][1] = sums[r][2] = uf_vset(0);
    }
    size_t k = 0;
    for (; k + UF_LANES <= depth; k += UF_LANES) {
        UF_UNROLL
        for (int r = 0; r < rows; r++)
            add_terms(sums[r], blocks, uf_vload(x[r] + k), checksums + k, size);
    }
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        if (k < depth)
            add_terms(sums[r], blocks, uf_vload_first(x[r] + k, depth - k), checksums + k, size);
        const float scale = p->type == UF_INT8 ? *p->x_scales[row + r] : 1;
        const float length =
            sqrtf(scale * scale * uf_vsum(sums[r][blocks]) + (p->bias != NULL)); /* a bias is an input of 1 */
        UF_UNROLL
        for (int b = 0; b < blocks; b++) {
            const size_t column = (first + b) * p->block;
            const float *end = checksums + (b + 1) * size, *y = p->y[row + r] + p->y_first + column;
            evidence[(row + r) * stride + first + b] = (uf_evidence){
                scale * uf_vsum(sums[r][b]) + end[-2],
                weigh(y, UF_LANES, UF_MIN(p->block, p->width - column), NULL), length * end[-1] + UNDERFLOW};
            if (p->totals_at && !total_is_exact(p, row + r, first + b, end - size))
                evidence[(row + r) * stride + first + b].tolerance = NAN;
        }
    }
}

UF_INLINE void check_rows(const uf_product *p, size_t row, int rows, const float *checksums,
                          uf_evidence *evidence) {
    for (size_t b = 0; b * p->block < p->width; b += BLOCKS_AT_ONCE) {
        if ((b + 1) * p->block < p->width)
            check_tile(p, row, rows, b, BLOCKS_AT_ONCE, checksums, evidence);
        else
            check_tile(p, row, rows, b, 1, checksums, evidence);
    }
}

UF_VECTOR void UF_KERNEL(check)(const uf_product *p, const float *checksums, uf_evidence *evidence) {
    size_t row = 0;
    for (; row + ROWS_AT_ONCE <= p->rows; row += ROWS_AT_ONCE)
        check_rows(p, row, ROWS_AT_ONCE, checksums, evidence);
    if (row < p->rows)
        check_rows(p, row, 1, checksums, evidence);
}

/* The factors come round again after a period, so the sum is tripled there, to tell the periods apart. */
UF_INLINE uint32_t signature(const float *x, size_t count) {
    uf_ivec sum = uf_izero();
    for (; count >= PERIOD; count -= PERIOD, x += PERIOD) {
        uf_ivec halves[2] = {uf_izero(), uf_izero()};
        UF_UNROLL
        for (size_t i = 0; i < PERIOD; i += UF_LANES)
            halves[i / UF_LANES % 2] = uf_iweigh(halves[i / UF_LANES % 2], uf_vload(x + i), FACTORS + 2 * i);
        sum = uf_iadd(uf_iadd(sum, sum), uf_iadd(sum, uf_iadd(halves[0], halves[1])));
    }
    if (count)
        sum = uf_iadd(uf_iadd(sum, sum), sum);
    for (size_t i = 0; i < count; i += UF_LANES)
        sum = uf_iweigh(sum, uf_vload_first(x + i, count - i), FACTORS + 2 * i);
    return uf_isum(sum);
}

UF_VECTOR void UF_KERNEL(sign)(const float *const *rows, size_t count, size_t width, size_t block,
                               uint32_t *signatures) {
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < width; i += block)
            *signatures++ = signature(rows[r] + i, UF_MIN(block, width - i));
}
