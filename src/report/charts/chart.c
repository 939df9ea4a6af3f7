/* Lays out curves and bars: one plot, or a small one for each colour, with shared axes. */
#include "report/charts/figure.h"

enum { WIDTH = 360, HEIGHT = 210, SMALL_WIDTH = 170, SMALL_HEIGHT = 100, WIDEST_GRID = 840 };
enum { GAP = 16, INSET = 14, LABEL_GAP = 6, PLOT_TITLE = 22 };
static const double WIDE_RANGE = 50; /* numbers that span such a factor go on a logarithmic axis */

typedef struct {
    uf_plot plot; /* the one in hand */
    uf_ticks range;
    size_t plots, columns;
    double title_height; /* above each plot */
    bool slant;
    double label_height; /* below the lowest plots */
} layout;

static const uf_report_row *level_at(const layout *l, size_t number) {
    return l->plot.figure->levels[UF_ACROSS].items[number];
}

static size_t level_count(const layout *l) {
    return l->plot.figure->levels[UF_ACROSS].count;
}

static uf_phrase level_text(const layout *l, size_t number) {
    return uf_level_label(l->plot.figure, &level_at(l, number)->at, l->plot.figure->axes[UF_ACROSS]);
}

static uf_phrase plot_title(const uf_figure *f, size_t colour) {
    return uf_axes_label(f, &f->levels[UF_BY_COLOUR].items[colour]->at, f->axes[UF_BY_COLOUR]);
}

/* The axis across */

static void choose_scale(layout *l) {
    uf_plot *p = &l->plot;
    const unsigned axis = p->figure->axes[UF_ACROSS];
    const double first = uf_axis_number(&level_at(l, 0)->at, axis),
                 last = uf_axis_number(&level_at(l, level_count(l) - 1)->at, axis);
    p->logarithmic = axis & UF_RATE_AXES || (axis == UF_AXIS_COUNT && last >= WIDE_RANGE * first);
    p->across.least = p->logarithmic ? log10(first) : first;
    p->across.most = p->logarithmic ? log10(last) : last;
    p->numeric = p->figure->kind == UF_CURVE && isfinite(p->across.most - p->across.least) && last > first;
    if (!p->numeric)
        p->across = (uf_scale){.least = -0.5, .most = (double)level_count(l) - 0.5};
}

static void move_plot(layout *l, double x, double y) {
    uf_plot *p = &l->plot;
    const double inset = p->numeric ? INSET : 0;
    p->box.x = x, p->box.y = y;
    p->across.from = x + inset, p->across.to = x + p->box.width - inset;
}

static bool levels_fit(const layout *l) {
    double taken = -INFINITY;
    for (size_t i = 0; i < level_count(l); i++) {
        const double x = uf_plot_x(&l->plot, level_at(l, i)),
                     half = uf_text_width(0, level_text(l, i).text) / 2;
        if (x - half < taken + LABEL_GAP - 0.01)
            return false;
        taken = x + half;
    }
    return true;
}

static void draw_tick(const layout *l, double x, const char *text) {
    const double bottom = l->plot.box.y + l->plot.box.height;
    uf_draw_line(l->plot.canvas, x, bottom, x, bottom + 4, UF_GREY);
    uf_draw_text(l->plot.canvas, x, bottom + 13, UF_FAINT | (l->slant ? UF_END | UF_SLANT : UF_MIDDLE), text);
}

/* Where the levels are too close to name each, the axis has round numbers, or powers of ten. False if it
 * would have fewer than two. */
static bool draw_round_ticks(const layout *l, bool labelled) {
    const uf_plot *p = &l->plot;
    const unsigned axis = p->figure->axes[UF_ACROSS];
    const double room = uf_widest_label(p->figure, p->figure->levels[UF_ACROSS], axis) + 2 * LABEL_GAP,
                 rough = (p->across.most - p->across.least) * room / (p->across.to - p->across.from),
                 step = p->logarithmic ? ceil(rough) : fmax(1, uf_round_step(rough)),
                 first = ceil(p->across.least / step - 1e-9),
                 count = floor(p->across.most / step + 1e-9) - first + 1;
    for (int i = 0; count >= 2 && i < (int)count; i++) {
        const double place = (first + i) * step;
        uf_coordinates at = {0};
        uf_set_axis(
            &at, axis,
            (uf_datum){.kind = UF_DATUM_REAL, .number = p->logarithmic ? pow(10, place) : place + 0.0});
        draw_tick(l, uf_place_on(&p->across, place),
                  labelled ? uf_level_label(p->figure, &at, axis).text : "");
    }
    return count >= 2;
}

static void draw_axis_across(const layout *l, bool labelled) {
    const bool all = !l->plot.numeric || levels_fit(l);
    if (!all && draw_round_ticks(l, labelled))
        return;
    for (size_t i = 0; i < level_count(l); i++)
        draw_tick(l, uf_plot_x(&l->plot, level_at(l, i)),
                  labelled && (all || !i || i + 1 == level_count(l)) ? level_text(l, i).text : "");
}

/* Sizes */

/* A plot grows until every level that is no number has room for its name. */
static void choose_width(layout *l) {
    const uf_figure *f = l->plot.figure;
    const double levels = (double)level_count(l),
                 longest = uf_widest_label(f, f->levels[UF_ACROSS], f->axes[UF_ACROSS]);
    double width = f->plot_size.width > 0 ? f->plot_size.width : f->small_plots ? SMALL_WIDTH : WIDTH;
    for (size_t i = 0; f->small_plots && i < l->plots; i++)
        width = fmax(width, uf_text_width(UF_BOLD, plot_title(f, i).text));
    if (f->kind == UF_BARS)
        width = fmax(width, levels * (6 + 9 * (f->small_plots ? 1 : (double)f->levels[UF_BY_COLOUR].count)));
    if (l->plot.numeric)
        width = fmax(width, 2 * (INSET + longest + LABEL_GAP));
    else
        width = fmax(width, levels * fmin(longest + LABEL_GAP, UF_SLANT_PITCH + 3));
    l->plot.box.width = ceil(width);
    move_plot(l, 0, 0);
    l->slant = !l->plot.numeric && !levels_fit(l);
    l->label_height = 20 + (l->slant ? uf_slanted_size(longest).height - 6 : 0);
}

/* How far labels reach past the plot's left edge. */
static double overhang(const layout *l) {
    double reach = 0;
    for (size_t i = 0; i < level_count(l); i++) {
        const double width = uf_text_width(0, level_text(l, i).text);
        reach = fmax(reach, (l->slant ? uf_slanted_size(width).width : width / 2) -
                                uf_plot_x(&l->plot, level_at(l, i)));
    }
    return reach;
}

static layout lay_out(uf_canvas *canvas, const uf_figure *f, uf_report_rows points) {
    layout l = {.plot = {.canvas = canvas, .figure = f, .points = points},
                .plots = f->small_plots ? f->levels[UF_BY_COLOUR].count : 1,
                .title_height = f->small_plots ? PLOT_TITLE : 8};
    choose_scale(&l);
    choose_width(&l);
    l.plot.box.height = f->plot_size.height > 0 ? f->plot_size.height
                        : f->small_plots        ? SMALL_HEIGHT
                                                : HEIGHT;
    l.range = uf_chart_range(f, points, fmax(2, fmin(6, l.plot.box.height / 22)));
    const size_t fit = (size_t)fmax(1, WIDEST_GRID / (l.plot.box.width + GAP));
    l.columns = UF_CEIL_DIV(l.plots, UF_CEIL_DIV(l.plots, fit));
    return l;
}

/* Only the outer plots have numbers. Slanted labels below a plot reach under its left neighbour, so where the
 * last row is short, they would meet the plot there: then the rows are set further apart. */
static double row_pitch(const layout *l) {
    const bool ragged = l->plots % l->columns;
    return l->title_height + l->plot.box.height + (ragged && l->slant ? l->label_height : 8);
}

static void draw_plots(layout *l, double left, double top, double gap) {
    uf_plot *p = &l->plot;
    for (size_t i = 0; i < l->plots; i++) {
        const size_t row = i / l->columns, column = i % l->columns;
        move_plot(l, left + (double)column * (p->box.width + gap),
                  top + (double)row * row_pitch(l) + l->title_height);
        if (p->figure->small_plots)
            uf_draw_text(p->canvas, p->box.x, p->box.y - 11, UF_BOLD, plot_title(p->figure, i).text);
        p->up = uf_draw_value_axis(p->canvas, p->box, l->range, column == 0);
        uf_draw_series(p, p->figure->small_plots ? i : SIZE_MAX);
        draw_axis_across(l, i + l->columns >= l->plots);
    }
}

uf_box uf_draw_chart(uf_canvas *canvas, const uf_figure *f, uf_report_rows points) {
    layout l = lay_out(canvas, f, points);
    const uf_phrase side_title = uf_plotted_label(f, points.items[0]), note = uf_whisker_note(f, "whiskers");
    const char *title = uf_axis_title(f, f->axes[UF_ACROSS], "x");
    const size_t rows = UF_CEIL_DIV(l.plots, l.columns);
    const double reach = overhang(&l), gap = GAP + (l.slant ? 0 : 2 * reach),
                 width = (double)l.columns * (l.plot.box.width + gap) - gap,
                 height = (double)(rows - 1) * row_pitch(&l) + l.title_height + l.plot.box.height;
    const uf_box side = uf_draw_side_title(NULL, 0, height + 16, side_title.text);
    const double left =
        ceil(fmax(fmax(side.width + uf_value_axis_width(l.range), l.slant ? reach + side.width : 0),
                  (uf_text_width(0, title) - width) / 2 + 4));
    const double right = left + fmax(width + gap, (width + uf_text_width(0, title)) / 2 + 4);
    const uf_box key = f->shared_key ? (uf_box){.height = 6} : uf_draw_chart_key(canvas, f, left, right - 4);
    const double top = key.height + fmax(0, side.height - height - 16) / 2,
                 bottom = top + height + l.label_height + 13;
    uf_draw_side_title(canvas, key.height - 4, height + 16, side_title.text);
    draw_plots(&l, left, top, gap);
    uf_draw_text(canvas, left + width / 2, bottom, UF_MIDDLE, title);
    const double whole = fmax(fmax(right, key.width), uf_text_width(UF_SMALL, note.text) + 2 * GAP);
    uf_draw_text(canvas, whole - GAP, bottom + 15, UF_END | UF_FAINT | UF_SMALL, note.text);
    return (uf_box){.width = whole,
                    .height = fmax(bottom + (*note.text ? 24 : 10), key.height + side.height)};
}
