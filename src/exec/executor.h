/* Runs an entry point of a graph over batches of sequences. An executor serves one thread at a time, and
 * keeps its memory from batch to batch. */
#ifndef UF_EXEC_EXECUTOR_H
#define UF_EXEC_EXECUTOR_H

#include "exec/backend.h"

/* The schedule and the back end must outlive it. */
uf_executor *uf_executor_new(const uf_schedule *schedule, uf_backend *backend, unflip_error *err);
void uf_executor_free(uf_executor *executor); /* NULL is allowed */

/* Takes now the memory for any batch of at most this size on this pool. */
bool uf_executor_reserve(uf_executor *executor, uf_batch_size size, uf_pool *pool, unflip_error *err);

/* Fails only for want of memory, or if the back end does. */
bool uf_execute(uf_executor *executor, const uf_execution *execution, unflip_error *err);

/* A row of one of the entry point's outputs, from the last batch. Tokens count from the sequence's `past`. */
const float *uf_executor_output(const uf_executor *executor, size_t sequence, size_t output, size_t row);

/* For rows that outlive their batch: whether they still match their signatures, if the guard signs them. Some
 * of the records may be NULL. */
bool uf_output_intact(const uf_executor *executor, size_t sequence, size_t output, size_t row);
bool uf_cache_intact(uf_executor *executor, char *const *records, size_t count);

/* True only if two records are known to hold the same keys and values. */
bool uf_cache_same(const uf_executor *executor, const char *a, const char *b);

/* For back ends. */
bool uf_begin_batch(uf_executor *executor, const uf_execution *execution, unflip_error *err);
void uf_run_stages(uf_executor *executor);

#endif
