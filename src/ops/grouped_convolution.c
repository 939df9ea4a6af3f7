/* A convolution whose channels are in groups, each of which sees only its own inputs. A group is too narrow
 * to be worth a checksum, so the op is checked by computing it twice. Its input is always f32. */
#include "ops/sliding.h"

static size_t window_pointers(const uf_op *op) {
    return uf_padded(UF_REGION_ROWS * op->maps[0].count);
}

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)graph, (void)keys;
    return (uf_needs){.scratch =
                          window_pointers(op) * sizeof(void *) + UF_REGION_ROWS * UF_LANES * sizeof(float)};
}

/* With a group for each channel, neighbouring channels are the lanes of a vector. */
static void convolve_depthwise(const uf_region *region, const void **windows, const uf_epilogue *epilogue) {
    uf_product p = {.x = windows,
                    .segments = region->op->maps[0].count,
                    .y = region->out,
                    .x_first = region->first,
                    .rows = region->count,
                    .width = region->width,
                    .depthwise = true,
                    .epilogue = *epilogue};
    uf_product_weights(region->graph, region->op, region->first, &p);
    region->graph->kernels->products[UF_F32].multiply(&p);
}

/* Columns [first, end) lie in one group and one panel. The whole panel is multiplied by that group's inputs,
 * and the other columns are thrown away. */
static void convolve_piece(const uf_region *region, const void **windows, size_t first, size_t end) {
    const uf_op *op = region->op;
    const size_t groups = op->attributes.sliding.groups, panel = first / UF_LANES * UF_LANES;
    float *sums = (float *)(windows + window_pointers(op)), *rows[UF_REGION_ROWS];
    for (size_t r = 0; r < region->count; r++)
        rows[r] = sums + r * UF_LANES;
    uf_product p = {.x = windows,
                    .segments = op->maps[0].count,
                    .y = rows,
                    .x_first = first / (op->value.width / groups) *
                               (uf_input_value(region->graph, op, 0)->width / groups),
                    .rows = region->count,
                    .width = UF_LANES};
    uf_product_weights(region->graph, op, panel, &p);
    region->graph->kernels->products[UF_F32].multiply(&p);
    for (size_t r = 0; r < region->count; r++)
        memcpy(region->out[r] + (first - region->first), sums + r * UF_LANES + (first - panel),
               (end - first) * sizeof *sums);
}

static void apply_epilogue(const uf_region *region, const uf_epilogue *epilogue) {
    const uf_kernels *kernels = region->graph->kernels;
    for (size_t r = 0; r < region->count; r++) {
        float *y = region->out[r];
        if (epilogue->scale)
            kernels->scale_and_shift(y, y, epilogue->scale, epilogue->shift, region->width);
        if (epilogue->addends)
            kernels->add_scaled(y, y, 1, epilogue->addends[r], region->width);
        if (epilogue->activation != UF_IDENTITY)
            kernels->activate(y, y, region->width, epilogue->activation);
    }
}

static void compute_fused(const uf_region *region, const uf_epilogue *epilogue) {
    const uf_op *op = region->op;
    const size_t groups = op->attributes.sliding.groups, group_width = op->value.width / groups,
                 last = region->first + region->width;
    uf_gather_windows(region, region->scratch);
    if (group_width == 1 && uf_input_value(region->graph, op, 0)->width == groups) {
        convolve_depthwise(region, region->scratch, epilogue);
        return;
    }
    for (size_t first = region->first, end; first < last; first = end) {
        end = UF_MIN(last, UF_MIN(UF_ROUND_UP(first + 1, group_width), uf_padded(first + 1)));
        convolve_piece(region, region->scratch, first, end);
    }
    apply_epilogue(region, epilogue);
}

static void compute(const uf_region *region) {
    compute_fused(region, &(uf_epilogue){0});
}

const uf_op_descriptor uf_op_grouped_convolution = {
    .name = "grouped_convolution",
    .shape = uf_sliding_shape,
    .map_rows = uf_sliding_map,
    .compute = compute,
    .compute_fused = compute_fused,
    .needs = needs,
    .needs_f32_inputs = true,
    .cost = uf_weights_cost,
};
