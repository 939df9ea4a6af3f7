/* The arithmetic. Every table gives the same bits: an output has one fixed order of fused multiply-adds, and
 * a reduction one 16-lane tree. Kernels read whole vectors, so every row is padded to UF_LANES floats; what
 * the padding holds never reaches a result. */
#ifndef UF_KERNELS_KERNELS_H
#define UF_KERNELS_KERNELS_H

#include "base/memory.h"
#include "kernels/types.h"

enum {
    UF_LANES = 16,
    UF_MAX_BLOCK = 192,     /* columns under one checksum */
    UF_BLOCK_ROUNDINGS = 64 /* what the sums over a block add to a product's own, in its tolerance */
};

UF_SHARED size_t uf_padded(size_t count) {
    return UF_ROUND_UP(count, UF_LANES);
}

/* y = x W + bias over rows that may lie anywhere. W is packed in panels of words: [width /
 * 16][panel_depth][16]. */
typedef struct {
    const float *const *x;
    float *const *y;
    size_t x_first, y_first; /* the column at which each row starts */
    size_t rows, depth, width;
    const float *panels;
    size_t panel_depth;
    const float *bias; /* or NULL */
    size_t block;      /* columns under each checksum */
    bool resume;       /* continue the sums that y holds, and ignore the bias */

    /* In bf16 and int8, x holds values of the type, and a word holds several steps of a column of W. */
    uf_type type;
    float *operand; /* working memory: rows * uf_operand_size(depth) */
    /* int8 sums exactly, then scales: y = (x W) x_scale w_scale + bias. */
    const float *const *x_scales; /* one for each row */
    const float *w_scales;
    size_t
        totals_at; /* unless 0, each block's sum of integers goes this far along its row of y, for `check` */
} uf_product;

enum { UF_MAX_PRODUCT_ROWS = 96 }; /* in bf16 and int8 */

static inline size_t uf_operand_size(size_t depth) {
    return uf_padded(depth) + UF_LANES;
}

typedef struct {
    float expected, observed, tolerance;
} uf_evidence;

UF_SHARED bool uf_evidence_holds(uf_evidence e) {
    return fabsf(e.observed - e.expected) <= e.tolerance && e.tolerance < INFINITY;
}

/* Floats in the checksum of one block: a weighted sum for each input, one for the bias, and a scale. In int8,
 * an exact sum for each input lies between. */
UF_SHARED size_t uf_checksum_size(size_t depth, uf_type type) {
    return uf_padded(depth + 2) + (type == UF_INT8 ? uf_padded(depth) : 0);
}

typedef enum { UF_IDENTITY, UF_RELU, UF_GELU, UF_GELU_TANH, UF_SILU, UF_TANH } uf_activation;
typedef enum { UF_LAYER_NORM, UF_RMS_NORM, UF_UNIT_LENGTH } uf_norm_kind;

typedef struct {
    uf_norm_kind kind;
    float epsilon;
    const float *gain, *bias; /* each may be NULL */
} uf_norm;

typedef struct {
    const char *name;

    void (*product)(const uf_product *product);
    /* Panels whose column j is rows[j][first ... first + depth): a weight matrix, or keys. */
    void (*pack_rows)(float *panels, const float *const *rows, size_t count, size_t first, size_t depth);
    /* Panels whose row k is rows[k][first ... first + width): values. */
    void (*pack_columns)(float *panels, const float *const *rows, size_t count, size_t first, size_t width);

    /* These write whole vectors. y may be x. */
    void (*activate)(float *y, const float *x, size_t count, uf_activation activation);
    void (*add_scaled)(float *y, const float *x, float scale, const float *addend /* or NULL */,
                       size_t count);
    void (*multiply)(float *y, const float *a, const float *b, size_t count);
    void (*normalize)(float *y, const float *x, size_t count, const uf_norm *norm);
    void (*softmax)(float *y, const float *x, size_t count, float scale, const float *bias /* or NULL */);
    /* Turns the pairs (i, i + half) of one head; `turn` holds the cosines, then the sines. Writes no padding.
     */
    void (*rotate)(float *y, const float *x, const float *turn, size_t half);

    void (*round_to_bf16)(float *x, size_t count);
    float (*int8_scale)(const float *x,
                        size_t count); /* the greatest size over 127; NaN unless all are finite */
    void (*quantize)(float *y, const float *x, size_t count,
                     float scale); /* to whole numbers within 127 of 0 */

    float (*dot)(const float *a, const float *b /* NULL for all ones */, size_t count);
    float (*greatest)(const float *x, size_t count); /* NaN unless every value is finite */
    float (*sum_exp)(const float *x, size_t count, float greatest);
    /* The first index whose value is NaN or outside [low, high]; `count` if there is none. */
    size_t (*find_outside)(const float *x, size_t count, float low, float high);

    /* Checksums of a product's weights and bias, one for each block. */
    void (*summarize)(const uf_product *product, float *checksums);
    /* Evidence for a finished product: [rows][blocks]. */
    void (*check)(const uf_product *product, const float *checksums, uf_evidence *evidence);
    /* One word for each block of each row. Any one flipped bit changes it. */
    void (*sign)(const float *const *rows, size_t count, size_t width, size_t block, uint32_t *signatures);
} uf_kernels;

/* The table named "avx512bf16" (which needs VNNI too), "avx512", "avx2", "neon" or "plain"; for NULL, the
 * fastest that this processor runs. */
const uf_kernels *uf_kernels_choose(const char *name, unflip_error *err);

#endif
