/* A cell's runs, summed up. */
#include <math.h>

#include "campaign/scan.h"
#include "fault/list.h"

typedef struct {
    double runs, harmed;
} share;

typedef struct {
    json_int_t runs, faults, guard_faults, missed, alarms, non_finite, reloads, outcomes[UF_OUTCOMES];
    share all, fields[UF_FIELDS]; /* weighted, where the cell was sampled */
    uf_moments scores;
    uf_estimate last;
} tally;

static void add_run(tally *t, const uf_run *run, uint32_t weight_bit, double weight, double limit) {
    const uf_outcome outcome = uf_outcome_of(run, limit);
    const uint32_t bit = run->bit != UF_NO_BIT ? run->bit : weight_bit;
    t->runs++;
    t->faults += run->faults, t->guard_faults += run->guard_faults, t->missed += run->missed;
    t->alarms += !!(run->flags & UF_RUN_ALARM), t->non_finite += !!(run->flags & UF_RUN_NOT_FINITE);
    t->outcomes[outcome]++;
    share *shares[] = {&t->all, NULL};
    for (uf_bit_field field = 0; bit < UF_TYPES * UF_WORD_BITS && field < UF_FIELDS; field++)
        if (uf_field_mask(bit / UF_WORD_BITS, field) >> bit % UF_WORD_BITS & 1)
            shares[1] = &t->fields[field];
    for (size_t i = 0; outcome != UF_NOT_LANDED && i < UF_COUNT(shares) && shares[i]; i++) {
        shares[i]->runs += weight;
        shares[i]->harmed += outcome == UF_SILENT ? weight : 0;
    }
}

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
    t->faults += sample->totals.weight_faults;
    t->reloads += sample->totals.reloaded;
    for (size_t i = 0; i < scan->study->inputs; i++)
        if (sample->present[i / scan->study->task->row_inputs])
            add_run(t, &sample->runs[i], sample->totals.weight_bit, expansion[sample->runs[i].stratum],
                    scan->worker.limit);
    return true;
}

/* The values that the cell's faults are drawn over: weights, or the mean over inputs spread through the data.
 */
static double values_of(const uf_scan *scan, const uf_cell *cell) {
    enum { MOST_INPUTS = 1000 };
    if (cell->faults.model.weights)
        return (double)uf_weight_values(&cell->faults);
    const size_t inputs = scan->study->inputs, count = UF_MIN(inputs, MOST_INPUTS);
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const uf_extent extent = uf_stored_extent(scan, i * inputs / count);
        total += (double)uf_activation_values(&cell->faults, &extent);
    }
    return total / (double)count;
}

static json_t *percent_of(share s) {
    return uf_json_number(100 * s.harmed / s.runs);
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
        t.missed += (json_int_t)uf_fault_list_beyond(cell->faults.list, scan->study->inputs);
    json_t *json = json_copy(cell->axes), *outcomes = json_object(), *fields = json_object();
    add_interval(scan, cell, &t, &json);
    const struct {
        const char *key;
        json_int_t value;
    } counts[] = {{"trials", (json_int_t)cell->trials},
                  {"runs", t.runs},
                  {"faults", t.faults},
                  {"missed", t.missed},
                  {"guard_faults", t.guard_faults},
                  {"alarms", t.alarms},
                  {"non_finite", t.non_finite},
                  {"reloads", t.reloads}};
    for (size_t i = 0; i < UF_COUNT(counts); i++)
        uf_json_set(&json, counts[i].key, json_integer(counts[i].value));
    for (int i = 0; i < UF_OUTCOMES; i++)
        if (i != UF_NOT_LANDED || t.outcomes[i])
            uf_json_set(&outcomes, UF_OUTCOME_NAMES[i], json_integer(t.outcomes[i]));
    for (int i = 0; i < UF_FIELDS; i++)
        uf_json_set(&fields, UF_FIELD_NAMES[i], percent_of(t.fields[i]));
    uf_json_set(&json, "outcomes", outcomes);
    uf_json_set(&json, "silent_percent", percent_of(t.all));
    uf_json_set(&json, "silent_percent_by_field", fields);
    uf_json_set(&json, "values",
                uf_json_number(cell->struck && !cell->faults.list ? values_of(scan, cell) : NAN));
    return uf_json_checked(json, err);
}
