/* Reading lists of steps, and their options. */
#include "formats/json.h"
#include "text/files/reading.h"

bool uf_flag(const json_t *object, const char *key, bool fallback) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

static bool read_pattern(uf_pattern *pattern, const json_t *description, unflip_error *err) {
    const json_t *regex = json_object_get(description, "Regex");
    return uf_pattern_set(pattern, uf_span_from(regex ? regex : json_object_get(description, "String")),
                          regex != NULL, err);
}

static bool read_content(uf_bytes *content, const json_t *description, const char *key, unflip_error *err) {
    uf_span text = uf_span_from(json_object_get(description, key));
    if (!text.at || text.size > UF_MAX_CONTENT_BYTES)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'%s' is not a text of at most %d bytes", key,
                       UF_MAX_CONTENT_BYTES);
    return uf_put(content, text, err);
}

static bool read_character(uf_bytes *content, const json_t *description, const char *key, unflip_error *err) {
    return read_content(content, description, key, err) &&
           (content->count == uf_char_size(*content->items) ||
            uf_fail(err, UNFLIP_ERROR_FORMAT, "'%s' is not one character", key));
}

static bool read_replace(uf_step *step, const json_t *description, unflip_error *err) {
    return read_pattern(&step->pattern, json_object_get(description, "pattern"), err) &&
           read_content(&step->content, description, "content", err);
}

static bool read_metaspace(uf_step *step, const json_t *description, unflip_error *err) {
    if (!read_character(&step->content, description, "replacement", err))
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

static bool read_bert(uf_step *step, const json_t *description, unflip_error *err) {
    (void)err;
    step->clean = uf_flag(description, "clean_text", true);
    step->space_ideographs = uf_flag(description, "handle_chinese_chars", true);
    step->lowercase = uf_flag(description, "lowercase", true);
    step->strip_accents = uf_flag(description, "strip_accents", step->lowercase);
    return true;
}

static bool read_precompiled(uf_step *step, const json_t *description, unflip_error *err) {
    uf_span bytes = uf_span_from(json_object_get(description, "charsmap_bytes")); /* from uf_spm_describe */
    if (bytes.at)
        return uf_charsmap_read(&step->charsmap, bytes, err);
    uf_span text = uf_span_from(json_object_get(description, "precompiled_charsmap"));
    return text.at ? uf_charsmap_read_base64(&step->charsmap, text, err)
                   : uf_fail(err, UNFLIP_ERROR_FORMAT, "'precompiled_charsmap' is not a text");
}

static bool read_prepend(uf_step *step, const json_t *description, unflip_error *err) {
    return read_content(&step->content, description, "prepend", err);
}

static bool read_strip_spaces(uf_step *step, const json_t *description, unflip_error *err) {
    (void)err;
    step->left = uf_flag(description, "strip_left", true);
    step->right = uf_flag(description, "strip_right", true);
    return true;
}

static bool read_split(uf_step *step, const json_t *description, unflip_error *err) {
    static const char *const names[] = {[UF_ISOLATED] = "Isolated",
                                        [UF_REMOVED] = "Removed",
                                        [UF_WITH_PREVIOUS] = "MergedWithPrevious",
                                        [UF_WITH_NEXT] = "MergedWithNext",
                                        [UF_CONTIGUOUS] = "Contiguous"};
    const char *name = uf_json_text(description, "behavior", "");
    step->invert = uf_flag(description, "invert", false);
    for (size_t i = 0; i < UF_COUNT(names); i++)
        if (!strcmp(name, names[i])) {
            step->behavior = i;
            return read_pattern(&step->pattern, json_object_get(description, "pattern"), err);
        }
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "behavior '%s' is not supported", name);
}

static bool read_wordpiece(uf_step *step, const json_t *description, unflip_error *err) {
    step->clean = uf_flag(description, "cleanup", true);
    return read_content(&step->content, description, "prefix", err);
}

static bool read_strip_character(uf_step *step, const json_t *description, unflip_error *err) {
    if (!uf_json_whole(json_object_get(description, "start"), 0, INT32_MAX, &step->left) ||
        !uf_json_whole(json_object_get(description, "stop"), 0, INT32_MAX, &step->right))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'start' or 'stop' is not a whole number");
    return read_character(&step->content, description, "content", err);
}

static bool read_digits(uf_step *step, const json_t *description, unflip_error *err) {
    (void)err;
    step->divide = uf_flag(description, "individual_digits", false);
    return true;
}

static bool read_byte_level(uf_step *step, const json_t *description, unflip_error *err) {
    (void)err;
    step->prepend = uf_flag(description, "add_prefix_space", true) ? UF_PREPEND_ALWAYS : UF_PREPEND_NEVER;
    step->divide = uf_flag(description, "use_regex", true);
    return true;
}

static bool read_options(uf_step *step, const uf_step_type *stage, const json_t *description,
                         unflip_error *err) {
    static const struct {
        const uf_step_type *stage;
        const char *name;
        bool (*read)(uf_step *step, const json_t *description, unflip_error *err);
    } readers[] = {
        {uf_normalizers, "BertNormalizer", read_bert}, {uf_normalizers, "Precompiled", read_precompiled},
        {uf_normalizers, "Prepend", read_prepend},     {uf_normalizers, "Replace", read_replace},
        {uf_normalizers, "Strip", read_strip_spaces},  {uf_pre_tokenizers, "ByteLevel", read_byte_level},
        {uf_pre_tokenizers, "Digits", read_digits},    {uf_pre_tokenizers, "Metaspace", read_metaspace},
        {uf_pre_tokenizers, "Split", read_split},      {uf_decoders, "Metaspace", read_metaspace},
        {uf_decoders, "Replace", read_replace},        {uf_decoders, "Strip", read_strip_character},
        {uf_decoders, "WordPiece", read_wordpiece},
    };
    for (size_t i = 0; i < UF_COUNT(readers); i++)
        if (readers[i].stage == stage && !strcmp(readers[i].name, step->type->name))
            return readers[i].read(step, description, err);
    return true;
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
    const uf_step_type *type = uf_step_type_named(types, name);
    if (!type)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "type '%s' is not supported", name);
    if (steps->count == UF_MAX_STEPS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "more than %d steps", UF_MAX_STEPS);
    uf_step *step = &steps->items[steps->count++];
    step->type = type;
    return (read_options(step, types, description, err) && uf_step_prepare(step, err)) ||
           uf_fail_at(err, "%s", name);
}
