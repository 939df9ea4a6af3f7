/* A canvas that writes SVG. Styles are attributes, so that any program that takes SVG shows the same. */
#include "report/charts/canvas.h"

static FILE *file_of(uf_canvas *canvas) {
    return ((uf_svg_canvas *)canvas)->file;
}

static void begin_picture(uf_canvas *canvas, uf_box box, const char *description) {
    FILE *file = file_of(canvas);
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%.0f\" "
            "viewBox=\"0 0 %.0f %.0f\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" "
            "role=\"img\" aria-label=\"",
            box.x, box.y, box.width, box.height, box.width, box.height);
    uf_put_markup(file, description);
    fputs("\">\n", file);
}

static void end_picture(uf_canvas *canvas) {
    fputs("</svg>\n", file_of(canvas));
}

static void begin_shift(uf_canvas *canvas, double x, double y) {
    fprintf(file_of(canvas), "<g transform=\"translate(%.0f %.0f)\">\n", x, y);
}

static void end_group(uf_canvas *canvas) {
    fputs("</g>\n", file_of(canvas));
}

static void put_rect(uf_canvas *canvas, uf_box box, const char *colour) {
    fprintf(file_of(canvas), "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n",
            box.x, box.y, box.width, box.height, colour);
}

static void put_text(uf_canvas *canvas, const uf_set_text *t) {
    FILE *file = file_of(canvas);
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" fill=\"%s\"", t->x, t->y + t->baseline, t->colour);
    if (t->anchor > 0)
        fprintf(file, " text-anchor=\"%s\"", t->anchor < 1 ? "middle" : "end");
    if (t->bold)
        fputs(" font-weight=\"bold\"", file);
    if (t->size != 12)
        fprintf(file, " font-size=\"%.0f\"", t->size);
    if (t->degrees != 0)
        fprintf(file, " transform=\"rotate(%.0f %.1f %.1f)\"", t->degrees, t->x, t->y);
    fputc('>', file);
    uf_put_markup(file, t->text);
    fputs("</text>\n", file);
}

static void begin_path(uf_canvas *canvas, uf_paint paint) {
    (void)paint;
    fputs("<path d=\"", file_of(canvas));
}

static void add_to_path(uf_canvas *canvas, const char *steps) {
    fputs(steps, file_of(canvas));
}

static void end_path(uf_canvas *canvas, uf_paint paint) {
    FILE *file = file_of(canvas);
    fprintf(file, "\" fill=\"%s\"", paint.fill ? paint.fill : "none");
    if (paint.stroke)
        fprintf(file, " stroke=\"%s\"", paint.stroke);
    if (paint.width > 0)
        fprintf(file, " stroke-width=\"%g\"", paint.width);
    if (paint.dashes)
        fprintf(file, " stroke-dasharray=\"%s\"", paint.dashes);
    fputs("/>\n", file);
}

static void begin_hover(uf_canvas *canvas, const uf_phrase *lines, size_t count) {
    FILE *file = file_of(canvas);
    fputs("<g><title>", file);
    for (size_t i = 0, written = 0; i < count; i++)
        if (*lines[i].text) {
            fputs(written++ ? "\n" : "", file);
            uf_put_markup(file, lines[i].text);
        }
    fputs("</title>", file);
}

uf_svg_canvas uf_svg_canvas_on(FILE *file) {
    return (uf_svg_canvas){.canvas = {.begin_picture = begin_picture,
                                      .end_picture = end_picture,
                                      .begin_shift = begin_shift,
                                      .end_shift = end_group,
                                      .rect = put_rect,
                                      .text = put_text,
                                      .begin_path = begin_path,
                                      .add_to_path = add_to_path,
                                      .end_path = end_path,
                                      .begin_hover = begin_hover,
                                      .end_hover = end_group},
                           .file = file};
}
