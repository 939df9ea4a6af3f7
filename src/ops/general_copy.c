/* Any rearrangement of up to four values: a transposition, a slice, a concatenation or a broadcast. */
#include "ops/general.h"

static void copy_piece(const uf_region *region, size_t r, const uf_piece *piece, float *y) {
    const uf_type type = uf_input_value(region->graph, region->op, piece->input)->type;
    const size_t count = (size_t)piece->count;
    const void *const *rows =
        region->in[piece->input]
            ? region->in[piece->input] + r
            : (const void *const *)uf_input_rows(region, piece->input, region->rows[r].of) + piece->row;
    if (uf_storage_of(type) == UF_F32 && !piece->row_step && piece->column_step == 1) {
        memcpy(y, uf_column_at(*rows, type, (size_t)piece->column), count * sizeof *y);
        return;
    }
    for (ptrdiff_t i = 0; i < piece->count; i++)
        y[i] =
            uf_read_value(rows[i * piece->row_step], type, (size_t)(piece->column + i * piece->column_step));
}

static void compute(const uf_region *region) {
    const uf_copy_plan *plan = region->op->attributes.more;
    for (size_t r = 0; r < region->count; r++) {
        const uf_piece *piece =
            plan->pieces + (plan->same_in_all_rows ? 0 : region->rows[r].index * plan->pieces_in_row);
        for (float *y = region->out[r]; y < region->out[r] + region->width; y += piece++->count)
            if (piece->input == UF_NONE)
                memset(y, 0, (size_t)piece->count * sizeof *y);
            else
                copy_piece(region, r, piece, y);
    }
}

const uf_op_descriptor uf_op_general_copy = {.name = "general_copy",
                                             .shape = uf_given_shape,
                                             .compute = compute,
                                             .whole_rows = true,
                                             .erases_nan = true};
