/* The parts that several kinds of figure have: scales, axes, markers and keys. */
#ifndef UF_REPORT_CHARTS_PARTS_H
#define UF_REPORT_CHARTS_PARTS_H

#include "report/charts/canvas.h"

enum {
    UF_TEXT_LINE = 14,
    UF_SLANT_PITCH = 19, /* the least distance at which slanted labels keep clear of each other */
    UF_MARKER_SHAPES = 4
};

/* A value's place along an axis. */
typedef struct {
    double least, most, from, to;
} uf_scale;

static inline double uf_place_on(const uf_scale *s, double value) {
    return s->from + (s->to - s->from) * (value - s->least) / (s->most - s->least);
}

/* The least of 1, 2 and 5 times a power of ten that is as large. */
double uf_round_step(double rough);

/* A range between round numbers, with about `steps` steps. */
typedef struct {
    double least, most, step;
} uf_ticks;

uf_ticks uf_round_range(double least, double most, double steps);

/* A vertical axis: lines across the plot and, if `numbered`, their numbers to its left. */
uf_scale uf_draw_value_axis(uf_canvas *canvas, uf_box plot, uf_ticks ticks, bool numbered);
double uf_value_axis_width(uf_ticks ticks);

/* A vertical title at the left edge, about the middle of [top, top + height]. It takes two lines if one is
 * too long. Returns the room that it takes, whose height may be greater. */
uf_box uf_draw_side_title(uf_canvas *canvas, double top, double height, const char *title);

/* How far a slanted label reaches to the left of its end, and below it. */
uf_box uf_slanted_size(double text_width);

void uf_draw_marker(uf_canvas *canvas, double x, double y, size_t shape, const char *colour, bool hollow);
void uf_draw_cross(uf_canvas *canvas, double x, double y, const char *colour);
void uf_draw_clean_line(uf_canvas *canvas, uf_box plot, double y, double score);

/* A key, whose entries flow in lines between `left` and `right`. */
typedef struct {
    uf_canvas *canvas;
    double left, right, x, y;
    double widest; /* where its longest line ends, which one long entry can put past `right` */
} uf_key;

uf_key uf_begin_key(uf_canvas *canvas, double left, double right, double top);
/* Writes an entry's text, and returns the room for its sample. */
uf_box uf_add_key_entry(uf_key *key, double sample_width, const char *text);
double uf_key_bottom(const uf_key *key);

#endif
