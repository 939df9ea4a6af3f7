/* Most changes to the bytes of JSON only break its syntax. So where a line is JSON, this changes a value. */
#include <jansson.h>

#include "base/random.h"
#include "support/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const char *const ODD_VALUES[] = {
    "null",       "true",       "false", "0",      "1",     "-1",   "2",       "3",           "0.5",
    "255",        "256",        "32768", "65536",  "[]",    "{}",   "\"\"",    "[0,1]",       "16777216",
    "2147483647", "4294967296", "1e30",  "-1e300", "1e-60", "[[]]", "[\"a\"]", "\"a\\u0000\""};

typedef struct {
    json_t *parent;
    void *member; /* in an object */
    size_t index; /* in an array */
} place;

/* Walks down from the root, so that a few settings are picked as often as a long vocabulary. */
static json_t *pick(json_t *root, uf_random *random, place *at) {
    json_t *value = root;
    for (size_t size; (size = json_object_size(value) + json_array_size(value)) != 0;) {
        if (value != root && !uf_random_below(random, 5))
            break;
        *at = (place){value, json_object_iter(value), uf_random_below(random, size)};
        for (size_t i = 0; at->member && i < at->index; i++)
            at->member = json_object_iter_next(value, at->member);
        value = at->member ? json_object_iter_value(at->member) : json_array_get(value, at->index);
    }
    return value;
}

static json_t *near(const json_t *value, uf_random *random) {
    char text[256];
    if (json_is_number(value))
        return json_real(json_number_value(value) + (double)uf_random_below(random, 17) - 8);
    snprintf(text, sizeof text, "%s", json_is_string(value) ? json_string_value(value) : "a");
    return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof text));
}

static void change(json_t *root, uf_random *random) {
    place at = {0}, elsewhere = {0};
    const json_t *old = pick(root, random, &at), *other = pick(root, random, &elsewhere);
    const uint64_t way = uf_random_below(random, 8);
    json_t *value = way < 3   ? json_loads(ODD_VALUES[uf_random_below(random, UF_COUNT(ODD_VALUES))],
                                           JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                    : way < 5 ? near(old, random)
                    : way < 7 ? json_deep_copy(other)
                              : NULL;
    const place *named = way == 6 && elsewhere.member ? &elsewhere : &at;
    if (at.member && value)
        json_object_set_new(at.parent, json_object_iter_key(named->member), value);
    else if (at.member)
        json_object_del(at.parent, json_object_iter_key(at.member));
    else if (value)
        (way == 6 ? json_array_insert_new : json_array_set_new)(at.parent, at.index, value);
    else
        json_array_remove(at.parent, at.index);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uf_random random = uf_random_at(seed, 0, 0, 0, 0);
    if (!size || !uf_random_below(&random, 5))
        return LLVMFuzzerMutate(data, size, room);
    char *const bytes = (char *)data, *inside = bytes + uf_random_below(&random, size);
    char *start = memrchr(bytes, '\n', (size_t)(inside - bytes));
    char *end = memchr(inside, '\n', (size_t)(bytes + size - inside));
    start = start ? start + 1 : bytes;
    end = end ? end : bytes + size;
    json_t *root = json_loadb(start, (size_t)(end - start), JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    if (root)
        change(root, &random);
    char *text = root ? json_dumps(root, JSON_COMPACT) : NULL;
    const size_t length = text ? strlen(text) : 0, total = size - (size_t)(end - start) + length;
    const bool fits = text && total <= room;
    if (fits) {
        memmove(start + length, end, (size_t)(bytes + size - end));
        memcpy(start, text, length); // NOLINT(bugprone-not-null-terminated-result): a line among others
    }
    free(text);
    json_decref(root);
    return fits ? total : LLVMFuzzerMutate(data, size, room);
}
