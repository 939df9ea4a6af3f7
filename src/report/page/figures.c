/* The page's figures: those that each campaign's cells allow. */
#include "report/charts/figure.h"
#include "report/page/page.h"

enum { HALF_WIDTH = 450 };

/* Charts that set protections side by side are kept even where nothing happened. */
static bool shows_harm(const uf_figure *f, const uf_figure_panel *panel) {
    bool any = f->kind >= UF_OUTCOME_BARS || f->axes[1] == UF_AXIS_PROTECT;
    for (UF_EACH_ROW(point, panel->points)) {
        const double score = uf_plots_score(f) ? uf_plotted_value(f, point) : point->score;
        any |= uf_plots_silent_harm(f) ? point->outcomes[UF_SILENT] > 0 : uf_drop_to(point, score) >= 0.05;
    }
    return any;
}

static void put_panels(uf_report_page *p, const uf_figure *f, const char *name, const char *caption) {
    size_t harmed = 0;
    double width = 0;
    for (size_t i = 0; i < f->panels.count; i++)
        if (shows_harm(f, &f->panels.items[i]) && !harmed++)
            width = uf_panel_size(f, &f->panels.items[i]).width;
    if (!harmed)
        return;
    /* Small figures go two to a line. */
    fprintf(p->file, "<figure%s><figcaption><b>Figure %zu. %s.</b> %s",
            harmed == 1 && width <= HALF_WIDTH && f->kind != UF_PLACEMENT ? " class=\"half\"" : "",
            ++p->figures, name, caption);
    if (!uf_series_fit(f)) {
        fputs(" It has too many series to draw; report on fewer cells.</figcaption></figure>\n", p->file);
        return;
    }
    if (harmed < f->panels.count)
        fprintf(p->file, " Left out: %s with %s.",
                uf_counted((double)(f->panels.count - harmed), "panel").text,
                uf_plots_silent_harm(f) ? "none seen" : "no loss of 0.05 points");
    if (harmed > UF_MOST_PANELS)
        fprintf(p->file, " Only the first %d of %zu panels are shown.", UF_MOST_PANELS, harmed);
    fputs("</figcaption>\n", p->file);
    uf_svg_canvas svg = uf_svg_canvas_on(p->file);
    for (size_t i = 0, shown = 0; i < f->panels.count && shown < UF_MOST_PANELS; i++)
        if (shows_harm(f, &f->panels.items[i]))
            uf_draw_panel(&svg.canvas, f, &f->panels.items[i], 0, 0), shown++;
    fputs("</figure>\n", p->file);
}

static bool put_figure(uf_report_page *p, uf_figure f, uf_report_rows rows, const char *name,
                       const char *caption, unflip_error *err) {
    if (!uf_figure_prepare(&f, p->review, rows, err))
        return false;
    if (f.kind < UF_OUTCOME_BARS) /* even a lone panel says what it is of */
        f.title_axes |= (UF_AXIS_TARGET | UF_RATE_AXES | UF_AXIS_PROTECT) &
                        ~(f.axes[0] | f.axes[1] | p->review->over_axes);
    put_panels(p, &f, name, caption);
    return true;
}

static uf_figure figure_of(uf_figure_kind kind, unsigned first, unsigned second, uf_plotted value) {
    return (uf_figure){.kind = kind, .axes = {first, second}, .value = value};
}

static unsigned axes_to_show(const uf_report_page *p, uf_report_rows cells) {
    return uf_varying_axes(cells) & ~p->review->over_axes;
}

/* Fidelity is only the share of runs without harm, so it gets no second figure. */
static bool put_heat_maps(uf_report_page *p, uf_report_rows cells, unsigned down, unsigned across,
                          unflip_error *err) {
    const uf_phrase by = uf_say("by %s and %s", uf_axis_name(down), uf_axis_name(across));
    const bool pools = axes_to_show(p, cells) & UF_POOLED_AXES & ~(down | across),
               weighted = pools && !uf_rate_axis(&cells.items[0]->at);
    return put_figure(p, figure_of(UF_HEAT, down, across, UF_PLOT_SILENT), cells,
                      uf_say("Silent harm %s", by.text).text,
                      weighted ? "Pooled cells count by their number of values." : "", err) &&
           (cells.items[0]->source->is_fidelity ||
            put_figure(p, figure_of(UF_HEAT, down, across, UF_PLOT_DROP), cells,
                       uf_say("Score lost %s", by.text).text, pools ? "The mean of the pooled cells." : "",
                       err));
}

static bool put_bars(uf_report_page *p, uf_report_rows cells, unsigned axis, unflip_error *err) {
    return put_figure(p, figure_of(UF_BARS, axis, UF_AXIS_PROTECT, UF_PLOT_DROP), cells,
                      uf_say("Score lost by %s", uf_axis_name(axis)).text, "", err) &&
           put_figure(p, figure_of(UF_BARS, axis, UF_AXIS_PROTECT, UF_PLOT_SILENT), cells,
                      uf_say("Silent harm by %s", uf_axis_name(axis)).text, "", err);
}

/* A heat map for each usual pair of axes, and bars for an axis that none of them shows. */
static bool put_places(uf_report_page *p, uf_report_rows cells, unflip_error *err) {
    static const unsigned pairs[][2] = {
        {UF_AXIS_ROLE, UF_AXIS_LAYER}, {UF_AXIS_LAYER, UF_AXIS_HEAD}, {UF_AXIS_ROLE, UF_AXIS_BIT}};
    const unsigned varying = axes_to_show(p, cells);
    unsigned drawn = UF_AXIS_BIT;
    bool ok = true;
    for (size_t i = 0; ok && i < UF_COUNT(pairs); i++)
        if (varying & pairs[i][0] && varying & pairs[i][1]) {
            drawn |= pairs[i][0] | pairs[i][1];
            ok = put_heat_maps(p, cells, pairs[i][0], pairs[i][1], err);
        }
    for (unsigned axis = UF_AXIS_STACK; ok && axis <= UF_AXIS_HEAD; axis *= 2)
        if (varying & axis & ~drawn && (axis != UF_AXIS_STACK || !(varying & UF_PLACE_AXES & ~axis)))
            ok = put_bars(p, cells, axis, err);
    return ok;
}

static bool put_forms(uf_report_page *p, uf_report_rows cells, unflip_error *err) {
    const unsigned varying = axes_to_show(p, cells);
    return (!(varying & UF_AXIS_SHAPE) || put_bars(p, cells, UF_AXIS_SHAPE, err)) &&
           (!(varying & UF_AXIS_KIND) || put_bars(p, cells, UF_AXIS_KIND, err));
}

static bool put_curves(uf_report_page *p, uf_report_rows cells, unsigned axis, unflip_error *err) {
    const unsigned varying = axes_to_show(p, cells);
    const bool pools = varying & UF_POOLED_AXES & ~axis,
               pools_within_roles = varying & UF_POOLED_AXES & ~axis & ~UF_AXIS_ROLE;
    const uf_plotted worst = cells.items[0]->source->lower_is_better ? UF_PLOT_GREATEST : UF_PLOT_LEAST;
    const char *name = uf_axis_name(axis);
    if (!(varying & axis))
        return true;
    return put_figure(p, figure_of(UF_CURVE, axis, UF_AXIS_PROTECT, UF_PLOT_SCORE), cells,
                      uf_say("Score against %s", name).text,
                      pools ? "Points and the ends of their intervals are means over the places struck." : "",
                      err) &&
           (!(varying & UF_AXIS_ROLE) ||
            put_figure(
                p, figure_of(UF_CURVE, axis, UF_AXIS_ROLE, pools_within_roles ? worst : UF_PLOT_SCORE), cells,
                uf_say("Each role's %s against %s", pools_within_roles ? "worst cell" : "score", name).text,
                "", err));
}

static bool put_campaign(uf_report_page *p, uf_report_rows cells, uf_report_rows settings,
                         unflip_error *err) {
    if (*uf_nothing_struck_sentence(cells.items[0]->source))
        return true;
    if (uf_varying_axes(cells) & (UF_PLACE_AXES | UF_RATE_AXES | UF_FAULT_FORM_AXES))
        uf_put_heading(p, cells.items[0], "What hurts");
    if (!put_places(p, cells, err) || !put_curves(p, cells, UF_AXIS_BIT, err) ||
        !put_curves(p, cells, UF_AXIS_STEP, err) || !put_curves(p, cells, UF_AXIS_RATE, err) ||
        !put_curves(p, cells, UF_AXIS_BER, err) || !put_curves(p, cells, UF_AXIS_COUNT, err) ||
        !put_forms(p, cells, err))
        return false;
    uf_put_heading(p, cells.items[0], "Outcomes and coverage");
    if (!put_figure(p, (uf_figure){.kind = UF_OUTCOME_BARS}, settings,
                    "Outcomes, beside the cost of each protection", "The last section defines them.", err))
        return false;
    uf_put_coverage_table(p, settings);
    return true;
}

bool uf_put_page_figures(uf_report_page *p, unflip_error *err) {
    uf_review *review = p->review;
    const uf_row_groups cells = uf_group_rows(&review->workspace, review->cells, UF_SOURCE_AXES),
                        settings = uf_group_rows(&review->workspace, review->settings, UF_SOURCE_AXES);
    for (size_t i = 0; i < UF_MIN(cells.count, settings.count); i++)
        if (!put_campaign(p, cells.items[i], settings.items[i], err))
            return false;
    fputs(review->plans.count ? "<h2>Placement</h2>\n" : "", p->file);
    return put_figure(p, (uf_figure){.kind = UF_PLACEMENT}, (uf_report_rows){0}, "The greedy search",
                      "Each round keeps the role that recovers most. These scores chose the plan, and so "
                      "flatter it; the findings give its score under fresh faults.",
                      err);
}
