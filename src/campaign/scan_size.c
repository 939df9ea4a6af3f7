#include "campaign/scan_size.h"

#include "campaign/document.h"
#include "stats/sample_size.h"

enum { MOST_SAMPLED_TRIALS = 10000, MOST_TRIALS = 1 << 24, LEAST_ROWS_TO_PROBE = 16 };

/* Either may be given in percent. */
static double error_of(const unflip_campaign *o) {
    return o->error >= 1 ? o->error / 100 : o->error;
}

static double confidence_of(const unflip_campaign *o) {
    return !o->confidence ? 0.95 : o->confidence > 1 ? o->confidence / 100 : o->confidence;
}

static bool check_options(const unflip_campaign *o, const uf_fault_options *faults, unflip_error *err) {
    const char *fixed = o->runs ? "`runs`" : o->error ? "`error`" : NULL;
    const char *other = o->runs && o->error        ? "`error`"
                        : o->margin > 0            ? "`margin`"
                        : o->time                  ? "`time`"
                        : faults && faults->trials ? "`trials`"
                                                   : NULL;
    if (fixed && other)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s and %s each set the size of a cell; give one of the two",
                       fixed, other);
    if ((fixed || o->time) && (!faults || faults->list))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s needs faults that are drawn at random, as `bits` asks for",
                       fixed ? fixed : "`time`");
    if (o->confidence && !o->error)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`confidence` goes with `error`");
    if (!(confidence_of(o) >= 0.5 && confidence_of(o) < 1))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`confidence`: %g is not from 0.5 to below 1, or that in percent", o->confidence);
    return (error_of(o) >= 0 && error_of(o) <= 0.5) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`error`: %g is not from 0 to 0.5, or that in percent", o->error);
}

/* Where struck inputs train a classifier, scoring a sample costs more than it saves; and how a caller's
 * metric answers to small faults is not known. */
static bool can_sample_rows(const uf_study *study) {
    return !study->options->metric && (study->task->separable || study->task->queries);
}

static void size_by_width(const uf_scan *scan, uf_grid_cell *cell, size_t trials_asked_for) {
    const bool weights = uf_cell_strikes_weights(cell);
    cell->trials = trials_asked_for ? trials_asked_for : weights ? MOST_SAMPLED_TRIALS : 1;
    cell->sampling = cell->trials > 1                           ? UF_SAMPLE_TRIALS
                     : !weights && can_sample_rows(scan->study) ? UF_SAMPLE_ROWS
                                                                : UF_RUN_ALL;
}

static void give_rows(uf_scan *scan, size_t number, size_t rows) {
    uf_grid_cell *cell = &scan->grid.cells.items[number];
    const size_t all = scan->study->task->rows;
    const bool weights = uf_cell_strikes_weights(cell);
    if (weights && scan->takes_looks)
        cell->trials = rows, cell->sampling = UF_SAMPLE_TRIALS;
    else
        cell->trials = UF_CEIL_DIV(rows, all);
    scan->progress[number].last_trial_rows = !weights && can_sample_rows(scan->study) ? rows % all : 0;
}

/* Populations */

static bool strikes_single_bits(const uf_fault_model *model) {
    return model->count == 1 && model->flips == 1 && model->shape == UF_SHAPE_VALUE && !model->custom &&
           !uf_replaces_value(model->kind);
}

static bool awaits_steps(const uf_scan *scan, const uf_grid_cell *cell) {
    return !scan->steps_are_known && !uf_cell_strikes_weights(cell) &&
           uf_graph_entry(scan->study->graph, scan->study->task->mode, true);
}

/* The bits among which a fault falls: in activations, those of all the inputs. Faults of several bits have so
 * many combinations that they count as infinite. */
static double population_of(const uf_scan *scan, const uf_grid_cell *cell) {
    const uf_faults *faults = &cell->faults;
    if (!strikes_single_bits(&faults->model) || awaits_steps(scan, cell))
        return INFINITY;
    double bits = 0;
    for (size_t place = 0; place < faults->places.count; place++) {
        uf_faults one = *faults;
        one.places.items += place, one.places.count = 1;
        uint64_t values = faults->model.weights ? uf_weight_values(&one) : 0;
        for (size_t i = 0; !faults->model.weights && i < scan->study->inputs; i++) {
            const uf_extent extent = uf_stored_extent(scan, i);
            values += uf_activation_values(&one, &extent);
        }
        bits += (double)values * __builtin_popcount(faults->model.bits[one.places.items->type]);
    }
    return bits;
}

static double draws_for(const uf_scan *scan, double population) {
    return uf_draws_needed(population, error_of(scan->study->options), confidence_of(scan->study->options));
}

static double leveugle_size(const uf_scan *scan, double population) {
    return uf_leveugle_size(population, error_of(scan->study->options), confidence_of(scan->study->options));
}

/* A fault in weights is a trial, which every input meets. */
static void size_by_error(uf_scan *scan, size_t number) {
    uf_grid_cell *cell = &scan->grid.cells.items[number];
    const size_t draws =
        (size_t)draws_for(scan, scan->progress[number].population = population_of(scan, cell));
    if (uf_cell_strikes_weights(cell))
        cell->trials = draws;
    else
        give_rows(scan, number, UF_CEIL_DIV(draws, scan->study->task->row_inputs));
}

bool uf_population_awaits_steps(const uf_scan *scan) {
    for (size_t c = scan->grid.first_struck; scan->sized_by_error && c < scan->grid.cells.count; c++)
        if (awaits_steps(scan, &scan->grid.cells.items[c]))
            return true;
    return false;
}

void uf_size_by_population(uf_scan *scan) {
    scan->steps_are_known = true;
    for (size_t c = scan->grid.first_struck; c < scan->grid.cells.count; c++)
        size_by_error(scan, c);
}

bool uf_size_scan(uf_scan *scan, const uf_fault_options *faults, unflip_error *err) {
    const uf_study *study = scan->study;
    const unflip_campaign *o = study->options;
    if (!check_options(o, faults, err) || (o->time && !uf_parse_time(o->time, &scan->budget.seconds, err)))
        return false;
    if (o->runs > MOST_TRIALS || (o->error && draws_for(scan, INFINITY) > MOST_TRIALS))
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s asks for more than %d runs in a cell",
                       o->runs ? "`runs`" : "`error`", MOST_TRIALS);
    const bool by_width = o->margin > 0 || o->time;
    scan->sized_by_error = o->error > 0;
    scan->rows_asked_for = UF_CEIL_DIV(o->runs, study->task->row_inputs);
    scan->takes_looks = faults && faults->targets[UF_TARGET_WEIGHTS] && !o->metric &&
                        (o->runs || (by_width && study->task->rows >= LEAST_ROWS_TO_PROBE));
    for (size_t c = scan->grid.first_struck; faults && !faults->list && c < scan->grid.cells.count; c++) {
        if (by_width)
            size_by_width(scan, &scan->grid.cells.items[c], faults->trials);
        else if (o->runs)
            give_rows(scan, c, scan->rows_asked_for);
        else if (o->error)
            size_by_error(scan, c);
        scan->worker.revisits_rows |= scan->grid.cells.items[c].sampling != UF_RUN_ALL;
    }
    return true;
}

/* Resuming */

void uf_add_size_settings(const uf_scan *scan, json_t **settings) {
    const unflip_campaign *o = scan->study->options;
    if (o->time)
        uf_json_set(settings, "time", json_true());
    if (o->runs)
        uf_json_set(settings, "runs", uf_json_count(o->runs));
    if (o->error)
        uf_json_set(settings, "error",
                    json_sprintf("%.0f in a million at %.0f", 1e6 * error_of(o), 1e6 * confidence_of(o)));
}

/* The store compares only the settings that it has. */
static bool check_nothing_added(uf_scan *scan, unflip_error *err) {
    json_t *stored = uf_store_get(scan->store, "settings", err), *own = json_object();
    uf_add_size_settings(scan, &own);
    bool ok = stored && uf_json_checked(own, err);
    const char *key = ok ? uf_differing_setting(own, stored) : NULL;
    ok = ok && (!key || uf_store_refuse(scan->store, key, err));
    json_decref(stored);
    json_decref(own);
    return ok;
}

/* Files without the document "sampling" chose their rows another way, and ran trials of weights whole. Their
 * samples of rows are drawn again, and their trials go on as they began. */
static bool take_up_earlier_file(uf_scan *scan, uint64_t runs, json_t **results, unflip_error *err) {
    uint64_t kept;
    scan->takes_looks = false;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        if (uf_cell_samples_rows(&scan->grid.cells.items[c]) &&
            !uf_store_drop_runs(scan->store, c, c + 1, err))
            return false;
    return uf_store_count_runs(scan->store, &kept, err) &&
           (kept == runs ||
            uf_add_member(results, "redone", uf_json_checked(uf_json_count(runs - kept), err), err));
}

bool uf_resume_sampling(uf_scan *scan, json_t **results, unflip_error *err) {
    uint64_t runs;
    if (!check_nothing_added(scan, err) || !uf_budget_read(&scan->budget, scan->store, err))
        return false;
    if (!scan->worker.revisits_rows)
        return true;
    json_t *method = uf_store_get(scan->store, "sampling", err);
    bool ok = method != NULL;
    if (json_is_null(method))
        ok = uf_store_count_runs(scan->store, &runs, err) &&
             (!runs || take_up_earlier_file(scan, runs, results, err)) &&
             (method = uf_json_checked(json_pack("{sb}", "probes", scan->takes_looks), err)) &&
             uf_store_put(scan->store, "sampling", method, err);
    scan->takes_looks &= json_is_true(json_object_get(method, "probes"));
    json_decref(method);
    /* Results that more runs are about to outdate must not be read beside those. */
    return ok && uf_store_put(scan->store, "results", json_null(), err);
}

/* Results */

void uf_add_cell_sample_size(const uf_scan *scan, const uf_grid_cell *cell, json_t **json) {
    if (!scan->sized_by_error || !cell->struck)
        return;
    const double population = scan->progress[cell - scan->grid.cells.items].population;
    uf_json_set(json, "population", uf_json_number(population));
    uf_json_set(json, "sample_size", uf_json_count((size_t)leveugle_size(scan, population)));
}

static json_t *range_json(uf_interval range) {
    return json_pack("[oo]", uf_json_number(range.low), uf_json_number(range.high));
}

static void widen(uf_interval *range, double value) {
    *range = (uf_interval){fmin(range->low, value), fmax(range->high, value)};
}

void uf_add_sample_size(const uf_scan *scan, json_t **results) {
    if (!scan->sized_by_error)
        return;
    const unflip_campaign *o = scan->study->options;
    uf_interval populations = UF_NO_INTERVAL, sizes = UF_NO_INTERVAL, draws = UF_NO_INTERVAL;
    bool uncounted = false; /* in a dry run */
    for (size_t c = scan->grid.first_struck; c < scan->grid.cells.count; c++) {
        const double population = scan->progress[c].population;
        const uf_grid_cell *cell = &scan->grid.cells.items[c];
        uncounted |= awaits_steps(scan, cell) && strikes_single_bits(&cell->faults.model);
        widen(&populations, population);
        widen(&sizes, leveugle_size(scan, population));
        widen(&draws, draws_for(scan, population));
    }
    json_t *json =
        json_pack("{ss sf sf sf sf}", "formula", UF_LEVEUGLE_FORMULA, "error", error_of(o), "confidence",
                  confidence_of(o), "t", uf_normal_cutoff(confidence_of(o)), "p", 0.5);
    uf_json_set(&json, "population", range_json(populations));
    if (uncounted)
        uf_json_set(&json, "awaits_steps", json_true());
    uf_json_set(&json, "n", range_json(sizes));
    uf_json_set(&json, "draws", range_json(draws));
    uf_json_set(results, "sample_size", json);
}
