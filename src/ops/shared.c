#include "ops/shared.h"

void uf_shape_with_width(const uf_graph *graph, uf_op *op, size_t width) {
    const uf_value *input = uf_input_value(graph, op, 0);
    uf_shape shape = input->shape;
    shape.sizes[input->channel_axis] = width;
    uf_value_set_shape(&op->value, shape, input->channel_axis);
}

bool uf_shape_of_own_width(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    uf_shape_with_width(graph, op, op->value.width);
    return true;
}

bool uf_map_all_rows(uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)graph, (void)err;
    for (int i = 0; i < op->inputs; i++)
        op->maps[i].reach = UF_ALL_ROWS;
    return true;
}

double uf_first_input_rows(const uf_graph *graph, const uf_op *op, double tokens) {
    return uf_op_rows(&graph->ops.items[op->in[0]], tokens);
}

void uf_weights_product(const uf_region *region, uf_product *product) {
    *product = (uf_product){.x = region->in[0],
                            .y = region->out,
                            .rows = region->count,
                            .width = region->width,
                            .block = region->op->value.block,
                            .operand = region->copy,
                            .x_scales = region->in[1]};
    uf_product_weights(region->graph, region->op, region->first, product);
    /* The residues wait for their check in the room of the signatures, which are made after it. */
    product->residues = uf_is_integer(product->type) ? region->signatures : NULL;
    product->outliers =
        uf_is_integer(product->type) && uf_lists_outliers(uf_input_value(region->graph, region->op, 1));
}

void uf_compute_fused_product(const uf_region *region, const uf_epilogue *epilogue) {
    uf_product product;
    region->op->kind->product(region, &product);
    product.epilogue = *epilogue;
    region->graph->kernels->products[product.type].multiply(&product);
}

void uf_compute_product(const uf_region *region) {
    uf_compute_fused_product(region, &(uf_epilogue){0});
}

uf_needs uf_operand_needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)keys;
    const uf_param *weights = uf_op_param(graph, op, 0);
    const size_t row = graph->kernels->products[weights->type].operand_size(weights->columns);
    return (uf_needs){.copy = UF_REGION_ROWS * row * sizeof(float)};
}

double uf_weights_cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)keys;
    return (double)op->value.width * (double)uf_op_param(graph, op, 0)->columns;
}

bool uf_map_keys(uf_graph *graph, uf_op *op, unflip_error *err) {
    const size_t group = op->attributes.group, rows = uf_input_value(graph, op, 1)->rows;
    op->maps[1] = (uf_row_map){.reach = group ? UF_GROUP_ROWS : UF_ALL_ROWS, .count = group};
    return !group || (rows != UF_TOKENS && rows == op->value.rows && rows % group == 0) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its rows do not make whole windows of %zu", group);
}

size_t uf_key_head_width(const uf_graph *graph, const uf_op *op) {
    const uf_value *keys = uf_input_value(graph, op, 1);
    return keys->width / (size_t)keys->heads;
}

/* Neighbouring heads share their keys and values where there are fewer of those. */
size_t uf_key_head_first(const uf_region *region) {
    const int sharing = region->op->value.heads / uf_input_value(region->graph, region->op, 1)->heads;
    return region->head / (size_t)sharing * uf_key_head_width(region->graph, region->op);
}
