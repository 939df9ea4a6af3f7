#include "campaign/clean_runs.h"

#include <math.h>

#include "runtime/session.h"

static const double CHUNK_WORK = 4e10;     /* multiply-adds for each thread: about a second */
static const double CHUNK_KEPT = 32 << 20; /* bytes for each thread */
static const double MOST_CHUNK_KEPT = 1 << 29, MOST_KEPT_FOR_LATER = 1 << 30;

/* At a rate, only an encoder's activations gain. Weights would be struck anew for each of the smaller chunks
 * that kept runs need. Otherwise a grid's struck cells are alike, and the last one speaks for them all. */
bool uf_keeps_clean_runs(const uf_worker *w) {
    const uf_grid_cell *first = &w->grid->cells.items[w->grid->first_struck],
                       *last = &w->grid->cells.items[w->grid->cells.count - 1];
    const bool costs_more_than_it_saves = w->grid->omits_protected_clean && last->trials == 1;
    return last->struck && !w->study->options->no_skip && !costs_more_than_it_saves &&
           (uf_cell_is_sparse(last) || (w->study->task->mode <= UNFLIP_CLASSIFY &&
                                        !uf_cell_strikes_weights(first) && !uf_cell_strikes_weights(last)));
}

/* A chunk's limits. */
typedef struct {
    double tokens, bytes, rows;
} limits;

static limits limits_of(const uf_worker *w) {
    const uf_study *s = w->study;
    const double threads = (double)uf_pool_size(s->pool);
    const size_t rows = uf_batch_capacity(s->model->loaded, s->pool) / s->task->row_inputs;
    return (limits){.tokens = CHUNK_WORK * threads * (double)s->model->backend->breadth /
                              uf_work_per_token(s->graph),
                    .bytes = uf_keeps_clean_runs(w) ? fmin(CHUNK_KEPT * threads, MOST_CHUNK_KEPT) : INFINITY,
                    .rows = (double)rows};
}

static double kept_bytes(const uf_study *s, size_t input) {
    return (double)(s->choice_extents ? uf_kept_choice_bytes : uf_scheduler_kept_bytes)(
        s->protections.items->scheduler, s->tokens[input]);
}

/* The share of a chunk that a row takes. */
static double load_of(const uf_study *s, const limits *most, size_t row) {
    double tokens = 0, bytes = 0;
    for (size_t i = row * s->task->row_inputs; i < (row + 1) * s->task->row_inputs; i++)
        tokens += s->tokens[i], bytes += kept_bytes(s, i);
    return fmax(1 / most->rows, fmax(tokens / most->tokens, bytes / most->bytes));
}

size_t uf_chunk_length(const uf_worker *w, const uint32_t *rows, size_t count) {
    const limits most = limits_of(w);
    double load = 0;
    for (size_t i = 0; i < count; i++)
        if ((load += load_of(w->study, &most, rows[i])) > 1 && i)
            return i;
    return count;
}

static bool all_rows_fit(const uf_study *s) {
    double bytes = 0;
    for (size_t i = 0; i < s->inputs; i++)
        bytes += kept_bytes(s, i) > 0 ? kept_bytes(s, i) + sizeof(uf_job) : INFINITY;
    return bytes * (double)s->protections.count <= MOST_KEPT_FOR_LATER;
}

/* Jobs point at their inputs, so all the slots are made at once. */
static bool make_slots(uf_worker *w, const limits *most, unflip_error *err) {
    const uf_study *s = w->study;
    const bool holds_all = w->revisits_rows && all_rows_fit(s);
    const size_t slots = holds_all ? s->task->rows : UF_MIN(s->task->rows, (size_t)most->rows + 1);
    w->room = holds_all ? INFINITY : 1 + 1e-6;
    bool ok = UF_EXTEND(&w->slots, slots, err) && UF_EXTEND(&w->clean, s->protections.count, err) &&
              uf_batch_extend(&w->batch, slots * s->task->row_inputs, s->pool, err);
    for (size_t d = 0; ok && d < w->clean.count; d++) {
        ok = UF_EXTEND(&w->clean.items[d], slots * s->task->row_inputs, err);
        for (size_t i = 0; i < w->clean.items[d].count; i++)
            w->clean.items[d].items[i].idle = true;
    }
    return ok && (w->slot_of = UF_NEW(uint32_t, s->task->rows, err));
}

static void free_slot(uf_worker *w, const limits *most, size_t number) {
    const uf_study *s = w->study;
    uf_row_slot *slot = &w->slots.items[number];
    for (size_t d = 0; d < w->clean.count; d++)
        for (size_t i = number * s->task->row_inputs; i < (number + 1) * s->task->row_inputs; i++)
            uf_job_reset(s->protections.items[d].scheduler, &w->clean.items[d].items[i], NULL);
    w->load -= load_of(s, most, slot->row);
    w->slot_of[slot->row] = 0;
    slot->used = 0;
}

void uf_drop_clean_runs(uf_worker *w) {
    const limits most = limits_of(w);
    for (size_t i = 0; i < w->slots.count; i++)
        if (w->slots.items[i].used)
            free_slot(w, &most, i);
}

/* Frees the slots that were used longest ago until the row fits. The unit's own rows stay. */
static void take_slot(uf_worker *w, const limits *most, uint32_t row) {
    const uf_row_slot *slots = w->slots.items;
    for (w->load += load_of(w->study, most, row); w->load > w->room;) {
        size_t oldest = SIZE_MAX;
        for (size_t i = 0; i < w->slots.count; i++)
            if (slots[i].used && slots[i].used < (oldest == SIZE_MAX ? w->units : slots[oldest].used))
                oldest = i;
        if (oldest == SIZE_MAX)
            break;
        free_slot(w, most, oldest);
    }
    size_t number = 0;
    while (slots[number].used)
        number++;
    w->slots.items[number] = (uf_row_slot){.row = row, .used = w->units};
    w->slot_of[row] = (uint32_t)number + 1;
}

typedef struct {
    uf_worker *w;
    UF_ARRAY(uint32_t) rows;
} encoding;

static bool encode_input(void *context, size_t i, size_t thread, unflip_error *err) {
    const encoding *e = context;
    const uf_study *s = e->w->study;
    const size_t per_row = s->task->row_inputs, row = e->rows.items[i / per_row],
                 input = row * per_row + i % per_row;
    return uf_encode(s->model->loaded, &s->task->inputs[input], &e->w->batch.encoders.items[thread],
                     &e->w->batch.encoded.items[uf_held_input(e->w, row) + i % per_row], err) ||
           uf_fail_at(err, "input %zu", input);
}

bool uf_hold_rows(uf_worker *w, const uf_work_items *items, unflip_error *err) {
    const limits most = limits_of(w);
    if (!w->slot_of && !make_slots(w, &most, err))
        return false;
    const uf_work_item *end = items->items + items->count;
    w->units++;
    for (const uf_work_item *item = items->items; item < end; item++)
        if (w->slot_of[item->row])
            w->slots.items[w->slot_of[item->row] - 1].used = w->units;
    encoding added = {.w = w};
    bool ok = true;
    for (const uf_work_item *item = items->items; ok && item < end; item++)
        if (!w->slot_of[item->row] && (ok = UF_PUSH(&added.rows, item->row, err)))
            take_slot(w, &most, item->row);
    ok = ok && uf_parallel_try(w->study->pool, added.rows.count * w->study->task->row_inputs, encode_input,
                               &added, err);
    free(added.rows.items);
    return ok;
}

uf_job *uf_ready_clean_job(uf_worker *w, size_t protection, size_t held_input) {
    uf_job *job = &w->clean.items[protection].items[held_input];
    uf_job_reset(w->study->protections.items[protection].scheduler, job, &w->batch.encoded.items[held_input]);
    job->keep = uf_keeps_clean_runs(w) && w->grid->cells.items[protection].has_struck_cells;
    return job;
}

const uf_job *uf_run_clean_jobs(uf_worker *w, const uf_work_items *items, size_t protection,
                                unflip_error *err) {
    const size_t per_row = w->study->task->row_inputs;
    uf_jobs *jobs = &w->clean.items[protection];
    size_t end = 0; /* of the jobs that are to run */
    for (size_t i = 0; i < items->count * per_row; i++) {
        const size_t held = uf_held_input(w, items->items[i / per_row].row) + i % per_row;
        if (!jobs->items[held].input)
            uf_ready_clean_job(w, protection, held);
        end = jobs->items[held].idle ? end : UF_MAX(end, held + 1);
    }
    const bool ok = !end || uf_scheduler_run(w->study->protections.items[protection].scheduler, jobs->items,
                                             end, NULL, err);
    for (size_t i = 0; i < end; i++)
        jobs->items[i].idle = true;
    return ok ? jobs->items : NULL;
}
