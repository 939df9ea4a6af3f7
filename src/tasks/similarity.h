/* How alike two texts are, and rows in order of that. */
#ifndef UF_TASKS_SIMILARITY_H
#define UF_TASKS_SIMILARITY_H

#include "tasks/kind.h"

/* In double precision, where no finite floats overflow. */
double uf_dot(const float *a, const float *b, size_t width);

/* Greater for more similar vectors, so a distance is negated; and finite, unless a vector holds a NaN. */
float uf_compare_vectors(uf_similarity similarity, const float *a, const float *b, size_t width);

/* The same of two embeddings. If either is unusable, a cosine or a product is 0, and a distance the greatest.
 */
float uf_compare_embeddings(uf_similarity similarity, const unflip_result *a, const unflip_result *b);

/* How alike the model finds a row's two texts: a cross-encoder's logit, or the embeddings' similarity. */
float uf_pair_score(const uf_task *task, const unflip_result *results);

typedef struct {
    uint32_t key; /* grows with the value, and is equal where values are */
    uint32_t row;
} uf_ranked;

/* The rows that have weight, in ascending order of values[row * stride]. The caller frees them. */
uf_ranked *uf_rank_rows(const float *values, size_t stride, const double *weights, size_t rows, size_t *count,
                        unflip_error *err);

#endif
