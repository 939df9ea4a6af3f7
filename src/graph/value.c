#include "graph/value.h"

size_t uf_shape_count(const uf_shape *shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->sizes[axis];
    return count;
}

static bool counts_rows(const uf_value *value, int axis) {
    return axis != value->channel_axis && !(value->by_head && axis == 0);
}

void uf_value_set_shape(uf_value *value, uf_shape shape, int channel_axis) {
    value->shape = shape;
    value->channel_axis = channel_axis;
    value->width = value->by_head ? 0 : shape.sizes[channel_axis];
    value->rows = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        value->rows *= counts_rows(value, axis) ? shape.sizes[axis] : 1;
}

/* An axis of tokens has only axes of size 1 beside it among the rows' axes, so it takes the whole row number.
 */
uf_element uf_value_element(const uf_value *value, const size_t *index) {
    uf_element element = {.head = value->by_head ? index[0] : 0, .column = index[value->channel_axis]};
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (counts_rows(value, axis))
            element.row = element.row * value->shape.sizes[axis] + index[axis];
    return element;
}

void uf_value_index(const uf_value *value, uf_element element, size_t *index) {
    for (int axis = value->shape.rank; axis-- > 0;) {
        const size_t size = value->shape.sizes[axis];
        if (!counts_rows(value, axis)) {
            index[axis] = axis == value->channel_axis ? element.column : element.head;
            continue;
        }
        index[axis] = size == UF_TOKENS ? element.row : element.row % size;
        element.row = size == UF_TOKENS ? 0 : element.row / size;
    }
}
