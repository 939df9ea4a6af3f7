/* Attention's weights. Where positions bias the scores, its copy holds one head's biases, spread out so that
 * a query finds those of its keys side by side. */
#include "ops/ops.h"

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    (void)err;
    op->value = *uf_input_value(graph, op, 0);
    op->attributes.causal = graph->ops.items[op->in[0]].attributes.causal;
    op->attributes.key_window = graph->ops.items[op->in[0]].attributes.key_window;
    op->attributes.group = graph->ops.items[op->in[0]].attributes.group;
    return true;
}

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)graph;
    const uf_attention_bias *bias = op->attributes.more;
    const size_t row = uf_padded(keys) * sizeof(float);
    if (!bias)
        return (uf_needs){0};
    return bias->side ? (uf_needs){.copy = keys * row, .scratch = UF_QUERY_ROWS * row}
                      : (uf_needs){.copy = 2 * row};
}

/* One line, over the distance from the query to the key, from 1 - keys on. */
static void spread_distances(const uf_region *region, const uint8_t *buckets, const float *entries,
                             size_t step) {
    float *line = region->copy;
    for (ptrdiff_t distance = 1 - (ptrdiff_t)region->keys; distance < (ptrdiff_t)region->keys; distance++)
        *line++ =
            entries[buckets[UF_MAX(-UF_MAX_DISTANCE, UF_MIN(distance, UF_MAX_DISTANCE)) + UF_MAX_DISTANCE] *
                    step];
}

/* [query, key], by their offset in a square window (Liu et al. 2021). */
static void spread_offsets(const uf_region *region, size_t side, const float *entries, size_t step) {
    for (size_t query = 0; query < region->keys; query++) {
        float *row = (float *)region->copy + query * uf_padded(region->keys);
        const size_t from_first_key = (query / side + side - 1) * (2 * side - 1) + query % side + side - 1;
        for (size_t y = 0; y < side; y++)
            for (size_t x = 0; x < side; x++)
                *row++ = entries[(from_first_key - y * (2 * side - 1) - x) * step];
    }
}

static void begin_head(const uf_region *region) {
    const uf_attention_bias *bias = region->op->attributes.more;
    if (!bias)
        return;
    const uf_param *table = uf_op_param(region->graph, region->op, 0);
    if (bias->side)
        spread_offsets(region, bias->side, table->data + region->head, uf_padded(table->columns));
    else
        spread_distances(region, bias->buckets, table->data + region->head, uf_padded(table->columns));
}

static const float *biases_of(const uf_region *region, size_t r) {
    const uf_attention_bias *bias = region->op->attributes.more;
    if (!bias || !bias->side)
        return bias ? (const float *)region->copy + (region->keys - 1 - uf_position(region->rows[r])) : NULL;
    const size_t query = region->rows[r].index - region->group * region->keys,
                 stride = uf_padded(region->keys);
    const float *row = (const float *)region->copy + query * stride;
    if (bias->mask_rows[region->group] == UF_NONE)
        return row;
    const float *mask = uf_op_param_data(region->graph, region->op, UF_SOFTMAX_MASKS) +
                        ((size_t)bias->mask_rows[region->group] + query) * stride;
    float *masked = (float *)region->scratch + r * stride;
    region->graph->kernels->add_scaled(masked, row, 1, mask, region->keys);
    return masked;
}

static void compute_masked(const uf_region *region) {
    for (size_t r = 0; r < region->count; r++) {
        const size_t masked = uf_region_masked(region, r);
        const float *biases = biases_of(region, r);
        memset(region->out[r], 0, masked * sizeof(float));
        region->graph->kernels->softmax(region->out[r] + masked, (const float *)region->in[0][r] + masked,
                                        uf_region_width(region, r) - masked, region->op->attributes.scale,
                                        biases ? biases + masked : NULL);
    }
}

static void compute(const uf_region *region) {
    const uf_attributes *attributes = &region->op->attributes;
    if (uf_op_masks_keys(region->op)) {
        compute_masked(region);
        return;
    }
    const float *biases[UF_QUERY_ROWS];
    for (size_t r = 0; attributes->more && r < region->count; r++)
        biases[r] = biases_of(region, r);
    region->graph->kernels->softmax_rows(region->out, (const float *const *)region->in[0], region->count,
                                         region->width, attributes->scale, attributes->more ? biases : NULL);
}

const uf_op_descriptor uf_op_softmax = {
    .name = "softmax",
    .param_suffixes = {[UF_SOFTMAX_MASKS] = ".mask"},
    .shape = shape,
    .compute = compute,
    .whole_rows = true,
    .needs = needs,
    .begin_head = begin_head,
    .bounds = UF_UNIT_BOUNDS,
};
