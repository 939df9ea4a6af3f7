/* The table of ops. A new op is a file in this folder that defines its descriptor, and a row here.
 *
 * A row says what the op computes from its inputs in[i] and its params, and which attributes it reads. Where
 * an op cannot tell its result's width or shape from its inputs, the caller sets that in `value` first. */
#ifndef UF_OPS_OPS_H
#define UF_OPS_OPS_H

#include "graph/region.h"

// clang-format off
#define UF_OPS(ROW)                                                                                          \
    ROW(input)               /* an array that the caller gives: `more` is its uf_input_place */              \
    ROW(lookup)              /* scale * weights[index] + in[0], which may be absent */                       \
    ROW(linear)              /* in[0] weights^T + bias; in int8, in[1] is the scale of in[0] */              \
    ROW(convolution)         /* the same over a `sliding` window, with one group */                          \
    ROW(grouped_convolution) /* with several groups, or one for each channel */                              \
    ROW(add)                 /* scale * in[0] + in[1], which may be absent */                                \
    ROW(multiply)            /* in[0] * in[1] */                                                             \
    ROW(activate)            /* `activation` */                                                              \
    ROW(rotate)              /* rotary positions; weights: [position, cosines and sines] */                  \
    ROW(norm)                /* `norm` and `epsilon` over each row, with a gain and a bias */                \
    ROW(head_norm)           /* the same over each head of a row, with one gain for all heads */             \
    ROW(channel_scale)       /* in[0] times a weight for each channel */                                     \
    ROW(resized_positions)   /* in[0] + a table of positions, resized: `more` is a uf_position_grid */       \
    ROW(map_positions)       /* sines and cosines of each place in the uf_position_grid `more` */            \
    ROW(batch_norm)          /* params: gain, bias, mean and variance; `epsilon` */                          \
    ROW(row_scale)           /* int8's scale for each row of in[0]; if wider, also the row's outliers */ \
    ROW(map_scale)           /* the greatest of those scales, as one for the whole feature map */            \
    ROW(quantize)            /* in[0] / in[1], rounded to a whole number */                                  \
    ROW(scores)              /* queries in[0] times keys in[1]; `causal`, `group` */                         \
    ROW(softmax)             /* of scale * in[0] and a bias: `more` is a uf_attention_bias, or NULL */       \
    ROW(context)             /* attention weights in[0] times values in[1] */                                \
    ROW(pool)                /* one row for the whole input, by each of `poolings` */                        \
    ROW(sliding_pool)        /* poolings[0], the maximum or the mean, over a `sliding` window */             \
    ROW(masked_softmax)      /* a softmax whose `more` is a uf_attention_mask (ops/general.h) */             \
    ROW(constant)            /* the first rows of its weights, or else the rows in `more` */                 \
    ROW(embedding)           /* weights[index], for the indices that `more`, a uf_input_place, finds */      \
    ROW(resample)            /* the rows that maps[0] lists, times the floats in `more`, summed */           \
    ROW(general_copy)        /* pieces of its inputs: `more` is a uf_copy_plan */                            \
    ROW(general_elementwise) /* `more` is a uf_formula */                                                    \
    ROW(general_broadcast)   /* the same, where an input has one value for each row */                       \
    ROW(general_reduce)      /* `more` is the uf_line_function of each row */                                \
    ROW(general_product)     /* each `group` rows of in[0] times the transpose of their rows of in[1] */     \
    ROW(general_take)        /* rows of in[1], or of its weights, by the indices in in[0] */                 \
    ROW(gather)              /* each row is some rows of in[0] side by side, as maps[0] lists them */
// clang-format on

#define UF_DECLARE_OP(name) extern const uf_op_descriptor uf_op_##name;
UF_OPS(UF_DECLARE_OP)

typedef struct {
    size_t first; /* where the array starts among the feed's, in floats. It is laid out as its shape says */
} uf_input_place;

/* Whether the result of a row_scale goes on to list its row's outliers. */
static inline bool uf_lists_outliers(const uf_value *scale) {
    return scale->width == UF_SCALE_WITH_OUTLIERS;
}

/* From one channel to the next, in an array that is laid out as the value's shape says. */
static inline size_t uf_channel_step(const uf_value *value) {
    size_t step = 1;
    for (int axis = value->channel_axis + 1; axis < value->shape.rank; axis++)
        step *= value->shape.sizes[axis];
    return step;
}

typedef struct {
    size_t side;          /* of the square that a table of positions was learned for */
    size_t height, width; /* of the input, in patches or positions */
} uf_position_grid;

enum { UF_MAX_DISTANCE = 256, UF_SOFTMAX_MASKS = 2 /* which of its params */ };

/* What a softmax adds to the scores. Its weights are [entry, head]. */
typedef struct {
    /* T5's: the entry for each distance from the query to the key, from -UF_MAX_DISTANCE on. */
    uint8_t buckets[2 * UF_MAX_DISTANCE + 1];
    /* Swin's, where `side` is set: an entry for each offset within a square window. A shifted window also
     * adds rows of the third param, from mask_rows[window] on, unless that is UF_NONE. */
    uint32_t side;
    int32_t mask_rows[];
} uf_attention_bias;

#endif
