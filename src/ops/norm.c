/* LayerNorm, RMSNorm, or scaling to unit length: each over the channels of one row. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    const uf_op *op = region->op;
    const uf_norm norm = {.kind = op->attributes.norm,
                          .epsilon = op->attributes.epsilon,
                          .gain = uf_op_param_data(region->graph, op, 0),
                          .bias = uf_op_param_data(region->graph, op, 1)};
    if (uf_storage_of(uf_input_value(region->graph, op, 0)->type) == UF_F32) {
        region->graph->kernels->normalize_rows(region->out, (const float *const *)region->in[0],
                                               region->count, region->width, &norm);
        return;
    }
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->normalize(region->out[r], uf_input(region, 0, r), region->width, &norm);
}

const uf_op_descriptor uf_op_norm = {.name = "norm", .compute = compute, .whole_rows = true};
