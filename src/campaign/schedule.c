#include "campaign/schedule.h"

#include <string.h>

#include "campaign/cell_score.h"
#include "campaign/fault_sizes.h"
#include "campaign/round.h"
#include "campaign/sampling.h"

enum { MOST_MARKS = 16 << 20, MOST_PLANNED_TRIALS = 1 << 16 };
enum { FIRST_WEIGHT_TRIALS = 32, FIRST_ACTIVATION_ROWS = 64 }; /* before a margin is first checked */

static bool mark_missing(uf_scan *scan, uf_planned_trial *planned, unflip_error *err) {
    const uf_task *task = scan->study->task;
    if (!uf_scan_read_trial(scan, planned->cell, planned->trial, err))
        return false;
    for (size_t row = 0; row < task->rows; row++) {
        /* A log must hold every fault, so nothing is taken as done. */
        const bool counts = uf_row_counts(scan, row), done = scan->trial.present[row] && !scan->worker.log;
        planned->marks[row] = counts && !done ? UF_TO_RUN : 0;
        scan->runs_done += counts && done ? task->row_inputs : 0;
        scan->progress[planned->cell].rows_left -= counts && done;
    }
    return true;
}

static bool run_exact_trials(uf_scan *scan, const char *what, unflip_error *err) {
    for (size_t i = 0; i < scan->planned.count; i++)
        if (scan->planned.items[i].settled && !mark_missing(scan, &scan->planned.items[i], err))
            return false;
    return uf_run_round(scan, what, err) && uf_scan_read_clean(scan, err);
}

static bool run_planned(uf_scan *scan, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    if (!UF_RESERVE(&scan->marks, scan->planned.count * rows, err))
        return false;
    bool sampled = false;
    for (size_t i = 0; i < scan->planned.count; i++) {
        uf_planned_trial *planned = &scan->planned.items[i];
        planned->marks = memset(scan->marks.items + i * rows, 0, rows);
        planned->settled = !uf_cell_samples_rows(&scan->grid.cells.items[planned->cell]);
        sampled |= !planned->settled;
    }
    /* The first samples share the clean runs of the exact trials, unless draws need those runs' steps first.
     */
    const bool together = sampled && scan->study->task->mode <= UNFLIP_CLASSIFY;
    if ((together && !(uf_rank_rows_by_fault_size(scan, err) && uf_plan_samples(scan, &sampled, err))) ||
        !run_exact_trials(scan, together ? "runs, round 1" : "runs", err) ||
        (sampled && !together && !uf_rank_rows_by_fault_size(scan, err)))
        return false;
    for (int round = 1 + together; sampled; round++) {
        char what[32];
        snprintf(what, sizeof what, "runs, round %d", round);
        if (!uf_plan_samples(scan, &sampled, err) || !uf_run_round(scan, what, err))
            return false;
    }
    scan->planned.count = 0;
    return true;
}

/* Runs trials [done[c], wanted[c]) of each cell c. */
static bool run_trials(uf_scan *scan, const size_t *done, const size_t *wanted, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t most = UF_MAX(scan->grid.first_struck, UF_MIN(MOST_PLANNED_TRIALS, MOST_MARKS / task->rows));
    const size_t inputs = uf_counted_rows(scan) * task->row_inputs;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        scan->runs_planned +=
            uf_cell_samples_rows(&scan->grid.cells.items[c]) ? 0 : (wanted[c] - done[c]) * inputs;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        for (size_t trial = done[c]; trial < wanted[c]; trial++)
            if (!UF_PUSH(&scan->planned, ((uf_planned_trial){.cell = (uint32_t)c, .trial = (uint32_t)trial}),
                         err) ||
                (scan->planned.count == most && !run_planned(scan, err)))
                return false;
    return !scan->planned.count || run_planned(scan, err);
}

static size_t first_trials(const uf_scan *scan, const uf_grid_cell *cell) {
    if (cell->sampling != UF_SAMPLE_TRIALS)
        return cell->trials;
    return UF_MIN(cell->trials, uf_cell_strikes_weights(cell)
                                    ? FIRST_WEIGHT_TRIALS
                                    : UF_CEIL_DIV(FIRST_ACTIVATION_ROWS, scan->study->task->rows));
}

/* Sets how many trials the cell should have after the next pass, or stops it if it has met the margin. */
static bool want_trials(uf_scan *scan, size_t number, size_t done, size_t *wanted, unflip_error *err) {
    uf_grid_cell *cell = &scan->grid.cells.items[number];
    uf_cell_score score;
    if (!uf_score_cell(scan, number, done, NULL, &score, err))
        return false;
    const double excess = uf_interval_reach(score.interval, score.mean) / uf_target_width(scan, score.mean);
    if (excess > 1) {
        *wanted = UF_MIN(cell->trials, (size_t)ceil((double)done * fmin(4, fmax(1.2, excess))));
        return true;
    }
    cell->trials = done;
    cell->stopped_early = true;
    scan->progress[number].rows_left = 0;
    return true;
}

bool uf_scan_run(uf_scan *scan, unflip_error *err) {
    const size_t cells = scan->grid.cells.count, rows = uf_counted_rows(scan);
    size_t *done = UF_NEW(size_t, 2 * cells, err), *wanted = done + cells;
    bool ok = done && (scan->store || (scan->store = uf_store_open(NULL, json_true(), err)));
    for (size_t c = 0; ok && c < cells; c++) {
        wanted[c] = first_trials(scan, &scan->grid.cells.items[c]);
        scan->progress[c].rows_left = scan->grid.cells.items[c].trials * rows;
    }
    for (bool more = true; ok && more;) {
        ok = run_trials(scan, done, wanted, err);
        more = false;
        for (size_t c = 0; ok && c < cells; c++) {
            done[c] = wanted[c];
            ok =
                done[c] == scan->grid.cells.items[c].trials || want_trials(scan, c, done[c], &wanted[c], err);
            more |= wanted[c] > done[c];
        }
    }
    free(done);
    return ok;
}
