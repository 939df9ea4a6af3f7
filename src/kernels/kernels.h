/* The arithmetic. Every table gives the same bits: an output has one fixed order of fused multiply-adds, and
 * a reduction one 16-lane tree. Kernels read whole vectors, so every row is padded to UF_LANES values; what
 * the padding holds never reaches a result. */
#ifndef UF_KERNELS_KERNELS_H
#define UF_KERNELS_KERNELS_H

#include "kernels/product.h"

enum {
    UF_MAX_BLOCK = 192,     /* columns under one checksum */
    UF_BLOCK_ROUNDINGS = 64 /* what the sums over a block add to a product's own, in its tolerance */
};

/* The two sides of a block's check. */
typedef struct {
    float expected, observed, tolerance;
} uf_evidence;

UF_SHARED bool uf_evidence_holds(uf_evidence e) {
    return fabsf(e.observed - e.expected) <= e.tolerance && e.tolerance < INFINITY;
}

/* Words in the checksum of one block: a weighted sum for each input, and then one for the bias and a scale.
 * For integers the sums are exact, and a signature of the scales and the bias follows. */
UF_SHARED size_t uf_checksum_size(size_t depth, uf_type type) {
    return uf_is_integer(type) ? uf_padded(depth) + UF_LANES : uf_padded(depth + 2);
}

typedef enum { UF_LAYER_NORM, UF_RMS_NORM, UF_UNIT_LENGTH } uf_norm_kind;

typedef struct {
    uf_norm_kind kind;
    float epsilon;
    const float *gain, *bias; /* each may be NULL */
} uf_norm;

typedef struct uf_kernels {
    const char *name;
    /* The same arithmetic with neighbouring lanes swapped, for second computations: a broken lane then spoils
     * other values than it did in the first. Its products are in f32 only. */
    const struct uf_kernels *other_lanes;

    const uf_product_kernel *products; /* one for each type */
    /* Panels of f32 whose column j is rows[j][first ... first + depth): attention's keys. */
    void (*pack_rows)(float *panels, const void *const *rows, uf_type type, size_t count, size_t first,
                      size_t depth);
    /* Panels of f32 whose step k is rows[k][first ... first + width): attention's values. */
    void (*pack_columns)(float *panels, const void *const *rows, uf_type type, size_t count, size_t first,
                         size_t width);

    /* These write whole vectors. y may be x. */
    void (*activate)(float *y, const float *x, size_t count, uf_activation activation);
    void (*add_scaled)(float *y, const float *x, float scale, const float *addend /* or NULL */,
                       size_t count);
    void (*multiply)(float *y, const float *a, const float *b, size_t count);
    void (*maximum)(float *y, const float *a, const float *b, size_t count); /* NaN where either is */
    void (*scale_and_shift)(float *y, const float *x, const float *scale, const float *shift, size_t count);
    /* The scale and shift that a BatchNorm comes to. */
    void (*fold_batch_norm)(float *scale, float *shift, const uf_norm *norm, const float *mean,
                            const float *variance, size_t count);
    void (*sum_rows)(float *y, const float *const *rows, size_t count, size_t width); /* in their order */
    void (*widen)(float *y, const void *x, uf_type type, size_t count);
    void (*normalize)(float *y, const float *x, size_t count, const uf_norm *norm);
    void (*softmax)(float *y, const float *x, size_t count, float scale, const float *bias /* or NULL */);
    /* The same two over several rows of one length, which is faster. `biases` may be NULL. */
    void (*normalize_rows)(float *const *y, const float *const *x, size_t rows, size_t count,
                           const uf_norm *norm);
    void (*softmax_rows)(float *const *y, const float *const *x, size_t rows, size_t count, float scale,
                         const float *const *biases);
    /* Turns the pairs (i, i + half) of one head; `turn` holds the cosines, then the sines. Writes no padding.
     */
    void (*rotate)(float *y, const float *x, const float *turn, size_t half);

    /* Stores floats in a type, and writes no padding. Floats are rounded; int8 must be whole numbers already.
     */
    void (*narrow)(void *y, const float *x, uf_type type, size_t count);
    /* The greatest size over 127; NaN unless every value is finite. */
    float (*int8_scale)(const float *x, size_t count);
    /* To whole numbers within 127 of 0. */
    void (*quantize)(float *y, const float *x, size_t count, float scale);
    /* A scale under which a few of the greatest values need a second byte, and the list of those bytes:
     * UF_SCALE_WITH_OUTLIERS floats in all. */
    void (*list_outliers)(float *y, const float *x, size_t count);
    /* To the first bytes that go with such a list. */
    void (*low_bytes)(float *y, const float *x, size_t count, float scale);

    float (*dot)(const float *a, const float *b /* NULL for all ones */, size_t count);
    float (*greatest)(const float *x, size_t count); /* NaN unless every value is finite */
    float (*sum_exp)(const float *x, size_t count, float greatest);
    /* The first index whose value is NaN or outside [low, high]; `count` if there is none. */
    size_t (*find_outside)(const float *x, size_t count, float low, float high);

    /* Checksums of a product's weights and bias, one for each block. */
    void (*summarize)(const uf_product *product, float *checksums);
    void (*summarize_integers)(const uf_product *product, float *checksums);
    /* Evidence for a finished product of floats: [rows][blocks]. */
    void (*check)(const uf_product *product, const float *checksums, uf_evidence *evidence);
    /* The signatures that a finished product of integers must have: [rows][blocks]. */
    void (*predict_signatures)(const uf_product *product, const float *checksums, uint32_t *signatures);
    /* One word for each block of each row. Any one flipped bit changes it. */
    void (*sign)(const void *const *rows, uf_type type, size_t count, size_t width, size_t block,
                 uint32_t *signatures);
    /* The same for rows of floats, as they will be once they are stored in the type. */
    void (*sign_for)(const void *const *rows, uf_type type, size_t count, size_t width, size_t block,
                     uint32_t *signatures);
    /* The first of the stored rows whose bits are not those that storing its floats gives; `count` if none.
     */
    size_t (*find_different)(const void *const *stored, uf_type type, float *const *floats, size_t count,
                             size_t width);
    /* The bits of the values, as floats, added up as integers. That does not depend on their order. */
    uint32_t (*total)(const void *const *rows, uf_type type, size_t count, size_t first, size_t width);
} uf_kernels;

/* Every name of a table, fastest first. It ends with NULL. */
extern const char *const UF_ISA_NAMES[];

/* The table of that name; for NULL, the fastest that this processor runs. */
const uf_kernels *uf_kernels_choose(const char *name, unflip_error *err);

#endif
