/* The tensor that an op yields for one input. It is stored in its own type, as rows of channels: a row for
 * each token of a text, or for each position of a feature map. */
#ifndef UF_GRAPH_VALUE_H
#define UF_GRAPH_VALUE_H

#include "kernels/kernels.h"

enum {
    UF_NONE = -1,
    UF_MAX_RANK = 6,
    UF_TOKENS = 0 /* as a size: as many as the input has tokens */
};

/* One input's axes, without a batch axis, in PyTorch's order: [token, channel], or [channel, y, x]. */
typedef struct {
    int rank;
    size_t sizes[UF_MAX_RANK];
} uf_shape;

typedef struct {
    uf_type type;
    uf_shape shape;
    int channel_axis; /* runs along a row; the other axes, in order, count the rows */
    int heads;        /* attention heads that share a row, or 0 */
    /* Attention's [head, query, key]. It is never stored whole: each head's rows are made and used in turn.
     */
    bool by_head;

    /* Set by uf_value_set_shape. */
    size_t width; /* channels in a row; 0 where the value goes by head, and a row is as long as its keys */
    size_t rows;  /* or UF_TOKENS */

    size_t block; /* columns that are checked, signed and computed again together */
} uf_value;

void uf_value_set_shape(uf_value *value, uf_shape shape, int channel_axis);

/* UF_TOKENS counts as 0. */
size_t uf_shape_count(const uf_shape *shape);

UF_SHARED size_t uf_value_rows(const uf_value *value, size_t tokens) {
    return value->rows == UF_TOKENS ? tokens : value->rows;
}

/* The keys that a row of attention sees, where the values that it attends to have so many tokens. */
UF_SHARED size_t uf_value_keys(const uf_value *value, size_t tokens) {
    return value->shape.sizes[2] == UF_TOKENS ? tokens : value->shape.sizes[2];
}

UF_SHARED size_t uf_value_blocks(const uf_value *value) {
    return UF_CEIL_DIV(value->width, value->block);
}

/* Bytes from one stored row to the next: whole cache lines, and never so round that rows share a cache set.
 */
UF_SHARED size_t uf_row_size(uf_type type, size_t width) {
    const size_t size = UF_ROUND_UP(width * uf_type_size(type), 64);
    return size % 1024 ? size : size + 64;
}

/* A place in a value, as it is stored. */
typedef struct {
    size_t head; /* where the value goes by head; elsewhere 0, and the column says it */
    size_t row, column;
} uf_element;

/* These turn an index along the value's axes into an element, and back. */
uf_element uf_value_element(const uf_value *value, const size_t *index);
void uf_value_index(const uf_value *value, uf_element element, size_t *index);

#endif
