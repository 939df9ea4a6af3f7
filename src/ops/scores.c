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

/* Queries and keys of bf16 are multiplied as they are, where the processor has an instruction for it. Their
 * products are exact either way. A second computation has only f32, so this needs checksums. */
static bool multiplies_bf16(const uf_graph *graph, const uf_op *op, size_t keys) {
    return uf_op_suits_checksums(op, keys) && uf_input_value(graph, op, 0)->type == UF_BF16 &&
           uf_input_value(graph, op, 1)->type == UF_BF16 &&
           !graph->kernels->products[UF_BF16].operand_size(uf_key_head_width(graph, op));
}

/* Words in a packed key. */
static size_t key_words(const uf_graph *graph, const uf_op *op, size_t keys) {
    return uf_key_head_width(graph, op) / (multiplies_bf16(graph, op, keys) ? 2 : 1);
}

/* Otherwise narrow queries are widened. */
typedef struct {
    const void *rows[UF_QUERY_ROWS];
    float values[UF_QUERY_ROWS][UF_MAX_HEAD_WIDTH];
} wide_queries;

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    return (uf_needs){
        .copy = uf_padded(keys) * key_words(graph, op, keys) * sizeof(float),
        .scratch = uf_storage_of(uf_input_value(graph, op, 0)->type) == UF_F32 ? 0 : sizeof(wide_queries)};
}

/* The head's part of each key, in the type in which it is packed. Pairs of bf16 move as words of f32 do. */
typedef struct {
    uf_type type;
    size_t first, width;
} key_part;

static key_part key_part_of(const uf_region *region) {
    const size_t first = uf_key_head_first(region),
                 words = key_words(region->graph, region->op, region->keys);
    return multiplies_bf16(region->graph, region->op, region->keys)
               ? (key_part){UF_F32, first / 2, words}
               : (key_part){uf_input_value(region->graph, region->op, 1)->type, first, words};
}

static void begin_head(const uf_region *region) {
    const key_part part = key_part_of(region);
    region->graph->kernels->pack_rows(region->copy, region->key_rows, part.type, region->keys, part.first,
                                      part.width);
}

/* The last panel is filled up with the last key. */
static uint32_t copy_total(const uf_region *region) {
    const uf_kernels *kernels = region->graph->kernels;
    const key_part part = key_part_of(region);
    return kernels->total(region->key_rows, part.type, region->keys, part.first, part.width) +
           (uint32_t)(uf_padded(region->keys) - region->keys) *
               kernels->total(region->key_rows + region->keys - 1, part.type, 1, part.first, part.width);
}

static void product(const uf_region *region, uf_product *p) {
    const size_t depth = uf_key_head_width(region->graph, region->op),
                 words = key_words(region->graph, region->op, region->keys);
    const uf_type type = uf_input_value(region->graph, region->op, 0)->type;
    *p = (uf_product){.type = words < depth ? UF_BF16 : UF_F32,
                      .x = region->in[0],
                      .y = region->out,
                      .x_first = region->head * depth,
                      .rows = region->count,
                      .depth = depth,
                      .width = uf_region_width(region, region->count - 1),
                      .panels = (const float *)region->copy + region->first * words,
                      .panel_depth = words,
                      .block = region->op->value.block};
    if (uf_storage_of(type) == p->type)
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
    region->graph->kernels->products[p.type].multiply(&p);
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
