/* An activation function. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->activate(region->out[r], uf_input(region, 0, r), region->width,
                                         region->op->attributes.activation);
}

static uf_epilogue_step epilogue_step(const uf_op *op) {
    (void)op;
    return UF_ACTIVATE_STEP;
}

static void join_epilogue(const uf_region *region, int input, uf_epilogue *epilogue) {
    (void)input;
    epilogue->activation = region->op->attributes.activation;
}

const uf_op_descriptor uf_op_activate = {
    .name = "activate",
    .compute = compute,
    .bounds = UF_ACTIVATION_BOUNDS,
    .epilogue_step = epilogue_step,
    .join_epilogue = join_epilogue,
};
