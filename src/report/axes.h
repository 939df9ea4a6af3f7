/* The axes that tell a report's rows apart, and a row's value on each. */
#ifndef UF_REPORT_AXES_H
#define UF_REPORT_AXES_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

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
    UF_AXIS_DURATION = 1 << 9,
    UF_AXIS_STEPS = 1 << 10,
    UF_AXIS_COUNT = 1 << 11,
    UF_AXIS_TARGET = 1 << 12,
    UF_AXIS_RATE = 1 << 13,
    UF_AXIS_BER = 1 << 14,
    UF_AXIS_FLIPS = 1 << 15,
    UF_AXIS_PROTECT = 1 << 16,
    UF_AXIS_STACK = 1 << 17,
    UF_AXIS_ROLE = 1 << 18,
    UF_AXIS_LAYER = 1 << 19,
    UF_AXIS_HEAD = 1 << 20,
    UF_AXIS_STEP = 1 << 21,
    UF_AXIS_TYPE = 1 << 22,
    UF_AXIS_BIT = 1 << 23,

    UF_FILE_AXES =
        UF_AXIS_TARGET - 1, /* those in which files may differ, though their cells do not name them */
    UF_FAULT_FORM_AXES =
        UF_AXIS_SHAPE | UF_AXIS_KIND | UF_AXIS_COUNT,      /* a cell names these if a scan lists several */
    UF_CAMPAIGN_AXES = UF_FILE_AXES & ~UF_FAULT_FORM_AXES, /* the same in every cell of a campaign */
    UF_SOURCE_AXES = UF_AXIS_FILE | UF_AXIS_DTYPE,         /* they tell campaigns apart */
    UF_RATE_AXES = UF_AXIS_RATE | UF_AXIS_BER,
    UF_SETTING_AXES = UF_AXIS_STACK - 1, /* all that do not say where a fault is */
    UF_ALL_AXES = 2 * UF_AXIS_BIT - 1,
    UF_PLACE_AXES = UF_ALL_AXES & ~UF_SETTING_AXES
} uf_axis;

enum { UF_NUMBER_OF_AXES = 24 };

extern const char
    *const UF_AXIS_NAMES[UF_NUMBER_OF_AXES + 1]; /* in the order of their bits; ends with NULL */

typedef enum {
    UF_DATUM_ABSENT, /* the row has no such axis */
    UF_DATUM_NULL,   /* it has the axis and no value, as a site outside every layer does */
    UF_DATUM_WHOLE,
    UF_DATUM_REAL,
    UF_DATUM_FLAG,
    UF_DATUM_TEXT
} uf_datum_kind;

/* One entry of a table. */
typedef struct {
    uf_datum_kind kind;
    union {
        double number;
        const char *text;
    };
} uf_datum;

/* All zeros has no axis. */
typedef struct {
    uf_datum values[UF_NUMBER_OF_AXES];
} uf_coordinates;

static inline uf_datum uf_text_datum(const char *text) {
    return (uf_datum){.kind = text ? UF_DATUM_TEXT : UF_DATUM_NULL, .text = text};
}

/* Given a set of axes, these take its first. */

static inline const char *uf_axis_name(unsigned axis) {
    return UF_AXIS_NAMES[__builtin_ctz(axis)];
}

static inline uf_datum uf_axis_value(const uf_coordinates *at, unsigned axis) {
    return at->values[__builtin_ctz(axis)];
}

static inline void uf_set_axis(uf_coordinates *at, unsigned axis, uf_datum value) {
    at->values[__builtin_ctz(axis)] = value;
}

static inline bool uf_has_axis(const uf_coordinates *at, unsigned axis) {
    return uf_axis_value(at, axis).kind != UF_DATUM_ABSENT;
}

static inline bool uf_axis_is(const uf_coordinates *at, unsigned axis, const char *text) {
    const uf_datum value = uf_axis_value(at, axis);
    return value.kind == UF_DATUM_TEXT && !strcmp(value.text, text);
}

double uf_axis_number(const uf_coordinates *at, unsigned axis); /* NaN unless it is a number */

/* Those of `axes` in which the two differ. */
unsigned uf_differing_axes(const uf_coordinates *a, const uf_coordinates *b, unsigned axes);

static inline bool uf_same_axes(const uf_coordinates *a, const uf_coordinates *b, unsigned axes) {
    return !uf_differing_axes(a, b, axes);
}

/* Those that it has. */
static inline unsigned uf_axes_of(const uf_coordinates *at) {
    return uf_differing_axes(at, &(uf_coordinates){0}, UF_ALL_AXES);
}

uf_coordinates uf_only_axes(const uf_coordinates *at, unsigned axes);

/* A word of a selection is a name, a pattern, a number, a range of numbers, or "none" for no value. */
bool uf_axis_matches(const uf_coordinates *at, unsigned axis, const char *word);

static inline bool uf_is_unprotected(const uf_coordinates *at) {
    return uf_axis_is(at, UF_AXIS_PROTECT, "none");
}

static inline bool uf_strikes_weights(const uf_coordinates *at) {
    return uf_axis_is(at, UF_AXIS_TARGET, "weights");
}

/* The axis of a rate for each value or for each bit; 0 where faults are counted or listed. */
static inline unsigned uf_rate_axis(const uf_coordinates *at) {
    return uf_has_axis(at, UF_AXIS_RATE) ? UF_AXIS_RATE : uf_has_axis(at, UF_AXIS_BER) ? UF_AXIS_BER : 0;
}

/* False where the faults came from a list, or there were none. */
static inline bool uf_draws_faults(const uf_coordinates *at) {
    return uf_has_axis(at, UF_AXIS_TARGET);
}

#endif
