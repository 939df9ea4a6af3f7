/* Numbers, axes and users' text, as a reader should meet them. */
#ifndef UF_REPORT_WORDS_H
#define UF_REPORT_WORDS_H

#include <stdio.h>

#include "base/error.h"
#include "report/axes.h"

/* Returned by value, so that `uf_count_text(n).text` can stand in a call. */
typedef struct {
    char text[512];
} uf_phrase;

uf_phrase uf_say(const char *format, ...) UF_PRINTF(1, 2); /* cut, if need be, between characters */

/* Three digits, and more close to 100. A bound is rounded away from what it bounds, and NaN is a dash. */
uf_phrase uf_number_text(double value);
uf_phrase uf_lower_text(double value);
uf_phrase uf_upper_text(double value);
uf_phrase uf_score_text(double value);
uf_phrase uf_count_text(double count);
uf_phrase uf_counted(double count, const char *noun); /* "1 run", "1,200 runs" */
uf_phrase uf_duration_text(double seconds);
uf_phrase uf_overhead_text(double percent);

/* "79.19 to 99.23", and "93.75 (95% interval 79.19 to 99.23)". `high`, or both ends, may be NaN. */
uf_phrase uf_interval_text(double low, double high);
uf_phrase uf_score_with_interval(double score, double low, double high);

uf_phrase uf_value_text(const uf_coordinates *at, unsigned axis); /* "3", "attn.v", the end of a path */
uf_phrase uf_axes_text(const uf_coordinates *at, unsigned axes);  /* "attn.v, layer 3" */
const char *uf_metric_name(const char *metric);

uf_phrase uf_shown(const char *text); /* what uf_put_text writes, for a short name */

/* As uf_put_text, for HTML and SVG. */
void uf_put_markup(FILE *file, const char *text);
void uf_put_markup_words(FILE *file, const char *text); /* each in a span, so that no line ends at a hyphen */

#endif
