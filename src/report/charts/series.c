/* The marks of curves and bars, and their key. A series is one colour and one marker. */
#include "report/charts/figure.h"

enum { LINE_SAMPLE = 22, BOX_SAMPLE = 12, MOST_CURVES_TOGETHER = 6, MOST_DARK_WHISKERS = 10 };
static const char BACKGROUND_CURVE[] = "#c9ced6";

static size_t level_of(const uf_figure *f, int axis, const uf_report_row *point) {
    return uf_level_of(f->levels[axis], f->axes[axis], point);
}

/* Panels of one data set share a scale. */
uf_ticks uf_chart_range(const uf_figure *f, uf_report_rows points, double steps) {
    double least = f->kind == UF_BARS || !uf_plots_score(f) ? 0 : NAN, most = least;
    for (UF_EACH_ROW(point, f->points)) {
        if (!uf_same_axes(&point->at, &points.items[0]->at, UF_AXIS_DATA | UF_AXIS_TASK))
            continue;
        const uf_interval whisker = uf_whisker_of(f, point);
        const double values[] = {whisker.low, whisker.high, uf_plotted_value(f, point),
                                 uf_plots_score(f) ? point->clean : NAN};
        for (size_t i = 0; i < UF_COUNT(values); i++)
            if (isfinite(values[i]))
                least = fmin(least, values[i]), most = fmax(most, values[i]);
    }
    uf_widen_range(f, points.items[0], &least, &most);
    return uf_round_range(least, most, steps);
}

double uf_plot_x(const uf_plot *p, const uf_report_row *point) {
    const double value = uf_axis_number(&point->at, p->figure->axes[UF_ACROSS]);
    return uf_place_on(&p->across, !p->numeric      ? (double)level_of(p->figure, UF_ACROSS, point)
                                   : p->logarithmic ? log10(value)
                                                    : value);
}

static double y_of(const uf_plot *p, const uf_report_row *point) {
    return uf_place_on(&p->up, uf_plotted_value(p->figure, point));
}

static const uf_report_row *point_at(const uf_figure *f, uf_report_rows points, const uf_report_row *level,
                                     size_t colour, size_t marker) {
    for (UF_EACH_ROW(point, points))
        if (uf_same_axes(&point->at, &level->at, f->axes[UF_ACROSS]) &&
            uf_same_axes(&point->at, &f->levels[UF_BY_COLOUR].items[colour]->at, f->axes[UF_BY_COLOUR]) &&
            uf_same_axes(&point->at, &f->levels[UF_BY_MARKER].items[marker]->at, f->axes[UF_BY_MARKER]))
            return isfinite(uf_plotted_value(f, point)) ? point : NULL;
    return NULL;
}

/* Styles */

static bool has_markers(const uf_figure *f) {
    return f->levels[UF_BY_MARKER].count > 1;
}

/* In small plots a title tells the colour's level, which leaves the colours to the markers' levels. */
static const char *ink_of(const uf_figure *f, size_t colour, size_t marker) {
    return UF_COLOUR[(f->small_plots ? marker : colour) % UF_COLOURS];
}

/* Markers repeat what colours say, for print in grey, unless they have an axis of their own. */
static size_t shape_of(const uf_figure *f, size_t colour, size_t marker) {
    return has_markers(f) || f->small_plots ? marker : colour + colour / UF_COLOURS;
}

static uf_paint line_paint(const char *ink, size_t dashes) {
    static const char *const patterns[] = {NULL, "6 3", "2 2", "8 2 2 2"};
    return (uf_paint){.stroke = ink, .width = 1.7, .dashes = patterns[dashes % UF_COUNT(patterns)]};
}

static size_t dashes_of(const uf_figure *f, size_t colour, size_t marker) {
    return has_markers(f) || f->small_plots ? marker : colour / UF_MARKER_SHAPES;
}

/* Marks */

static void draw_whisker(const uf_plot *p, const uf_report_row *point, double x, const char *colour) {
    const uf_interval whisker = uf_whisker_of(p->figure, point);
    if (!isnan(whisker.low))
        uf_draw_path(p->canvas, (uf_paint){.stroke = colour}, "M%.1f %.1fh6m-3 0V%.1fm-3 0h6", x - 3,
                     uf_place_on(&p->up, whisker.low), uf_place_on(&p->up, whisker.high));
}

static void draw_line(const uf_plot *p, size_t colour, size_t marker, double shift, uf_paint paint) {
    char move = 'M';
    uf_begin_path(p->canvas, paint);
    for (UF_EACH_ROW(level, p->figure->levels[UF_ACROSS])) {
        const uf_report_row *point = point_at(p->figure, p->points, level, colour, marker);
        if (point)
            uf_add_to_path(p->canvas, "%c%.1f %.1f", move, uf_plot_x(p, point) + shift, y_of(p, point));
        move = point ? 'L' : move;
    }
    uf_end_path(p->canvas, paint);
}

/* Series are set a little apart, so that equal ones do not hide each other. */
static double shift_of(const uf_plot *p, size_t colour, size_t marker) {
    const uf_figure *f = p->figure;
    const size_t markers = f->levels[UF_BY_MARKER].count;
    const double series = (double)(markers * (f->small_plots ? 1 : f->levels[UF_BY_COLOUR].count)),
                 place = (double)(marker + (f->small_plots ? 0 : colour * markers)),
                 room = fmin(20, p->box.width / (double)f->levels[UF_ACROSS].count / 2);
    return fmin(4, room / series) * (place - (series - 1) / 2);
}

static void draw_curve(const uf_plot *p, size_t colour, size_t marker) {
    const uf_figure *f = p->figure;
    const char *ink = ink_of(f, colour, marker);
    const double shift = shift_of(p, colour, marker);
    draw_line(p, colour, marker, shift, line_paint(ink, dashes_of(f, colour, marker)));
    for (UF_EACH_ROW(level, f->levels[UF_ACROSS])) {
        const uf_report_row *point = point_at(f, p->points, level, colour, marker);
        if (!point)
            continue;
        const double x = uf_plot_x(p, point) + shift;
        uf_hover_point(p->canvas, f, point);
        draw_whisker(p, point, x, f->levels[UF_ACROSS].count > MOST_DARK_WHISKERS ? uf_pale(ink).text : ink);
        if (f->value == UF_PLOT_SILENT && point->silent_non_finite_percent > 0)
            uf_draw_cross(p->canvas, x, uf_place_on(&p->up, point->silent_non_finite_percent), ink);
        uf_draw_marker(p->canvas, x, y_of(p, point), shape_of(f, colour, marker), ink,
                       uf_struck_runs(point) == 0);
        uf_end_hover(p->canvas);
    }
}

/* Inside the bar's edge. */
static void draw_pale_part(uf_canvas *canvas, uf_box box, const char *ink) {
    uf_draw_rect(canvas, (uf_box){box.x + 1, box.y + 1, fmax(0, box.width - 2), fmax(0, box.height - 2)},
                 uf_pale(ink).text);
}

static void draw_bar(const uf_plot *p, const uf_report_row *point) {
    const uf_figure *f = p->figure;
    const size_t colour = f->small_plots ? 0 : level_of(f, UF_BY_COLOUR, point);
    const char *ink = ink_of(f, colour, 0);
    const double colours = f->small_plots ? 1 : (double)f->levels[UF_BY_COLOUR].count,
                 width = fmin(40, 0.78 * p->box.width / (double)f->levels[UF_ACROSS].count / colours),
                 x = uf_plot_x(p, point) + width * ((double)colour - (colours - 1) / 2),
                 zero = uf_place_on(&p->up, 0), top = y_of(p, point);
    uf_box bar = {x - width / 2 + 0.5, fmin(top, zero - 1), fmax(1, width - 1), fmax(1, fabs(zero - top))};
    uf_hover_point(p->canvas, f, point);
    if (uf_struck_runs(point) == 0) {
        uf_draw_marker(p->canvas, x, zero - 6, 0, ink, true);
    } else if (isfinite(top)) {
        uf_draw_rect(p->canvas, bar, ink);
        bar.height = zero - uf_place_on(&p->up, point->silent_non_finite_percent);
        if (f->value == UF_PLOT_SILENT && bar.height > 0)
            draw_pale_part(p->canvas, bar, ink);
        draw_whisker(p, point, x, UF_INK);
    }
    uf_end_hover(p->canvas);
}

static void draw_clean_lines(const uf_plot *p, size_t colour) {
    double clean = NAN;
    for (UF_EACH_ROW(point, p->points))
        if ((colour == SIZE_MAX || level_of(p->figure, UF_BY_COLOUR, point) == colour) &&
            isfinite(point->clean) && !(fabs(point->clean - clean) < 1e-9)) {
            clean = point->clean;
            uf_draw_clean_line(p->canvas, p->box, uf_place_on(&p->up, clean), clean);
        }
}

void uf_draw_series(const uf_plot *p, size_t only) {
    const uf_figure *f = p->figure;
    const size_t markers = f->levels[UF_BY_MARKER].count,
                 curves = f->kind == UF_CURVE ? f->levels[UF_BY_COLOUR].count * markers : 0;
    if (!p->canvas)
        return;
    for (size_t i = 0; only != SIZE_MAX && i < curves; i++)
        if (i / markers != only)
            draw_line(p, i / markers, i % markers, 0, (uf_paint){.stroke = BACKGROUND_CURVE, .width = 0.8});
    if (uf_plots_score(f))
        draw_clean_lines(p, only);
    for (size_t i = 0; i < curves; i++)
        if (only == SIZE_MAX || i / markers == only)
            draw_curve(p, i / markers, i % markers);
    for (UF_EACH_ROW(point, p->points))
        if (f->kind == UF_BARS && (only == SIZE_MAX || level_of(f, UF_BY_COLOUR, point) == only))
            draw_bar(p, point);
}

/* Whether curves hide each other */

/* The other colours that have a point within `near` of this one, as bits. */
static unsigned colours_near(const uf_figure *f, uf_report_rows points, const uf_report_row *point,
                             double near) {
    unsigned colours = 0;
    for (UF_EACH_ROW(other, points))
        if (uf_same_axes(&other->at, &point->at, f->axes[UF_ACROSS]) &&
            fabs(uf_plotted_value(f, other) - uf_plotted_value(f, point)) < near)
            colours |= 1U << level_of(f, UF_BY_COLOUR, other);
    return colours & ~(1U << level_of(f, UF_BY_COLOUR, point));
}

/* A curve is hidden if others lie on most of its points. Among two or three, a pair that coincides can still
 * be told apart, since each is shifted a little. */
static bool has_hidden_curve(const uf_figure *f, uf_report_rows points) {
    const uf_ticks range = uf_chart_range(f, points, 6);
    const int too_many = f->levels[UF_BY_COLOUR].count > 3 ? 1 : 2;
    size_t crowded[MOST_CURVES_TOGETHER] = {0}, all[MOST_CURVES_TOGETHER] = {0}, hidden = 0;
    for (UF_EACH_ROW(point, points)) {
        const size_t colour = level_of(f, UF_BY_COLOUR, point);
        all[colour]++;
        crowded[colour] +=
            __builtin_popcount(colours_near(f, points, point, (range.most - range.least) / 30)) >= too_many;
    }
    for (size_t colour = 0; colour < MOST_CURVES_TOGETHER; colour++)
        hidden += 4 * crowded[colour] > 3 * all[colour];
    return hidden > 0;
}

bool uf_needs_small_plots(const uf_figure *f) {
    const size_t colours = f->levels[UF_BY_COLOUR].count;
    if (f->kind == UF_BARS)
        return colours > UF_COLOURS;
    if (colours > MOST_CURVES_TOGETHER ||
        colours * f->levels[UF_BY_MARKER].count > 2 * (size_t)MOST_CURVES_TOGETHER)
        return true;
    for (size_t i = 0; i < UF_MIN(f->panels.count, UF_MOST_PANELS); i++)
        if (has_hidden_curve(f, f->panels.items[i].points))
            return true;
    return false;
}

/* The key */

/* A shape of SIZE_MAX means no marker. */
static void add_line_entry(uf_key *key, const char *text, uf_paint paint, size_t shape) {
    const uf_box sample = uf_add_key_entry(key, LINE_SAMPLE, text);
    uf_draw_path(key->canvas, paint, "M%.1f %.1fh%d", sample.x, key->y, LINE_SAMPLE);
    if (shape != SIZE_MAX)
        uf_draw_marker(key->canvas, sample.x + sample.width / 2, key->y, shape, paint.stroke, false);
}

static uf_phrase entry_text(const uf_figure *f, int axis, size_t level) {
    return uf_axes_label(f, &f->levels[axis].items[level]->at, f->axes[axis]);
}

static void add_series_entries(uf_key *key, const uf_figure *f) {
    for (size_t i = 0; f->axes[UF_BY_COLOUR] && !f->small_plots && i < f->levels[UF_BY_COLOUR].count; i++) {
        const uf_phrase text = entry_text(f, UF_BY_COLOUR, i);
        if (f->kind == UF_BARS)
            uf_draw_rect(key->canvas, uf_add_key_entry(key, BOX_SAMPLE, text.text), ink_of(f, i, 0));
        else
            add_line_entry(key, text.text, line_paint(ink_of(f, i, 0), dashes_of(f, i, 0)),
                           has_markers(f) ? SIZE_MAX : shape_of(f, i, 0));
    }
    for (size_t i = 0; has_markers(f) && i < f->levels[UF_BY_MARKER].count; i++)
        add_line_entry(key, entry_text(f, UF_BY_MARKER, i).text,
                       line_paint(f->small_plots ? ink_of(f, 0, i) : UF_GREY, i), i);
    if (f->small_plots && f->kind == UF_CURVE)
        add_line_entry(key, uf_label(f, "the other plots"), (uf_paint){.stroke = BACKGROUND_CURVE}, SIZE_MAX);
}

static void add_non_finite_entry(uf_key *key, const uf_figure *f) {
    const uf_box sample = uf_add_key_entry(key, BOX_SAMPLE, uf_label(f, "of which not finite"));
    const char *ink = f->axes[UF_BY_COLOUR] && !f->small_plots ? UF_GREY : UF_COLOUR[0];
    if (f->kind == UF_CURVE) {
        uf_draw_cross(key->canvas, sample.x + sample.width / 2, key->y, ink);
        return;
    }
    uf_draw_rect(key->canvas, sample, ink);
    draw_pale_part(key->canvas, sample, ink);
}

uf_box uf_draw_chart_key(uf_canvas *canvas, const uf_figure *f, double left, double right) {
    uf_key key = uf_begin_key(canvas, left, right, 0);
    add_series_entries(&key, f);
    if (uf_plots_score(f)) {
        const uf_box sample = uf_add_key_entry(&key, LINE_SAMPLE, uf_label(f, "no faults"));
        uf_draw_clean_line(canvas, sample, key.y, NAN);
    }
    if (uf_marks_non_finite(f))
        add_non_finite_entry(&key, f);
    if ((f->kind == UF_BARS || !uf_plots_silent_harm(f)) && uf_marks_unstruck(f)) {
        const uf_box sample = uf_add_key_entry(&key, BOX_SAMPLE, uf_label(f, "no fault met these runs"));
        uf_draw_marker(canvas, sample.x + sample.width / 2, key.y, 0, UF_GREY, true);
    }
    return (uf_box){.width = key.widest + 4, .height = uf_key_bottom(&key)};
}
