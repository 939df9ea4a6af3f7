#include "report/rows.h"

#include <fnmatch.h>

#include "base/map.h"
#include "base/words.h"
#include "campaign/outcome.h"

const char *const UF_AXIS_NAMES[] = {"file",  "model",  "task",  "metric", "data", "dtype", "shape",
                                     "kind",  "strike", "count", "target", "rate", "flips", "protect",
                                     "stack", "role",   "layer", "head",   "type", "bit",   NULL};

bool uf_same_axes(const json_t *a, const json_t *b, unsigned axes) {
    for (; axes; axes &= axes - 1) {
        const json_t *x = json_object_get(a, uf_axis_name(axes)), *y = json_object_get(b, uf_axis_name(axes));
        if (x != y && !json_equal(x, y))
            return false;
    }
    return true;
}

unsigned uf_varying_axes(const json_t *rows) {
    unsigned varying = 0;
    for (unsigned axis = 1; axis & UF_ALL_AXES; axis *= 2)
        for (size_t i = 1; i < json_array_size(rows) && !(varying & axis); i++)
            varying |= uf_same_axes(uf_first(rows), json_array_get(rows, i), axis) ? 0 : axis;
    return varying;
}

json_t *uf_axes_of(const json_t *row, unsigned axes) {
    json_t *json = row ? json_object() : NULL;
    for (; axes; axes &= axes - 1)
        if (json_object_get(row, uf_axis_name(axes)))
            uf_json_set(&json, uf_axis_name(axes), json_incref(json_object_get(row, uf_axis_name(axes))));
    return json;
}

static bool make_key(uf_bytes *key, const json_t *row, unsigned axes) {
    key->count = 0;
    bool ok = uf_append(key, "", 1, NULL);
    for (; ok && axes; axes &= axes - 1) {
        const json_t *value = json_object_get(row, uf_axis_name(axes));
        const double number = json_number_value(value);
        ok = uf_append(key, &(char){(char)(value ? (int)json_typeof(value) : -1)}, 1, NULL) &&
             (json_is_string(value)
                  ? uf_append(key, json_string_value(value), json_string_length(value) + 1, NULL)
                  : uf_append(key, &number, sizeof number, NULL));
    }
    return ok;
}

json_t *uf_group_rows(const json_t *rows, unsigned axes) {
    json_t *groups = rows ? json_array() : NULL;
    uf_map numbers = {0};
    uf_bytes key = {0};
    for (UF_EACH(row, rows)) {
        const int32_t next = (int32_t)json_array_size(groups),
                      *own = make_key(&key, row.json, axes)
                                 ? uf_map_insert(&numbers, key.items, key.count, next, NULL)
                                 : NULL;
        if (own && *own == next)
            uf_json_append(&groups, json_array());
        if (!own || json_array_append(json_array_get(groups, (size_t)*own), row.json)) {
            json_decref(groups);
            groups = NULL;
        }
    }
    uf_map_free(&numbers);
    free(key.items);
    return groups;
}

double uf_cell_weight(const json_t *cell) {
    return json_object_get(cell, "rate") || isnan(uf_field(cell, "values")) ? 1 : uf_field(cell, "values");
}

double uf_drop_to(const json_t *row, double score) {
    return uf_field_is(row, "task", "perplexity") ? score - uf_field(row, "clean")
                                                  : uf_field(row, "clean") - score;
}

void uf_set_drop(json_t **row) {
    const double drop = uf_drop_to(*row, uf_field(*row, "score"));
    uf_json_set(row, "drop", uf_json_number(drop));
    uf_json_set(row, "drop_percent", uf_json_number(100 * drop / fabs(uf_field(*row, "clean"))));
}

double uf_sum_of(const json_t *rows, const char *key) {
    double sum = 0;
    for (UF_EACH(row, rows))
        sum += uf_field(row.json, key);
    return sum;
}

/* The ends of the intervals are averaged too. That is wide enough however the cells' errors go together, and
 * cells that differ in their bit do strike the same places. */
static void set_scores(json_t **merged, const json_t *rows) {
    static const char *const means[] = {"clean", "score", "low", "high"};
    double least = NAN, greatest = NAN;
    for (size_t i = 0; i < UF_COUNT(means); i++)
        uf_json_set(merged, means[i],
                    uf_json_number(uf_sum_of(rows, means[i]) / (double)json_array_size(rows)));
    for (UF_EACH(row, rows)) {
        least = fmin(least, uf_field(row.json, "score"));
        greatest = fmax(greatest, uf_field(row.json, "score"));
    }
    uf_json_set(merged, "least", uf_json_number(least));
    uf_json_set(merged, "greatest", uf_json_number(greatest));
    uf_set_drop(merged);
}

static void set_counts(json_t **merged, const json_t *rows) {
    double silent = 0, weight = 0;
    bool sampled = false;
    for (UF_EACH(row, rows)) {
        sampled |= uf_is_sampled(row.json);
        if (!isnan(uf_field(row.json, "silent_percent"))) {
            silent += uf_field(row.json, "silent_percent") * uf_cell_weight(row.json);
            weight += uf_cell_weight(row.json);
        }
    }
    uf_json_set(merged, "sampled", json_boolean(sampled));
    uf_json_set(merged, "runs", uf_json_whole_number(uf_sum_of(rows, "runs")));
    for (int i = 0; i < UF_OUTCOMES; i++)
        uf_json_set(merged, UF_OUTCOME_NAMES[i], uf_json_whole_number(uf_sum_of(rows, UF_OUTCOME_NAMES[i])));
    uf_json_set(merged, "silent_percent", uf_json_number(silent / weight));
    uf_json_set(merged, "_harm", uf_json_number(silent));
}

json_t *uf_merge_rows(const json_t *rows, unsigned axes) {
    json_t *groups = uf_group_rows(rows, axes), *all = groups ? json_array() : NULL;
    for (UF_EACH(group, groups)) {
        json_t *merged = uf_axes_of(uf_first(group.json), axes);
        uf_json_set(&merged, "cells", json_integer((json_int_t)json_array_size(group.json)));
        set_scores(&merged, group.json);
        set_counts(&merged, group.json);
        uf_json_set(&merged, "_cells", json_incref(group.json));
        uf_json_append(&all, merged);
    }
    json_decref(groups);
    return all;
}

static bool matches(const json_t *value, const char *word) {
    if (json_is_string(value))
        return !strcmp(word, json_string_value(value)) || !fnmatch(word, json_string_value(value), 0);
    if (!json_is_number(value))
        return !strcmp(word, "none");
    char *end;
    const double first = strtod(word, &end),
                 last = end != word && *end == '-' ? strtod(end + 1, &end) : first;
    return end != word && !*end && json_number_value(value) >= first && json_number_value(value) <= last;
}

/* Marks the rows that match a word. One that matches no row at all is taken for a slip. */
static bool mark_rows(const json_t *rows, int axis, const char *word, unsigned *passed, unflip_error *err) {
    bool any = false;
    for (UF_EACH(row, rows))
        if (matches(json_object_get(row.json, UF_AXIS_NAMES[axis]), word))
            passed[row.index] |= 1U << axis, any = true;
    return any ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "--where: no cell has the %s \"%s\"", UF_AXIS_NAMES[axis], word);
}

static bool read_where(const json_t *rows, const char *where, unsigned *named, unsigned *passed,
                       unflip_error *err) {
    int axis = -1;
    for (uf_words words = {where}; uf_next_word(&words);) {
        char *equals = strchr(words.word, '=');
        if (equals)
            *equals = '\0';
        if (equals && (axis = uf_choice("--where", words.word, UF_AXIS_NAMES, err)) < 0)
            return false;
        if (axis < 0)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "--where: write AXIS=VALUE, as in role=attn.v,bit=23-29");
        *named |= 1U << axis;
        if (!mark_rows(rows, axis, equals ? equals + 1 : words.word, passed, err))
            return false;
    }
    return true;
}

json_t *uf_select_rows(const json_t *rows, const char *where, unflip_error *err) {
    unsigned named = 0, *passed = UF_NEW(unsigned, json_array_size(rows), err);
    const bool read = passed && read_where(rows, where, &named, passed, err);
    json_t *chosen = read ? json_array() : NULL;
    for (UF_EACH(row, rows))
        if (read && passed[row.index] == named)
            uf_json_append(&chosen, json_incref(row.json));
    free(passed);
    if (!read || !uf_json_checked(chosen, err))
        return NULL;
    if (!where || json_array_size(chosen))
        return chosen;
    json_decref(chosen);
    uf_fail(err, UNFLIP_ERROR_USAGE, "--where: no cell meets all of %s", where);
    return NULL;
}
