/* Turns expressions into the ops and params of a graph. */
#ifndef UF_MODELS_ONNX_LOWERING_H
#define UF_MODELS_ONNX_LOWERING_H

#include "models/imported.h"
#include "models/onnx/expr.h"

typedef struct {
    uf_importer *importer;
    uf_graph *graph;
    uf_fed_port *ports;
    const UfProto__Node *node; /* whose ops are being added */
} uf_lowering;

/* lowering.c: adds the ops that the tensors need, and returns in `ops` the one that holds each in C order. */
void uf_lower(uf_lowering *lowering, uf_expr *const *tensors, size_t count, int *ops);

/* causal.c, after uf_lower */
bool uf_has_causal_mask(const uf_importer *importer);

/* sites.c */

/* The op is named after the node's module until uf_name_sites. */
int uf_add_site(uf_lowering *lowering, uf_op op, const char *role);
/* Gives the op the axes of x as it is stored, where a site's shape can say them; else [row, column]. */
void uf_shape_site(uf_op *op, const uf_expr *x, uf_axes columns);
/* Gives each site and param its final name, role and layer. */
void uf_name_sites(uf_lowering *lowering);

/* copies.c */

/* An op whose rows hold x, with the axes `columns` along each. It is added unless one already does. */
int uf_stored_as(uf_lowering *lowering, uf_expr *x, uf_axes columns);
/* Always a new one. */
int uf_add_copy(uf_lowering *lowering, uf_expr *x, uf_axes columns);

/* params.c */

/* A param with the constant's elements, in the order of the param's `shape` or else of its matrix. */
int uf_param_of(uf_lowering *lowering, uf_expr *constant, uf_param param);
/* An op that gives the constant as rows of `width`. */
int uf_add_constant(uf_lowering *lowering, uf_expr *constant, int64_t width);

static inline uf_op *uf_lowered_op(const uf_lowering *lowering, int number) {
    return &lowering->graph->ops.items[number];
}

/* Zeroed memory that lasts as long as the graph. */
static inline void *uf_lowering_alloc(const uf_lowering *lowering, size_t size) {
    void *memory = uf_graph_alloc(lowering->graph, size, lowering->importer->err);
    uf_must(lowering->importer, memory);
    return memory;
}

static inline void *uf_give_more(const uf_lowering *lowering, uf_op *op, size_t size) {
    void *more = uf_lowering_alloc(lowering, size);
    op->attributes.more = more, op->attributes.more_size = size;
    return more;
}

#endif
