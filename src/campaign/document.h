/* Building results from parts that can fail in ways of their own. Each call takes the part, and a NULL one
 * has set the error already. After a failure the container has been released and is NULL. */
#ifndef UF_CAMPAIGN_DOCUMENT_H
#define UF_CAMPAIGN_DOCUMENT_H

#include "formats/json.h"

static inline bool uf_add_member(json_t **object, const char *key, json_t *part, unflip_error *err) {
    const bool made = part != NULL;
    uf_json_set(object, key, part);
    return made && uf_json_checked(*object, err);
}

static inline bool uf_add_item(json_t **array, json_t *part, unflip_error *err) {
    const bool made = part != NULL;
    uf_json_append(array, part);
    return made && uf_json_checked(*array, err);
}

/* json_copy leaves keys out when memory is short. */
static inline json_t *uf_copy_object(json_t *object) {
    json_t *copy = json_object();
    if (!json_object_update(copy, object))
        return copy;
    json_decref(copy);
    return NULL;
}

static inline json_t *uf_json_count(size_t count) {
    return json_integer((json_int_t)count);
}

#endif
