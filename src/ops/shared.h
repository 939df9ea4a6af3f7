/* What several ops are written with. */
#ifndef UF_OPS_SHARED_H
#define UF_OPS_SHARED_H

#include "ops/ops.h"

/* The first input's shape, with `width` channels. */
void uf_shape_with_width(const uf_graph *graph, uf_op *op, size_t width);

/* For descriptors: the shape of a result whose width the caller has set, and the row map of a reduction. */
bool uf_shape_of_own_width(const uf_graph *graph, uf_op *op, unflip_error *err);
bool uf_map_all_rows(uf_graph *graph, uf_op *op, unflip_error *err);

/* How many rows the op's first input has, for an input of so many tokens. */
double uf_first_input_rows(const uf_graph *graph, const uf_op *op, double tokens);

/* Products with the model's weights. */
void uf_weights_product(const uf_region *region, uf_product *product);
void uf_compute_product(const uf_region *region);
void uf_compute_fused_product(const uf_region *region, const uf_epilogue *epilogue);
uf_needs uf_operand_needs(const uf_graph *graph, const uf_op *op, size_t keys);
double uf_weights_cost(const uf_graph *graph, const uf_op *op, double keys);

/* Attention: the row map of keys or values, and the columns of the second input that serve this head. */
bool uf_map_keys(uf_graph *graph, uf_op *op, unflip_error *err);
size_t uf_key_head_width(const uf_graph *graph, const uf_op *op);
size_t uf_key_head_first(const uf_region *region);

#endif
