/* Beside a clean run only the changed rows are computed, and the tensor's other rows are the clean run's. If
 * the guard changed that run's tensor, those are no longer what it would be shown, so they are computed too.
 *
 * Attention's scores and weights are never stored whole. Its stage is therefore run up to the guarded op,
 * whose regions are copied into the tensor; and then again, with the guard's values put in their place. */
#include "exec/custom_guard.h"

#include "check/inspection.h"
#include "exec/attention.h"
#include "exec/loop.h"
#include "exec/stage.h"
#include "exec/strike.h"
#include "exec/tensor.h"

typedef UF_ARRAY(float) floats;

typedef struct {
    floats memory[2], lines;
    uf_rows rows;                  /* of one sequence, which are computed apart from the chosen ones */
    size_t used[UF_MAX_STAGE_OPS]; /* rows in the slot of each of the stage's ops */

    uf_whole_tensor shown, approved; /* `approved` is of an earlier op of attention, as the guard left it */
    int approved_op;                 /* or UF_NONE */
    int attempt;
    unflip_error failure;
} workspace;

/* One sequence at one op of a stage. */
typedef struct {
    uf_executor *e;
    workspace *w;
    const uf_stage *stage;
    size_t place; /* of the op in the stage */
    int op;
    uf_sequence_state *state;
} site;

static bool is_guarded(const uf_executor *e, int op) {
    return e->schedule->checks[op].custom;
}

bool uf_custom_reserve(uf_executor *e, unflip_error *err) {
    if (!e->backend_state && !(e->backend_state = UF_NEW(workspace, 1, err)))
        return false;
    workspace *w = e->backend_state;
    size_t most[2] = {0}, lines = 0, rows = 0;
    for (size_t i = 0; i < e->schedule->order.count; i++) {
        const int op = e->schedule->order.items[i];
        if (!is_guarded(e, op))
            continue;
        const uf_value *value = &uf_op_at(e, op)->value;
        const uf_whole_tensor largest =
            uf_tensor_of(e->graph->kernels, value, UF_MIN(e->size.tokens, e->size.keys), e->size.keys);
        most[value->by_head] = UF_MAX(most[value->by_head], uf_tensor_count(&largest) + UF_LANES);
        lines = UF_MAX(lines, uf_tensor_lines(value));
        rows = UF_MAX(rows, largest.rows);
    }
    w->approved_op = UF_NONE;
    w->attempt = 0;
    w->failure.code = UNFLIP_OK;
    return UF_RESERVE(&w->memory[0], UF_MAX(most[0], most[1]), err) &&
           UF_RESERVE(&w->memory[1], most[1] ? w->memory[0].capacity : 0, err) &&
           UF_RESERVE(&w->lines, lines, err) && UF_RESERVE(&w->rows, rows, err);
}

void uf_custom_free(uf_executor *e) {
    workspace *w = e->backend_state;
    if (!w)
        return;
    void *owned[] = {w->memory[0].items, w->memory[1].items, w->lines.items, w->rows.items, w};
    for (size_t i = 0; i < UF_COUNT(owned); i++)
        free(owned[i]);
}

bool uf_custom_succeeded(const uf_executor *e, unflip_error *err) {
    const unflip_error *failure = &((const workspace *)e->backend_state)->failure;
    return !failure->code || uf_fail(err, failure->code, "%s", failure->message);
}

/* Regions */

/* A rate draws a retry's faults for each stretch that it is asked about. Blocks, unlike regions, do not
 * depend on the threads. */
static void strike_retry(uf_executor *e, const uf_region *region, int attempt) {
    const size_t block = region->op->value.block;
    for (size_t r = 0; e->tapped && r < region->count; r++)
        for (size_t done = 0; done < uf_region_width(region, r); done += block) {
            uf_region piece = *region;
            float *values = region->out[r] + done;
            piece.rows += r, piece.count = 1;
            piece.first += done, piece.width = UF_MIN(block, region->width - done);
            uf_strike_values(e, &piece, &values, UF_AT_COMPUTE, attempt);
        }
}

void uf_finish_custom_region(uf_executor *e, const uf_region *region) {
    const workspace *w = e->backend_state;
    const int op = uf_op_number(e->graph, region->op);
    if (op < w->approved_op) /* its faults have landed, and what it gives is about to be replaced */
        return;
    if (op == w->approved_op)
        uf_tensor_fill_region(&w->approved, region);
    else if (w->attempt)
        strike_retry(e, region, w->attempt);
    else
        uf_strike_values(e, region, region->out, UF_AT_COMPUTE, 0);
    uf_narrow_region(region);
    const bool awaits_guard = is_guarded(e, op) && op != w->approved_op;
    /* Faults that are drawn anew for each retry strike values only as they are computed. */
    const bool redraws = w->attempt && uf_state_of(*region->rows)->sequence->hooks.redraw;
    if (!awaits_guard && !redraws)
        uf_strike_values(e, region, region->stored, UF_AT_MEMORY, w->attempt);
    if (awaits_guard && region->op->value.by_head)
        uf_tensor_load_region(&w->shown, region);
}

/* One sequence's rows */

static const uf_value *value_of(const site *s) {
    return &uf_op_at(s->e, s->op)->value;
}

static size_t row_count(const site *s) {
    return uf_sequence_rows(uf_op_at(s->e, s->op), s->state->sequence);
}

static size_t row_bytes(const site *s) { /* without padding */
    return value_of(s)->width * uf_type_size(value_of(s)->type);
}

static size_t table_place(const site *s, size_t row) {
    return uf_table_place(s->e, s->op, (uf_row){&s->state->member, row});
}

/* The row, in memory that may be written. One that was the clean run's gets the slot's next free place. */
static void *own_row(const site *s, size_t row) {
    uf_executor *e = s->e;
    const size_t place = table_place(s, row), size = e->schedule->placements[s->op].row_size;
    if (!e->own.items[place]) {
        char *copy = uf_slot(e, s->op) + s->w->used[s->place]++ * size;
        e->table.rows[place] = memcpy(copy, e->table.rows[place], size);
        e->own.items[place] = true;
    }
    return e->table.rows[place];
}

static void give_up_clean_rows(const site *s) {
    const uf_records *clean = s->state->sequence->clean;
    for (size_t row = 0; clean && row < row_count(s); row++) {
        const size_t place = table_place(s, row);
        if (s->e->own.items[place] &&
            !memcmp(s->e->table.rows[place], uf_kept_row(s->e, s->op, clean, row), row_bytes(s)))
            uf_reuse_clean_row(s->e, s->op, (uf_row){&s->state->member, row});
    }
}

static void run_ops(uf_executor *e, const uf_stage *stage) {
    (uf_op_is_attention(uf_op_at(e, stage->ops.numbers[0])) ? uf_run_attention_stage
                                                            : uf_run_row_stage)(e, stage);
}

/* Computes the op, and in attention those before it, as if the batch had only the workspace's rows. */
static void compute_listed_rows(const site *s, int attempt) {
    uf_executor *e = s->e;
    uf_sequence_state *const states = e->states.items, *state = s->state;
    const size_t state_count = e->states.count, first_chosen = state->first_chosen, chosen = state->chosen;
    const uf_rows all_chosen = e->chosen;
    const size_t first = uf_op_is_attention(uf_op_at(e, s->op)) ? 0 : s->place;
    const uf_stage part = {.ops = {.numbers = s->stage->ops.numbers + first, .count = s->place + 1 - first},
                           .strip_rows = s->stage->strip_rows};
    e->states.items = state, e->states.count = 1, e->chosen = s->w->rows;
    state->first_chosen = 0, state->chosen = e->chosen.count;
    s->w->attempt = attempt;
    run_ops(e, &part);
    s->w->attempt = 0;
    e->states.items = states, e->states.count = state_count, e->chosen = all_chosen;
    state->first_chosen = first_chosen, state->chosen = chosen;
}

static void compute_all_rows(const site *s, int attempt) {
    uf_rows *rows = &s->w->rows;
    if (value_of(s)->by_head) /* masked keys stay so */
        memset(s->w->shown.values, 0, uf_tensor_count(&s->w->shown) * sizeof(float));
    for (rows->count = 0; rows->count < row_count(s); rows->count++) {
        rows->items[rows->count] = (uf_row){&s->state->member, rows->count};
        if (!value_of(s)->by_head)
            own_row(s, rows->count);
    }
    compute_listed_rows(s, attempt);
}

static void compute_skipped_rows(const site *s) {
    uf_rows *rows = &s->w->rows;
    rows->count = 0;
    for (size_t row = 0; row < row_count(s); row++)
        if (!s->e->own.items[table_place(s, row)]) {
            rows->items[rows->count++] = (uf_row){&s->state->member, row};
            own_row(s, row);
        }
    if (rows->count)
        compute_listed_rows(s, 0);
}

/* Showing the guard */

static uf_guard_note *note_in(const site *s, const uf_records *records) {
    return (uf_guard_note *)(records->fixed + s->e->schedule->placements[s->op].note);
}

static size_t keys_of(const site *s) {
    const uf_op *scores = uf_op_at(s->e, s->stage->ops.numbers[0]);
    const uf_sequence *sequence = s->state->sequence;
    const bool from_source =
        scores->value.by_head && uf_op_at(s->e, scores->in[1])->stepwise != scores->stepwise;
    return from_source ? sequence->source_tokens : sequence->feed.past + sequence->feed.tokens;
}

static void begin_tensor(const site *s) {
    workspace *w = s->w;
    const bool first_is_taken = w->approved_op != UF_NONE && w->approved.values == w->memory[0].items;
    w->shown = uf_tensor_of(s->e->graph->kernels, value_of(s), s->state->sequence->feed.tokens, keys_of(s));
    w->shown.values = w->memory[first_is_taken].items;
    w->shown.lines = w->lines.items;
}

/* True if the run goes on, with the workspace's tensor as the guard left it. */
static bool show_guard(const site *s, uf_guard_note *note) {
    uf_executor *e = s->e;
    const uf_whole_tensor *tensor = &s->w->shown;
    uf_sequence *sequence = s->state->sequence;
    uf_inspection inspection = uf_inspection_begin(e->schedule->guard, e->graph, s->op, tensor->shape,
                                                   tensor->values, &sequence->findings);
    inspection.view.first_token = sequence->feed.past;
    do {
        if (inspection.view.attempt)
            compute_all_rows(s, inspection.view.attempt);
        for (size_t row = 0; !tensor->value->by_head && row < tensor->rows; row++)
            uf_tensor_load_row(tensor, row, e->table.rows[table_place(s, row)]);
        uf_tensor_make_canonical(tensor);
        if (!uf_inspect(&inspection, &s->w->failure))
            return false;
    } while (inspection.verdict == UF_REDO);
    note->alarm = inspection.alarm;
    return inspection.verdict == UF_ACCEPT;
}

/* Says whether there were any. */
static bool store_edits(const site *s) {
    const size_t size = row_bytes(s);
    bool edited = false;
    for (size_t row = 0; row < row_count(s); row++) {
        const void *now = uf_tensor_stored_row(&s->w->shown, row);
        if (memcmp(now, s->e->table.rows[table_place(s, row)], size) != 0) {
            memcpy(own_row(s, row), now, size);
            edited = true;
        }
    }
    return edited;
}

static void strike_at_rest(const site *s) {
    uf_executor *e = s->e;
    uf_region region = {.graph = e->graph, .op = uf_op_at(e, s->op), .count = 1, .width = value_of(s)->width};
    for (size_t i = 0; s->state->tapped && i < s->state->chosen; i++) {
        region.rows = &e->chosen.items[s->state->first_chosen + i];
        uf_strike_values(e, &region, &e->table.rows[table_place(s, region.rows->index)], UF_AT_MEMORY, 0);
    }
}

static bool guard_stored_value(const site *s, uf_guard_note *note) {
    const uf_records *clean = s->state->sequence->clean;
    if (clean && note_in(s, clean)->edited)
        compute_skipped_rows(s);
    if (!show_guard(s, note))
        return false;
    note->edited = store_edits(s);
    strike_at_rest(s);
    return true;
}

static bool guard_value_by_head(const site *s, uf_guard_note *note) {
    compute_all_rows(s, 0);
    if (!show_guard(s, note))
        return false;
    s->w->approved = s->w->shown;
    s->w->approved_op = s->op;
    return true;
}

static bool guard_site(const site *s) {
    uf_sequence *sequence = s->state->sequence;
    uf_guard_note note = {0};
    begin_tensor(s);
    if (!(value_of(s)->by_head ? guard_value_by_head : guard_stored_value)(s, &note))
        return false;
    if (sequence->keep_all)
        *note_in(s, &sequence->keep) = note;
    return true;
}

static void guard_sequence(site s) {
    const uf_sequence *sequence = s.state->sequence;
    s.w->approved_op = UF_NONE;
    for (; s.place < s.stage->ops.count; s.place++) {
        s.op = s.stage->ops.numbers[s.place];
        const bool guarded = is_guarded(s.e, s.op), stored = !value_of(&s)->by_head;
        if (!s.state->chosen) { /* the guard would see what it saw in the clean run, and answer the same */
            s.state->sequence->findings.alarms +=
                guarded && sequence->clean && note_in(&s, sequence->clean)->alarm;
            continue;
        }
        const size_t used = s.w->used[s.place];
        if (stored && s.w->approved_op != UF_NONE)
            compute_all_rows(&s, 0);
        if (guarded && !guard_site(&s))
            break;
        if (s.w->used[s.place] > used)
            give_up_clean_rows(&s);
    }
    s.w->approved_op = UF_NONE;
}

void uf_run_custom_stage(uf_executor *e, const uf_stage *stage) {
    workspace *w = e->backend_state;
    bool guarded = false, by_head = false;
    for (size_t i = 0; i < stage->ops.count; i++) {
        const int op = stage->ops.numbers[i];
        guarded |= is_guarded(e, op);
        by_head |= is_guarded(e, op) && uf_op_at(e, op)->value.by_head;
        w->used[i] = e->chosen.count;
    }
    if (e->chosen.count && !by_head)
        run_ops(e, stage);
    uf_sequence_state *const end = e->states.items + e->states.count;
    for (uf_sequence_state *state = e->states.items; guarded && !w->failure.code && state < end; state++)
        if (!state->resolved)
            guard_sequence((site){.e = e, .w = w, .stage = stage, .state = state});
    for (uf_sequence_state *state = e->states.items; w->failure.code && state < end; state++)
        uf_raise_verdict(&state->sequence->findings,
                         UF_REFUSE); /* so that no later stage computes anything */
}
