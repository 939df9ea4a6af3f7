#include "campaign/worker.h"

#include <string.h>

#include "campaign/clean_runs.h"
#include "campaign/fault_sizes.h"
#include "fault/list.h"
#include "runtime/session.h"

/* Work items that run together: those of one protection, or of one trial of weight faults. */
typedef struct {
    uf_worker *w;
    const uf_work_item *items;
    size_t count;
    const uf_job *plain, *clean; /* the chunk's runs without faults: unprotected, and under the protection */
    uint32_t weight_bit, reloaded;
    bool weights_struck, weights_read; /* some weight was struck; and one of those is read by the data */
    uf_weight_fault first_weight;
    bool logs_weights;
    char *cell_json;
} batch;

static const uf_grid_cell *cell_of(const uf_worker *w, const uf_work_item *item) {
    return &w->grid->cells.items[item->cell];
}

static bool prepare_item(void *context, size_t e, size_t thread, unflip_error *err) {
    (void)thread;
    const batch *b = context;
    const uf_worker *w = b->w;
    const uf_work_item *item = &b->items[e];
    const uf_grid_cell *cell = cell_of(w, item);
    const size_t per_row = w->study->task->row_inputs;
    for (size_t k = 0; k < per_row; k++) {
        const size_t local = uf_held_input(w, item->row) + k;
        uf_job *job = &w->jobs.items[w->job_of.items[e * per_row + k]];
        uf_job_reset(w->study->protections.items[cell->protection].scheduler, job,
                     &w->batch.encoded.items[local]);
        job->clean = uf_keeps_clean_runs(w) ? &b->clean[local] : NULL;
        job->strike.logging = w->log != NULL;
        job->may_abandon = !uf_cell_is_sparse(cell) && !w->log && !w->study->options->no_skip;
        /* Over the unprotected run's steps, so that every protection meets the same faults. */
        if (!uf_strike_begin(&job->strike, &cell->faults, item->trial, item->row * per_row + k,
                             &b->plain[local].extent, err))
            return false;
    }
    return true;
}

/* Jobs go input by input, so that faults in the same clean run share a batch. */
static bool place_jobs(const batch *b, unflip_error *err) {
    uf_worker *w = b->w;
    const size_t per_row = w->study->task->row_inputs, rows = w->slots.count;
    uint32_t *next = UF_NEW(uint32_t, 2 * rows, err), *count = next + rows;
    if (!next)
        return false;
    for (size_t e = 0; e < b->count; e++)
        count[w->slot_of[b->items[e].row] - 1]++;
    for (size_t r = 1; r < rows; r++)
        next[r] = next[r - 1] + count[r - 1] * (uint32_t)per_row;
    for (size_t e = 0; e < b->count; e++) {
        const size_t r = w->slot_of[b->items[e].row] - 1;
        for (size_t k = 0; k < per_row; k++)
            w->job_of.items[e * per_row + k] = next[r] + (uint32_t)k * count[r];
        next[r]++;
    }
    free(next);
    return true;
}

static uint32_t bit_of(uf_type type, uint32_t bits) {
    return __builtin_popcount(bits) == 1 ? UF_WORD_BITS * type + (uint32_t)__builtin_ctz(bits) : UF_NO_BIT;
}

static bool met_a_fault(const batch *b, const uf_run *run) {
    /* A decoder's own tokens may read rows that the data does not, and then the result shows it. */
    const bool by_weights = b->weights_read || (b->weights_struck && !(run->flags & UF_RUN_IDENTICAL) &&
                                                b->w->study->task->mode == UNFLIP_WRITE);
    return run->faults || run->guard_faults || by_weights;
}

static bool judge_item(void *context, size_t e, size_t thread, unflip_error *err) {
    (void)thread;
    const batch *b = context;
    const uf_worker *w = b->w;
    const uf_task *task = w->study->task;
    const uf_work_item *item = &b->items[e];
    unflip_result results[UF_MAX_ROW_INPUTS];
    bool harmful[UF_MAX_ROW_INPUTS];
    for (size_t k = 0; k < task->row_inputs; k++) {
        const size_t local = uf_held_input(w, item->row) + k, at = e * task->row_inputs + k;
        const uf_job *job = cell_of(w, item)->struck ? &w->jobs.items[w->job_of.items[at]] : &b->clean[local];
        const uf_strike *strike = &job->strike;
        uf_run *run = &w->runs.items[at];
        *run = uf_judge_run(&w->study->judge, &b->plain[local].result, &job->result);
        run->input = (uint32_t)(item->row * task->row_inputs + k);
        run->faults = (uint32_t)strike->landed;
        run->guard_faults = (uint32_t)strike->guard_landed;
        run->missed = (uint16_t)UF_MIN(uf_strike_missed(strike), UINT16_MAX);
        run->steps = (uint16_t)job->extent.fed;
        run->stratum = (uint8_t)item->stratum;
        run->flags |= met_a_fault(b, run) ? 0 : UF_RUN_UNMET;
        if (strike->planned == 1 && strike->faults->model.shape != UF_SHAPE_BURST)
            run->bit =
                (uint8_t)bit_of(uf_facts_of_site(w->study->graph, (size_t)strike->fixed.items->op).type,
                                strike->fixed.items->clear | strike->fixed.items->flip);
        results[k] = job->result;
        harmful[k] = uf_is_harmful(run, uf_study_harm_limit(w->study));
    }
    return uf_task_observe(task, item->row, results, harmful, &w->observations.items[e * task->observed],
                           err);
}

static void note_weight(void *context, const uf_weight_fault *fault) {
    batch *b = context;
    if (!b->weights_struck)
        b->first_weight = *fault;
    b->weights_struck = true;
    b->weights_read |= uf_weight_is_read(&b->w->study->tables, b->w->study->graph, fault);
    b->weight_bit = bit_of(uf_weight_type(b->w->study->graph, fault), fault->clear | fault->flip);
    if (b->w->log && (b->logs_weights || b->w->logs_every_chunk))
        uf_log_weight(b->w->log, b->w->study->graph, b->cell_json, b->items->trial, fault);
}

/* A log of one cell needs no mark of it, and so can be replayed as it is. */
static bool name_cell(batch *b, const uf_work_item *item, unflip_error *err) {
    const uf_grid *grid = b->w->grid;
    if (!b->w->log || (grid->cells.count == grid->first_struck + 1 && b->w->study->parts <= 1))
        return true;
    free(b->cell_json);
    return (b->cell_json = uf_json_dump(cell_of(b->w, item)->axes, err)) != NULL;
}

static bool run_faults(batch *b, unflip_error *err) {
    uf_worker *w = b->w;
    const uf_study *s = w->study;
    const uf_grid_cell *cell = cell_of(w, b->items);
    const size_t per_row = s->task->row_inputs;
    const uint64_t reloads = s->model->counts[UNFLIP_EVENT_RELOAD];
    w->weights.faults = &cell->faults, w->weights.trial = b->items->trial;
    w->weights.landed = note_weight, w->weights.context = b;
    if (!UF_EXTEND(&w->jobs, b->count * per_row, err) || !UF_RESERVE(&w->job_of, b->count * per_row, err) ||
        !place_jobs(b, err) || !uf_parallel_try(s->pool, b->count, prepare_item, b, err) ||
        !name_cell(b, b->items, err) ||
        !uf_scheduler_run(s->protections.items[cell->protection].scheduler, w->jobs.items, b->count * per_row,
                          uf_cell_strikes_weights(cell) ? &w->weights : NULL, err))
        return false;
    b->reloaded = s->model->counts[UNFLIP_EVENT_RELOAD] > reloads;
    for (size_t i = 0; w->log && i < b->count * per_row; i++) {
        if (!name_cell(b, &b->items[i / per_row], err))
            return false;
        uf_write_log(w->log, b->cell_json, &w->jobs.items[w->job_of.items[i]]);
    }
    return true;
}

static bool same_trial(const uf_work_item *a, const uf_work_item *b) {
    return a->cell == b->cell && a->trial == b->trial;
}

/* Of the items [first, end), which make one piece. */
static bool gather_details(const batch *b, size_t first, size_t end, unflip_error *err) {
    uf_worker *w = b->w;
    const uf_task *task = w->study->task;
    uf_begin_piece_details(&w->details);
    for (size_t e = first; e < end; e++) {
        const uf_work_item *item = &b->items[e];
        const size_t local = uf_held_input(w, item->row), at = e * task->row_inputs;
        uf_finished_row row = {.number = item->row,
                               .clean = item->cell ? &b->plain[local] : NULL,
                               .runs = &w->runs.items[at],
                               .observation = &w->observations.items[e * task->observed],
                               .weight_fault = b->weights_struck ? &b->first_weight : NULL};
        for (size_t k = 0; k < task->row_inputs; k++)
            row.jobs[k] =
                cell_of(w, item)->struck ? &w->jobs.items[w->job_of.items[at + k]] : &b->clean[local + k];
        if (!uf_add_row_details(&w->details, w->study, &row, err))
            return false;
    }
    return true;
}

static bool append_pieces(const batch *b, uf_bytes *pieces, unflip_error *err) {
    const uf_worker *w = b->w;
    const uf_task *task = w->study->task;
    for (size_t first = 0, end = 0; first < b->count; first = end) {
        const uf_work_item *item = &b->items[first];
        while (end < b->count && same_trial(item, &b->items[end]))
            end++;
        if (!gather_details(b, first, end, err))
            return false;
        const size_t rows = end - first,
                     weight_faults = uf_cell_strikes_weights(cell_of(w, item)) ? w->weights.count : 0;
        const uf_run_piece piece = {.header = {.cell = item->cell,
                                               .trial = item->trial,
                                               .rows = (uint32_t)rows,
                                               .runs = (uint32_t)(rows * task->row_inputs),
                                               .observed = (uint32_t)task->observed,
                                               .weight_faults = (uint32_t)weight_faults,
                                               .weight_bit = weight_faults == 1 ? b->weight_bit : UF_NO_BIT,
                                               .reloaded = b->reloaded,
                                               .detail_bytes = (uint32_t)w->details.bytes.count},
                                    .details = w->details.bytes.items,
                                    .runs = &w->runs.items[first * task->row_inputs],
                                    .observations = &w->observations.items[first * task->observed]};
        if (!uf_append_piece(pieces, &piece, err))
            return false;
    }
    return true;
}

static bool runs_with(const uf_worker *w, const uf_work_item *first, const uf_work_item *item) {
    const uf_grid_cell *a = cell_of(w, first), *b = cell_of(w, item);
    return same_trial(first, item) || (a->struck && b->struck && a->protection == b->protection &&
                                       !uf_cell_strikes_weights(a) && !uf_cell_strikes_weights(b));
}

static bool run_items(uf_worker *w, const uf_work_unit *unit, uf_bytes *pieces, unflip_error *err) {
    const uf_task *task = w->study->task;
    const uf_work_item *end = unit->work.items + unit->work.count;
    const uf_job *plain = uf_run_clean_jobs(w, &unit->work, 0, err);
    bool ok = plain != NULL;
    for (batch b = {.w = w, .items = unit->work.items}; ok && b.items < end;
         b = (batch){.w = w, .items = b.items + b.count}) {
        while (b.items + b.count < end && runs_with(w, b.items, b.items + b.count))
            b.logs_weights |= b.items[b.count++].logs_weights;
        const uf_grid_cell *cell = cell_of(w, b.items);
        const bool needs_clean = !cell->struck || uf_keeps_clean_runs(w);
        b.plain = b.clean = plain;
        ok = (!needs_clean || !cell->protection ||
              (b.clean = uf_run_clean_jobs(w, &unit->work, cell->protection, err))) &&
             (!cell->struck || run_faults(&b, err)) &&
             UF_RESERVE(&w->runs, b.count * task->row_inputs, err) &&
             UF_RESERVE(&w->observations, b.count * task->observed, err) &&
             uf_parallel_try(w->study->pool, b.count, judge_item, &b, err) && append_pieces(&b, pieces, err);
        free(b.cell_json);
    }
    return ok;
}

bool uf_worker_run(uf_worker *w, const uf_work_unit *unit, uf_bytes *pieces, unflip_error *err) {
    const bool ok =
        uf_hold_rows(w, &unit->work, err) &&
        (unit->measures ? uf_measure_faults(w, &unit->work, pieces, err) : run_items(w, unit, pieces, err));
    if (!ok)
        uf_drop_clean_runs(w);
    return ok;
}

void uf_worker_free(uf_worker *w) {
    for (size_t d = 0; d < w->clean.count; d++) {
        for (size_t i = 0; i < w->clean.items[d].count; i++)
            uf_job_free(&w->clean.items[d].items[i]);
        free(w->clean.items[d].items);
    }
    for (size_t i = 0; i < w->jobs.count; i++)
        uf_job_free(&w->jobs.items[i]);
    uf_batch_free(&w->batch);
    uf_weight_strike_free(&w->weights);
    uf_details_writer_free(&w->details);
    void *arrays[] = {w->slots.items,  w->slot_of,    w->clean.items,       w->jobs.items,
                      w->job_of.items, w->runs.items, w->observations.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
}
