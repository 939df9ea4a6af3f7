/* Where a param lies in its checkpoint, as in uf_source. */
#ifndef UF_GRAPH_ORIGIN_H
#define UF_GRAPH_ORIGIN_H

#include "graph/value.h"

typedef struct {
    const char *tensor; /* NULL where the param's own name and shape are the module's */
    uf_shape shape;
    size_t first, stride;
} uf_param_origin;

#endif
