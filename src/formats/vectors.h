/* Vectors as JSON arrays. Failed writes show in ferror. */
#ifndef UF_FORMATS_VECTORS_H
#define UF_FORMATS_VECTORS_H

#include <stdio.h>

/* With nine digits, which give every float back exactly. What is not finite is null. */
void uf_write_json_vector(FILE *file, const float *values, size_t count);

#endif
