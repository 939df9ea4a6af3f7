#include "fault/indices.h"

static const char *const NUMBERED_AXES[UF_MAX_RANK] = {"axis 0", "axis 1", "axis 2",
                                                       "axis 3", "axis 4", "axis 5"};

uf_index_axes uf_value_axes(const uf_graph *graph, const uf_op *op, uf_phase phase) {
    static const char *const scores[] = {"head", "query", "key"}, *const tokens[] = {"token", "channel"},
                             *const line[] = {"channel", "x"}, *const map[] = {"channel", "y", "x"};
    const uf_value *value = &op->value;
    const int rank = value->shape.rank, channel_axis = value->channel_axis;
    uf_index_axes a = {value->by_head                   ? scores
                       : rank == 2                      ? (channel_axis ? tokens : line)
                       : rank == 3 && channel_axis == 0 ? map
                                                        : NUMBERED_AXES,
                       value->shape};
    for (int i = 0; i < rank; i++)
        if (a.limits.sizes[i] == UF_TOKENS)
            a.limits.sizes[i] = uf_axis_counts_steps(op, i) ? graph->most_steps : graph->most_tokens;
    if (phase == UF_AT_CHECK)
        a.limits.sizes[channel_axis] = 2 * UF_CEIL_DIV(a.limits.sizes[channel_axis], value->block);
    return a;
}

uf_shape uf_weight_shape(const uf_param *param) {
    return param->shape.rank                    ? param->shape
           : param->rows == 1 && !param->packed ? (uf_shape){1, {param->columns}}
                                                : (uf_shape){2, {param->rows, param->columns}};
}

uf_index_axes uf_weight_axes(const uf_param *param) {
    static const char *const vector[] = {"channel"}, *const matrix[] = {"out", "in"},
                             *const line[] = {"out", "in", "x"}, *const map[] = {"out", "in", "y", "x"};
    const uf_shape shape = uf_weight_shape(param);
    if (!param->shape.rank)
        return (uf_index_axes){shape.rank == 1 ? vector : matrix, shape};
    return (uf_index_axes){shape.rank == 3 ? line : shape.rank == 4 ? map : NUMBERED_AXES, shape};
}

size_t uf_flatten_index(const uf_shape *shape, const size_t *index) {
    size_t place = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        place = place * shape->sizes[axis] + index[axis];
    return place;
}

void uf_unflatten_index(const uf_shape *shape, size_t place, size_t *index) {
    for (int axis = shape->rank; axis-- > 0; place /= shape->sizes[axis])
        index[axis] = place % shape->sizes[axis];
}

size_t uf_weight_in_memory(const uf_param *param, const size_t *index) {
    const uf_shape shape = uf_weight_shape(param);
    size_t place = uf_flatten_index(&shape, index);
    place = param->shape.rank ? uf_layout_to_matrix(&param->layout, place) : place;
    return uf_param_index(param, place / param->columns, place % param->columns);
}

int uf_weight_index(const uf_param *param, size_t in_memory, size_t *index) {
    const uf_shape shape = uf_weight_shape(param);
    size_t row, column;
    uf_param_place(param, in_memory, &row, &column);
    const size_t place = row * param->columns + column;
    uf_unflatten_index(&shape, param->shape.rank ? uf_layout_to_tensor(&param->layout, place) : place, index);
    return shape.rank;
}
