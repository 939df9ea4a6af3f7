/* A point of a figure: its value, its labels and its place on an axis. */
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

uf_phrase uf_plotted_label(const uf_figure *figure, const uf_report_row *point) {
    const char *metric = uf_metric_name(point->source->metric), *runs = "runs";
    for (UF_EACH_ROW(other, figure->points))
        runs = other->outcomes[UF_NOT_LANDED] > 0 ? "struck runs" : runs;
    switch (figure->value) {
    case UF_PLOT_SCORE: return uf_say("%s%s", point->cell_count > 1 ? "mean " : "", metric);
    case UF_PLOT_LEAST: return uf_say("least %s", metric);
    case UF_PLOT_GREATEST: return uf_say("greatest %s", metric);
    case UF_PLOT_DROP: return uf_say("loss in %s (points)", metric);
    case UF_PLOT_DROP_PERCENT: return uf_say("relative loss in %s (%%)", metric);
    case UF_PLOT_SILENT: return uf_say("%s silently harmed (%%)", runs);
    case UF_PLOT_SILENT_FINITE: return uf_say("silent, finite (%% of %s)", runs);
    default: return uf_say("silent, not finite (%% of %s)", runs);
    }
}

uf_phrase uf_axis_label(unsigned axis) {
    return uf_say("%s", axis == UF_AXIS_RATE      ? "fault rate (per value)"
                        : axis == UF_AXIS_BIT     ? "bit (0 is the lowest)"
                        : axis == UF_AXIS_PROTECT ? "protection"
                                                  : uf_axis_name(axis));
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

void uf_hover_point(FILE *file, const uf_figure *figure, const uf_report_row *point) {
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
    if (point->silent_non_finite_percent > 0)
        lines[5] = uf_say("finite: %.6g%%, not finite: %.6g%%", point->silent_finite_percent,
                          point->silent_non_finite_percent);
    lines[6] = uf_say("%s%s, %s of them silent", uf_counted(point->runs, "run").text,
                      point->sampled ? " in a sample" : "", uf_count_text(point->outcomes[UF_SILENT]).text);
    if (point->outcomes[UF_NOT_LANDED] > 0)
        lines[7] = uf_say("no fault met %s", uf_counted(point->outcomes[UF_NOT_LANDED], "run").text);
    uf_svg_hover(file, lines, UF_COUNT(lines));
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

double uf_widest_label(uf_report_rows levels, unsigned axis) {
    double widest = 0;
    for (UF_EACH_ROW(level, levels))
        widest = fmax(widest, uf_text_width(uf_value_text(&level->at, axis).text));
    return widest;
}
