/* Indices as users write them, in fault lists and in fault models of their own. */
#ifndef UF_FAULT_INDICES_H
#define UF_FAULT_INDICES_H

#include "exec/tap.h"

/* The axes of an index: their names, and their sizes. */
typedef struct {
    const char *const *names;
    uf_shape limits;
} uf_index_axes;

/* An axis of tokens is as long as any input could make it. */
uf_index_axes uf_value_axes(const uf_graph *graph, const uf_op *op, uf_phase phase);
uf_index_axes uf_weight_axes(const uf_param *param);

/* Whether an axis of tokens counts those that a decoder is fed, and not those of the encoder's input. */
static inline bool uf_axis_counts_steps(const uf_op *op, int axis) {
    return op->stepwise && (axis != op->value.channel_axis || op->attributes.causal);
}

/* The shape of the model's own tensor. */
uf_shape uf_weight_shape(const uf_param *param);

/* From a weight's index along those axes to its place in memory; and back, which returns their number. */
size_t uf_weight_in_memory(const uf_param *param, const size_t *index);
int uf_weight_index(const uf_param *param, size_t in_memory, size_t *index);

/* Between an index and its place when the values are counted with the last axis fastest. */
size_t uf_flatten_index(const uf_shape *shape, const size_t *index);
void uf_unflatten_index(const uf_shape *shape, size_t place, size_t *index);

#endif
