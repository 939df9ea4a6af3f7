#include "campaign/cell_score.h"

#include <string.h>

#include "campaign/sample_estimate.h"

/* Where the spread between trials has fewer degrees of freedom, it is measured within them. */
enum { WANTED_DEGREES = 19 };

static uf_interval range_of(const uf_task *task) {
    return (uf_interval){task->least, task->most};
}

/* A ranking's score is a mean over its queries alone. A pair that falls from near the top of n ranks to the
 * bottom takes about 4/n from a rank correlation. */
static double row_worth(const uf_scan *scan) {
    const uf_task *task = scan->study->task;
    if (task->scored_units < task->rows)
        return 100 / (double)task->scored_units;
    return task->row_inputs == 2 ? 400 / (double)uf_counted_rows(scan) : 0;
}

/* Deals the rows of scan->trial into groups. Taking one group's faults away gives that group's effect on the
 * score, and the effects are independent, so their spread gives the score's variance. */
static bool variance_within_trial(uf_scan *scan, size_t groups, double *variance, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t size = task->observed * sizeof(float);
    uf_moments effects = {0};
    for (size_t group = 0; group < groups; group++) {
        double score;
        memcpy(scan->mixed, scan->trial.observations, task->rows * size);
        for (size_t row = 0, dealt = 0; row < task->rows; row++)
            if (uf_row_counts(scan, row) && dealt++ % groups == group)
                memcpy(scan->mixed + row * task->observed, scan->clean.observations + row * task->observed,
                       size);
        if (!uf_task_score(task, scan->mixed, scan->row_weights, &score, err))
            return false;
        uf_moments_add(&effects, score);
    }
    *variance = effects.squares * (double)groups / (double)(groups - 1);
    return true;
}

static bool add_trial(uf_scan *scan, size_t groups, size_t trials, uf_score_evidence *evidence,
                      unflip_error *err) {
    double score, variance = 0;
    if (!uf_task_score(scan->study->task, scan->trial.observations, scan->row_weights, &score, err) ||
        (groups > 1 && !variance_within_trial(scan, groups, &variance, err)))
        return false;
    uf_moments_add(&evidence->trials, score);
    evidence->variance += variance / (double)trials / (double)trials;
    evidence->degrees += groups - 1;
    return true;
}

static double clamped(double score, uf_interval range) {
    return fmax(range.low, fmin(range.high, score));
}

static bool score_sample(uf_scan *scan, const uf_grid_cell *cell, uf_cell_score *score, unflip_error *err) {
    const uf_interval range = range_of(scan->study->task);
    uf_sample_estimate estimate;
    if (!uf_estimate_from_sample(scan, cell, &estimate, err))
        return false;
    const double mean = clamped(estimate.score, range);
    *score = (uf_cell_score){.mean = mean,
                             .sd = NAN,
                             .interval = uf_interval_around(mean, estimate.half_width, range),
                             .from_sample = true};
    return true;
}

bool uf_score_cell(uf_scan *scan, size_t number, size_t trials, const uf_trial_visitor *visitor,
                   uf_cell_score *score, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const uf_grid_cell *cell = &scan->grid.cells.items[number];
    uf_score_evidence evidence = {.range = range_of(task),
                                  .shared_fault = uf_cell_strikes_weights(cell),
                                  .rows = uf_counted_rows(scan),
                                  .pass_rate = task->pass_rate,
                                  .row_worth = row_worth(scan)};
    const bool grouped =
        uf_cell_is_drawn(cell) && !evidence.shared_fault && !evidence.pass_rate && trials <= WANTED_DEGREES;
    const size_t groups = grouped ? UF_MIN(evidence.rows, 1 + UF_CEIL_DIV(WANTED_DEGREES, trials)) : 1;
    for (size_t trial = 0; trial < trials; trial++) {
        if (!uf_scan_read_trial(scan, number, trial, err))
            return false;
        if (visitor)
            visitor->visit(visitor->context, scan, cell);
        if (uf_cell_samples_rows(cell) && scan->trial.totals.rows < task->rows)
            return score_sample(scan, cell, score, err);
        if (!add_trial(scan, groups, trials, &evidence, err))
            return false;
    }
    evidence.trials.mean = clamped(evidence.trials.mean, evidence.range);
    *score =
        (uf_cell_score){.mean = evidence.trials.mean,
                        .sd = uf_moments_sd(&evidence.trials),
                        .interval = uf_cell_is_drawn(cell) ? uf_score_interval(&evidence) : UF_NO_INTERVAL};
    return true;
}
