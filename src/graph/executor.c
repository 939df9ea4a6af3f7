/* An executor's memory, and the loop over stages. */
#include <math.h>

#include "base/pages.h"
#include "graph/offload.h"

uf_executor *uf_executor_new(const uf_graph *graph, unflip_mode mode, uf_part part, const uf_guard *guard,
                             unflip_error *err) {
    uf_executor *e = UF_NEW(uf_executor, 1, err);
    if (!e)
        return NULL;
    *e = (uf_executor){graph, guard, .output = graph->outputs[mode], .part = part,
                       .landing = PTHREAD_MUTEX_INITIALIZER};
    const size_t width = graph->ops.items[e->output].stride;
    e->unwatched = UF_NEW(uf_watch, guard ? 0 : graph->ops.count, err);
    e->watches = guard ? guard->watches : e->unwatched;
    e->nan_row = UF_NEW(float, width, err);
    if (!e->unwatched || !e->nan_row || !uf_schedule_plan(e, mode, err) ||
        (graph->device && !(e->offload = uf_offload_new(graph->device, err)))) {
        uf_executor_free(e);
        return NULL;
    }
    for (size_t i = 0; i < width; i++)
        e->nan_row[i] = NAN;
    return e;
}

void uf_executor_free(uf_executor *e) {
    if (!e)
        return;
    for (size_t i = 0; i < e->scratch.count; i++)
        free(e->scratch.items[i].memory);
    uf_pages_free(e->offload ? NULL : e->slots, e->slots_size);
    uf_offload_free(e->offload);
    void *owned[] = {e->scratch.items,
                     e->progress.items,
                     e->chosen.items,
                     e->row_of.items,
                     e->own.items,
                     e->wanted.items,
                     e->schedule.lives,
                     e->schedule.stages.items,
                     e->schedule.order.items,
                     e->nan_row,
                     e->unwatched,
                     e->schedule.dying.items};
    for (size_t i = 0; i < UF_COUNT(owned); i++)
        free(owned[i]);
    free(e);
}

/* Hands out the next `floats` of a scratch memory; with no memory yet, only counts them. */
static void *carve(uf_scratch *s, size_t *used, size_t floats) {
    *used += uf_padded(floats) + UF_LANES;
    return s->memory ? s->memory + *used - uf_padded(floats) - UF_LANES : NULL;
}

static size_t lay_out(const uf_executor *e, uf_scratch *s, size_t keys) {
    const size_t head = uf_padded(e->schedule.widest_head), row = e->schedule.widest + UF_LANES;
    const size_t key_blocks = UF_CEIL_DIV(keys, e->graph->block), scores = keys + uf_padded(key_blocks);
    const size_t blocks = UF_MAX(key_blocks, e->schedule.most_blocks);
    size_t used = 0;
    s->operand = carve(s, &used, UF_REGION_ROWS * uf_operand_size(e->schedule.deepest));
    s->scores = carve(s, &used, UF_QUERY_ROWS * scores);
    s->softmax = carve(s, &used, UF_QUERY_ROWS * scores);
    s->keys.panels = carve(s, &used, keys * head);
    s->values.panels = carve(s, &used, keys * head);
    s->bias_line = carve(s, &used, 2 * keys);
    s->key_rows = carve(s, &used, 2 * keys * sizeof(float *) / sizeof(float));
    if (e->guard) {
        s->keys.checksums = carve(s, &used, key_blocks * uf_checksum_size(head, UF_F32));
        s->values.checksums = carve(s, &used, uf_checksum_size(keys, UF_F32));
        s->signatures = carve(s, &used, 2 * UF_QUERY_ROWS * blocks);
        s->evidence = carve(s, &used, UF_QUERY_ROWS * blocks * sizeof(uf_evidence) / sizeof(float));
        s->again = carve(s, &used, UF_MAX(UF_STRIP_ROWS * row, UF_QUERY_ROWS * scores));
        s->retry = carve(s, &used, UF_MAX(row, scores));
    }
    return used;
}

static bool reserve_scratch(uf_executor *e, unflip_error *err) {
    const size_t keys = UF_ROUND_UP(e->most_keys, 256);
    while (e->scratch.count < uf_pool_size(e->batch.pool))
        if (!UF_PUSH(&e->scratch, (uf_scratch){0}, err))
            return false;
    for (size_t i = 0; i < uf_pool_size(e->batch.pool); i++) {
        uf_scratch *s = &e->scratch.items[i];
        if (s->memory && s->most_keys >= keys)
            continue;
        free(s->memory);
        *s = (uf_scratch){.most_keys = keys};
        s->memory = uf_alloc_aligned(lay_out(e, s, keys), sizeof(float), err);
        if (!s->memory)
            return false;
        lay_out(e, s, keys);
    }
    return true;
}

static bool reserve(uf_executor *e, unflip_error *err) {
    const size_t cells = e->graph->ops.count * e->rows,
                 size = e->schedule.slots_size * e->rows * sizeof(float);
    if (size > e->slots_size && !e->offload) {
        uf_pages_free(e->slots, e->slots_size);
        e->slots = uf_pages_new(2 * size, err); /* room to grow costs nothing until it is touched */
        e->slots_size = e->slots ? 2 * size : 0;
    }
    return (e->offload || e->slots) && UF_RESERVE(&e->chosen, e->rows, err) &&
           UF_RESERVE(&e->wanted, e->rows, err) && UF_RESERVE(&e->row_of, cells, err) &&
           UF_RESERVE(&e->own, cells, err) && reserve_scratch(e, err);
}

bool uf_executor_reserve(uf_executor *e, size_t sequences, size_t rows, size_t keys, uf_pool *pool,
                         unflip_error *err) {
    e->batch = (uf_batch){.pool = pool};
    e->rows = rows;
    e->most_keys = keys;
    return UF_RESERVE(&e->progress, sequences, err) && reserve(e, err);
}

/* Rows that no output needs are left out, unless a tap or a record needs them. */
static bool can_prune(const uf_executor *e, const uf_sequence *sequence) {
    for (size_t i = 0; i < sequence->tap_count; i++) {
        const uf_op *op = &e->graph->ops.items[sequence->taps[i].op];
        size_t token = sequence->taps[i].token - sequence->past;
        if (op->output_only && !op->single &&
            (token < sequence->output_first || token >= sequence->output_end))
            return false;
    }
    return e->schedule.prunable && !sequence->keep_all;
}

bool uf_begin_batch(uf_executor *e, const uf_batch *batch, unflip_error *err) {
    e->batch = *batch;
    e->rows = e->most_keys = e->progress.count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        uf_sequence *sequence = &batch->sequences[i];
        uf_progress progress = {sequence, e->rows, .pruned = can_prune(e, sequence)};
        if (!UF_PUSH(&e->progress, progress, err))
            return false;
        e->rows += sequence->tokens;
        e->most_keys = UF_MAX(e->most_keys, uf_most_keys(sequence));
    }
    return reserve(e, err) && (!e->offload || uf_offload_reserve(e, err));
}

void uf_run_here(uf_executor *e, const uf_stage *stage) {
    if (e->chosen.count)
        (uf_op_is_attention(uf_stage_op(e, stage->first)) ? uf_run_attention : uf_run_rows)(e, stage);
    if (e->guard && !stage->verifies && stage->first_dying < stage->end_dying)
        uf_verify_inputs(e, stage);
    for (size_t place = stage->first; e->guard && e->chosen.count && place < stage->end; place++)
        uf_verify_weights(e, uf_stage_op(e, place));
}

void uf_run_stages(uf_executor *e) {
    for (size_t stage = 0; stage < e->schedule.stages.count; stage++) {
        uf_choose_stage_rows(e, stage);
        if (e->offload)
            uf_offload_stage(e, stage);
        else
            uf_run_here(e, &e->schedule.stages.items[stage]);
        uf_settle_rows(e, stage);
    }
    uf_finish_twins(e);
}

bool uf_execute(uf_executor *e, const uf_batch *batch, unflip_error *err) {
    if (!batch->count)
        return true;
    if (e->offload)
        return uf_offload_execute(e, batch, err);
    if (!uf_begin_batch(e, batch, err))
        return false;
    uf_run_stages(e);
    return true;
}

const float *uf_executor_output(const uf_executor *e, size_t sequence, size_t token) {
    if (e->offload)
        return uf_offload_output(e, sequence, token);
    return e->row_of.items[uf_cell(e, e->output, &e->progress.items[sequence], token)];
}
