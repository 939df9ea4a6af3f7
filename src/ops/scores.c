/* Attention's scores, Q K^T, before any scale, bias or mask. Its copy is one head's keys, packed. */
#include "ops/shared.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    const uf_value *queries = uf_input_value(graph, op, 0);
    const size_t keys = op->attributes.group ? op->attributes.group : uf_input_value(graph, op, 1)->rows;
    op->value.by_head = true;
    op->value.heads = queries->heads;
    uf_value_set_shape(&op->value, (uf_shape){3, {(size_t)queries->heads, queries->rows, keys}}, 2);
    return true;
}

/* Narrow queries are widened, since attention's own products are in f32. */
typedef struct {
    const void *rows[UF_QUERY_ROWS];
    float values[UF_QUERY_ROWS][UF_MAX_HEAD_WIDTH];
} wide_queries;

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    return (uf_needs){
        .copy = uf_padded(keys) * uf_key_head_width(graph, op) * sizeof(float),
        .scratch = uf_storage_of(uf_input_value(graph, op, 0)->type) == UF_F32 ? 0 : sizeof(wide_queries)};
}

static void begin_head(const uf_region *region) {
    region->graph->kernels->pack_rows(
        region->copy, region->key_rows, uf_input_value(region->graph, region->op, 1)->type, region->keys,
        uf_key_head_first(region), uf_key_head_width(region->graph, region->op));
}

/* The last panel is filled up with the last key. */
static uint32_t copy_total(const uf_region *region) {
    const size_t width = uf_key_head_width(region->graph, region->op);
    return uf_key_rows_total(region, 0, width) + (uint32_t)(uf_padded(region->keys) - region->keys) *
                                                     uf_key_rows_total(region, region->keys - 1, width);
}

static void product(const uf_region *region, uf_product *p) {
    const size_t depth = uf_key_head_width(region->graph, region->op);
    const uf_type type = uf_input_value(region->graph, region->op, 0)->type;
    *p = (uf_product){.x = region->in[0],
                      .y = region->out,
                      .x_first = region->head * depth,
                      .rows = region->count,
                      .depth = depth,
                      .width = uf_region_width(region, region->count - 1),
                      .panels = (const float *)region->copy + region->first * depth,
                      .panel_depth = depth,
                      .block = region->op->value.block};
    if (uf_storage_of(type) == UF_F32)
        return;
    wide_queries *wide = region->scratch;
    for (size_t r = 0; r < region->count; r++) {
        region->graph->kernels->widen(wide->values[r], uf_column_at(p->x[r], type, p->x_first), type, depth);
        wide->rows[r] = wide->values[r];
    }
    p->x = wide->rows, p->x_first = 0;
}

/* Leaves out the panels of keys that lie before every row's window. */
static void compute_in_window(const uf_region *region, uf_product p) {
    const size_t skipped = uf_region_masked(region, 0) / UF_LANES * UF_LANES;
    float *out[UF_QUERY_ROWS];
    for (size_t r = 0; r < region->count; r++)
        out[r] = region->out[r] + skipped;
    p.y = out, p.panels = (const float *)p.panels + skipped * p.depth, p.width = uf_padded(p.width) - skipped;
    if (p.width)
        region->graph->kernels->products[UF_F32].multiply(&p);
    for (size_t r = 0; r < region->count; r++)
        memset(region->out[r], 0, uf_region_masked(region, r) * sizeof(float));
}

static void compute(const uf_region *region) {
    uf_product p;
    product(region, &p);
    if (region->op->attributes.key_window) {
        compute_in_window(region, p);
        return;
    }
    p.width = uf_padded(p.width); /* whole vectors store faster, and the row has room */
    region->graph->kernels->products[UF_F32].multiply(&p);
}

static double cost(const uf_graph *graph, const uf_op *op, double keys) {
    return uf_op_row_values(op, keys) * (double)uf_key_head_width(graph, op);
}

const uf_op_descriptor uf_op_scores = {
    .name = "scores",
    .shape = shape,
    .map_rows = uf_map_keys,
    .compute = compute,
    .needs = needs,
    .begin_head = begin_head,
    .copy_total = copy_total,
    .product = product,
    .cost = cost,
};
