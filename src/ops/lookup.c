/* A row of a table for each token: a word's embedding, a position's, or a class token. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    if (op->inputs)
        return uf_shape_of_own_width(graph, op, err);
    /* The caller may fix the number of rows; otherwise it is UF_TOKENS. */
    uf_value_set_shape(&op->value, (uf_shape){2, {op->value.rows, op->value.width}}, 1);
    return true;
}

static size_t table_row(const uf_graph *graph, const uf_op *op, uf_row row) {
    const uf_feed *feed = row.of->feed;
    switch (op->attributes.index) {
    case UF_BY_TOKEN: return (size_t)feed->ids[row.index];
    case UF_BY_POSITION: return uf_position_id(row);
    case UF_BY_TYPE: return row.index >= feed->second_start && uf_op_param(graph, op, 0)->rows > 1;
    default: return 0;
    }
}

static void compute(const uf_region *region) {
    const uf_op *op = region->op;
    const uf_kernels *kernels = region->graph->kernels;
    const bool replaces_one = op->attributes.index == UF_BY_FIRST || op->attributes.index == UF_BY_SECOND;
    const size_t replaced = op->attributes.index == UF_BY_SECOND;
    for (size_t r = 0; r < region->count; r++) {
        const float *addend = uf_input(region, 0, r);
        float *y = region->out[r];
        if (replaces_one && region->rows[r].index != replaced) {
            kernels->add_scaled(y, addend, 1, NULL, region->width);
            continue;
        }
        const float *entry =
            uf_param_row(uf_op_param(region->graph, op, 0), table_row(region->graph, op, region->rows[r]),
                         region->first, region->width, y);
        kernels->add_scaled(y, entry, op->attributes.scale, replaces_one ? NULL : addend, region->width);
    }
}

const uf_op_descriptor uf_op_lookup = {
    .name = "lookup", .shape = shape, .compute = compute, .table_row = table_row};
