#include "campaign/worst.h"

#include <string.h>

#include "campaign/document.h"
#include "campaign/shown_run.h"
#include "campaign/spread.h"

enum { MOST_SHOWN = 10, MOST_TRACED = 3 };

typedef struct {
    uint32_t cell, trial;
    uf_run run;
} silent_run;

typedef struct {
    double limit;
    silent_run found[MOST_SHOWN + 1], best;
    size_t count;
} search;

/* A plausible wrong answer comes before a NaN, which anyone can see. */
static bool is_worse(const silent_run *a, const silent_run *b) {
    const uf_run *x = &a->run, *y = &b->run;
    if ((x->flags ^ y->flags) & UF_RUN_NOT_FINITE)
        return y->flags & UF_RUN_NOT_FINITE;
    if (x->distance != y->distance)
        return x->distance > y->distance;
    return a->trial != b->trial ? a->trial < b->trial : x->input < y->input;
}

static bool look_at(void *context, const uf_run_piece *piece, unflip_error *err) {
    (void)err;
    search *s = context;
    for (size_t i = 0; i < piece->header.runs; i++) {
        const silent_run c = {piece->header.cell, piece->header.trial, piece->runs[i]};
        if (uf_outcome_of(&c.run, s->limit) == UF_SILENT && (!s->best.cell || is_worse(&c, &s->best)))
            s->best = c;
    }
    return true;
}

/* These two are of the row that the worker has just run. */

static json_t *run_json(const uf_scan *scan, const silent_run *c, char *log) {
    const uf_worker *w = &scan->worker;
    const uf_study *study = scan->study;
    const size_t k = c->run.input % study->task->row_inputs;
    json_t *json = json_object();
    uf_json_set(&json, "cell", json_incref(scan->grid.cells.items[c->cell].axes));
    uf_json_set(&json, "trial", uf_json_count(c->trial));
    uf_add_shown_run(&json, &(uf_run_to_show){.model = study->model,
                                              .judge = &study->judge,
                                              .mode = study->task->mode,
                                              .input = &study->task->inputs[c->run.input],
                                              .run = &w->runs.items[k],
                                              .clean = &uf_held_clean_run(w, c->run.input)->result,
                                              .faulty = &w->jobs.items[w->job_of.items[k]].result,
                                              .log = log});
    return json;
}

static bool add_trace(json_t **json, const uf_scan *scan, const silent_run *c, unflip_error *err) {
    const uf_study *study = scan->study;
    const uf_grid_cell *cell = &scan->grid.cells.items[c->cell];
    const uf_job *unprotected = uf_held_clean_run(&scan->worker, c->run.input);
    uf_single_run run = {.scheduler = study->protections.items[cell->protection].scheduler,
                         .graph = study->graph,
                         .mode = study->task->mode,
                         .input = unprotected->input,
                         .extent = unprotected->extent,
                         .faults = &cell->faults,
                         .trial = c->trial,
                         .number = c->run.input};
    const bool ok = uf_add_spread(json, &run, err);
    uf_single_run_close(&run);
    return ok;
}

static json_t *show_run(uf_scan *scan, const silent_run *c, bool traced, unflip_error *err) {
    uf_worker *w = &scan->worker;
    const size_t per_row = scan->study->task->row_inputs;
    const uf_grid_cell *cell = &scan->grid.cells.items[c->cell];
    uf_work_item item = {.cell = c->cell, .trial = c->trial, .row = (uint32_t)(c->run.input / per_row)};
    uf_bytes pieces = {0}, log = {0};
    w->log = uf_cell_is_sparse(cell) ? open_memstream(&log.items, &log.count) : NULL;
    w->logs_every_chunk = true;
    bool ok = (w->log || !uf_cell_is_sparse(cell) || uf_fail_memory(err)) &&
              uf_worker_run(w, &(uf_work_unit){.work = {&item, 1}}, &pieces, err);
    if (w->log && (fclose(w->log) || !log.items))
        ok = ok && uf_fail_memory(err);
    w->log = NULL;
    json_t *json = ok ? run_json(scan, c, log.items) : NULL;
    free(pieces.items);
    free(log.items);
    if (ok && uf_json_checked(json, err) && (!traced || add_trace(&json, scan, c, err)))
        return json;
    json_decref(json);
    return NULL;
}

json_t *uf_show_run(uf_scan *scan, uint32_t cell, uint32_t trial, uint32_t input, unflip_error *err) {
    return show_run(scan, &(silent_run){.cell = cell, .trial = trial, .run.input = input}, true, err);
}

static void rank_cell(search *s) {
    size_t i = s->count;
    for (; i > 0 && is_worse(&s->best, &s->found[i - 1]); i--)
        s->found[i] = s->found[i - 1];
    s->found[i] = s->best;
    s->count = UF_MIN(MOST_SHOWN, s->count + 1);
}

/* Unprotected runs tend to fill the list, so the worst of each protection that is not in it follows. A trace
 * takes several whole runs, so only the first few get one, and the worst of each protection. */
json_t *uf_worst_runs(uf_scan *scan, unflip_error *err) {
    const uf_grid_cell *cells = scan->grid.cells.items;
    search s = {.limit = uf_study_harm_limit(scan->study)};
    silent_run *by_protection = UF_NEW(silent_run, scan->grid.first_struck, err);
    bool ok = by_protection != NULL;
    for (size_t cell = scan->grid.first_struck; ok && cell < scan->grid.cells.count; cell++) {
        silent_run *own = &by_protection[cells[cell].protection];
        s.best = (silent_run){0};
        ok = uf_store_visit(scan->store, cell, 0, cells[cell].trials, look_at, &s, err);
        if (s.best.cell)
            rank_cell(&s);
        if (s.best.cell && (!own->cell || is_worse(&s.best, own)))
            *own = s.best;
    }
    json_t *worst = ok ? uf_json_checked(json_array(), err) : NULL;
    for (size_t i = 0; worst && i < s.count; i++) {
        silent_run *own = &by_protection[cells[s.found[i].cell].protection];
        uf_add_item(&worst, show_run(scan, &s.found[i], i < MOST_TRACED || own->cell, err), err);
        own->cell = 0;
    }
    for (size_t d = 0; worst && d < scan->grid.first_struck; d++)
        if (by_protection[d].cell)
            uf_add_item(&worst, show_run(scan, &by_protection[d], true, err), err);
    free(by_protection);
    return worst;
}
