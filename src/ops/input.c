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
    const size_t step = uf_channel_step(value);
    for (size_t r = 0; r < region->count; r++) {
        const size_t row = region->rows[r].index, outer = row < step ? 0 : row / step;
        const float *x = region->rows[r].of->feed->arrays + (place ? place->first : 0) +
                         (outer * (value->width - 1) + region->first) * step + row;
        float *y = region->out[r];
        if (step == 1)
            memcpy(y, x, region->width * sizeof *y);
        for (size_t i = 0; step > 1 && i < region->width; i++)
            y[i] = x[i * step];
    }
}

const uf_op_descriptor uf_op_input = {.name = "input", .shape = shape, .compute = compute};
