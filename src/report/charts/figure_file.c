/* A figure as a file of its own: from the options to a grid of panels. */
#include "base/words.h"
#include "report/charts/figure.h"

enum { WIDEST_GRID = 1300, MARGIN = 8, SMALLEST_PLOT = 60, LARGEST_PLOT = 4000 };

static const char *const WHISKERS[] = {"interval", "range", "none", NULL};
static const char *const SPLITS[] = {"auto", "always", "never", NULL};

/* Options */

static bool read_axes(uf_figure *f, const char *list, unflip_error *err) {
    static const int fewest[] = {[UF_HEAT] = 2, [UF_CURVE] = 1, [UF_BARS] = 1, [UF_PLACEMENT] = 0},
                     most[] = {[UF_HEAT] = 2, [UF_CURVE] = 3, [UF_BARS] = 2, [UF_PLACEMENT] = 0};
    int count = 0;
    unsigned named = 0;
    for (uf_words words = {.rest = list}; count <= most[f->kind] && uf_next_word(&words); count++) {
        const int axis = uf_choice("`figure`", words.word, UF_AXIS_NAMES, err);
        if (axis < 0)
            return false;
        if (count < most[f->kind])
            named |= f->axes[count] = 1U << axis;
    }
    return (count >= fewest[f->kind] && count == __builtin_popcount(named)) ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "`figure`: write heat:ROWS,COLUMNS, curve:X[,COLOUR[,MARKER]], bars:X[,COLOUR], outcomes, "
                   "placement or trace[:N]");
}

static bool read_run_number(uf_figure *f, const char *word, unflip_error *err) {
    uint64_t number = 0;
    const bool ok = !word || uf_whole_number("`figure` trace", word, 1, UINT32_MAX, &number, err);
    f->traced_run = number;
    return ok;
}

static bool read_plot_size(uf_box *size, const char *text, unflip_error *err) {
    const char *by = strchr(text, 'x');
    if (!by)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`plot_size`: write WIDTHxHEIGHT in pixels, as 240x150");
    return uf_number("`plot_size`", uf_say("%.*s", (int)(by - text), text).text, SMALLEST_PLOT, LARGEST_PLOT,
                     &size->width, err) &&
           uf_number("`plot_size`", by + 1, SMALLEST_PLOT, LARGEST_PLOT, &size->height, err);
}

static bool check_style(const uf_figure *f, const unflip_report_options *o, unflip_error *err) {
    const bool chart = f->kind == UF_CURVE || f->kind == UF_BARS;
    if (o->small_plots && !(chart && f->axes[UF_BY_COLOUR]))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`small_plots` is for curves or bars with a second axis, as in curve:bit,role");
    return !o->plot_size || chart || f->kind == UF_TRACE_CHART ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`plot_size` is for curves, bars and traces");
}

static bool read_figure(uf_figure *f, const unflip_report_options *o, unflip_error *err) {
    const char *wanted = o->figure ? o->figure : "trace", *colon = strchr(wanted, ':'),
               *rest = colon ? colon + 1 : NULL;
    const uf_phrase name = uf_say("%.*s", (int)strcspn(wanted, ":"), wanted);
    int kind, value = UF_PLOT_SCORE, whiskers = UF_WHISKERS_INTERVAL, split = UF_SPLIT_AUTO;
    if ((kind = uf_choice("`figure`", name.text, UF_FIGURE_NAMES, err)) < 0 ||
        (o->value && (value = uf_choice("`value`", o->value, UF_PLOTTED_NAMES, err)) < 0) ||
        (o->whiskers && (whiskers = uf_choice("`whiskers`", o->whiskers, WHISKERS, err)) < 0) ||
        (o->small_plots && (split = uf_choice("`small_plots`", o->small_plots, SPLITS, err)) < 0))
        return false;
    *f = (uf_figure){.kind = (uf_figure_kind)kind,
                     .value = (uf_plotted)value,
                     .whiskers = (uf_whiskers)whiskers,
                     .split = (uf_split)split};
    return (f->kind == UF_TRACE_CHART ? read_run_number(f, rest, err) : read_axes(f, rest, err)) &&
           (!o->plot_size || read_plot_size(&f->plot_size, o->plot_size, err)) && check_style(f, o, err);
}

static bool check_size(const uf_figure *f, unflip_error *err) {
    if (!f->panels.count && f->kind == UF_TRACE_CHART)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`figure` trace: %s", UF_NO_TRACE);
    if (!f->panels.count)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`figure` %s needs %s", UF_FIGURE_NAMES[f->kind],
                       f->kind == UF_PLACEMENT ? "a plan from harden" : "a campaign");
    return (f->panels.count <= UF_MOST_PANELS && uf_series_fit(f)) ||
           uf_fail(
               err, UNFLIP_ERROR_LIMIT,
               "`figure`: more than %d panels or %d small plots, or in one plot more than %d curves or %d "
               "colours of bars; narrow it with `where`",
               UF_MOST_PANELS, UF_MOST_SMALL_PLOTS, UF_MOST_SERIES, UF_COLOURS);
}

/* Drawing */

typedef struct {
    const uf_figure *figure;
    const char *title;
} titled_figure;

static uf_box largest_panel(const uf_figure *f) {
    uf_box each = {0};
    for (size_t i = 0; i < f->panels.count; i++) {
        const uf_box size = uf_panel_size(f, &f->panels.items[i]);
        each.width = fmax(each.width, size.width), each.height = fmax(each.height, size.height + MARGIN);
    }
    return each;
}

static void draw_grid(uf_canvas *canvas, const void *context) {
    const uf_figure *f = ((const titled_figure *)context)->figure;
    const char *title = ((const titled_figure *)context)->title;
    const uf_box each = largest_panel(f);
    const size_t count = f->panels.count, fit = (size_t)fmax(1, WIDEST_GRID / each.width),
                 lines = UF_CEIL_DIV(count, fit), columns = UF_CEIL_DIV(count, UF_MAX(lines, 1));
    const double width = (double)columns * each.width, key_top = title ? 32 : 4;
    const uf_box key = f->shared_key ? uf_draw_chart_key(NULL, f, MARGIN, width) : (uf_box){0};
    uf_begin_picture(canvas,
                     (uf_box){.width = ceil(fmax(fmax(width, key.width),
                                                 title ? uf_text_width(UF_BOLD, title) + 2 * MARGIN : 0)),
                              .height = key_top + key.height + (double)lines * each.height},
                     title ? title : uf_figure_description(f).text);
    if (title)
        uf_draw_text(canvas, MARGIN, 16, UF_BOLD, title);
    if (f->shared_key) {
        uf_begin_shift(canvas, 0, key_top);
        uf_draw_chart_key(canvas, f, MARGIN, width);
        uf_end_shift(canvas);
    }
    for (size_t i = 0; i < count; i++) {
        const size_t line = i / columns;
        uf_draw_panel(canvas, f, &f->panels.items[i], (double)(i % columns) * each.width,
                      key_top + key.height + (double)line * each.height);
    }
    uf_end_picture(canvas);
}

bool uf_put_figure(FILE *file, uf_review *review, bool as_pdf, unflip_error *err) {
    uf_figure f;
    if (!read_figure(&f, review->options, err) ||
        !uf_figure_prepare(&f, review, f.kind == UF_OUTCOME_BARS ? review->settings : review->cells, err) ||
        !check_size(&f, err))
        return false;
    f.shared_key = (f.kind == UF_CURVE || f.kind == UF_BARS) && f.panels.count > 1;
    const titled_figure titled = {.figure = &f, .title = review->options->title};
    if (as_pdf)
        return uf_write_pdf(file, review->options->font, draw_grid, &titled, err);
    uf_svg_canvas svg = uf_svg_canvas_on(file);
    draw_grid(&svg.canvas, &titled);
    return true;
}
