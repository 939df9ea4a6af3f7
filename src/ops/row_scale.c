/* The scale that brings one row within int8's range. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    uf_shape_with_width(graph, op, 1);
    return true;
}

static void compute(const uf_region *region) {
    const size_t width = uf_input_value(region->graph, region->op, 0)->width;
    for (size_t r = 0; r < region->count; r++)
        *region->out[r] =
            region->graph->kernels->int8_scale(uf_as_floats(region, 0, region->in[0][r], width), width);
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)keys;
    return (double)uf_input_value(graph, op, 0)->width;
}

const uf_op_descriptor uf_op_row_scale = {
    .name = "row_scale", .shape = shape, .compute = compute, .whole_rows = true, .cost = cost};
