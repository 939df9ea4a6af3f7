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

static uf_ratio_term silent_term(const uf_report_row *cell, const uf_report_row *before, double share) {
    return (uf_ratio_term){.weight = uf_cell_weight(cell),
                           .draws = uf_independent_faults(cell),
                           .base = 1,
                           .events = share,
                           .same_places = uf_strike_same_places(before, cell)};
}

static void set_bounds(uf_report_row *setting) {
    uf_ratio silent = {0}, missed = {0};
    const uf_report_row *before = NULL;
    for (UF_EACH_ROW(cell, setting->cells)) {
        uf_ratio_term term = silent_term(cell, before, uf_silent_percent(cell) / 100);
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

/* The field counts any change of the output that nobody is told of as silent data corruption. A vulnerability
 * factor is the chance that one fault shows, and so means nothing where a run has more. */
static void set_usual_terms(uf_report_row *setting) {
    const double *percent = setting->outcome_percent;
    const bool single = uf_axis_number(&setting->at, UF_AXIS_COUNT) == 1;
    setting->sdc_percent = percent[UF_TOLERABLE] + percent[UF_SILENT];
    setting->avf_percent = single ? setting->sdc_percent + percent[UF_DETECTED] : NAN;
    setting->critical_avf_percent = single ? percent[UF_SILENT] + percent[UF_DETECTED] : NAN;
}

uf_report_rows uf_settings_of(uf_report_workspace *workspace, uf_report_rows cells) {
    const uf_report_rows settings = uf_pool_cells(workspace, cells, UF_SETTING_AXES);
    for (UF_EACH_ROW(setting, settings)) {
        setting->inputs = (double)setting->source->inputs;
        setting->cost = uf_protection_of(setting)->cost;
        set_bounds(setting);
        set_usual_terms(setting);
    }
    return settings;
}

/* Intervals of silent harm */

static double silent_share(const uf_report_row *cell, uf_silent_part part) {
    const double percent = part == UF_ALL_SILENT      ? uf_silent_percent(cell)
                           : part == UF_FINITE_SILENT ? cell->silent_finite_percent
                                                      : cell->silent_non_finite_percent;
    return percent / 100;
}

/* The bound on the harmed runs and the bound on the others, each with half of the risk. */
static uf_interval drawn_interval(uf_report_rows cells, uf_silent_part part) {
    const double confidence = (1 + UF_CONFIDENCE) / 2;
    const bool binary = !uf_strikes_weights(&cells.items[0]->at);
    uf_ratio harmed = {0}, spared = {0};
    const uf_report_row *before = NULL;
    for (UF_EACH_ROW(cell, cells)) {
        uf_ratio_term term = silent_term(cell, before, silent_share(cell, part));
        uf_ratio_add(&harmed, term);
        term.events = 1 - term.events;
        uf_ratio_add(&spared, term);
        before = term.weight > 0 ? cell : before;
    }
    return (uf_interval){100 * (1 - uf_ratio_upper(&spared, binary, confidence).upper),
                         100 * uf_ratio_upper(&harmed, binary, confidence).upper};
}

static uf_interval cell_interval(uf_report_row *cell, uf_silent_part part) {
    if (!why_no_bound(cell))
        return drawn_interval((uf_report_rows){&cell, 1}, part);
    return part == UF_ALL_SILENT && !cell->source->recounted ? cell->sampled_silent : UF_NO_INTERVAL;
}

/* Cells of different settings may meet the very same faults. The mean of their
 * intervals' ends is wide enough however their errors go together. */
void uf_set_silent_interval(uf_report_row *row, uf_silent_part part) {
    const uf_report_rows cells = row->cells.count ? row->cells : (uf_report_rows){&row, 1};
    bool independent = !(uf_varying_axes(cells) & UF_SETTING_AXES);
    for (UF_EACH_ROW(cell, cells))
        independent &= !why_no_bound(cell);
    if (independent) {
        row->silent_interval = drawn_interval(cells, part);
        return;
    }
    uf_weighted_mean low = {0}, high = {0};
    for (UF_EACH_ROW(cell, cells)) {
        const uf_interval own = cell_interval(cell, part);
        uf_weighted_add(&low, own.low, uf_cell_weight(cell));
        uf_weighted_add(&high, own.high, uf_cell_weight(cell));
    }
    row->silent_interval = (uf_interval){uf_weighted_value(low), uf_weighted_value(high)};
}
