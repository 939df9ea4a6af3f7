/* The device's copies of weights and of guards' data. The host's stay the truth: faults and repairs are made
 * there. Threads may share the list. */
#ifndef UF_CUDA_MIRRORS_H
#define UF_CUDA_MIRRORS_H

#include <pthread.h>

#include "cuda/device.h"

typedef struct {
    const char *host;
    char *copy;
    size_t size, users;
} uf_mirror;

typedef struct {
    const uf_device *device;
    pthread_mutex_t lock;
    UF_ARRAY(uf_mirror) list;
    size_t next, next_byte; /* where uf_mirrors_refresh goes on */
} uf_mirrors;

/* Memory that is added several times has one copy, until it has been removed as often. */
bool uf_mirrors_add(uf_mirrors *mirrors, const void *host, size_t size, unflip_error *err);
void uf_mirrors_remove(uf_mirrors *mirrors, const void *host);
void uf_mirrors_free(uf_mirrors *mirrors);

/* The device's address for one of the host's; NULL for NULL. */
void *uf_mirrored(uf_mirrors *mirrors, const void *host);

/* Copies the next bytes again, going round and round, and no byte twice in one call. */
bool uf_mirrors_refresh(uf_mirrors *mirrors, size_t bytes, unflip_error *err);

#endif
