/* The exact check of a product of integers. Each block's tile leaves a residue: the signature of a second
 * scaling of its sums, less those sums times their factors. Adding what the inputs predict for the latter
 * gives the signature that the result must have. */
#include "kernels/vec/signature.h"

enum { ROWS_AT_ONCE = UF_ACCUMULATORS > 6 ? 6 : 2, BLOCKS_AT_ONCE = 2 };

static uint32_t sign_floats(const float *values, size_t count) {
    uint32_t signature;
    UF_KERNEL(sign)((const void *[]){values}, UF_F32, 1, count, count, &signature);
    return signature;
}

/* Of all the floats that both scalings of a block read. */
static uint32_t sign_scaling(const uf_product *p, size_t column) {
    const size_t width = UF_MIN(p->block, p->width - column);
    uint32_t signature = sign_floats(p->w_scales + column, width);
    if (p->bias)
        signature += 5 * sign_floats(p->bias + column, width);
    if (p->precise)
        signature +=
            7 * sign_floats(p->precise + column * UF_PRECISE_STEPS, uf_padded(width) * UF_PRECISE_STEPS) +
            11 * sign_floats(p->precise_steps, UF_PRECISE_STEPS);
    return signature;
}

/* The four steps of one word of a block's weights, each summed with the factors of its columns. */
static void weigh_word(const uf_product *p, size_t column, size_t word, uint32_t *sums) {
    const size_t width = UF_MIN(p->block, p->width - column);
    uf_vec steps[4] = {uf_vset(0), uf_vset(0), uf_vset(0), uf_vset(0)};
    for (size_t j = 0; j < width; j += UF_LANES) {
        const uf_vec bytes = uf_vload_bytes(p, column + j, word), factors = load_factors(j, width - j);
        UF_UNROLL
        for (int i = 0; i < 4; i++) {
            const uf_vec weights = uf_vadd_ints(uf_vand(uf_vshift_right(bytes, 8 * i), 0xFF),
                                                uf_vset_bits(0U - UF_WEIGHT_OFFSET));
            steps[i] =
                uf_vadd_ints(j % PERIOD ? steps[i] : triple(steps[i]), uf_vmultiply_ints(weights, factors));
        }
    }
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        sums[i] = uf_isum(uf_ifold(steps[i]));
}

void UF_KERNEL(summarize_integers)(const uf_product *p, float *checksums) {
    const size_t size = uf_checksum_size(p->depth, p->type);
    for (size_t column = 0; column < p->width; column += p->block, checksums += size) {
        memset(checksums, 0, size * sizeof *checksums);
        for (size_t k = 0; k < p->depth; k += 4) {
            uint32_t sums[4];
            weigh_word(p, column, k / 4, sums);
            memcpy(checksums + k, sums, UF_MIN(4, p->depth - k) * sizeof *sums);
        }
        const uint32_t scaling = sign_scaling(p, column);
        memcpy(checksums + size - 1, &scaling, sizeof scaling);
    }
}

/* Past the depth the checksums are 0, so a row's padding adds nothing. */
UF_INLINE void weigh_inputs(const uf_product *p, size_t row, int ways, int blocks, const float *checksums,
                            uint32_t *sums, size_t stride) {
    const size_t segments = uf_product_segments(p), depth = segments > 1 ? p->depth / segments : p->depth,
                 size = uf_checksum_size(p->depth, UF_INT8);
    uf_ivec totals[BLOCKS_AT_ONCE][ROWS_AT_ONCE];
    UF_EACH_WAY totals[0][w] = totals[1][w] = uf_izero();
    for (size_t s = 0; s < segments; s++, checksums += depth) {
        const char *x[ROWS_AT_ONCE];
        UF_EACH_WAY x[w] = (const char *)p->x[(row + w) * segments + s] + p->x_first;
        for (size_t k = 0; k < depth; k += UF_LANES) {
            UF_EACH_WAY {
                const uf_vec inputs = uf_vload_int8(x[w] + k);
                UF_UNROLL
                for (int b = 0; b < blocks; b++)
                    totals[b][w] =
                        uf_iadd(totals[b][w],
                                uf_ifold(uf_vmultiply_ints(inputs, uf_vload(checksums + b * size + k))));
            }
        }
    }
    UF_UNROLL
    for (int b = 0; b < blocks; b++)
        uf_isums(totals[b], ways, sums + b, stride);
}

UF_INLINE void weigh_rows(const uf_product *p, size_t row, int ways, const float *checksums, uint32_t *sums,
                          size_t blocks) {
    const size_t size = uf_checksum_size(p->depth, UF_INT8);
    size_t b = 0;
    for (; b + BLOCKS_AT_ONCE <= blocks; b += BLOCKS_AT_ONCE)
        weigh_inputs(p, row, ways, BLOCKS_AT_ONCE, checksums + b * size, sums + row * blocks + b, blocks);
    if (b < blocks)
        weigh_inputs(p, row, ways, 1, checksums + b * size, sums + row * blocks + b, blocks);
}

void UF_KERNEL(predict_signatures)(const uf_product *p, const float *checksums, uint32_t *signatures) {
    const size_t blocks = UF_CEIL_DIV(p->width, p->block), size = uf_checksum_size(p->depth, UF_INT8);
    size_t r = 0;
    for (; r + ROWS_AT_ONCE <= p->rows; r += ROWS_AT_ONCE)
        weigh_rows(p, r, ROWS_AT_ONCE, checksums, signatures, blocks);
    for (; r < p->rows; r++)
        weigh_rows(p, r, 1, checksums, signatures, blocks);
    for (size_t b = 0; b < blocks; b++) {
        const uint32_t damage =
            sign_scaling(p, b * p->block) - uf_read_bits(checksums, UF_F32, (b + 1) * size - 1);
        for (r = 0; r < p->rows; r++)
            signatures[r * blocks + b] += p->residues[r][b] + damage;
    }
    uf_outlier outlier;
    for (r = 0; p->outliers && r < p->rows; r++)
        for (size_t i = 0; uf_read_outlier(p, r, i, &outlier); i++)
            for (size_t b = 0; b < blocks; b++)
                signatures[r * blocks + b] += (uint32_t)(outlier.high * UF_OUTLIER_UNIT) *
                                              uf_read_bits(checksums, UF_F32, b * size + outlier.step);
}
