/* Attention's weights as an imported graph writes them. Masked keys are not skipped: the mask is added to
 * their scores, so a NaN there reaches the row. */
#include "ops/general.h"

enum { MASK_INPUT = 2 }; /* of the scores */

static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    return uf_op_softmax.shape(graph, op, err);
}

static uf_needs needs(const uf_graph *graph, const uf_op *op, size_t keys) {
    (void)graph, (void)op, (void)keys;
    return (uf_needs){0};
}

static void begin_head(const uf_region *region) {
    (void)region; /* it has no copy */
}

static const float *mask_row(const uf_region *region, uf_row row) {
    const uf_attention_mask *mask = region->op->attributes.more;
    const uf_op *scores = &region->graph->ops.items[region->op->in[0]];
    if (!mask->planes)
        return NULL;
    const size_t plane =
                     mask->planes > 1 ? region->group * (size_t)region->op->value.heads + region->head : 0,
                 query = mask->queries > 1 ? row.index - region->group * region->op->attributes.group : 0,
                 at = plane * mask->queries + query;
    return scores->inputs > MASK_INPUT
               ? uf_rows_of(region->table, region->graph, scores->in[MASK_INPUT], row.of)[at]
               : mask->values + at * uf_padded(mask->keys);
}

static void compute(const uf_region *region) {
    const uf_attention_mask *mask = region->op->attributes.more;
    const uf_kernels *kernels = region->graph->kernels;
    const float scale = region->op->attributes.scale;
    for (size_t r = 0; r < region->count; r++) {
        const float *x = region->in[0][r], *terms = mask_row(region, region->rows[r]);
        float *y = region->out[r];
        if (terms && mask->replaces) {
            for (size_t i = 0; i < region->width; i++)
                y[i] = terms[i] != 0 ? terms[i] : x[i] * scale;
            kernels->softmax(y, y, region->width, 1, NULL);
        } else {
            kernels->softmax(y, x, region->width, scale, terms);
        }
        if (mask->zeroes_nan && isnan(y[0])) /* all of a row are NaN, or none, since they share their total */
            memset(y, 0, region->width * sizeof *y);
    }
}

const uf_op_descriptor uf_op_masked_softmax = {
    .name = "masked_softmax",
    .shape = shape,
    .compute = compute,
    .whole_rows = true,
    .needs = needs,
    .begin_head = begin_head,
    .bounds = UF_UNIT_BOUNDS,
    .erases_nan = true,
};
