/* The silent runs that went furthest from the clean ones, at most one a cell, with their faults and outputs.
 */
#include <math.h>
#include <string.h>

#include "campaign/document.h"
#include "campaign/scan.h"

enum { MOST_SHOWN = 10, MOST_FAULTS_SHOWN = 256, VALUES_SHOWN = 6 };

typedef struct {
    uint32_t cell, trial;
    uf_run run;
} culprit;

typedef struct {
    double limit;
    culprit found[MOST_SHOWN + 1], best;
    size_t count;
} search;

/* A plausible wrong answer comes before a NaN, which anyone can see. */
static bool is_worse(const culprit *a, const culprit *b) {
    const uf_run *x = &a->run, *y = &b->run;
    if ((x->flags ^ y->flags) & UF_RUN_NOT_FINITE)
        return y->flags & UF_RUN_NOT_FINITE;
    if (x->distance != y->distance)
        return x->distance > y->distance;
    return a->trial != b->trial ? a->trial < b->trial : x->input < y->input;
}

static bool look_at(void *context, const uf_piece *piece, unflip_error *err) {
    (void)err;
    search *s = context;
    for (size_t i = 0; i < piece->header.runs; i++) {
        const culprit c = {piece->header.cell, piece->header.trial, piece->runs[i]};
        if (uf_outcome_of(&c.run, s->limit) == UF_SILENT && (!s->best.cell || is_worse(&c, &s->best)))
            s->best = c;
    }
    return true;
}

static json_t *output_json(const uf_scan *scan, const unflip_result *result) {
    const unflip_mode mode = scan->study->task->mode;
    if (!result->finite)
        return json_null();
    if (mode == UNFLIP_SCORE)
        return uf_json_number(result->loss / (double)result->tokens);
    if (mode != UNFLIP_EMBED)
        return uf_json_string(mode == UNFLIP_WRITE ? result->text
                                                   : scan->study->model->loaded->labels.items[result->label]);
    json_t *values = json_array();
    for (size_t i = 0; i < UF_MIN(result->width, VALUES_SHOWN); i++)
        uf_json_append(&values, uf_json_number(result->vector[i]));
    return values;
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
static json_t *culprit_json(const uf_scan *scan, const culprit *c, char *log) {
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
    uf_json_set(&json, "outcome", json_string(UF_OUTCOME_NAMES[uf_outcome_of(&w->runs.items[k], w->limit)]));
    uf_json_set(&json, "clean_margin", uf_json_number(chooses ? clean->margin : NAN));
    uf_json_set(&json, "clean", output_json(scan, clean));
    uf_json_set(&json, "faulty", output_json(scan, &w->jobs.items[w->job_of.items[k]].result));
    uf_json_set(&json, "faults", log ? faults_json(log, c->run.input) : json_null());
    return json;
}

json_t *uf_show_run(uf_scan *scan, uint32_t number, uint32_t trial, uint32_t input, unflip_error *err) {
    const culprit *c = &(culprit){number, trial, {input}};
    uf_worker *w = &scan->worker;
    const size_t per_row = scan->study->task->row_inputs;
    const uf_cell *cell = &scan->grid.cells.items[c->cell];
    uf_entry entry = {c->cell, c->trial, (uint32_t)(c->run.input / per_row)};
    uf_bytes pieces = {0}, log = {0};
    w->log = uf_cell_is_sparse(cell) ? open_memstream(&log.items, &log.count) : NULL;
    w->logs_every_chunk = true;
    bool ok = (w->log || !uf_cell_is_sparse(cell) || uf_fail_memory(err)) &&
              uf_work(w, &(uf_order){entry.row, entry.row + 1, {&entry, 1}}, &pieces, err);
    if (w->log && (fclose(w->log) || !log.items))
        ok = ok && uf_fail_memory(err);
    w->log = NULL;
    json_t *json = ok ? culprit_json(scan, c, log.items) : NULL;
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

static bool add_run(json_t **worst, uf_scan *scan, const culprit *c, unflip_error *err) {
    return uf_add_item(worst, uf_show_run(scan, c->cell, c->trial, c->run.input, err), err);
}

/* Unprotected runs tend to fill the list, so the worst of each protection that is not in it follows. */
json_t *uf_worst_runs(uf_scan *scan, unflip_error *err) {
    const uf_cell *cells = scan->grid.cells.items;
    search s = {scan->worker.limit};
    culprit *by_defence = UF_NEW(culprit, scan->grid.first_struck, err);
    bool ok = by_defence != NULL;
    for (size_t cell = scan->grid.first_struck; ok && cell < scan->grid.cells.count; cell++) {
        culprit *own = &by_defence[cells[cell].defence];
        s.best = (culprit){0};
        ok = uf_store_visit(scan->store, cell, 0, cells[cell].trials, look_at, &s, err);
        if (s.best.cell)
            rank_cell(&s);
        if (s.best.cell && (!own->cell || is_worse(&s.best, own)))
            *own = s.best;
    }
    json_t *worst = ok ? uf_json_checked(json_array(), err) : NULL;
    for (size_t i = 0; worst && i < s.count; i++) {
        by_defence[cells[s.found[i].cell].defence].cell = 0;
        add_run(&worst, scan, &s.found[i], err);
    }
    for (size_t d = 0; worst && d < scan->grid.first_struck; d++)
        if (by_defence[d].cell)
            add_run(&worst, scan, &by_defence[d], err);
    free(by_defence);
    return worst;
}
