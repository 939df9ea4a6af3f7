/* Describes a model's sites. */
#include "runtime/sites.h"

#include <string.h>

#include "runtime/engine.h"

uf_shape uf_param_tensor_shape(const uf_param *param) {
    if (param->shape.rank)
        return param->shape;
    return param->rows == 1 && !param->packed ? (uf_shape){1, {param->columns}}
                                              : (uf_shape){2, {param->rows, param->columns}};
}

static void describe_params(const uf_graph *graph, const uf_op *op, unflip_site *site) {
    const uf_param *weights = uf_op_param(graph, op, 0);
    if (weights && !weights->derived) {
        site->weight_type = UF_TYPE_NAMES[weights->type];
        site->weight_rows = weights->rows;
        site->weight_columns = weights->columns;
        site->tied = strcmp(weights->name, op->name) != 0;
        const uf_shape shape = uf_param_tensor_shape(weights);
        site->weight_shape.rank = (size_t)shape.rank;
        memcpy(site->weight_shape.sizes, shape.sizes, sizeof shape.sizes);
    }
    site->bias = op->bias == UF_NONE ? 0 : op->value.width;
    for (int slot = 2; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(graph, op, slot);
        site->statistics += param && !param->derived ? param->rows * param->columns : 0;
    }
}

unflip_site unflip_model_site(const unflip_model *model, size_t index, double tokens) {
    const uf_graph *graph = &model->loaded->graph;
    if (index >= graph->ops.count)
        return (unflip_site){0};
    const uf_op *op = &graph->ops.items[index];
    const double rows = uf_op_rows(op, tokens), keys = op->attributes.causal ? (tokens + 1) / 2 : tokens;
    const size_t most_keys = op->attributes.group ? op->attributes.group : (size_t)tokens;
    unflip_site site = {.name = op->name,
                        .role = op->role,
                        .stack = op->stack,
                        .type = UF_TYPE_NAMES[op->value.type],
                        .layer = op->layer,
                        .heads = op->value.heads,
                        .width = op->value.width,
                        .single = op->value.rows == 1,
                        .values = rows * uf_op_row_values(op, keys),
                        .operations = rows * uf_op_work(graph, op, keys),
                        .op = op->kind->name,
                        .shape.rank = (size_t)op->value.shape.rank,
                        .copy_bytes = op->kind->needs ? op->kind->needs(graph, op, most_keys).copy : 0};
    memcpy(site.shape.sizes, op->value.shape.sizes, sizeof op->value.shape.sizes);
    describe_params(graph, op, &site);
    return site;
}
