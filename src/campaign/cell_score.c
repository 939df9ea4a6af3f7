#include "campaign/cell_score.h"

#include <string.h>

#include "campaign/probes.h"
#include "campaign/sampling.h"

/* Where the spread between trials has fewer degrees of freedom, it is measured within them. */
enum { WANTED_DEGREES = 19 };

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

static uf_cell_score score_of_estimate(const uf_scan *scan, const uf_sample_estimate *estimate) {
    const uf_interval range = uf_range_of(scan->study->task);
    const double mean = uf_within(estimate->score, range);
    return (uf_cell_score){
        .mean = mean, .sd = NAN, .interval = uf_interval_around(mean, estimate->half_width, range)};
}

/* scan->trial is the last, and was cut short to an even sample of `rows`. It counts for that share of a
 * trial. A pass rate's interval counts its runs. Any other keeps the width that the whole trials give, if
 * there are any. */
static bool add_short_trial(uf_scan *scan, size_t rows, uf_score_evidence *evidence, uf_cell_score *score,
                            unflip_error *err) {
    const double share = (double)rows / (double)evidence->rows, whole = (double)evidence->trials.count;
    const uf_sample_design design = {
        .waves = 1, .waves_run = 1, .rows = {{(double)evidence->rows}}, .rates = {{share}}};
    uf_sample_estimate estimate = {0};
    for (size_t row = 0; evidence->pass_rate && row < evidence->rows; row++)
        scan->weights[row] = scan->trial.present[row];
    if (evidence->pass_rate
            ? !uf_task_score(scan->study->task, scan->trial.observations, scan->weights, &estimate.score, err)
            : !uf_estimate_from_sample(scan, &design, true, &estimate, err))
        return false;
    if (!evidence->trials.count && !evidence->pass_rate)
        *score = score_of_estimate(scan, &estimate);
    evidence->trials.mean += (estimate.score - evidence->trials.mean) * share / (whole + share);
    evidence->all_rows = evidence->trials.count * evidence->rows + rows;
    return true;
}

static bool visit_trials(uf_scan *scan, size_t number, size_t first, size_t end,
                         const uf_trial_visitor *visitor, unflip_error *err) {
    for (size_t trial = first; trial < end; trial++) {
        if (!uf_scan_read_trial(scan, number, trial, err))
            return false;
        if (visitor)
            visitor->visit(visitor->context, scan);
    }
    return true;
}

static bool score_trials(uf_scan *scan, size_t number, size_t trials, const uf_trial_visitor *visitor,
                         uf_cell_score *score, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const uf_grid_cell *cell = &scan->grid.cells.items[number];
    const size_t last_rows = scan->progress[number].last_trial_rows, whole = trials - (last_rows > 0);
    uf_score_evidence evidence = {.range = uf_range_of(task),
                                  .shared_fault = uf_cell_strikes_weights(cell),
                                  .rows = uf_counted_rows(scan),
                                  .pass_rate = task->pass_rate,
                                  .row_worth = row_worth(scan)};
    const bool grouped = uf_cell_is_drawn(cell) && !evidence.shared_fault && !evidence.pass_rate && whole &&
                         whole <= WANTED_DEGREES;
    const size_t groups = grouped ? UF_MIN(evidence.rows, 1 + UF_CEIL_DIV(WANTED_DEGREES, whole)) : 1;
    for (size_t trial = 0; trial < trials; trial++)
        if (!visit_trials(scan, number, trial, trial + 1, visitor, err) ||
            !(trial < whole ? add_trial(scan, groups, whole, &evidence, err)
                            : add_short_trial(scan, last_rows, &evidence, score, err)))
            return false;
    evidence.trials.mean = uf_within(evidence.trials.mean, evidence.range);
    if (whole || evidence.pass_rate)
        *score = (uf_cell_score){.mean = evidence.trials.mean,
                                 .sd = uf_moments_sd(&evidence.trials),
                                 .interval =
                                     uf_cell_is_drawn(cell) ? uf_score_interval(&evidence) : UF_NO_INTERVAL};
    return true;
}

bool uf_score_cell(uf_scan *scan, size_t number, size_t trials, const uf_trial_visitor *visitor,
                   uf_cell_score *score, unflip_error *err) {
    const uf_cell_progress *progress = &scan->progress[number];
    double reach;
    if (progress->probes)
        return visit_trials(scan, number, 0, trials, visitor, err) &&
               uf_score_looks(scan, number, score, &reach, err);
    if (!uf_left_rows_out(progress->sample))
        return score_trials(scan, number, trials, visitor, score, err);
    *score = score_of_estimate(scan, &progress->sample->estimate);
    return visit_trials(scan, number, 0, 1, visitor, err);
}
