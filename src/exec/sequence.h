/* What the executor is given to run. */
#ifndef UF_EXEC_SEQUENCE_H
#define UF_EXEC_SEQUENCE_H

#include "base/threads.h"
#include "check/guard.h"
#include "exec/tap.h"
#include "graph/region.h"

/* Rows that outlive their batch. The schedule says where each value's lie in these records. */
typedef struct {
    char *const *tokens; /* a record for each token, or NULL for none */
    char *fixed;         /* one for the values whose rows are not tokens */
} uf_records;

/* Is shown the stretches of rows that have a tap, as they are stored: columns from place->column on, of which
 * the first `masked` are keys that the query does not see. Never by two threads at once. */
typedef struct {
    void (*see)(void *context, const uf_tap *place, const void *values, size_t masked, size_t count);
    void *context;
} uf_watcher;

/* An input, or the tokens that one step adds to a beam. */
typedef struct {
    uf_feed feed;
    size_t output_first, output_end; /* the tokens whose output is wanted, counted from feed.past */

    char *const *history; /* the records of the past tokens */
    char *const *source;  /* those of the entry point that ran before, as an encoder does */
    size_t source_tokens;

    const uf_records
        *clean;      /* a whole clean run of this input, or NULL. Only rows that differ are computed */
    uf_records keep; /* records to fill with the cached rows */
    bool keep_all;   /* and with all that a faulty run could start from */

    const uf_tap *taps; /* sorted */
    size_t tap_count;
    uf_tap_hooks hooks;
    uf_watcher watcher; /* optional */
    /* Once wholly NaN it may stop, and report its later taps, which must all be in range, with no bits. */
    bool may_abandon;

    /* Results. */
    uf_findings findings;
    /* A cached row differs from the clean run's, at this op or later. With both `history` and `clean`, the
     * caller starts these off with what holds for the history. */
    bool cache_changed;
    int first_changed_op;
} uf_sequence;

/* Sequences that run together, packed without padding. */
typedef struct {
    uf_sequence *sequences;
    size_t count;
    uf_pool *pool;       /* to share each op between threads, or NULL */
    const bool *changed; /* for each op, whether its weights differ from the clean run's; or NULL */
} uf_execution;

/* The most that a batch holds. */
typedef struct {
    size_t sequences, tokens; /* in all */
    size_t keys;              /* the tokens that one row may attend to */
} uf_batch_size;

#endif
