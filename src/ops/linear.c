/* A fully connected layer. */
#include "ops/shared.h"

const uf_op_descriptor uf_op_linear = {
    .name = "linear",
    .shape = uf_shape_of_own_width,
    .compute = uf_compute_product,
    .compute_fused = uf_compute_fused_product,
    .needs = uf_operand_needs,
    .product = uf_weights_product,
    .bounds = UF_CHANNEL_BOUNDS,
    .cost = uf_weights_cost,
};
