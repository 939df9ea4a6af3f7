/* A figure is some panels of one size. A page shows each by itself, and an SVG file has them in a grid. */
#ifndef UF_REPORT_FIGURE_H
#define UF_REPORT_FIGURE_H

#include "report/review.h"
#include "report/svg.h"

typedef enum { UF_HEAT, UF_CURVE, UF_BARS, UF_OUTCOME_BARS, UF_PLACEMENT } uf_figure_kind;
typedef enum { UF_SCORE, UF_LEAST, UF_GREATEST, UF_DROP, UF_DROP_PERCENT, UF_SILENT_PERCENT } uf_plotted;
typedef enum { UF_INTERVAL, UF_RANGE, UF_NO_WHISKERS } uf_whiskers;

enum { UF_FIGURE_AXES = 3, UF_MOST_PANELS = 64, UF_MOST_SERIES = 32 };

/* Cells are pooled over these unless a figure names them. The others make panels. */
enum { UF_POOLED_AXES = UF_AXIS_ROLE | UF_AXIS_LAYER | UF_AXIS_HEAD | UF_AXIS_BIT };

typedef struct {
    uf_figure_kind kind;
    unsigned axes[UF_FIGURE_AXES]; /* a heat map's rows and columns; else across, colour and marker; or 0 */
    uf_plotted value;
    uf_whiskers whiskers;

    unsigned titled;                /* the axes that tell its panels apart */
    bool one_key;                   /* above all the panels, and not in each */
    json_t *panels;                 /* each an array of rows, or a plan */
    json_t *points;                 /* the rows of all panels */
    json_t *levels[UF_FIGURE_AXES]; /* a row for each value on that axis, in order */
} uf_figure;

/* figure.c. Give it the first four fields, and the table that the kind takes: cells, coverage or plans. Free
 * it after a failure too. */
bool uf_figure_prepare(uf_figure *figure, const json_t *rows, unsigned over, unflip_error *err);
void uf_figure_free(uf_figure *figure);
bool uf_series_fit(const uf_figure *figure); /* can all be told apart */
uf_box uf_panel_size(const uf_figure *figure, const json_t *panel);
void uf_put_panel(FILE *file, const uf_figure *figure, size_t panel, double x, double y);
bool uf_put_figure(FILE *file, const uf_review *review,
                   unflip_error *err); /* the one that its options name */

/* For the kinds. */
size_t uf_level_of(const uf_figure *figure, int axis, const json_t *row);
double uf_widest_level(const uf_figure *figure, int axis); /* of their labels */
double uf_plotted_value(const uf_figure *figure, const json_t *row);
uf_phrase uf_plotted_label(const uf_figure *figure, const json_t *row);
uf_phrase uf_axis_label(unsigned axis);
void uf_widen_range(const uf_figure *figure, const json_t *row, double *least, double *most);
void uf_hover_point(FILE *file, const uf_figure *figure, const json_t *row);

static inline bool uf_plots_score(const uf_figure *figure) {
    return figure->value <= UF_GREATEST;
}

/* Each gives the size of a panel below its title, and with a file draws it there. */
uf_box uf_draw_heat(FILE *file, const uf_figure *figure, const json_t *rows);
uf_box uf_draw_chart(FILE *file, const uf_figure *figure, const json_t *rows);
double uf_draw_chart_key(FILE *file, const uf_figure *figure, double width); /* returns its height */
uf_box uf_draw_outcomes(FILE *file, const uf_figure *figure, const json_t *rows);
uf_box uf_draw_placement(FILE *file, const uf_figure *figure, const json_t *plan);

#endif
