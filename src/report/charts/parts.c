#include "report/charts/parts.h"

enum { KEY_LINE = 18, TICK_GAP = 7 };

double uf_round_step(double rough) {
    const double power = pow(10, floor(log10(rough)));
    return power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
}

uf_ticks uf_round_range(double least, double most, double steps) {
    if (!(fabs(least) < 1e300 &&
          fabs(most) < 1e300)) /* so that the span stays finite, whatever a file holds */
        least = most = 0;
    most = fmax(most, least);
    if (most - least <= 1e-6 * fabs(most) + 1e-12)
        least -= least == 0 ? 0 : fmax(1, 0.01 * fabs(most)), most += most == 100 ? 0 : 1;
    const double step = uf_round_step((most - least) / steps);
    return (uf_ticks){
        .least = floor(least / step + 1e-9) * step, .most = ceil(most / step - 1e-9) * step, .step = step};
}

static int tick_count(uf_ticks ticks) {
    return (int)round((ticks.most - ticks.least) / ticks.step) + 1;
}

static double tick_value(uf_ticks ticks, int number) {
    return (round(ticks.least / ticks.step) + number) * ticks.step;
}

static uf_phrase tick_text(double value) {
    return uf_say(fabs(value) < 1e5 ? "%.7g" : "%.3g", value);
}

double uf_value_axis_width(uf_ticks ticks) {
    double widest = 0;
    for (int i = 0; i < tick_count(ticks); i++)
        widest = fmax(widest, uf_text_width(0, tick_text(tick_value(ticks, i)).text));
    return widest + TICK_GAP;
}

uf_scale uf_draw_value_axis(uf_canvas *canvas, uf_box plot, uf_ticks ticks, bool numbered) {
    const uf_scale scale = {
        .least = ticks.least, .most = ticks.most, .from = plot.y + plot.height, .to = plot.y};
    for (int i = 0; i < tick_count(ticks); i++) {
        const double value = tick_value(ticks, i), y = uf_place_on(&scale, value);
        uf_draw_line(canvas, plot.x, y, plot.x + plot.width, y, i && value != 0 ? UF_RULE : UF_GREY);
        if (numbered)
            uf_draw_text(canvas, plot.x - TICK_GAP, y, UF_END | UF_FAINT, tick_text(value).text);
    }
    return scale;
}

/* The space that is nearest to the text's middle, or NULL. */
static const char *middle_space(const char *text) {
    const char *middle = text + strlen(text) / 2, *best = NULL;
    for (const char *at = text; (at = strchr(at, ' ')); at++)
        best = !best || at - middle < middle - best ? at : best;
    return best;
}

uf_box uf_draw_side_title(uf_canvas *canvas, double top, double height, const char *title) {
    const char *space = uf_text_width(0, title) > height ? middle_space(title) : NULL;
    const uf_phrase lines[] = {uf_say("%.*s", space ? (int)(space - title) : (int)strlen(title), title),
                               uf_say("%s", space ? space + 1 : "")};
    height = fmax(height, fmax(uf_text_width(0, lines[0].text), uf_text_width(0, lines[1].text)));
    for (int i = 0; i < 2; i++)
        uf_draw_text(canvas, 12 + UF_TEXT_LINE * i, top + height / 2, UF_MIDDLE | UF_UPRIGHT, lines[i].text);
    return (uf_box){.width = 26 + (space ? UF_TEXT_LINE : 0), .height = ceil(height)};
}

uf_box uf_slanted_size(double text_width) {
    return (uf_box){.width = 0.77 * text_width + 6, .height = 0.65 * text_width + 6};
}

void uf_draw_marker(uf_canvas *canvas, double x, double y, size_t shape, const char *colour, bool hollow) {
    static const char *const paths[UF_MARKER_SHAPES] = {"m-3.6 0c0 4.8 7.2 4.8 7.2 0c0-4.8-7.2-4.8-7.2 0z",
                                                        "m-3.2-3.2h6.4v6.4h-6.4z", "m0-4.6l4.3 7.6h-8.6z",
                                                        "m0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z"};
    const uf_paint paint = {.fill = hollow ? UF_PAPER : colour,
                            .stroke = hollow ? colour : UF_PAPER,
                            .width = hollow ? 1.2 : 0.6};
    uf_draw_path(canvas, paint, "M%.1f %.1f%s", x, y, paths[shape % UF_MARKER_SHAPES]);
}

void uf_draw_cross(uf_canvas *canvas, double x, double y, const char *colour) {
    uf_draw_path(canvas, (uf_paint){.stroke = colour, .width = 1.3}, "M%.1f %.1fl7 7m0-7l-7 7", x - 3.5,
                 y - 3.5);
}

void uf_draw_clean_line(uf_canvas *canvas, uf_box plot, double y, double score) {
    const uf_phrase text = uf_say(isnan(score) ? "without faults" : "without faults: %.6g", score);
    uf_begin_hover(canvas, &text, 1);
    uf_draw_path(canvas, (uf_paint){.stroke = UF_INK, .dashes = "2 3"}, "M%.1f %.1fh%.1f", plot.x, y,
                 plot.width);
    uf_end_hover(canvas);
}

uf_key uf_begin_key(uf_canvas *canvas, double left, double right, double top) {
    return (uf_key){.canvas = canvas, .left = left, .right = right, .x = left, .y = top + 10};
}

uf_box uf_add_key_entry(uf_key *key, double sample_width, const char *text) {
    const double width = sample_width + 5 + uf_text_width(0, text);
    if (key->x > key->left && key->x + width > key->right)
        key->x = key->left, key->y += KEY_LINE;
    const uf_box sample = {key->x, key->y - 6, sample_width, 12};
    uf_draw_text(key->canvas, key->x + sample_width + 5, key->y, UF_START, text);
    key->widest = fmax(key->widest, key->x + width);
    key->x += width + 14;
    return sample;
}

double uf_key_bottom(const uf_key *key) {
    return key->y + (key->x > key->left ? 12 : -4);
}
