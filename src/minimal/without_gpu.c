/* In place of cuda/. */
#include "cuda/backend.h"

uf_backend *uf_cuda_backend(int number, const uf_kernels *kernels, unflip_error *err) {
    uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "`device`: the minimal run-time has only the CPU");
    return NULL;
}
