/* Curves and bars, with whiskers. A series is one colour and one marker. */
#include "report/charts/figure.h"

enum { WIDTH = 440, PLOT_HEIGHT = 210, LEFT = 66, RIGHT = 16, KEY_LINE = 18, SHAPES = 4 };
enum { ACROSS, COLOUR, MARKER }; /* the figure's axes */

typedef struct {
    FILE *file;
    const uf_figure *figure;
    uf_report_rows points;
    uf_box plot;
    uf_scale across, up;
    bool numeric;
} chart;

static size_t level_of(const uf_figure *f, int axis, const uf_report_row *point) {
    return uf_level_of(f->levels[axis], f->axes[axis], point);
}

static double whisker_end(const uf_figure *f, const uf_report_row *point, bool upper) {
    const double score = f->whiskers == UF_WHISKERS_INTERVAL ? (upper ? point->high : point->low)
                         : f->whiskers == UF_WHISKERS_RANGE  ? (upper ? point->greatest : point->least)
                                                             : NAN;
    switch (f->value) {
    case UF_PLOT_SCORE: return score;
    case UF_PLOT_DROP: return uf_drop_to(point, score);
    case UF_PLOT_DROP_PERCENT: return 100 * uf_drop_to(point, score) / fabs(point->clean);
    default: return NAN;
    }
}

static void find_range(const chart *c, double *least, double *most) {
    const uf_figure *f = c->figure;
    *least = *most = f->kind == UF_BARS || !uf_plots_score(f) ? 0 : NAN;
    for (UF_EACH_ROW(point, f->points)) {
        if (!uf_same_axes(&point->at, &c->points.items[0]->at, UF_AXIS_DATA | UF_AXIS_TASK))
            continue;
        const double values[] = {whisker_end(f, point, false), whisker_end(f, point, true),
                                 uf_plotted_value(f, point), uf_plots_score(f) ? point->clean : NAN};
        for (size_t i = 0; i < UF_COUNT(values); i++)
            if (isfinite(values[i]))
                *least = fmin(*least, values[i]), *most = fmax(*most, values[i]);
    }
}

/* Rates go on a logarithmic axis. */
static double number_of(const uf_figure *f, const uf_report_row *point) {
    const double value = uf_axis_number(&point->at, f->axes[ACROSS]);
    return f->axes[ACROSS] == UF_AXIS_RATE ? log10(value) : value;
}

static void scale_across(chart *c) {
    const uf_figure *f = c->figure;
    const uf_report_rows levels = f->levels[ACROSS];
    const double first = number_of(f, levels.items[0]), last = number_of(f, levels.items[levels.count - 1]);
    c->numeric = f->kind == UF_CURVE && isfinite(first) && isfinite(last) && last > first;
    const double inset = c->numeric ? 14 : 0;
    c->across = (uf_scale){.least = c->numeric ? first : -0.5,
                           .most = c->numeric ? last : (double)levels.count - 0.5,
                           .from = c->plot.x + inset,
                           .to = c->plot.x + c->plot.width - inset};
}

static double x_of(const chart *c, const uf_report_row *point) {
    return uf_place_on(&c->across,
                       c->numeric ? number_of(c->figure, point) : (double)level_of(c->figure, ACROSS, point));
}

static double y_of(const chart *c, const uf_report_row *point) {
    return uf_place_on(&c->up, uf_plotted_value(c->figure, point));
}

static bool has_markers(const uf_figure *f) {
    return f->levels[MARKER].count > 1;
}

/* Markers repeat what colours say, for print in grey, unless they have an axis of their own. */
static size_t shape_of(const uf_figure *f, size_t colour, size_t marker) {
    return (has_markers(f) ? marker : colour + colour / UF_COLOURS) % SHAPES;
}

static void put_marker(FILE *file, double x, double y, size_t shape, const char *colour, bool hollow) {
    static const char *const paths[SHAPES] = {"m-3.6 0a3.6 3.6 0 1 0 7.2 0a3.6 3.6 0 1 0-7.2 0",
                                              "m-3.2-3.2h6.4v6.4h-6.4z", "m0-4.6l4.3 7.6h-8.6z",
                                              "m0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z"};
    fprintf(file, "<path d=\"M%.1f %.1f%s\" fill=\"%s\" stroke=\"%s\" stroke-width=\"%s\"/>", x, y,
            paths[shape], hollow ? "#ffffff" : colour, hollow ? colour : "#ffffff", hollow ? "1.2" : "0.6");
}

static void end_stroke(FILE *file, const char *colour, size_t dashes) {
    static const char *const patterns[SHAPES] = {"none", "6 3", "2 2", "8 2 2 2"};
    fprintf(file, "\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.7\" stroke-dasharray=\"%s\"/>\n", colour,
            patterns[dashes % SHAPES]);
}

static bool has_whisker(const uf_figure *f, const uf_report_row *point) {
    const double length = fabs(whisker_end(f, point, true) - whisker_end(f, point, false));
    return isfinite(length) && length > 0;
}

static void put_whisker(const chart *c, const uf_report_row *point, double x, const char *colour) {
    if (has_whisker(c->figure, point))
        fprintf(c->file, "<path d=\"M%.1f %.1fh6m-3 0V%.1fm-3 0h6\" fill=\"none\" stroke=\"%s\"/>", x - 3,
                uf_place_on(&c->up, whisker_end(c->figure, point, false)),
                uf_place_on(&c->up, whisker_end(c->figure, point, true)), colour);
}

static const uf_report_row *point_at(const chart *c, const uf_report_row *level, size_t colour,
                                     size_t marker) {
    const uf_figure *f = c->figure;
    for (UF_EACH_ROW(point, c->points))
        if (uf_same_axes(&point->at, &level->at, f->axes[ACROSS]) && level_of(f, COLOUR, point) == colour &&
            level_of(f, MARKER, point) == marker && isfinite(uf_plotted_value(f, point)))
            return point;
    return NULL;
}

/* A cross under a point of silent harm, at the height of the part that was not finite. */
static void put_cross(FILE *file, double x, double y, const char *colour) {
    fprintf(file, "<path d=\"M%.1f %.1fl7 7m0-7l-7 7\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.3\"/>",
            x - 3.5, y - 3.5, colour);
}

/* Series are set a little apart, so that equal ones do not hide each other. */
static void put_curve(const chart *c, size_t colour, size_t marker) {
    const uf_figure *f = c->figure;
    const double colours = (double)f->levels[COLOUR].count, steps = (double)f->levels[ACROSS].count,
                 shift = fmin(4, fmin(20, c->plot.width / steps / 3) / colours) *
                         ((double)colour - (colours - 1) / 2);
    const char *ink = UF_COLOUR[colour % UF_COLOURS];
    char move = 'M';
    fputs("<path d=\"", c->file);
    for (UF_EACH_ROW(level, f->levels[ACROSS])) {
        const uf_report_row *point = point_at(c, level, colour, marker);
        if (point)
            fprintf(c->file, "%c%.1f %.1f", move, x_of(c, point) + shift, y_of(c, point));
        move = point ? 'L' : move;
    }
    end_stroke(c->file, ink, has_markers(f) ? marker : colour / UF_COLOURS);
    for (UF_EACH_ROW(level, f->levels[ACROSS])) {
        const uf_report_row *point = point_at(c, level, colour, marker);
        if (!point)
            continue;
        const double x = x_of(c, point) + shift;
        uf_hover_point(c->file, f, point);
        put_whisker(c, point, x, ink);
        if (f->value == UF_PLOT_SILENT && point->silent_non_finite_percent > 0)
            put_cross(c->file, x, uf_place_on(&c->up, point->silent_non_finite_percent), ink);
        put_marker(c->file, x, y_of(c, point), shape_of(f, colour, marker), ink, uf_struck_runs(point) == 0);
        uf_svg_end_hover(c->file);
    }
}

/* Makes part of a bar paler, inside its edge. */
static void put_veil(FILE *file, uf_box box) {
    fprintf(file,
            "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"#ffffff\" opacity=\"0.65\"/>",
            box.x + 1, box.y + 1, fmax(0, box.width - 2), fmax(0, box.height - 2));
}

static void put_bar(const chart *c, const uf_report_row *point) {
    const uf_figure *f = c->figure;
    const size_t colour = level_of(f, COLOUR, point);
    const char *ink = UF_COLOUR[colour % UF_COLOURS];
    const double colours = (double)f->levels[COLOUR].count,
                 width = fmin(40, 0.78 * c->plot.width / (double)f->levels[ACROSS].count / colours),
                 x = x_of(c, point) + width * ((double)colour - (colours - 1) / 2),
                 zero = uf_place_on(&c->up, 0), top = y_of(c, point);
    uf_box bar = {x - width / 2, fmin(top, zero - 1), fmax(1, width - 1), fmax(1, fabs(zero - top))};
    uf_hover_point(c->file, f, point);
    if (uf_struck_runs(point) == 0) {
        put_marker(c->file, x, zero - 6, 0, ink, true);
    } else if (isfinite(top)) {
        uf_svg_rect(c->file, bar, ink);
        bar.height = zero - uf_place_on(&c->up, point->silent_non_finite_percent);
        if (f->value == UF_PLOT_SILENT && bar.height > 0)
            put_veil(c->file, bar);
        put_whisker(c, point, x, UF_INK);
    }
    uf_svg_end_hover(c->file);
}

/* The key flows in lines. With no file it is only measured. */
typedef struct {
    FILE *file;
    double width, x, y;
} key;

/* Writes an entry's text. Returns whether to draw its sample, which starts at *x. */
static bool next_entry(key *k, const char *text, double *x) {
    const double width = 38 + uf_text_width(text);
    if (k->x > LEFT && k->x + width > k->width)
        k->x = LEFT, k->y += KEY_LINE;
    *x = k->x;
    k->x += width;
    if (k->file)
        uf_svg_text(k->file, *x + 26, k->y, UF_START, text);
    return k->file != NULL;
}

static uf_box swatch_at(const key *k, double x) {
    return (uf_box){x + 9, k->y - 6, 12, 12};
}

/* A shape of SHAPES means no marker. */
static void put_sample(const key *k, const uf_figure *f, double x, const char *colour, size_t shape,
                       size_t dashes) {
    if (f->kind == UF_BARS) {
        uf_svg_rect(k->file, swatch_at(k, x), colour);
        return;
    }
    fprintf(k->file, "<path d=\"M%.1f %.1fh22", x, k->y);
    end_stroke(k->file, colour, dashes);
    if (shape < SHAPES)
        put_marker(k->file, x + 11, k->y, shape, colour, false);
}

static void put_non_finite_sample(const key *k, const uf_figure *f, double x) {
    if (f->kind == UF_CURVE) {
        put_cross(k->file, x + 15, k->y, UF_GREY);
        return;
    }
    uf_svg_rect(k->file, swatch_at(k, x), f->axes[COLOUR] ? UF_GREY : UF_COLOUR[0]);
    put_veil(k->file, swatch_at(k, x));
}

double uf_draw_chart_key(FILE *file, const uf_figure *f, double width) {
    key k = {.file = file, .width = width, .x = LEFT, .y = 10};
    double x;
    for (size_t i = 0; f->axes[COLOUR] && i < f->levels[COLOUR].count; i++)
        if (next_entry(&k, uf_axes_text(&f->levels[COLOUR].items[i]->at, f->axes[COLOUR]).text, &x))
            put_sample(&k, f, x, UF_COLOUR[i % UF_COLOURS], has_markers(f) ? SHAPES : shape_of(f, i, 0),
                       has_markers(f) ? 0 : i / UF_COLOURS);
    for (size_t i = 0; has_markers(f) && i < f->levels[MARKER].count; i++)
        if (next_entry(&k, uf_axes_text(&f->levels[MARKER].items[i]->at, f->axes[MARKER]).text, &x))
            put_sample(&k, f, x, UF_GREY, i % SHAPES, i);
    if (uf_plots_score(f) && next_entry(&k, "no faults", &x))
        uf_svg_clean_line(file, (uf_box){.x = x, .width = 22}, k.y, NAN);
    if (uf_marks_non_finite(f) && next_entry(&k, "of which not finite", &x))
        put_non_finite_sample(&k, f, x);
    const bool unstruck_have_marks = f->kind == UF_BARS || !uf_plots_silent_harm(f);
    if (unstruck_have_marks && uf_marks_unstruck(f) && next_entry(&k, "no fault met these runs", &x))
        put_marker(file, x + 15, k.y, 0, UF_GREY, true);
    return k.y + (k.x > LEFT ? 16 : 0);
}

static void put_axis_across(const chart *c, bool slant, double label_y) {
    const uf_figure *f = c->figure;
    const double bottom = c->plot.y + c->plot.height;
    double taken = -INFINITY;
    for (UF_EACH_ROW(level, f->levels[ACROSS])) {
        const uf_phrase text = uf_value_text(&level->at, f->axes[ACROSS]);
        const double x = x_of(c, level), half = slant ? 6 : uf_text_width(text.text) / 2;
        uf_svg_line(c->file, x, bottom, x, bottom + 4, UF_GREY);
        if (x - half < taken + 4)
            continue;
        uf_svg_text(c->file, x, bottom + 13, UF_FAINT | (slant ? UF_END | UF_SLANT : UF_MIDDLE), text.text);
        taken = x + half;
    }
    uf_svg_text(c->file, c->plot.x + c->plot.width / 2, label_y, UF_MIDDLE,
                uf_axis_label(f->axes[ACROSS]).text);
}

static void put_plot(chart *c) {
    const uf_figure *f = c->figure;
    double least, most, clean = NAN;
    find_range(c, &least, &most);
    uf_widen_range(f, c->points.items[0], &least, &most);
    c->up = uf_svg_value_axis(c->file, c->plot, least, most, uf_plotted_label(f, c->points.items[0]).text);
    for (UF_EACH_ROW(point, c->points))
        if (uf_plots_score(f) && isfinite(point->clean) && !(fabs(point->clean - clean) < 1e-9)) {
            clean = point->clean;
            uf_svg_clean_line(c->file, c->plot, uf_place_on(&c->up, clean), clean);
        }
    for (size_t i = 0; f->kind == UF_BARS && i < c->points.count; i++)
        put_bar(c, c->points.items[i]);
    for (size_t colour = 0; f->kind == UF_CURVE && colour < f->levels[COLOUR].count; colour++)
        for (size_t marker = 0; marker < f->levels[MARKER].count; marker++)
            put_curve(c, colour, marker);
}

static const char *whisker_note(const uf_figure *f) {
    for (UF_EACH_ROW(point, f->points))
        if (has_whisker(f, point))
            return f->whiskers == UF_WHISKERS_RANGE ? "whiskers: least to greatest"
                                                    : "whiskers: 95% interval";
    return "";
}

uf_box uf_draw_chart(FILE *file, const uf_figure *f, uf_report_rows points) {
    const double levels = (double)f->levels[ACROSS].count,
                 longest = uf_widest_label(f->levels[ACROSS], f->axes[ACROSS]),
                 bars = f->kind == UF_BARS ? levels * (6 + 9 * (double)f->levels[COLOUR].count) : 0,
                 width = fmax(WIDTH, LEFT + RIGHT + bars);
    chart c = {.file = file,
               .figure = f,
               .points = points,
               .plot = {.x = LEFT,
                        .y = f->shared_key ? 10 : uf_draw_chart_key(file, f, width),
                        .width = width - LEFT - RIGHT,
                        .height = PLOT_HEIGHT}};
    scale_across(&c);
    const bool slant = !c.numeric && longest + 4 > c.plot.width / levels && longest > 16;
    const double label_y = c.plot.y + c.plot.height + (slant ? 26 + 0.65 * longest : 33);
    if (file) {
        put_plot(&c);
        put_axis_across(&c, slant, label_y);
        uf_svg_text(file, width - RIGHT, label_y + 13, UF_END | UF_FAINT | UF_SMALL, whisker_note(f));
    }
    return (uf_box){.width = width, .height = label_y + 22};
}
