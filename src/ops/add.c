/* A residual sum, or a value times a constant. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->add_scaled(region->out[r], uf_input(region, 0, r),
                                           region->op->attributes.scale, uf_input(region, 1, r),
                                           region->width);
}

static uf_epilogue_step epilogue_step(const uf_op *op) {
    return op->inputs == 2 && op->attributes.scale == 1 ? UF_ADD_STEP : UF_NO_STEP;
}

static void join_epilogue(const uf_region *region, int input, uf_epilogue *epilogue) {
    epilogue->addends = (const float *const *)region->in[1 - input];
}

const uf_op_descriptor uf_op_add = {
    .name = "add", .compute = compute, .epilogue_step = epilogue_step, .join_epilogue = join_epilogue};
