/* The back end that runs on an NVIDIA GPU. docs/cuda.md says how the work is shared with the host. */
#ifndef UF_CUDA_BACKEND_H
#define UF_CUDA_BACKEND_H

#include "cuda/mirrors.h"
#include "exec/backend.h"

typedef struct {
    uf_backend backend; /* first, so that it leads back here */
    uf_device device;
    uf_mirrors mirrors;
} uf_cuda;

/* Refuses a device whose results differ from those of `kernels`. */
uf_backend *uf_cuda_backend(int number, const uf_kernels *kernels, unflip_error *err);

#endif
