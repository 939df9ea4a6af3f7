/* Which rows a stage computes. Beside a clean run, these are the rows that a fault has reached. */
#include <string.h>

#include "graph/offload.h"
#include "kernels/scalar.h"

static void want(bool *wanted, size_t first, size_t end) {
    memset(wanted + first, true, end - first);
}

static void want_changed_rows(const uf_executor *e, size_t stage, const uf_op *op,
                              const uf_progress *progress) {
    bool *wanted = e->wanted.items;
    const size_t rows = uf_rows_of(op, progress->sequence);
    if (e->batch.changed && e->batch.changed[uf_op_number(e, op)])
        want(wanted, 0, rows);
    for (int i = 0; i < 2; i++) {
        if (op->in[i] == UF_NONE || e->schedule.lives[op->in[i]].born == stage)
            continue;
        const bool *own = &e->own.items[uf_cell(e, op->in[i], progress, 0)];
        const size_t count = uf_rows_of(&e->graph->ops.items[op->in[i]], progress->sequence);
        const bool reaches_all = op->kind == UF_OP_POOL || (i == 1 && uf_op_is_attention(op));
        if (!memchr(own, true, count))
            continue;
        for (size_t t = 0; t < rows; t++)
            wanted[t] |= reaches_all || own[t];
    }
}

static void want_tapped_rows(const uf_executor *e, const uf_op *op, uf_progress *progress) {
    const uf_sequence *sequence = progress->sequence;
    const int number = uf_op_number(e, op);
    size_t i = uf_taps_seek(sequence->taps, sequence->tap_count, number, 0, 0);
    for (; i < sequence->tap_count && sequence->taps[i].op == number; i++) {
        size_t token = sequence->taps[i].token - sequence->past;
        progress->tapped = true;
        if (token < uf_rows_of(op, sequence))
            e->wanted.items[token] = true;
    }
}

static void choose_for(uf_executor *e, size_t stage, uf_progress *progress) {
    const uf_stage *s = &e->schedule.stages.items[stage];
    const uf_sequence *sequence = progress->sequence;
    const uf_op *leader = uf_stage_op(e, s->first);
    size_t first = 0, end = uf_rows_of(leader, sequence);
    bool *wanted = e->wanted.items;
    memset(wanted, !sequence->clean, end);
    progress->tapped = sequence->hooks.redraw != NULL;
    for (size_t place = s->first; place < s->end; place++) {
        if (sequence->clean)
            want_changed_rows(e, stage, uf_stage_op(e, place), progress);
        want_tapped_rows(e, uf_stage_op(e, place), progress);
    }
    if (e->watches[uf_op_number(e, leader)].check == UF_CHECK_INPUT && memchr(wanted, true, end))
        want(wanted, 0, end);
    if (progress->pruned && leader->output_only && !leader->single)
        first = sequence->output_first, end = sequence->output_end;
    for (size_t t = first; t < end; t++)
        if (wanted[t])
            e->chosen.items[e->chosen.count++] = (uf_row){progress, t};
}

static float *clean_row(const uf_op *op, const uf_sequence *sequence, size_t token) {
    return (float *)sequence->clean[token] + op->offset;
}

static void point_rows(uf_executor *e, const uf_op *op) {
    const int number = uf_op_number(e, op);
    memset(&e->own.items[(size_t)number * e->rows], false, e->rows);
    for (size_t i = 0; i < e->progress.count; i++) {
        const uf_progress *progress = &e->progress.items[i];
        for (size_t t = 0; progress->sequence->clean && !progress->resolved && t < progress->sequence->tokens;
             t++)
            e->row_of.items[uf_cell(e, number, progress, t)] = clean_row(op, progress->sequence, t);
    }
    float *row = e->slots + e->schedule.lives[number].slot * e->rows;
    for (size_t i = 0; i < e->chosen.count; i++, row += op->stride) {
        size_t cell = uf_cell(e, number, e->chosen.items[i].of, e->chosen.items[i].token);
        e->row_of.items[cell] = row;
        e->own.items[cell] = true;
    }
}

void uf_choose_stage_rows(uf_executor *e, size_t stage) {
    e->chosen.count = 0;
    e->tapped = false;
    for (size_t i = 0; i < e->progress.count; i++) {
        uf_progress *progress = &e->progress.items[i];
        progress->first_chosen = e->chosen.count;
        if (!progress->resolved)
            choose_for(e, stage, progress);
        e->tapped |= progress->tapped;
        progress->chosen = e->chosen.count - progress->first_chosen;
    }
    const uf_stage *s = &e->schedule.stages.items[stage];
    for (size_t place = s->first; place < s->end; place++)
        if (uf_stage_op(e, place)->width)
            point_rows(e, uf_stage_op(e, place));
}

static bool same_row(const uf_executor *e, const uf_op *op, const float *a, const float *b) {
    const size_t tail = uf_padded(op->width);
    return !memcmp(a, b, op->width * sizeof *a) &&
           (!e->watches[uf_op_number(e, op)].sign ||
            !memcmp(a + tail, b + tail, uf_op_blocks(op) * sizeof *a));
}

static void drop_clean_rows(uf_executor *e, const uf_op *op, const uf_progress *progress) {
    for (size_t i = 0; i < progress->chosen; i++) {
        const uf_row row = e->chosen.items[progress->first_chosen + i];
        const size_t cell = uf_cell(e, uf_op_number(e, op), progress, row.token);
        float *clean = clean_row(op, progress->sequence, row.token);
        if (e->offload ? !*uf_seen_flag(e->offload, row) : same_row(e, op, e->row_of.items[cell], clean)) {
            e->row_of.items[cell] = clean;
            e->own.items[cell] = false;
        }
    }
}

static void keep_rows(const uf_executor *e, const uf_op *op, const uf_progress *progress) {
    uf_sequence *sequence = progress->sequence;
    for (size_t t = 0; (sequence->keep_all || op->cached) && t < uf_rows_of(op, sequence); t++) {
        const size_t cell = uf_cell(e, uf_op_number(e, op), progress, t);
        if (e->offload)
            uf_offload_copy(e->offload, sequence->keep[t] + op->offset, e->row_of.items[cell], op->stride);
        else
            memcpy(sequence->keep[t] + op->offset, e->row_of.items[cell], op->stride * sizeof(float));
        sequence->cache_changed |= e->own.items[cell];
    }
}

bool uf_cache_same(const uf_executor *e, const float *a, const float *b) {
    for (size_t place = 0; place < e->schedule.order.count; place++) {
        const uf_op *op = uf_stage_op(e, place);
        if (op->cached && (e->offload || !same_row(e, op, a + op->offset, b + op->offset)))
            return false;
    }
    return true;
}

/* A sequence's state after a stage: the results that later stages read. */
typedef struct {
    const uf_op *ops[8];
    size_t count;
} state;

static bool find_state(const uf_executor *e, size_t stage, state *live) {
    for (size_t place = 0; place < e->schedule.stages.items[stage].end; place++) {
        if (e->schedule.lives[e->schedule.order.items[place]].dies <= stage)
            continue;
        if (live->count == UF_COUNT(live->ops) || uf_stage_op(e, place)->output_only)
            return false;
        live->ops[live->count++] = uf_stage_op(e, place);
    }
    return true;
}

static bool same_state(const uf_executor *e, const state *live, const uf_progress *a, const uf_progress *b) {
    for (size_t i = 0; i < live->count; i++) {
        const int number = uf_op_number(e, live->ops[i]);
        for (size_t t = 0; t < a->sequence->tokens; t++) {
            const float *x = e->row_of.items[uf_cell(e, number, a, t)];
            const float *y = e->row_of.items[uf_cell(e, number, b, t)];
            if (x != y && !same_row(e, live->ops[i], x, y))
                return false;
        }
    }
    return true;
}

static bool wholly_nan(const uf_executor *e, const state *live, const uf_progress *progress) {
    for (size_t i = 0; i < live->count; i++)
        for (size_t t = 0; t < progress->sequence->tokens; t++) {
            const float *row = e->row_of.items[uf_cell(e, uf_op_number(e, live->ops[i]), progress, t)];
            for (size_t c = 0; c < live->ops[i]->width; c++)
                if (!isnan(row[c]))
                    return false;
        }
    return true;
}

/* Whether the rest of its run follows from its state alone, and yields nothing but its output. */
static bool is_adrift(const uf_executor *e, size_t stage, const uf_progress *progress) {
    const uf_sequence *sequence = progress->sequence;
    const int last = e->schedule.order.items[e->schedule.stages.items[stage].end - 1];
    return sequence->clean && progress->chosen && !progress->resolved && !sequence->keep &&
           !sequence->hooks.redraw &&
           (!sequence->tap_count || sequence->taps[sequence->tap_count - 1].op <= last);
}

/* A residual stream of NaN stays so, whatever strikes the branches that are added to it. */
static bool abandon(uf_executor *e, size_t stage, const state *live, const uf_progress *progress) {
    const uf_sequence *sequence = progress->sequence;
    if (e->guard || !sequence->may_abandon || progress->resolved || sequence->keep ||
        !wholly_nan(e, live, progress))
        return false;
    const size_t first =
        uf_taps_seek(sequence->taps, sequence->tap_count,
                     e->schedule.order.items[e->schedule.stages.items[stage].end - 1] + 1, 0, 0);
    for (size_t i = first; i < sequence->tap_count; i++) {
        const uf_op *op = &e->graph->ops.items[sequence->taps[i].op];
        if (op->layer == UF_NONE || op->kind == UF_OP_ADD || op->kind == UF_OP_NORM)
            return false;
    }
    for (size_t i = first; i < sequence->tap_count; i++)
        sequence->hooks.landed(sequence->hooks.context, &sequence->taps[i]);
    return true;
}

static void meet_twins(uf_executor *e, size_t stage, const state *live, uf_progress *progress) {
    for (uf_progress *other = e->progress.items; other < progress; other++)
        if (other->sequence->clean == progress->sequence->clean && other->pruned == progress->pruned &&
            is_adrift(e, stage, other) && same_state(e, live, progress, other)) {
            progress->resolved = true;
            progress->twin = other;
            progress->twin_alarms = other->sequence->alarms;
            progress->twin_repairs = other->sequence->repairs;
            return;
        }
}

static void settle_op(uf_executor *e, size_t stage, const uf_op *op) {
    const bool lasts = op->cached || e->schedule.lives[uf_op_number(e, op)].dies > stage;
    if (lasts && e->offload)
        uf_offload_compare(e, op);
    for (uf_progress *progress = e->progress.items; progress < e->progress.items + e->progress.count;
         progress++) {
        progress->resolved |= progress->sequence->verdict != UF_ACCEPT;
        if (!progress->resolved && progress->sequence->clean && lasts)
            drop_clean_rows(e, op, progress);
        if (!progress->resolved && progress->sequence->keep && op->width)
            keep_rows(e, op, progress);
    }
}

void uf_settle_rows(uf_executor *e, size_t stage) {
    const uf_stage *s = &e->schedule.stages.items[stage];
    for (size_t place = s->first; place < s->end; place++)
        settle_op(e, stage, uf_stage_op(e, place));
    if (e->offload) { /* whose states are not at hand to compare */
        uf_offload_flush(e->offload);
        return;
    }
    state live = {0};
    const bool comparable =
        uf_stage_op(e, s->first)->kind == UF_OP_NORM && e->part == UF_ENCODER &&
        (e->progress.items->sequence->clean || e->progress.items->sequence->may_abandon) &&
        find_state(e, stage, &live);
    for (size_t i = 0; comparable && i < e->progress.count; i++) {
        uf_progress *progress = &e->progress.items[i];
        if (abandon(e, stage, &live, progress))
            progress->resolved = progress->lost = true;
        if (!is_adrift(e, stage, progress))
            continue;
        if (!e->guard && wholly_nan(e, &live, progress))
            progress->resolved = progress->lost = true;
        else
            meet_twins(e, stage, &live, progress);
    }
}

void uf_finish_twins(uf_executor *e) {
    for (size_t i = 0; i < e->progress.count; i++) {
        uf_progress *progress = &e->progress.items[i];
        const uf_progress *twin = progress->twin;
        if (twin) {
            progress->sequence->alarms += twin->sequence->alarms - progress->twin_alarms;
            progress->sequence->repairs += twin->sequence->repairs - progress->twin_repairs;
            progress->sequence->verdict = twin->sequence->verdict;
        }
        for (size_t t = 0; (twin || progress->lost) && t < progress->sequence->tokens; t++)
            e->row_of.items[uf_cell(e, e->output, progress, t)] =
                twin ? e->row_of.items[uf_cell(e, e->output, twin, t)] : e->nan_row;
    }
}
