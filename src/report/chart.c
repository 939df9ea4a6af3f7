/* Curves and bars, with whiskers. A series is one colour and one marker. */
#include "report/figure.h"

enum { WIDTH = 440, PLOT_HEIGHT = 210, LEFT = 66, RIGHT = 16, KEY_LINE = 18, SHAPES = 4 };

typedef struct {
    FILE *file;
    const uf_figure *figure;
    const json_t *rows;
    uf_box plot;
    uf_scale across, up;
    bool numeric;
} chart;

static void whisker_ends(const uf_figure *f, const json_t *row, double ends[2]) {
    static const char *const keys[][2] = {{"low", "high"}, {"least", "greatest"}, {"", ""}};
    for (int i = 0; i < 2; i++) {
        const double score = uf_field(row, keys[f->whiskers][i]), drop = uf_drop_to(row, score);
        ends[i] = f->value == UF_SCORE          ? score
                  : f->value == UF_DROP         ? drop
                  : f->value == UF_DROP_PERCENT ? 100 * drop / fabs(uf_field(row, "clean"))
                                                : NAN;
    }
}

static void find_range(const chart *c, double *least, double *most) {
    const uf_figure *f = c->figure;
    *least = *most = f->kind == UF_BARS || !uf_plots_score(f) ? 0 : NAN;
    for (UF_EACH(point, f->points)) {
        double values[4] = {NAN, NAN, uf_plotted_value(f, point.json),
                            uf_plots_score(f) ? uf_field(point.json, "clean") : NAN};
        whisker_ends(f, point.json, values);
        for (int i = 0; i < 4 && uf_same_axes(point.json, uf_first(c->rows), UF_AXIS_DATA | UF_AXIS_TASK);
             i++)
            if (isfinite(values[i]))
                *least = fmin(*least, values[i]), *most = fmax(*most, values[i]);
    }
}

/* Rates go on a logarithmic axis. */
static double number_of(const uf_figure *f, const json_t *row) {
    const double value = uf_field(row, uf_axis_name(f->axes[0]));
    return f->axes[0] == UF_AXIS_RATE ? log10(value) : value;
}

static void scale_across(chart *c) {
    const uf_figure *f = c->figure;
    const size_t count = json_array_size(f->levels[0]);
    const double first = number_of(f, uf_first(f->levels[0])),
                 last = number_of(f, json_array_get(f->levels[0], count - 1));
    c->numeric = f->kind == UF_CURVE && isfinite(first) && isfinite(last) && last > first;
    c->across = c->numeric ? (uf_scale){first, last, c->plot.x + 14, c->plot.x + c->plot.width - 14}
                           : (uf_scale){-0.5, (double)count - 0.5, c->plot.x, c->plot.x + c->plot.width};
}

static double x_of(const chart *c, const json_t *row) {
    return uf_place_on(&c->across,
                       c->numeric ? number_of(c->figure, row) : (double)uf_level_of(c->figure, 0, row));
}

static bool has_markers(const uf_figure *f) {
    return json_array_size(f->levels[2]) > 1;
}

/* Markers repeat what colours say, for print in grey, unless they have an axis of their own. */
static size_t shape_of(const uf_figure *f, size_t colour, size_t marker) {
    return (has_markers(f) ? marker : colour + colour / UF_COLOURS) % SHAPES;
}

static void put_marker(FILE *file, double x, double y, size_t shape, const char *colour) {
    static const char *const paths[SHAPES] = {"m-3.6 0a3.6 3.6 0 1 0 7.2 0a3.6 3.6 0 1 0-7.2 0",
                                              "m-3.2-3.2h6.4v6.4h-6.4z", "m0-4.6l4.3 7.6h-8.6z",
                                              "m0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z"};
    fprintf(file, "<path d=\"M%.1f %.1f%s\" fill=\"%s\" stroke=\"#ffffff\" stroke-width=\"0.6\"/>", x, y,
            paths[shape], colour);
}

static void end_stroke(FILE *file, const char *colour, size_t dashes) {
    static const char *const patterns[SHAPES] = {"none", "6 3", "2 2", "8 2 2 2"};
    fprintf(file, "\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.7\" stroke-dasharray=\"%s\"/>\n", colour,
            patterns[dashes % SHAPES]);
}

static void put_whisker(const chart *c, const json_t *row, double x, const char *colour) {
    double ends[2];
    whisker_ends(c->figure, row, ends);
    if (isfinite(ends[0]) && isfinite(ends[1]) && ends[0] != ends[1])
        fprintf(c->file, "<path d=\"M%.1f %.1fh6m-3 0V%.1fm-3 0h6\" fill=\"none\" stroke=\"%s\"/>", x - 3,
                uf_place_on(&c->up, ends[0]), uf_place_on(&c->up, ends[1]), colour);
}

static const json_t *point_at(const chart *c, const json_t *level, size_t colour, size_t marker) {
    const uf_figure *f = c->figure;
    for (UF_EACH(row, c->rows))
        if (uf_same_axes(row.json, level, f->axes[0]) && uf_level_of(f, 1, row.json) == colour &&
            uf_level_of(f, 2, row.json) == marker && isfinite(uf_plotted_value(f, row.json)))
            return row.json;
    return NULL;
}

/* Series are set a little apart, so that equal ones do not hide each other. */
static void put_curve(const chart *c, size_t colour, size_t marker) {
    const uf_figure *f = c->figure;
    const double colours = (double)json_array_size(f->levels[1]),
                 steps = (double)json_array_size(f->levels[0]),
                 shift = fmin(4, fmin(20, c->plot.width / steps / 3) / colours) *
                         ((double)colour - (colours - 1) / 2);
    const char *ink = UF_COLOUR[colour % UF_COLOURS];
    char move = 'M';
    fputs("<path d=\"", c->file);
    for (UF_EACH(level, f->levels[0])) {
        const json_t *row = point_at(c, level.json, colour, marker);
        if (row)
            fprintf(c->file, "%c%.1f %.1f", move, x_of(c, row) + shift,
                    uf_place_on(&c->up, uf_plotted_value(f, row)));
        move = row ? 'L' : move;
    }
    end_stroke(c->file, ink, has_markers(f) ? marker : colour / UF_COLOURS);
    for (UF_EACH(level, f->levels[0])) {
        const json_t *row = point_at(c, level.json, colour, marker);
        if (!row)
            continue;
        uf_hover_point(c->file, f, row);
        put_whisker(c, row, x_of(c, row) + shift, ink);
        put_marker(c->file, x_of(c, row) + shift, uf_place_on(&c->up, uf_plotted_value(f, row)),
                   shape_of(f, colour, marker), ink);
        uf_svg_end_hover(c->file);
    }
}

static void put_bar(const chart *c, const json_t *row) {
    const uf_figure *f = c->figure;
    const size_t colour = uf_level_of(f, 1, row);
    const double colours = (double)json_array_size(f->levels[1]),
                 width = fmin(40, 0.78 * c->plot.width / (double)json_array_size(f->levels[0]) / colours),
                 x = x_of(c, row) + width * ((double)colour - (colours - 1) / 2),
                 zero = uf_place_on(&c->up, 0), top = uf_place_on(&c->up, uf_plotted_value(f, row));
    if (!isfinite(top))
        return;
    uf_hover_point(c->file, f, row);
    uf_svg_rect(c->file,
                (uf_box){x - width / 2, fmin(top, zero - 1), fmax(1, width - 1), fmax(1, fabs(zero - top))},
                UF_COLOUR[colour % UF_COLOURS]);
    put_whisker(c, row, x, UF_INK);
    uf_svg_end_hover(c->file);
}

/* The key flows in lines. With no file it is only measured. */
typedef struct {
    FILE *file;
    double width, x, y;
} key;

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

static void put_sample(const key *k, const uf_figure *f, double x, const char *colour, size_t shape,
                       size_t dashes) {
    if (f->kind == UF_BARS) {
        uf_svg_rect(k->file, (uf_box){x + 9, k->y - 6, 12, 12}, colour);
        return;
    }
    fprintf(k->file, "<path d=\"M%.1f %.1fh22", x, k->y);
    end_stroke(k->file, colour, dashes);
    if (shape < SHAPES)
        put_marker(k->file, x + 11, k->y, shape, colour);
}

double uf_draw_chart_key(FILE *file, const uf_figure *f, double width) {
    key k = {file, width, LEFT, 10};
    double x;
    for (UF_EACH(level, f->axes[1] ? f->levels[1] : NULL))
        if (next_entry(&k, uf_axes_text(level.json, f->axes[1]).text, &x))
            put_sample(&k, f, x, UF_COLOUR[level.index % UF_COLOURS],
                       has_markers(f) ? SHAPES : shape_of(f, level.index, 0),
                       has_markers(f) ? 0 : level.index / UF_COLOURS);
    for (UF_EACH(level, has_markers(f) ? f->levels[2] : NULL))
        if (next_entry(&k, uf_axes_text(level.json, f->axes[2]).text, &x))
            put_sample(&k, f, x, UF_GREY, level.index % SHAPES, level.index);
    if (uf_plots_score(f) && next_entry(&k, "no faults", &x))
        uf_svg_clean_line(file, (uf_box){x, 0, 22}, k.y, NAN);
    return k.y + (k.x > LEFT ? 16 : 0);
}

static void put_across(const chart *c, bool slant, double label_y) {
    const uf_figure *f = c->figure;
    const double bottom = c->plot.y + c->plot.height;
    double taken = -INFINITY;
    for (UF_EACH(level, f->levels[0])) {
        const uf_phrase text = uf_value_text(level.json, f->axes[0]);
        const double x = x_of(c, level.json), half = slant ? 6 : uf_text_width(text.text) / 2;
        uf_svg_line(c->file, x, bottom, x, bottom + 4, UF_GREY);
        if (x - half < taken + 4)
            continue;
        uf_svg_text(c->file, x, bottom + 13, UF_FAINT | (slant ? UF_END | UF_SLANT : UF_MIDDLE), text.text);
        taken = x + half;
    }
    uf_svg_text(c->file, c->plot.x + c->plot.width / 2, label_y, UF_MIDDLE, uf_axis_label(f->axes[0]).text);
}

static void put_plot(chart *c) {
    const uf_figure *f = c->figure;
    double least, most, clean = NAN;
    find_range(c, &least, &most);
    uf_widen_range(f, uf_first(c->rows), &least, &most);
    c->up = uf_svg_value_axis(c->file, c->plot, least, most, uf_plotted_label(f, uf_first(c->rows)).text);
    for (UF_EACH(row, uf_plots_score(f) ? c->rows : NULL))
        if (!(fabs(uf_field(row.json, "clean") - clean) < 1e-9) &&
            isfinite(clean = uf_field(row.json, "clean")))
            uf_svg_clean_line(c->file, c->plot, uf_place_on(&c->up, clean), clean);
    for (UF_EACH(row, f->kind == UF_BARS ? c->rows : NULL))
        put_bar(c, row.json);
    for (UF_EACH(colour, f->kind == UF_CURVE ? f->levels[1] : NULL))
        for (UF_EACH(marker, f->levels[2]))
            put_curve(c, colour.index, marker.index);
}

static const char *whisker_note(const uf_figure *f) {
    double ends[2];
    for (UF_EACH(point, f->points)) {
        whisker_ends(f, point.json, ends);
        if (fabs(ends[0] - ends[1]) > 0)
            return f->whiskers == UF_RANGE ? "whiskers: least to greatest" : "whiskers: 95% interval";
    }
    return "";
}

uf_box uf_draw_chart(FILE *file, const uf_figure *f, const json_t *rows) {
    const double levels = (double)json_array_size(f->levels[0]), longest = uf_widest_level(f, 0),
                 bars = f->kind == UF_BARS ? levels * (6 + 9 * (double)json_array_size(f->levels[1])) : 0,
                 width = fmax(WIDTH, LEFT + RIGHT + bars);
    chart c = {
        file,
        f,
        rows,
        {LEFT, f->one_key ? 10 : uf_draw_chart_key(file, f, width), width - LEFT - RIGHT, PLOT_HEIGHT}};
    scale_across(&c);
    const bool slant = !c.numeric && longest + 4 > c.plot.width / levels && longest > 16;
    const double label_y = c.plot.y + c.plot.height + (slant ? 26 + 0.65 * longest : 33);
    if (file) {
        put_plot(&c);
        put_across(&c, slant, label_y);
        uf_svg_text(file, width - RIGHT, label_y + 13, UF_END | UF_FAINT | UF_SMALL, whisker_note(f));
    }
    return (uf_box){0, 0, width, label_y + 22};
}
