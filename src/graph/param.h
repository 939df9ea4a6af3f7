/* A tensor of weights, as it lies in memory. */
#ifndef UF_GRAPH_PARAM_H
#define UF_GRAPH_PARAM_H

#include "kernels/kernels.h"

enum { UF_NONE = -1, UF_NAME_SIZE = 48 };

typedef struct {
    char name[UF_NAME_SIZE + 8]; /* its first user's, with ".bias" for a bias and ".scale" for scales */
    size_t rows, columns;
    bool packed;  /* in panels, for a product; otherwise in padded rows of fp32 */
    bool derived; /* computed at load, and not one of the model's weights */
    uf_type type; /* after a param of int8 comes one with a scale for each of its rows */
    float *data;
} uf_param;

/* Words in a packed row. */
UF_SHARED size_t uf_param_depth(const uf_param *param) {
    return UF_CEIL_DIV(param->columns, uf_per_word(param->type));
}

size_t uf_param_size(const uf_param *param); /* words, padding included */

/* Where a value lies, counting values of its type. */
UF_SHARED size_t uf_param_index(const uf_param *param, size_t row, size_t column) {
    if (!param->packed)
        return row * uf_padded(param->columns) + column;
    const size_t per_word = uf_per_word(param->type);
    return ((row / UF_LANES * uf_param_depth(param) + column / per_word) * UF_LANES + row % UF_LANES) *
               per_word +
           column % per_word;
}

/* The inverse. False for padding. */
bool uf_param_place(const uf_param *param, size_t index, size_t *row, size_t *column);

/* The bits of value `index` among words of a type. An int8 is kept 128 above its value, and read as signed.
 */
UF_SHARED uint32_t uf_read_bits(const void *words, uf_type type, size_t index) {
    if (type == UF_INT8)
        return ((const uint8_t *)words)[index] ^ 0x80U;
    uint16_t half;
    uint32_t word;
    return type == UF_BF16
               ? *(uint16_t *)memcpy(&half, (const char *)words + index * sizeof half, sizeof half)
               : *(uint32_t *)memcpy(&word, (const char *)words + index * sizeof word, sizeof word);
}

void uf_write_bits(void *words, uf_type type, size_t index, uint32_t bits);

/* Columns [first, first + count) of a row, scaled. A packed param's are gathered in `scratch`. */
const float *uf_param_row(const uf_param *param, size_t row, size_t first, size_t count, float *scratch);

enum { UF_SIGNED_PIECE = 1024 };

UF_SHARED uint32_t uf_chain_signature(uint32_t so_far, uint32_t piece) {
    return so_far * 0x9E3779B1 + piece;
}

/* One word for a row, which any one flipped bit changes: the chained signatures of its pieces. */
uint32_t uf_param_signature(const uf_kernels *kernels, const uf_param *param, size_t row);

#endif
