/* Sizes and elements of an unflip_array. */
#ifndef UF_FORMATS_ARRAY_H
#define UF_FORMATS_ARRAY_H

#include "base/memory.h"

enum { UF_MAX_ARRAY_RANK = 6, UF_SHAPE_TEXT_SIZE = 144 };
#define UF_MAX_ARRAY_ELEMENTS ((size_t)1 << 32)

/* SIZE_MAX if the product overflows. */
size_t uf_element_count(const unflip_shape *shape);

static inline size_t uf_element_size(unflip_array_type type) {
    return type == UNFLIP_INT64 ? sizeof(int64_t) : sizeof(float);
}

static inline size_t uf_array_bytes(const unflip_array *array) {
    return uf_element_count(&array->shape) * uf_element_size(array->type);
}

/* Whether a caller's array is within the limits, and has data. */
bool uf_check_array(const unflip_array *array, unflip_error *err);

/* Copies every element, converting integers. */
void uf_array_to_floats(const unflip_array *array, float *to);

/* As "[1, 3, 32, 32]", with `zero` for each size of 0. Returns `text`. */
const char *uf_shape_text(const unflip_shape *shape, const char *zero, char text[UF_SHAPE_TEXT_SIZE]);

#endif
