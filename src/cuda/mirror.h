/* A GPU, and copies of the host's memory on it. The host's stay the truth: faults and repairs are made there.
 */
#ifndef UF_GRAPH_MIRROR_H
#define UF_GRAPH_MIRROR_H

#include "kernels/kernels.h"

typedef struct {
    const struct uf_device_calls *calls;
    int number;
    char name[256];
} uf_device;

/* Loads the CUDA module, and refuses a device whose results differ from those of `kernels`. `number` goes
 * round the devices that there are. */
uf_device *uf_device_open(int number, const uf_kernels *kernels, unflip_error *err);
void uf_device_close(uf_device *device); /* NULL is allowed */

/* Memory that only the device may touch; or, `pinned`, memory of the host's that both may. */
void *uf_device_alloc(const uf_device *device, size_t bytes, bool pinned, unflip_error *err);
void uf_device_free(const uf_device *device, void *memory, bool pinned); /* NULL is allowed */

/* All zeros where there is no device; the calls below then do nothing. */
typedef struct {
    const uf_device *device;
    const char *host;
    char *copy;
    size_t size;
} uf_mirror;

bool uf_mirror_open(uf_mirror *mirror, const uf_device *device, const void *host, size_t size,
                    unflip_error *err);
void uf_mirror_close(uf_mirror *mirror);
bool uf_mirror_refresh(const uf_mirror *mirror, const void *host, size_t size, unflip_error *err);

static inline void *uf_mirrored(const uf_mirror *mirror, const void *host) {
    return host ? mirror->copy + ((const char *)host - mirror->host) : NULL;
}

#endif
