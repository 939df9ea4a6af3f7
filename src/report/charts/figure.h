/* A figure is some panels of one size. A page shows each by itself, and a figure's own file has them in a
 * grid. */
#ifndef UF_REPORT_CHARTS_FIGURE_H
#define UF_REPORT_CHARTS_FIGURE_H

#include "report/charts/parts.h"
#include "report/review.h"

typedef enum { UF_HEAT, UF_CURVE, UF_BARS, UF_OUTCOME_BARS, UF_PLACEMENT, UF_TRACE_CHART } uf_figure_kind;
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
typedef enum { UF_SPLIT_AUTO, UF_SPLIT_ALWAYS, UF_SPLIT_NEVER } uf_split;

extern const char *const UF_FIGURE_NAMES[], *const UF_PLOTTED_NAMES[]; /* each ends with NULL */

enum { UF_FIGURE_AXES = 3, UF_MOST_PANELS = 64, UF_MOST_SERIES = 32, UF_MOST_SMALL_PLOTS = 64 };
enum { UF_ACROSS, UF_BY_COLOUR, UF_BY_MARKER }; /* the axes of curves and bars */

/* Cells are pooled over these unless a figure names them. The others make panels. */
enum { UF_POOLED_AXES = UF_AXIS_ROLE | UF_AXIS_LAYER | UF_AXIS_HEAD | UF_AXIS_STEP | UF_AXIS_BIT };

typedef struct {
    const uf_coordinates *at;
    uf_report_rows points;
    uf_report_rows levels[2];   /* of a heat map, which has only the rows and columns that it fills */
    const uf_report_plan *plan; /* of a placement, which has no points */
    const uf_shown_run *run;    /* of a trace, which has none either */
} uf_figure_panel;

typedef struct {
    uf_figure_kind kind;
    unsigned axes[UF_FIGURE_AXES]; /* a heat map's rows and columns; else across, colour and marker; or 0 */
    uf_plotted value;
    uf_whiskers whiskers;
    uf_split split;
    size_t traced_run; /* its number among the runs shown; 0 for all that have a trace */
    uf_box plot_size;  /* of one plot of curves, bars or a trace; zeros for the usual */

    /* Filled in by uf_figure_prepare. */
    uf_renamings names;
    unsigned title_axes; /* those that tell its panels apart */
    bool shared_key;     /* above all the panels, and not in each */
    bool small_plots;    /* each colour has a plot of its own */
    UF_LIST(uf_figure_panel) panels;
    uf_report_rows points;                 /* of all panels */
    uf_report_rows levels[UF_FIGURE_AXES]; /* a point for each value on that axis, in order */
} uf_figure;

/* figure.c. `rows` are cells, or settings for bars of outcomes. A placement takes the review's plans, and a
 * trace its shown runs. */
bool uf_figure_prepare(uf_figure *figure, uf_review *review, uf_report_rows rows, unflip_error *err);
bool uf_series_fit(const uf_figure *figure); /* whether colours and markers can tell them all apart */
uf_box uf_panel_size(const uf_figure *figure, const uf_figure_panel *panel);
void uf_draw_panel(uf_canvas *canvas, const uf_figure *figure, const uf_figure_panel *panel, double x,
                   double y);
uf_phrase uf_figure_description(const uf_figure *figure);

/* figure_file.c: the figure that the review's options name, as SVG or PDF. */
bool uf_put_figure(FILE *file, uf_review *review, bool as_pdf, unflip_error *err);

/* labels.c: texts, under the names that the user gave. `side` is "x" or "y" where an axis lies on one. */
const char *uf_label(const uf_figure *figure, const char *text);
uf_phrase uf_level_label(const uf_figure *figure, const uf_coordinates *at, unsigned axis); /* "3" */
uf_phrase uf_axes_label(const uf_figure *figure, const uf_coordinates *at,
                        unsigned axes); /* "attn.v, layer 3" */
const char *uf_axis_title(const uf_figure *figure, unsigned axis, const char *side);
uf_phrase uf_plotted_label(const uf_figure *figure, const uf_report_row *point);
double uf_widest_label(const uf_figure *figure, uf_report_rows levels, unsigned axis);

/* points.c: what the kinds of figure share. */
size_t uf_level_of(uf_report_rows levels, unsigned axis, const uf_report_row *point);
double uf_plotted_value(const uf_figure *figure, const uf_report_row *point);
uf_interval uf_whisker_of(const uf_figure *figure, const uf_report_row *point); /* NaN where it has none */
void uf_widen_range(const uf_figure *figure, const uf_report_row *point, double *least, double *most);
void uf_hover_point(uf_canvas *canvas, const uf_figure *figure, const uf_report_row *point);
bool uf_marks_non_finite(const uf_figure *figure); /* some plotted silent harm was a NaN or an infinity */
bool uf_marks_unstruck(const uf_figure *figure);   /* no fault met any run of some point */
/* Says what the whiskers are, and if some points lack theirs; empty if there are none. */
uf_phrase uf_whisker_note(const uf_figure *figure, const char *whiskers);

static inline bool uf_plots_score(const uf_figure *figure) {
    return figure->value <= UF_PLOT_GREATEST;
}

static inline bool uf_plots_silent_harm(const uf_figure *figure) {
    return figure->value >= UF_PLOT_SILENT;
}

/* Each draws a panel below its title, and gives its size. */
uf_box uf_draw_heat(uf_canvas *canvas, const uf_figure *figure, const uf_figure_panel *panel);
uf_box uf_draw_chart(uf_canvas *canvas, const uf_figure *figure, uf_report_rows points);
uf_box uf_draw_outcomes(uf_canvas *canvas, const uf_figure *figure, uf_report_rows settings);
uf_box uf_draw_placement(uf_canvas *canvas, const uf_figure *figure, const uf_report_plan *plan);
uf_box uf_draw_trace(uf_canvas *canvas, const uf_figure *figure, const uf_shown_run *run);

/* series.c: the marks of curves and bars. */
typedef struct {
    uf_canvas *canvas;
    const uf_figure *figure;
    uf_report_rows points;
    uf_box box;
    uf_scale across, up;
    bool numeric, logarithmic; /* what `across` is; otherwise it counts levels */
} uf_plot;

double uf_plot_x(const uf_plot *plot, const uf_report_row *point);
/* Of one colour, before the others in grey; or of all, for SIZE_MAX. */
void uf_draw_series(const uf_plot *plot, size_t colour);
uf_box uf_draw_chart_key(uf_canvas *canvas, const uf_figure *figure, double left, double right);
uf_ticks uf_chart_range(const uf_figure *figure, uf_report_rows points, double steps);
bool uf_needs_small_plots(
    const uf_figure *figure); /* there are too many colours, or curves hide each other */

#endif
