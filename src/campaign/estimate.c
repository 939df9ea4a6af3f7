/* A series' score and its 95% interval. docs/campaigns.md explains the estimators. */
#include <math.h>
#include <string.h>

#include "campaign/scan.h"

enum {
    GROUPS = 20,
    STRATUM_GROUPS = 4,
    REPLICATES = 24,
    DEGREES = 10 /* a stratum of 8 rows may hold most of the variance */,
    SIGNS = 0x7369676E
};
static const double NUDGE = 0.5;            /* of a replicate's weights */
static const double UNSEEN = 1.5;           /* rows: with nothing seen, the interval spans three */
static const double SLIGHT_DISTANCE = 1e-4; /* an embedding that moves less has no effect worth a weight */

double uf_target_width(const uf_scan *scan, double score) {
    return fmax(scan->study->options->margin, fabs(scan->clean_score - score) / 10);
}

/* What the loss of one row costs, in points. In retrieval few rows matter, and this is the root mean square.
 */
static double row_worth(const uf_scan *scan) {
    const uf_task *task = scan->study->task;
    return (task->lower_is_better ? scan->clean_score : 100) /
           sqrt((double)task->rows * (double)(task->queries ? task->queries : task->rows));
}

double uf_trials_half_width(const uf_scan *scan, const uf_moments *scores, bool sampled) {
    const double trials = (double)scores->count, unseen = sampled ? UNSEEN * scan->clean_score : 0;
    return scores->count < 2 ? NAN
                             : uf_student_95(scores->count - 1) *
                                   sqrt((scores->squares + unseen * unseen) / (trials - 1) / trials);
}

static bool score_of(const uf_scan *scan, const float *observations, const double *weights, double *score,
                     unflip_error *err) {
    return uf_task_score(scan->study->task, observations, weights, score, err);
}

/* Every row was run, so only the draws are left to chance. Rows are dealt into groups; taking one group's
 * faults away gives that group's effect, and the effects are independent. */
static bool spread_over_draws(uf_scan *scan, uf_estimate *estimate, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t groups = UF_MIN(GROUPS, task->rows), size = task->observed * sizeof(float);
    uf_moments effects = {0};
    for (size_t g = 0; g < groups; g++) {
        double score;
        memcpy(scan->mixed, scan->sample.observations, task->rows * size);
        for (size_t row = g; row < task->rows; row += groups)
            memcpy(scan->mixed + row * task->observed, scan->clean.observations + row * task->observed, size);
        if (!score_of(scan, scan->mixed, scan->row_weights, &score, err))
            return false;
        uf_moments_add(&effects, score);
    }
    const double unseen = UNSEEN * row_worth(scan);
    estimate->half_width =
        groups < 2 ? NAN
                   : uf_student_95(groups - 1) *
                         sqrt(effects.squares * (double)groups / (double)(groups - 1) + unseen * unseen);
    return true;
}

/* From 0 to 1: about how much of a row's worth this run may have cost. */
static double risk_of(const uf_scan *scan, size_t input) {
    const uf_task *task = scan->study->task;
    const uf_run *run = &scan->sample.runs[input];
    if (run->flags & (UF_RUN_BAD | UF_RUN_NOT_FINITE))
        return 1;
    if (!strcmp(task->name, "fidelity") && scan->worker.limit > 0)
        return fmin(1, run->distance / scan->worker.limit);
    if (task->mode == UNFLIP_EMBED)
        return fmin(1, sqrt(2.0 * run->distance));
    const double margin = scan->clean.runs[input].margin, moved = fabs(run->margin - margin);
    return fmin(1, run->distance + (moved > 0 ? moved / (moved + margin) : 0));
}

static double row_risk(const uf_scan *scan, size_t row) {
    const size_t per_row = scan->study->task->row_inputs;
    return fmax(risk_of(scan, row * per_row), risk_of(scan, (row + 1) * per_row - 1));
}

/* By the results, and not only by what was observed of them: a row that was wrong already is harmed as often.
 */
static bool row_changed(const uf_scan *scan, size_t row) {
    const uf_task *task = scan->study->task;
    const uf_run *first = scan->sample.runs + row * task->row_inputs, *last = first + task->row_inputs - 1;
    const size_t at = row * task->observed;
    if ((first->flags | last->flags) & UF_RUN_BAD ||
        fmaxf(first->distance, last->distance) >= SLIGHT_DISTANCE)
        return true;
    return task->row_inputs == 1 && memcmp(scan->sample.observations + at, scan->clean.observations + at,
                                           task->observed * sizeof(float)) != 0;
}

static int stratum_of(const uf_scan *scan, size_t row) {
    return scan->sample.runs[row * scan->study->task->row_inputs].stratum;
}

void uf_sample_expansion(const uf_scan *scan, const uf_cell *cell, double expansion[UF_STRATA]) {
    double taken[UF_STRATA] = {0};
    for (size_t row = 0; row < scan->study->task->rows; row++)
        if (scan->sample.present[row])
            taken[stratum_of(scan, row)]++;
    for (int h = 0; h < UF_STRATA; h++)
        expansion[h] = uf_scan_samples(scan, cell) && taken[h] > 0
                           ? (double)uf_cell_stratum_rows(scan, cell, h) / taken[h]
                           : 1;
}

typedef struct {
    double faulty, clean;
} score_pair;

/* The sampled rows that changed stand for their strata's like. The weight that is left goes to all the other
 * rows, sampled or not, so that a rare change is ranked against the whole data set. The same weights then
 * score the faulty and the clean observations. `signs` nudges the weights, for a replicate. */
static bool weighted_scores(uf_scan *scan, const double *expansion, uf_random *signs, score_pair *scores,
                            unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    double nudged[UF_STRATA] = {0}, taken[UF_STRATA] = {0}, changed_weight = 0, changed_rows = 0;
    for (size_t row = 0; row < rows; row++) {
        if (!scan->sample.present[row])
            continue;
        const int h = stratum_of(scan, row);
        scan->weights[row] =
            1 + (signs ? NUDGE * sqrt(1 - 1 / expansion[h]) * (uf_random_bits(signs) & 1 ? 1 : -1) : 0);
        nudged[h] += scan->weights[row];
        taken[h]++;
    }
    for (size_t row = 0; row < rows; row++) {
        const bool changed = scan->sample.present[row] && row_changed(scan, row);
        const int h = changed ? stratum_of(scan, row) : 0;
        scan->weights[row] = changed ? scan->weights[row] * expansion[h] * taken[h] / nudged[h] : 0;
        changed_weight += scan->weights[row];
        changed_rows += changed;
    }
    const double rest = fmax(0, (double)rows - changed_weight) / fmax(1, (double)rows - changed_rows);
    for (size_t row = 0; row < rows; row++)
        scan->weights[row] = scan->weights[row] > 0 ? scan->weights[row] : rest;
    *scores = (score_pair){scan->clean_score, scan->clean_score};
    return changed_rows == 0 ||
           (score_of(scan, scan->sample.observations, scan->weights, &scores->faulty, err) &&
            score_of(scan, scan->clean.observations, scan->weights, &scores->clean, err));
}

/* A sample that met no harm has no spread, and yet may have missed some. So each stratum is charged with one
 * row that it did not see, as bad as the worst seen among faults of its own size, the next larger or smaller,
 * and no better than a floor that halves with each stratum. */
static double unseen_variance(const uf_scan *scan, const double *expansion, uf_estimate *estimate) {
    const size_t rows = scan->study->task->rows;
    double worst[UF_STRATA + 1] = {0}, squares[UF_STRATA] = {0}, taken[UF_STRATA] = {0}, variance = 0;
    for (size_t row = 0; row < rows; row++)
        if (scan->sample.present[row]) {
            const int h = stratum_of(scan, row);
            const double risk = row_risk(scan, row);
            worst[h] = fmax(worst[h], risk), squares[h] += risk * risk, taken[h]++;
        }
    for (int h = UF_STRATA; h-- > 0;)
        worst[h] = fmax(worst[h], worst[h + 1]);
    for (int h = 0; h < UF_STRATA; h++) {
        const double risk = h ? fmax(worst[h - 1], fmin(1, ldexp(4, -h))) : 1,
                     effect = risk * row_worth(scan);
        variance += effect * effect * expansion[h] * (expansion[h] - 1);
        estimate->need[h] = (squares[h] + risk * risk) / (taken[h] + 1);
    }
    return variance;
}

/* The sample's clean score misses the true one by a known amount. Its faulty score is corrected by as much of
 * that as it shares, which the replicates tell: all where faults are slight, and none where they wreck every
 * row. */
static bool estimate_sample(uf_scan *scan, const uf_cell *cell, uf_estimate *estimate, unflip_error *err) {
    double expansion[UF_STRATA], faulty_squares = 0, clean_squares = 0, products = 0;
    score_pair sample, replicate;
    uf_sample_expansion(scan, cell, expansion);
    if (!weighted_scores(scan, expansion, NULL, &sample, err))
        return false;
    uf_random signs = uf_random_at(0, SIGNS, 0, 0, 0);
    for (int i = 0; sample.faulty != sample.clean && i < REPLICATES; i++) {
        if (!weighted_scores(scan, expansion, &signs, &replicate, err))
            return false;
        const double faulty = replicate.faulty - sample.faulty, clean = replicate.clean - sample.clean;
        faulty_squares += faulty * faulty, clean_squares += clean * clean, products += faulty * clean;
    }
    const double shared = clean_squares > 0 ? fmax(0, fmin(1, products / clean_squares)) : 1;
    const double squares = fmax(0, faulty_squares - 2 * shared * products + shared * shared * clean_squares);
    estimate->score = sample.faulty + shared * (scan->clean_score - sample.clean);
    estimate->half_width = uf_student_95(DEGREES) * sqrt(squares / (REPLICATES - 1) / (NUDGE * NUDGE) +
                                                         unseen_variance(scan, expansion, estimate));
    return true;
}

/* The drop when only one group of a stratum's sampled rows is struck. */
static bool group_drop(uf_scan *scan, int stratum, size_t group, double *drop, unflip_error *err) {
    const uf_task *task = scan->study->task;
    const size_t size = task->observed * sizeof(float);
    double score;
    memcpy(scan->mixed, scan->clean.observations, task->rows * size);
    for (size_t row = 0, met = 0; row < task->rows; row++)
        if (scan->sample.present[row] && stratum_of(scan, row) == stratum && met++ % STRATUM_GROUPS == group)
            memcpy(scan->mixed + row * task->observed, scan->sample.observations + row * task->observed,
                   size);
    if (!score_of(scan, scan->mixed, NULL, &score, err))
        return false;
    *drop = scan->clean_score - score;
    return true;
}

/* Queries and documents cannot be weighted. The sample's own drop is known exactly, and the rows that were
 * not run are taken to add what their stratum's did. Harm that overlaps does not add up, which widens the
 * interval. */
static bool estimate_ranking(uf_scan *scan, const uf_cell *cell, uf_estimate *estimate, unflip_error *err) {
    double expansion[UF_STRATA], sampled, unrun = 0, variance = 0;
    uf_sample_expansion(scan, cell, expansion);
    for (int h = 0; h < UF_STRATA; h++) {
        uf_moments drops = {0};
        for (double drop; expansion[h] > 1 && drops.count < STRATUM_GROUPS; uf_moments_add(&drops, drop))
            if (!group_drop(scan, h, drops.count, &drop, err))
                return false;
        unrun += (expansion[h] - 1) * STRATUM_GROUPS * drops.mean;
        variance += expansion[h] * (expansion[h] - 1) * drops.squares * STRATUM_GROUPS / (STRATUM_GROUPS - 1);
    }
    if (!score_of(scan, scan->sample.observations, NULL, &sampled, err))
        return false;
    estimate->score = sampled - unrun;
    estimate->half_width =
        uf_student_95(DEGREES) * sqrt(variance + unseen_variance(scan, expansion, estimate)) +
        fabs(unrun * (scan->clean_score - estimate->score)) / fmax(1, scan->clean_score);
    return true;
}

bool uf_estimate_series(uf_scan *scan, const uf_cell *cell, bool interval, uf_estimate *estimate,
                        unflip_error *err) {
    *estimate = (uf_estimate){0};
    const bool sampled = uf_scan_samples(scan, cell);
    if (sampled && memchr(scan->sample.present, false, scan->study->task->rows))
        return scan->study->task->queries ? estimate_ranking(scan, cell, estimate, err)
                                          : estimate_sample(scan, cell, estimate, err);
    /* A sample's interval is about the exact score, which a sample of every row has found. */
    return score_of(scan, scan->sample.observations, scan->row_weights, &estimate->score, err) &&
           (!interval || sampled || spread_over_draws(scan, estimate, err));
}
