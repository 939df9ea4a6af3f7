/* A GPU, reached through the CUDA module. */
#ifndef UF_CUDA_DEVICE_H
#define UF_CUDA_DEVICE_H

#include "cuda/launch.h"

typedef struct {
    const uf_device_calls *calls;
    int number;
    char name[256];
} uf_device;

/* Loads the module. `number` goes round the devices that there are. */
bool uf_device_open(uf_device *device, int number, unflip_error *err);

/* Memory that only the device may touch; or, `pinned`, memory of the host's that both may. */
void *uf_device_alloc(const uf_device *device, size_t bytes, bool pinned, unflip_error *err);
void uf_device_free(const uf_device *device, void *memory, bool pinned); /* NULL is allowed */

/* Waits for all that this thread has asked of the device. */
bool uf_device_wait(const uf_device *device, unflip_error *err);

#endif
