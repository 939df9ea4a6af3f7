#include "campaign/tally.h"

#include <string.h>

#include "campaign/document.h"
#include "campaign/exposure.h"
#include "campaign/probes.h"
#include "campaign/sampling.h"
#include "campaign/scan_size.h"
#include "fault/list.h"

typedef struct {
    uf_counts counts;
    uf_run_weights weights;
    json_int_t reloads, unmet_trials;
    double weight, squared_weights; /* of its runs */
} tally;

static void count_trial(void *context, const uf_scan *scan) {
    tally *t = context;
    const uf_trial_runs *trial = &scan->trial;
    const size_t per_row = scan->study->task->row_inputs;
    const json_int_t met_before = t->counts.runs - t->counts.outcomes[UF_NOT_LANDED];
    const double limit = uf_study_harm_limit(scan->study);
    t->counts.faults += trial->totals.weight_faults;
    t->reloads += trial->totals.reloaded;
    for (size_t row = 0; row < scan->study->task->rows; row++)
        for (size_t i = row * per_row; trial->present[row] && i < (row + 1) * per_row; i++) {
            const double weight = uf_weight_of_run(&t->weights, &trial->runs[i]);
            uf_count_run(&t->counts, &trial->runs[i], trial->totals.weight_bit, weight, limit);
            t->weight += weight, t->squared_weights += weight * weight;
        }
    t->unmet_trials += t->counts.runs - t->counts.outcomes[UF_NOT_LANDED] == met_before;
}

/* What was left out. "even" is a fixed number of runs that all count alike. */
static const char *sampling_of(const uf_scan *scan, size_t cell) {
    const uf_cell_progress *progress = &scan->progress[cell];
    if (progress->probes)
        return scan->rows_asked_for && scan->panel_rows == 1 ? "even" : "probes";
    if (uf_left_rows_out(progress->sample))
        return "rows";
    return progress->last_trial_rows ? "even" : scan->grid.cells.items[cell].stopped_early ? "trials" : NULL;
}

uf_run_weights uf_weights_of_cell(const uf_scan *scan, size_t cell) {
    const uf_cell_progress *progress = &scan->progress[cell];
    uf_run_weights weights = {0};
    if (progress->probes)
        weights = (uf_run_weights){.count = 2, .of_stratum = {[UF_PROBE] = 1, [UF_FOLLOW_UP] = 0}};
    if (uf_left_rows_out(progress->sample)) {
        weights.count = progress->sample->design.waves * UF_STRATA;
        memcpy(weights.of_stratum, progress->sample->estimate.stands_for, sizeof weights.of_stratum);
    }
    return weights;
}

static json_t *percent_of(uf_share share) {
    return uf_json_number(100 * share.silent / share.runs);
}

static void set_outcomes(json_t **cell, const uf_counts *counts) {
    json_t *outcomes = json_object(), *fields = json_object();
    for (int i = 0; i < UF_OUTCOMES; i++)
        if (i != UF_NOT_LANDED || counts->outcomes[i])
            uf_json_set(&outcomes, UF_OUTCOME_NAMES[i], json_integer(counts->outcomes[i]));
    for (int i = 0; i < UF_FIELDS; i++)
        uf_json_set(&fields, UF_FIELD_NAMES[i], percent_of(counts->fields[i]));
    uf_json_set(cell, "outcomes", outcomes);
    uf_json_set(cell, "silent_percent", percent_of(counts->all));
    uf_json_set(cell, "silent_non_finite", json_integer(counts->silent_non_finite));
    uf_json_set(cell, "silent_non_finite_percent",
                uf_json_number(100 * counts->all.silent_non_finite / counts->all.runs));
    uf_json_set(cell, "silent_percent_by_field", fields);
}

/* The binomial interval of as many even draws as a weighted sample is worth, by Kish's rule. The runs of a
 * trial of weights are one draw. */
static void set_silent_interval(json_t **json, const tally *t, const uf_grid_cell *cell) {
    const double share = t->counts.all.silent / t->counts.all.runs;
    const double draws =
        t->counts.all.runs / t->weight *
        (uf_cell_strikes_weights(cell) ? (double)cell->trials : t->weight * t->weight / t->squared_weights);
    const uf_interval interval = isnan(share) ? UF_NO_INTERVAL : uf_binomial_interval(share * draws, draws);
    uf_json_set(json, "silent_low", uf_json_number(interval.low));
    uf_json_set(json, "silent_high", uf_json_number(interval.high));
}

json_t *uf_tally_cell(uf_scan *scan, size_t number, unflip_error *err) {
    const uf_grid_cell *cell = &scan->grid.cells.items[number];
    tally t = {.weights = uf_weights_of_cell(scan, number)};
    uf_cell_score score;
    if (!uf_score_cell(scan, number, cell->trials, &(uf_trial_visitor){count_trial, &t}, &score, err))
        return NULL;
    if (cell->faults.list)
        t.counts.missed += (json_int_t)uf_fault_list_beyond(cell->faults.list, scan->study->inputs);
    json_t *json = uf_copy_object(cell->axes);
    uf_json_set(&json, "score", uf_json_number(score.mean));
    uf_json_set(&json, "low", uf_json_number(score.interval.low));
    uf_json_set(&json, "high", uf_json_number(score.interval.high));
    uf_json_set(&json, "sd", uf_json_number(score.sd));
    uf_json_set(&json, "sampling", uf_json_string(sampling_of(scan, number)));
    const struct {
        const char *key;
        json_int_t value;
    } counts[] = {{"trials", (json_int_t)cell->trials},
                  {"not_landed_trials", t.unmet_trials},
                  {"runs", t.counts.runs},
                  {"faults", t.counts.faults},
                  {"missed", t.counts.missed},
                  {"guard_faults", t.counts.guard_faults},
                  {"alarms", t.counts.alarms},
                  {"non_finite", t.counts.non_finite},
                  {"reloads", t.reloads}};
    for (size_t i = 0; i < UF_COUNT(counts); i++)
        uf_json_set(&json, counts[i].key, json_integer(counts[i].value));
    set_outcomes(&json, &t.counts);
    if (t.weights.count)
        set_silent_interval(&json, &t, cell);
    uf_set_exposure(scan, cell, &json);
    uf_add_cell_sample_size(scan, cell, &json);
    return uf_json_checked(json, err);
}
