/* One row for a whole text or feature map. Several poolings lie side by side in it. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    const size_t width = uf_input_value(graph, op, 0)->width * (size_t)op->attributes.pooling_count;
    uf_value_set_shape(&op->value, (uf_shape){2, {1, width}}, 1);
    return true;
}

static bool map_rows(uf_graph *graph, uf_op *op, unflip_error *err) {
    op->maps[0].reach = UF_FIRST_ROW;
    return (op->attributes.pooling_count == 1 && op->attributes.poolings[0] == UF_POOL_FIRST) ||
           uf_map_all_rows(graph, op, err);
}

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)keys;
    return (uf_needs){.scratch = uf_padded(uf_input_value(graph, op, 0)->width) * sizeof(float)};
}

/* A map has thousands of positions, over which one running sum would lose several digits. */
static void sum_rows(const uf_region *region, const float *const *rows, size_t count, float *y) {
    enum { POSITIONS_AT_ONCE = 112 };
    const uf_kernels *kernels = region->graph->kernels;
    const uf_value *input = uf_input_value(region->graph, region->op, 0);
    const size_t step = input->rows == UF_TOKENS ? count : POSITIONS_AT_ONCE;
    for (size_t done = 0; done < count; done += step) {
        kernels->sum_rows(done ? region->scratch : y, rows + done, UF_MIN(step, count - done), input->width);
        if (done)
            kernels->add_scaled(y, region->scratch, 1, y, input->width);
    }
}

static void pool(const uf_region *region, const uf_member *of, uf_pooling pooling, float *y) {
    const uf_kernels *kernels = region->graph->kernels;
    const uf_value *input = uf_input_value(region->graph, region->op, 0);
    void *const *rows = uf_input_rows(region, 0, of);
    const size_t width = input->width, end = uf_value_rows(input, of->feed->tokens),
                 first = UF_MIN(of->feed->pool_first, end - 1);
    if (pooling == UF_POOL_FIRST || pooling == UF_POOL_AFTER_PROMPT || pooling == UF_POOL_LAST) {
        const size_t chosen = pooling == UF_POOL_LAST ? end - 1 : pooling == UF_POOL_FIRST ? 0 : first;
        memcpy(y, uf_as_floats(region, 0, rows[chosen], width), width * sizeof *y);
        return;
    }
    const bool plain_sum =
        uf_storage_of(input->type) == UF_F32 && (pooling == UF_POOL_MEAN || pooling == UF_POOL_ROOT);
    float total = plain_sum ? (float)(end - first) : 0;
    if (plain_sum)
        sum_rows(region, (const float *const *)rows + first, end - first, y);
    for (size_t t = first; !plain_sum && t < end; t++) {
        const float *x = uf_as_floats(region, 0, rows[t], width);
        const float weight = pooling == UF_POOL_WEIGHTED ? (float)(t + 1) : 1;
        total += weight;
        if (pooling == UF_POOL_MAX && t > first)
            kernels->maximum(y, x, y, width);
        else
            kernels->add_scaled(y, x, weight, t > first ? y : NULL, width);
    }
    if (pooling != UF_POOL_MAX)
        kernels->add_scaled(y, y, 1 / (pooling == UF_POOL_ROOT ? sqrtf(total) : total), NULL, width);
}

static void compute(const uf_region *region) {
    const uf_attributes *attributes = &region->op->attributes;
    const size_t width = uf_input_value(region->graph, region->op, 0)->width;
    for (size_t r = 0; r < region->count; r++)
        for (int i = 0; i < attributes->pooling_count; i++)
            pool(region, region->rows[r].of, attributes->poolings[i], region->out[r] + (size_t)i * width);
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    return uf_first_input_rows(graph, op, keys) * (double)op->value.width;
}

const uf_op_descriptor uf_op_pool = {.name = "pool",
                                     .shape = shape,
                                     .map_rows = map_rows,
                                     .compute = compute,
                                     .needs = needs,
                                     .whole_rows = true,
                                     .cost = cost};
