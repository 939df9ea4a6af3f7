/* An array that the caller gives, such as an image, turned into rows of channels. */
#include "ops/ops.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)graph, (void)err;
    uf_value_set_shape(&op->value, op->value.shape, op->value.channel_axis);
    return true;
}

static void compute(const uf_region *region) {
    const uf_value *value = &region->op->value;
    const uf_input_place *place = region->op->attributes.more;
    const size_t step = uf_channel_step(value), width = region->width,
                 skipped = (place ? place->first : 0) + region->first * step;
    const uf_row *rows = region->rows;
    float *const *out = region->out;
    for (size_t r = 0, count = region->count; r < count; r++) {
        const size_t row = rows[r].index;
        const float *x = rows[r].of->feed->arrays + skipped + row;
        float *y = out[r];
        if (row >= step)
            x += row / step * (value->width - 1) * step;
        if (step == 1) {
            memcpy(y, x, width * sizeof *y);
        } else if (width == 3) { /* an image, whose rows are too short for a loop */
            y[0] = x[0], y[1] = x[step], y[2] = x[2 * step];
        } else {
            for (size_t i = 0; i < width; i++)
                y[i] = x[i * step];
        }
    }
}

const uf_op_descriptor uf_op_input = {
    .name = "input", .shape = shape, .compute = compute, .writes_no_padding = true};
