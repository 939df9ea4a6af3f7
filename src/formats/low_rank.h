/* A low-rank update of a matrix, as LoRA trains it: W + scale * left * right (Hu et al. 2022). */
#ifndef UF_FORMATS_LOW_RANK_H
#define UF_FORMATS_LOW_RANK_H

#include "formats/checkpoint.h"

typedef struct uf_low_rank {
    struct uf_low_rank *next; /* a matrix that packs several projections has an update for each */
    size_t first_row, rows, columns, rank;
    float scale;
    float factors[]; /* left [rows, rank], then right [rank, columns] */
} uf_low_rank;

/* Reads the factors of B * A, or of its transpose, which is how an embedding's update is stored. The first
 * axis of A and the second of B are the rank. The caller frees the result. */
uf_low_rank *uf_low_rank_read(const uf_tensor *a, const uf_tensor *b, bool transposed, unflip_error *err);

/* `values` are elements [first, first + count) of the matrix. The result does not depend on that range. */
void uf_low_rank_add(const uf_low_rank *update, size_t first, size_t count, float *values);

#endif
