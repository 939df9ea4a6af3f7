/* Vectors out: NumPy's .npy, or JSON arrays. Failed writes show in ferror. */
#ifndef UF_FORMATS_VECTORS_H
#define UF_FORMATS_VECTORS_H

#include <stdio.h>

/* Always of the same length, so that it can be written again once the rows are counted. */
void uf_write_npy_header(FILE *file, size_t rows, size_t columns);

/* With nine digits, which give every float back exactly. What is not finite is null. */
void uf_write_json_vector(FILE *file, const float *values, size_t count);

#endif
