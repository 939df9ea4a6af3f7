/* Decides which trials of which cells to run, as many at a time as memory allows. */
#include "campaign/scan.h"

#include <math.h>
#include <string.h>

enum { MOST_MARKS = 16 << 20, MOST_SERIES = 1 << 16, FIRST_TRIALS = 32 };

bool uf_scan_samples(const uf_scan *scan, const uf_cell *cell) {
    return uf_study_samples(scan->study) && cell->struck && !uf_cell_strikes_weights(cell) &&
           !cell->faults.list;
}

static bool samples_trials(const uf_scan *scan, const uf_cell *cell) {
    return scan->study->options->margin > 0 && uf_cell_strikes_weights(cell) && !cell->faults.list;
}

bool uf_scan_open(uf_scan *scan, uf_study *study, const uf_fault_options *faults, const size_t *defences,
                  size_t count, unflip_error *err) {
    const uf_task *task = study->task;
    const double tolerance = study->options->tolerance > 0 ? study->options->tolerance : UF_USUAL_TOLERANCE;
    *scan = (uf_scan){study, .worker = {study, &scan->grid, uf_harm_limit(task->mode, tolerance)}};
    return uf_grid_make(&scan->grid, study, faults, defences, count, err) &&
           uf_sample_init(&scan->clean, task, err) && uf_sample_init(&scan->sample, task, err) &&
           (scan->needed = UF_NEW(bool, task->rows, err)) &&
           (scan->weights = UF_NEW(double, task->rows, err)) &&
           (scan->mixed = UF_NEW(float, task->rows * task->observed, err));
}

void uf_scan_close(uf_scan *scan) {
    uf_worker_free(&scan->worker);
    uf_store_close(scan->store);
    uf_grid_free(&scan->grid);
    uf_sample_free(&scan->clean);
    uf_sample_free(&scan->sample);
    free(scan->series.items);
    free(scan->marks.items);
    free(scan->needed);
    free(scan->weights);
    free(scan->mixed);
}

static bool read_clean(uf_scan *scan, unflip_error *err) {
    return uf_sample_read(scan, 0, 0, &scan->clean, err) &&
           uf_task_score(scan->study->task, scan->clean.observations, scan->row_weights, &scan->clean_score,
                         err);
}

static bool mark_missing(uf_scan *scan, uf_series *series, unflip_error *err) {
    const uf_task *task = scan->study->task;
    if (!uf_sample_read(scan, series->cell, series->trial, &scan->sample, err))
        return false;
    for (size_t row = 0; row < task->rows; row++) {
        /* A log must hold every fault, so nothing is taken as done. */
        const bool counts = !scan->row_weights || scan->row_weights[row] > 0,
                   done = scan->sample.present[row] && !scan->worker.log;
        series->marks[row] = counts && !done ? UF_TO_RUN : 0;
        scan->runs_done += counts && done ? task->row_inputs : 0;
    }
    return true;
}

static bool run_exact_series(uf_scan *scan, const char *what, unflip_error *err) {
    for (size_t i = 0; i < scan->series.count; i++)
        if (scan->series.items[i].settled && !mark_missing(scan, &scan->series.items[i], err))
            return false;
    return uf_run_round(scan, what, err) && read_clean(scan, err);
}

static bool run_series(uf_scan *scan, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    if (!UF_RESERVE(&scan->marks, scan->series.count * rows, err))
        return false;
    bool sampled = false;
    for (size_t i = 0; i < scan->series.count; i++) {
        uf_series *series = &scan->series.items[i];
        series->marks = memset(scan->marks.items + i * rows, 0, rows);
        series->settled = !uf_scan_samples(scan, &scan->grid.cells.items[series->cell]);
        sampled |= !series->settled;
    }
    /* The first samples share the clean runs of the exact series, unless draws need those runs' steps first.
     */
    const bool together = sampled && scan->study->task->mode <= UNFLIP_CLASSIFY;
    if ((together && !(uf_stratify(scan, err) && uf_plan_samples(scan, &sampled, err))) ||
        !run_exact_series(scan, together ? "runs, round 1" : "runs", err) ||
        (sampled && !together && !uf_stratify(scan, err)))
        return false;
    for (int round = 1 + together; sampled; round++) {
        char what[32];
        snprintf(what, sizeof what, "runs, round %d", round);
        if (!uf_plan_samples(scan, &sampled, err) || !uf_run_round(scan, what, err))
            return false;
    }
    scan->series.count = 0;
    return true;
}

/* Runs trials [done[c], wanted[c]) of each cell c. */
static bool run_trials(uf_scan *scan, const size_t *done, const size_t *wanted, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t most = UF_MAX(scan->grid.first_struck, UF_MIN(MOST_SERIES, MOST_MARKS / task->rows));
    size_t inputs = 0;
    for (size_t row = 0; row < task->rows; row++)
        inputs += !scan->row_weights || scan->row_weights[row] > 0 ? task->row_inputs : 0;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        scan->runs_planned +=
            uf_scan_samples(scan, &scan->grid.cells.items[c]) ? 0 : (wanted[c] - done[c]) * inputs;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        for (size_t trial = done[c]; trial < wanted[c]; trial++)
            if (!UF_PUSH(&scan->series, ((uf_series){(uint32_t)c, (uint32_t)trial}), err) ||
                (scan->series.count == most && !run_series(scan, err)))
                return false;
    return !scan->series.count || run_series(scan, err);
}

/* One weight flip tends to harm every input or none, so a cell of weights is narrowed by more trials. */
static bool want_trials(uf_scan *scan, size_t number, size_t done, size_t *wanted, unflip_error *err) {
    const uf_cell *cell = &scan->grid.cells.items[number];
    uf_moments scores = {0};
    for (size_t trial = 0; trial < done; trial++) {
        uf_estimate estimate;
        if (!uf_sample_read(scan, number, trial, &scan->sample, err) ||
            !uf_estimate_series(scan, cell, false, &estimate, err))
            return false;
        uf_moments_add(&scores, estimate.score);
    }
    const double excess = uf_trials_half_width(scan, &scores, true) / uf_target_width(scan, scores.mean);
    *wanted =
        excess <= 1 ? done : UF_MIN(cell->trials, (size_t)ceil((double)done * fmin(4, fmax(1.2, excess))));
    return true;
}

bool uf_scan_run(uf_scan *scan, unflip_error *err) {
    const size_t cells = scan->grid.cells.count;
    size_t *done = UF_NEW(size_t, 2 * cells, err), *wanted = done + cells;
    bool ok = done && (scan->store || (scan->store = uf_store_open(NULL, json_true(), err)));
    for (size_t c = 0; ok && c < cells; c++)
        wanted[c] = UF_MIN(scan->grid.cells.items[c].trials,
                           samples_trials(scan, &scan->grid.cells.items[c]) ? FIRST_TRIALS : SIZE_MAX);
    for (bool more = true; ok && more;) {
        ok = run_trials(scan, done, wanted, err);
        more = false;
        for (size_t c = 0; ok && c < cells; c++) {
            uf_cell *cell = &scan->grid.cells.items[c];
            done[c] = wanted[c];
            ok = done[c] == cell->trials || want_trials(scan, c, done[c], &wanted[c], err);
            more |= wanted[c] > done[c];
            if (wanted[c] == done[c])
                cell->trials = done[c];
        }
    }
    free(done);
    return ok;
}
