/* Post-processors, each read as a template of special tokens and texts. */
#include "formats/json.h"
#include "text/files/reading.h"

static void lay_out(uf_template *template, const char *layout, int32_t open, int32_t close) {
    bool second = false;
    *template = (uf_template){0};
    for (const char *at = layout; *at; at++) {
        second = second || *at == '|';
        if (*at != '|')
            template->items[template->count++] = *at == '<'   ? open
                                                 : *at == '>' ? close
                                                 : *at == 'A' ? UF_FIRST_TEXT
                                                              : UF_SECOND_TEXT;
        if (!second)
            template->type_zero = template->count;
    }
}

void uf_templates_lay_out(uf_template *templates, uf_template_layout layout, int32_t open, int32_t close) {
    lay_out(&templates[0], layout.single, open, close);
    lay_out(&templates[1], layout.pair, open, close);
}

static bool read_id(const json_t *value, int32_t *id, unflip_error *err) {
    int64_t whole;
    if (!uf_json_whole(value, 0, UF_MAX_ID, &whole))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "a special token's id is not from 0 to %d", UF_MAX_ID);
    *id = (int32_t)whole;
    return true;
}

static bool add_item(uf_template *template, int32_t item, const json_t *description, unflip_error *err) {
    int64_t type;
    if (!uf_json_whole(json_object_get(description, "type_id"), template->type_zero < template->count, 1,
                       &type))
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "a 'type_id' other than 0, then 1, is not supported");
    if (template->count == UF_MAX_TEMPLATE)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "a template has over %d items", UF_MAX_TEMPLATE);
    template->items[template->count++] = item;
    template->type_zero += !type;
    return true;
}

static bool add_special(uf_template *template, const json_t *item, const json_t *specials,
                        unflip_error *err) {
    const char *name = uf_json_text(item, "id", "");
    const json_t *ids = json_object_get(json_object_get(specials, name), "ids");
    if (!json_is_array(ids))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the special token '%s' has no ids", name);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id;
        if (!read_id(json_array_get(ids, i), &id, err) || !add_item(template, id, item, err))
            return false;
    }
    return true;
}

static bool read_template(uf_template *template, const json_t *description, bool pair, unflip_error *err) {
    const json_t *items = json_object_get(description, pair ? "pair" : "single");
    const json_t *specials = json_object_get(description, "special_tokens");
    size_t texts = 0;
    bool ordered = true;
    *template = (uf_template){0};
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i), *text = json_object_get(item, "Sequence");
        if (!(text ? add_item(template, texts ? UF_SECOND_TEXT : UF_FIRST_TEXT, text, err)
                   : add_special(template, json_object_get(item, "SpecialToken"), specials, err)))
            return false;
        if (text && strcmp(uf_json_text(text, "id", ""), texts++ ? "B" : "A") != 0)
            ordered = false;
    }
    return (ordered && texts == 1U + pair) ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "a template does not hold each text once and in order");
}

static bool read_processor(uf_template *templates, const json_t *description, bool *seen, unflip_error *err) {
    const char *type = uf_json_text(description, "type", "");
    if (!strcmp(type, "ByteLevel")) /* changes only offsets */
        return true;
    if (!strcmp(type, "Sequence")) {
        const json_t *list = json_object_get(description, "processors");
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!read_processor(templates, json_array_get(list, i), seen, err))
                return false;
        return json_is_array(list) || uf_fail(err, UNFLIP_ERROR_FORMAT, "'processors' is not a list");
    }
    if (*seen)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "'%s' after another template is not supported", type);
    *seen = true;
    if (!strcmp(type, "TemplateProcessing"))
        return read_template(&templates[0], description, false, err) &&
               read_template(&templates[1], description, true, err);
    bool bert = !strcmp(type, "BertProcessing");
    if (!bert && strcmp(type, "RobertaProcessing") != 0)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "type '%s' is not supported", type);
    int32_t open, close;
    if (!read_id(json_array_get(json_object_get(description, "cls"), 1), &open, err) ||
        !read_id(json_array_get(json_object_get(description, "sep"), 1), &close, err))
        return false;
    uf_templates_lay_out(
        templates, bert ? (uf_template_layout){UF_BERT_LAYOUT} : (uf_template_layout){UF_ROBERTA_LAYOUT},
        open, close);
    return true;
}

bool uf_templates_read(uf_template *templates, const json_t *description, unflip_error *err) {
    bool seen = false;
    uf_templates_lay_out(templates, (uf_template_layout){"A", "A|B"}, UF_NO_ID, UF_NO_ID);
    return !description || json_is_null(description) || read_processor(templates, description, &seen, err);
}
