/* Shares of faults, with bounds that hold however a campaign spread its runs: silent harm, and coverage. */
#include "campaign/document.h"
#include "report/review.h"
#include "report/words.h"
#include "stats/intervals.h"

const char *uf_why_no_bound(const json_t *cell) {
    if (!json_object_get(cell, "target"))
        return "the faults were listed, and not drawn at random";
    if (!uf_is_sampled(cell))
        return NULL;
    return uf_strikes_weights(cell)
               ? "under --margin the results decided how many trials were run; scan with --trials instead"
               : "a --margin sample favours large faults, and its results decided its size; scan without "
                 "--margin";
}

/* The runs of a weight trial share one fault. */
static double independent_faults(const json_t *cell) {
    return uf_strikes_weights(cell) ? uf_field(cell, "trials")
                                    : uf_field(cell, "runs") - uf_field(cell, "not_landed");
}

/* A fault counts for its cell's weight over the cell's faults. Cells that differ only in their bit, which lie
 * side by side, strike the same places, so one place in all of them is a single draw. The heaviest draw
 * counts as one, and the others as fractions. */
uf_ratio uf_bound_ratio(const json_t *cells, uf_term (*term)(const json_t *), bool binary,
                        double confidence) {
    double base = 0, events = 0, weight = 0, heaviest = 0, lightest = INFINITY, draw = 0;
    const json_t *last = NULL;
    for (UF_EACH(cell, cells)) {
        const uf_term t = term(cell.json);
        if (!(t.weight > 0))
            continue;
        const double each = t.weight / independent_faults(cell.json);
        draw = each + (last && uf_same_axes(last, cell.json, UF_PLACE_AXES & ~UF_AXIS_BIT) ? draw : 0);
        heaviest = fmax(heaviest, draw), lightest = fmin(lightest, each);
        base += t.weight * t.base, events += t.weight * t.events, weight += t.weight;
        last = cell.json;
    }
    uf_ratio ratio = {events / base, NAN, weight};
    if (isnan(events) || !last || uf_why_no_bound(last))
        return ratio;
    const bool exact = (binary || events == 0) && heaviest <= lightest * (1 + 1e-9);
    ratio.method = exact ? "Clopper-Pearson" : "Hoeffding";
    ratio.upper = exact ? uf_exact_upper(round(events / heaviest), round(base / heaviest), confidence)
                        : uf_hoeffding_upper(events / heaviest, base / heaviest, confidence);
    return ratio;
}

uf_term uf_silent_term(const json_t *cell) {
    const double share = uf_field(cell, "silent_percent") / 100; /* NaN if nothing landed */
    return (uf_term){isnan(share) ? 0 : uf_cell_weight(cell), 1, share};
}

static uf_term missed_term(const json_t *cell) {
    const double dangerous = uf_field(cell, "_dangerous");
    return (uf_term){uf_silent_term(cell).weight, dangerous, dangerous - uf_field(cell, "_covered")};
}

static const char *why_no_coverage(const uf_review *review, const json_t *cell, double dangerous) {
    if (uf_field_is(cell, "protect", "none"))
        return UF_NO_PROTECTION;
    if (!uf_source_of(review, cell)->store)
        return "pairing needs the runs, which only a campaign's file holds";
    if (isnan(dangerous))
        return "the same faults were not run unprotected; add none to --protect";
    return dangerous > 0 ? uf_why_no_bound(cell) : "none of the faults was harmful without protection";
}

static void set_coverage(const uf_review *review, json_t **row, const json_t *cells) {
    static const char *const counts[] = {"dangerous", "covered", "caused"};
    for (size_t i = 0; i < UF_COUNT(counts); i++)
        uf_json_set(row, counts[i], uf_json_whole_number(uf_sum_of(cells, counts[i])));
    const char *reason = why_no_coverage(review, uf_first(cells), uf_sum_of(cells, "dangerous"));
    const uf_ratio missed = uf_bound_ratio(cells, missed_term, true, UF_CONFIDENCE);
    uf_json_set(row, "coverage", uf_json_number(100 * (1 - missed.value)));
    uf_json_set(row, "coverage_low", uf_json_number(reason ? NAN : 100 * (1 - missed.upper)));
    uf_json_set(row, "coverage_method", uf_json_string(reason ? NULL : missed.method));
    uf_json_set(row, "coverage_note", uf_json_string(reason));
}

static void set_cost(const uf_report_source *source, json_t **row) {
    const json_t *cost =
        json_object_get(json_object_get(source->about, "protections"), uf_json_text(*row, "protect", ""));
    uf_json_set(row, "inputs", json_integer((json_int_t)source->inputs));
    uf_json_set(row, "fault_free_score", uf_json_number(uf_field(cost, "score")));
    uf_json_set(row, "false_alarms", uf_json_whole_number(uf_field(cost, "false_alarms")));
    uf_json_set(row, "harmed", uf_json_whole_number(uf_field(cost, "harmed")));
    uf_json_set(row, "overhead_percent", uf_json_number(uf_field(cost, "overhead_percent")));
}

/* A sample's counts favour large faults, and only its runs can weight them back. */
static double share_of(const json_t *cell, int outcome) {
    const json_t *shares = json_object_get(cell, "_shares");
    if (uf_is_sampled(cell) && !uf_strikes_weights(cell))
        return shares ? json_number_value(json_array_get(shares, (size_t)outcome)) : NAN;
    return uf_field(cell, UF_OUTCOME_NAMES[outcome]) /
           (uf_field(cell, "runs") - uf_field(cell, "not_landed"));
}

static void set_shares(json_t **row, const json_t *cells) {
    for (int outcome = 0; outcome < UF_SILENT; outcome++) {
        double sum = 0, weight = 0;
        for (UF_EACH(cell, cells)) {
            const double own = uf_silent_term(cell.json).weight;
            sum += own > 0 ? own * share_of(cell.json, outcome) : 0, weight += own;
        }
        uf_json_set(row, uf_say("%s_percent", UF_OUTCOME_NAMES[outcome]).text,
                    uf_json_number(100 * sum / weight));
    }
}

static json_t *setting_row(const uf_review *review, json_t *merged) {
    const json_t *cells = json_object_get(merged, "_cells"), *cell = uf_first(cells);
    const uf_report_source *source = uf_source_of(review, cell);
    const uf_ratio silent = uf_bound_ratio(cells, uf_silent_term, !uf_strikes_weights(cell), UF_CONFIDENCE);
    json_t *row = uf_copy_object(merged);
    uf_json_set(&row, "_source", json_incref(json_object_get(cell, "_source")));
    uf_json_set(&row, "silent_high", uf_json_number(100 * silent.upper));
    uf_json_set(&row, "silent_method", uf_json_string(silent.method));
    uf_json_set(&row, "silent_note",
                uf_json_string(uf_is_struck(source) ? uf_why_no_bound(cell) : "there were no faults"));
    set_shares(&row, cells);
    set_coverage(review, &row, cells);
    set_cost(source, &row);
    return row;
}

bool uf_work_out_coverage(uf_review *review, unflip_error *err) {
    json_t *settings = uf_merge_rows(review->cells, UF_SETTING_AXES);
    review->coverage = settings ? json_array() : NULL;
    for (UF_EACH(merged, settings))
        uf_json_append(&review->coverage, setting_row(review, merged.json));
    json_decref(settings);
    return uf_json_checked(review->coverage, err);
}
