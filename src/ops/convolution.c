/* A convolution is a fully connected layer whose input row is in segments: the rows under its window. They
 * are read where they lie, so it has the same kernel and the same checksums. */
#include "ops/sliding.h"

static bool map_rows(uf_graph *graph, uf_op *op, unflip_error *err) {
    const uf_sliding *s = &op->attributes.sliding;
    const bool pointwise =
        s->size[0] * s->size[1] * s->stride[0] * s->stride[1] == 1 &&
        !(s->before[0] | s->before[1] | s->after[0] | s->after[1] | s->extra[0] | s->extra[1]);
    return pointwise || uf_sliding_map(graph, op, err);
}

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    uf_needs all = uf_operand_needs(graph, op, keys);
    all.scratch = UF_REGION_ROWS * op->maps[0].count * sizeof(void *);
    return all;
}

static void product(const uf_region *region, uf_product *p) {
    uf_weights_product(region, p);
    if (region->op->maps[0].reach != UF_LISTED_ROWS)
        return;
    uf_gather_windows(region, region->scratch);
    p->x = region->scratch;
    p->segments = region->op->maps[0].count;
}

const uf_op_descriptor uf_op_convolution = {
    .name = "convolution",
    .shape = uf_sliding_shape,
    .map_rows = map_rows,
    .compute = uf_compute_product,
    .compute_fused = uf_compute_fused_product,
    .needs = needs,
    .product = product,
    .bounds = UF_CHANNEL_BOUNDS,
    .cost = uf_weights_cost,
};
