/* Runs one part of a graph over a batch of sequences, packed without padding. */
#ifndef UF_GRAPH_EXECUTOR_H
#define UF_GRAPH_EXECUTOR_H

#include <stdatomic.h>

#include "base/threads.h"
#include "graph/tap.h"
#include "graph/watch.h"

/* An input's tokens, or the tokens that one step adds to a beam. */
typedef struct {
    size_t tokens;
    size_t past;                     /* tokens before these, in earlier steps */
    const int32_t *ids;              /* [tokens] */
    const int32_t *positions;        /* [tokens], or NULL to count from `past` */
    const float *pixels;             /* [tokens, padded width] */
    size_t second_start;             /* tokens from here on have type 1 */
    size_t pool_first;               /* tokens before this one are left out of pooling */
    size_t output_first, output_end; /* the tokens whose output is wanted, counted from `past` */

    const float *const *history; /* the records of the past tokens */
    const float *const *source;  /* the encoder's records */
    size_t source_tokens;

    /* The whole records of a clean run of the same tokens, or NULL. Only rows that differ are computed. */
    const float *const *clean;
    float *const *keep; /* a record for each token to fill, or NULL */
    bool keep_all;      /* whole records, and not the cached rows alone */

    const uf_tap *taps; /* sorted */
    size_t tap_count;
    uf_tap_hooks hooks;
    bool weights_verified;
    /* Once wholly NaN it may stop, and report its later taps, which must all be in range, with no bits. */
    bool may_abandon;

    /* Results. A sequence whose verdict is not UF_ACCEPT has no output. */
    atomic_uint alarms, repairs;
    _Atomic uf_verdict verdict;
    bool cache_changed; /* a kept row differs from the clean run's */
} uf_sequence;

typedef struct {
    uf_sequence *sequences;
    size_t count;
    uf_pool *pool;       /* to share each op between threads, or NULL */
    const bool *changed; /* for each op, whether its weights differ from the clean run's; or NULL */
} uf_batch;

typedef struct uf_executor uf_executor;

/* `guard` may be NULL. An executor serves one thread, and keeps its memory from batch to batch. */
uf_executor *uf_executor_new(const uf_graph *graph, unflip_mode mode, uf_part part, const uf_guard *guard,
                             unflip_error *err);
void uf_executor_free(uf_executor *executor); /* NULL is allowed */

/* Takes now the host's memory for any batch on this pool within so many sequences, rows in all and keys a
 * row. */
bool uf_executor_reserve(uf_executor *executor, size_t sequences, size_t rows, size_t keys, uf_pool *pool,
                         unflip_error *err);

/* Fails only for want of memory, or if a device does. */
bool uf_execute(uf_executor *executor, const uf_batch *batch, unflip_error *err);

/* An output row of the last batch; `token` counts from the sequence's `past`. */
const float *uf_executor_output(const uf_executor *executor, size_t sequence, size_t token);

/* For rows that outlive their batch: whether they still match their signatures, if the guard signs them. */
bool uf_output_intact(const uf_executor *executor, const float *row);
bool uf_cache_intact(const uf_executor *executor, float *const *records /* some may be NULL */, size_t count);

/* Whether two records are known to hold the same keys and values. A device's are not looked at. */
bool uf_cache_same(const uf_executor *executor, const float *a, const float *b);

#endif
