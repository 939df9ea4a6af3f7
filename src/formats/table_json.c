/* JSON Lines, or one array of objects. The first object settles the columns. */
#include <string.h>

#include "formats/json.h"
#include "formats/table_parts.h"

struct uf_json_rows {
    const char *at; /* in the current line; NULL when the next one is needed */
    size_t line;
    bool in_array, started;
    const char *keys[UF_MAX_COLUMNS];
    json_t *first; /* owns the keys */
    json_t *object;
    uf_bytes object_text;
    size_t object_line;
    size_t item, items; /* an object whose chosen values are all lists holds a row for each item */
    unflip_error *err;
    bool failed;
};

void uf_json_rows_free(struct uf_json_rows *json) {
    if (!json)
        return;
    json_decref(json->first);
    json_decref(json->object);
    free(json->object_text.items);
    free(json);
}

bool uf_json_rows_waiting(const struct uf_json_rows *json) {
    return json->at || json->item < json->items;
}

/* NUL at the end of the file, or after an error. */
static char peek(uf_table *table) {
    struct uf_json_rows *json = table->json;
    if (!json->at && !json->failed) {
        uf_line line;
        json->failed = !uf_table_line(table, &line, json->err);
        if (!json->failed && line.text) {
            json->at = line.text;
            json->line = line.number;
        }
    }
    return !json->at ? '\0' : *json->at ? *json->at : '\n';
}

static void advance(struct uf_json_rows *json) {
    json->at = *json->at ? json->at + 1 : NULL;
}

static char skip_spaces(uf_table *table) {
    char c;
    while ((c = peek(table)) && strchr(" \t\r\n", c))
        advance(table->json);
    return c;
}

typedef struct {
    size_t depth;
    char before; /* the last mark outside strings */
    bool ended;
} object_scan;

/* Skips the part of an object that lies in this line. It ends early where the text cannot be JSON, as when a
 * row has lost its brace, so that the parser names that place. */
static const char *skip_object_part(const char *at, object_scan *scan) {
    for (; *at && !scan->ended; at++) {
        if (*at == '"') {
            while (*(at += 1 + strcspn(at + 1, "\"\\")) == '\\' && at[1])
                at++;
            if ((scan->ended = *at != '"'))
                break;
        }
        scan->ended =
            *at == '}' ? !--scan->depth : *at == '{' && scan->depth++ && !strchr("[,:", scan->before);
        scan->before = *at > ' ' ? *at : scan->before;
    }
    return at;
}

/* Collects the object's text first, so that its size is checked before parsing multiplies it. */
static bool gather_object(uf_table *table, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    uf_bytes *text = &json->object_text;
    text->count = 0;
    for (object_scan scan = {0}; !scan.ended && peek(table);) {
        const char *start = json->at, *end = skip_object_part(start, &scan);
        json->at = scan.ended && end[strspn(end, " \t\r")] ? end : NULL;
        if (text->count + (size_t)(end - start) > UF_MAX_LINE_BYTES)
            return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s:%zu: the object is larger than the limit of %d MiB",
                           uf_table_name(table), json->object_line, UF_MAX_LINE_BYTES >> 20);
        if (!uf_append(text, start, (size_t)(end - start), err) || !uf_append(text, "\n", 1, err))
            return false;
    }
    return !json->failed;
}

static bool fail_syntax(const uf_table *table, size_t line, const char *cause, unflip_error *err) {
    return !table->json->failed &&
           uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: not valid JSON: %s", uf_table_name(table), line, cause);
}

/* Moves to the next object's '{', or sets *found to false. */
static bool find_object(uf_table *table, bool *found, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    char c = skip_spaces(table);
    bool opens = !json->started && c == '[', follows = json->in_array && c == ',';
    if (opens || follows) {
        json->in_array = true;
        advance(json);
        c = skip_spaces(table);
    }
    json->started = true;
    if (json->in_array && c == ']') {
        json->in_array = false;
        advance(json);
        c = skip_spaces(table);
    }
    *found = c == '{';
    if (*found || (!c && !json->in_array && !json->failed))
        return true;
    return fail_syntax(table, json->line, c ? "expected an object, in { }" : "the array has no end", err);
}

/* Leaves `object` NULL at the end of the file. */
static bool read_object(uf_table *table, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    json_decref(json->object);
    json->object = NULL;
    json->err = err;
    bool found;
    if (!find_object(table, &found, err))
        return false;
    if (!found)
        return true;
    json->object_line = json->line;
    if (!gather_object(table, err))
        return false;
    json->object = uf_json_parse(json->object_text.items, json->object_text.count,
                                 JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL, err);
    return json->object || uf_fail_at(err, "%s:%zu", uf_table_name(table), json->object_line);
}

static json_t *value_of(const json_t *object, const char *key) {
    json_t *nested = json_object_get(json_object_get(object, "translation"), key);
    return nested ? nested : json_object_get(object, key);
}

static bool count_items(uf_table *table, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    const json_t *first = value_of(json->object, json->keys[0]);
    bool lists = table->count > 1 && json_is_array(first);
    json->item = 0;
    json->items = lists ? json_array_size(first) : 1;
    for (size_t i = 1; lists && i < table->count; i++)
        if (!json->items || json_array_size(value_of(json->object, json->keys[i])) != json->items)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: \"%s\" and \"%s\" are not lists of one length",
                           uf_table_name(table), json->object_line, json->keys[0], json->keys[i]);
    return true;
}

static bool add_value(uf_table *table, const char *key, unflip_error *err) {
    const struct uf_json_rows *json = table->json;
    const json_t *value = value_of(json->object, key);
    if (table->count > 1 && json_is_array(value_of(json->object, json->keys[0])))
        value = json_array_get(value, json->item);
    if (json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: \"%s\" holds a NUL character (\\u0000)",
                       uf_table_name(table), json->object_line, key);
    if (json_is_string(value))
        return uf_add_cell(table, json_string_value(value), json_string_length(value), err);
    if (json_is_number(value) || json_is_boolean(value)) {
        char text[64];
        size_t length = json_dumpb(value, text, sizeof text, JSON_ENCODE_ANY);
        return length ? uf_add_cell(table, text, length, err) : uf_fail_memory(err);
    }
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: \"%s\" is %s", uf_table_name(table), json->object_line,
                   key,
                   !value                ? "missing"
                   : json_is_null(value) ? "null or not a finite number"
                                         : "neither a text nor a number");
}

static bool add_optional(uf_table *table, const char *name, unflip_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach (table->json->object, key, value) {
        if (uf_same_name(key, strlen(key), name, strlen(name)) && !json_is_null(value))
            return add_value(table, key, err);
    }
    return uf_add_cell(table, "", 0, err);
}

bool uf_json_rows_next(uf_table *table, uf_cells *row, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    if (json->item == json->items && (!read_object(table, err) || (json->object && !count_items(table, err))))
        return false;
    if (!json->object)
        return true;
    uf_clear_cells(table);
    for (size_t i = 0; i < table->count; i++)
        if (!add_value(table, json->keys[i], err))
            return false;
    if (table->wanted.optional && !add_optional(table, table->wanted.optional, err))
        return false;
    json->item++;
    *row = (uf_cells){.count = table->starts.count, .line = json->object_line};
    for (size_t i = 0; i < row->count; i++)
        row->cells[i] = uf_cell(table, i);
    return true;
}

bool uf_json_rows_next_object(uf_table *table, json_t **row, size_t *line, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    if (!json->object && !read_object(table, err)) /* the first was read at the start */
        return false;
    *row = json->object, *line = json->object_line;
    json->object = NULL;
    return true;
}

typedef UF_ARRAY(const char *) key_list;

static bool add_keys(uf_table *table, json_t *object, const char *const *aliases, key_list *keys,
                     unflip_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *name = aliases ? *aliases++ : key;
        if (json_is_object(value) || (aliases && json_object_get(table->json->first, name)))
            continue;
        if (!uf_add_cell(table, name, strlen(name), err) || !UF_PUSH(keys, key, err))
            return false;
    }
    return true;
}

/* The languages of a `translation` object are columns. If there are two, they also go by source and target.
 */
static bool choose_keys(uf_table *table, key_list *keys, uf_bytes *list, unflip_error *err) {
    struct uf_json_rows *json = table->json;
    json_t *languages = json_object_get(json->first, "translation");
    const char *const aliases[] = {"source", "target"};
    if (!add_keys(table, json->first, NULL, keys, err) || !add_keys(table, languages, NULL, keys, err) ||
        !uf_list_cells(table, list, err) ||
        (json_object_size(languages) == 2 && !add_keys(table, languages, aliases, keys, err)) ||
        !uf_choose_columns(table, err))
        return false;
    if (!table->count || !keys->items)
        return uf_fail_columns(table, list->items, err);
    for (size_t i = 0; i < table->count; i++) {
        json->keys[i] = keys->items[table->chosen[i]];
        if (!uf_name_column(table, json->keys[i], err))
            return false;
    }
    return true;
}

bool uf_json_rows_start(uf_table *table, unflip_error *err) {
    struct uf_json_rows *json = table->json = UF_NEW(struct uf_json_rows, 1, err);
    if (!json || !read_object(table, err))
        return false;
    if (!json->object)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: the table is empty", uf_table_name(table));
    if (table->wanted.whole_rows)
        return true;
    json->first = json_incref(json->object);
    key_list keys = {0};
    uf_bytes list = {0};
    bool ok = choose_keys(table, &keys, &list, err) && count_items(table, err);
    free(keys.items);
    free(list.items);
    return ok;
}
