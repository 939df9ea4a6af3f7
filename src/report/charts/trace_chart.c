/* How a fault spreads or dies: for each site in order, how far its values moved, and how many of them did. */
#include "report/charts/figure.h"

enum { WIDTH = 640, HEIGHT = 130, MARGIN_LINE = 16, GAP = 16, MOST_NAMED_SITES = 40, MOST_MARKED_SITES = 8 };
static const char LAYER_BAND[] = "#f1f3f6", STRUCK_INK[] = "#d55e00", NON_FINITE_INK[] = "#341252";

/* A logarithmic plot, with a line below it for zero and maybe one above it for what is not finite. */
typedef struct {
    const char *title;
    size_t offset; /* of its value in a uf_trace_row */
    uf_ticks powers;
    bool has_infinite;
    uf_box box;
} log_plot;

typedef struct {
    uf_canvas *canvas;
    const uf_figure *figure;
    const uf_trace_row *sites;
    size_t count;
    double left, pitch;
} drawing;

static double value_of(const log_plot *p, const uf_trace_row *site) {
    return *(const double *)((const char *)site + p->offset);
}

static double x_of(const drawing *d, double site) {
    return d->left + d->pitch * (site + 0.5);
}

static void find_range(const drawing *d, log_plot *p, double height, double ceiling) {
    double least = INFINITY, most = -INFINITY;
    for (size_t i = 0; i < d->count; i++) {
        const double value = value_of(p, &d->sites[i]);
        p->has_infinite |= !isfinite(value);
        if (value > 0 && isfinite(value))
            least = fmin(least, log10(value)), most = fmax(most, log10(value));
    }
    most = isfinite(ceiling) ? ceiling : isfinite(most) ? ceil(most) : 0;
    least = fmin(floor(least), most - 1);
    const double step = fmax(1, uf_round_step((most - least) * 20 / height));
    most = isfinite(ceiling) ? most : ceil(most / step) * step;
    p->powers = (uf_ticks){.least = most - ceil((most - least) / step) * step, .most = most, .step = step};
    p->box.height = height + MARGIN_LINE * (1 + p->has_infinite);
}

static double y_of(const log_plot *p, double value) {
    const double bottom = p->box.y + p->box.height;
    const uf_scale scale = {.least = p->powers.least,
                            .most = p->powers.most,
                            .from = bottom - MARGIN_LINE,
                            .to = p->box.y + MARGIN_LINE * p->has_infinite};
    return !isfinite(value) ? p->box.y : value > 0 ? uf_place_on(&scale, log10(value)) : bottom;
}

static void draw_level(const drawing *d, const log_plot *p, double value, const char *text) {
    const double y = y_of(p, value);
    uf_draw_line(d->canvas, p->box.x, y, p->box.x + p->box.width, y, value == 0 ? UF_GREY : UF_RULE);
    uf_draw_text(d->canvas, p->box.x - 7, y, UF_END | UF_FAINT, text);
}

static void draw_levels(const drawing *d, const log_plot *p) {
    draw_level(d, p, 0, "0");
    for (int i = 0; i <= (int)round((p->powers.most - p->powers.least) / p->powers.step); i++) {
        const double power = p->powers.least + i * p->powers.step;
        draw_level(d, p, pow(10, power),
                   fabs(power) <= 2 ? uf_say("%g", pow(10, power)).text : uf_say("1e%.0f", power).text);
    }
    if (p->has_infinite)
        draw_level(d, p, INFINITY, "NaN, inf");
}

/* Layers */

static size_t end_of_stretch(const drawing *d, size_t first, unsigned axes) {
    size_t end = first + 1;
    while (end < d->count && uf_same_axes(&d->sites[first].at, &d->sites[end].at, axes))
        end++;
    return end;
}

static void draw_bands(const drawing *d, const log_plot *p) {
    for (size_t first = 0, end; first < d->count; first = end) {
        end = end_of_stretch(d, first, UF_AXIS_STACK | UF_AXIS_LAYER);
        if (fmod(uf_axis_number(&d->sites[first].at, UF_AXIS_LAYER), 2) == 0)
            uf_draw_rect(d->canvas,
                         (uf_box){x_of(d, (double)first - 0.5), p->box.y, d->pitch * (double)(end - first),
                                  p->box.height},
                         LAYER_BAND);
    }
}

/* Names each stretch of sites below its middle, as far as there is room. Returns the height that this takes.
 */
static double name_stretches(const drawing *d, unsigned axis, double y) {
    double taken = -INFINITY;
    for (size_t first = 0, end; first < d->count; first = end) {
        end = end_of_stretch(d, first, UF_AXIS_STACK | axis);
        const uf_phrase text = uf_level_label(d->figure, &d->sites[first].at, axis);
        const double x = x_of(d, (double)(first + end - 1) / 2), half = uf_text_width(0, text.text) / 2;
        if (uf_axis_value(&d->sites[first].at, axis).kind <= UF_DATUM_NULL || x - half < taken + 5)
            continue;
        uf_draw_text(d->canvas, x, y + 11, UF_MIDDLE | UF_FAINT, text.text);
        taken = x + half;
    }
    return isfinite(taken) ? 16 : 0;
}

static const char *site_name(const drawing *d, size_t site) {
    return uf_label(d->figure, d->sites[site].site);
}

static double name_sites(const drawing *d, double y) {
    double longest = 0;
    for (size_t i = 0; i < d->count; i++) {
        uf_draw_text(d->canvas, x_of(d, (double)i), y + 11, UF_END | UF_SLANT | UF_FAINT | UF_SMALL,
                     site_name(d, i));
        longest = fmax(longest, uf_text_width(UF_SMALL, site_name(d, i)));
    }
    return uf_slanted_size(longest).height + 12;
}

/* Without layers, as in some imported graphs, every few sites show their number in the table. */
static double number_sites(const drawing *d, double y) {
    const size_t step = (size_t)fmax(1, uf_round_step(45 / d->pitch));
    for (size_t i = 0; i < d->count; i += step)
        uf_draw_text(d->canvas, x_of(d, (double)i), y + 11, UF_MIDDLE | UF_FAINT, uf_say("%zu", i).text);
    return 16;
}

static double draw_axis_across(const drawing *d, double y) {
    const bool few = d->count <= MOST_NAMED_SITES;
    const double layers = few ? 0 : name_stretches(d, UF_AXIS_LAYER, y);
    y += few ? name_sites(d, y) : layers > 0 ? layers : number_sites(d, y);
    if (!few && end_of_stretch(d, 0, UF_AXIS_STACK) < d->count)
        y += name_stretches(d, UF_AXIS_STACK, y);
    const char *usual =
        layers > 0 ? "sites in the order of computing, by layer" : "sites in the order of computing";
    const char *title = uf_label(d->figure, "x");
    uf_draw_text(d->canvas, x_of(d, ((double)d->count - 1) / 2), y + 14, UF_MIDDLE,
                 strcmp(title, "x") ? title : uf_label(d->figure, usual));
    return y + 24;
}

/* Marks */

static void hover_site(const drawing *d, const uf_trace_row *site) {
    const uf_phrase lines[] = {
        uf_say("%s", site->site),
        uf_say("%s of %s changed", uf_count_text(site->changed).text, uf_counted(site->values, "value").text),
        site->non_finite > 0
            ? uf_say("%s not finite", uf_count_text(site->non_finite).text)
            : uf_say("by %.3g at most; relative change %.3g", site->max_change, site->relative_change)};
    uf_begin_hover(d->canvas, lines, UF_COUNT(lines));
}

/* A struck site has a line through the plot, unless so many were struck that the lines would hide it. */
static size_t struck_sites(const drawing *d, size_t *first) {
    size_t count = 0;
    for (size_t i = 0; i < d->count; i++)
        if (d->sites[i].struck > 0 && !count++)
            *first = i;
    return count;
}

static void draw_struck_line(uf_canvas *canvas, double x, double y, double height) {
    uf_draw_path(canvas, (uf_paint){.stroke = STRUCK_INK, .width = 1.2, .dashes = "4 2"}, "M%.1f %.1fv%.1f",
                 x, y, height);
}

/* Each site is a stem, since neighbours in the order need not feed each other. */
static void draw_plot(const drawing *d, const log_plot *p) {
    size_t first;
    const bool marks_struck = struck_sites(d, &first) <= MOST_MARKED_SITES;
    const double zero = y_of(p, 0), width = fmax(0.6, fmin(10, 0.7 * d->pitch));
    draw_bands(d, p);
    draw_levels(d, p);
    for (size_t i = 0; i < d->count; i++) {
        const uf_trace_row *site = &d->sites[i];
        const double x = x_of(d, (double)i), y = y_of(p, value_of(p, site));
        if (site->struck > 0 && marks_struck)
            draw_struck_line(d->canvas, x, p->box.y - 4, p->box.height + 4);
        if (!(site->changed > 0))
            continue;
        hover_site(d, site);
        uf_draw_rect(d->canvas, (uf_box){x - width / 2, y, width, zero - y},
                     site->struck > 0       ? STRUCK_INK
                     : site->non_finite > 0 ? NON_FINITE_INK
                                            : UF_COLOUR[0]);
        uf_end_hover(d->canvas);
    }
    uf_draw_side_title(d->canvas, p->box.y, p->box.height, p->title);
}

static uf_key draw_key(const drawing *d, double right) {
    uf_key key = uf_begin_key(d->canvas, d->left, right, 0);
    size_t first = 0, changed = 0, non_finite = 0;
    const size_t struck = struck_sites(d, &first);
    for (size_t i = 0; i < d->count; i++)
        changed += d->sites[i].changed > 0, non_finite += d->sites[i].non_finite > 0;
    const uf_phrase which =
        struck == 1 ? uf_say("%s", site_name(d, first)) : uf_counted((double)struck, "site");
    if (struck)
        uf_draw_rect(
            d->canvas,
            uf_add_key_entry(&key, 12, uf_say("%s: %s", uf_label(d->figure, "struck"), which.text).text),
            STRUCK_INK);
    if (changed > non_finite)
        uf_draw_rect(d->canvas, uf_add_key_entry(&key, 12, uf_label(d->figure, "changed")), UF_COLOUR[0]);
    if (!changed)
        uf_add_key_entry(&key, 0, uf_label(d->figure, "no value changed"));
    if (non_finite)
        uf_draw_rect(d->canvas, uf_add_key_entry(&key, 12, uf_label(d->figure, "holds a NaN or an infinity")),
                     NON_FINITE_INK);
    return key;
}

uf_box uf_draw_trace(uf_canvas *canvas, const uf_figure *f, const uf_shown_run *run) {
    drawing d = {.canvas = canvas, .figure = f, .sites = run->trace.items, .count = run->trace.count};
    const double height = f->plot_size.height > 0 ? f->plot_size.height : HEIGHT;
    log_plot plots[] = {
        {.title = uf_label(f, "relative change"), .offset = offsetof(uf_trace_row, relative_change)},
        {.title = uf_label(f, "values changed (%)"), .offset = offsetof(uf_trace_row, changed_percent)}};
    find_range(&d, &plots[0], height, NAN);
    find_range(&d, &plots[1], 0.7 * height, 2);
    for (size_t i = 0; i < UF_COUNT(plots); i++) {
        const uf_box side = uf_draw_side_title(NULL, 0, plots[i].box.height, plots[i].title);
        plots[i].box.height = side.height;
        d.left = fmax(d.left, side.width + (plots[0].has_infinite ? 54 : 40));
    }
    d.pitch = (f->plot_size.width > 0 ? f->plot_size.width : WIDTH) / (double)d.count;
    d.pitch = d.count <= MOST_NAMED_SITES ? fmax(d.pitch, UF_SLANT_PITCH - 3) : d.pitch;
    for (size_t i = 0; d.count <= MOST_NAMED_SITES && i < d.count; i++)
        d.left = fmax(d.left,
                      uf_slanted_size(uf_text_width(UF_SMALL, site_name(&d, i))).width - d.pitch * (double)i);
    const double right = x_of(&d, (double)d.count - 0.5);
    const uf_key key = draw_key(&d, right);
    double y = uf_key_bottom(&key) - 8;
    for (log_plot *p = plots; p < plots + UF_COUNT(plots); p++) {
        p->box = (uf_box){d.left, y + GAP + 2, right - d.left, p->box.height};
        draw_plot(&d, p);
        y = p->box.y + p->box.height;
    }
    return (uf_box){.width = fmax(fmax(right, key.widest), (d.left + right) / 2 + 120) + GAP,
                    .height = draw_axis_across(&d, y)};
}
