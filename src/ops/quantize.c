/* A row as whole numbers, for an int8 product. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->quantize(region->out[r], uf_input(region, 0, r), region->width,
                                         *(const float *)region->in[1][r]);
}

/* A NaN comes out as a number, but it lives on in the scale. */
const uf_op_descriptor uf_op_quantize = {.name = "quantize", .compute = compute, .whole_rows = true};
