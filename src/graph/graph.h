/* A model as a list of ops. Each op's result is a site: rows of floats, one row a token. */
#ifndef UF_GRAPH_GRAPH_H
#define UF_GRAPH_GRAPH_H

#include "graph/mirror.h"
#include "graph/param.h"

enum { UF_MAX_POOLINGS = 6, UF_MAX_HEAD_WIDTH = 256, UF_MAX_DISTANCE = 256 };

/* The encoder runs once an input; the decoder runs once a step, on its new tokens. */
typedef enum { UF_ENCODER, UF_DECODER, UF_PARTS } uf_part;
extern const char *const UF_PART_NAMES[UF_PARTS];

typedef enum {
    UF_OP_PIXELS,   /* the image's patches */
    UF_OP_LOOKUP,   /* scale * weights[index] + in[0] */
    UF_OP_LINEAR,   /* in[0] weights^T + bias; in int8, in[1] is the scale of in[0] */
    UF_OP_ADD,      /* scale * in[0] + in[1] */
    UF_OP_MULTIPLY, /* in[0] * in[1] */
    UF_OP_ACTIVATE,
    UF_OP_ROTATE, /* rotary positions; weights: [position, cosines and sines] */
    UF_OP_NORM,
    UF_OP_SCALE,    /* of in[0], for int8 */
    UF_OP_QUANTIZE, /* in[0] / in[1], rounded */
    UF_OP_SCORES,   /* queries in[0], keys in[1]; a row for each head and query, never stored whole */
    UF_OP_SOFTMAX,  /* of scale * in[0] + weights[bucket, head] */
    UF_OP_CONTEXT,  /* attention weights in[0], values in[1] */
    UF_OP_POOL      /* one row for the whole input */
} uf_op_kind;

/* UF_BY_FIRST gives the table's one row for token 0, and in[0] for the others: a class token. */
typedef enum { UF_BY_TOKEN, UF_BY_POSITION, UF_BY_TYPE, UF_BY_FIRST } uf_index;

typedef enum {
    UF_POOL_FIRST,
    UF_POOL_MAX,
    UF_POOL_MEAN,
    UF_POOL_ROOT,
    UF_POOL_WEIGHTED,
    UF_POOL_LAST,
    UF_POOL_AFTER_PROMPT /* the first token, where the prompt is left out */
} uf_pooling;

typedef struct {
    uf_op_kind kind;
    char name[UF_NAME_SIZE], role[UF_NAME_SIZE];
    uf_part stack; /* as named; a decoder's cross-attention keys are computed with the encoder */
    int layer;     /* or UF_NONE */
    int in[2], weights, bias;
    size_t width; /* 0 for scores and softmax, whose rows are as long as their keys */
    int heads;    /* 0 where the site has none */

    uf_type type; /* in which it is stored, once its check has passed */

    float scale, epsilon;
    uf_index index;
    uf_activation activation;
    uf_norm_kind norm;
    bool causal;
    int pooling_count;
    uf_pooling poolings[UF_MAX_POOLINGS];

    /* Derived by uf_graph_finish. */
    uf_part part;
    unsigned modes;   /* a bit for each unflip_mode whose output depends on it */
    bool single;      /* one row an input */
    bool output_only; /* needed only at the tokens whose output is wanted */
    bool cached;      /* keys and values that later steps read */
    size_t block;     /* columns that are checked and recomputed together */
    size_t stride;    /* floats in a row: the padded values, then a signature for each block */
    size_t offset;    /* of its row in a token's record */
} uf_op;

typedef struct {
    const uf_kernels *kernels;
    uf_type type; /* of the layers' products */
    UF_ARRAY(uf_op) ops;
    UF_ARRAY(uf_param) params;
    size_t most_tokens[UF_PARTS];
    size_t block;                                       /* of the ops that do not go by head */
    int outputs[UNFLIP_SCORE + 1];                      /* the op that each mode returns, or UF_NONE */
    uint8_t buckets[UF_PARTS][2 * UF_MAX_DISTANCE + 1]; /* of relative positions, by key - query */

    /* A record holds a token's rows, the cached ones first. Sizes in floats. */
    size_t cache_size[UF_PARTS], record_size[UF_PARTS];
    float *weights; /* every param, end to end */
    size_t weights_size;

    uf_device *device; /* NULL on the CPU */
    uf_mirror mirror;  /* of the weights */
} uf_graph;

/* Derives what the ops imply, and allocates the params' memory. */
bool uf_graph_finish(uf_graph *graph, unflip_error *err);
void uf_graph_free(uf_graph *graph);

static inline bool uf_op_is_attention(const uf_op *op) {
    return op->kind == UF_OP_SCORES || op->kind == UF_OP_SOFTMAX || op->kind == UF_OP_CONTEXT;
}

/* Whether a range of its columns can be computed alone. */
UF_SHARED bool uf_op_splits(const uf_op *op) {
    return op->kind != UF_OP_NORM && op->kind != UF_OP_SOFTMAX && op->kind != UF_OP_POOL &&
           op->kind != UF_OP_SCALE && op->kind != UF_OP_QUANTIZE;
}

/* Whether each of its rows reads one row of the weights. */
static inline bool uf_op_reads_table(const uf_op *op) {
    return op->kind == UF_OP_LOOKUP || op->kind == UF_OP_ROTATE;
}

/* What a softmax adds to a key that lies `distance` after its query. */
UF_SHARED float uf_relative_bias(const uf_param *table, const uint8_t *buckets, size_t head,
                                 ptrdiff_t distance) {
    const ptrdiff_t most = UF_MAX_DISTANCE;
    return table->data[uf_param_index(table, buckets[UF_MAX(-most, UF_MIN(distance, most)) + most], head)];
}

UF_SHARED size_t uf_op_blocks(const uf_op *op) {
    return UF_CEIL_DIV(op->width, op->block);
}

static inline const char *uf_graph_isa(const uf_graph *graph) {
    return graph->device ? "cuda" : graph->kernels->name;
}

/* How many times the work that suits a processor's thread it takes to fill the device. */
static inline size_t uf_graph_breadth(const uf_graph *graph) {
    return graph->device ? 32 : 1;
}

/* Copies the weights of the ops that are marked, or for NULL all, to the device again. */
bool uf_graph_refresh(const uf_graph *graph, const bool *ops, unflip_error *err);
bool uf_op_refresh(const uf_graph *graph, const uf_op *op, unflip_error *err);

/* Multiply-adds, or element-wise steps, for one row that sees `keys` keys. */
double uf_op_work(const uf_graph *graph, const uf_op *op, double keys);

/* Gives a product a linear op's weights and bias, from column `first` on. */
void uf_linear_weights(const uf_graph *graph, const uf_op *op, size_t first, uf_product *product);

#endif
