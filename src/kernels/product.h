/* Matrix products, and the descriptor of the kernel that computes them in one type. */
#ifndef UF_KERNELS_PRODUCT_H
#define UF_KERNELS_PRODUCT_H

#include "base/memory.h"
#include "kernels/types.h"

enum {
    UF_LANES = 16,
    UF_MAX_PRODUCT_ROWS = 96, /* in one call, in the narrow types */
    UF_WEIGHT_OFFSET = 0x80,  /* packed int8 weights are kept this far above their values */
    UF_NIBBLE_OFFSET = 0x8,   /* and int4's this far */
    UF_GROUP = 32,            /* steps of an int4 column that share a scale */
    UF_PRECISE_STEPS = 4,     /* of an integer matrix, whose weights may be kept as floats */
    UF_MAX_OUTLIERS = 15,     /* in a row of integers */
    UF_OUTLIER_UNIT = 256,    /* what the high byte of an outlier counts */
    /* Floats in a scale that lists its row's outliers: the scale, then a column and a high byte for each. */
    UF_SCALE_WITH_OUTLIERS = 1 + 2 * UF_MAX_OUTLIERS
};

UF_SHARED uint32_t uf_weight_offset(uf_type type) {
    return type == UF_INT8 ? (uint32_t)UF_WEIGHT_OFFSET : type == UF_INT4 ? (uint32_t)UF_NIBBLE_OFFSET : 0;
}

/* The type of the rows that weights of a type multiply. */
UF_SHARED uf_type uf_operand_type(uf_type weights) {
    return weights == UF_INT4 ? UF_INT8 : weights;
}

/* Words that hold the scales of one int4 column's groups. */
UF_SHARED size_t uf_group_words(size_t depth) {
    return UF_CEIL_DIV(UF_CEIL_DIV(depth, UF_GROUP), uf_per_word(UF_INT8));
}

UF_SHARED size_t uf_padded(size_t count) {
    return UF_ROUND_UP(count, UF_LANES);
}

typedef enum {
    UF_IDENTITY,
    UF_RELU,
    UF_GELU,
    UF_GELU_TANH,
    UF_SILU,
    UF_TANH,
    UF_SIGMOID,
    UF_RELU6,
    UF_HARD_SIGMOID, /* relu6(x + 3) / 6 */
    UF_HARD_SWISH,   /* x times that */
    UF_QUICK_GELU    /* x sigmoid(1.702 x) */
} uf_activation;

/* Element-wise steps that a product takes, in this order, before it stores its sums. Each gives the bits of
 * the row kernel that it stands for. */
typedef struct {
    const float *scale, *shift;  /* one for each column, or NULL */
    const float *const *addends; /* a row for each row, or NULL */
    uf_activation activation;
} uf_epilogue;

/* y = x W + bias, over rows that may lie anywhere. */
typedef struct {
    uf_type type;         /* of W; that of x is its uf_operand_type */
    const void *const *x; /* [rows][segments] */
    size_t segments;      /* equal stretches that make up a row of x, as in a convolution; 0 means 1 */
    float *const *y;
    size_t x_first, y_first; /* the column at which each segment of x, and each row of y, starts */
    size_t rows, depth, width;
    const float *panels; /* W, packed */
    size_t panel_depth;  /* words in a column of W */
    const float *bias;   /* or NULL */
    size_t block;        /* columns under each checksum */
    bool resume;         /* continue the sums that y holds, and ignore the bias */
    /* In f32: W has one step for each segment, and each column of y reads only that column of x. */
    bool depthwise;
    uf_epilogue epilogue;

    float *operand; /* room for the kernel's copy of x, if it makes one */
    /* Integers sum exactly, then scales: y = (x W) x_scale w_scale + bias. */
    const void *const *x_scales; /* one float for each row */
    bool outliers;               /* each of those goes on to list the values of x that need a second byte */
    const float *w_scales;
    const float
        *groups; /* in int4: panels of int8, by which each group's nibbles are multiplied into bytes */
    /* NULL, or panels of f32 that are added to W at the UF_PRECISE_STEPS steps in `precise_steps`. */
    const float *precise, *precise_steps;
    uint32_t *const *residues; /* for each row, where each block leaves a word for its check; or NULL */
} uf_product;

UF_SHARED size_t uf_product_segments(const uf_product *product) {
    return product->segments ? product->segments : 1;
}

typedef struct {
    size_t step;
    int32_t high; /* the value is its byte in x, plus this many times UF_OUTLIER_UNIT */
} uf_outlier;

/* Entry i of a row's list. The list ends with the first entry that is empty, or that a fault has spoiled. */
UF_SHARED bool uf_read_outlier(const uf_product *product, size_t row, size_t i, uf_outlier *outlier) {
    if (!product->outliers || i == UF_MAX_OUTLIERS)
        return false;
    const float *entry = (const float *)product->x_scales[row] + 1 + 2 * i;
    if (!(entry[0] >= 0 && entry[0] < (float)(int32_t)product->depth && fabsf(entry[1]) >= 1 &&
          fabsf(entry[1]) <= 127))
        return false;
    outlier->step = (size_t)(int32_t)entry[0], outlier->high = (int32_t)entry[1];
    return true;
}

/* What a row's scale and outliers make of `dot`, the sum of its stored values times `factors`. */
UF_SHARED float uf_finish_dot(const uf_product *product, size_t row, float dot, const float *factors) {
    uf_outlier outlier;
    for (size_t i = 0; uf_read_outlier(product, row, i, &outlier); i++)
        dot += (float)(outlier.high * UF_OUTLIER_UNIT) * factors[outlier.step];
    return uf_is_integer(product->type) ? *(const float *)product->x_scales[row] * dot : dot;
}

/* A step that lies within the matrix, whatever has happened to its number. */
UF_SHARED size_t uf_precise_step(const float *steps, size_t i, size_t depth) {
    return steps[i] >= 0 && steps[i] < (float)(int32_t)depth ? (size_t)(int32_t)steps[i] : 0;
}

/* Where weight [column of y, step] lies among panels, counting values. A panel holds 16 columns side by side,
 * and a word holds one, two, four or eight steps of its column. In int4, the low nibbles are the first four.
 * f16 is converted 16 neighbours at a time, so each of its steps lies by itself. */
UF_SHARED size_t uf_panel_index(uf_type type, size_t depth, size_t column, size_t step) {
    const size_t per_word = uf_per_word(type), words = UF_CEIL_DIV(depth, per_word);
    const size_t lane = column % UF_LANES, part = step % per_word;
    return (column / UF_LANES * words + step / per_word) * UF_LANES * per_word +
           (type == UF_F16    ? part * UF_LANES + lane
            : type == UF_INT4 ? lane * per_word + part % 4 * 2 + part / 4
                              : lane * per_word + part);
}

/* Where a panel of weights goes. */
typedef struct {
    float *panel;
    float *scales; /* of an integer type: one for each column */
    float *groups; /* of int4: a panel of int8 */
} uf_packed;

/* The product kernel of one type on one instruction set. */
typedef struct {
    size_t tile_rows, tile_columns; /* the sums that stay in registers; multiples of these run fastest */
    void (*multiply)(const uf_product *product);
    /* Floats that `operand` needs for each row of this depth; 0 where x is read in place. */
    size_t (*operand_size)(size_t depth);
    /* Turns up to 16 columns of W, given as [count][depth] floats, into a panel. `spare` has room for count +
     * 1 padded rows. */
    void (*pack)(uf_packed to, const float *columns, size_t count, size_t depth, float *spare);
    /* Steps [first, first + count) of one column of the product's W, as floats. */
    void (*unpack)(const uf_product *product, size_t column, size_t first, size_t count, float *steps);
    /* Where `pack` puts a weight, counting values; and the inverse. */
    size_t (*index)(uf_type type, size_t depth, size_t column, size_t step);
    void (*place)(uf_type type, size_t depth, size_t index, size_t *column, size_t *step);
} uf_product_kernel;

/* panels.c: the rest of the layout that uf_panel_index describes. Every kernel has it today, so a fault at an
 * address strikes the same weight on any processor. */
void uf_panel_place(uf_type type, size_t depth, size_t index, size_t *column, size_t *step);
void uf_panel_unpack(const uf_product *product, size_t column, size_t first, size_t count, float *steps);

#endif
