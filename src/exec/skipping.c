#include "exec/skipping.h"

static void want_neighbours(const uf_row_map *map, const bool *changed, bool *wanted, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        bool reached = wanted[row];
        for (const int32_t *source = map->table + row * map->count, *end = source + map->count; source < end;
             source++)
            reached |= *source >= 0 && changed[*source];
        wanted[row] = reached;
    }
}

/* Follows a row map from the input's changed rows to the rows that read them. */
static void want_readers(const uf_row_map *map, const bool *changed, bool *wanted, size_t rows) {
    switch (map->reach) {
    case UF_SAME_ROW:
        for (size_t row = 0; row < rows; row++)
            wanted[row] |= changed[row];
        break;
    case UF_LISTED_ROWS: want_neighbours(map, changed, wanted, rows); break;
    case UF_GROUP_ROWS:
        for (size_t row = 0; row < rows; row += map->count)
            if (memchr(changed + row, true, map->count))
                memset(wanted + row, true, map->count);
        break;
    default:
        if (map->reach == UF_ALL_ROWS || changed[0])
            memset(wanted, true, rows);
    }
}

static bool reads_changed_history(const uf_executor *e, int input, const uf_sequence *sequence) {
    return sequence->feed.past && sequence->cache_changed && input >= sequence->first_changed_op &&
           uf_op_at(e, input)->cached;
}

static void want_changed_rows(const uf_executor *e, int number, uf_sequence_state *state) {
    const uf_op *op = uf_op_at(e, number);
    const size_t rows = uf_sequence_rows(op, state->sequence);
    if (e->execution.changed && e->execution.changed[number])
        memset(e->wanted.items, true, rows);
    for (int i = 0; i < op->inputs; i++) {
        if (reads_changed_history(e, op->in[i], state->sequence))
            memset(e->wanted.items, true, rows);
        if (e->schedule->placements[op->in[i]].born == e->schedule->placements[number].born)
            continue;
        const bool *own = &e->own.items[uf_table_place(e, op->in[i], (uf_row){&state->member, 0})];
        if (memchr(own, true, uf_sequence_rows(uf_op_at(e, op->in[i]), state->sequence)))
            want_readers(&op->maps[i], own, e->wanted.items, rows);
    }
}

static void want_tapped_rows(const uf_executor *e, int op, uf_sequence_state *state) {
    const uf_sequence *sequence = state->sequence;
    size_t i = uf_taps_seek(sequence->taps, sequence->tap_count, op, 0, 0);
    for (; i < sequence->tap_count && sequence->taps[i].op == op; i++) {
        const size_t row = sequence->taps[i].row - sequence->feed.past;
        state->tapped = true;
        if (row < uf_sequence_rows(uf_op_at(e, op), sequence))
            e->wanted.items[row] = true;
    }
}

uf_row_range uf_rows_needed(const uf_executor *e, const uf_stage *stage, const uf_sequence_state *state) {
    const uf_sequence *sequence = state->sequence;
    const uf_op *leader = uf_op_at(e, stage->ops.numbers[0]);
    if (state->pruned && leader->output_only && leader->value.rows == UF_TOKENS)
        return (uf_row_range){sequence->output_first, sequence->output_end};
    return (uf_row_range){0, uf_sequence_rows(leader, sequence)};
}

static void choose_for(uf_executor *e, const uf_stage *stage, uf_sequence_state *state) {
    const uf_sequence *sequence = state->sequence;
    const size_t rows = uf_sequence_rows(uf_op_at(e, stage->ops.numbers[0]), sequence);
    bool *wanted = e->wanted.items;
    memset(wanted, !sequence->clean, rows);
    state->tapped = sequence->hooks.redraw != NULL;
    for (size_t i = 0; i < stage->ops.count; i++) {
        if (sequence->clean)
            want_changed_rows(e, stage->ops.numbers[i], state);
        want_tapped_rows(e, stage->ops.numbers[i], state);
    }
    if (!memchr(wanted, true, rows))
        return;
    if (e->schedule->checks[stage->ops.numbers[0]].check == UF_CHECK_ROW_SUMS) /* its flag reads every row */
        memset(wanted, true, rows);
    const uf_row_range needed = uf_rows_needed(e, stage, state);
    const size_t first = needed.first, end = needed.end;
    uf_row *next = e->chosen.items + e->chosen.count;
    if (!sequence->clean) {
#pragma GCC unroll 4
        for (size_t row = first; row < end; row++)
            *next++ = (uf_row){&state->member, row};
    } else {
        for (const bool *row = wanted + first;
             (row = memchr(row, true, end - (size_t)(row - wanted))) != NULL;)
            for (; row < wanted + end && *row; row++)
                *next++ = (uf_row){&state->member, (size_t)(row - wanted)};
    }
    e->chosen.count = (size_t)(next - e->chosen.items);
}

static void point_at_clean_run(uf_executor *e, int op, uf_sequence_state *state) {
    const uf_value *value = &uf_op_at(e, op)->value;
    const uf_records *clean = state->sequence->clean;
    const size_t at = e->schedule->placements[op].kept.row, row_size = uf_row_size(value->type, value->width);
    void **rows = uf_rows_of(&e->table, e->graph, op, &state->member);
    for (size_t row = 0, count = value->rows; row < count; row++)
        rows[row] = clean->fixed + at + row * row_size;
    for (size_t row = 0; value->rows == UF_TOKENS && row < state->sequence->feed.tokens; row++)
        rows[row] = clean->tokens[row] + at;
}

static void point_rows(uf_executor *e, int op) {
    const uf_value value = uf_op_at(e, op)->value;
    void **rows = e->table.rows + e->table.starts[op];
    char *next = uf_slot(e, op);
    const size_t row_size = e->schedule->placements[op].row_size, count = uf_batch_rows(e, &value);
    bool *own = memset(e->own.items + e->table.starts[op], e->chosen.count == count, count);
    if (e->chosen.count == count) {
#pragma GCC unroll 4
        for (size_t row = 0; row < count; row++)
            rows[row] = next + row * row_size;
        return;
    }
    for (uf_sequence_state *state = e->states.items; state < e->states.items + e->states.count; state++)
        if (state->sequence->clean && !state->resolved && uf_value_lasts(e->schedule, op))
            point_at_clean_run(e, op, state);
    for (const uf_row *row = e->chosen.items, *end = row + e->chosen.count; row < end;
         row++, next += row_size) {
        const size_t place = uf_batch_row(&value, row->of, row->index);
        rows[place] = next;
        own[place] = true;
    }
}

void uf_choose_stage_rows(uf_executor *e, const uf_stage *stage) {
    e->chosen.count = 0;
    e->tapped = false;
    for (uf_sequence_state *state = e->states.items; state < e->states.items + e->states.count; state++) {
        state->first_chosen = e->chosen.count;
        if (!state->resolved)
            choose_for(e, stage, state);
        state->chosen = e->chosen.count - state->first_chosen;
        e->tapped |= state->tapped && state->chosen;
    }
    for (size_t i = 0; i < stage->ops.count; i++)
        if (!e->schedule->placements[stage->ops.numbers[i]].transient)
            point_rows(e, stage->ops.numbers[i]);
}

static void keep_rows(uf_executor *e, int op, uf_sequence_state *state) {
    uf_sequence *sequence = state->sequence;
    const uf_value *value = &uf_op_at(e, op)->value;
    for (uf_row row = {&state->member, 0}; row.index < uf_value_rows(value, sequence->feed.tokens);
         row.index++) {
        const size_t place = uf_table_place(e, op, row);
        e->backend->copy(e, uf_kept_row(e, op, &sequence->keep, row.index), e->table.rows[place],
                         uf_padded(value->width) * uf_type_size(value->type));
        if (e->schedule->checks[op].sign)
            e->backend->copy(e, uf_kept_signatures(e, op, &sequence->keep, row.index),
                             uf_row_signatures(e, op, row), uf_value_blocks(value) * sizeof(uint32_t));
        if (e->own.items[place] && (!sequence->cache_changed || op < sequence->first_changed_op))
            sequence->cache_changed = true, sequence->first_changed_op = op;
    }
}

void uf_settle_rows(uf_executor *e, const uf_stage *stage) {
    uf_sequence_state *const end = e->states.items + e->states.count;
    bool any_clean = false;
    for (uf_sequence_state *state = e->states.items; state < end; state++) {
        state->resolved |= state->sequence->findings.verdict != UF_ACCEPT;
        any_clean |= state->sequence->clean && state->chosen;
    }
    for (const int *op = stage->ops.numbers; op < stage->ops.numbers + stage->ops.count; op++) {
        if (!uf_value_lasts(e->schedule, *op))
            continue;
        if (any_clean)
            e->backend->match_clean_rows(e, *op);
        for (uf_sequence_state *state = e->states.items; state < end; state++)
            if (!state->resolved &&
                (state->sequence->keep_all || (uf_op_at(e, *op)->cached && state->sequence->keep.tokens)))
                keep_rows(e, *op, state);
    }
}
