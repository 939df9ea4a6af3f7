#include "exec/attention.h"

#include "check/signatures.h"
#include "exec/loop.h"
#include "exec/scratch.h"

enum { WORTH_SHARING = 8 << 10 }; /* multiply-adds */

/* The rows of a group's keys or values: first those in records, then those of this batch. */
typedef struct {
    char *const *records;
    size_t recorded, place; /* in a record */
    void *const *own_rows;
    size_t own;
} key_source;

static key_source source_of_keys(const uf_executor *e, const uf_op *op, const uf_sequence_state *state,
                                 size_t group) {
    const uf_op *input = uf_op_at(e, op->in[1]);
    const uf_sequence *sequence = state->sequence;
    if (input->stepwise != op->stepwise)
        return (key_source){
            .records = sequence->source, .recorded = sequence->source_tokens, .place = input->cache_row};
    const size_t own =
        op->maps[1].reach == UF_GROUP_ROWS ? op->maps[1].count : uf_sequence_rows(input, sequence);
    return (key_source){.records = sequence->history,
                        .recorded = sequence->feed.past,
                        .place = input->cache_row,
                        .own_rows = uf_rows_of(&e->table, e->graph, op->in[1], &state->member) + group * own,
                        .own = own};
}

size_t uf_find_keys(const uf_executor *e, const uf_op *op, const uf_sequence_state *state, size_t group,
                    const void **rows) {
    const key_source source = source_of_keys(e, op, state, group);
    for (size_t i = 0; i < source.recorded; i++)
        rows[i] = source.records[i] + source.place;
    if (source.own)
        memcpy(rows + source.recorded, source.own_rows, source.own * sizeof *rows);
    return source.recorded + source.own;
}

/* One op of the stage, with room for its region's pointers. */
typedef struct {
    int number;
    uf_region region;
    uf_copy_checksums checksums;
    size_t head, group; /* that its copy was made for; SIZE_MAX for none */
    void *in[UF_QUERY_ROWS], *out[UF_QUERY_ROWS], *stored[UF_QUERY_ROWS];
    uint32_t *signatures[UF_QUERY_ROWS];
} step;

typedef struct {
    uf_executor *e;
    const uf_scratch *scratch;
    const uf_sequence_state *state;
    step steps[3]; /* scores, softmax and context */
    size_t count;
    size_t keys;
    bool checks_afterwards;
} task;

static void end_head(const task *t, const step *s) {
    if (s->head != SIZE_MAX && t->e->schedule->checks[s->number].sign)
        uf_verify_copy(&s->region, &t->state->sequence->findings);
}

/* After their last use. Both computations and the copy's check have read through these pointers. */
static void verify_key_rows(const task *t, const step *s) {
    if (s->group == SIZE_MAX || s->region.op->inputs < 2 || !t->e->schedule->checks[s->number].sign)
        return;
    const key_source source = source_of_keys(t->e, s->region.op, t->state, s->group);
    const void *const *rows = s->region.key_rows;
    bool same = s->region.keys == source.recorded + source.own &&
                (!source.own || !memcmp(rows + source.recorded, source.own_rows, source.own * sizeof *rows));
    for (size_t i = 0; i < source.recorded; i++)
        same &= rows[i] == source.records[i] + source.place;
    if (!same)
        uf_raise_alarm(&t->state->sequence->findings, UF_RERUN);
}

/* Makes the op's copy, unless the one that it has will serve. */
static void begin_head(task *t, step *s, size_t head, size_t group) {
    const uf_op *op = s->region.op;
    const bool has_keys = op->inputs > 1;
    const size_t sharing =
        has_keys ? (size_t)(op->value.heads / uf_input_value(t->e->graph, op, 1)->heads) : 1;
    const void **key_rows = (const void **)(t->scratch->memory + t->e->op_scratch[s->number].key_rows);
    const bool stale = head / sharing != s->head || (has_keys && group != s->group);
    if (stale)
        end_head(t, s);
    if (has_keys && group != s->group) {
        verify_key_rows(t, s);
        t->keys = uf_find_keys(t->e, op, t->state, group, key_rows);
    }
    s->region.head = (uint32_t)head, s->region.group = group;
    s->region.keys = t->keys, s->region.key_rows = key_rows;
    if (stale) {
        op->kind->begin_head(&s->region);
        s->checksums.made = false;
    }
    s->head = head / sharing, s->group = group;
}

static void aim_result(const task *t, step *s) {
    const uf_executor *e = t->e;
    const uf_value *value = &s->region.op->value;
    const uf_op_scratch *at = &e->op_scratch[s->number];
    const bool has_signatures = uf_has_signatures(&e->schedule->checks[s->number]);
    /* As close together as these keys allow, whatever the scratch memory has room for. */
    const size_t row_size = value->by_head ? uf_row_size(UF_F32, t->keys) : at->out_size;
    uf_region *region = &s->region;
    region->first = value->by_head ? 0 : region->head * value->block;
    region->width = value->by_head ? t->keys : value->block;
    for (size_t r = 0; r < region->count; r++) {
        s->stored[r] = s->out[r] = t->scratch->memory + at->out + r * row_size;
        if (!value->by_head)
            s->stored[r] = uf_column_at(e->table.rows[uf_table_place(e, s->number, region->rows[r])],
                                        value->type, region->first);
        if (has_signatures)
            s->signatures[r] = value->by_head
                                   ? (uint32_t *)(t->scratch->memory + at->signatures) + r * at->blocks
                                   : uf_row_signatures(e, s->number, region->rows[r]) + region->head;
    }
    region->stored = s->stored;
    region->out = (float *const *)(value->type == UF_F32 ? s->stored : s->out);
    region->signatures = s->signatures;
}

/* A result and its check read the same head through the same pointers, so damage to those would mislead both.
 */
static void verify_aim(const task *t, const uf_row *rows, size_t count) {
    const uf_region *first = &t->steps->region;
    for (const step *s = t->steps + 1; s < t->steps + t->count; s++)
        if (s->region.head != first->head || s->region.group != first->group || s->region.keys != first->keys)
            uf_raise_alarm(&t->state->sequence->findings, UF_RERUN);
    for (size_t r = 0; r < count; r++)
        if (t->steps->in[r] != t->e->table.rows[uf_table_place(t->e, t->steps->region.op->in[0], rows[r])])
            uf_raise_alarm(&t->state->sequence->findings, UF_RERUN);
}

/* Each op reads the one before it, which is then verified, since nothing else will read it. Says whether a
 * block failed its check. */
static bool run_steps(task *t) {
    uf_executor *e = t->e;
    uf_checker checker = t->scratch->checker;
    bool failed = false;
    for (step *s = t->steps, *before = NULL; s < t->steps + t->count; before = s++) {
        checker.copy = &s->checksums;
        s->region.op->kind->compute(&s->region);
        failed |= uf_finish_region(e, &checker, &s->region);
        if (before && e->schedule->checks[before->number].sign) {
            uf_verify_region(&before->region, checker.signatures);
            uf_void_region_signatures(&before->region);
        }
    }
    return failed;
}

/* Returns the first row that fails a check, or the count of rows. */
static size_t run_then_check(task *t) {
    uf_checker checker = t->scratch->checker;
    step *const last = t->steps + t->count - 1;
    for (step *s = t->steps; s <= last; s++) {
        s->region.op->kind->compute(&s->region);
        uf_narrow_region(&s->region);
    }
    size_t failed = last->region.count;
    for (step *s = t->steps; s <= last && failed == last->region.count; s++) {
        checker.copy = &s->checksums;
        failed = uf_find_failed_row(&checker, &s->region, s == last);
    }
    return failed;
}

/* A pure type rounds the scores where they lie, after which their checksums no longer hold. */
static bool rounding_spoils_checksums(const task *t) {
    const uf_op *scores = t->steps->region.op;
    return scores->value.type != UF_F32 && uf_op_suits_checksums(scores, t->keys);
}

static void attend(task *t, const uf_row *rows, size_t count) {
    uf_executor *e = t->e;
    for (size_t r = 0; r < count; r++)
        t->steps->in[r] = e->table.rows[uf_table_place(e, t->steps->region.op->in[0], rows[r])];
    for (step *s = t->steps, *before = NULL; s < t->steps + t->count; before = s++) {
        s->region.rows = rows, s->region.count = count;
        s->region.in[0] = (const void *const *)(before ? before->stored : s->in);
        aim_result(t, s);
    }
    const bool afterwards = t->checks_afterwards && !rounding_spoils_checksums(t);
    const size_t failed = afterwards ? run_then_check(t) : 0;
    if (failed < count && !run_steps(t) && afterwards)
        uf_count_repair(rows[failed]);
    if (e->schedule->checks[t->steps->number].check != UF_CHECK_NONE)
        verify_aim(t, rows, count);
}

/* The queries of one group of keys. */
static void run_group(task *t, size_t head, size_t group, const uf_row *row, const uf_row *end) {
    const bool windows = t->steps->region.op->attributes.group;
    for (size_t i = 0; i < t->count; i++)
        begin_head(t, &t->steps[i], head, group);
    /* A window is cut evenly, so that no chunk is left with a row or two. */
    for (size_t chunks = UF_CEIL_DIV((size_t)(end - row), UF_QUERY_ROWS); chunks; chunks--) {
        const size_t left = (size_t)(end - row),
                     count = windows ? UF_CEIL_DIV(left, chunks) : UF_MIN(UF_QUERY_ROWS, left);
        attend(t, row, count);
        row += count;
    }
}

typedef struct {
    uf_executor *e;
    const uf_stage *stage;
    size_t heads, parts; /* tasks for each sequence */
    bool by_windows;     /* they share out its windows, and not its heads */
} cut;

static void run_head(task *t, const cut *c, size_t head, size_t part) {
    const size_t group_size = t->steps->region.op->attributes.group;
    const uf_row *const first = t->e->chosen.items + t->state->first_chosen, *const end =
                                                                                 first + t->state->chosen;
    for (const uf_row *row = first, *group_end; row < end; row = group_end) {
        const size_t group = group_size ? row->index / group_size : 0;
        group_end = group_size ? row : end;
        while (group_end < end && group_end->index < (group + 1) * group_size)
            group_end++;
        if (!c->by_windows || (size_t)(row - first) * c->parts / t->state->chosen == part)
            run_group(t, head, group, row, group_end);
    }
}

static void run_task(void *context, size_t number, size_t thread) {
    const cut *c = context;
    task t;
    t.e = c->e, t.scratch = &c->e->scratch.items[thread], t.state = &c->e->states.items[number / c->parts];
    t.count = UF_MIN(c->stage->ops.count, UF_COUNT(t.steps)), t.keys = 0;
    if (!t.state->chosen || !t.count)
        return;
    t.checks_afterwards = !t.state->tapped && uf_may_check_afterwards(c->e, c->stage);
    for (size_t i = 0; i < t.count; i++) {
        step *s = &t.steps[i];
        s->number = c->stage->ops.numbers[i];
        s->head = s->group = SIZE_MAX;
        s->checksums.checksums = (float *)(t.scratch->memory + c->e->op_scratch[s->number].copy_checksums);
        s->region = uf_empty_region(c->e, t.scratch);
        uf_turn_region(c->e, t.scratch, s->number, &s->region);
    }
    const size_t part = number % c->parts, end = c->by_windows ? c->heads : c->heads * (part + 1) / c->parts;
    for (size_t head = c->by_windows ? 0 : c->heads * part / c->parts; head < end; head++)
        run_head(&t, c, head, part);
    for (size_t i = 0; i < t.count; i++) {
        end_head(&t, &t.steps[i]);
        verify_key_rows(&t, &t.steps[i]);
    }
}

void uf_run_attention_stage(uf_executor *e, const uf_stage *stage) {
    const uf_op *scores = uf_op_at(e, stage->ops.numbers[0]);
    const double work = (double)e->chosen.count * uf_op_work(e->graph, scores, (double)e->size.keys);
    uf_pool *pool = work < WORTH_SHARING ? NULL : e->execution.pool;
    cut c = {.e = e, .stage = stage, .heads = (size_t)scores->value.heads, .parts = 1};
    if (uf_pool_size(pool) > 1) {
        const size_t tasks = 2 * uf_pool_size(pool), group_size = scores->attributes.group;
        c.by_windows = group_size && c.heads < tasks && e->chosen.count >= tasks * group_size;
        c.parts = UF_MIN(c.by_windows ? tasks : c.heads, UF_CEIL_DIV(tasks, e->states.count));
    }
    uf_parallel(pool, e->states.count * c.parts, run_task, &c);
}
