#include "campaign/trials.h"

#include "campaign/round.h"

enum { MOST_MARKS = 16 << 20, MOST_PLANNED_TRIALS = 1 << 16 };

typedef struct {
    uint32_t cell, trial;
} planned_trial;

typedef struct {
    uf_scan *scan;
    UF_ARRAY(planned_trial) planned;
    UF_ARRAY(bool) missing; /* [planned, rows] */
    uint32_t *rows;
} plan;

static bool is_in_trial(const uf_scan *scan, planned_trial t, size_t row) {
    const size_t last_rows = scan->progress[t.cell].last_trial_rows;
    return uf_row_counts(scan, row) && (!last_rows || t.trial + 1 < scan->grid.cells.items[t.cell].trials ||
                                        scan->position[row] < last_rows);
}

static bool mark_missing(plan *p, size_t entry, unflip_error *err) {
    uf_scan *scan = p->scan;
    const uf_task *task = scan->study->task;
    const planned_trial t = p->planned.items[entry];
    if (!uf_scan_read_trial(scan, t.cell, t.trial, err))
        return false;
    for (size_t row = 0; row < task->rows; row++) {
        /* A log must hold every fault, so nothing is taken as done. */
        const bool counts = is_in_trial(scan, t, row), done = scan->trial.present[row] && !scan->worker.log;
        p->rows[row] |= p->missing.items[entry * task->rows + row] = counts && !done;
        scan->runs_done += counts && done ? task->row_inputs : 0;
        scan->progress[t.cell].rows_left -=
            counts && done && scan->grid.cells.items[t.cell].sampling == UF_RUN_ALL;
    }
    return true;
}

static bool list_rows(void *context, size_t entry, uf_row_list chunk, uf_work_items *items,
                      unflip_error *err) {
    const plan *p = context;
    const planned_trial t = p->planned.items[entry];
    const bool *missing = p->missing.items + entry * p->scan->study->task->rows,
               logged = p->scan->progress[t.cell].was_probed;
    for (const uint32_t *row = chunk.rows; row < chunk.rows + chunk.count; row++)
        if (missing[*row] &&
            !UF_PUSH(items,
                     ((uf_work_item){
                         .cell = t.cell, .trial = t.trial, .row = *row, .logs_weights = !*row && !logged}),
                     err))
            return false;
    return true;
}

static bool run_planned(plan *p, unflip_error *err) {
    const size_t rows = p->scan->study->task->rows;
    bool ok =
        UF_RESERVE(&p->missing, p->planned.count * rows, err) && (p->rows = UF_NEW(uint32_t, rows, err));
    for (size_t entry = 0; ok && entry < p->planned.count; entry++)
        ok = mark_missing(p, entry, err);
    size_t count = 0;
    for (size_t row = 0; ok && row < rows; row++) /* from whether each row is needed, to those that are */
        if (p->rows[row])
            p->rows[count++] = (uint32_t)row;
    const uf_round round = {.what = "runs",
                            .rows = {p->rows, count},
                            .entries = p->planned.count,
                            .list = list_rows,
                            .context = p};
    ok = ok && uf_run_round(p->scan, &round, err);
    free(p->rows);
    p->rows = NULL, p->planned.count = 0;
    return ok;
}

bool uf_run_trials(uf_scan *scan, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t most = UF_MAX(scan->grid.first_struck, UF_MIN(MOST_PLANNED_TRIALS, MOST_MARKS / task->rows));
    const size_t rows = uf_counted_rows(scan);
    scan->runs_planned = scan->runs_done;
    for (size_t c = 0; c < scan->grid.cells.count; c++) {
        const uf_cell_progress *cell = &scan->progress[c];
        const size_t trials = cell->trials_wanted - cell->trials_run;
        scan->runs_planned +=
            (trials * rows - (trials && cell->last_trial_rows ? rows - cell->last_trial_rows : 0)) *
            task->row_inputs;
    }
    plan p = {.scan = scan};
    bool ok = true;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        for (uf_cell_progress *cell = &scan->progress[c]; ok && cell->trials_run < cell->trials_wanted;
             cell->trials_run++)
            ok = UF_PUSH(&p.planned, ((planned_trial){(uint32_t)c, (uint32_t)cell->trials_run}), err) &&
                 (p.planned.count < most || run_planned(&p, err));
    ok = ok && (!p.planned.count || run_planned(&p, err));
    free(p.planned.items);
    free(p.missing.items);
    return ok;
}
