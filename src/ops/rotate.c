/* Rotary positions (Su et al. 2021): pairs of a head's channels are turned by an angle that grows with the
 * token's position. */
#include "ops/ops.h"

static size_t table_row(const uf_graph *graph, const uf_op *op, uf_row row) {
    (void)graph, (void)op;
    return uf_position_id(row);
}

static void compute(const uf_region *region) {
    const size_t head = region->op->value.block;
    const float *table = uf_op_param_data(region->graph, region->op, 0);
    for (size_t r = 0; r < region->count; r++) {
        const float *x = uf_input(region, 0, r),
                    *turn = table + uf_position_id(region->rows[r]) * uf_padded(head);
        for (size_t i = 0; i < region->width; i += head)
            region->graph->kernels->rotate(region->out[r] + i, x + i, turn, head / 2);
    }
}

const uf_op_descriptor uf_op_rotate = {
    .name = "rotate", .compute = compute, .head_blocks = true, .table_row = table_row};
