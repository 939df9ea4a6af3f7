/* Attention's result: the values, weighted. Its copy is one head's values, packed. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    const uf_op *weights = &graph->ops.items[op->in[0]];
    const size_t width = (size_t)weights->value.heads * uf_key_head_width(graph, op);
    op->attributes.causal = weights->attributes.causal;
    op->attributes.key_window = weights->attributes.key_window;
    op->attributes.group = weights->attributes.group;
    op->value.heads = weights->value.heads;
    uf_value_set_shape(&op->value, (uf_shape){2, {weights->value.rows, width}}, 1);
    return true;
}

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    return (uf_needs){.copy = keys * uf_padded(uf_key_head_width(graph, op)) * sizeof(float)};
}

static void begin_head(const uf_region *region) {
    region->graph->kernels->pack_columns(region->copy, region->key_rows,
                                         uf_input_value(region->graph, region->op, 1)->type, region->keys,
                                         uf_key_head_first(region), region->op->value.block);
}

/* Packing takes whole vectors, with whatever follows the head. */
static uint32_t copy_total(const uf_region *region) {
    return region->graph->kernels->total(region->key_rows, uf_input_value(region->graph, region->op, 1)->type,
                                         region->keys, uf_key_head_first(region),
                                         uf_padded(region->op->value.block));
}

static void product(const uf_region *region, uf_product *p) {
    *p = (uf_product){.x = region->in[0],
                      .y = region->out,
                      .rows = region->count,
                      .depth = region->keys,
                      .width = region->width,
                      .panels = region->copy,
                      .panel_depth = region->keys,
                      .block = region->op->value.block};
}

/* Masked keys are skipped, not weighted by 0, which would let a later token's infinity through. A tile of
 * rows takes the keys that all of them see together, and then each row takes its own. */
static void compute_causal(const uf_region *region) {
    const uf_product_kernel *kernel = &region->graph->kernels->products[UF_F32];
    uf_product p;
    product(region, &p);
    for (size_t r = 0, shared = 0; r < region->count; r++) {
        const size_t seen = uf_position(region->rows[r]) + 1;
        p.x = region->in[0] + r, p.y = region->out + r;
        p.resume = r % kernel->tile_rows != 0;
        p.rows = p.resume ? 1 : UF_MIN(kernel->tile_rows, region->count - r);
        p.x_first = p.resume ? shared : 0;
        p.panels = (const float *)region->copy + p.x_first * UF_LANES;
        p.depth = seen - p.x_first;
        shared = p.resume ? shared : seen;
        kernel->multiply(&p);
    }
}

/* Each row starts at a key of its own, so rows share no tile. */
static void compute_in_window(const uf_region *region) {
    uf_product p;
    product(region, &p);
    p.rows = 1;
    for (size_t r = 0; r < region->count; r++) {
        const size_t query = uf_position(region->rows[r]);
        p.x = region->in[0] + r, p.y = region->out + r;
        p.x_first = uf_first_key(region->op, query);
        p.panels = (const float *)region->copy + p.x_first * UF_LANES;
        p.depth = uf_end_of_keys(region->op, query, region->keys) - p.x_first;
        region->graph->kernels->products[UF_F32].multiply(&p);
    }
}

static void compute(const uf_region *region) {
    const uf_attributes *attributes = &region->op->attributes;
    if (attributes->key_window && attributes->key_window < region->keys)
        compute_in_window(region);
    else
        (attributes->causal ? compute_causal : uf_compute_product)(region);
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    return uf_op_row_values(&graph->ops.items[op->in[0]], keys) * (double)uf_key_head_width(graph, op);
}

const uf_op_descriptor uf_op_context = {
    .name = "context",
    .shape = shape,
    .map_rows = uf_map_keys,
    .compute = compute,
    .head_blocks = true,
    .needs = needs,
    .begin_head = begin_head,
    .copy_total = copy_total,
    .product = product,
    .cost = cost,
};
