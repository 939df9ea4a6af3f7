/* The row of a table for each index in an array that the caller gives. Whoever feeds it checks their range.
 */
#include "ops/general.h"

static size_t table_row(const uf_graph *graph, const uf_op *op, uf_row row) {
    const uf_input_place *place = op->attributes.more;
    const float index = row.of->feed->arrays[place->first + row.index];
    return index < 0 ? uf_op_param(graph, op, 0)->rows - (size_t)-index : (size_t)index;
}

static void compute(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++) {
        const float *x = uf_param_row(uf_op_param(region->graph, region->op, 0),
                                      table_row(region->graph, region->op, region->rows[r]), region->first,
                                      region->width, region->out[r]);
        memmove(region->out[r], x, region->width * sizeof *x);
    }
}

const uf_op_descriptor uf_op_embedding = {
    .name = "embedding", .shape = uf_given_shape, .compute = compute, .table_row = table_row};
