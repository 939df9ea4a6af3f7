#include "campaign/sampling.h"

#include <string.h>

#include "campaign/sample_estimate.h"

enum { FIRST_ROWS = 8, FIRST_ROWS_AT_TOP = 16, FIRST_ROWS_UNSTRATIFIED = 48, CHOOSING = 0x726F7773 };
static const double MOST_GROWTH = 2.5, LEAST_GROWTH = 1.25;

static void want_first(const uf_scan *scan, const uf_grid_cell *cell, uf_planned_trial *planned) {
    const size_t top = uf_cell_stratum_rows(scan, cell, 1) ? FIRST_ROWS_AT_TOP : FIRST_ROWS_UNSTRATIFIED;
    for (int h = 0; h < UF_STRATA; h++)
        planned->wanted[h] = (uint32_t)UF_MIN(uf_cell_stratum_rows(scan, cell, h), h < 2 ? top : FIRST_ROWS);
}

/* Neyman's allocation, a row at a time: each goes where it takes most off the variance. */
static bool want_more(const uf_scan *scan, const uf_grid_cell *cell, uf_planned_trial *planned,
                      const uf_sample_estimate *estimate, double excess) {
    double rows[UF_STRATA], variance = 0, taken = 0;
    for (int h = 0; h < UF_STRATA; h++) {
        rows[h] = (double)uf_cell_stratum_rows(scan, cell, h);
        taken += planned->wanted[h];
        variance += rows[h] > 0 ? estimate->need[h] * rows[h] * (rows[h] / planned->wanted[h] - 1) : 0;
    }
    const double goal = variance / (excess * excess);
    size_t added = 0;
    for (; (double)added < taken * (MOST_GROWTH - 1) &&
           (variance > goal || (double)added < taken * (LEAST_GROWTH - 1));
         added++) {
        int best = -1;
        double best_gain = -1;
        for (int h = 0; h < UF_STRATA; h++) {
            const double n = planned->wanted[h],
                         gain = n < rows[h] ? estimate->need[h] * rows[h] * rows[h] / (n * (n + 1)) : -1;
            if (gain > best_gain)
                best = h, best_gain = gain;
        }
        if (best < 0)
            break;
        planned->wanted[best]++;
        variance -= best_gain;
    }
    return added > 0;
}

/* The sample is the first rows of each stratum, in the trial's own shuffled order. */
static void choose(const uf_scan *scan, const uf_planned_trial *planned, const uint32_t *shuffled,
                   bool *chosen) {
    uint32_t taken[UF_STRATA] = {0};
    for (size_t i = 0; i < scan->study->task->rows; i++) {
        const int stratum = planned->marks[shuffled[i]] & ~UF_TO_RUN;
        chosen[shuffled[i]] = taken[stratum]++ < planned->wanted[stratum];
    }
}

static bool plan_trial(uf_scan *scan, uf_planned_trial *planned, uint32_t *shuffled, bool *stored,
                       bool *chosen, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const uf_grid_cell *cell = &scan->grid.cells.items[planned->cell];
    if (!uf_scan_read_trial(scan, planned->cell, planned->trial, err))
        return false;
    memcpy(stored, scan->trial.present, task->rows);
    uf_shuffle(shuffled, task->rows,
               uf_random_at(cell->faults.model.seed, CHOOSING, planned->trial, cell->faults.key, 0));
    if (planned->wanted[0]) {
        uf_sample_estimate estimate = {0};
        choose(scan, planned, shuffled, scan->trial.present); /* a resumed store may hold later rounds too */
        for (size_t row = 0; row < task->rows; row++)
            if (!scan->trial.present[row])
                memcpy(scan->trial.observations + row * task->observed,
                       scan->clean.observations + row * task->observed, task->observed * sizeof(float));
        if (memchr(scan->trial.present, false, task->rows) &&
            !uf_estimate_from_sample(scan, cell, &estimate, err))
            return false;
        const double excess = estimate.half_width / uf_target_width(scan, estimate.score);
        planned->settled = excess <= 1 || !want_more(scan, cell, planned, &estimate, excess);
        if (planned->settled) {
            scan->progress[planned->cell].rows_left = 0;
            return true;
        }
    } else {
        want_first(scan, cell, planned);
        memset(scan->trial.present, false, task->rows);
    }
    choose(scan, planned, shuffled, chosen);
    for (size_t row = 0; row < task->rows; row++)
        if (chosen[row] && !scan->trial.present[row] && (!stored[row] || scan->worker.log)) {
            planned->marks[row] |= UF_TO_RUN;
            scan->runs_planned += task->row_inputs;
        }
    return true;
}

bool uf_plan_samples(uf_scan *scan, bool *more, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    uint32_t *shuffled = UF_NEW(uint32_t, rows, err);
    bool *flags = shuffled ? UF_NEW(bool, 2 * rows, err) : NULL, ok = flags != NULL;
    *more = false;
    for (size_t i = 0; ok && i < scan->planned.count; i++) {
        uf_planned_trial *planned = &scan->planned.items[i];
        for (size_t row = 0; row < rows; row++)
            planned->marks[row] &= (uint8_t)~UF_TO_RUN;
        ok = planned->settled ||
             (uf_report_progress(&scan->study->options->progress, "planning", i, scan->planned.count, err) &&
              plan_trial(scan, planned, shuffled, flags, flags + rows, err));
        *more |= !planned->settled;
    }
    free(shuffled);
    free(flags);
    return ok;
}
