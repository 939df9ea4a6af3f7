/* A reduction, a softmax or a running sum along each row. */
#include "ops/general.h"

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)keys;
    return (uf_needs){.scratch = uf_padded(uf_input_value(graph, op, 0)->width) * sizeof(double)};
}

static void compute(const uf_region *region) {
    const uf_line_function *function = region->op->attributes.more;
    const size_t count = uf_input_value(region->graph, region->op, 0)->width;
    double *line = region->scratch;
    for (size_t r = 0; r < region->count; r++) {
        const float *x = uf_as_floats(region, 0, region->in[0][r], count);
        if (*function == UF_LINE_SOFTMAX) {
            region->graph->kernels->softmax(region->out[r], x, count, 1, NULL);
            continue;
        }
        for (size_t i = 0; i < count; i++)
            line[i] = x[i];
        uf_apply_to_line(*function, line, line, count);
        for (size_t i = 0; i < region->width; i++)
            region->out[r][i] = (float)line[i];
    }
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)keys;
    return (double)uf_input_value(graph, op, 0)->width;
}

const uf_op_descriptor uf_op_general_reduce = {.name = "general_reduce",
                                               .shape = uf_given_shape,
                                               .compute = compute,
                                               .whole_rows = true,
                                               .needs = needs,
                                               .erases_nan = true,
                                               .cost = cost};
