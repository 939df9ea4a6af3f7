/* From cells to panels of points. */
#include "report/figure.h"

#include "base/words.h"

static const char *const KINDS[] = {"heat", "curve", "bars", "outcomes", "placement", NULL};
static const char *const VALUES[] = {"score",        "least",          "greatest", "drop",
                                     "drop_percent", "silent_percent", NULL};
static const char *const WHISKERS[] = {"interval", "range", "none", NULL};

enum { TITLE_HEIGHT = 24 };

double uf_plotted_value(const uf_figure *figure, const json_t *row) {
    return uf_field(row, VALUES[figure->value]);
}

uf_phrase uf_plotted_label(const uf_figure *figure, const json_t *row) {
    const uf_phrase metric = uf_metric_text(row);
    switch (figure->value) {
    case UF_SCORE: return uf_say("%s%s", uf_field(row, "cells") > 1 ? "mean " : "", metric.text);
    case UF_DROP: return uf_say("loss in %s (points)", metric.text);
    case UF_DROP_PERCENT: return uf_say("relative loss in %s (%%)", metric.text);
    case UF_SILENT_PERCENT: return uf_say("runs silently harmed (%%)");
    default: return uf_say("%s %s", VALUES[figure->value], metric.text);
    }
}

/* A scale spans a twentieth of the clean score at least, so that noise does not look like harm. */
void uf_widen_range(const uf_figure *figure, const json_t *row, double *least, double *most) {
    const double span = figure->value == UF_SILENT_PERCENT ? 0
                        : figure->value == UF_DROP_PERCENT ? 5
                                                           : fabs(uf_field(row, "clean")) / 20;
    if (uf_plots_score(figure) && !uf_field_is(row, "task", "perplexity"))
        *least = fmin(*least, *most - span);
    else
        *most = fmax(*most, *least + span);
}

uf_phrase uf_axis_label(unsigned axis) {
    return uf_say("%s", axis == UF_AXIS_RATE      ? "fault rate (per value)"
                        : axis == UF_AXIS_BIT     ? "bit (0 is the lowest)"
                        : axis == UF_AXIS_PROTECT ? "protection"
                                                  : uf_axis_name(axis));
}

void uf_hover_point(FILE *file, const uf_figure *figure, const json_t *row) {
    uf_phrase lines[6] = {
        uf_axes_text(row, figure->axes[0] | figure->axes[1] | figure->axes[2] | figure->titled),
        uf_say("%s: %.6g (%.6g without faults)", uf_metric_text(row).text, uf_field(row, "score"),
               uf_field(row, "clean"))};
    if (!isnan(uf_field(row, "low")))
        lines[2] = uf_say("95%% interval: %.6g to %.6g", uf_field(row, "low"), uf_field(row, "high"));
    if (uf_field(row, "cells") > 1)
        lines[3] = uf_say("the mean of %.0f cells, from %.6g to %.6g", uf_field(row, "cells"),
                          uf_field(row, "least"), uf_field(row, "greatest"));
    if (!isnan(uf_field(row, "silent_percent")))
        lines[4] = uf_say("silently harmed: %.6g%%", uf_field(row, "silent_percent"));
    lines[5] = uf_say("%s%s, %s of them silent", uf_counted(uf_field(row, "runs"), "run").text,
                      uf_is_sampled(row) ? " in a sample" : "", uf_count_text(uf_field(row, "silent")).text);
    uf_svg_hover(file, lines, UF_COUNT(lines));
}

size_t uf_level_of(const uf_figure *figure, int axis, const json_t *row) {
    for (UF_EACH(level, figure->levels[axis]))
        if (uf_same_axes(level.json, row, figure->axes[axis]))
            return level.index;
    return 0;
}

double uf_widest_level(const uf_figure *f, int axis) {
    double widest = 0;
    for (UF_EACH(level, f->levels[axis]))
        widest = fmax(widest, uf_text_width(uf_value_text(level.json, f->axes[axis]).text));
    return widest;
}

/* Numbers rise, and the rest follow as they came. */
static json_t *levels_of(const json_t *points, unsigned axis) {
    json_t *groups = uf_group_rows(points, axis), *levels = groups ? json_array() : NULL;
    for (UF_EACH(group, groups)) {
        const double value = axis ? uf_field(uf_first(group.json), uf_axis_name(axis)) : NAN;
        size_t at = json_array_size(levels);
        while (at && !isnan(value) &&
               !(uf_field(json_array_get(levels, at - 1), uf_axis_name(axis)) <= value))
            at--;
        if (json_array_insert_new(levels, at, uf_axes_of(uf_first(group.json), axis))) {
            json_decref(levels);
            levels = NULL;
        }
    }
    json_decref(groups);
    return levels;
}

static bool mixes_files(const json_t *points) {
    for (UF_EACH(point, points))
        for (UF_EACH(cell, json_object_get(point.json, "_cells")))
            if (!uf_same_axes(cell.json, uf_first(json_object_get(point.json, "_cells")), UF_AXIS_FILE))
                return true;
    return false;
}

static bool check_axes(const uf_figure *f, const json_t *cells, unflip_error *err) {
    for (int i = 0; i < UF_FIGURE_AXES && f->axes[i]; i++)
        for (UF_EACH(cell, cells))
            if (!json_object_get(cell.json, uf_axis_name(f->axes[i])))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "--figure: the cells of %s have no %s",
                               uf_json_text(cell.json, "file", ""), uf_axis_name(f->axes[i]));
    return true;
}

/* Files share a panel only where its axes tell their cells apart. */
static bool pool_points(uf_figure *f, const json_t *cells, unsigned over, unflip_error *err) {
    const unsigned named = f->axes[0] | f->axes[1] | f->axes[2];
    unsigned apart = UF_ALL_AXES & ~UF_POOLED_AXES & ~over & ~UF_AXIS_FILE;
    f->points = uf_merge_rows(cells, apart | named);
    if (mixes_files(f->points) && !(over & UF_AXIS_FILE)) {
        json_decref(f->points);
        f->points = uf_merge_rows(cells, (apart |= UF_AXIS_FILE) | named);
    }
    apart &= ~named;
    f->titled = apart & uf_varying_axes(f->points);
    f->titled &=
        f->titled & UF_AXIS_DATA ? ~(unsigned)(UF_AXIS_TASK | UF_AXIS_METRIC) : ~(unsigned)UF_AXIS_METRIC;
    bool ok = (f->panels = uf_group_rows(f->points, apart)) != NULL;
    for (int i = 0; ok && i < UF_FIGURE_AXES; i++)
        ok = (f->levels[i] = levels_of(f->points, f->axes[i])) != NULL;
    for (UF_EACH(panel, f->kind == UF_HEAT ? f->panels : NULL))
        ok = ok && !json_object_set_new(uf_first(panel.json), "_levels",
                                        json_pack("[oo]", levels_of(panel.json, f->axes[0]),
                                                  levels_of(panel.json, f->axes[1])));
    return ok || uf_fail_memory(err);
}

bool uf_figure_prepare(uf_figure *f, const json_t *rows, unsigned over, unflip_error *err) {
    if (f->kind == UF_PLACEMENT) {
        f->panels = json_incref((json_t *)rows);
        f->titled = json_array_size(rows) > 1 ? UF_AXIS_FILE : 0;
    } else if (f->kind == UF_OUTCOME_BARS) {
        f->panels = uf_group_rows(rows, UF_AXIS_FILE | UF_AXIS_TARGET | UF_AXIS_FLIPS);
        f->titled = uf_varying_axes(rows) & (UF_AXIS_FILE | UF_AXIS_TARGET | UF_AXIS_FLIPS);
    } else {
        return check_axes(f, rows, err) && pool_points(f, rows, over, err);
    }
    return uf_json_checked(f->panels, err);
}

void uf_figure_free(uf_figure *figure) {
    json_decref(figure->panels);
    json_decref(figure->points);
    for (int i = 0; i < UF_FIGURE_AXES; i++)
        json_decref(figure->levels[i]);
}

static uf_box draw(FILE *file, const uf_figure *f, const json_t *panel) {
    uf_figure own = *f; /* a heat map has only the rows and columns that its panel fills */
    for (UF_EACH(levels, f->kind == UF_HEAT ? json_object_get(uf_first(panel), "_levels") : NULL))
        own.levels[levels.index] = levels.json;
    switch (f->kind) {
    case UF_HEAT: return uf_draw_heat(file, &own, panel);
    case UF_OUTCOME_BARS: return uf_draw_outcomes(file, f, panel);
    case UF_PLACEMENT: return uf_draw_placement(file, f, panel);
    default: return uf_draw_chart(file, f, panel);
    }
}

static uf_phrase description_of(const uf_figure *f) {
    if (f->kind >= UF_OUTCOME_BARS)
        return uf_say("%s", KINDS[f->kind]);
    return uf_say("%s by %s%s%s", uf_plotted_label(f, uf_first(f->points)).text, uf_axis_name(f->axes[0]),
                  f->axes[1] ? " and " : "", f->axes[1] ? uf_axis_name(f->axes[1]) : "");
}

static uf_phrase panel_title(const uf_figure *f, const json_t *panel) {
    return uf_axes_text(json_is_array(panel) ? uf_first(panel) : panel, f->titled);
}

uf_box uf_panel_size(const uf_figure *f, const json_t *panel) {
    const uf_box size = draw(NULL, f, panel);
    return (uf_box){0, 0, ceil(fmax(size.width, 1.1 * uf_text_width(panel_title(f, panel).text) + 16)),
                    ceil(size.height) + (f->titled ? TITLE_HEIGHT : 0)};
}

void uf_put_panel(FILE *file, const uf_figure *f, size_t number, double x, double y) {
    const json_t *panel = json_array_get(f->panels, number);
    const uf_box size = uf_panel_size(f, panel);
    const uf_phrase title = panel_title(f, panel);
    uf_svg_open(file, (uf_box){x, y, size.width, size.height},
                uf_say("%s%s%s", description_of(f).text, f->titled ? ": " : "", title.text).text);
    if (f->titled)
        uf_svg_text(file, 8, 13, UF_BOLD, title.text);
    fprintf(file, "<g transform=\"translate(0 %d)\">\n", f->titled ? TITLE_HEIGHT : 0);
    draw(file, f, panel);
    fputs("</g></svg>\n", file);
}

static void put_grid(FILE *file, const uf_figure *f, const char *title) {
    enum { WIDEST = 1300 };
    const size_t count = json_array_size(f->panels);
    uf_box each = {0};
    for (UF_EACH(panel, f->panels)) {
        const uf_box size = uf_panel_size(f, panel.json);
        each.width = fmax(each.width, size.width), each.height = fmax(each.height, size.height + 8);
    }
    const size_t fit = (size_t)fmax(1, WIDEST / each.width), lines = UF_CEIL_DIV(count, fit),
                 columns = UF_CEIL_DIV(count, UF_MAX(lines, 1));
    const int key = title ? 32 : 4;
    const double top = key + (f->one_key ? uf_draw_chart_key(NULL, f, (double)columns * each.width) : 0);
    uf_svg_open(
        file,
        (uf_box){0, 0, ceil(fmax((double)columns * each.width, title ? 1.1 * uf_text_width(title) + 16 : 0)),
                 top + (double)lines * each.height},
        title ? title : description_of(f).text);
    if (title)
        uf_svg_text(file, 8, 16, UF_BOLD, title);
    if (f->one_key) {
        fprintf(file, "<g transform=\"translate(0 %d)\">\n", key);
        uf_draw_chart_key(file, f, (double)columns * each.width);
        fputs("</g>\n", file);
    }
    for (size_t i = 0; i < count; i++) {
        const size_t line = i / columns;
        uf_put_panel(file, f, i, (double)(i % columns) * each.width, top + (double)line * each.height);
    }
    fputs("</svg>\n", file);
}

static bool read_axes(uf_figure *f, const char *list, unflip_error *err) {
    const int least = f->kind == UF_HEAT ? 2 : f->kind <= UF_BARS,
              most = f->kind == UF_CURVE ? 3 : 2 * (least > 0);
    int count = 0;
    unsigned named = 0;
    for (uf_words words = {list}; count <= most && uf_next_word(&words); count++) {
        const int axis = uf_choice("--figure", words.word, UF_AXIS_NAMES, err);
        if (axis < 0)
            return false;
        if (count < most)
            named |= f->axes[count] = 1U << axis;
    }
    return (count >= least && count == __builtin_popcount(named)) ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "--figure: write heat:ROWS,COLUMNS, curve:X[,COLOUR[,MARKER]], bars:X[,COLOUR], outcomes "
                   "or placement");
}

static bool read_figure(uf_figure *f, const unflip_report_options *o, unflip_error *err) {
    const char *colon = strchr(o->figure, ':');
    const int kind = uf_choice("--figure", uf_say("%.*s", (int)strcspn(o->figure, ":"), o->figure).text,
                               KINDS, err),
              value = kind < 0   ? -1
                      : o->value ? uf_choice("--value", o->value, VALUES, err)
                                 : UF_SCORE,
              whiskers = value < 0     ? -1
                         : o->whiskers ? uf_choice("--whiskers", o->whiskers, WHISKERS, err)
                                       : UF_INTERVAL;
    if (whiskers < 0)
        return false;
    *f = (uf_figure){(uf_figure_kind)kind, .value = (uf_plotted)value, (uf_whiskers)whiskers};
    return read_axes(f, colon ? colon + 1 : NULL, err);
}

bool uf_series_fit(const uf_figure *f) {
    const size_t series = json_array_size(f->levels[1]) * json_array_size(f->levels[2]);
    return f->kind == UF_HEAT || series <= (f->kind == UF_BARS ? UF_COLOURS : UF_MOST_SERIES);
}

static bool check_size(const uf_figure *f, unflip_error *err) {
    if (!json_array_size(f->panels))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "--figure %s needs %s", KINDS[f->kind],
                       f->kind == UF_PLACEMENT ? "a plan from harden" : "a campaign");
    return (json_array_size(f->panels) <= UF_MOST_PANELS && uf_series_fit(f)) ||
           uf_fail(err, UNFLIP_ERROR_LIMIT,
                   "--figure: more than %d panels, %d curves or %d colours of bars; narrow it with --where",
                   UF_MOST_PANELS, UF_MOST_SERIES, UF_COLOURS);
}

bool uf_put_figure(FILE *file, const uf_review *review, unflip_error *err) {
    uf_figure f = {0};
    const bool ok = read_figure(&f, review->options, err) &&
                    uf_figure_prepare(&f,
                                      f.kind == UF_PLACEMENT      ? review->plans
                                      : f.kind == UF_OUTCOME_BARS ? review->coverage
                                                                  : review->cells,
                                      review->over, err) &&
                    check_size(&f, err);
    f.one_key = (f.kind == UF_CURVE || f.kind == UF_BARS) && json_array_size(f.panels) > 1;
    if (ok)
        put_grid(file, &f, review->options->title);
    uf_figure_free(&f);
    return ok;
}
