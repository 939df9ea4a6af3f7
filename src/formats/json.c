#include "formats/json.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/file.h"

enum { MAX_JSON_BYTES = 256 << 20 };

static json_t *load(const char *path, unflip_error *err) {
    uf_bytes bytes = {0};
    json_t *root = NULL;
    if (uf_read_file(path, MAX_JSON_BYTES, &bytes, err)) {
        json_error_t error;
        root = json_loadb(bytes.items, bytes.count, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
        if (!root)
            uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%d:%d: not valid JSON: %s", path, error.line, error.column,
                    error.text);
    }
    free(bytes.items);
    return root;
}

static json_t *load_in(const char *folder, const char *name, bool optional, unflip_error *err) {
    char *path = uf_format(err, "%s/%s", folder, name);
    if (!path)
        return NULL;
    bool absent = optional && access(path, F_OK) && errno == ENOENT;
    json_t *root = absent ? json_object() : load(path, err);
    if (absent && !root)
        uf_fail_memory(err);
    free(path);
    return root;
}

json_t *uf_json_load(const char *folder, const char *name, unflip_error *err) {
    return load_in(folder, name, false, err);
}

json_t *uf_json_load_optional(const char *folder, const char *name, unflip_error *err) {
    return load_in(folder, name, true, err);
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
