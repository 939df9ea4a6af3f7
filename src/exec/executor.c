/* An executor's memory, and the loop over stages. */
#include "exec/executor.h"

#include "check/signatures.h"
#include "exec/bookkeeping.h"
#include "exec/early_end.h"
#include "exec/scratch.h"
#include "exec/skipping.h"

static float *new_nan_row(const uf_schedule *schedule, unflip_error *err) {
    size_t width = 0;
    for (size_t i = 0; i < schedule->entry->outputs.count; i++)
        width = UF_MAX(
            width, uf_padded(schedule->graph->ops.items[schedule->entry->outputs.items[i].op].value.width));
    float *row = UF_NEW(float, width, err);
    for (size_t i = 0; row && i < width; i++)
        row[i] = NAN;
    return row;
}

uf_executor *uf_executor_new(const uf_schedule *schedule, uf_backend *backend, unflip_error *err) {
    uf_executor *e = UF_NEW(uf_executor, 1, err);
    if (!e)
        return NULL;
    *e = (uf_executor){
        .graph = schedule->graph, .schedule = schedule, .backend = backend, .landing = uf_mutex_new()};
    if ((e->nan_row = new_nan_row(schedule, err)) &&
        (e->table.starts = UF_NEW(size_t, e->graph->ops.count, err)) &&
        (e->op_scratch = UF_NEW(uf_op_scratch, e->graph->ops.count, err)))
        return e;
    uf_executor_free(e);
    return NULL;
}

void uf_executor_free(uf_executor *e) {
    if (!e)
        return;
    uf_scratch_free(e);
    e->backend->end(e);
    void *owned[] = {e->scratch.items, e->op_scratch, e->states.items, e->chosen.items, e->row_pointers.items,
                     e->table.starts,  e->own.items,  e->wanted.items, e->nan_row};
    for (size_t i = 0; i < UF_COUNT(owned); i++)
        free(owned[i]);
    free(e);
}

/* For a batch of e->size. */
static bool reserve(uf_executor *e, unflip_error *err) {
    const uf_schedule *s = e->schedule;
    size_t places = 0, most_rows = 0;
    for (const int *op = s->order.items; op < s->order.items + s->order.count; op++) {
        const size_t rows = uf_batch_rows(e, &uf_op_at(e, *op)->value);
        e->table.starts[*op] = places;
        places += s->placements[*op].transient ? 0 : rows;
        most_rows = UF_MAX(most_rows, rows);
    }
    if (!UF_RESERVE(&e->row_pointers, places, err) || !UF_RESERVE(&e->own, places, err) ||
        !UF_RESERVE(&e->chosen, most_rows, err) || !UF_RESERVE(&e->wanted, most_rows, err))
        return false;
    e->table.rows = e->row_pointers.items;
    return uf_scratch_reserve(e, err) &&
           e->backend->reserve(e, s->slots.token * e->size.tokens + s->slots.fixed * e->size.sequences, err);
}

bool uf_executor_reserve(uf_executor *e, uf_batch_size size, uf_pool *pool, unflip_error *err) {
    e->execution = (uf_execution){.pool = pool};
    e->size = size;
    return UF_RESERVE(&e->states, size.sequences, err) && reserve(e, err);
}

/* Rows that no output needs are left out, unless a tap or a record needs them. */
static bool can_prune(const uf_executor *e, const uf_sequence *sequence) {
    for (size_t i = 0; i < sequence->tap_count; i++) {
        const uf_op *op = uf_op_at(e, sequence->taps[i].op);
        const size_t token = sequence->taps[i].row - sequence->feed.past;
        if (op->output_only && op->value.rows == UF_TOKENS &&
            (token < sequence->output_first || token >= sequence->output_end))
            return false;
    }
    return e->schedule->prunable && !sequence->keep_all;
}

bool uf_begin_batch(uf_executor *e, const uf_execution *execution, unflip_error *err) {
    e->execution = *execution;
    e->size = (uf_batch_size){.sequences = execution->count};
    e->states.count = 0;
    for (size_t i = 0; i < execution->count; i++) {
        uf_sequence *sequence = &execution->sequences[i];
        const uf_feed *feed = &sequence->feed;
        const uf_sequence_state state = {.member = {.feed = feed,
                                                    .findings = &sequence->findings,
                                                    .number = i,
                                                    .first_token = e->size.tokens},
                                         .sequence = sequence,
                                         .pruned = can_prune(e, sequence)};
        if (!UF_PUSH(&e->states, state, err))
            return false;
        e->size.tokens += feed->tokens;
        e->size.keys = UF_MAX(e->size.keys, UF_MAX(feed->past + feed->tokens, sequence->source_tokens));
    }
    return reserve(e, err);
}

void uf_run_stages(uf_executor *e) {
    const uf_schedule *s = e->schedule;
    uf_sign_batch(e);
    for (const uf_stage *stage = s->stages.items; stage < s->stages.items + s->stages.count; stage++) {
        uf_void_signatures(e, stage);
        uf_choose_stage_rows(e, stage);
        e->backend->run_stage(e, stage);
        uf_verify_chosen_rows(e, stage);
        uf_settle_rows(e, stage);
        if (e->backend->host_rows)
            uf_end_runs_early(e, stage);
    }
    uf_finish_duplicates(e);
    uf_verify_batch(e);
}

bool uf_execute(uf_executor *e, const uf_execution *execution, unflip_error *err) {
    return !execution->count || e->backend->execute(e, execution, err);
}

const float *uf_executor_output(const uf_executor *e, size_t sequence, size_t output, size_t row) {
    return e->backend->read_output(e, sequence, output, row, NULL);
}

bool uf_output_intact(const uf_executor *e, size_t sequence, size_t output, size_t index) {
    const int op = e->schedule->entry->outputs.items[output].op;
    if (!e->schedule->checks[op].sign)
        return true;
    const uint32_t *signatures = NULL;
    const float *row = e->backend->read_output(e, sequence, output, index, &signatures);
    return uf_row_intact(e->graph->kernels, &uf_op_at(e, op)->value, row, signatures);
}

static bool record_intact(const uf_executor *e, const char *record) {
    for (size_t i = 0; i < e->schedule->order.count; i++) {
        const int number = e->schedule->order.items[i];
        const uf_op *op = uf_op_at(e, number);
        if (op->cached && e->schedule->checks[number].sign &&
            !uf_row_intact(e->graph->kernels, &op->value, record + op->cache_row,
                           (const uint32_t *)(record + op->cache_signatures)))
            return false;
    }
    return true;
}

bool uf_cache_intact(uf_executor *e, char *const *records, size_t count) {
    if (!e->schedule->guard || !count)
        return true;
    char *const *readable = e->backend->read_records(e, records, count);
    for (size_t i = 0; readable && i < count; i++)
        if (readable[i] && !record_intact(e, readable[i]))
            return false;
    return readable != NULL;
}

bool uf_cache_same(const uf_executor *e, const char *a, const char *b) {
    for (size_t i = 0; e->backend->host_rows && i < e->schedule->order.count; i++) {
        const uf_op *op = uf_op_at(e, e->schedule->order.items[i]);
        const void *rows[] = {a + op->cache_row, b + op->cache_row};
        const uint32_t *signatures[] = {(const uint32_t *)(a + op->cache_signatures),
                                        (const uint32_t *)(b + op->cache_signatures)};
        if (op->cached && !uf_same_row(e, e->schedule->order.items[i], rows, signatures))
            return false;
    }
    return e->backend->host_rows;
}
