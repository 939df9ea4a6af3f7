#include "formats/json.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "formats/lines.h"
#include "formats/stand_in.h"

enum { MAX_JSON_BYTES = 256 << 20 };

static json_t *parse_strictly(const char *text, size_t size, size_t flags, json_error_t *where,
                              unflip_error *err) {
    errno = 0;
    json_t *root = json_loadb(text, size, flags, where);
    /* jansson reports want of memory as a bad token, or not at all. */
    if (!root && (errno == ENOMEM || !*where->text))
        uf_fail_memory(err);
    else if (!root)
        uf_fail(err, UNFLIP_ERROR_FORMAT, "not valid JSON: %s", where->text);
    return root;
}

static bool is_word_byte(char c) {
    return c && strchr("+-.0123456789EINaefinty", c);
}

/* The size of the string, number or single byte that starts the text. */
static size_t token_size(const char *text, size_t size) {
    size_t end = 1;
    if (*text == '"') {
        while (end < size && text[end] != '"')
            end += text[end] == '\\' ? 2 : 1;
        return UF_MIN(end + 1, size);
    }
    while (is_word_byte(*text) && end < size && is_word_byte(text[end]))
        end++;
    return end;
}

static bool is_word(const char *token, size_t size, const char *word) {
    return size == strlen(word) && !memcmp(token, word, size);
}

static bool overflows(const char *token, size_t size, size_t flags) {
    if (*token != '-' && (*token < '0' || *token > '9'))
        return false;
    json_error_t why;
    json_t *number = json_loadb(token, size, JSON_DECODE_ANY | (flags & JSON_DECODE_INT_AS_REAL), &why);
    json_decref(number);
    return !number && json_error_code(&why) == json_error_numeric_overflow;
}

static bool append_token(uf_bytes *out, const char *token, size_t size, size_t flags, bool as_text,
                         unflip_error *err) {
    const bool huge = overflows(token, size, flags);
    if (!huge && !is_word(token, size, "NaN") && !is_word(token, size, "Infinity") &&
        !is_word(token, size, "-Infinity"))
        return uf_append(out, token, size, err);
    const bool whole =
        huge && !memchr(token, '.', size) && !memchr(token, 'e', size) && !memchr(token, 'E', size);
    if (!as_text && !whole)
        return uf_append(out, "null", 4, err);
    return uf_append(out, "\"", 1, err) && uf_append(out, token, size, err) && uf_append(out, "\"", 1, err);
}

/* Python writes numbers that jansson refuses. They become null or, with `as_text`, strings. */
static json_t *parse_as_python(const char *text, size_t size, size_t flags, bool as_text, json_error_t *where,
                               unflip_error *err) {
    unflip_error first;
    json_t *root = parse_strictly(text, size, flags, where, &first);
    if (root)
        return root;
    uf_bytes plain = {0};
    bool ok = (first.code != UNFLIP_ERROR_MEMORY || uf_fail_memory(err)) && uf_append(&plain, "", 0, err);
    for (size_t at = 0, length; ok && at < size; at += length) {
        length = token_size(text + at, size - at);
        ok = append_token(&plain, text + at, length, flags, as_text, err);
    }
    root = ok ? parse_strictly(plain.items, plain.count, flags, where, err) : NULL;
    free(plain.items);
    return root;
}

json_t *uf_json_parse(const char *text, size_t size, size_t flags, json_error_t *where, unflip_error *err) {
    return parse_as_python(text, size, flags, false, where ? where : &(json_error_t){0}, err);
}

static json_t *parse(const char *path, const uf_bytes *bytes, size_t flags, unflip_error *err) {
    json_error_t where;
    json_t *root =
        parse_as_python(bytes->items, bytes->count, JSON_DECODE_INT_AS_REAL | flags, true, &where, err);
    if (!root)
        uf_fail_at(err, "%s:%d:%d", path, where.line, where.column);
    return root;
}

static json_t *load(const char *path, json_type type, unflip_error *err) {
    uf_bytes bytes = {0};
    json_t *root = uf_read_regular_file(path, MAX_JSON_BYTES, &bytes, err) &&
                           (uf_refuse_stand_in(bytes.items, bytes.count, err) || uf_fail_at(err, "%s", path))
                       ? parse(path, &bytes, JSON_ALLOW_NUL, err)
                       : NULL;
    free(bytes.items);
    if (!root || json_typeof(root) == type)
        return root;
    uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: not a JSON %s", path, type == JSON_ARRAY ? "list" : "object");
    json_decref(root);
    return NULL;
}

json_t *uf_json_load_saved(const char *path, unflip_error *err) {
    uf_bytes bytes = {0};
    uf_lines *lines = uf_lines_open(path, err);
    bool ok = lines && uf_append(&bytes, "", 0, err);
    for (uf_line line; ok && (ok = uf_lines_next(lines, &line, err)) && line.text;)
        ok =
            uf_append(&bytes, line.text, line.length, err) && uf_append(&bytes, "\n", 1, err) &&
            (bytes.count <= MAX_JSON_BYTES ||
             uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: larger than the limit of %d bytes", path, MAX_JSON_BYTES));
    json_t *root = ok ? parse(path, &bytes, JSON_REJECT_DUPLICATES, err) : NULL;
    uf_lines_close(lines);
    free(bytes.items);
    return root;
}

static void release(json_t **container) {
    json_decref(*container);
    *container = NULL;
}

void uf_json_set(json_t **object, const char *key, json_t *value) {
    const char *c = key ? key : "";
    while (*c && !(*c & 0x80))
        c++;
    json_t *valid = *c ? uf_json_string(key) : NULL; /* the key may be a path */
    if (json_object_set_new(*object, *c ? json_string_value(valid) : key, value))
        release(object);
    json_decref(valid);
}

void uf_json_append(json_t **array, json_t *value) {
    if (json_array_append_new(*array, value))
        release(array);
}

json_t *uf_json_checked(json_t *json, unflip_error *err) {
    if (!json)
        uf_fail_memory(err);
    return json;
}

char *uf_json_dump(const json_t *json, unflip_error *err) {
    char *text = json ? json_dumps(json, JSON_REAL_PRECISION(10) | JSON_ENCODE_ANY) : NULL;
    if (!text)
        uf_fail_memory(err);
    return text;
}

json_t *uf_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *uf_json_string(const char *text) {
    if (!text)
        return json_null();
    errno = 0;
    json_t *json = json_string(text);
    char *plain = json || errno == ENOMEM ? NULL : uf_copy_text(text, strlen(text), NULL);
    for (char *c = plain; c && *c; c++)
        *c = *c & 0x80 ? '?' : *c;
    json = json ? json : json_string(plain);
    free(plain);
    return json;
}

/* A link that leads nowhere, as when a cache has lost a blob, is a missing file and not an absent one. */
static json_t *load_in(const char *folder, const char *name, json_type type, bool optional,
                       unflip_error *err) {
    char *path = uf_format(err, "%s/%s", folder, name);
    if (!path)
        return NULL;
    const bool absent = optional && lstat(path, &(struct stat){0}) && errno == ENOENT;
    json_t *root = absent ? uf_json_checked(type == JSON_ARRAY ? json_array() : json_object(), err)
                          : load(path, type, err);
    free(path);
    return root;
}

json_t *uf_json_load(const char *folder, const char *name, unflip_error *err) {
    return load_in(folder, name, JSON_OBJECT, false, err);
}

json_t *uf_json_load_optional(const char *folder, const char *name, unflip_error *err) {
    return load_in(folder, name, JSON_OBJECT, true, err);
}

json_t *uf_json_load_list(const char *folder, const char *name, unflip_error *err) {
    return load_in(folder, name, JSON_ARRAY, true, err);
}

bool uf_json_whole(const json_t *value, int64_t least, int64_t most, int64_t *out) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number != floor(number) || number < (double)least ||
        number > (double)most || fabs(number) > 0x1p53)
        return false;
    *out = (int64_t)number;
    return true;
}

const char *uf_json_text(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}
