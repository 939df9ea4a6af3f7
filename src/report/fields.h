/* Reading the documents of results. An absent or null number is NaN. */
#ifndef UF_REPORT_FIELDS_H
#define UF_REPORT_FIELDS_H

#include <math.h>
#include <string.h>

#include "formats/json.h"

static inline double uf_field(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static inline json_t *uf_json_whole_number(double value) {
    return fabs(value) < 0x1p63 ? json_integer((json_int_t)value) : json_null();
}

static inline double uf_outcome_count(const json_t *cell, const char *outcome) {
    return json_number_value(json_object_get(json_object_get(cell, "outcomes"), outcome));
}

/* An axis' value as a person would write it: "-" where the cell has none. */
static inline const char *uf_axis_text(const json_t *cell, const char *axis, char text[32]) {
    const json_t *value = json_object_get(cell, axis);
    if (!json_is_number(value))
        return json_is_string(value) ? json_string_value(value) : "-";
    snprintf(text, 32, "%g", json_number_value(value));
    return text;
}

#endif
