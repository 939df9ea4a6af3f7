#include "report/axes.h"

#include <fnmatch.h>
#include <stdlib.h>

const char *const UF_AXIS_NAMES[UF_NUMBER_OF_AXES + 1] = {
    "file",    "model",    "task",  "metric", "data",   "dtype", "shape", "kind",
    "strike",  "duration", "steps", "count",  "target", "rate",  "ber",   "flips",
    "protect", "stack",    "role",  "layer",  "head",   "step",  "type",  "bit"};

double uf_axis_number(const uf_coordinates *at, unsigned axis) {
    const uf_datum value = uf_axis_value(at, axis);
    return value.kind == UF_DATUM_WHOLE || value.kind == UF_DATUM_REAL ? value.number : NAN;
}

static bool are_equal(uf_datum a, uf_datum b) {
    if (a.kind != b.kind)
        return false;
    return a.kind == UF_DATUM_TEXT ? !strcmp(a.text, b.text)
                                   : a.kind <= UF_DATUM_NULL || a.number == b.number;
}

unsigned uf_differing_axes(const uf_coordinates *a, const uf_coordinates *b, unsigned axes) {
    unsigned differing = 0;
    for (; axes; axes &= axes - 1)
        differing |= are_equal(uf_axis_value(a, axes), uf_axis_value(b, axes)) ? 0 : axes & -axes;
    return differing;
}

uf_coordinates uf_only_axes(const uf_coordinates *at, unsigned axes) {
    uf_coordinates kept = {0};
    for (; axes; axes &= axes - 1)
        uf_set_axis(&kept, axes, uf_axis_value(at, axes));
    return kept;
}

bool uf_axis_matches(const uf_coordinates *at, unsigned axis, const char *word) {
    const uf_datum value = uf_axis_value(at, axis);
    if (value.kind == UF_DATUM_TEXT)
        return !strcmp(word, value.text) || !fnmatch(word, value.text, 0);
    if (value.kind <= UF_DATUM_NULL)
        return !strcmp(word, "none");
    char *end;
    const double first = strtod(word, &end),
                 last = end != word && *end == '-' ? strtod(end + 1, &end) : first;
    return end != word && !*end && value.number >= first && value.number <= last;
}
