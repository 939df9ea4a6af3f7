#include "campaign/tally.h"

#include "campaign/cell_score.h"
#include "campaign/counts.h"
#include "campaign/document.h"
#include "campaign/exposure.h"
#include "campaign/sample_estimate.h"
#include "fault/list.h"

typedef struct {
    uf_counts counts;
    json_int_t reloads, unmet_trials;
} tally;

static void count_trial(void *context, const uf_scan *scan, const uf_grid_cell *cell) {
    tally *t = context;
    const uf_trial_runs *trial = &scan->trial;
    const json_int_t met_before = t->counts.runs - t->counts.outcomes[UF_NOT_LANDED];
    double stands_for[UF_STRATA];
    uf_sample_weights(scan, cell, stands_for);
    t->counts.faults += trial->totals.weight_faults;
    t->reloads += trial->totals.reloaded;
    for (size_t i = 0; i < scan->study->inputs; i++)
        if (trial->present[i / scan->study->task->row_inputs])
            uf_count_run(&t->counts, &trial->runs[i], trial->totals.weight_bit,
                         stands_for[trial->runs[i].stratum], uf_study_harm_limit(scan->study));
    t->unmet_trials += t->counts.runs - t->counts.outcomes[UF_NOT_LANDED] == met_before;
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

json_t *uf_tally_cell(uf_scan *scan, size_t number, unflip_error *err) {
    const uf_grid_cell *cell = &scan->grid.cells.items[number];
    tally t = {0};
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
    uf_json_set(&json, "sampling",
                uf_json_string(score.from_sample     ? "rows"
                               : cell->stopped_early ? "trials"
                                                     : NULL));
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
    uf_set_exposure(scan, cell, &json);
    return uf_json_checked(json, err);
}
