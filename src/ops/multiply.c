/* The element-wise product of two values, as in a gated feed-forward layer. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->multiply(region->out[r], uf_input(region, 0, r), uf_input(region, 1, r),
                                         region->width);
}

const uf_op_descriptor uf_op_multiply = {.name = "multiply", .compute = compute};
