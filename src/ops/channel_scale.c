/* A learned scale for each channel: LayerScale (Touvron et al. 2021). */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    const float *scales = uf_op_param_data(region->graph, region->op, 0) + region->first;
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->multiply(region->out[r], uf_input(region, 0, r), scales, region->width);
}

const uf_op_descriptor uf_op_channel_scale = {.name = "channel_scale", .compute = compute};
