/* A figure's words. Any of them may have been given another name. */
#include "report/charts/figure.h"

static const char *new_name(const uf_figure *figure, const char *old) {
    for (size_t i = figure->names.count; i-- > 0;)
        if (!strcmp(figure->names.items[i].old_name, old))
            return figure->names.items[i].new_name;
    return NULL;
}

static const char *new_name_or(const uf_figure *figure, const char *old, const char *fallback) {
    const char *name = new_name(figure, old);
    return name ? name : fallback;
}

const char *uf_label(const uf_figure *figure, const char *text) {
    return new_name_or(figure, text, text);
}

/* A name for "layer:0" holds on that axis, and one for "0" on any. A path may be given whole, or as it is
 * shown. */
static const char *new_value_name(const uf_figure *figure, const uf_coordinates *at, unsigned axis) {
    if (!figure->names.count)
        return NULL;
    const uf_datum value = uf_axis_value(at, axis);
    const uf_phrase shown = uf_value_text(at, axis);
    const char *name = value.kind == UF_DATUM_TEXT ? new_name(figure, value.text) : NULL;
    /* "none" is a protection, and also stands for no value. */
    name = value.kind > UF_DATUM_NULL ? new_name_or(figure, shown.text, name) : NULL;
    return new_name_or(figure, uf_say("%s:%s", uf_axis_name(axis), shown.text).text, name);
}

uf_phrase uf_level_label(const uf_figure *figure, const uf_coordinates *at, unsigned axis) {
    const char *name = new_value_name(figure, at, axis);
    return name ? uf_say("%s", name) : uf_value_text(at, axis);
}

static uf_phrase axis_label(const uf_figure *figure, const uf_coordinates *at, unsigned axis) {
    const char *name = new_value_name(figure, at, axis), *axis_name = new_name(figure, uf_axis_name(axis));
    if (name)
        return uf_say("%s", name);
    if (axis_name && !isnan(uf_axis_number(at, axis)))
        return uf_say("%s %s", axis_name, uf_value_text(at, axis).text);
    return uf_say("%s", uf_label(figure, uf_axes_text(at, axis).text));
}

uf_phrase uf_axes_label(const uf_figure *figure, const uf_coordinates *at, unsigned axes) {
    uf_phrase all = {""};
    for (; axes; axes &= axes - 1)
        if (uf_has_axis(at, axes))
            all =
                uf_say("%s%s%s", all.text, *all.text ? ", " : "", axis_label(figure, at, axes & -axes).text);
    return all;
}

static const char *usual_title(unsigned axis) {
    switch (axis) {
    case UF_AXIS_RATE: return "fault rate (per value)";
    case UF_AXIS_BER: return "bit error rate";
    case UF_AXIS_BIT: return "bit (0 is the lowest)";
    case UF_AXIS_PROTECT: return "protection";
    case UF_AXIS_COUNT: return "faults in a run";
    case UF_AXIS_FLIPS: return "bits flipped in a value";
    case UF_AXIS_DTYPE: return "number type";
    case UF_AXIS_STEP: return "decoding step (0 is the prefill)";
    default: return uf_axis_name(axis);
    }
}

const char *uf_axis_title(const uf_figure *figure, unsigned axis, const char *side) {
    return new_name_or(figure, side,
                       new_name_or(figure, uf_axis_name(axis), uf_label(figure, usual_title(axis))));
}

static uf_phrase usual_plotted_label(const uf_figure *figure, const uf_report_row *point) {
    const char *metric = point->source->metric, *runs = "runs";
    metric = new_name_or(figure, metric, uf_metric_name(metric));
    for (UF_EACH_ROW(other, figure->points))
        runs = other->outcomes[UF_NOT_LANDED] > 0 ? "struck runs" : runs;
    switch (figure->value) {
    case UF_PLOT_SCORE: return uf_say("%s%s", point->cell_count > 1 ? "mean " : "", metric);
    case UF_PLOT_LEAST: return uf_say("least %s", metric);
    case UF_PLOT_GREATEST: return uf_say("greatest %s", metric);
    case UF_PLOT_DROP: return uf_say("loss in %s (points)", metric);
    case UF_PLOT_DROP_PERCENT: return uf_say("relative loss in %s (%%)", metric);
    case UF_PLOT_SILENT: return uf_say("silent harm, or critical SDC (%% of %s)", runs);
    case UF_PLOT_SILENT_FINITE: return uf_say("silent, finite (%% of %s)", runs);
    default: return uf_say("silent, not finite (%% of %s)", runs);
    }
}

uf_phrase uf_plotted_label(const uf_figure *figure, const uf_report_row *point) {
    const char *name = new_name_or(figure, "value", new_name(figure, UF_PLOTTED_NAMES[figure->value]));
    name = figure->kind == UF_HEAT ? name : new_name_or(figure, "y", name);
    return name ? uf_say("%s", name) : usual_plotted_label(figure, point);
}

double uf_widest_label(const uf_figure *figure, uf_report_rows levels, unsigned axis) {
    double widest = 0;
    for (UF_EACH_ROW(level, levels))
        widest = fmax(widest, uf_text_width(0, uf_level_label(figure, &level->at, axis).text));
    return widest;
}
