/* A figure is some panels of one size. A page shows each by itself, and an SVG file has them in a grid. */
#ifndef UF_REPORT_CHARTS_FIGURE_H
#define UF_REPORT_CHARTS_FIGURE_H

#include "report/charts/svg.h"
#include "report/review.h"

typedef enum { UF_HEAT, UF_CURVE, UF_BARS, UF_OUTCOME_BARS, UF_PLACEMENT } uf_figure_kind;
typedef enum {
    UF_PLOT_SCORE,
    UF_PLOT_LEAST,
    UF_PLOT_GREATEST,
    UF_PLOT_DROP,
    UF_PLOT_DROP_PERCENT,
    UF_PLOT_SILENT,
    UF_PLOT_SILENT_FINITE,
    UF_PLOT_SILENT_NON_FINITE
} uf_plotted;
typedef enum { UF_WHISKERS_INTERVAL, UF_WHISKERS_RANGE, UF_WHISKERS_NONE } uf_whiskers;

enum { UF_FIGURE_AXES = 3, UF_MOST_PANELS = 64, UF_MOST_SERIES = 32 };

/* Cells are pooled over these unless a figure names them. The others make panels. */
enum { UF_POOLED_AXES = UF_AXIS_ROLE | UF_AXIS_LAYER | UF_AXIS_HEAD | UF_AXIS_BIT };

typedef struct {
    const uf_coordinates *at;
    uf_report_rows points;
    uf_report_rows levels[2];   /* of a heat map, which has only the rows and columns that it fills */
    const uf_report_plan *plan; /* of a placement, which has no points */
} uf_figure_panel;

typedef struct {
    uf_figure_kind kind;
    unsigned axes[UF_FIGURE_AXES]; /* a heat map's rows and columns; else across, colour and marker; or 0 */
    uf_plotted value;
    uf_whiskers whiskers;

    /* Filled in by uf_figure_prepare. */
    unsigned title_axes; /* those that tell its panels apart */
    bool shared_key;     /* above all the panels, and not in each */
    UF_LIST(uf_figure_panel) panels;
    uf_report_rows points;                 /* of all panels */
    uf_report_rows levels[UF_FIGURE_AXES]; /* a point for each value on that axis, in order */
} uf_figure;

/* figure.c. `rows` are cells, or settings for bars of outcomes. A placement takes the review's plans. */
bool uf_figure_prepare(uf_figure *figure, uf_review *review, uf_report_rows rows, unflip_error *err);
bool uf_series_fit(const uf_figure *figure); /* whether colours and markers can tell them all apart */
uf_box uf_panel_size(const uf_figure *figure, const uf_figure_panel *panel);
void uf_put_panel(FILE *file, const uf_figure *figure, const uf_figure_panel *panel, double x, double y);

/* The figure that the review's options name, as a file of its own. */
bool uf_put_figure(FILE *file, uf_review *review, unflip_error *err);

/* points.c: what the kinds of figure share. */
size_t uf_level_of(uf_report_rows levels, unsigned axis, const uf_report_row *point);
double uf_widest_label(uf_report_rows levels, unsigned axis);
double uf_plotted_value(const uf_figure *figure, const uf_report_row *point);
uf_phrase uf_plotted_label(const uf_figure *figure, const uf_report_row *point);
uf_phrase uf_axis_label(unsigned axis);
void uf_widen_range(const uf_figure *figure, const uf_report_row *point, double *least, double *most);
void uf_hover_point(FILE *file, const uf_figure *figure, const uf_report_row *point);
bool uf_marks_non_finite(const uf_figure *figure); /* some plotted silent harm was a NaN or an infinity */
bool uf_marks_unstruck(const uf_figure *figure);   /* no fault met any run of some point */

static inline bool uf_plots_score(const uf_figure *figure) {
    return figure->value <= UF_PLOT_GREATEST;
}

static inline bool uf_plots_silent_harm(const uf_figure *figure) {
    return figure->value >= UF_PLOT_SILENT;
}

/* Each gives the size of a panel below its title, and with a file draws it there. */
uf_box uf_draw_heat(FILE *file, const uf_figure *figure, const uf_figure_panel *panel);
uf_box uf_draw_chart(FILE *file, const uf_figure *figure, uf_report_rows points);
uf_box uf_draw_outcomes(FILE *file, uf_report_rows settings);
uf_box uf_draw_placement(FILE *file, const uf_report_plan *plan);
double uf_draw_chart_key(FILE *file, const uf_figure *figure, double width); /* returns its height */

#endif
