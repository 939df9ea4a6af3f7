/* A model as a list of ops, with its weights and its entry points. */
#ifndef UF_GRAPH_GRAPH_H
#define UF_GRAPH_GRAPH_H

#include "graph/op.h"

enum { UF_MAX_OPS = 16384, UF_MAX_ENTRIES = 8, UF_MAX_VALUE_ROWS = 1 << 24 };

/* A value that enters or leaves the graph, under the name that callers know it by. */
typedef struct {
    char name[UF_NAME_SIZE];
    int op;
} uf_port;

typedef UF_ARRAY(uf_port) uf_ports;

/* One way to call the graph. A translator has two: "encode", whose outputs are the keys and values that
 * "decode" attends to. */
typedef struct {
    const char *name;
    unsigned modes; /* a bit for each unflip_mode that runs it */
    bool stepwise;  /* it runs once a step, on the new tokens; otherwise once an input */
    uf_ports outputs;

    /* Set by uf_graph_finish. */
    uf_ports inputs;   /* the ops that read no other op, and the values of an earlier entry point */
    size_t cache_size; /* bytes in a token's record of cached rows */
} uf_entry_point;

struct uf_graph {
    const uf_kernels *kernels;
    uf_type type; /* of the layers' products */
    bool pure;    /* its other values and weights have that type too */
    UF_ARRAY(uf_op) ops;
    UF_ARRAY(uf_param) params;
    UF_ARRAY(uf_entry_point) entries;
    size_t most_tokens, most_steps; /* the rows that an input may have, and that decoding may reach */
    bool sizes_vary;   /* inputs of other shapes run on graphs with the same sites and other sizes */
    bool weights_lent; /* `weights` is set before uf_graph_finish, and others free it */
    uf_arena tables;   /* row maps and attributes */

    /* Set by uf_graph_finish. */
    size_t block;   /* of the values whose blocks are not heads */
    float *weights; /* every param, end to end */
    size_t weights_size;
    const void *zeros; /* a row of any width, which stands for padding */
};

/* An op of this kind with no inputs and no params yet. */
uf_op uf_op_new(const uf_op_descriptor *kind);

/* Works out the op's shape and row maps, and appends it. Returns its number, or UF_NONE. */
int uf_graph_add_op(uf_graph *graph, uf_op op, unflip_error *err);

/* Zeroed memory that lasts as long as the graph. */
void *uf_graph_alloc(uf_graph *graph, size_t size, unflip_error *err);

/* Makes `op` an output of the mode, in the entry point of this name, which is added if it is new. */
bool uf_graph_add_output(uf_graph *graph, const char *entry, unflip_mode mode, const char *name, int op,
                         unflip_error *err);

/* Derives what the ops imply, and allocates the params' memory. */
bool uf_graph_finish(uf_graph *graph, unflip_error *err);
void uf_graph_free(uf_graph *graph);

/* The mode's entry point that runs once an input, or the one that runs once a step; NULL if it has none. */
const uf_entry_point *uf_graph_entry(const uf_graph *graph, unflip_mode mode, bool stepwise);

/* The op whose value the mode returns first, or UF_NONE if the graph does not serve that mode. */
int uf_graph_output(const uf_graph *graph, unflip_mode mode);

static inline uf_dtype uf_graph_dtype(const uf_graph *graph) {
    return (uf_dtype){.type = graph->type, .pure = graph->pure};
}

static inline int uf_op_number(const uf_graph *graph, const uf_op *op) {
    return (int)(op - graph->ops.items);
}

static inline const uf_value *uf_input_value(const uf_graph *graph, const uf_op *op, int input) {
    return &graph->ops.items[op->in[input]].value;
}

/* NULL where the op has no such param. */
static inline const uf_param *uf_op_param(const uf_graph *graph, const uf_op *op, int slot) {
    return op->params[slot] == UF_NONE ? NULL : &graph->params.items[op->params[slot]];
}

static inline const float *uf_op_param_data(const uf_graph *graph, const uf_op *op, int slot) {
    return op->params[slot] == UF_NONE ? NULL : graph->params.items[op->params[slot]].data;
}

/* What comes after the site's name in the name of a param. */
const char *uf_op_param_suffix(const uf_op *op, int slot);

bool uf_op_reads(const uf_op *op, int other);

/* For an input of so many tokens: the op's rows, the values in one of them, and the multiply-adds or
 * element-wise steps of one. */
double uf_op_rows(const uf_op *op, double tokens);
double uf_op_row_values(const uf_op *op, double tokens);
double uf_op_work(const uf_graph *graph, const uf_op *op, double tokens);

/* The work of the whole mode for such an input. */
double uf_graph_work(const uf_graph *graph, unflip_mode mode, double tokens);

/* Whether some of its matrices of integers have precise columns, and their inputs outliers. */
bool uf_graph_keeps_outliers(const uf_graph *graph);

/* Gives a product the op's weights and bias, from column `first` on. */
void uf_product_weights(const uf_graph *graph, const uf_op *op, size_t first, uf_product *product);

#endif
