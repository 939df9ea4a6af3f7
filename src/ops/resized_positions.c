/* Adds learned positions to the patches of an image that has another size than they were learned for. Their
 * square grid is resized as by PyTorch's bicubic `interpolate`, on every run, so that a flip in the table
 * does what it does there. Row 0 of the table and of the input is the class token's. */
#include "ops/ops.h"

enum { TAPS = 4 };

typedef struct {
    size_t places[TAPS];
    float weights[TAPS];
} axis_taps;

/* Keys' cubic convolution kernel, with PyTorch's constant. */
static float cubic(float distance) {
    const float a = -0.75F;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

static axis_taps taps_at(size_t place, size_t from_size, size_t to_size) {
    const float centre = (float)from_size / (float)to_size * ((float)place + 0.5F) - 0.5F;
    axis_taps taps;
    for (int i = 0; i < TAPS; i++) {
        const float source = floorf(centre) + (float)(i - 1);
        taps.places[i] = UF_MIN((size_t)fmaxf(source, 0), from_size - 1);
        taps.weights[i] = cubic(fabsf(centre - source));
    }
    return taps;
}

static void add_entry(const uf_region *region, float *y, size_t entry, float weight, const float *addend) {
    const uf_param *table = uf_op_param(region->graph, region->op, 0);
    region->graph->kernels->add_scaled(y, table->data + uf_param_index(table, entry, region->first), weight,
                                       addend, region->width);
}

static void compute(const uf_region *region) {
    const uf_position_grid *grid = region->op->attributes.more;
    for (size_t r = 0; r < region->count; r++) {
        const float *sum = uf_input(region, 0, r);
        if (!region->rows[r].index) {
            add_entry(region, region->out[r], 0, 1, sum);
            continue;
        }
        const size_t patch = region->rows[r].index - 1;
        const axis_taps down = taps_at(patch / grid->width, grid->side, grid->height),
                        across = taps_at(patch % grid->width, grid->side, grid->width);
        for (int y = 0; y < TAPS; y++)
            for (int x = 0; x < TAPS; x++, sum = region->out[r])
                add_entry(region, region->out[r], 1 + down.places[y] * grid->side + across.places[x],
                          down.weights[y] * across.weights[x], sum);
    }
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    (void)graph, (void)keys;
    return TAPS * TAPS * (double)op->value.width;
}

const uf_op_descriptor uf_op_resized_positions = {
    .name = "resized_positions", .compute = compute, .cost = cost};
