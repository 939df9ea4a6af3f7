/* The maximum or the mean under a sliding window. */
#include "ops/sliding.h"

static void pool_window(const uf_region *region, size_t r) {
    const uf_op *op = region->op;
    const uf_kernels *kernels = region->graph->kernels;
    const uf_type type = uf_input_value(region->graph, op, 0)->type;
    const bool takes_maximum = op->attributes.poolings[0] == UF_POOL_MAX;
    void *const *input = uf_input_rows(region, 0, region->rows[r].of);
    const int32_t *window = op->maps[0].table + region->rows[r].index * op->maps[0].count;
    float *y = region->out[r];
    size_t taken = 0, padding = 0;
    for (size_t k = 0; k < op->maps[0].count; k++) {
        padding += window[k] == UF_PADDING;
        if (window[k] < 0)
            continue;
        const float *x =
            uf_as_floats(region, 0, uf_column_at(input[window[k]], type, region->first), region->width);
        if (takes_maximum && taken)
            kernels->maximum(y, x, y, region->width);
        else
            kernels->add_scaled(y, x, 1, taken ? y : NULL, region->width);
        taken++;
    }
    for (size_t i = 0; !taken && i < region->width; i++) /* a dilated window may miss the map */
        y[i] = takes_maximum ? -INFINITY : 0;
    if (!takes_maximum)
        kernels->add_scaled(y, y, 1 / (float)(taken + (op->attributes.sliding.counts_padding ? padding : 0)),
                            NULL, region->width);
}

static void compute(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++)
        pool_window(region, r);
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)graph, (void)keys;
    return (double)(op->maps[0].count * op->value.width);
}

const uf_op_descriptor uf_op_sliding_pool = {.name = "sliding_pool",
                                             .shape = uf_sliding_shape,
                                             .map_rows = uf_sliding_map,
                                             .compute = compute,
                                             .cost = cost};
