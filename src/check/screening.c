#include "check/screening.h"

void uf_screen(const uf_guard *guard, const uf_region *region) {
    const int op = uf_op_number(region->graph, region->op);
    for (size_t r = 0; r < region->count; r++)
        if (guard->screen(guard, op, region->out[r], region->first, uf_region_width(region, r)))
            region->rows[r].of->findings->alarms++;
}

/* What the weights' column sums make of one row of inputs. */
static float predicted_sum(const uf_region *region, const uf_product *p, size_t row, const float *sums) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments;
    float total = 0;
    for (size_t s = 0; s < segments; s++) {
        const float *x = uf_as_floats(region, 0, p->x[row * segments + s], depth);
        const float part = region->graph->kernels->dot(x, sums + s * depth, depth);
        total = s ? total + part : part;
    }
    return uf_finish_dot(p, row, total, sums);
}

float uf_add_row_sum_errors(const uf_guard *guard, const uf_region *region, float squares) {
    const float *sums = guard->sites[uf_op_number(region->graph, region->op)].checksums;
    uf_product product;
    region->op->kind->product(region, &product);
    for (size_t r = 0; r < region->count; r++) {
        const float error = uf_row_sum_error(region->graph->kernels->dot(region->out[r], NULL, region->width),
                                             predicted_sum(region, &product, r, sums), sums[product.depth]);
        squares += error * error;
    }
    return squares;
}
