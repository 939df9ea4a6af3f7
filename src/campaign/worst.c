#include "campaign/worst.h"

#include <string.h>

#include "campaign/document.h"
#include "campaign/shown_output.h"

enum { MOST_SHOWN = 10, MOST_FAULTS_SHOWN = 256 };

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

/* The log's lines for this input, as they would stand in a list for it alone. */
static json_t *faults_json(char *log, size_t input) {
    json_t *faults = json_array();
    char *rest = NULL;
    for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        json_t *fault = json_loads(line, 0, NULL), *own = json_object_get(fault, "input");
        json_object_del(fault, "cell");
        json_object_del(fault, "trial");
        if (own && json_integer_value(own) != (json_int_t)input)
            json_decref(fault);
        else
            uf_json_append(&faults, fault);
        if (json_array_size(faults) > MOST_FAULTS_SHOWN) {
            json_decref(faults);
            return json_null();
        }
    }
    return faults;
}

/* Of the row that the worker has just run. */
static json_t *run_json(const uf_scan *scan, const silent_run *c, char *log) {
    const uf_worker *w = &scan->worker;
    const uf_task *task = scan->study->task;
    const size_t k = c->run.input % task->row_inputs;
    const unflip_result *clean = &w->clean.items->items[k].result;
    const bool chooses = task->mode == UNFLIP_WRITE || task->mode == UNFLIP_CLASSIFY;
    json_t *json = json_object();
    uf_json_set(&json, "cell", json_incref(scan->grid.cells.items[c->cell].axes));
    uf_json_set(&json, "trial", uf_json_count(c->trial));
    uf_json_set(&json, "input", uf_json_count(c->run.input));
    uf_json_set(&json, "text", uf_json_string(task->inputs[c->run.input].text));
    uf_json_set(&json, "image", uf_json_string(task->inputs[c->run.input].image_path));
    uf_json_set(&json, "distance", uf_json_number(w->runs.items[k].distance));
    uf_json_set(
        &json, "outcome",
        json_string(UF_OUTCOME_NAMES[uf_outcome_of(&w->runs.items[k], uf_study_harm_limit(w->study))]));
    uf_json_set(&json, "clean_margin", uf_json_number(chooses ? clean->margin : NAN));
    uf_json_set(&json, "clean", uf_output_json(w->study->model, &w->study->judge, clean));
    uf_json_set(&json, "faulty",
                uf_output_json(w->study->model, &w->study->judge, &w->jobs.items[w->job_of.items[k]].result));
    uf_json_set(&json, "faults", log ? faults_json(log, c->run.input) : json_null());
    return json;
}

json_t *uf_show_run(uf_scan *scan, uint32_t number, uint32_t trial, uint32_t input, unflip_error *err) {
    const silent_run *c = &(silent_run){.cell = number, .trial = trial, .run.input = input};
    uf_worker *w = &scan->worker;
    const size_t per_row = scan->study->task->row_inputs;
    const uf_grid_cell *cell = &scan->grid.cells.items[c->cell];
    uf_work_item item = {.cell = c->cell, .trial = c->trial, .row = (uint32_t)(c->run.input / per_row)};
    uf_bytes pieces = {0}, log = {0};
    w->log = uf_cell_is_sparse(cell) ? open_memstream(&log.items, &log.count) : NULL;
    w->logs_every_chunk = true;
    bool ok =
        (w->log || !uf_cell_is_sparse(cell) || uf_fail_memory(err)) &&
        uf_worker_run(w, &(uf_work_unit){.first_row = item.row, .end_row = item.row + 1, .work = {&item, 1}},
                      &pieces, err);
    if (w->log && (fclose(w->log) || !log.items))
        ok = ok && uf_fail_memory(err);
    w->log = NULL;
    json_t *json = ok ? run_json(scan, c, log.items) : NULL;
    free(pieces.items);
    free(log.items);
    return ok ? uf_json_checked(json, err) : NULL;
}

static void rank_cell(search *s) {
    size_t i = s->count;
    for (; i > 0 && is_worse(&s->best, &s->found[i - 1]); i--)
        s->found[i] = s->found[i - 1];
    s->found[i] = s->best;
    s->count = UF_MIN(MOST_SHOWN, s->count + 1);
}

static bool add_run(json_t **worst, uf_scan *scan, const silent_run *c, unflip_error *err) {
    return uf_add_item(worst, uf_show_run(scan, c->cell, c->trial, c->run.input, err), err);
}

/* Unprotected runs tend to fill the list, so the worst of each protection that is not in it follows. */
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
        by_protection[cells[s.found[i].cell].protection].cell = 0;
        add_run(&worst, scan, &s.found[i], err);
    }
    for (size_t d = 0; worst && d < scan->grid.first_struck; d++)
        if (by_protection[d].cell)
            add_run(&worst, scan, &by_protection[d], err);
    free(by_protection);
    return worst;
}
