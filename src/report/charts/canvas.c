#include "report/charts/canvas.h"

#include <stdarg.h>
#include <utf8proc.h>

#include "base/memory.h"

enum { TEXT_SIZE = 12, SMALL_TEXT_SIZE = 10, STEPS_SIZE = 1024 };

const char *const UF_COLOUR[UF_COLOURS] = {"#0072b2", "#d55e00", "#009e73", "#e69f00",
                                           "#cc79a7", "#56b4e9", "#1c2430", "#8a8f98"};

void uf_begin_picture(uf_canvas *canvas, uf_box box, const char *description) {
    if (canvas)
        canvas->begin_picture(canvas, box, description);
    uf_draw_rect(canvas, (uf_box){0, 0, box.width, box.height}, UF_PAPER);
}

void uf_end_picture(uf_canvas *canvas) {
    if (canvas)
        canvas->end_picture(canvas);
}

void uf_begin_shift(uf_canvas *canvas, double x, double y) {
    if (canvas)
        canvas->begin_shift(canvas, x, y);
}

void uf_end_shift(uf_canvas *canvas) {
    if (canvas)
        canvas->end_shift(canvas);
}

void uf_draw_rect(uf_canvas *canvas, uf_box box, const char *colour) {
    if (canvas)
        canvas->rect(canvas, box, colour);
}

void uf_draw_line(uf_canvas *canvas, double x1, double y1, double x2, double y2, const char *colour) {
    uf_draw_path(canvas, (uf_paint){.stroke = colour}, "M%.1f %.1fL%.1f %.1f", x1, y1, x2, y2);
}

/* Texts */

/* In thousandths of the size, in Helvetica and in Arial, which has its widths. */
static double character_width(utf8proc_int32_t code) {
    static const short ascii[] = {
        278, 278, 355, 556, 556, 889, 667, 191, 333, 333, 389, 584, 278, 333,  278, 278, 556, 556, 556,
        556, 556, 556, 556, 556, 556, 556, 278, 278, 584, 584, 584, 556, 1015, 667, 667, 722, 722, 667,
        611, 778, 722, 278, 500, 667, 556, 833, 722, 778, 667, 778, 722, 667,  611, 722, 667, 944, 667,
        667, 611, 278, 278, 278, 469, 556, 333, 556, 556, 500, 556, 556, 278,  556, 556, 222, 222, 500,
        222, 833, 556, 556, 556, 556, 333, 500, 278, 556, 500, 722, 500, 500,  500, 334, 260, 334, 584};
    if (code >= ' ' && code <= '~')
        return ascii[code - ' '];
    const int columns = utf8proc_charwidth(code);
    return columns == 1 ? 750 : columns == 2 ? 1000 : 6 * 556; /* what is invisible is written as \u001b */
}

/* On the wide side, since an SVG file's font is the reader's. */
double uf_text_width(unsigned style, const char *text) {
    double width = 0;
    for (utf8proc_ssize_t length; *text; text += UF_MAX(length, 1)) {
        utf8proc_int32_t code;
        length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        width += character_width(length > 0 ? code : '?');
    }
    return width / 1000 * (style & UF_SMALL ? SMALL_TEXT_SIZE : TEXT_SIZE) * (style & UF_BOLD ? 1.15 : 1.04);
}

void uf_draw_text(uf_canvas *canvas, double x, double y, unsigned style, const char *text) {
    if (!canvas || !*text)
        return;
    canvas->text(canvas, &(uf_set_text){.text = text,
                                        .colour = style & UF_WHITE   ? UF_PAPER
                                                  : style & UF_FAINT ? UF_GREY
                                                                     : UF_INK,
                                        .x = x,
                                        .y = y,
                                        .baseline = style & UF_SMALL ? 3.5 : 4,
                                        .anchor = style & UF_MIDDLE ? 0.5
                                                  : style & UF_END  ? 1
                                                                    : 0,
                                        .size = style & UF_SMALL ? SMALL_TEXT_SIZE : TEXT_SIZE,
                                        .degrees = style & UF_UPRIGHT ? -90
                                                   : style & UF_SLANT ? -40
                                                                      : 0,
                                        .width = uf_text_width(style, text),
                                        .bold = style & UF_BOLD});
}

/* Paths */

static void add_steps(uf_canvas *canvas, const char *format, va_list numbers) {
    char steps[STEPS_SIZE];
    if (canvas && vsnprintf(steps, sizeof steps, format, numbers) < (int)sizeof steps)
        canvas->add_to_path(canvas, steps);
}

void uf_begin_path(uf_canvas *canvas, uf_paint paint) {
    if (canvas)
        canvas->begin_path(canvas, paint);
}

void uf_add_to_path(uf_canvas *canvas, const char *steps, ...) {
    va_list numbers;
    va_start(numbers, steps);
    add_steps(canvas, steps, numbers);
    va_end(numbers);
}

void uf_end_path(uf_canvas *canvas, uf_paint paint) {
    if (canvas)
        canvas->end_path(canvas, paint);
}

void uf_draw_path(uf_canvas *canvas, uf_paint paint, const char *steps, ...) {
    va_list numbers;
    va_start(numbers, steps);
    uf_begin_path(canvas, paint);
    add_steps(canvas, steps, numbers);
    uf_end_path(canvas, paint);
    va_end(numbers);
}

void uf_begin_hover(uf_canvas *canvas, const uf_phrase *lines, size_t count) {
    if (canvas && canvas->begin_hover)
        canvas->begin_hover(canvas, lines, count);
}

void uf_end_hover(uf_canvas *canvas) {
    if (canvas && canvas->end_hover)
        canvas->end_hover(canvas);
}

/* Colours */

void uf_read_colour(const char *colour, double rgb[3]) {
    const unsigned long bits = strtoul(colour + 1, NULL, 16);
    for (int c = 0; c < 3; c++)
        rgb[c] = (double)(bits >> (16 - 8 * c) & 0xFF) / 255;
}

static uf_phrase mix(const char *from, const char *to, double share) {
    double a[3], b[3];
    int rgb[3];
    uf_read_colour(from, a);
    uf_read_colour(to, b);
    for (int c = 0; c < 3; c++)
        rgb[c] = (int)round(255 * (a[c] + share * (b[c] - a[c])));
    return uf_say("#%02x%02x%02x", rgb[0], rgb[1], rgb[2]);
}

uf_phrase uf_pale(const char *colour) {
    return mix(colour, UF_PAPER, 0.65);
}

uf_phrase uf_shade(double share) {
    static const char *const stops[] = {"#faf8f0", "#fcd396", "#ee7a52", "#a62c62", "#341252"};
    const double at = fmax(0, fmin(1, share)) * 4;
    const int i = UF_MIN((int)at, 3);
    return mix(stops[i], stops[i + 1], at - i);
}
