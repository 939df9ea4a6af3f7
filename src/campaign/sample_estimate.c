#include "campaign/sample_estimate.h"

#include <string.h>

#include "stats/distributions.h"

enum {

    STRATUM_GROUPS = 4,
    REPLICATES = 24,
    DEGREES = 10 /* a stratum of 8 rows may hold most of the variance */,
    SIGNS = 0x7369676E
};
static const double NUDGE = 0.5; /* of a replicate's weights */
/* Times Student's t this is the 3.7 events that a 95% interval allows for where none was seen. */
static const double UNSEEN_IN_TOP_STRATUM = 1.66;
static const double SLIGHT_DISTANCE = 1e-4; /* an embedding that moves less has no effect worth a weight */

/* What the loss of one row costs, in points, as a root mean square. In retrieval few rows matter. A pair
 * moves among the others, which costs about twice what a wrong class does. */
static double row_worth(const uf_scan *scan) {
    const uf_task *task = scan->study->task;
    return (task->lower_is_better ? scan->clean_score : 100) * (double)task->row_inputs /
           sqrt((double)task->rows * (double)task->scored_units);
}

static bool score_of(const uf_scan *scan, const float *observations, const double *weights, double *score,
                     unflip_error *err) {
    return uf_task_score(scan->study->task, observations, weights, score, err);
}

/* From 0 to 1: about how much of a row's worth this run may have cost. */
static double risk_of(const uf_scan *scan, size_t input) {
    const uf_task *task = scan->study->task;
    const uf_run *run = &scan->trial.runs[input];
    if (run->flags & (UF_RUN_BAD | UF_RUN_NOT_FINITE))
        return 1;
    if (task->pass_rate && uf_study_harm_limit(scan->study) > 0)
        return fmin(1, run->distance / uf_study_harm_limit(scan->study));
    if (task->mode == UNFLIP_EMBED)
        return fmin(1, sqrt(2.0 * run->distance));
    const double margin = scan->clean.runs[input].margin, moved = fabs(run->margin - margin);
    return fmin(1, run->distance + (moved > 0 ? moved / (moved + margin) : 0));
}

static double row_risk(const uf_scan *scan, size_t row) {
    const size_t per_row = scan->study->task->row_inputs;
    return fmax(risk_of(scan, row * per_row), risk_of(scan, (row + 1) * per_row - 1));
}

/* Looks at the results as well as the observations, since a row that was wrong already can be harmed too. */
static bool row_changed(const uf_scan *scan, size_t row) {
    const uf_task *task = scan->study->task;
    const uf_run *first = scan->trial.runs + row * task->row_inputs, *last = first + task->row_inputs - 1;
    const size_t at = row * task->observed;
    if ((first->flags | last->flags) & UF_RUN_BAD ||
        fmaxf(first->distance, last->distance) >= SLIGHT_DISTANCE)
        return true;
    return task->row_inputs == 1 && memcmp(scan->trial.observations + at, scan->clean.observations + at,
                                           task->observed * sizeof(float)) != 0;
}

static int stratum_of(const uf_scan *scan, size_t row) {
    return scan->trial.runs[row * scan->study->task->row_inputs].stratum;
}

void uf_sample_weights(const uf_scan *scan, const uf_grid_cell *cell, double stands_for[UF_STRATA]) {
    size_t taken[UF_STRATA] = {0};
    for (size_t row = 0; uf_cell_samples_rows(cell) && row < scan->study->task->rows; row++)
        if (scan->trial.present[row])
            taken[stratum_of(scan, row)]++;
    uf_stratum_weights(scan->study->task->rows, uf_cell_ranks_rows(cell), taken, stands_for);
}

typedef struct {
    double faulty, clean;
} score_pair;

/* A sampled row that changed is weighted by its stratum. The weight that is left goes to all the other
 * rows, sampled or not, so that a rare change is ranked against the whole data set. The same weights then
 * score the faulty and the clean observations. `signs` nudges the weights, for a replicate. */
static bool weighted_scores(uf_scan *scan, const double *stands_for, uf_random *signs, score_pair *scores,
                            unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    double nudged[UF_STRATA] = {0}, taken[UF_STRATA] = {0}, changed_weight = 0, changed_rows = 0;
    for (size_t row = 0; row < rows; row++) {
        if (!scan->trial.present[row])
            continue;
        const int h = stratum_of(scan, row);
        scan->weights[row] =
            1 + (signs ? NUDGE * sqrt(1 - 1 / stands_for[h]) * (uf_random_bits(signs) & 1 ? 1 : -1) : 0);
        nudged[h] += scan->weights[row];
        taken[h]++;
    }
    for (size_t row = 0; row < rows; row++) {
        const bool changed = scan->trial.present[row] && row_changed(scan, row);
        const int h = changed ? stratum_of(scan, row) : 0;
        scan->weights[row] = changed ? scan->weights[row] * stands_for[h] * taken[h] / nudged[h] : 0;
        changed_weight += scan->weights[row];
        changed_rows += changed;
    }
    const double rest = fmax(0, (double)rows - changed_weight) / fmax(1, (double)rows - changed_rows);
    for (size_t row = 0; row < rows; row++)
        scan->weights[row] = scan->weights[row] > 0 ? scan->weights[row] : rest;
    *scores = (score_pair){scan->clean_score, scan->clean_score};
    return changed_rows == 0 ||
           (score_of(scan, scan->trial.observations, scan->weights, &scores->faulty, err) &&
            score_of(scan, scan->clean.observations, scan->weights, &scores->clean, err));
}

/* A sample that met no harm has no spread, and yet may have missed some. So each stratum is charged with one
 * row that it did not see, as bad as the worst seen among faults of its own size, the next larger or smaller,
 * and no better than a floor that halves with each stratum. */
static double unseen_variance(const uf_scan *scan, const double *stands_for, uf_sample_estimate *estimate) {
    const size_t rows = scan->study->task->rows;
    double worst[UF_STRATA + 1] = {0}, squares[UF_STRATA] = {0}, taken[UF_STRATA] = {0}, variance = 0;
    for (size_t row = 0; row < rows; row++)
        if (scan->trial.present[row]) {
            const int h = stratum_of(scan, row);
            const double risk = row_risk(scan, row);
            worst[h] = fmax(worst[h], risk), squares[h] += risk * risk, taken[h]++;
        }
    for (int h = UF_STRATA; h-- > 0;)
        worst[h] = fmax(worst[h], worst[h + 1]);
    for (int h = 0; h < UF_STRATA; h++) {
        const double risk = h ? fmax(worst[h - 1], fmin(1, ldexp(4, -h))) : 1,
                     effect = (h ? risk : UNSEEN_IN_TOP_STRATUM) * row_worth(scan);
        /* However few rows of the top stratum are left, one of them may be lost outright. */
        const double unrun = h == 0 && stands_for[h] > 1 ? stands_for[h] : stands_for[h] - 1;
        variance += effect * effect * stands_for[h] * unrun;
        estimate->need[h] = (squares[h] + risk * risk) / (taken[h] + 1);
    }
    return variance;
}

/* The clean score serves as a control variate: the estimate is faulty + b (exact clean - sampled clean). The
 * replicates give the slope b, which is 1 where faults are slight and 0 where they wreck every row. */
static bool estimate_weighted(uf_scan *scan, const uf_grid_cell *cell, uf_sample_estimate *estimate,
                              unflip_error *err) {
    double stands_for[UF_STRATA], faulty_squares = 0, clean_squares = 0, products = 0;
    score_pair sample, replicate;
    uf_sample_weights(scan, cell, stands_for);
    if (!weighted_scores(scan, stands_for, NULL, &sample, err))
        return false;
    uf_random signs = uf_random_at(0, SIGNS, 0, 0, 0);
    for (int i = 0; sample.faulty != sample.clean && i < REPLICATES; i++) {
        if (!weighted_scores(scan, stands_for, &signs, &replicate, err))
            return false;
        const double faulty = replicate.faulty - sample.faulty, clean = replicate.clean - sample.clean;
        faulty_squares += faulty * faulty, clean_squares += clean * clean, products += faulty * clean;
    }
    const double slope = clean_squares > 0 ? fmax(0, fmin(1, products / clean_squares)) : 1;
    const double squares = fmax(0, faulty_squares - 2 * slope * products + slope * slope * clean_squares);
    estimate->score = sample.faulty + slope * (scan->clean_score - sample.clean);
    estimate->half_width = uf_student_95(DEGREES) * sqrt(squares / (REPLICATES - 1) / (NUDGE * NUDGE) +
                                                         unseen_variance(scan, stands_for, estimate));
    return true;
}

/* The drop when only one group of a stratum's sampled rows is struck. */
static bool group_drop(uf_scan *scan, int stratum, size_t group, double *drop, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t size = task->observed * sizeof(float);
    double score;
    memcpy(scan->mixed, scan->clean.observations, task->rows * size);
    for (size_t row = 0, met = 0; row < task->rows; row++)
        if (scan->trial.present[row] && stratum_of(scan, row) == stratum && met++ % STRATUM_GROUPS == group)
            memcpy(scan->mixed + row * task->observed, scan->trial.observations + row * task->observed, size);
    if (!score_of(scan, scan->mixed, NULL, &score, err))
        return false;
    *drop = scan->clean_score - score;
    return true;
}

/* Queries and documents cannot be weighted. The sample's own drop is known exactly, and the rows that were
 * not run are taken to add what their stratum's did. Harm that overlaps does not add up, which widens the
 * interval. */
static bool estimate_ranking(uf_scan *scan, const uf_grid_cell *cell, uf_sample_estimate *estimate,
                             unflip_error *err) {
    double stands_for[UF_STRATA], sampled, unrun = 0, variance = 0;
    uf_sample_weights(scan, cell, stands_for);
    for (int h = 0; h < UF_STRATA; h++) {
        uf_moments drops = {0};
        for (double drop; stands_for[h] > 1 && drops.count < STRATUM_GROUPS; uf_moments_add(&drops, drop))
            if (!group_drop(scan, h, drops.count, &drop, err))
                return false;
        unrun += (stands_for[h] - 1) * STRATUM_GROUPS * drops.mean;
        variance +=
            stands_for[h] * (stands_for[h] - 1) * drops.squares * STRATUM_GROUPS / (STRATUM_GROUPS - 1);
    }
    if (!score_of(scan, scan->trial.observations, NULL, &sampled, err))
        return false;
    estimate->score = sampled - unrun;
    estimate->half_width =
        uf_student_95(DEGREES) * sqrt(variance + unseen_variance(scan, stands_for, estimate)) +
        fabs(unrun * (scan->clean_score - estimate->score)) / fmax(1, scan->clean_score);
    return true;
}

bool uf_estimate_from_sample(uf_scan *scan, const uf_grid_cell *cell, uf_sample_estimate *estimate,
                             unflip_error *err) {
    *estimate = (uf_sample_estimate){0};
    return scan->study->task->queries ? estimate_ranking(scan, cell, estimate, err)
                                      : estimate_weighted(scan, cell, estimate, err);
}
