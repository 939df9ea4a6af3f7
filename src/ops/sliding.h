/* The geometry of a window that slides over a feature map, for convolutions and pools. */
#ifndef UF_OPS_SLIDING_H
#define UF_OPS_SLIDING_H

#include "ops/shared.h"

enum { UF_MAX_WINDOW = 1 << 12 }; /* positions */

/* A window of size by size, with the same stride and padding on every side. */
uf_sliding uf_square_window(size_t size, size_t stride, size_t padding);

/* For descriptors. The result keeps the input's channels, unless its width is set. */
bool uf_sliding_shape(const uf_graph *graph, uf_op *op, unflip_error *err);
bool uf_sliding_map(uf_graph *graph, uf_op *op, unflip_error *err);

/* Writes the input's row under each position of the window, for each row of the region. Padding is zeros. */
void uf_gather_windows(const uf_region *region, const void **rows);

/* A convolution's weights as a param: a row for each output channel, which runs over y, x and then the input
 * channels. `op` must be in the graph. */
uf_param uf_convolution_weights(const uf_graph *graph, const uf_op *op);

#endif
