/* From cells to panels of points, and what every panel has around its plot. */
#include "report/charts/figure.h"

const char *const UF_FIGURE_NAMES[] = {"heat", "curve", "bars", "outcomes", "placement", "trace", NULL};
const char *const UF_PLOTTED_NAMES[] = {"score",
                                        "least",
                                        "greatest",
                                        "drop",
                                        "drop_percent",
                                        "silent_percent",
                                        "silent_finite_percent",
                                        "silent_non_finite_percent",
                                        NULL};

enum { TITLE_HEIGHT = 24 };

/* Numbers rise, and the rest follow as they came. */
static uf_report_rows levels_of(uf_report_workspace *workspace, uf_report_rows points, unsigned axis) {
    const uf_row_groups groups = uf_group_rows(workspace, points, axis);
    uf_report_rows levels = uf_new_rows(workspace, groups.count);
    for (; levels.items && levels.count < groups.count; levels.count++) {
        uf_report_row *level = groups.items[levels.count].items[0];
        const double value = axis ? uf_axis_number(&level->at, axis) : NAN;
        size_t i = levels.count;
        for (; i && !isnan(value) && !(uf_axis_number(&levels.items[i - 1]->at, axis) <= value); i--)
            levels.items[i] = levels.items[i - 1];
        levels.items[i] = level;
    }
    return levels;
}

static bool mixes_files(uf_report_rows points) {
    for (UF_EACH_ROW(point, points))
        for (UF_EACH_ROW(cell, point->cells))
            if (cell->source != point->source)
                return true;
    return false;
}

static bool check_axes(const uf_figure *f, uf_report_rows cells, unflip_error *err) {
    for (int i = 0; i < UF_FIGURE_AXES && f->axes[i]; i++)
        for (UF_EACH_ROW(cell, cells))
            if (!uf_has_axis(&cell->at, f->axes[i]))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "`figure`: the cells of %s have no %s",
                               cell->source->file, uf_axis_name(f->axes[i]));
    return true;
}

static void make_panels(uf_figure *f, uf_report_workspace *workspace, unsigned panel_axes) {
    const uf_row_groups groups = uf_group_rows(workspace, f->points, panel_axes);
    UF_TAKE_LIST(workspace, &f->panels, groups.count);
    for (size_t i = 0; i < f->panels.count; i++) {
        uf_figure_panel *panel = &f->panels.items[i];
        *panel = (uf_figure_panel){.at = &groups.items[i].items[0]->at, .points = groups.items[i]};
        for (int axis = 0; f->kind == UF_HEAT && axis < 2; axis++)
            panel->levels[axis] = levels_of(workspace, panel->points, f->axes[axis]);
    }
}

/* A kind that replaces values flips no bits, which alone is no reason to keep it from the other kinds. */
static bool flips_follow_kind(uf_report_rows cells) {
    double least = NAN, most = NAN;
    for (UF_EACH_ROW(cell, cells)) {
        const double flips = uf_axis_number(&cell->at, UF_AXIS_FLIPS);
        least = fmin(least, flips), most = fmax(most, flips);
    }
    return !(least < most);
}

/* Files share a panel only where its axes tell their cells apart. */
static void pool_points(uf_figure *f, uf_review *review, uf_report_rows cells) {
    uf_report_workspace *workspace = &review->workspace;
    const unsigned named = f->axes[0] | f->axes[1] | f->axes[2];
    unsigned apart = UF_ALL_AXES & ~UF_POOLED_AXES & ~review->over_axes & ~UF_AXIS_FILE;
    if ((named & UF_AXIS_KIND) && flips_follow_kind(cells))
        apart &= ~UF_AXIS_FLIPS;
    f->points = uf_pool_cells(workspace, cells, apart | named);
    if (mixes_files(f->points) && !(review->over_axes & UF_AXIS_FILE)) {
        apart |= UF_AXIS_FILE;
        f->points = uf_pool_cells(workspace, cells, apart | named);
    }
    apart &= ~named;
    f->title_axes = apart & uf_varying_axes(f->points) & ~UF_AXIS_METRIC;
    if (f->title_axes & UF_AXIS_DATA)
        f->title_axes &= ~UF_AXIS_TASK;
    make_panels(f, workspace, apart);
    for (int i = 0; i < UF_FIGURE_AXES; i++)
        f->levels[i] = levels_of(workspace, f->points, f->axes[i]);
    for (UF_EACH_ROW(point, f->points))
        if (uf_plots_silent_harm(f))
            uf_set_silent_interval(point, (uf_silent_part)(f->value - UF_PLOT_SILENT));
    if (f->kind != UF_HEAT && f->levels[UF_BY_COLOUR].count > 1 && !workspace->exhausted)
        f->small_plots =
            f->split == UF_SPLIT_ALWAYS || (f->split == UF_SPLIT_AUTO && uf_needs_small_plots(f));
}

static void make_trace_panels(uf_figure *f, uf_review *review) {
    f->panels.items = uf_take(&review->workspace, review->traced.count, sizeof *f->panels.items);
    for (size_t i = 0; f->panels.items && i < review->traced.count; i++) {
        const uf_shown_run *run = review->traced.items[i];
        if (!f->traced_run || run->number == f->traced_run)
            f->panels.items[f->panels.count++] = (uf_figure_panel){.at = &run->at, .run = run};
    }
}

bool uf_figure_prepare(uf_figure *f, uf_review *review, uf_report_rows rows, unflip_error *err) {
    f->names = review->names;
    if (f->kind == UF_TRACE_CHART) {
        make_trace_panels(f, review);
    } else if (f->kind == UF_PLACEMENT) {
        UF_TAKE_LIST(&review->workspace, &f->panels, review->plans.count);
        for (size_t i = 0; i < f->panels.count; i++)
            f->panels.items[i] =
                (uf_figure_panel){.at = &review->plans.items[i].at, .plan = &review->plans.items[i]};
        f->title_axes = review->plans.count > 1 ? UF_AXIS_FILE : 0;
    } else if (f->kind == UF_OUTCOME_BARS) {
        const unsigned apart = UF_AXIS_FILE | UF_AXIS_DTYPE | UF_AXIS_TARGET | UF_AXIS_FLIPS;
        f->points = rows;
        for (UF_EACH_ROW(setting, rows))
            uf_set_silent_interval(setting, UF_ALL_SILENT);
        f->title_axes = uf_varying_axes(rows) & apart;
        make_panels(f, &review->workspace, apart);
    } else if (check_axes(f, rows, err)) {
        pool_points(f, review, rows);
    } else {
        return false;
    }
    return uf_workspace_is_whole(&review->workspace, err);
}

static uf_box draw(uf_canvas *canvas, const uf_figure *f, const uf_figure_panel *panel) {
    switch (f->kind) {
    case UF_HEAT: return uf_draw_heat(canvas, f, panel);
    case UF_OUTCOME_BARS: return uf_draw_outcomes(canvas, f, panel->points);
    case UF_PLACEMENT: return uf_draw_placement(canvas, f, panel->plan);
    case UF_TRACE_CHART: return uf_draw_trace(canvas, f, panel->run);
    default: return uf_draw_chart(canvas, f, panel->points);
    }
}

uf_phrase uf_figure_description(const uf_figure *f) {
    if (f->kind >= UF_OUTCOME_BARS)
        return uf_say("%s", UF_FIGURE_NAMES[f->kind]);
    return uf_say("%s by %s%s%s", uf_plotted_label(f, f->points.items[0]).text, uf_axis_name(f->axes[0]),
                  f->axes[1] ? " and " : "", f->axes[1] ? uf_axis_name(f->axes[1]) : "");
}

/* A figure travels without its report, so it says itself what a reader could not guess of its campaigns. */
static uf_phrase caveat_of(const uf_figure_panel *panel) {
    bool unfinished = false, old_arithmetic = false;
    for (UF_EACH_ROW(point, panel->points))
        for (UF_EACH_ROW(cell, point->cells))
            unfinished |= !cell->source->finished, old_arithmetic |= uf_has_old_arithmetic(cell->source);
    return uf_say("%s%s%s", unfinished ? "unfinished campaign: only its finished cells" : "",
                  unfinished && old_arithmetic ? "; " : "",
                  old_arithmetic ? "earlier arithmetic: LayerNorm gave NaN on overflow" : "");
}

static uf_phrase title_of(const uf_figure *f, const uf_figure_panel *panel) {
    if (panel->run)
        return uf_say("%s", f->panels.count > 1 ? uf_run_heading(panel->run).text : "");
    return uf_axes_label(f, panel->at, f->title_axes);
}

uf_box uf_panel_size(const uf_figure *f, const uf_figure_panel *panel) {
    const uf_box size = draw(NULL, f, panel);
    const uf_phrase title = title_of(f, panel), caveat = caveat_of(panel);
    const double words = fmax(uf_text_width(UF_BOLD, title.text), uf_text_width(UF_SMALL, caveat.text)) + 16;
    return (uf_box){.width = ceil(fmax(size.width, words)),
                    .height = ceil(size.height) + (*title.text ? TITLE_HEIGHT : 0) + (*caveat.text ? 16 : 0)};
}

void uf_draw_panel(uf_canvas *canvas, const uf_figure *f, const uf_figure_panel *panel, double x, double y) {
    const uf_box size = uf_panel_size(f, panel);
    const uf_phrase title = title_of(f, panel), caveat = caveat_of(panel);
    uf_begin_picture(
        canvas, (uf_box){x, y, size.width, size.height},
        uf_say("%s%s%s", uf_figure_description(f).text, *title.text ? ": " : "", title.text).text);
    uf_draw_text(canvas, 8, 13, UF_BOLD, title.text);
    uf_draw_text(canvas, 8, size.height - 9, UF_FAINT | UF_SMALL, caveat.text);
    uf_begin_shift(canvas, 0, *title.text ? TITLE_HEIGHT : 0);
    draw(canvas, f, panel);
    uf_end_shift(canvas);
    uf_end_picture(canvas);
}

bool uf_series_fit(const uf_figure *f) {
    const size_t colours = f->levels[UF_BY_COLOUR].count, markers = f->levels[UF_BY_MARKER].count;
    if (f->small_plots)
        return colours <= UF_MOST_SMALL_PLOTS && markers <= UF_COLOURS;
    return f->kind == UF_HEAT || colours * markers <= (f->kind == UF_BARS ? UF_COLOURS : UF_MOST_SERIES);
}
