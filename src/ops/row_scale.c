/* The scale that brings one row within int8's range; or all but its outliers, which are then listed. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    uf_shape_with_width(graph, op, UF_MAX(1, op->value.width));
    return true;
}

static void compute(const uf_region *region) {
    const size_t width = uf_input_value(region->graph, region->op, 0)->width;
    for (size_t r = 0; r < region->count; r++) {
        const float *x = uf_as_floats(region, 0, region->in[0][r], width);
        if (uf_lists_outliers(&region->op->value))
            region->graph->kernels->list_outliers(region->out[r], x, width);
        else
            *region->out[r] = region->graph->kernels->int8_scale(x, width);
    }
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)keys;
    return (double)uf_input_value(graph, op, 0)->width;
}

const uf_op_descriptor uf_op_row_scale = {
    .name = "row_scale", .shape = shape, .compute = compute, .whole_rows = true, .cost = cost};
