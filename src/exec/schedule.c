/* Groups ops into stages, and finds how long each value lives. */
#include "exec/schedule.h"

#include "exec/placement.h"
#include "graph/region.h"

static const uf_op *op_at(const uf_schedule *s, int number) {
    return &s->graph->ops.items[number];
}

static bool in_entry(const uf_schedule *s, int number) {
    return op_at(s, number)->entries & 1U << (s->entry - s->graph->entries.items);
}

static bool in_last_stage(const uf_schedule *s, int number) {
    return in_entry(s, number) && s->placements[number].born == s->stages.count - 1;
}

/* A task has only its own rows of the stage's results, and of those only its own columns. A user's own
 * guard comes after the stage, and may have its op computed again. */
static bool inputs_at_hand(const uf_schedule *s, const uf_op *op) {
    const bool custom = s->checks[uf_op_number(s->graph, op)].custom;
    for (int i = 0; i < op->inputs; i++)
        if (in_last_stage(s, op->in[i]) &&
            (op->maps[i].reach != UF_SAME_ROW || op->kind->product || custom || s->checks[op->in[i]].custom))
            return false;
    return true;
}

static bool can_join_last_stage(const uf_schedule *s, int number) {
    const uf_op *op = op_at(s, number);
    if (op->inputs && uf_input_value(s->graph, op, 0)->by_head)
        return true;
    if (!s->stages.count || uf_op_is_attention(op))
        return false;
    const int last_number = s->order.items[s->order.count - 1];
    const uf_op *last = op_at(s, last_number);
    /* Ma's flag waits for all of an input's rows. */
    if (uf_op_is_attention(last) || s->checks[number].check == UF_CHECK_ROW_SUMS ||
        s->checks[last_number].check == UF_CHECK_ROW_SUMS)
        return false;
    return op->kind->whole_rows == last->kind->whole_rows && op->value.rows == last->value.rows &&
           op->value.block == last->value.block && op->output_only == last->output_only &&
           s->stages.items[s->stages.count - 1].ops.count < UF_MAX_STAGE_OPS && inputs_at_hand(s, op);
}

static bool add_op(uf_schedule *s, int number, unflip_error *err) {
    const uf_op *op = op_at(s, number);
    const uf_stage next = {.ops.numbers = s->order.items + s->order.count};
    if (!can_join_last_stage(s, number) && !UF_PUSH(&s->stages, next, err))
        return false;
    const size_t stage = s->stages.count - 1;
    s->order.items[s->order.count++] = number;
    s->stages.items[stage].ops.count++;
    s->placements[number] = (uf_placement){.born = stage, .dies = stage, .fused_into = UF_NONE};
    for (int i = 0; i < op->inputs; i++)
        if (in_entry(s, op->in[i]))
            s->placements[op->in[i]].dies = stage;
    s->prunable &= s->checks[number].check != UF_CHECK_ROW_SUMS;
    s->prunable &= !s->checks[number].custom || !op->output_only;
    s->nan_spreads &= !op->kind->erases_nan;
    return true;
}

/* A cached output leaves in the sequence's records, so its slot is free at once. */
static void hold_outputs(uf_schedule *s) {
    for (size_t i = 0; i < s->entry->outputs.count; i++) {
        const int number = s->entry->outputs.items[i].op;
        if (!op_at(s, number)->cached)
            s->placements[number].dies = SIZE_MAX;
        s->nan_spreads &= op_at(s, number)->value.rows <= 1; /* a map may have rows of padding alone */
    }
}

static void list_dying(uf_schedule *s, size_t number) {
    uf_stage *stage = &s->stages.items[number];
    const uf_op *leader = op_at(s, stage->ops.numbers[0]);
    stage->dying.numbers = s->dying.items + s->dying.count;
    stage->verifies = !uf_op_is_attention(leader);
    for (const int *at = s->order.items; at < stage->ops.numbers + stage->ops.count; at++) {
        const uf_op *op = op_at(s, *at);
        if (s->placements[*at].dies != number || !s->checks[*at].sign || op->value.by_head)
            continue;
        stage->verifies &= op->output_only == leader->output_only && op->value.rows == leader->value.rows;
        s->dying.items[s->dying.count++] = *at;
        stage->dying.count++;
    }
    /* Another task may still have to read a row that this one would verify. */
    for (size_t i = 0; i < stage->ops.count; i++)
        for (int input = 0; input < op_at(s, stage->ops.numbers[i])->inputs; input++)
            stage->verifies &= op_at(s, stage->ops.numbers[i])->maps[input].reach == UF_SAME_ROW;
}

/* Faults that differ only in size often come to the same rows after a norm, and NaN is common to all of them
 * after rows were mixed. Those are the stages after which runs are compared. */
static void list_live(uf_schedule *s, size_t number) {
    uf_stage *stage = &s->stages.items[number];
    const uf_op *leader = op_at(s, stage->ops.numbers[0]);
    if (s->entry->stepwise || (!leader->kind->whole_rows && leader->maps[0].reach != UF_LISTED_ROWS))
        return;
    for (const int *at = s->order.items; at < stage->ops.numbers + stage->ops.count; at++) {
        if (s->placements[*at].dies <= number)
            continue;
        if (stage->live_count == UF_MAX_LIVE || op_at(s, *at)->output_only ||
            s->placements[*at].dies == SIZE_MAX) {
            stage->live_count = 0;
            return;
        }
        stage->live[stage->live_count++] = *at;
    }
}

static void size_strips(const uf_schedule *s, uf_stage *stage) {
    enum { STRIP_VALUES = 2304 };
    size_t widest = 1;
    for (size_t i = 0; i < stage->ops.count; i++)
        widest = UF_MAX(widest, op_at(s, stage->ops.numbers[i])->value.width);
    const size_t fitting = UF_MAX(1, STRIP_VALUES / UF_LEAST_STRIP_ROWS / widest) * UF_LEAST_STRIP_ROWS;
    const size_t most = s->guard ? UF_QUERY_ROWS : UF_REGION_ROWS; /* which is all that a check takes */
    stage->strip_rows =
        uf_op_is_attention(op_at(s, stage->ops.numbers[0])) ? UF_QUERY_ROWS : UF_MIN(most, fitting);
}

static bool plan(uf_schedule *s, bool transients, unflip_error *err) {
    const size_t ops = s->graph->ops.count;
    s->placements = UF_NEW(uf_placement, ops, err);
    s->unchecked = UF_NEW(uf_site_checks, s->guard ? 0 : ops, err);
    s->checks = s->guard ? s->guard->sites : s->unchecked;
    if (!s->placements || !s->unchecked || !UF_RESERVE(&s->order, ops, err) ||
        !UF_RESERVE(&s->dying, ops, err))
        return false;
    for (int number = 0; number < (int)ops; number++)
        if (in_entry(s, number) && !add_op(s, number, err))
            return false;
    hold_outputs(s);
    for (size_t stage = 0; stage < s->stages.count; stage++) {
        size_strips(s, &s->stages.items[stage]);
        list_dying(s, stage);
        list_live(s, stage);
    }
    return uf_place_values(s, transients, err);
}

uf_schedule *uf_schedule_new(const uf_graph *graph, const uf_entry_point *entry, const uf_guard *guard,
                             bool transients, unflip_error *err) {
    const unflip_guard *custom = guard ? guard->custom : NULL;
    if (custom && (!transients || !custom->check)) {
        uf_set_error(err, UNFLIP_ERROR_UNSUPPORTED, "the guard \"%s\" needs %s", custom->name,
                     custom->check ? "`device` cpu" : "its `plugin`");
        return NULL;
    }
    uf_schedule *s = UF_NEW(uf_schedule, 1, err);
    if (!s)
        return NULL;
    *s = (uf_schedule){.graph = graph,
                       .entry = entry,
                       .guard = guard,
                       .prunable = true,
                       .nan_spreads = true,
                       .custom = custom != NULL};
    if (plan(s, transients, err))
        return s;
    uf_schedule_free(s);
    return NULL;
}

void uf_schedule_free(uf_schedule *s) {
    if (!s)
        return;
    free(s->order.items);
    free(s->dying.items);
    free(s->stages.items);
    free(s->placements);
    free(s->unchecked);
    free(s);
}
