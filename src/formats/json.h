/* JSON files, through jansson. */
#ifndef UF_FORMATS_JSON_H
#define UF_FORMATS_JSON_H

#ifdef UF_WITHOUT_JSON /* so that headers which name these types compile without the library */
typedef struct json_t json_t;
typedef struct json_error_t json_error_t;
#else
#include <jansson.h>
#endif

#include "base/error.h"

/* json_loadb, with bad JSON told from want of memory. `where` may be NULL. NaN, Infinity and reals out of
 * range become null; an integer of more than 64 bits becomes the string of its digits. */
json_t *uf_json_parse(const char *text, size_t size, size_t flags, json_error_t *where, unflip_error *err);

/* Reads the object in folder/name. Every number comes back as a real, because tokenizer_config.json often
 * holds an integer of 31 digits: read numbers with json_number_value. NaN and Infinity become strings, so
 * that they are harmless in a key that nobody reads, and an error where a number is needed. */
json_t *uf_json_load(const char *folder, const char *name, unflip_error *err);

/* As uf_json_load, but a file that does not exist gives an empty object. */
json_t *uf_json_load_optional(const char *folder, const char *name, unflip_error *err);

/* The same for a file that holds an array. */
json_t *uf_json_load_list(const char *folder, const char *name, unflip_error *err);

/* As uf_json_load, for a file that a person may have saved again with a byte-order mark or as UTF-16, or
 * edited so that a key stands twice, which is refused. */
json_t *uf_json_load_saved(const char *path, unflip_error *err);

/* For building a document with one check at the end. Each takes the value; if that or *container is NULL, or
 * memory runs out, the container is released and becomes NULL. */
void uf_json_set(json_t **object, const char *key, json_t *value);
void uf_json_append(json_t **array, json_t *value);
json_t *uf_json_checked(json_t *json, unflip_error *err); /* NULL is reported as want of memory */

char *uf_json_dump(const json_t *json, unflip_error *err); /* on one line, with ten digits */

json_t *uf_json_number(double value); /* null unless it is finite */
json_t *
uf_json_string(const char *text); /* null for NULL; bytes that are not UTF-8, as in a path, become '?' */

/* True if the value is a whole number in [least, most]. */
bool uf_json_whole(const json_t *value, int64_t least, int64_t most, int64_t *out);

/* The string under a key, or `fallback` if there is none. */
const char *uf_json_text(const json_t *object, const char *key, const char *fallback);

#endif
