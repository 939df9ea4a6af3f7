/* The executor's inner parts. A stage is a run of ops that one task carries through, one after another, over
 * a region that stays in the cache; threads meet only between stages. */
#ifndef UF_GRAPH_RUN_H
#define UF_GRAPH_RUN_H

#include <pthread.h>

#include "graph/executor.h"

enum {
    UF_REGION_ROWS = UF_MAX_PRODUCT_ROWS,
    UF_REGION_COLUMNS = 2 * UF_MAX_BLOCK,
    UF_STRIP_ROWS = 6,
    UF_QUERY_ROWS = 24
};

typedef struct {
    size_t first, end; /* in the schedule's order */
    /* Whether its tasks can verify the results whose last use it is: every row of theirs is one of its own.
     */
    bool verifies;
    size_t first_dying, end_dying; /* those results, in the schedule's list */
} uf_stage;

typedef struct {
    size_t born, dies; /* stages; an output dies after the last */
    size_t slot;       /* where its rows lie in the working memory, in floats for each row of the batch */
} uf_life;

typedef struct {
    UF_ARRAY(int) order;
    UF_ARRAY(uf_stage) stages;
    UF_ARRAY(int) dying;
    uf_life *lives; /* for each op of the graph */
    size_t slots_size;
    size_t widest, widest_head;  /* region and attention head, in columns */
    size_t most_blocks, deepest; /* deepest: of the narrow products */
    bool prunable;
} uf_schedule;

typedef struct uf_progress {
    uf_sequence *sequence;
    size_t row;                  /* its first in the batch */
    bool pruned;                 /* output_only ops run on the wanted tokens alone */
    bool tapped;                 /* in this stage */
    bool resolved;               /* needs no more work: failed, lost, or the same as its twin */
    size_t first_chosen, chosen; /* its stretch of the stage's rows */
    bool lost;                   /* wholly NaN */
    const struct uf_progress *twin;
    unsigned twin_alarms, twin_repairs; /* the twin's counts when they met */
    const float **key_rows;             /* on a device: this stage's keys, then its values */
    size_t keys;
} uf_progress;

typedef struct {
    uf_progress *of;
    size_t token; /* counted from the sequence's past */
} uf_row;

typedef UF_ARRAY(uf_row) uf_rows;

/* One head's keys or values, ready for products. */
typedef struct {
    float *panels, *checksums;
    bool summarized;
} uf_operand;

/* One thread's working memory. */
typedef struct {
    float *memory;
    size_t most_keys;
    float *again, *retry; /* second computations */
    uf_evidence *evidence;
    uint32_t *signatures;
    float *operand;
    float *scores, *softmax, *bias_line;
    uf_operand keys, values;
    const float **key_rows; /* then the values' */
} uf_scratch;

typedef struct uf_offload uf_offload;

struct uf_executor {
    const uf_graph *graph;
    const uf_guard *guard;
    const uf_watch *watches;
    int output;
    uf_part part;
    uf_schedule schedule;
    pthread_mutex_t landing;

    uf_batch batch;
    size_t rows, most_keys;
    bool tapped; /* some sequence is, in this stage */
    UF_ARRAY(uf_progress) progress;
    uf_rows chosen;
    UF_ARRAY(float *) row_of; /* [op][row] */
    UF_ARRAY(bool) own;       /* [op][row]: computed here, and not a clean run's */
    UF_ARRAY(bool) wanted;    /* [row] */
    UF_ARRAY(uf_scratch) scratch;
    float *slots, *nan_row;
    size_t slots_size;
    uf_watch *unwatched;
    uf_offload *offload; /* NULL on the CPU */
};

/* Some rows of one op, and a range of their columns. */
typedef struct {
    uf_executor *executor;
    uf_scratch *scratch;
    const uf_op *op;
    const uf_row *rows;
    size_t count, first, width;
    const float *const *in[2]; /* whole rows */
    float *const *out;         /* from column `first` */
    uint32_t head;             /* in attention */
    size_t keys;
} uf_region;

static inline int uf_op_number(const uf_executor *e, const uf_op *op) {
    return (int)(op - e->graph->ops.items);
}

static inline const uf_op *uf_stage_op(const uf_executor *e, size_t place) {
    return &e->graph->ops.items[e->schedule.order.items[place]];
}

static inline size_t uf_cell(const uf_executor *e, int op, const uf_progress *of, size_t token) {
    return (size_t)op * e->rows + of->row + token;
}

static inline size_t uf_rows_of(const uf_op *op, const uf_sequence *sequence) {
    return op->single ? 1 : sequence->tokens;
}

static inline size_t uf_position(uf_row row) {
    return row.of->sequence->past + row.token;
}

static inline size_t uf_most_keys(const uf_sequence *sequence) {
    return UF_MAX(sequence->past + sequence->tokens, sequence->source_tokens);
}

/* The columns of row r: a causal row of scores ends at its own token. */
static inline size_t uf_region_width(const uf_region *region, size_t r) {
    if (region->op->width || !region->op->causal)
        return region->width;
    return UF_MIN(region->width, uf_position(region->rows[r]) + 1 - region->first);
}

/* executor.c */
bool uf_begin_batch(uf_executor *e, const uf_batch *batch, unflip_error *err);
void uf_run_stages(uf_executor *e);
void uf_run_here(uf_executor *e, const uf_stage *stage); /* the chosen rows, on the CPU */

/* schedule.c */
bool uf_schedule_plan(uf_executor *e, unflip_mode mode, unflip_error *err);

/* compute.c */
void uf_compute(const uf_region *region);
void uf_region_product(const uf_region *region, uf_product *product);
size_t uf_table_row(const uf_graph *graph, const uf_op *op, uf_row row);

/* region.c */
void uf_finish_region(const uf_region *region); /* all that follows uf_compute */
void uf_run_input_check(const uf_region *region, uf_progress *progress);
void uf_raise(uf_sequence *sequence, uf_verdict verdict);
void uf_raise_alarm(uf_sequence *sequence, uf_verdict verdict);

/* rest.c. A row's signatures follow its padded values: this many floats after the region's first column. */
size_t uf_signatures_at(const uf_region *region);
void uf_compute_signatures(const uf_region *region, size_t blocks, uint32_t *signatures); /* [rows][blocks] */
void uf_store_signatures(const uf_region *region, size_t blocks, const uint32_t *signatures);
void uf_verify_region(const uf_region *region);
void uf_verify_inputs(uf_executor *e, const uf_stage *stage);
void uf_verify_weights(uf_executor *e, const uf_op *op);

/* stage.c and attention.c */
void uf_run_rows(uf_executor *e, const uf_stage *stage);
void uf_run_attention(uf_executor *e, const uf_stage *stage);
/* Finds each key's row of an op: in the encoder's records, in earlier steps' or in this batch. */
size_t uf_find_keys(const uf_executor *e, int number, const uf_progress *progress, const float **rows);

/* skipping.c */
void uf_choose_stage_rows(uf_executor *e, size_t stage);
void uf_settle_rows(uf_executor *e, size_t stage);
void uf_finish_twins(uf_executor *e);

#endif
