/* Products want many rows at once, so they come first. The other ops then take a strip at a time. */
#include "exec/task.h"

#include "check/screening.h"
#include "check/signatures.h"
#include "exec/loop.h"
#include "exec/scratch.h"

/* A region, with room for its pointers. */
typedef struct {
    uf_region region;
    void *in[UF_MAX_INPUTS][UF_REGION_ROWS], *out[UF_REGION_ROWS], *stored[UF_REGION_ROWS];
    uint32_t *signatures[UF_REGION_ROWS];
} aimed_region;

typedef struct {
    uf_executor *e;
    const uf_scratch *scratch;
    uf_task_span span;
    size_t row, count; /* the chosen rows at hand: all of the span's, or one strip */
    bool fuses;        /* no tap waits in these rows, so epilogues may stand for ops */
} task;

/* Rows in an op's share of the scratch memory. */
static void point_at_scratch(const task *t, int op, size_t start, size_t row_size, void **rows) {
    char *row =
        t->scratch->memory + start + (t->e->op_scratch[op].tall ? t->row - t->span.first_row : 0) * row_size;
    for (size_t r = 0; r < t->count; r++, row += row_size)
        rows[r] = row;
}

/* A value's stored rows, from `column` on. A transient value has only the task's own columns. */
static void point_at_rows(const task *t, int op, uf_reach reach, size_t column, void **rows) {
    const uf_executor *e = t->e;
    if (e->schedule->placements[op].transient) {
        point_at_scratch(t, op, e->op_scratch[op].stored, e->op_scratch[op].stored_size, rows);
        return;
    }
    const uf_value value = uf_op_at(e, op)->value;
    const uf_row *chosen = e->chosen.items + t->row;
    void *const *all = e->table.rows + e->table.starts[op];
    const size_t skipped = column * uf_type_size(value.type),
                 index_mask = reach == UF_SAME_ROW ? SIZE_MAX : 0;
    if (reach == UF_SAME_ROW && e->chosen.count == uf_batch_rows(e, &value)) { /* then they are in order */
        all += t->row;
        for (size_t r = 0, count = t->count; r < count; r++)
            rows[r] = (char *)all[r] + skipped;
        return;
    }
    for (size_t r = 0, count = t->count; r < count; r++)
        rows[r] = (char *)all[uf_batch_row(&value, chosen[r].of, chosen[r].index & index_mask)] + skipped;
}

static void point_at_signatures(const task *t, int op, size_t column, uint32_t **signatures) {
    const uf_executor *e = t->e;
    const uf_op_scratch *at = &e->op_scratch[op];
    if (e->schedule->placements[op].transient) {
        point_at_scratch(t, op, at->signatures, at->blocks * sizeof(uint32_t), (void **)signatures);
        return;
    }
    const uf_value *value = &uf_op_at(e, op)->value;
    const uf_row *chosen = e->chosen.items + t->row;
    const size_t blocks = uf_value_blocks(value);
    uint32_t *all = uf_slot_signatures(e, op) + column / value->block;
    for (size_t r = 0, count = t->count; r < count; r++)
        signatures[r] = all + uf_batch_row(value, chosen[r].of, chosen[r].index) * blocks;
}

/* Turns the region to an op's columns in the rows at hand. False if the op has none of the task's columns. */
static bool aim(const task *t, int op, aimed_region *a) {
    const size_t width = uf_op_at(t->e, op)->value.width;
    if (t->span.first >= width)
        return false;
    uf_turn_region(t->e, t->scratch, op, &a->region);
    a->region.rows = t->e->chosen.items + t->row, a->region.count = t->count;
    a->region.first = t->span.first, a->region.width = UF_MIN(t->span.end, width) - t->span.first;
    return true;
}

static void aim_inputs(const task *t, int except, aimed_region *a) {
    const uf_op *op = a->region.op;
    for (int i = 0; i < UF_MAX_INPUTS; i++) {
        const uf_reach reach = op->maps[i].reach;
        const bool by_row = i < op->inputs && i != except && (reach == UF_SAME_ROW || reach == UF_FIRST_ROW);
        if (by_row)
            point_at_rows(t, op->in[i], reach, uf_op_is_columnwise(op) ? t->span.first : 0, a->in[i]);
        a->region.in[i] = by_row ? (const void *const *)a->in[i] : NULL;
    }
}

static void aim_result(const task *t, int op, aimed_region *a) {
    const uf_site_checks *checks = &t->e->schedule->checks[op];
    const uf_type type = uf_op_at(t->e, op)->value.type;
    point_at_rows(t, op, UF_SAME_ROW, t->span.first, a->stored);
    if (type != UF_F32 &&
        checks->check == UF_CHECK_ROW_SUMS) /* its slot holds floats until they are checked */
        point_at_rows(t, op, UF_SAME_ROW, t->span.first * uf_per_word(type), a->out);
    else if (type != UF_F32)
        point_at_scratch(t, op, t->e->op_scratch[op].out, t->e->op_scratch[op].out_size, a->out);
    if (uf_has_signatures(checks))
        point_at_signatures(t, op, t->span.first, a->signatures);
    a->region.stored = a->stored;
    a->region.out = (float *const *)(type == UF_F32 ? a->stored : a->out);
    a->region.signatures = uf_has_signatures(checks) ? a->signatures : NULL;
}

/* One product does the work of the ops that are fused into it, and only the last of them gets a result. */
static void multiply_with_epilogue(const task *t, int number, aimed_region *a) {
    const uf_placement *placements = t->e->schedule->placements;
    aimed_region steps[UF_ACTIVATE_STEP];
    uf_epilogue epilogue = {0};
    for (aimed_region *step = steps; placements[number].fused_into != UF_NONE; step++) {
        const int input = uf_op_at(t->e, placements[number].fused_into)->in[0] == number ? 0 : 1;
        number = placements[number].fused_into;
        step->region = a->region;
        aim(t, number, step);
        aim_inputs(t, input, step);
        step->region.op->kind->join_epilogue(&step->region, input, &epilogue);
    }
    aim_result(t, number, a);
    a->region.op->kind->compute_fused(&a->region, &epilogue);
}

/* They are far from the cache, and can arrive while the product is computed. */
static void fetch_checksums(const uf_site_checks *checks, const uf_region *region) {
    const uf_param *weights = uf_op_param(region->graph, region->op, 0);
    const size_t size = uf_checksum_size(weights->columns, weights->type), block = region->op->value.block;
    const size_t end = UF_CEIL_DIV(region->first + region->width, block) * size;
    for (size_t i = region->first / block * size; i < end; i += UF_LANES)
        __builtin_prefetch(checks->checksums + i, 0, 2);
}

static void run_product(const task *t, int op, aimed_region *a) {
    if (!aim(t, op, a))
        return;
    aim_inputs(t, UF_NONE, a);
    if (t->fuses && t->e->schedule->placements[op].fused_into != UF_NONE) {
        multiply_with_epilogue(t, op, a);
        return;
    }
    aim_result(t, op, a);
    if (t->e->schedule->checks[op].check == UF_CHECK_BLOCKS)
        fetch_checksums(&t->e->schedule->checks[op], &a->region);
    t->e->backend->compute(&a->region);
}

static bool was_computed_first(const task *t, int op) {
    return uf_op_at(t->e, op)->kind->compute_fused || (t->fuses && t->e->schedule->placements[op].fused);
}

static bool has_work_in_strips(const task *t, int op) {
    const uf_site_checks *checks = &t->e->schedule->checks[op];
    return !t->fuses || !was_computed_first(t, op) || checks->check != UF_CHECK_NONE || checks->screen ||
           uf_op_at(t->e, op)->value.type != UF_F32;
}

/* Where a result and its check follow the same region, damage to it misleads both. */
static void verify_aim(const task *t, int op, const aimed_region *used) {
    aimed_region again;
    again.region = used->region;
    aim(t, op, &again);
    aim_inputs(t, UF_NONE, &again);
    const uf_region *x = &again.region, *y = &used->region;
    if (x->op != y->op || x->rows != y->rows || x->count != y->count || x->first != y->first ||
        x->width != y->width)
        for (size_t r = 0; r < t->count; r++)
            uf_raise_alarm(x->rows[r].of->findings, UF_RERUN);
    for (int i = 0; i < UF_MAX_INPUTS; i++)
        for (size_t r = 0; again.region.in[i] && r < t->count; r++)
            if (again.in[i][r] != used->in[i][r])
                uf_raise_alarm(again.region.rows[r].of->findings, UF_RERUN);
}

/* Says whether a block failed its check. */
static bool run_strip(const task *t, int op, aimed_region *a) {
    if (!aim(t, op, a))
        return false;
    const bool computes = !was_computed_first(t, op),
               checks = t->e->schedule->checks[op].check != UF_CHECK_NONE;
    if (computes || checks)
        aim_inputs(t, UF_NONE, a);
    aim_result(t, op, a);
    if (computes)
        a->region.op->kind->compute(&a->region);
    const bool recomputed = uf_finish_region(t->e, &t->scratch->checker, &a->region);
    if (checks && (computes || recomputed))
        verify_aim(t, op, a);
    return recomputed;
}

/* Takes a strip through all the stage's ops, and then checks each. The checks aim afresh, and so share no
 * pointer with the results. Returns the first row that fails, or the strip's count. */
static size_t run_then_check(const task *t, const uf_stage *stage, aimed_region *a) {
    const uf_placement *placements = t->e->schedule->placements;
    const uf_op_list ops = stage->ops;
    for (const int *op = ops.numbers; op < ops.numbers + ops.count; op++) {
        const bool computes = !was_computed_first(t, *op);
        if ((!computes && uf_op_at(t->e, *op)->value.type == UF_F32) || !aim(t, *op, a))
            continue;
        aim_result(t, *op, a);
        if (computes) {
            aim_inputs(t, UF_NONE, a);
            a->region.op->kind->compute(&a->region);
        }
        uf_narrow_region(&a->region);
    }
    int unchecked = 0; /* a transient value has no signature to show that its op was skipped */
    for (const int *op = stage->dying.numbers; op < stage->dying.numbers + stage->dying.count; op++)
        unchecked += placements[*op].transient ? *op + 1 : 0;
    for (const int *op = ops.numbers; op < ops.numbers + ops.count; op++) {
        unchecked -= placements[*op].transient ? *op + 1 : 0;
        if (!aim(t, *op, a))
            continue;
        aim_inputs(t, UF_NONE, a);
        aim_result(t, *op, a);
        const size_t failed =
            uf_find_failed_row(&t->scratch->checker, &a->region, !placements[*op].transient);
        if (failed < t->count)
            return failed;
    }
    return unchecked ? 0 : t->count;
}

static void run_strip_again(const task *t, uf_op_list ops, size_t failed, aimed_region *a) {
    bool counted = false;
    for (const int *op = ops.numbers; op < ops.numbers + ops.count; op++)
        if (was_computed_first(t, *op))
            run_product(t, *op, a);
    for (const int *op = ops.numbers; op < ops.numbers + ops.count; op++)
        counted |= run_strip(t, *op, a);
    if (!counted)
        uf_count_repair(t->e->chosen.items[t->row + failed]);
}

/* In the task's columns. */
static void verify_strip(const task *t, int op, aimed_region *a) {
    const uf_value *value = &uf_op_at(t->e, op)->value;
    if (!aim(t, op, a))
        return;
    point_at_rows(t, op, UF_SAME_ROW, t->span.first, a->stored);
    point_at_signatures(t, op, t->span.first, a->signatures);
    for (size_t r = 0; !t->e->schedule->placements[op].transient && r < t->count; r++)
        if (uf_state_of(a->region.rows[r])->sequence->clean)
            a->signatures[r] = uf_row_signatures(t->e, op, a->region.rows[r]) + t->span.first / value->block;
    a->region.stored = a->stored, a->region.signatures = a->signatures;
    uf_verify_region(&a->region, t->scratch->checker.signatures);
    if (t->e->schedule->placements[op].transient)
        uf_void_region_signatures(&a->region);
}

/* Every column of the values that die in the stage, and that it did not keep in scratch memory. */
static void verify_slots(task t, const uf_stage *stage, aimed_region *a) {
    t.span.first = 0, t.span.end = SIZE_MAX;
    for (const int *op = stage->dying.numbers; op < stage->dying.numbers + stage->dying.count; op++)
        if (!t.e->schedule->placements[*op].transient)
            verify_strip(&t, *op, a);
}

void uf_verify_task_rows(uf_executor *e, const uf_stage *stage, uf_task_span span, size_t thread) {
    task t = {.e = e, .scratch = &e->scratch.items[thread], .span = span, .row = span.first_row};
    aimed_region a;
    a.region = uf_empty_region(e, t.scratch);
    for (; t.row < span.end_row; t.row += t.count) {
        t.count = UF_MIN(UF_QUERY_ROWS, span.end_row - t.row);
        verify_slots(t, stage, &a);
    }
}

static bool any_tapped(const uf_executor *e, uf_task_span span) {
    for (size_t row = span.first_row; e->tapped && row < span.end_row; row++)
        if (uf_state_of(e->chosen.items[row])->tapped)
            return true;
    return false;
}

void uf_run_task(uf_executor *e, const uf_stage *stage, uf_task_span span, size_t thread) {
    task t = {.e = e,
              .scratch = &e->scratch.items[thread],
              .span = span,
              .row = span.first_row,
              .count = span.end_row - span.first_row,
              .fuses = !any_tapped(e, span)};
    aimed_region a;
    a.region = uf_empty_region(e, t.scratch);
    int in_strips[UF_MAX_STAGE_OPS];
    size_t count = 0;
    for (const int *op = stage->ops.numbers; op < stage->ops.numbers + stage->ops.count; op++) {
        if (uf_op_at(e, *op)->kind->compute_fused)
            run_product(&t, *op, &a);
        if (has_work_in_strips(&t, *op))
            in_strips[count++] = *op;
    }
    const bool afterwards = t.fuses && uf_may_check_afterwards(e, stage);
    for (; (count || stage->dying.count) && t.row < span.end_row; t.row += stage->strip_rows) {
        t.count = UF_MIN(stage->strip_rows, span.end_row - t.row);
        const size_t failed = afterwards ? run_then_check(&t, stage, &a) : 0;
        if (afterwards && failed < t.count)
            run_strip_again(&t, stage->ops, failed, &a);
        for (size_t i = 0; !afterwards && i < count; i++)
            run_strip(&t, in_strips[i], &a);
        for (const int *op = stage->dying.numbers; op < stage->dying.numbers + stage->dying.count; op++)
            if (e->schedule->placements[*op].transient && failed < t.count)
                verify_strip(&t, *op, &a);
        if (stage->verifies && span.sole_reader)
            verify_slots(t, stage, &a);
    }
}

/* Moves the task to the next rows of the sequence, and the region to all their columns. */
static bool next_rows(task *t, int op, const uf_sequence_state *state, aimed_region *a) {
    t->span.first_row = t->row += t->count;
    t->count = UF_MIN(UF_LEAST_STRIP_ROWS, state->first_chosen + state->chosen - t->row);
    if (!t->count || !aim(t, op, a))
        return false;
    aim_inputs(t, UF_NONE, a);
    aim_result(t, op, a);
    return true;
}

void uf_check_row_sums(uf_executor *e, int op, const uf_sequence_state *state, size_t thread) {
    const uf_guard *guard = e->schedule->guard;
    const task start = {
        .e = e, .scratch = &e->scratch.items[thread], .span.end = SIZE_MAX, .row = state->first_chosen};
    aimed_region a;
    a.region = uf_empty_region(e, start.scratch);
    float squares = 0;
    for (task t = start; next_rows(&t, op, state, &a);)
        squares = uf_add_row_sum_errors(guard, &a.region, squares);
    const bool flagged = guard->flag(guard, op, sqrtf(squares));
    state->sequence->findings.alarms += flagged;
    for (task t = start; next_rows(&t, op, state, &a);)
        uf_store_region(e, &start.scratch->checker, &a.region, flagged || guard->sites[op].screen);
}
