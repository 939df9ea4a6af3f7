/* A cell's runs, summed up. */
#include <math.h>

#include "campaign/counts.h"
#include "campaign/document.h"
#include "campaign/scan.h"
#include "fault/list.h"

typedef struct {
    uf_counts counts;
    json_int_t reloads;
    uf_moments scores;
    uf_estimate last;
} tally;

static bool add_trial(uf_scan *scan, size_t number, size_t trial, tally *t, unflip_error *err) {
    const uf_cell *cell = &scan->grid.cells.items[number];
    const uf_sample *sample = &scan->sample;
    const bool by_chance = cell->struck && !cell->faults.list && !uf_cell_strikes_weights(cell);
    double expansion[UF_STRATA];
    if (!uf_sample_read(scan, number, trial, &scan->sample, err) ||
        !uf_estimate_series(scan, cell, by_chance && cell->trials == 1, &t->last, err))
        return false;
    uf_moments_add(&t->scores, t->last.score);
    uf_sample_expansion(scan, cell, expansion);
    t->counts.faults += sample->totals.weight_faults;
    t->reloads += sample->totals.reloaded;
    for (size_t i = 0; i < scan->study->inputs; i++)
        if (sample->present[i / scan->study->task->row_inputs])
            uf_count_run(&t->counts, &sample->runs[i], sample->totals.weight_bit,
                         expansion[sample->runs[i].stratum], scan->worker.limit);
    return true;
}

static void add_interval(const uf_scan *scan, const uf_cell *cell, const tally *t, json_t **json) {
    const uf_task *task = scan->study->task;
    const bool weights = uf_cell_strikes_weights(cell) && !cell->faults.list;
    const double reach =
        t->scores.count > 1
            ? uf_trials_half_width(scan, &t->scores, weights && scan->study->options->margin > 0)
        : weights ? NAN
                  : t->last.half_width;
    const double least = task->lower_is_better   ? 1
                         : task->row_inputs == 2 ? -100
                                                 : 0,
                 most = task->lower_is_better ? INFINITY : 100;
    const double score = fmax(least, fmin(most, t->scores.mean));
    uf_json_set(json, "score", uf_json_number(score));
    uf_json_set(json, "low", uf_json_number(isnan(reach) ? NAN : fmax(least, score - reach)));
    uf_json_set(json, "high", uf_json_number(isnan(reach) ? NAN : fmin(most, score + reach)));
    uf_json_set(
        json, "sd",
        uf_json_number(t->scores.count > 1 ? sqrt(t->scores.squares / (double)(t->scores.count - 1)) : NAN));
}

json_t *uf_tally_cell(uf_scan *scan, size_t number, unflip_error *err) {
    const uf_cell *cell = &scan->grid.cells.items[number];
    tally t = {0};
    for (size_t trial = 0; trial < cell->trials; trial++)
        if (!add_trial(scan, number, trial, &t, err))
            return NULL;
    if (cell->faults.list)
        t.counts.missed += (json_int_t)uf_fault_list_beyond(cell->faults.list, scan->study->inputs);
    json_t *json = uf_copy_object(cell->axes);
    add_interval(scan, cell, &t, &json);
    const struct {
        const char *key;
        json_int_t value;
    } counts[] = {{"trials", (json_int_t)cell->trials},
                  {"runs", t.counts.runs},
                  {"faults", t.counts.faults},
                  {"missed", t.counts.missed},
                  {"guard_faults", t.counts.guard_faults},
                  {"alarms", t.counts.alarms},
                  {"non_finite", t.counts.non_finite},
                  {"reloads", t.reloads}};
    for (size_t i = 0; i < UF_COUNT(counts); i++)
        uf_json_set(&json, counts[i].key, json_integer(counts[i].value));
    uf_set_outcomes(&json, &t.counts);
    uf_set_exposure(scan, cell, &json);
    return uf_json_checked(json, err);
}
