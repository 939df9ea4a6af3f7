/* Each setting's silent harm and coverage, with their bounds. */
#include "report/source.h"

static const char *why_no_bound(const uf_report_row *cell) {
    if (!uf_draws_faults(&cell->at))
        return "the faults were listed, and not drawn at random";
    if (cell->sampled_rows)
        return "a sample of rows favours large faults, and its results decided its size; scan without a "
               "margin";
    return cell->sampled ? "the results decided how many trials were run; scan without a margin" : NULL;
}

static const char *why_no_silent_bound(const uf_report_row *setting) {
    if (uf_nothing_struck(setting))
        return "nothing was struck";
    for (UF_EACH_ROW(cell, setting->cells))
        if (why_no_bound(cell))
            return why_no_bound(cell);
    return NULL;
}

static const char *why_no_coverage(const uf_report_row *setting) {
    if (uf_is_unprotected(&setting->at))
        return UF_NO_PROTECTION;
    if (uf_nothing_struck(setting))
        return "nothing was struck";
    if (!setting->source->store)
        return "pairing needs the runs, which only a campaign's file holds";
    if (isnan(setting->dangerous))
        return "the same faults were not run unprotected; add none to the scan's protections";
    return setting->dangerous > 0 ? why_no_silent_bound(setting)
                                  : "none of the faults was harmful without protection";
}

static uf_percent_bound bound_or_note(double percent, const char *method, const char *note) {
    return note ? (uf_percent_bound){.percent = NAN, .note = note}
                : (uf_percent_bound){.percent = percent, .method = method};
}

static void set_bounds(uf_report_row *setting) {
    uf_ratio silent = {0}, missed = {0};
    const uf_report_row *before = NULL;
    for (UF_EACH_ROW(cell, setting->cells)) {
        uf_ratio_term term = {.weight = uf_cell_weight(cell),
                              .draws = uf_independent_faults(cell),
                              .base = 1,
                              .events = uf_silent_percent(cell) / 100,
                              .same_places = uf_strike_same_places(before, cell)};
        uf_ratio_add(&silent, term);
        term.base = cell->dangerous_share, term.events = cell->dangerous_share - cell->covered_share;
        uf_ratio_add(&missed, term);
        before = term.weight > 0 ? cell : before;
    }
    const uf_ratio_bound most_silent =
                             uf_ratio_upper(&silent, !uf_strikes_weights(&setting->at), UF_CONFIDENCE),
                         most_missed = uf_ratio_upper(&missed, true, UF_CONFIDENCE);
    setting->silent_high =
        bound_or_note(100 * most_silent.upper, most_silent.method, why_no_silent_bound(setting));
    setting->coverage = 100 * (1 - uf_ratio_value(&missed));
    setting->coverage_low =
        bound_or_note(100 * (1 - most_missed.upper), most_missed.method, why_no_coverage(setting));
}

uf_report_rows uf_settings_of(uf_report_workspace *workspace, uf_report_rows cells) {
    const uf_report_rows settings = uf_pool_cells(workspace, cells, UF_SETTING_AXES);
    for (UF_EACH_ROW(setting, settings)) {
        setting->inputs = (double)setting->source->inputs;
        setting->cost = uf_protection_of(setting)->cost;
        set_bounds(setting);
    }
    return settings;
}
