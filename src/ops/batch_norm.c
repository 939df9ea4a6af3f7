/* BatchNorm at inference. It is not folded into the convolution before it, so a flip in either one's weights
 * is the flip that PyTorch's tensor would have. */
#include "ops/ops.h"

enum { GAIN, BIAS, MEAN, VARIANCE };

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)graph, (void)keys;
    return (uf_needs){.copy = 2 * uf_padded(op->value.width) * sizeof(float)};
}

/* The four params come to a scale and a shift for each channel. Every computation makes its own, so that one
 * damaged copy cannot pass a comparison. */
static void join_epilogue(const uf_region *region, int input, uf_epilogue *epilogue) {
    (void)input;
    const float *params[UF_MAX_PARAMS];
    for (int i = 0; i < UF_MAX_PARAMS; i++)
        params[i] = uf_op_param_data(region->graph, region->op, i) + region->first;
    const uf_norm norm = {
        .epsilon = region->op->attributes.epsilon, .gain = params[GAIN], .bias = params[BIAS]};
    float *scale = region->copy, *shift = scale + uf_padded(region->width);
    region->graph->kernels->fold_batch_norm(scale, shift, &norm, params[MEAN], params[VARIANCE],
                                            region->width);
    epilogue->scale = scale, epilogue->shift = shift;
}

static void compute(const uf_region *region) {
    uf_epilogue folded;
    join_epilogue(region, 0, &folded);
    for (size_t r = 0; r < region->count; r++)
        region->graph->kernels->scale_and_shift(region->out[r], uf_input(region, 0, r), folded.scale,
                                                folded.shift, region->width);
}

static uf_epilogue_step epilogue_step(const uf_op *op) {
    (void)op;
    return UF_SCALE_STEP;
}

const uf_op_descriptor uf_op_batch_norm = {
    .name = "batch_norm",
    .param_suffixes = {[MEAN] = ".mean", [VARIANCE] = ".variance"},
    .compute = compute,
    .needs = needs,
    .epilogue_step = epilogue_step,
    .join_epilogue = join_epilogue,
};
