/* In place of runtime/backends.c and cuda/. */
#include <strings.h>

#include "runtime/backends.h"

uf_backend *uf_backend_open(const char *device, uf_dtype dtype, const uf_kernels *kernels,
                            unflip_error *err) {
    if (!device || !strcasecmp(device, "cpu"))
        return uf_cpu_backend(kernels, err);
    uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "`device`: the minimal run-time has only the CPU");
    return NULL;
}
