/* The table of back ends. */
#ifndef UF_RUNTIME_BACKENDS_H
#define UF_RUNTIME_BACKENDS_H

#include "exec/backend.h"

/* The one that the option `device` names; the CPU for NULL. */
uf_backend *uf_backend_open(const char *device, uf_dtype dtype, const uf_kernels *kernels, unflip_error *err);

#endif
