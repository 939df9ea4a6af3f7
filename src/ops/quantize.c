/* A row as whole numbers, for an int8 product. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    const uf_kernels *kernels = region->graph->kernels;
    __typeof__(kernels->quantize) quantize = uf_lists_outliers(uf_input_value(region->graph, region->op, 1))
                                                 ? kernels->low_bytes
                                                 : kernels->quantize;
    for (size_t r = 0; r < region->count; r++)
        quantize(region->out[r], uf_input(region, 0, r), region->width, *(const float *)region->in[1][r]);
}

/* A NaN comes out as a number, but it lives on in the scale. */
const uf_op_descriptor uf_op_quantize = {.name = "quantize", .compute = compute, .whole_rows = true};
