#include "ops/sliding.h"

enum { Y, X, MOST_TABLE_ENTRIES = 1 << 28, MOST_SETTING = 1 << 16 };

uf_sliding uf_square_window(size_t size, size_t stride, size_t padding) {
    return (uf_sliding){.size = {size, size},
                        .stride = {stride, stride},
                        .dilation = {1, 1},
                        .before = {padding, padding},
                        .after = {padding, padding},
                        .groups = 1};
}

/* A map of [channel, x] is one of height 1. */
static size_t side_of(const uf_value *map, int axis) {
    return map->shape.rank == 2 && axis == Y ? 1 : map->shape.sizes[map->shape.rank - 2 + axis];
}

/* As PyTorch and ONNX count them. Returns 0 or less if the window does not fit. */
static int64_t positions_along(const uf_sliding *s, int axis, int64_t side) {
    const int64_t stride = (int64_t)s->stride[axis], before = (int64_t)s->before[axis];
    const int64_t span = (int64_t)(s->dilation[axis] * (s->size[axis] - 1)) + 1,
                  padding = before + (int64_t)s->after[axis];
    if (s->transposed)
        return (side - 1) * stride + span - padding + (int64_t)s->extra[axis];
    const int64_t room = side + padding - span + (s->round_up ? stride - 1 : 0);
    const int64_t count = room < 0 ? 0 : room / stride + 1;
    return s->round_up && (count - 1) * stride >= side + before ? count - 1 : count;
}

static bool settings_make_sense(const uf_sliding *s) {
    for (int axis = Y; axis <= X; axis++) {
        const size_t settings[] = {s->size[axis] - 1, s->stride[axis] - 1, s->dilation[axis] - 1,
                                   s->before[axis],   s->after[axis],      s->extra[axis]};
        for (size_t i = 0; i < UF_COUNT(settings); i++)
            if (settings[i] >= MOST_SETTING)
                return false;
    }
    return s->size[Y] * s->size[X] <= UF_MAX_WINDOW;
}

bool uf_sliding_shape(const uf_graph *graph, uf_op *op, unflip_error *err) {
    const uf_value *input = uf_input_value(graph, op, 0);
    uf_sliding *s = &op->attributes.sliding;
    uf_shape shape = input->shape;
    if (input->channel_axis != 0 || shape.rank < 2 || shape.rank > 3 || input->rows == UF_TOKENS)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "its input is not a map of one or two dimensions");
    if (shape.rank == 2) {
        s->size[Y] = s->stride[Y] = s->dilation[Y] = 1;
        s->before[Y] = s->after[Y] = s->extra[Y] = 0;
    }
    if (!settings_make_sense(s))
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "its window is empty, or has more than %d positions",
                       UF_MAX_WINDOW);
    shape.sizes[0] = op->value.width ? op->value.width : input->width;
    if (!s->groups || input->width % s->groups || shape.sizes[0] % s->groups)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%zu groups do not divide its channels", s->groups);
    for (int axis = shape.rank == 2 ? X : Y; axis <= X; axis++) {
        const int64_t count = positions_along(s, axis, (int64_t)side_of(input, axis));
        if (count <= 0)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "its window is larger than its input");
        shape.sizes[shape.rank - 2 + axis] = (size_t)count;
    }
    uf_value_set_shape(&op->value, shape, 0);
    return true;
}

/* The input position under step k of the window at `position`, or UF_PADDING or UF_PAST_PADDING. */
static int64_t source_along(const uf_sliding *s, int axis, size_t position, size_t k, size_t side) {
    const int64_t offset = (int64_t)(k * s->dilation[axis]) - (int64_t)s->before[axis],
                  stride = (int64_t)s->stride[axis];
    if (s->transposed && ((int64_t)position - offset) % stride)
        return UF_PADDING;
    const int64_t source =
        s->transposed ? ((int64_t)position - offset) / stride : (int64_t)position * stride + offset;
    if (source >= 0 && source < (int64_t)side)
        return source;
    return source >= (int64_t)(side + s->after[axis]) ? UF_PAST_PADDING : UF_PADDING;
}

static void fill_window(const uf_sliding *s, const uf_value *input, size_t y, size_t x, int32_t *window) {
    const size_t height = side_of(input, Y), width = side_of(input, X);
    for (size_t ky = 0; ky < s->size[Y]; ky++) {
        const int64_t row = source_along(s, Y, y, ky, height);
        for (size_t kx = 0; kx < s->size[X]; kx++) {
            const int64_t column = source_along(s, X, x, kx, width);
            *window++ =
                (int32_t)(row < 0 || column < 0 ? UF_MIN(row, column) : row * (int64_t)width + column);
        }
    }
}

bool uf_sliding_map(uf_graph *graph, uf_op *op, unflip_error *err) {
    const uf_sliding *s = &op->attributes.sliding;
    const size_t count = s->size[Y] * s->size[X], width = side_of(&op->value, X);
    if (op->value.rows * count > MOST_TABLE_ENTRIES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "its windows cover more than %d positions in all",
                       MOST_TABLE_ENTRIES);
    int32_t *table = uf_graph_alloc(graph, op->value.rows * count * sizeof *table, err);
    for (size_t row = 0; table && row < op->value.rows; row++)
        fill_window(s, uf_input_value(graph, op, 0), row / width, row % width, table + row * count);
    op->maps[0] = (uf_row_map){.reach = UF_LISTED_ROWS, .count = count, .table = table};
    return table != NULL;
}

void uf_gather_windows(const uf_region *region, const void **rows) {
    const size_t count = region->op->maps[0].count;
    const int32_t *table = region->op->maps[0].table;
    const void *zeros = region->graph->zeros;
    for (const uf_row *row = region->rows, *end = row + region->count; row < end;) {
        /* Neighbouring positions have their windows side by side in the table. */
        const uf_row *first = row++;
        while (row < end && row->of == first->of && row->index == row[-1].index + 1)
            row++;
        void *const *input = uf_input_rows(region, 0, first->of);
        const int32_t *sources = table + first->index * count;
        const size_t taken = (size_t)(row - first) * count;
#pragma GCC unroll 4
        for (size_t k = 0; k < taken; k++)
            rows[k] = sources[k] < 0 ? zeros : input[sources[k]];
        rows += taken;
    }
}

/* PyTorch keeps them as [out, in / groups, y, x], or transposed as [in, out / groups, y, x]. */
uf_param uf_convolution_weights(const uf_graph *graph, const uf_op *op) {
    const uf_sliding *s = &op->attributes.sliding;
    const size_t window = s->size[Y] * s->size[X], groups = s->groups;
    const size_t in = uf_input_value(graph, op, 0)->width / groups, out = op->value.width / groups;
    uf_param param = {.rows = op->value.width, .columns = window * in, .packed = true};
    param.shape = (uf_shape){op->value.shape.rank + 1,
                             {(s->transposed ? in : out) * groups, s->transposed ? out : in, s->size[Y]}};
    param.shape.sizes[param.shape.rank - 1] = s->size[X];
    param.layout = (uf_layout){.axes = {4, {groups, out, window, in}},
                               .strides = {in * out * window, s->transposed ? window : in * window, 1,
                                           s->transposed ? out * window : window}};
    return param;
}
