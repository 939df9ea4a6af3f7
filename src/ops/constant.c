/* A tensor that depends on no input's values: the first rows of its weights, or else the rows in `more`. */
#include "ops/general.h"

static size_t table_row(const uf_graph *graph, const uf_op *op, uf_row row) {
    (void)graph, (void)op;
    return row.index;
}

static void compute(const uf_region *region) {
    const uf_param *table = uf_op_param(region->graph, region->op, 0);
    const float *listed = region->op->attributes.more;
    for (size_t r = 0; r < region->count; r++) {
        const size_t row = region->rows[r].index;
        const float *x = table ? uf_param_row(table, row, region->first, region->width, region->out[r])
                               : listed + row * region->op->value.width + region->first;
        memmove(region->out[r], x, region->width * sizeof *x);
    }
}

const uf_op_descriptor uf_op_constant = {
    .name = "constant", .shape = uf_given_shape, .compute = compute, .table_row = table_row};
