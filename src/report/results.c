/* From a campaign's document of results to typed rows. Only here and in shown_runs.c are its keys read. */
#include "report/fields.h"
#include "report/source.h"

static const char *text_in(const json_t *object, const char *key) {
    return uf_json_text(object, key, "");
}

static const char *text_at(const json_t *array, size_t index) {
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

static double number_or(const json_t *object, const char *key, double fallback) {
    return isnan(uf_field(object, key)) ? fallback : uf_field(object, key);
}

static const json_t *settings_of(const uf_report_source *source) {
    return json_object_get(source->document, "settings");
}

/* A JSON file's numbers are all read as reals, so it is their value that makes them whole. */
static uf_datum datum_of(const json_t *value) {
    int64_t whole;
    if (!json_is_number(value))
        return value ? uf_text_datum(json_string_value(value)) : (uf_datum){.kind = UF_DATUM_ABSENT};
    return (uf_datum){.kind = uf_json_whole(value, 0, INT32_MAX, &whole) ? UF_DATUM_WHOLE : UF_DATUM_REAL,
                      .number = json_number_value(value)};
}

static void read_axes(uf_coordinates *at, const json_t *object, unsigned axes) {
    for (; axes; axes &= axes - 1)
        uf_set_axis(at, axes, datum_of(json_object_get(object, uf_axis_name(axes))));
}

uf_coordinates uf_read_coordinates(const json_t *object, unsigned axes) {
    uf_coordinates at = {0};
    read_axes(&at, object, axes);
    return at;
}

/* Cells */

/* Most files do not mention these, and so tables have no column for them. */
static void read_unusual_settings(uf_coordinates *at, const json_t *settings) {
    if (uf_field_is_true(settings, "permanent"))
        uf_set_axis(at, UF_AXIS_DURATION, uf_text_datum("permanent"));
    read_axes(at, settings, UF_AXIS_STEPS);
}

static uf_coordinates cell_coordinates(const uf_report_source *source, const json_t *cell) {
    uf_coordinates at = uf_read_coordinates(cell, UF_ALL_AXES & ~UF_CAMPAIGN_AXES);
    unsigned settings = UF_AXIS_DTYPE;
    if (uf_draws_faults(&at))
        settings |= UF_AXIS_SHAPE | UF_AXIS_KIND | UF_AXIS_STRIKE | (uf_rate_axis(&at) ? 0 : UF_AXIS_COUNT);
    read_axes(&at, settings_of(source), settings & ~uf_axes_of(&at));
    read_unusual_settings(&at, settings_of(source));
    read_axes(&at, source->document, UF_AXIS_DTYPE - 1);
    return at;
}

static void read_sampling(uf_report_row *cell, const json_t *json) {
    if (json_object_get(json, "sampling")) {
        const char *sampling = text_in(json, "sampling");
        cell->sampled = *sampling && strcmp(sampling, "even") != 0; /* whose size was fixed beforehand */
        cell->sampled_rows = !strcmp(sampling, "rows") || !strcmp(sampling, "probes");
    } else if (uf_strikes_weights(&cell->at)) { /* earlier files say it only of the whole campaign */
        cell->sampled = cell->source->margin > 0;
    } else {
        cell->sampled = cell->sampled_rows =
            uf_draws_faults(&cell->at) && uf_field_is_true(cell->source->document, "sampled");
    }
}

/* The counts of a sample of rows favour large faults, and only its runs can weight them back. */
static double percent_of_struck(const uf_report_row *cell, double runs) {
    return cell->sampled_rows && runs != 0 ? NAN : 100 * runs / uf_struck_runs(cell);
}

/* For earlier results, which count the non-finite outputs whether or not the caller was told. */
static double implied_silent_non_finite(const uf_report_row *cell) {
    if (cell->non_finite == 0 || cell->outcomes[UF_SILENT] == 0)
        return 0;
    return cell->outcomes[UF_DETECTED] == 0 ? cell->non_finite : NAN;
}

static void read_outcomes(uf_report_row *cell, const json_t *json) {
    for (int i = 0; i < UF_OUTCOMES; i++)
        cell->outcomes[i] = uf_outcome_count(json, UF_OUTCOME_NAMES[i]);
    for (int i = 0; i < UF_SILENT; i++)
        cell->outcome_percent[i] = percent_of_struck(cell, cell->outcomes[i]);
    cell->outcome_percent[UF_SILENT] = uf_field(json, "silent_percent");
    cell->silent_non_finite = number_or(json, "silent_non_finite", implied_silent_non_finite(cell));
    cell->silent_non_finite_percent =
        number_or(json, "silent_non_finite_percent", percent_of_struck(cell, cell->silent_non_finite));
    cell->silent_finite_percent =
        cell->silent_non_finite == cell->outcomes[UF_SILENT] && uf_struck_runs(cell) > 0
            ? 0
            : uf_silent_percent(cell) - cell->silent_non_finite_percent;
    for (int i = 0; i < UF_FIELDS; i++)
        cell->silent_percent_by_field[i] =
            uf_field(json_object_get(json, "silent_percent_by_field"), UF_FIELD_NAMES[i]);
}

/* For files that do not record it. In a type narrower than f32, this may be more than there are. */
static double implied_bits_at_risk(const uf_report_row *cell) {
    const unsigned long mask = strtoul(text_in(settings_of(cell->source), "bits"), NULL, 16);
    return cell->values * (uf_has_axis(&cell->at, UF_AXIS_BIT) ? 1 : __builtin_popcountl(mask));
}

void uf_set_interval(uf_report_row *cell) {
    const uf_report_source *source = cell->source;
    const uf_interval interval = uf_score_interval(
        &(uf_score_evidence){.trials = uf_moments_of((size_t)cell->trials, cell->score, cell->sd),
                             .range = source->range,
                             .shared_fault = uf_strikes_weights(&cell->at),
                             .rows = source->rows,
                             .all_rows = (size_t)cell->runs / (source->inputs / source->rows),
                             .pass_rate = source->is_fidelity && !cell->sampled_rows});
    cell->low = interval.low, cell->high = isfinite(interval.high) ? interval.high : NAN;
}

/* Earlier files took Student's t over trials, which has no width where they all agree. Their intervals are
 * made anew, except those that were estimated within a single trial. */
static void settle_interval(uf_report_row *cell) {
    const bool can_be_remade = cell->trials > 1 || (cell->source->is_fidelity && !cell->sampled_rows);
    const bool score_in_range =
        cell->score >= cell->source->range.low && cell->score <= cell->source->range.high;
    if (uf_has_old_arithmetic(cell->source) && can_be_remade && score_in_range)
        uf_set_interval(cell);
    if (!uf_draws_faults(&cell->at) || cell->low >= cell->high)
        cell->low = cell->high = NAN;
}

/* Earlier files do not count unread rows. They mention them in words, unless the table is also a decoder's
 * output layer. Their tables had only these three roles. */
static bool hides_unread_rows(const uf_report_row *cell) {
    const uf_report_source *source = cell->source;
    bool has_tables =
        source->judge.measure == UF_MEASURE_TEXT || source->judge.measure == UF_MEASURE_PERPLEXITY;
    for (size_t i = 0; i < source->untested.count; i++)
        has_tables |= strstr(source->untested.items[i], "never reads") != NULL;
    return has_tables && isnan(cell->unread_bits) && uf_strikes_weights(&cell->at) &&
           (!uf_has_axis(&cell->at, UF_AXIS_ROLE) || uf_axis_is(&cell->at, UF_AXIS_ROLE, "embed") ||
            uf_axis_is(&cell->at, UF_AXIS_ROLE, "position") || uf_axis_is(&cell->at, UF_AXIS_ROLE, "type"));
}

static uf_report_row read_cell(const uf_report_source *source, const json_t *json) {
    uf_report_row cell = {.at = cell_coordinates(source, json),
                          .source = source,
                          .finished = source->finished,
                          .arithmetic = source->arithmetic,
                          .id = uf_field(json, "id"),
                          .rows = (double)source->rows,
                          .clean = source->clean,
                          .score = uf_field(json, "score"),
                          .low = uf_field(json, "low"),
                          .high = uf_field(json, "high"),
                          .sd = uf_field(json, "sd"),
                          .trials = uf_field(json, "trials"),
                          .runs = uf_field(json, "runs"),
                          .faults = uf_field(json, "faults"),
                          .missed = uf_field(json, "missed"),
                          .guard_faults = uf_field(json, "guard_faults"),
                          .alarms = uf_field(json, "alarms"),
                          .non_finite = uf_field(json, "non_finite"),
                          .reloads = uf_field(json, "reloads"),
                          .values = uf_field(json, "values"),
                          .unread_bits = uf_field(json, "unread_bits"),
                          .lifetime = uf_field(json, "lifetime"),
                          .unevenness = uf_field(json, "unevenness"),
                          .dangerous = NAN,
                          .covered = NAN,
                          .caused = NAN,
                          .dangerous_share = NAN,
                          .covered_share = NAN};
    cell.bits_at_risk = number_or(json, "bits_at_risk", implied_bits_at_risk(&cell));
    cell.sampled_silent = (uf_interval){uf_field(json, "silent_low"), uf_field(json, "silent_high")};
    cell.hides_unread_rows = hides_unread_rows(&cell);
    read_sampling(&cell, json);
    read_outcomes(&cell, json);
    settle_interval(&cell);
    uf_set_drop(&cell);
    return cell;
}

static bool is_sound_cell(const uf_report_source *source, const json_t *cell) {
    int64_t id, trials, runs;
    return uf_json_whole(json_object_get(cell, "id"), 0, UINT32_MAX, &id) &&
           uf_json_whole(json_object_get(cell, "trials"), 1, INT32_MAX, &trials) &&
           uf_json_whole(json_object_get(cell, "runs"), 1, trials * (int64_t)source->inputs, &runs) &&
           json_is_string(json_object_get(cell, "protect"));
}

static bool read_cells(uf_report_workspace *workspace, uf_report_source *source, const json_t *cells) {
    const size_t count = json_array_size(cells);
    uf_report_row *rows = uf_take(workspace, count, sizeof *rows);
    source->cells = uf_new_rows(workspace, count);
    for (size_t i = 0; rows && i < count; i++) {
        if (!is_sound_cell(source, json_array_get(cells, i)))
            return false;
        rows[i] = read_cell(source, json_array_get(cells, i));
        uf_add_row(&source->cells, &rows[i]);
    }
    source->form_axes = uf_varying_axes(source->cells) & UF_FAULT_FORM_AXES;
    return true;
}

/* The campaign */

static void read_protections(uf_report_workspace *workspace, uf_report_source *source) {
    const json_t *pairs = json_object_get(settings_of(source), "protect");
    UF_TAKE_LIST(workspace, &source->protections, json_array_size(pairs));
    for (size_t i = 0; i < source->protections.count; i++) {
        const char *name = text_at(json_array_get(pairs, i), 0);
        const json_t *cost = json_object_get(json_object_get(source->document, "protections"), name);
        source->protections.items[i] =
            (uf_report_protection){.name = name,
                                   .hash = text_at(json_array_get(pairs, i), 1),
                                   .measured = json_is_object(cost),
                                   .cost = {.score = uf_field(cost, "score"),
                                            .false_alarms = uf_field(cost, "false_alarms"),
                                            .harmed = uf_field(cost, "harmed"),
                                            .overhead_percent = uf_field(cost, "overhead_percent")}};
    }
}

const uf_report_protection *uf_protection_of(const uf_report_row *row) {
    static const uf_report_protection unknown = {
        .name = "",
        .hash = "",
        .cost = {.score = NAN, .false_alarms = NAN, .harmed = NAN, .overhead_percent = NAN}};
    for (size_t i = 0; i < row->source->protections.count; i++)
        if (uf_axis_is(&row->at, UF_AXIS_PROTECT, row->source->protections.items[i].name))
            return &row->source->protections.items[i];
    return &unknown;
}

static void read_lists(uf_report_workspace *workspace, uf_report_source *source) {
    const json_t *untested = json_object_get(source->document, "untested"),
                 *builds = json_object_get(source->document, "builds");
    json_t *metrics = json_object_get(source->document, "clean_metrics");
    UF_TAKE_LIST(workspace, &source->untested, json_array_size(untested));
    for (size_t i = 0; i < source->untested.count; i++)
        source->untested.items[i] = text_at(untested, i);
    UF_TAKE_LIST(workspace, &source->builds, json_array_size(builds));
    for (size_t i = 0; i < source->builds.count; i++)
        source->builds.items[i] =
            (uf_report_build){.version = uf_json_text(json_array_get(builds, i), "version", "-"),
                              .sources = uf_json_text(json_array_get(builds, i), "source", "-"),
                              .isa = uf_json_text(json_array_get(builds, i), "isa", "-")};
    UF_TAKE_LIST(workspace, &source->clean_metrics, json_object_size(metrics));
    void *metric = json_object_iter(metrics);
    for (size_t i = 0; i < source->clean_metrics.count; i++, metric = json_object_iter_next(metrics, metric))
        source->clean_metrics.items[i] = (uf_named_score){
            .name = json_object_iter_key(metric), .value = uf_field(metrics, json_object_iter_key(metric))};
}

/* Earlier files say what they left out only in words, and there each count of sites, bits or rows starts with
 * its number. They did not count the bits that a narrow type lacks. */
static bool struck_every_bit(const uf_report_source *source) {
    for (size_t i = 0; i < source->untested.count; i++)
        if (strspn(source->untested.items[i], "0123456789"))
            return false;
    return true;
}

/* Earlier files do not record it. */
static uf_interval read_range(const uf_report_source *source) {
    const json_t *range = json_object_get(source->document, "range"), *high = json_array_get(range, 1);
    if (json_is_number(json_array_get(range, 0)))
        return (uf_interval){.low = json_number_value(json_array_get(range, 0)),
                             .high = json_is_number(high) ? json_number_value(high) : INFINITY};
    if (source->lower_is_better)
        return (uf_interval){.low = 1, .high = INFINITY};
    return (uf_interval){.low = strcmp(source->task, "sts") ? 0 : -100, .high = 100};
}

static void read_heading(uf_report_source *source) {
    const json_t *json = source->document, *settings = settings_of(source),
                 *exposure = json_object_get(json, "exposure"), *dry_run = json_object_get(json, "dry_run");
    source->file = text_in(json, "file"), source->command = uf_json_text(json, "command", NULL);
    source->model = text_in(json, "model"), source->data = text_in(json, "data");
    source->task = text_in(json, "task"), source->metric = text_in(json, "metric");
    source->columns = text_in(json, "columns"), source->prefix = text_in(json, "prefix");
    source->dtype = uf_json_text(settings, "dtype", text_in(json, "dtype"));
    source->fault_model = text_in(json, "fault_model");
    source->truncated = uf_field(json, "truncated"), source->clean = uf_field(json, "clean");
    source->margin = uf_field(settings, "margin");
    source->lower_is_better = !strcmp(source->task, "perplexity");
    source->is_fidelity = !strcmp(source->task, "fidelity");
    source->range = read_range(source);
    source->has_judge = uf_judge_read(settings, &source->judge);
    source->arithmetic = number_or(settings, "arithmetic", dry_run ? NAN : UF_OLD_ARITHMETIC);
    source->asked_for_faults = uf_field_is_true(json, "struck");
    source->constant_bits = uf_field(exposure, "constants");
    source->weight_bits = uf_field(exposure, "weights");
    source->activation_bits = uf_field(exposure, "activations");
    source->superseded = uf_json_text(json, "superseded", NULL);
    source->redone_runs = uf_field(json, "redone");
    source->hashes.model = uf_json_text(settings, "model", "-");
    source->hashes.data = uf_json_text(settings, "data", "-");
    source->hashes.tokens = uf_json_text(settings, "tokens", "-");
    source->hashes.decoding = uf_json_text(settings, "decoding", "-");
    source->hashes.faults = uf_json_text(settings, "faults", "-");
    source->dry_run.given = dry_run != NULL, source->dry_run.at_most = uf_field_is_true(dry_run, "at_most");
    source->dry_run.cells = uf_field(dry_run, "cells"), source->dry_run.runs = uf_field(dry_run, "runs");
    source->dry_run.seconds = uf_field(dry_run, "seconds");
    source->dry_run.likely_seconds = uf_field(dry_run, "likely_seconds");
    source->dry_run.judge = text_in(json, "judge"), source->dry_run.harm = text_in(json, "harm");
}

static bool read_sizes(uf_report_source *source) {
    int64_t rows = 0, inputs = 0;
    const bool sound = uf_json_whole(json_object_get(source->document, "rows"), 1, UINT32_MAX, &rows) &&
                       uf_json_whole(json_object_get(source->document, "inputs"), rows,
                                     UF_MIN(2 * rows, UINT32_MAX), &inputs) &&
                       inputs % rows == 0;
    source->rows = (size_t)rows, source->inputs = (size_t)inputs;
    return sound;
}

/* Files that were edited or damaged get no further than this. */
bool uf_read_results(uf_report_workspace *workspace, uf_report_source *source, unflip_error *err) {
    const json_t *cells = json_object_get(source->document, "cells");
    const double count = (double)json_array_size(cells);
    read_heading(source);
    read_protections(workspace, source);
    read_lists(workspace, source);
    source->struck_every_bit = struck_every_bit(source);
    source->planned_cells = uf_field(source->document, "planned_cells");
    source->finished =
        count > 0 && (isnan(source->planned_cells) || json_object_get(source->document, "seconds"));
    const bool sized = read_sizes(source);
    if (count > 0 ? !sized || !source->has_judge || !read_cells(workspace, source, cells)
                  : cells && !(source->planned_cells > 0))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: its results are damaged", source->file);
    return uf_workspace_is_whole(workspace, err);
}
