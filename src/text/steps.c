/* What steps of several kinds share. */
#include "text/pipeline.h"

enum { MAX_GROWTH = 64, SPARE_BYTES = 1024 };

const uf_step_type *uf_step_type_named(const uf_step_type *types, const char *name) {
    while (types->name && strcmp(types->name, name) != 0)
        types++;
    return types->name ? types : NULL;
}

bool uf_step_prepare(uf_step *step, unflip_error *err) {
    const uf_span content = uf_span_in(&step->content);
    if (content.size > UF_MAX_CONTENT_BYTES || uf_valid_prefix(content) < content.size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "its content is not a text of at most %d bytes",
                       UF_MAX_CONTENT_BYTES);
    return !step->type->prepare || step->type->prepare(step, err);
}

bool uf_needs_pattern(uf_step *step, unflip_error *err) {
    return step->pattern.source.count || uf_fail(err, UNFLIP_ERROR_FORMAT, "it has no pattern");
}

bool uf_needs_character(uf_step *step, unflip_error *err) {
    return (step->content.count && step->content.count == uf_char_size(*step->content.items)) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its content is not one character");
}

bool uf_check_growth(size_t before, size_t after, unflip_error *err) {
    return after <= before * MAX_GROWTH + SPARE_BYTES ||
           uf_fail(err, UNFLIP_ERROR_LIMIT, "the tokenizer makes a text over %d times as long", MAX_GROWTH);
}

void uf_steps_free(uf_steps *steps) {
    for (size_t i = 0; i < steps->count; i++) {
        uf_pattern_free(&steps->items[i].pattern);
        uf_charsmap_free(&steps->items[i].charsmap);
        free(steps->items[i].content.items);
    }
}
