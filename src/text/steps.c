/* Reading lists of steps, and the options that steps of several kinds share. */
#include "formats/json.h"
#include "text/pipeline.h"

enum { MAX_GROWTH = 64, SPARE_BYTES = 1024 };

bool uf_flag(const json_t *object, const char *key, bool fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

bool uf_read_content(uf_bytes *content, const json_t *description, const char *key, unflip_error *err) {
    uf_span text = uf_span_from(json_object_get(description, key));
    if (!text.at || text.size > UF_MAX_CONTENT_BYTES)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'%s' is not a text of at most %d bytes", key,
                       UF_MAX_CONTENT_BYTES);
    return uf_put(content, text, err);
}

bool uf_read_character(uf_bytes *content, const json_t *description, const char *key, unflip_error *err) {
    return uf_read_content(content, description, key, err) &&
           (content->count == uf_char_size(*content->items) ||
            uf_fail(err, UNFLIP_ERROR_FORMAT, "'%s' is not one character", key));
}

bool uf_read_replace(uf_step *step, const json_t *description, unflip_error *err) {
    return uf_pattern_read(&step->pattern, json_object_get(description, "pattern"), err) &&
           uf_read_content(&step->content, description, "content", err);
}

bool uf_read_metaspace(uf_step *step, const json_t *description, unflip_error *err) {
    if (!uf_read_character(&step->content, description, "replacement", err))
        return false;
    step->divide = uf_flag(description, "split", true);
    const char *scheme = uf_json_text(description, "prepend_scheme", "always");
    if (!strcmp(scheme, "never") || !uf_flag(description, "add_prefix_space", true))
        step->prepend = UF_PREPEND_NEVER;
    else if (!strcmp(scheme, "first"))
        step->prepend = UF_PREPEND_FIRST;
    else if (strcmp(scheme, "always") != 0)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "prepend_scheme '%s' is not supported", scheme);
    return true;
}

bool uf_check_growth(size_t before, size_t after, unflip_error *err) {
    return after <= before * MAX_GROWTH + SPARE_BYTES ||
           uf_fail(err, UNFLIP_ERROR_LIMIT, "the tokenizer makes a text over %d times as long", MAX_GROWTH);
}

bool uf_steps_read(uf_steps *steps, const json_t *description, const char *list_key,
                   const uf_step_type *types, unflip_error *err) {
    if (!description || json_is_null(description))
        return true;
    const char *name = uf_json_text(description, "type", "");
    if (!strcmp(name, "Sequence")) {
        const json_t *list = json_object_get(description, list_key);
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!uf_steps_read(steps, json_array_get(list, i), list_key, types, err))
                return false;
        return json_is_array(list) || uf_fail(err, UNFLIP_ERROR_FORMAT, "'%s' is not a list", list_key);
    }
    while (types->name && strcmp(types->name, name) != 0)
        types++;
    if (!types->name)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "type '%s' is not supported", name);
    if (steps->count == UF_MAX_STEPS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "more than %d steps", UF_MAX_STEPS);
    uf_step *step = &steps->items[steps->count++];
    step->type = types;
    return !types->read || types->read(step, description, err) || uf_fail_at(err, "%s", name);
}

void uf_steps_free(uf_steps *steps) {
    for (size_t i = 0; i < steps->count; i++) {
        uf_pattern_free(&steps->items[i].pattern);
        uf_charsmap_free(&steps->items[i].charsmap);
        free(steps->items[i].content.items);
    }
}
