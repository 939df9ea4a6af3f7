/* Each row is a weighted sum of some rows of the input: interpolation along one axis. */
#include "ops/general.h"

static void compute(const uf_region *region) {
    const uf_row_map *map = &region->op->maps[0];
    const uf_type type = uf_input_value(region->graph, region->op, 0)->type;
    const float *weights = region->op->attributes.more;
    for (size_t r = 0; r < region->count; r++) {
        void *const *rows = uf_input_rows(region, 0, region->rows[r].of);
        float *y = region->out[r];
        for (size_t k = 0, tap = region->rows[r].index * map->count; k < map->count; k++, tap++) {
            const void *x = uf_column_at(rows[map->table[tap]], type, region->first);
            region->graph->kernels->add_scaled(y, uf_as_floats(region, 0, x, region->width), weights[tap],
                                               k ? y : NULL, region->width);
        }
    }
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)graph, (void)keys;
    return (double)(op->maps[0].count * op->value.width);
}

const uf_op_descriptor uf_op_resample = {
    .name = "resample", .shape = uf_given_shape, .compute = compute, .cost = cost};
