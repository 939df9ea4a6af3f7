/* Rows in another order, padded with zeros or merged: windows, shifts, crops and patch merging. */
#include "ops/ops.h"

/* The caller gives the shape and the table. */
static bool shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    uf_value_set_shape(&op->value, op->value.shape, op->value.channel_axis);
    return op->value.width == op->maps[0].count * uf_input_value(graph, op, 0)->width ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its rows are not made of whole rows of its input");
}

static void compute(const uf_region *region) {
    const uf_row_map *map = &region->op->maps[0];
    const uf_value *input = uf_input_value(region->graph, region->op, 0);
    const size_t first_piece = region->first / input->width, skipped = region->first % input->width;
    for (size_t r = 0; r < region->count; r++) {
        void *const *rows = uf_input_rows(region, 0, region->rows[r].of);
        const int32_t *piece = map->table + region->rows[r].index * map->count + first_piece;
        for (size_t done = 0, first = skipped, count; done < region->width;
             done += count, first = 0, piece++) {
            const void *from =
                *piece < 0 ? region->graph->zeros : uf_column_at(rows[*piece], input->type, first);
            count = UF_MIN(input->width - first, region->width - done);
            memcpy(region->out[r] + done, uf_as_floats(region, 0, from, count), count * sizeof(float));
        }
    }
}

const uf_op_descriptor uf_op_gather = {.name = "gather", .shape = shape, .compute = compute};
