/* A report's tables are JSON arrays of flat objects, and its axes are some of their keys. A key that starts
 * with an underscore is for the report's own use, and is never written. */
#ifndef UF_REPORT_ROWS_H
#define UF_REPORT_ROWS_H

#include "report/fields.h"

/* A set of axes has the bit of each. */
typedef enum {
    UF_AXIS_FILE = 1 << 0,
    UF_AXIS_MODEL = 1 << 1,
    UF_AXIS_TASK = 1 << 2,
    UF_AXIS_METRIC = 1 << 3,
    UF_AXIS_DATA = 1 << 4,
    UF_AXIS_DTYPE = 1 << 5,
    UF_AXIS_SHAPE = 1 << 6,
    UF_AXIS_KIND = 1 << 7,
    UF_AXIS_STRIKE = 1 << 8,
    UF_AXIS_COUNT = 1 << 9,
    UF_AXIS_TARGET = 1 << 10,
    UF_AXIS_RATE = 1 << 11,
    UF_AXIS_FLIPS = 1 << 12,
    UF_AXIS_PROTECT = 1 << 13,
    UF_AXIS_STACK = 1 << 14,
    UF_AXIS_ROLE = 1 << 15,
    UF_AXIS_LAYER = 1 << 16,
    UF_AXIS_HEAD = 1 << 17,
    UF_AXIS_TYPE = 1 << 18,
    UF_AXIS_BIT = 1 << 19,

    UF_CAMPAIGN_AXES = UF_AXIS_TARGET - 1, /* the same in every cell of a file */
    UF_SETTING_AXES = UF_AXIS_STACK - 1,   /* all that do not say where a fault is */
    UF_ALL_AXES = 2 * UF_AXIS_BIT - 1,
    UF_PLACE_AXES = UF_ALL_AXES & ~UF_SETTING_AXES
} uf_axis;

extern const char *const UF_AXIS_NAMES[]; /* in the order of their bits; ends with NULL */

static inline const char *uf_axis_name(unsigned axis) {
    return UF_AXIS_NAMES[__builtin_ctz(axis)];
}

/* for (UF_EACH(row, rows)) */
#define UF_EACH(item, array)                                                                                 \
    struct {                                                                                                 \
        size_t index;                                                                                        \
        json_t *json;                                                                                        \
    }(item) = {0};                                                                                           \
    ((item).json = json_array_get(array, (item).index));                                                     \
    (item).index++

static inline json_t *uf_first(const json_t *rows) {
    return json_array_get(rows, 0);
}

static inline bool uf_field_is(const json_t *row, const char *key, const char *text) {
    return !strcmp(uf_json_text(row, key, ""), text);
}

static inline bool uf_is_sampled(const json_t *row) {
    return json_is_true(json_object_get(row, "sampled"));
}

bool uf_same_axes(const json_t *a, const json_t *b, unsigned axes);
unsigned uf_varying_axes(const json_t *rows);
double uf_sum_of(const json_t *rows, const char *key); /* NaN if any lacks it */

/* These return NULL when memory runs out, or when they are given NULL. */

json_t *uf_axes_of(const json_t *row, unsigned axes);

/* An array of the sets of rows that agree in these axes, in the order in which they first appear. */
json_t *uf_group_rows(const json_t *rows, unsigned axes);

/* One row for each such set: the mean, least and greatest of its scores, and the sums of its counts. */
json_t *uf_merge_rows(const json_t *rows, unsigned axes);

/* What a cell counts for among others: its values, since a fault is as likely in each. Cells at a rate are
 * experiments of their own, and count alike. */
double uf_cell_weight(const json_t *cell);

/* Sets the drop from the row's clean score to its score, as uf_json_set does. */
void uf_set_drop(json_t **row);
double uf_drop_to(const json_t *row, double score);

/* The rows that a --where lets through; all of them for NULL. */
json_t *uf_select_rows(const json_t *rows, const char *where, unflip_error *err);

#endif
