/* What figures are drawn on. The drawing is written once, against this, and svg.c and pdf.c carry it out.
 * Lengths are CSS pixels, and y grows downwards. A NULL canvas draws nothing, which is how a figure is
 * measured. */
#ifndef UF_REPORT_CHARTS_CANVAS_H
#define UF_REPORT_CHARTS_CANVAS_H

#include "report/words.h"

#define UF_INK "#1c2430"
#define UF_GREY "#515c6b"
#define UF_RULE "#dfe3e9"
#define UF_PAPER "#ffffff"

typedef struct {
    double x, y, width, height;
} uf_box;

typedef enum {
    UF_START = 0,
    UF_MIDDLE = 1,
    UF_END = 2,
    UF_BOLD = 4,
    UF_FAINT = 8,
    UF_WHITE = 16,
    UF_UPRIGHT = 32,
    UF_SLANT = 64,
    UF_SMALL = 128
} uf_text_style;

/* Colours are written "#rrggbb", and NULL is none. */
typedef struct {
    const char *fill, *stroke;
    double width;       /* of the stroke; 0 is 1 */
    const char *dashes; /* the lengths of dashes and gaps, as "6 3"; NULL for a solid line */
} uf_paint;

/* A text, with what its style comes to. */
typedef struct {
    const char *text, *colour;
    double x, y;     /* its anchor, about which it is turned */
    double baseline; /* below the anchor */
    double anchor;   /* 0 at its start, 0.5 in its middle, 1 at its end */
    double size, degrees, width;
    bool bold;
} uf_set_text;

typedef struct uf_canvas uf_canvas;

struct uf_canvas {
    /* Between these, positions count from the box's corner. The first picture is the whole figure. */
    void (*begin_picture)(uf_canvas *canvas, uf_box box, const char *description);
    void (*end_picture)(uf_canvas *canvas);
    void (*begin_shift)(uf_canvas *canvas, double x, double y);
    void (*end_shift)(uf_canvas *canvas);

    void (*rect)(uf_canvas *canvas, uf_box box, const char *colour);
    void (*text)(uf_canvas *canvas, const uf_set_text *text);
    void (*begin_path)(uf_canvas *canvas, uf_paint paint);
    void (*add_to_path)(uf_canvas *canvas, const char *steps);
    void (*end_path)(uf_canvas *canvas, uf_paint paint);

    /* Optional. */
    void (*begin_hover)(uf_canvas *canvas, const uf_phrase *lines, size_t count);
    void (*end_hover)(uf_canvas *canvas);
};

/* svg.c */
typedef struct {
    uf_canvas canvas;
    FILE *file;
} uf_svg_canvas;

uf_svg_canvas uf_svg_canvas_on(FILE *file);

/* pdf.c: has `draw` make one picture, and writes it. `font` is a TrueType file to embed, or NULL for
 * Helvetica. */
bool uf_write_pdf(FILE *file, const char *font, void (*draw)(uf_canvas *canvas, const void *context),
                  const void *context, unflip_error *err);

/* canvas.c */
void uf_begin_picture(uf_canvas *canvas, uf_box box, const char *description);
void uf_end_picture(uf_canvas *canvas);
void uf_begin_shift(uf_canvas *canvas, double x, double y);
void uf_end_shift(uf_canvas *canvas);

void uf_draw_rect(uf_canvas *canvas, uf_box box, const char *colour);
void uf_draw_line(uf_canvas *canvas, double x1, double y1, double x2, double y2, const char *colour);
void uf_draw_text(uf_canvas *canvas, double x, double y, unsigned style,
                  const char *text); /* y is its middle */
double uf_text_width(unsigned style, const char *text);

/* Steps are written as in SVG, each with its letter, and only with M, m, L, l, H, h, V, v, c and z. */
void uf_draw_path(uf_canvas *canvas, uf_paint paint, const char *steps, ...) UF_PRINTF(3, 4);
void uf_begin_path(uf_canvas *canvas, uf_paint paint);
void uf_add_to_path(uf_canvas *canvas, const char *steps, ...) UF_PRINTF(2, 3);
void uf_end_path(uf_canvas *canvas, uf_paint paint);

/* What is drawn between these two shows the lines on hover. Empty lines are left out. */
void uf_begin_hover(uf_canvas *canvas, const uf_phrase *lines, size_t count);
void uf_end_hover(uf_canvas *canvas);

/* Okabe and Ito's colours, which people with any common colour blindness can tell apart. */
enum { UF_COLOURS = 8 };
extern const char *const UF_COLOUR[UF_COLOURS];

void uf_read_colour(const char *colour, double rgb[3]); /* each from 0 to 1 */
uf_phrase uf_pale(const char *colour);
/* From light at 0 to dark at 1, darker at every step, so that it reads without its hues too. */
uf_phrase uf_shade(double share);

#endif
