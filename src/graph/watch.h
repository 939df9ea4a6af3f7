/* What a guard tells the executor to check, and how it is asked about the checks. A guard sees values and
 * evidence, never taps or a clean run. */
#ifndef UF_GRAPH_WATCH_H
#define UF_GRAPH_WATCH_H

#include "graph/graph.h"

typedef enum {
    UF_CHECK_NONE,
    UF_CHECK_BLOCKS, /* a weighted checksum for each block of a product's rows */
    UF_CHECK_AGAIN,  /* each block against the signature of a second computation */
    UF_CHECK_INPUT   /* Ma 2023: plain row sums, and one flag for all the rows of an input */
} uf_check;

typedef struct {
    uf_check check;
    const float *checksums; /* of a linear op: from `summarize`, or the column sums and then the bias's */
    const uint32_t *weight_signatures, *bias_signatures; /* one a row, for weights that no checksum covers */
    bool screen;                                         /* show the guard every value */
    bool sign; /* verify the rows after their last use; needs a check by block */
} uf_watch;

/* Under UF_CHECK_INPUT: a row's sum, less what its inputs and the bias predict. */
UF_SHARED float uf_row_sum_error(float sum, float of_inputs, float of_bias) {
    return sum - (of_inputs + of_bias);
}

/* From the mildest. A block can be redone in place; the others end the input's pass. */
typedef enum { UF_ACCEPT, UF_REDO, UF_RERUN, UF_RESTORE } uf_verdict;

typedef struct {
    int op;
    float *values; /* the block, which the guard may change */
    size_t first, count;
    uf_evidence evidence;
    size_t depth; /* of a product; 0 where the block was computed again */
    int attempt;
    int repeats;           /* attempts in a row before this one that gave the same bits */
    bool weights_verified; /* in an earlier pass over this input */
} uf_failure;

/* Called from any thread. */
typedef struct uf_guard {
    const uf_watch *watches; /* one for each op */
    uf_verdict (*judge)(const struct uf_guard *guard, const uf_failure *failure);
    /* Whether an input's norm of row-sum errors calls for screening its rows. */
    bool (*flag)(const struct uf_guard *guard, int op, float norm);
    /* May change the values, and says whether it did. */
    bool (*screen)(const struct uf_guard *guard, int op, float *values, size_t first, size_t count);
    /* A range within which `screen` has nothing to do, so that a device need not ask. */
    void (*calm_range)(const struct uf_guard *guard, int op, float *low, float *high);
    uf_mirror mirror; /* of what the watches point into */
} uf_guard;

#endif
