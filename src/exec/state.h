/* An executor's state, which the files of this folder and the back ends share. */
#ifndef UF_EXEC_STATE_H
#define UF_EXEC_STATE_H

#include "check/blocks.h"
#include "exec/backend.h"

/* How far one sequence of the batch has come. */
typedef struct uf_sequence_state {
    uf_member member; /* first, so that a row leads back here */
    uf_sequence *sequence;
    bool pruned;                 /* output_only ops run on the wanted tokens alone */
    bool tapped;                 /* in this stage */
    bool resolved;               /* needs no more work: it has failed, is all NaN, or is a duplicate */
    size_t first_chosen, chosen; /* its stretch of the stage's rows */
    bool all_nan;
    const struct uf_sequence_state
        *duplicate_of; /* a run that has come to the same values, and goes on for both */
    unsigned shared_from_alarms, shared_from_repairs; /* that run's counts when they met */
} uf_sequence_state;

typedef UF_ARRAY(uf_row) uf_rows;

/* Where an op's share of a thread's scratch memory lies, in bytes from its start. */
typedef struct {
    size_t out, stored, signatures;       /* rows that have no slot, or none as floats */
    size_t out_size, stored_size, blocks; /* of one such row */
    bool tall;                            /* they are a whole task's rows, and not one strip's */
    size_t copy, scratch, copy_checksums, key_rows;
} uf_op_scratch;

/* One thread's working memory. */
typedef struct {
    char *memory;
    float *lines;
    uf_checker checker;
} uf_scratch;

struct uf_executor {
    const uf_graph *graph;
    const uf_schedule *schedule;
    uf_backend *backend;
    void *backend_state;
    uf_mutex landing; /* held while a tap is reported */

    uf_execution execution;
    uf_batch_size size;
    UF_ARRAY(uf_sequence_state) states;
    uf_rows chosen; /* the rows that this stage computes, sequence by sequence */
    bool tapped;    /* some sequence is, in this stage */
    size_t stages_run;
    uint64_t batch_digest;

    char *slots;
    size_t slots_size;
    uf_row_table table;
    UF_ARRAY(void *) row_pointers; /* the table's */
    UF_ARRAY(bool) own;            /* beside each: the row was computed here, and is not a clean run's */
    UF_ARRAY(bool) wanted;         /* one sequence's rows, while they are being chosen */
    float *nan_row;

    UF_ARRAY(uf_scratch) scratch; /* for each thread */
    uf_op_scratch *op_scratch;    /* for each op */
    size_t scratch_keys;          /* that it was laid out for */
    size_t line_size;
    uint64_t scratch_digest, blocks_digest; /* of the layout, and of the pointers that were allocated */
};

static inline uf_sequence_state *uf_state_of(uf_row row) {
    return (uf_sequence_state *)row.of;
}

static inline const uf_op *uf_op_at(const uf_executor *e, int op) {
    return &e->graph->ops.items[op];
}

static inline size_t uf_sequence_rows(const uf_op *op, const uf_sequence *sequence) {
    return uf_value_rows(&op->value, sequence->feed.tokens);
}

/* The rows that the whole batch has of a value. */
static inline size_t uf_batch_rows(const uf_executor *e, const uf_value *value) {
    return value->rows == UF_TOKENS ? e->size.tokens : e->size.sequences * value->rows;
}

/* A row's place in the table and in `own`. */
static inline size_t uf_table_place(const uf_executor *e, int op, uf_row row) {
    return e->table.starts[op] + uf_batch_row(&uf_op_at(e, op)->value, row.of, row.index);
}

static inline char *uf_slot(const uf_executor *e, int op) {
    const size_t slot = e->schedule->placements[op].slot;
    return e->slots + (uf_op_at(e, op)->value.rows == UF_TOKENS
                           ? slot * e->size.tokens
                           : e->schedule->slots.token * e->size.tokens + slot * e->size.sequences);
}

/* The signatures of the rows that are computed here, by uf_batch_row. They lie in the slot, after the rows.
 */
static inline uint32_t *uf_slot_signatures(const uf_executor *e, int op) {
    return (uint32_t *)(uf_slot(e, op) +
                        uf_batch_rows(e, &uf_op_at(e, op)->value) * e->schedule->placements[op].row_size);
}

static inline char *uf_kept_row(const uf_executor *e, int op, const uf_records *records, size_t row) {
    const uf_value *value = &uf_op_at(e, op)->value;
    const size_t at = e->schedule->placements[op].kept.row;
    return value->rows == UF_TOKENS ? records->tokens[row] + at
                                    : records->fixed + at + row * uf_row_size(value->type, value->width);
}

static inline uint32_t *uf_kept_signatures(const uf_executor *e, int op, const uf_records *records,
                                           size_t row) {
    const uf_value *value = &uf_op_at(e, op)->value;
    const size_t at = e->schedule->placements[op].kept.signatures;
    return value->rows == UF_TOKENS ? (uint32_t *)(records->tokens[row] + at)
                                    : (uint32_t *)(records->fixed + at) + row * uf_value_blocks(value);
}

/* Those of a row of the table, whether it was computed here or is the clean run's. */
static inline uint32_t *uf_row_signatures(const uf_executor *e, int op, uf_row row) {
    const uf_value *value = &uf_op_at(e, op)->value;
    const uf_records *clean = uf_state_of(row)->sequence->clean;
    if (clean && !e->own.items[uf_table_place(e, op, row)])
        return uf_kept_signatures(e, op, clean, row.index);
    return uf_slot_signatures(e, op) + uf_batch_row(value, row.of, row.index) * uf_value_blocks(value);
}

/* Whether two rows of an op hold the same bits, and the same signatures if it has any. */
static inline bool uf_same_row(const uf_executor *e, int op, const void *const rows[2],
                               const uint32_t *const signatures[2]) {
    const uf_value *value = &uf_op_at(e, op)->value;
    return !memcmp(rows[0], rows[1], value->width * uf_type_size(value->type)) &&
           (!e->schedule->checks[op].sign ||
            !memcmp(signatures[0], signatures[1], uf_value_blocks(value) * sizeof(uint32_t)));
}

/* Points the table at the clean run's row, so that what follows from it need not be computed. */
static inline void uf_reuse_clean_row(uf_executor *e, int op, uf_row row) {
    e->table.rows[uf_table_place(e, op, row)] =
        uf_kept_row(e, op, uf_state_of(row)->sequence->clean, row.index);
    e->own.items[uf_table_place(e, op, row)] = false;
}

#endif
