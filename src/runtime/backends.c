#include "runtime/backends.h"

#include <strings.h>

#include "cuda/backend.h"

uf_backend *uf_backend_open(const char *device, uf_dtype dtype, const uf_kernels *kernels,
                            unflip_error *err) {
    if (!device || !strcasecmp(device, "cpu"))
        return uf_cpu_backend(kernels, err);
    const char *number = strncasecmp(device, "cuda:", 5) ? "" : device + 5;
    if (strcasecmp(device, "cuda") != 0 &&
        (!*number || strlen(number) > 4 || number[strspn(number, "0123456789")]))
        uf_fail(err, UNFLIP_ERROR_USAGE, "`device`: \"%s\" is not cpu, cuda or cuda:N", device);
    else if (dtype.pure || (dtype.type != UF_F32 && dtype.type != UF_BF16))
        uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "`device` cuda runs f32 and bf16; %s needs the CPU",
                uf_dtype_name(dtype));
    else
        return uf_cuda_backend((int)strtol(number, NULL, 10), kernels, err);
    return NULL;
}
