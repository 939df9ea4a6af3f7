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

static inline bool uf_field_is_true(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static inline double uf_outcome_count(const json_t *cell, const char *outcome) {
    return json_number_value(json_object_get(json_object_get(cell, "outcomes"), outcome));
}

static inline json_t *uf_json_whole_number(double value) {
    return fabs(value) < 0x1p63 ? json_integer((json_int_t)value) : json_null();
}

#endif
