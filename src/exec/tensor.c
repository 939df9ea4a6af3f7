#include "exec/tensor.h"

uf_whole_tensor uf_tensor_of(const uf_kernels *kernels, const uf_value *value, size_t tokens, size_t keys) {
    uf_whole_tensor tensor = {.kernels = kernels,
                              .value = value,
                              .shape.rank = (size_t)value->shape.rank,
                              .rows = uf_value_rows(value, tokens),
                              .step = 1};
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const size_t size = value->shape.sizes[axis];
        tensor.shape.sizes[axis] = size != UF_TOKENS ? size : axis == value->channel_axis ? keys : tokens;
        tensor.step *= axis > value->channel_axis ? tensor.shape.sizes[axis] : 1;
    }
    return tensor;
}

size_t uf_tensor_count(const uf_whole_tensor *tensor) {
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->shape.rank; axis++)
        count *= tensor->shape.sizes[axis];
    return count;
}

void uf_tensor_make_canonical(const uf_whole_tensor *tensor) {
    const size_t count = uf_tensor_count(tensor);
    for (size_t i = 0;
         (i += tensor->kernels->find_outside(tensor->values + i, count - i, -INFINITY, INFINITY)) < count;)
        for (const size_t end = UF_MIN(count, i + UF_LANES * UF_LANES); i < end; i++) /* NaNs come in rows */
            tensor->values[i] = uf_canonical(tensor->values[i]);
}

static float *first_channel(const uf_whole_tensor *tensor, size_t row) {
    return tensor->values + row / tensor->step * tensor->step * tensor->value->width + row % tensor->step;
}

void uf_tensor_load_row(const uf_whole_tensor *tensor, size_t row, const void *stored) {
    const size_t width = tensor->value->width, step = tensor->step;
    const float *from = stored;
    float *to = first_channel(tensor, row);
    if (uf_storage_of(tensor->value->type) != UF_F32) {
        tensor->kernels->widen(tensor->lines, stored, tensor->value->type, width);
        from = tensor->lines;
    }
    if (step == 1)
        memcpy(to, from, width * sizeof *to);
    for (size_t i = 0; step > 1 && i < width; i++)
        to[i * step] = from[i];
}

static float nearest_int8(float value) {
    return isnan(value) ? 0 : nearbyintf(fminf(fmaxf(value, INT8_MIN), INT8_MAX));
}

const void *uf_tensor_stored_row(const uf_whole_tensor *tensor, size_t row) {
    const uf_type type = tensor->value->type;
    const size_t width = tensor->value->width, step = tensor->step;
    const float *from = first_channel(tensor, row);
    if (step > 1 || uf_is_integer(type)) {
        for (size_t i = 0; i < width; i++)
            tensor->lines[i] = uf_is_integer(type) ? nearest_int8(from[i * step]) : from[i * step];
        from = tensor->lines;
    }
    if (type == UF_F32)
        return from;
    float *narrowed = tensor->lines + uf_tensor_lines(tensor->value) / 2;
    tensor->kernels->narrow(narrowed, from, type, width);
    return narrowed;
}

static float *first_key(const uf_whole_tensor *tensor, const uf_region *region, size_t r) {
    const size_t keys = tensor->shape.sizes[tensor->value->channel_axis];
    return tensor->values + (region->head * tensor->rows + region->rows[r].index) * keys;
}

void uf_tensor_load_region(const uf_whole_tensor *tensor, const uf_region *region) {
    const uf_type type = tensor->value->type;
    for (size_t r = 0; r < region->count; r++) {
        const size_t first = uf_region_masked(region, r), end = uf_region_width(region, r);
        float *to = first_key(tensor, region, r);
        if (type == UF_F32)
            memcpy(to + first, (const float *)region->stored[r] + first, (end - first) * sizeof *to);
        for (size_t key = first; type != UF_F32 && key < end; key++)
            to[key] = uf_read_value(region->stored[r], type, key);
    }
}

void uf_tensor_fill_region(const uf_whole_tensor *tensor, const uf_region *region) {
    for (size_t r = 0; r < region->count; r++) {
        const size_t first = uf_region_masked(region, r), end = uf_region_width(region, r);
        memcpy(region->out[r] + first, first_key(tensor, region, r) + first, (end - first) * sizeof(float));
    }
}
