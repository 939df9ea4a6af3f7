#include "exec/early_end.h"

static bool same_live_values(const uf_executor *e, const uf_stage *stage, uf_sequence_state *a,
                             uf_sequence_state *b) {
    for (const int *op = stage->live; op < stage->live + stage->live_count; op++)
        for (size_t index = 0; index < uf_sequence_rows(uf_op_at(e, *op), a->sequence); index++) {
            const uf_row x = {&a->member, index}, y = {&b->member, index};
            const void *rows[] = {e->table.rows[uf_table_place(e, *op, x)],
                                  e->table.rows[uf_table_place(e, *op, y)]};
            if (rows[0] == rows[1])
                continue;
            const bool signed_rows = e->schedule->checks[*op].sign;
            const uint32_t *signatures[] = {signed_rows ? uf_row_signatures(e, *op, x) : NULL,
                                            signed_rows ? uf_row_signatures(e, *op, y) : NULL};
            if (!uf_same_row(e, *op, rows, signatures))
                return false;
        }
    return true;
}

static bool is_all_nan(const uf_executor *e, const uf_stage *stage, const uf_sequence_state *state) {
    if (e->schedule->guard || !e->schedule->nan_spreads)
        return false;
    for (const int *op = stage->live; op < stage->live + stage->live_count; op++) {
        const uf_value *value = &uf_op_at(e, *op)->value;
        void *const *rows = uf_rows_of(&e->table, e->graph, *op, &state->member);
        for (size_t row = 0; row < uf_value_rows(value, state->sequence->feed.tokens); row++)
            for (size_t column = 0; column < value->width; column++)
                if (!isnan(uf_read_value(rows[row], value->type, column)))
                    return false;
    }
    return true;
}

static bool keeps_rows(const uf_sequence *sequence) {
    return sequence->keep.tokens || sequence->keep_all;
}

/* Its first tap in a later stage. */
static size_t next_tap(const uf_stage *stage, const uf_sequence *sequence) {
    return uf_taps_seek(sequence->taps, sequence->tap_count, stage->ops.numbers[stage->ops.count - 1] + 1, 0,
                        0);
}

/* True if the rest of the run follows from its live values alone, and yields nothing but its output. */
static bool is_past_its_faults(const uf_stage *stage, const uf_sequence_state *state) {
    const uf_sequence *sequence = state->sequence;
    return sequence->clean && state->chosen && !state->resolved && !keeps_rows(sequence) &&
           !sequence->hooks.redraw && next_tap(stage, sequence) == sequence->tap_count;
}

/* A residual stream of NaN stays so, whatever strikes the branches that are added to it. */
static bool abandon(const uf_executor *e, const uf_stage *stage, const uf_sequence_state *state) {
    const uf_sequence *sequence = state->sequence;
    if (!sequence->may_abandon || state->resolved || keeps_rows(sequence) || !is_all_nan(e, stage, state))
        return false;
    for (size_t i = next_tap(stage, sequence); i < sequence->tap_count; i++)
        if (!uf_op_at(e, sequence->taps[i].op)->in_branch)
            return false;
    for (size_t i = next_tap(stage, sequence); i < sequence->tap_count; i++)
        sequence->hooks.landed(sequence->hooks.context, &sequence->taps[i]);
    return true;
}

static void find_duplicate(uf_executor *e, const uf_stage *stage, uf_sequence_state *state) {
    for (uf_sequence_state *other = e->states.items; other < state; other++)
        if (other->sequence->clean == state->sequence->clean && other->pruned == state->pruned &&
            is_past_its_faults(stage, other) && same_live_values(e, stage, state, other)) {
            state->resolved = true;
            state->duplicate_of = other;
            state->shared_from_alarms = other->sequence->findings.alarms;
            state->shared_from_repairs = other->sequence->findings.repairs;
            return;
        }
}

void uf_end_runs_early(uf_executor *e, const uf_stage *stage) {
    for (uf_sequence_state *state = e->states.items;
         stage->live_count && state < e->states.items + e->states.count; state++) {
        if (abandon(e, stage, state) || (is_past_its_faults(stage, state) && is_all_nan(e, stage, state)))
            state->resolved = state->all_nan = true;
        else if (is_past_its_faults(stage, state))
            find_duplicate(e, stage, state);
    }
}

void uf_finish_duplicates(uf_executor *e) {
    for (uf_sequence_state *state = e->states.items; state < e->states.items + e->states.count; state++) {
        if (!state->duplicate_of)
            continue;
        const uf_findings *theirs = &state->duplicate_of->sequence->findings;
        uf_findings *own = &state->sequence->findings;
        own->alarms += theirs->alarms - state->shared_from_alarms;
        own->repairs += theirs->repairs - state->shared_from_repairs;
        own->verdict = theirs->verdict;
    }
}
