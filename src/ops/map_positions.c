/* DETR's positions in a feature map (Carion et al. 2020). The first half of a row's channels tell its y and
 * the rest its x: each is scaled to end at 2 pi, and gives a sine and a cosine for each of some wavelengths.
 */
#include "kernels/scalar.h"
#include "ops/ops.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)graph, (void)err;
    const uf_position_grid *grid = op->attributes.more;
    uf_value_set_shape(&op->value, (uf_shape){2, {grid->height * grid->width, op->value.width}}, 1);
    return true;
}

static void compute(const uf_region *region) {
    const uf_position_grid *grid = region->op->attributes.more;
    const size_t half = region->op->value.width / 2;
    for (size_t i = 0; i < region->width; i++) {
        const size_t channel = (region->first + i) % half;
        const bool tells_y = region->first + i < half;
        const double wavelength = uf_exp((double)(channel - channel % 2) / (double)half * uf_log(10000)),
                     step = 2 * M_PI / ((double)(tells_y ? grid->height : grid->width) + 1e-6) / wavelength;
        for (size_t r = 0; r < region->count; r++) {
            const size_t row = region->rows[r].index, place = tells_y ? row / grid->width : row % grid->width;
            double sine, cosine;
            uf_sin_cos((double)(place + 1) * step, &sine, &cosine);
            region->out[r][i] = (float)(channel % 2 ? cosine : sine);
        }
    }
}

const uf_op_descriptor uf_op_map_positions = {.name = "map_positions", .shape = shape, .compute = compute};
