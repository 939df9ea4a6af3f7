/* Embeddings compared, and rows ordered by the outcome. */
#ifndef UF_TASKS_SIMILARITY_H
#define UF_TASKS_SIMILARITY_H

#include "tasks/kind.h"

/* In double precision, where no finite floats overflow. */
double uf_dot(const float *a, const float *b, size_t width);

/* 0 if either result is unusable or all zeros. */
float uf_cosine(const unflip_result *a, const unflip_result *b);

typedef struct {
    uint32_t key; /* grows with the value, and is equal where values are */
    uint32_t row;
} uf_ranked;

/* The rows that have weight, in ascending order of values[row * stride]. The caller frees them. */
uf_ranked *uf_rank_rows(const float *values, size_t stride, const double *weights, size_t rows, size_t *count,
                        unflip_error *err);

#endif
