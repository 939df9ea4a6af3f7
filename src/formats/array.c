#include "formats/array.h"

#include <stdio.h>
#include <string.h>

size_t uf_element_count(const unflip_shape *shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(count, shape->sizes[axis], &count))
            return SIZE_MAX;
    return count;
}

bool uf_check_array(const unflip_array *array, unflip_error *err) {
    if (array->type != UNFLIP_FLOAT32 && array->type != UNFLIP_INT64)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no array type %d", (int)array->type);
    if (array->shape.rank > UF_MAX_ARRAY_RANK)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "it has %zu axes, and the limit is %d", array->shape.rank,
                       UF_MAX_ARRAY_RANK);
    const size_t count = uf_element_count(&array->shape);
    if (count > UF_MAX_ARRAY_ELEMENTS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "it has more elements than the limit of %zu",
                       UF_MAX_ARRAY_ELEMENTS);
    return array->data || !count || uf_fail(err, UNFLIP_ERROR_USAGE, "it has no data");
}

void uf_array_to_floats(const unflip_array *array, float *to) {
    const size_t count = uf_element_count(&array->shape);
    const int64_t *integers = array->data;
    if (array->type == UNFLIP_FLOAT32 && count)
        memcpy(to, array->data, count * sizeof *to);
    for (size_t i = 0; array->type == UNFLIP_INT64 && i < count; i++)
        to[i] = (float)integers[i];
}

const char *uf_shape_text(const unflip_shape *shape, const char *zero, char text[UF_SHAPE_TEXT_SIZE]) {
    char *end = stpcpy(text, "[");
    for (size_t axis = 0; axis < shape->rank; axis++) {
        end = stpcpy(end, axis ? ", " : "");
        end = shape->sizes[axis] ? end + sprintf(end, "%zu", shape->sizes[axis]) : stpcpy(end, zero);
    }
    stpcpy(end, "]");
    return text;
}
