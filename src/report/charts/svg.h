/* What the figures are drawn with. Styles are attributes, so that any program that takes SVG shows the same.
 */
#ifndef UF_REPORT_CHARTS_SVG_H
#define UF_REPORT_CHARTS_SVG_H

#include "report/words.h"

#define UF_INK "#1c2430"
#define UF_GREY "#515c6b"
#define UF_RULE "#dfe3e9"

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

/* A value's place along an axis. */
typedef struct {
    double least, most, from, to;
} uf_scale;

static inline double uf_place_on(const uf_scale *s, double value) {
    return s->from + (s->to - s->from) * (value - s->least) / (s->most - s->least);
}

void uf_svg_open(FILE *file, uf_box box, const char *label);
void uf_svg_text(FILE *file, double x, double y, unsigned style, const char *text); /* y is its middle */
double uf_text_width(const char *text);
void uf_svg_line(FILE *file, double x1, double y1, double x2, double y2, const char *colour);
void uf_svg_rect(FILE *file, uf_box box, const char *colour);

/* What is drawn between these two shows the lines on hover. Empty lines are left out. */
void uf_svg_hover(FILE *file, const uf_phrase *lines, size_t count);
void uf_svg_end_hover(FILE *file);

/* Widens [least, most] to round numbers, and returns the step between them. */
double uf_round_range(double *least, double *most);

/* A vertical axis with its label, its numbers and lines across the plot. */
uf_scale uf_svg_value_axis(FILE *file, uf_box plot, double least, double most, const char *label);
void uf_svg_clean_line(FILE *file, uf_box plot, double y, double score);

/* Okabe and Ito's colours, which people with any common colour blindness can tell apart. */
enum { UF_COLOURS = 8 };
extern const char *const UF_COLOUR[UF_COLOURS];

/* From light at 0 to dark at 1, darker at every step, so that it reads without its hues too. */
uf_phrase uf_shade(double share);

#endif
