#ifndef UF_RUNTIME_SITES_H
#define UF_RUNTIME_SITES_H

#include "graph/param.h"

/* The axes by which users index these weights. */
uf_shape uf_param_tensor_shape(const uf_param *param);

#endif
