/* A tensor of weights, as it lies in memory: a matrix, with a row for each output channel or table entry. */
#ifndef UF_GRAPH_PARAM_H
#define UF_GRAPH_PARAM_H

#include "graph/value.h"

enum { UF_NAME_SIZE = 128, UF_SUFFIX_SIZE = 16, UF_MAX_COMPANIONS = 3 };

/* How a matrix is laid over a tensor whose axes come in another order, as a convolution's do. Stepping
 * through these axes, the last one fastest, goes through the matrix row by row. */
typedef struct {
    uf_shape axes;
    size_t strides[UF_MAX_RANK]; /* in the tensor */
} uf_layout;

typedef struct {
    char name[UF_NAME_SIZE + UF_SUFFIX_SIZE]; /* its first user's, with a suffix such as ".bias" */
    size_t rows, columns;
    uf_shape shape;   /* of the tensor, as users index it; rank 0 where that is the matrix itself */
    uf_layout layout; /* where `shape` has a rank */
    bool packed;      /* in panels, for a product; otherwise in padded rows of f32 */
    bool derived;     /* computed at load, and not one of the model's weights */
    uf_type type;
    /* The params that complete a matrix of integers. None is the first, so 0 means none. */
    int scales;  /* a scale for each row */
    int groups;  /* in int4, a whole number for each group of a row, by which its nibbles are multiplied */
    int precise; /* UF_PRECISE_STEPS of its columns as floats, which are 0 among the integers */
    int precise_steps; /* which columns those are */
    int input_gains;   /* of the norm before it, where the greatest of those choose the columns */

    /* Set by uf_graph_finish. */
    float *data;
    float *row_scales, *group_scales, *precise_weights,
        *precise_columns;            /* the data of those params, or NULL */
    const uf_product_kernel *kernel; /* that packs it */
} uf_param;

/* The params that hold the rest of this one's weights, which faults strike with it. Returns how many. */
static inline int uf_param_companions(const uf_param *param, int numbers[UF_MAX_COMPANIONS]) {
    const int all[UF_MAX_COMPANIONS] = {param->scales, param->groups, param->precise};
    int count = 0;
    for (int i = 0; i < UF_MAX_COMPANIONS; i++)
        if (all[i])
            numbers[count++] = all[i];
    return count;
}

/* Words in a packed row. */
UF_SHARED size_t uf_param_depth(const uf_param *param) {
    return UF_CEIL_DIV(param->columns, uf_per_word(param->type));
}

size_t uf_param_size(const uf_param *param); /* words, padding included */

/* Where a weight lies in memory, counting values of its type; and the inverse, which is false for padding. */
size_t uf_param_index(const uf_param *param, size_t row, size_t column);
bool uf_param_place(const uf_param *param, size_t index, size_t *row, size_t *column);

/* Between a weight's place in the matrix and in the tensor, each counted row by row. */
size_t uf_layout_to_tensor(const uf_layout *layout, size_t in_matrix);
size_t uf_layout_to_matrix(const uf_layout *layout, size_t in_tensor);

/* The bits of weight `index` among words of a type, with an integer's offset taken away. */
UF_SHARED uint32_t uf_read_weight_bits(const void *words, uf_type type, size_t index) {
    return uf_read_bits(words, type, index) ^ uf_weight_offset(type);
}

static inline void uf_write_weight_bits(void *words, uf_type type, size_t index, uint32_t bits) {
    uf_write_bits(words, type, index, bits ^ uf_weight_offset(type));
}

/* Gives a product a packed param's rows as its W, from row `first` on, which starts a panel. */
void uf_param_as_weights(const uf_param *param, size_t first, uf_product *product);

/* Columns [first, first + count) of a row, scaled. A packed param's are gathered in `scratch`. */
const float *uf_param_row(const uf_param *param, size_t row, size_t first, size_t count, float *scratch);

#endif
