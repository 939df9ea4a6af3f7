/* A point of a figure: its value, its whisker and its place on an axis. */
#include "report/charts/figure.h"

double uf_plotted_value(const uf_figure *figure, const uf_report_row *point) {
    switch (figure->value) {
    case UF_PLOT_SCORE: return point->score;
    case UF_PLOT_LEAST: return point->least;
    case UF_PLOT_GREATEST: return point->greatest;
    case UF_PLOT_DROP: return point->drop;
    case UF_PLOT_DROP_PERCENT: return point->drop_percent;
    case UF_PLOT_SILENT: return uf_silent_percent(point);
    case UF_PLOT_SILENT_FINITE: return point->silent_finite_percent;
    default: return point->silent_non_finite_percent;
    }
}

static uf_interval range_of_cells(const uf_figure *figure, const uf_report_row *point) {
    uf_interval range = UF_NO_INTERVAL;
    for (UF_EACH_ROW(cell, point->cells))
        range = (uf_interval){fmin(range.low, uf_plotted_value(figure, cell)),
                              fmax(range.high, uf_plotted_value(figure, cell))};
    return range;
}

static uf_interval ends_of(const uf_figure *figure, const uf_report_row *point) {
    const bool range = figure->whiskers == UF_WHISKERS_RANGE;
    const double low = range ? point->least : point->low, high = range ? point->greatest : point->high,
                 percent = figure->value == UF_PLOT_DROP_PERCENT ? 100 / fabs(point->clean) : 1;
    switch (figure->value) {
    case UF_PLOT_SCORE: return (uf_interval){low, high};
    case UF_PLOT_LEAST:
    case UF_PLOT_GREATEST: return UF_NO_INTERVAL;
    case UF_PLOT_DROP:
    case UF_PLOT_DROP_PERCENT:
        return (uf_interval){percent * uf_drop_to(point, low), percent * uf_drop_to(point, high)};
    default: return range ? range_of_cells(figure, point) : point->silent_interval;
    }
}

uf_interval uf_whisker_of(const uf_figure *figure, const uf_report_row *point) {
    const uf_interval ends = ends_of(figure, point);
    const bool shown =
        figure->whiskers != UF_WHISKERS_NONE && isfinite(ends.high - ends.low) && ends.high != ends.low;
    return shown ? ends : UF_NO_INTERVAL;
}

uf_phrase uf_whisker_note(const uf_figure *figure, const char *whiskers) {
    bool some = false, all = true;
    for (UF_EACH_ROW(point, figure->points)) {
        const bool has_one = !isnan(uf_whisker_of(figure, point).low);
        some |= has_one, all &= has_one || uf_struck_runs(point) == 0;
    }
    const uf_phrase note = figure->whiskers == UF_WHISKERS_RANGE
                               ? uf_say("%s: least to greatest", whiskers)
                               : uf_say("%s: 95%% interval%s", whiskers, all ? "" : ", where there is one");
    return uf_say("%s", some ? uf_label(figure, note.text) : "");
}

/* A scale spans a twentieth of the clean score at least, so that noise does not look like harm. */
void uf_widen_range(const uf_figure *figure, const uf_report_row *point, double *least, double *most) {
    const double span = uf_plots_silent_harm(figure)            ? 0
                        : figure->value == UF_PLOT_DROP_PERCENT ? 5
                                                                : fabs(point->clean) / 20;
    if (uf_plots_score(figure) && !point->source->lower_is_better)
        *least = fmin(*least, *most - span);
    else
        *most = fmax(*most, *least + span);
}

void uf_hover_point(uf_canvas *canvas, const uf_figure *figure, const uf_report_row *point) {
    uf_phrase lines[8] = {
        uf_axes_text(&point->at, figure->axes[0] | figure->axes[1] | figure->axes[2] | figure->title_axes),
        uf_say("%s: %.6g (%.6g without faults)", uf_metric_name(point->source->metric), point->score,
               point->clean)};
    if (!isnan(point->low))
        lines[2] = uf_say("95%% interval: %.6g to %.6g", point->low, point->high);
    if (point->cell_count > 1)
        lines[3] = uf_say("the mean of %.0f cells, from %.6g to %.6g", point->cell_count, point->least,
                          point->greatest);
    if (!isnan(uf_silent_percent(point)))
        lines[4] = uf_say("silently harmed: %.6g%%", uf_silent_percent(point));
    if (figure->value == UF_PLOT_SILENT && !isnan(point->silent_interval.low))
        lines[4] = uf_say("%s (95%% interval %.6g to %.6g)", lines[4].text, point->silent_interval.low,
                          point->silent_interval.high);
    if (point->silent_non_finite_percent > 0)
        lines[5] = uf_say("finite: %.6g%%, not finite: %.6g%%", point->silent_finite_percent,
                          point->silent_non_finite_percent);
    lines[6] = uf_say("%s%s, %s of them silent", uf_counted(point->runs, "run").text,
                      point->sampled ? " in a sample" : "", uf_count_text(point->outcomes[UF_SILENT]).text);
    if (point->outcomes[UF_NOT_LANDED] > 0)
        lines[7] = uf_say("no fault met %s", uf_counted(point->outcomes[UF_NOT_LANDED], "run").text);
    uf_begin_hover(canvas, lines, UF_COUNT(lines));
}

bool uf_marks_non_finite(const uf_figure *figure) {
    bool any = false;
    for (UF_EACH_ROW(point, figure->points))
        any |= point->silent_non_finite_percent > 0;
    return any && figure->value == UF_PLOT_SILENT;
}

bool uf_marks_unstruck(const uf_figure *figure) {
    bool any = false;
    for (UF_EACH_ROW(point, figure->points))
        any |= uf_struck_runs(point) == 0;
    return any;
}

size_t uf_level_of(uf_report_rows levels, unsigned axis, const uf_report_row *point) {
    for (size_t i = 0; i < levels.count; i++)
        if (uf_same_axes(&levels.items[i]->at, &point->at, axis))
            return i;
    return 0;
}
