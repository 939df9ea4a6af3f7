/* Grows each series' stratified sample until its interval is narrow enough. Every decision follows from the
 * runs of the rounds before, so a resumed scan makes the same ones. */
#include <math.h>
#include <string.h>

#include "campaign/scan.h"

enum { FIRST_ROWS = 8, FIRST_ROWS_AT_TOP = 16, FIRST_ROWS_UNSTRATIFIED = 48, CHOOSING = 0x726F7773 };
static const double MOST_GROWTH = 2.5, LEAST_GROWTH = 1.25;

static void want_first(const uf_scan *scan, const uf_cell *cell, uf_series *series) {
    const size_t top = uf_cell_stratum_rows(scan, cell, 1) ? FIRST_ROWS_AT_TOP : FIRST_ROWS_UNSTRATIFIED;
    for (int h = 0; h < UF_STRATA; h++)
        series->wanted[h] = (uint32_t)UF_MIN(uf_cell_stratum_rows(scan, cell, h), h < 2 ? top : FIRST_ROWS);
}

/* Neyman's allocation, a row at a time: each goes where it takes most off the variance. */
static bool want_more(const uf_scan *scan, const uf_cell *cell, uf_series *series,
                      const uf_estimate *estimate, double excess) {
    double rows[UF_STRATA], variance = 0, taken = 0;
    for (int h = 0; h < UF_STRATA; h++) {
        rows[h] = (double)uf_cell_stratum_rows(scan, cell, h);
        taken += series->wanted[h];
        variance += rows[h] > 0 ? estimate->need[h] * rows[h] * (rows[h] / series->wanted[h] - 1) : 0;
    }
    const double goal = variance / (excess * excess);
    size_t added = 0;
    for (; (double)added < taken * (MOST_GROWTH - 1) &&
           (variance > goal || (double)added < taken * (LEAST_GROWTH - 1));
         added++) {
        int best = -1;
        double best_gain = -1;
        for (int h = 0; h < UF_STRATA; h++) {
            const double n = series->wanted[h],
                         gain = n < rows[h] ? estimate->need[h] * rows[h] * rows[h] / (n * (n + 1)) : -1;
            if (gain > best_gain)
                best = h, best_gain = gain;
        }
        if (best < 0)
            break;
        series->wanted[best]++;
        variance -= best_gain;
    }
    return added > 0;
}

/* Calls the first rows of each stratum, in the series' own order, its sample. */
static void choose(const uf_scan *scan, const uf_series *series, const uint32_t *shuffled, bool *chosen) {
    uint32_t taken[UF_STRATA] = {0};
    for (size_t i = 0; i < scan->study->task->rows; i++) {
        const int stratum = series->marks[shuffled[i]] & ~UF_TO_RUN;
        chosen[shuffled[i]] = taken[stratum]++ < series->wanted[stratum];
    }
}

static bool plan_series(uf_scan *scan, uf_series *series, uint32_t *shuffled, bool *stored, bool *chosen,
                        unflip_error *err) {
    const uf_task *task = scan->study->task;
    const uf_cell *cell = &scan->grid.cells.items[series->cell];
    if (!uf_sample_read(scan, series->cell, series->trial, &scan->sample, err))
        return false;
    memcpy(stored, scan->sample.present, task->rows);
    uf_shuffle(shuffled, task->rows,
               uf_random_at(cell->faults.model.seed, CHOOSING, series->trial, cell->faults.key, 0));
    if (series->wanted[0]) {
        uf_estimate estimate;
        choose(scan, series, shuffled, scan->sample.present); /* a resumed store may hold later rounds too */
        for (size_t row = 0; row < task->rows; row++)
            if (!scan->sample.present[row])
                memcpy(scan->sample.observations + row * task->observed,
                       scan->clean.observations + row * task->observed, task->observed * sizeof(float));
        if (!uf_estimate_series(scan, cell, true, &estimate, err))
            return false;
        const double excess = estimate.half_width / uf_target_width(scan, estimate.score);
        if ((series->settled = excess <= 1 || !want_more(scan, cell, series, &estimate, excess)))
            return true;
    } else {
        want_first(scan, cell, series);
        memset(scan->sample.present, false, task->rows);
    }
    choose(scan, series, shuffled, chosen);
    for (size_t row = 0; row < task->rows; row++)
        if (chosen[row] && !scan->sample.present[row] && (!stored[row] || scan->worker.log)) {
            series->marks[row] |= UF_TO_RUN;
            scan->runs_planned += task->row_inputs;
        }
    return true;
}

bool uf_plan_samples(uf_scan *scan, bool *more, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    uint32_t *shuffled = UF_NEW(uint32_t, rows, err);
    bool *flags = shuffled ? UF_NEW(bool, 2 * rows, err) : NULL, ok = flags != NULL;
    *more = false;
    for (size_t i = 0; ok && i < scan->series.count; i++) {
        uf_series *series = &scan->series.items[i];
        for (size_t row = 0; row < rows; row++)
            series->marks[row] &= (uint8_t)~UF_TO_RUN;
        ok = series->settled ||
             (uf_report(&scan->study->options->progress, "planning", i, scan->series.count, err) &&
              plan_series(scan, series, shuffled, flags, flags + rows, err));
        *more |= !series->settled;
    }
    free(shuffled);
    free(flags);
    return ok;
}
