/* A norm over each head of a row by itself, as Qwen3 has on its queries and keys. */
#include "ops/ops.h"

static void compute(const uf_region *region) {
    const uf_op *op = region->op;
    const size_t head = op->value.block;
    const uf_norm norm = {.kind = op->attributes.norm,
                          .epsilon = op->attributes.epsilon,
                          .gain = uf_op_param_data(region->graph, op, 0)};
    float values[UF_MAX_HEAD_WIDTH] = {
        0}; /* the kernel takes whole vectors, which would reach the next head */
    for (size_t r = 0; r < region->count; r++) {
        const float *x = uf_input(region, 0, r);
        for (size_t first = 0; first < region->width; first += head) {
            memcpy(values, x + first, head * sizeof *values);
            region->graph->kernels->normalize(values, values, head, &norm);
            memcpy(region->out[r] + first, values, head * sizeof *values);
        }
    }
}

const uf_op_descriptor uf_op_head_norm = {.name = "head_norm", .compute = compute, .head_blocks = true};
