/* From single faults to a failure rate. docs/reports.md derives the formulas. */
#include "base/words.h"
#include "report/review.h"
#include "report/words.h"

static const double HOUR = 3600, DAY = 86400, FIT = 1e9 * 3600 /* seconds */, MEGABIT = 1e6;

/* Each target's bound has half of the risk. */
static const double EACH_CONFIDENCE = (1 + UF_CONFIDENCE) / 2;

static bool read_duration(const char *flag, const char *text, double *seconds, unflip_error *err) {
    static const char *const names[] = {"us", "ms", "s", "min", "h", "d", "y"};
    const double sizes[] = {1e-6, 1e-3, 1, 60, HOUR, DAY, 365.25 * DAY};
    char *unit;
    const double number = strtod(text, &unit);
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (!strcmp(unit + strspn(unit, " "), names[i]) && (*seconds = number * sizes[i]) >= 1e-9 &&
            *seconds <= 1e12)
            return true;
    return uf_fail(err, UNFLIP_ERROR_USAGE,
                   "%s: \"%s\" is not a time such as 20ms, 1s, 5min, 8000h, 30d or 5y", flag, text);
}

bool uf_read_mission(uf_review *review, unflip_error *err) {
    const unflip_report_options *o = review->options;
    uf_mission *m = &review->mission;
    if (!o->fit_per_mbit && !o->upsets_per_bit_day && !o->inference_rate && !o->mission && !o->scrub &&
        !o->latency)
        return true;
    if (!o->fit_per_mbit == !o->upsets_per_bit_day || !o->inference_rate || !o->mission)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "a mission needs --mission, --inference-rate, and one of --fit-per-mbit and "
                       "--upsets-per-bit-day");
    if (!(o->fit_per_mbit
              ? uf_number("--fit-per-mbit", o->fit_per_mbit, 1e-12, 1e18, &m->upsets, err)
              : uf_number("--upsets-per-bit-day", o->upsets_per_bit_day, 1e-30, 1e6, &m->upsets, err)) ||
        !uf_number("--inference-rate", o->inference_rate, 1e-9, 1e9, &m->inferences, err) ||
        !read_duration("--mission", o->mission, &m->length, err))
        return false;
    m->upsets /= o->fit_per_mbit ? FIT * MEGABIT : DAY;
    m->scrub = m->length, m->latency = 1 / m->inferences;
    const bool ok = (!o->scrub || read_duration("--scrub", o->scrub, &m->scrub, err)) &&
                    (!o->latency || read_duration("--latency", o->latency, &m->latency, err));
    m->scrub = fmin(m->scrub, m->length);
    return ok;
}

/* Both of these lose every digit to cancellation where x is small, as it usually is. */
double uf_chance_of_use(const uf_mission *mission, double share) {
    const double x = mission->inferences * mission->scrub * share;
    return x < 1e-4 ? x / 2 * (1 - x / 3) : 1 + expm1(-x) / x;
}

static double excess_over_log(double x) {
    return x < 1e-4 ? x * x * (0.5 - x / 3 + x * x / 4) : x - log1p(x);
}

/* Bits at risk, each for the share of an inference that it lives; weights live throughout. */
static double exposure_of(const json_t *cell) {
    return uf_field(cell, "bits_at_risk") *
           (isnan(uf_field(cell, "lifetime")) ? 1 : uf_field(cell, "lifetime"));
}

static uf_term silent_use(const json_t *cell) {
    return (uf_term){exposure_of(cell), 1, uf_field(cell, "_silent_use")};
}

/* Faults are drawn evenly over a cell's values, which upsets are not if those differ in width or lifetime. */
static uf_term most_silent_use(const json_t *cell) {
    return (uf_term){exposure_of(cell) * fmax(1, uf_field(cell, "unevenness")), 1,
                     uf_field(cell, "_silent_use")};
}

/* One target's share, in events a second. */
typedef struct {
    double bits, upsets, silent, silent_high, detected, results;
} hazard;

static hazard hazard_of(const uf_mission *m, const json_t *cells) {
    if (!cells)
        return (hazard){0};
    const bool weights = uf_strikes_weights(uf_first(cells));
    const double rate = m->upsets * (weights ? 1 : m->inferences * m->latency);
    const uf_ratio silent = uf_bound_ratio(cells, silent_use, !weights, EACH_CONFIDENCE),
                   most = uf_bound_ratio(cells, most_silent_use, !weights, EACH_CONFIDENCE);
    hazard h = {silent.weight, rate * silent.weight, rate * silent.weight * silent.value};
    h.silent_high = isnan(most.upper) ? NAN : fmin(h.upsets, rate * most.weight * most.upper);
    for (UF_EACH(cell, cells)) {
        h.detected += rate * exposure_of(cell.json) * uf_field(cell.json, "_detected_use");
        h.results += rate * exposure_of(cell.json) * fmax(0, uf_field(cell.json, "silent_percent")) / 100 *
                     (weights ? m->inferences * m->scrub / 2 : 1);
    }
    return h;
}

static const char *why_unfit(const uf_review *review, const json_t *cell) {
    if (uf_field(cell, "count") != 1 || !uf_field_is(cell, "kind", "flip"))
        return "it takes a campaign of single flips, without --rate, --count, --kind or --faults";
    return uf_source_of(review, cell)->store ? NULL : "it takes the runs, which only a campaign's file holds";
}

/* Upsets strike values at rest; faults in computing stand in where only they were run. */
static const char *choose_cells(const json_t *settings, const json_t *chosen[2]) {
    const json_t *found[3] = {0}; /* weights, activations at rest, as computed */
    for (UF_EACH(setting, settings)) {
        const int place = uf_strikes_weights(setting.json)                ? 0
                          : uf_field_is(setting.json, "strike", "memory") ? 1
                                                                          : 2;
        if (found[place])
            return "two campaigns strike the same target; choose one with --where";
        found[place] = json_object_get(setting.json, "_cells");
    }
    chosen[0] = found[0], chosen[1] = found[1] ? found[1] : found[2];
    return NULL;
}

static void set_rates(json_t **row, const uf_mission *m, const json_t *const chosen[2]) {
    const hazard w = hazard_of(m, chosen[0]), a = hazard_of(m, chosen[1]);
    const double overlap = excess_over_log((w.upsets - w.silent_high) * m->scrub) / m->scrub,
                 rate = w.silent + a.silent, high = w.silent_high + overlap + a.silent_high;
    const struct {
        const char *key;
        double value;
    } columns[] = {{"weight_bits", w.bits},
                   {"activation_bits", a.bits},
                   {"upset_fit", (w.upsets + a.upsets) * FIT},
                   {"faults_per_scrub", w.upsets * m->scrub},
                   {"weights_fit", w.silent * FIT},
                   {"activations_fit", a.silent * FIT},
                   {"fit", rate * FIT},
                   {"fit_high", high * FIT},
                   {"overlap_fit", overlap * FIT},
                   {"failure_percent", -100 * expm1(-rate * m->length)},
                   {"failure_percent_high", -100 * expm1(-high * m->length)},
                   {"silent_results", (w.results + a.results) * m->length},
                   {"detected_fit", (w.detected + a.detected) * FIT}};
    for (size_t i = 0; i < UF_COUNT(columns); i++)
        uf_json_set(row, columns[i].key, uf_json_number(columns[i].value));
}

/* `settings` are rows of the coverage table that are about one system. */
static json_t *mission_row(const uf_review *review, const json_t *settings) {
    const json_t *chosen[2] = {0};
    const char *reason = choose_cells(settings, chosen);
    json_t *row = uf_axes_of(uf_first(settings), UF_AXIS_MODEL | UF_AXIS_DATA | UF_AXIS_DTYPE |
                                                     UF_AXIS_SHAPE | UF_AXIS_FLIPS | UF_AXIS_PROTECT);
    uf_json_set(&row, "targets",
                uf_json_string(reason       ? NULL
                               : !chosen[0] ? "activations"
                               : chosen[1]  ? "weights and activations"
                                            : "weights"));
    if (!reason)
        set_rates(&row, &review->mission, chosen);
    for (int i = 0; i < 2; i++)
        reason = reason || !chosen[i] ? reason : uf_why_no_bound(uf_first(chosen[i]));
    uf_json_set(&row, "note", uf_json_string(reason));
    uf_json_set(&row, "_settings", json_incref((json_t *)settings));
    return row;
}

/* Names do not tell models or plans apart, and their hashes do. */
static json_t *system_of(const uf_review *review, const json_t *setting) {
    const uf_report_source *source = uf_source_of(review, setting);
    const json_t *known = json_object_get(source->about, "settings");
    const char *plan = "";
    for (UF_EACH(pair, json_object_get(known, "protect")))
        if (json_equal(uf_first(pair.json), json_object_get(setting, "protect")))
            plan = json_string_value(json_array_get(pair.json, 1));
    return json_sprintf("%s %s %g %g %g", uf_json_text(known, "model", ""), plan ? plan : "",
                        uf_setting(source, "mode"), source->limit, uf_field(setting, "flips"));
}

static bool same_system(const json_t *a, const json_t *b) {
    return json_equal(json_object_get(a, "_system"), json_object_get(b, "_system")) &&
           uf_same_axes(a, b, UF_AXIS_DATA | UF_AXIS_DTYPE | UF_AXIS_SHAPE | UF_AXIS_PROTECT);
}

static bool join_system(const uf_review *review, json_t *systems, json_t *setting) {
    if (json_object_set_new(setting, "_system", system_of(review, setting)))
        return false;
    for (UF_EACH(system, systems))
        if (same_system(uf_first(system.json), setting))
            return !json_array_append(system.json, setting);
    return !json_array_append_new(systems, json_pack("[O]", setting));
}

bool uf_work_out_missions(uf_review *review, unflip_error *err) {
    json_t *systems = json_array();
    const char *reason = "no finished campaign was given";
    bool ok = systems != NULL;
    for (UF_EACH(setting, review->mission.upsets > 0 ? review->coverage : NULL))
        if (!(reason = why_unfit(review, setting.json)))
            ok = ok && join_system(review, systems, setting.json);
    review->missions = ok ? json_array() : NULL;
    for (UF_EACH(system, systems))
        uf_json_append(&review->missions, mission_row(review, system.json));
    json_decref(systems);
    return uf_json_checked(review->missions, err) &&
           (review->mission.upsets == 0 || json_array_size(review->missions) ||
            uf_fail(err, UNFLIP_ERROR_USAGE, "no failure rate can be given: %s", reason));
}

static json_t *strings_json(const char *const *texts, size_t count) {
    json_t *json = json_array();
    for (size_t i = 0; i < count; i++)
        uf_json_append(&json, json_string(texts[i]));
    return json;
}

json_t *uf_mission_method(const uf_review *review) {
    static const char *const formula[] = {
        "A = u · r · t · Σ (bits · lifetime · s)      over the cells of activations",
        "W = u · Σ (bits · mean g)                    over the cells of weights",
        "g = 1 − (1 − exp(−x)) / x,  x = r · T · s    for each fault in the weights",
        "failure rate = A + W",
        "upper bound  = A⁺ + W⁺ + (y − ln(1 + y)) / T,  y = (u · weight bits − W⁺) · T",
        "chance of a failure = 1 − exp(−rate · M)"};
    static const char *const assumptions[] = {
        "A failure is a silent harmful result, and s is the share of the inputs for which a fault gives one. "
        "Results "
        "that are refused are counted apart, and harm that a protection does without any fault is not a part "
        "of this.",
        "Upsets come at a steady rate, independently and evenly over the bits, and each is one fault of the "
        "campaign's "
        "shape. The memory has no error correction of its own.",
        "Only the sites and bits that the campaigns struck are counted. Code, pointers, logic and the "
        "protection's own "
        "data are not.",
        "Inferences come at random times, with inputs drawn from the campaign's data, each of the mean "
        "length. Other "
        "inputs may be harmed by faults that these are not.",
        "An activation is at risk from the op that makes it to the last that reads it, and an op takes time "
        "in "
        "proportion to its arithmetic. Where a campaign did not record this, it is at risk for the whole "
        "inference. "
        "Faults in computing stand in for faults at rest, unless those were run. An inference meets one "
        "fault at most.",
        "A fault in the weights stays until the next scrub, which removes every one; g is the chance that it "
        "meets an "
        "input that it harms before then. Without repair, a scrub means loading the weights again.",
        "The estimate takes faults that build up between scrubs to act independently. The bound does not: "
        "its last "
        "term counts every interval that holds two or more as a failure.",
        "A⁺ and W⁺ are one-sided 97.5% bounds, so that their sum holds at 95%. The upset rate is taken as "
        "exact.",
        "This is evidence for a safety case. It is no certification, and assigns no integrity level."};
    const uf_mission *m = &review->mission;
    if (m->upsets == 0)
        return json_null();
    json_t *json = json_object();
    uf_json_set(
        &json, "inputs",
        json_sprintf(
            "u = %.4g FIT/Mbit (%.4g upsets per bit and day); r = %g inferences a second; t = %s an "
            "inference; T = %s between scrubs; M = %s. A FIT is one in 10⁹ hours, and a Mbit is 10⁶ bits.",
            m->upsets * FIT * MEGABIT, m->upsets * DAY, m->inferences, uf_duration_text(m->latency).text,
            uf_duration_text(m->scrub).text, uf_duration_text(m->length).text));
    uf_json_set(&json, "formula", strings_json(formula, UF_COUNT(formula)));
    uf_json_set(&json, "assumptions", strings_json(assumptions, UF_COUNT(assumptions)));
    return json;
}
