/* Matrix products, and the descriptor of the kernel that computes them in one type. */
#ifndef UF_KERNELS_PRODUCT_H
#define UF_KERNELS_PRODUCT_H

#include "base/memory.h"
#include "kernels/types.h"

enum {
    UF_LANES = 16,
    UF_MAX_PRODUCT_ROWS = 96, /* in one call, in bf16 and int8 */
    UF_WEIGHT_OFFSET = 0x80   /* packed int8 weights are kept this far above their values */
};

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
    uf_type type;         /* of x and W */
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
    /* int8 sums exactly, then scales: y = (x W) x_scale w_scale + bias. */
    const void *const *x_scales; /* one float for each row */
    const float *w_scales;
    uint32_t *const *totals; /* for each row, where each block's sum of integers goes; or NULL */
} uf_product;

UF_SHARED size_t uf_product_segments(const uf_product *product) {
    return product->segments ? product->segments : 1;
}

/* Where weight [column of y, step] lies among panels, counting values. A panel holds 16 columns side by side,
 * and a word holds one, two or four steps of its column. */
UF_SHARED size_t uf_panel_index(uf_type type, size_t depth, size_t column, size_t step) {
    const size_t per_word = uf_per_word(type), words = UF_CEIL_DIV(depth, per_word);
    return ((column / UF_LANES * words + step / per_word) * UF_LANES + column % UF_LANES) * per_word +
           step % per_word;
}

/* The product kernel of one type on one instruction set. */
typedef struct {
    size_t tile_rows, tile_columns; /* the sums that stay in registers; multiples of these run fastest */
    void (*multiply)(const uf_product *product);
    /* Floats that `operand` needs for each row of this depth; 0 where x is read in place. */
    size_t (*operand_size)(size_t depth);
    /* Turns up to 16 columns of W, given as [count][depth] floats, into a panel. int8 also gives their
     * scales. `spare` has room for count + 1 padded rows. */
    void (*pack)(float *panel, float *scales, const float *columns, size_t count, size_t depth, float *spare);
    /* Steps [first, first + count) of one column, as floats before any scale. */
    void (*unpack)(uf_type type, const float *panels, size_t depth, size_t column, size_t first, size_t count,
                   float *steps);
    /* Where `pack` puts a weight, counting values; and the inverse. */
    size_t (*index)(uf_type type, size_t depth, size_t column, size_t step);
    void (*place)(uf_type type, size_t depth, size_t index, size_t *column, size_t *step);
} uf_product_kernel;

/* panels.c: the rest of the layout that uf_panel_index describes. Every kernel has it today, so a fault at an
 * address strikes the same weight on any processor. */
void uf_panel_place(uf_type type, size_t depth, size_t index, size_t *column, size_t *step);
void uf_panel_unpack(uf_type type, const float *panels, size_t depth, size_t column, size_t first,
                     size_t count, float *steps);

#endif
