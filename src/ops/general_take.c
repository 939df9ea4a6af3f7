/* Rows of a value or of a table, chosen by computed indices. A negative index counts from the end, and one
 * that is out of range gives NaN. */
#include "ops/general.h"

static void compute(const uf_region *region) {
    const uf_param *table = uf_op_param(region->graph, region->op, 0);
    const size_t in_row = uf_input_value(region->graph, region->op, 0)->width;
    const double choices = (double)(table ? table->rows : uf_input_value(region->graph, region->op, 1)->rows);
    for (size_t r = 0; r < region->count; r++) {
        const uf_row row = region->rows[r];
        const float given =
            ((const float *)uf_input_rows(region, 0, row.of)[row.index / in_row])[row.index % in_row];
        const double index = given < 0 ? given + choices : given;
        float *y = region->out[r];
        if (!(index >= 0 && index < choices)) {
            for (size_t i = 0; i < region->width; i++)
                y[i] = NAN;
            continue;
        }
        const float *x = table
                             ? uf_param_row(table, (size_t)index, region->first, region->width, y)
                             : (const float *)uf_input_rows(region, 1, row.of)[(size_t)index] + region->first;
        memmove(y, x, region->width * sizeof *y);
    }
}

const uf_op_descriptor uf_op_general_take = {.name = "general_take",
                                             .shape = uf_given_shape,
                                             .map_rows = uf_map_all_rows,
                                             .compute = compute,
                                             .needs_f32_inputs = true,
                                             .erases_nan = true};
