/* Copies between a value's stored rows and one input's whole tensor, as floats in the order of its axes. */
#ifndef UF_EXEC_TENSOR_H
#define UF_EXEC_TENSOR_H

#include "graph/region.h"

typedef struct {
    const uf_kernels *kernels;
    const uf_value *value;
    unflip_shape shape;
    size_t rows; /* of each head, where the value goes by head */
    size_t step; /* from one channel to the next */
    float *values;
    float *lines; /* room for uf_tensor_lines floats */
} uf_whole_tensor;

static inline size_t uf_tensor_lines(const uf_value *value) {
    return 2 * (uf_padded(value->width) + UF_LANES);
}

/* For an input of so many tokens, whose queries attend to so many. The caller then gives it memory. */
uf_whole_tensor uf_tensor_of(const uf_kernels *kernels, const uf_value *value, size_t tokens, size_t keys);

size_t uf_tensor_count(const uf_whole_tensor *tensor);

/* A NaN's bits depend on the instruction set, and so must not be seen. */
void uf_tensor_make_canonical(const uf_whole_tensor *tensor);

void uf_tensor_load_row(const uf_whole_tensor *tensor, size_t row, const void *stored);

/* The row as it would be stored. It lasts until the next call. */
const void *uf_tensor_stored_row(const uf_whole_tensor *tensor, size_t row);

/* The same for a region of attention's scores or weights, into the tensor from its stored rows and back to
 * its floats. Masked keys are left alone, and several threads may call these at once. */
void uf_tensor_load_region(const uf_whole_tensor *tensor, const uf_region *region);
void uf_tensor_fill_region(const uf_whole_tensor *tensor, const uf_region *region);

#endif
