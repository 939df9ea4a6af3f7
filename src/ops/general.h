/* The attributes of the general ops, which compute what no faster op does in an imported graph. Each is
 * checked by computing it twice. Whoever adds one sets its shape and its row maps. */
#ifndef UF_OPS_GENERAL_H
#define UF_OPS_GENERAL_H

#include "ops/arithmetic.h"
#include "ops/shared.h"

/* For descriptors: the shape that the caller has set. */
static inline bool uf_given_shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)graph, (void)err;
    uf_value_set_shape(&op->value, op->value.shape, op->value.channel_axis);
    return true;
}

/* A stretch of a copy's row: `count` elements of one input, evenly spaced. */
typedef struct {
    int32_t input; /* UF_NONE for zeros */
    int32_t row, column, row_step, column_step, count;
} uf_piece;

typedef struct {
    uint32_t pieces_in_row;
    uint32_t same_in_all_rows; /* only one row's pieces are listed, and inputs are read a row at a time */
    uf_piece pieces[];
} uf_copy_plan;

typedef struct {
    enum { UF_ABSENT_OPERAND, UF_INPUT_OPERAND, UF_PARAM_OPERAND, UF_NUMBER_OPERAND } kind;
    int slot; /* of the input, or of the param, which has a value for each channel */
    double number;
} uf_operand;

typedef struct {
    uf_function function;
    uf_operand operands[UF_MAX_OPERANDS];
} uf_formula;

/* What a masked softmax adds to the scaled scores: [plane, query, key], with rows padded. There is a plane
 * for each head of each window, or one for all; and a row for each query, or one for all. A mask that is
 * computed is the third input of the scores, and is not listed here. */
typedef struct {
    uint32_t planes, queries, keys; /* 0 for no mask */
    bool replaces;                  /* where it is not 0, it stands in place of the score */
    bool zeroes_nan;                /* a weight that is NaN becomes 0 */
    float values[];
} uf_attention_mask;

#endif
