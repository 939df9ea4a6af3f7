/* How one entry point runs under one guard. Its ops are grouped into stages. A task carries some rows and
 * columns through all the ops of a stage while they are in the cache, and threads meet only between stages.
 */
#ifndef UF_EXEC_SCHEDULE_H
#define UF_EXEC_SCHEDULE_H

#include "check/guard.h"

enum {
    UF_MAX_STAGE_OPS = 16,
    UF_REGION_COLUMNS = 2 * UF_MAX_BLOCK, /* the most in a task, unless it takes whole rows */
    UF_MAX_LIVE = 8
};

enum { UF_LEAST_STRIP_ROWS = 6 };

/* Some ops, by number. */
typedef struct {
    const int *numbers;
    size_t count;
} uf_op_list;

typedef struct {
    uf_op_list ops;
    size_t strip_rows; /* that its element-wise ops take at a time, to stay in the first-level cache */
    uf_op_list dying;  /* the signed values that it is the last to read */
    /* True if this stage processes every row of those values, so that its tasks can verify them. */
    bool verifies;
    /* The values that later stages read, where it is worth comparing runs by them; else none. */
    int live[UF_MAX_LIVE];
    size_t live_count;
} uf_stage;

typedef struct {
    size_t row, signatures; /* in bytes */
} uf_record_place;

/* What a user's own guard did at one site of a kept run. */
typedef struct {
    bool edited, alarm;
} uf_guard_note;

/* When a value exists, and where. */
typedef struct {
    size_t born, dies; /* stages; an output dies after the last */
    /* Only its own stage reads it, so it lies in a thread's scratch memory and never in a slot. */
    bool transient;
    int fused_into; /* the next op in a product's epilogue, which alone reads this value; or UF_NONE */
    bool fused;     /* the op is a step of such an epilogue */

    size_t row_size; /* in its slot, in bytes */
    size_t slot; /* where that starts, in bytes for each token, or for each sequence if its rows are fixed */
    uf_record_place kept;
    size_t note; /* where the record of fixed rows has its uf_guard_note, in bytes */
} uf_placement;

/* Bytes for each token, and for each sequence. */
typedef struct {
    size_t token, fixed;
} uf_footprint;

typedef struct {
    const uf_graph *graph;
    const uf_entry_point *entry;
    const uf_guard *guard;        /* or NULL */
    const uf_site_checks *checks; /* for each op; they ask for nothing where there is no guard */

    UF_ARRAY(int) order, dying;
    UF_ARRAY(uf_stage) stages;
    uf_placement *placements; /* for each op of the graph */
    uf_footprint slots;       /* a batch's working memory */
    uf_footprint whole_run;   /* records that faulty runs can start from; they begin with the cached rows */
    bool prunable;            /* rows that no output needs can be left out */
    bool nan_spreads;         /* once every live value is NaN, so is the output */
    bool custom;              /* the guard is a user's own */
    uf_site_checks *unchecked;
} uf_schedule;

/* Without `transients`, every value but attention's scores and weights gets a slot, and a user's own guard is
 * refused. Threads may share it. */
uf_schedule *uf_schedule_new(const uf_graph *graph, const uf_entry_point *entry, const uf_guard *guard,
                             bool transients, unflip_error *err);
void uf_schedule_free(uf_schedule *schedule); /* NULL is allowed */

/* Whether the site's rows have signatures, or room for them. */
static inline bool uf_has_signatures(const uf_site_checks *checks) {
    return checks->check == UF_CHECK_BLOCKS || checks->check == UF_CHECK_TWICE;
}

/* Whether runs are kept with the value: a later stage, a later step or a user's own guard reads it. */
static inline bool uf_value_lasts(const uf_schedule *schedule, int op) {
    const uf_op *site = &schedule->graph->ops.items[op];
    return site->cached || (schedule->checks[op].custom && !site->value.by_head) ||
           schedule->placements[op].dies > schedule->placements[op].born;
}

#endif
