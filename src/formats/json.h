/* JSON files, through jansson. */
#ifndef UF_FORMATS_JSON_H
#define UF_FORMATS_JSON_H

#include <jansson.h>

#include "base/error.h"

/* Reads folder/name. Every number comes back as a real, because tokenizer_config.json often holds an integer
 * of 31 digits: read numbers with json_number_value. */
json_t *uf_json_load(const char *folder, const char *name, unflip_error *err);

/* As uf_json_load, but a file that does not exist gives an empty object. */
json_t *uf_json_load_optional(const char *folder, const char *name, unflip_error *err);

/* True if the value is a whole number in [least, most]. */
bool uf_json_whole(const json_t *value, int64_t least, int64_t most, int64_t *out);

/* The string under a key, or `fallback` if there is none. */
const char *uf_json_text(const json_t *object, const char *key, const char *fallback);

#endif
