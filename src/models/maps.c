/* Convolutions, BatchNorm and pools. A site is named as its layer calls it, and its role is its kind. */
#include <stdio.h>

#include "models/blocks.h"
#include "ops/sliding.h"

enum { PATH_SIZE = 256 };

uf_node uf_image_input(uf_scope s) {
    const uf_vision *vision = &s.builder->model->vision;
    const uf_shape image = {3, {3, (size_t)vision->height, (size_t)vision->width}};
    s.builder->model->positions = 1; /* an image has no tokens, and counts as one */
    return uf_emit(s, "pixels", (uf_op){.kind = &uf_op_input, .value.shape = image}, UF_NONE, UF_NONE);
}

uf_node uf_convolution(uf_scope s, const char *name, uf_matrix matrix, uf_sliding window, bool bias,
                       uf_node x) {
    const uf_op op = {.kind = window.groups > 1 ? &uf_op_grouped_convolution : &uf_op_convolution,
                      .value.width = matrix.rows,
                      .attributes.sliding = window};
    const uf_node y = uf_with_role(s, "conv", uf_emit(s, name, op, x, UF_NONE));
    char weights[PATH_SIZE];
    snprintf(weights, sizeof weights, "%s.weight", matrix.name);
    if (uf_op_of(s, y))
        uf_give_param(s, y, 0, weights, uf_convolution_weights(&s.builder->model->graph, uf_op_of(s, y)));
    if (bias)
        uf_give_bias(s, y, NULL, matrix);
    return y;
}

uf_node uf_batch_norm(uf_scope s, const char *name, const char *tensor, double epsilon, uf_node x) {
    static const char *const params[UF_MAX_PARAMS] = {"weight", "bias", "running_mean", "running_var"};
    const uf_op op = {.kind = &uf_op_batch_norm, .attributes.epsilon = (float)epsilon};
    const uf_node y = uf_with_role(s, "norm", uf_emit(s, name, op, x, UF_NONE));
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        char full_name[PATH_SIZE];
        snprintf(full_name, sizeof full_name, "%s.%s", tensor, params[slot]);
        uf_give_param(s, y, slot, full_name, (uf_param){.rows = 1, .columns = uf_width(s, x)});
    }
    return y;
}

uf_node uf_sliding_pool(uf_scope s, const char *name, uf_pooling pooling, uf_sliding window, uf_node x) {
    const uf_op op = {.kind = &uf_op_sliding_pool,
                      .attributes = {.pooling_count = 1, .poolings = {pooling}, .sliding = window}};
    return uf_with_role(s, "pool", uf_emit(s, name, op, x, UF_NONE));
}
