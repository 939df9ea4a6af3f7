#include "graph/param.h"

size_t uf_param_size(const uf_param *param) {
    return param->packed ? uf_padded(param->rows) * uf_param_depth(param)
                         : param->rows * uf_padded(param->columns);
}

size_t uf_param_index(const uf_param *param, size_t row, size_t column) {
    return param->packed ? param->kernel->index(param->type, param->columns, row, column)
                         : row * uf_padded(param->columns) + column;
}

bool uf_param_place(const uf_param *param, size_t index, size_t *row, size_t *column) {
    *row = index / uf_padded(param->columns);
    *column = index % uf_padded(param->columns);
    if (param->packed)
        param->kernel->place(param->type, param->columns, index, row, column);
    return *row < param->rows && *column < param->columns;
}

size_t uf_layout_to_tensor(const uf_layout *layout, size_t in_matrix) {
    size_t in_tensor = 0;
    for (int axis = layout->axes.rank; axis-- > 0; in_matrix /= layout->axes.sizes[axis])
        in_tensor += in_matrix % layout->axes.sizes[axis] * layout->strides[axis];
    return in_tensor;
}

size_t uf_layout_to_matrix(const uf_layout *layout, size_t in_tensor) {
    size_t in_matrix = 0;
    for (int axis = 0; axis < layout->axes.rank; axis++)
        in_matrix = in_matrix * layout->axes.sizes[axis] +
                    in_tensor / layout->strides[axis] % layout->axes.sizes[axis];
    return in_matrix;
}

void uf_param_as_weights(const uf_param *param, size_t first, uf_product *product) {
    product->type = uf_storage_of(param->type);
    product->depth = param->columns;
    product->panel_depth = uf_param_depth(param);
    product->panels = param->data + first * product->panel_depth;
    product->w_scales = param->row_scales ? param->row_scales + first : NULL;
    product->groups =
        param->group_scales ? param->group_scales + first * uf_group_words(param->columns) : NULL;
    product->precise = param->precise_weights ? param->precise_weights + first * UF_PRECISE_STEPS : NULL;
    product->precise_steps = param->precise_columns;
}

const float *uf_param_row(const uf_param *param, size_t row, size_t first, size_t count, float *scratch) {
    if (!param->packed)
        return param->data + uf_param_index(param, row, first);
    uf_product product;
    uf_param_as_weights(param, 0, &product);
    param->kernel->unpack(&product, row, first, count, scratch);
    return scratch;
}
