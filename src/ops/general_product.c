/* A batch of matrix products of two values. The second has a row for each column of the result. */
#include "ops/general.h"

static void compute(const uf_region *region) {
    const size_t depth = uf_input_value(region->graph, region->op, 0)->width;
    for (size_t r = 0; r < region->count; r++) {
        const size_t matrix = region->rows[r].index / region->op->attributes.group;
        void *const *columns = uf_input_rows(region, 1, region->rows[r].of) + matrix * region->width;
        for (size_t i = 0; i < region->width; i++)
            region->out[r][i] = region->graph->kernels->dot(region->in[0][r], columns[i], depth);
    }
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)keys;
    return (double)op->value.width * (double)uf_input_value(graph, op, 0)->width;
}

const uf_op_descriptor uf_op_general_product = {.name = "general_product",
                                                .shape = uf_given_shape,
                                                .compute = compute,
                                                .whole_rows = true,
                                                .needs_f32_inputs = true,
                                                .cost = cost};
