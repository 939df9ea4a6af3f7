/* One int8 scale for a whole feature map. A convolution adds up integers from neighbouring positions, so they
 * cannot each have their own. Its input is the scale of each row, which keeps most of the work local. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)graph, (void)err;
    uf_value_set_shape(&op->value, (uf_shape){2, {1, 1}}, 1);
    return true;
}

static void compute(const uf_region *region) {
    const size_t rows = uf_input_value(region->graph, region->op, 0)->rows;
    for (size_t r = 0; r < region->count; r++) {
        const float *const *scales = (const float *const *)uf_input_rows(region, 0, region->rows[r].of);
        float greatest = 0;
        for (size_t i = 0; i < rows && !isnan(greatest); i++)
            greatest = *scales[i] <= greatest ? greatest : *scales[i];
        *region->out[r] = greatest;
    }
}

const uf_op_descriptor uf_op_map_scale = {
    .name = "map_scale",
    .shape = shape,
    .map_rows = uf_map_all_rows,
    .compute = compute,
    .whole_rows = true,
    .needs_f32_inputs = true,
    .cost = uf_first_input_rows,
};
