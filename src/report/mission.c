/* Reads a mission, and finds what the campaigns tested of each model that flies it. */
#include "base/words.h"
#include "report/review.h"

static const double HOUR = 3600, DAY = 86400, MEGABIT = 1e6;

static bool read_duration(const char *option, const char *text, double *seconds, unflip_error *err) {
    static const char *const names[] = {"us", "ms", "s", "min", "h", "d", "y"};
    const double sizes[] = {1e-6, 1e-3, 1, 60, HOUR, DAY, 365.25 * DAY};
    char *unit;
    const double number = strtod(text, &unit);
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (!strcmp(unit + strspn(unit, " "), names[i]) && (*seconds = number * sizes[i]) >= 1e-9 &&
            *seconds <= 1e12)
            return true;
    return uf_fail(err, UNFLIP_ERROR_USAGE,
                   "%s: \"%s\" is not a time such as 20ms, 1s, 5min, 8000h, 30d or 5y", option, text);
}

bool uf_read_mission(uf_review *review, unflip_error *err) {
    const unflip_report_options *o = review->options;
    uf_mission *m = &review->mission;
    if (!o->fit_per_mbit && !o->upsets_per_bit_day && !o->inference_rate && !o->mission && !o->scrub &&
        !o->latency)
        return true;
    if (!o->fit_per_mbit == !o->upsets_per_bit_day || !o->inference_rate || !o->mission)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "a mission needs `mission`, `inference_rate`, and one of `fit_per_mbit` and "
                       "`upsets_per_bit_day`");
    if (!(o->fit_per_mbit
              ? uf_number("`fit_per_mbit`", o->fit_per_mbit, 1e-12, 1e18, &m->upsets, err)
              : uf_number("`upsets_per_bit_day`", o->upsets_per_bit_day, 1e-30, 1e6, &m->upsets, err)) ||
        !uf_number("`inference_rate`", o->inference_rate, 1e-9, 1e9, &m->inferences, err) ||
        !read_duration("`mission`", o->mission, &m->length, err))
        return false;
    m->upsets /= o->fit_per_mbit ? UF_FIT_SECONDS * MEGABIT : DAY;
    m->scrub = m->length, m->latency = 1 / m->inferences;
    const bool ok = (!o->scrub || read_duration("`scrub`", o->scrub, &m->scrub, err)) &&
                    (!o->latency || read_duration("`latency`", o->latency, &m->latency, err));
    m->scrub = fmin(m->scrub, m->length);
    return ok;
}

/* What was tested, and what was not */

/* Bits at risk, each for the share of an inference that it lives; weights live throughout. */
static double exposure_of(const uf_report_row *cell) {
    return cell->bits_at_risk * (isnan(cell->lifetime) ? 1 : cell->lifetime);
}

static double whole_exposure(const uf_report_source *source, bool weights) {
    return weights ? source->weight_bits : source->activation_bits;
}

static bool asks_about_chosen_cells(const uf_review *review) {
    return review->where_axes & UF_PLACE_AXES;
}

static bool asks_about_target(const uf_review *review, bool weights) {
    bool chosen = !(review->where_axes & UF_AXIS_TARGET);
    for (UF_EACH_ROW(setting, review->settings))
        chosen |= uf_strikes_weights(&setting->at) == weights;
    return chosen;
}

/* The target's bits that lie in none of the setting's cells. NaN if its file does not say. */
static double bits_outside(const uf_review *review, const uf_report_row *setting) {
    if (asks_about_chosen_cells(review))
        return 0;
    const double whole = whole_exposure(setting->source, uf_strikes_weights(&setting->at));
    if (isnan(whole))
        return setting->source->struck_every_bit && setting->finished ? 0 : NAN;
    double outside = whole;
    for (UF_EACH_ROW(cell, setting->cells))
        outside -= exposure_of(cell);
    return outside < 1e-8 * whole ? 0 : outside; /* results keep ten digits */
}

static uf_target_risk risk_of_struck_target(const uf_review *review, const uf_report_row *setting) {
    uf_target_risk risk = {.untested_bits = bits_outside(review, setting),
                           .no_bound = setting->silent_high.note != NULL};
    const uf_report_row *before = NULL;
    for (UF_EACH_ROW(cell, setting->cells)) {
        const double tested = uf_struck_runs(cell) > 0 ? exposure_of(cell) * uf_read_share(cell) : 0;
        risk.untested_bits += cell->hides_unread_rows ? NAN : exposure_of(cell) - tested;
        if (!(tested > 0))
            continue;
        uf_add_tested_cell(&risk, (uf_tested_cell){.bits = tested,
                                                   .unevenness = cell->unevenness,
                                                   .draws = uf_independent_faults(cell),
                                                   .same_places = uf_strike_same_places(before, cell),
                                                   .failing = cell->failing_share,
                                                   .refusing = cell->refusing_share,
                                                   .silent_share = uf_silent_percent(cell) / 100});
        before = cell;
    }
    return risk;
}

static uf_target_risk risk_of(const uf_review *review, uf_mission_row *row, bool weights) {
    const uf_report_row *own = weights ? row->weights : row->activations,
                        *other = weights ? row->activations : row->weights;
    if (own)
        return risk_of_struck_target(review, own);
    row->lacks_a_target = asks_about_target(review, weights);
    if (!row->lacks_a_target || !other)
        return (uf_target_risk){0};
    return (uf_target_risk){
        .untested_bits = asks_about_chosen_cells(review) ? NAN : whole_exposure(other->source, weights)};
}

static const char *why_no_bound(const uf_mission_row *row, const uf_target_risk *weights,
                                const uf_target_risk *activations) {
    if (row->weights && weights->no_bound)
        return row->weights->silent_high.note;
    if (row->activations && activations->no_bound)
        return row->activations->silent_high.note;
    if (!isnan(weights->untested_bits + activations->untested_bits))
        return NULL;
    if (row->lacks_a_target)
        return row->weights ? "only the weights were struck" : "only the activations were struck";
    return "the campaign left bits untested, and its file does not say how many; scan again";
}

/* The injector does not strike them. `repair` verifies every bit that a run reads, so none can fail silently.
 */
static double unguarded_constant_bits(const uf_review *review, const uf_mission_row *row) {
    const uf_report_row *setting = row->weights ? row->weights : row->activations;
    const bool asked = !asks_about_chosen_cells(review) && !(review->where_axes & UF_AXIS_TARGET);
    return asked && setting && !uf_axis_is(&setting->at, UF_AXIS_PROTECT, "repair") &&
                   !isnan(setting->source->constant_bits)
               ? setting->source->constant_bits
               : 0;
}

static void set_rate(const uf_review *review, uf_mission_row *row) {
    uf_target_risk weights = risk_of(review, row, true), activations = risk_of(review, row, false);
    weights.constant_bits = unguarded_constant_bits(review, row);
    row->targets = !row->weights ? "activations" : row->activations ? "weights and activations" : "weights";
    row->rate = uf_failure_rate_of(&review->mission, &weights, &activations, UF_CONFIDENCE);
    row->note = why_no_bound(row, &weights, &activations);
    if (row->note)
        row->rate.fit_high = row->rate.failure_percent_high = NAN;
}

/* Which settings are about one system */

static const char *why_unsuitable(const uf_report_row *setting) {
    if (uf_axis_number(&setting->at, UF_AXIS_COUNT) != 1 || !uf_axis_is(&setting->at, UF_AXIS_KIND, "flip"))
        return "it takes a campaign of single flips, without `rate`, `ber`, `count`, `kind`, `list` or a "
               "fault model of your own";
    if (uf_axis_is(&setting->at, UF_AXIS_DURATION, "permanent"))
        return "an upset is a transient fault, and these are permanent";
    if (uf_axis_is(&setting->at, UF_AXIS_TARGET, "cache") ||
        (uf_has_axis(&setting->at, UF_AXIS_STEPS) && !uf_axis_is(&setting->at, UF_AXIS_STEPS, "all")))
        return "it takes faults in the activations or the weights, at all steps";
    for (UF_EACH_ROW(cell, setting->cells))
        if (uf_strikes_weights(&cell->at) && cell->runs < cell->trials * (double)cell->source->inputs)
            return "a weight fault that harms few inputs still fails a mission, so each trial must run every "
                   "input; scan with `trials` or `error`, and without `margin`, `time` or `runs`";
    return setting->source->store ? NULL : "it takes the runs, which only a campaign's file holds";
}

/* Names do not tell models or plans apart, and their hashes do. */
static bool same_system(const uf_report_row *a, const uf_report_row *b) {
    const uf_report_source *x = a->source, *y = b->source;
    return !strcmp(x->hashes.model, y->hashes.model) &&
           !strcmp(uf_protection_of(a)->hash, uf_protection_of(b)->hash) && x->arithmetic == y->arithmetic &&
           x->judge.measure == y->judge.measure && x->judge.tolerance == y->judge.tolerance &&
           uf_same_axes(&a->at, &b->at,
                        UF_AXIS_DATA | UF_AXIS_DTYPE | UF_AXIS_SHAPE | UF_AXIS_FLIPS | UF_AXIS_PROTECT);
}

/* Upsets strike values at rest; faults in computing stand in where only they were run. */
static uf_mission_row mission_row(const uf_review *review, uf_report_rows settings,
                                  const uf_report_row *first) {
    enum { WEIGHTS, AT_REST, AS_COMPUTED, KINDS };
    const uf_report_row *found[KINDS] = {0};
    uf_mission_row row = {.at = uf_only_axes(&first->at, UF_AXIS_MODEL | UF_AXIS_DATA | UF_AXIS_DTYPE |
                                                             UF_AXIS_SHAPE | UF_AXIS_FLIPS | UF_AXIS_PROTECT),
                          .rate = uf_unknown_failure_rate(),
                          .finished = true,
                          .arithmetic = first->arithmetic};
    for (UF_EACH_ROW(setting, settings)) {
        const int kind = uf_strikes_weights(&setting->at)                     ? WEIGHTS
                         : uf_axis_is(&setting->at, UF_AXIS_STRIKE, "memory") ? AT_REST
                                                                              : AS_COMPUTED;
        if (!same_system(first, setting))
            continue;
        if (found[kind])
            row.note = "two campaigns strike the same target; report on one of them";
        found[kind] = setting;
        row.finished &= setting->finished;
    }
    if (row.note)
        return row;
    row.weights = found[WEIGHTS], row.activations = found[AT_REST] ? found[AT_REST] : found[AS_COMPUTED];
    set_rate(review, &row);
    return row;
}

static bool is_first_of_its_system(uf_report_rows settings, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (same_system(settings.items[i], settings.items[index]))
            return false;
    return true;
}

/* Systems may differ only in what is no axis, such as their arithmetic. Their files then tell them apart. */
static void name_alike_rows(uf_review *review) {
    bool alike = false;
    for (size_t i = 0; i < review->missions.count; i++)
        for (size_t k = 0; k < i; k++)
            alike |= uf_same_axes(&review->missions.items[i].at, &review->missions.items[k].at, UF_ALL_AXES);
    for (size_t i = 0; alike && i < review->missions.count; i++) {
        uf_mission_row *row = &review->missions.items[i];
        const uf_report_row *setting = row->weights ? row->weights : row->activations;
        uf_set_axis(&row->at, UF_AXIS_FILE, uf_text_datum(setting ? setting->source->file : NULL));
    }
}

bool uf_work_out_missions(uf_review *review, unflip_error *err) {
    if (!uf_has_mission(review) || (review->sources.count && !review->cells.count))
        return true;
    const char *reason = "no campaign was given";
    uf_report_rows suitable = uf_new_rows(&review->workspace, review->settings.count);
    for (UF_EACH_ROW(setting, review->settings))
        if (!(reason = why_unsuitable(setting)))
            uf_add_row(&suitable, setting);
    review->missions.items = uf_take(&review->workspace, suitable.count, sizeof *review->missions.items);
    for (size_t i = 0; review->missions.items && i < suitable.count; i++)
        if (is_first_of_its_system(suitable, i))
            review->missions.items[review->missions.count++] =
                mission_row(review, suitable, suitable.items[i]);
    name_alike_rows(review);
    return uf_workspace_is_whole(&review->workspace, err) &&
           (review->missions.count ||
            uf_fail(err, UNFLIP_ERROR_USAGE, "no failure rate can be given: %s", reason));
}

unsigned uf_varying_mission_axes(const uf_review *review) {
    unsigned varying = 0;
    for (size_t i = 1; i < review->missions.count; i++)
        varying |=
            uf_differing_axes(&review->missions.items[0].at, &review->missions.items[i].at, UF_ALL_AXES);
    return varying;
}
