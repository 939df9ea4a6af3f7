/* Tasks spread over a pool of threads. */
#ifndef UF_BASE_THREADS_H
#define UF_BASE_THREADS_H

#include "base/error.h"
#include "base/system.h"

typedef struct uf_pool uf_pool;

/* 0 threads means uf_usable_processors(), or as many of those as the system lets start. Any other number is
 * met or refused. A pool serves one caller at a time. */
uf_pool *uf_pool_new(int threads, unflip_error *err);
void uf_pool_free(uf_pool *pool); /* NULL is allowed */

/* A NULL pool is the calling thread alone. */
size_t uf_pool_size(const uf_pool *pool);

/* Runs tasks 0 to count - 1. Each worker starts on its own range of them, then helps the others. */
void uf_parallel(uf_pool *pool, size_t count, void (*task)(void *context, size_t task, size_t worker),
                 void *context);

/* Calls `lead` on this thread while the others stay awake, so that its calls of uf_parallel start at once. */
void uf_pool_keep_awake(uf_pool *pool, void (*lead)(void *context), void *context);

/* Calls `work` while neither this thread nor the pool's may run on `core`. A thread that has no other core
 * stays; the result is false if one did. */
bool uf_pool_avoid_core(uf_pool *pool, int core, void (*work)(void *context), void *context);

/* For tasks that can fail: they start in order, none starts after a failure, and the first one's error is
 * kept. */
bool uf_parallel_try(uf_pool *pool, size_t count,
                     bool (*task)(void *context, size_t task, size_t worker, unflip_error *err),
                     void *context, unflip_error *err);

#endif
