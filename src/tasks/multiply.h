/* The matrix product behind fitted classifiers and retrieval. */
#ifndef UF_TASKS_MULTIPLY_H
#define UF_TASKS_MULTIPLY_H

#include <stddef.h>

enum { UF_MULTIPLY_STEP = 16 };

/* Element (i, k) is values[i * row_step + k * column_step]. */
typedef struct {
    const float *values;
    size_t rows, columns, row_step, column_step;
} uf_strided_matrix;

/* out [a.rows, width] = a times b [a.columns, width], where `width` is a multiple of UF_MULTIPLY_STEP. Each
 * sum runs in order and unfused, so its bits are the same on every machine. */
void uf_multiply(const uf_strided_matrix *a, const float *b, size_t width, float *out);

#endif
