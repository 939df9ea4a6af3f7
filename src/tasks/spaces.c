#include "tasks/spaces.h"

#include <string.h>
#include <utf8proc.h>

size_t uf_next_character(const char *text, bool *is_space) {
    utf8proc_int32_t code;
    utf8proc_ssize_t size =
        utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), &code);
    const utf8proc_property_t *property = utf8proc_get_property(size > 0 ? code : '?');
    *is_space =
        property->category == UTF8PROC_CATEGORY_ZS || property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
        property->bidi_class == UTF8PROC_BIDI_CLASS_B || property->bidi_class == UTF8PROC_BIDI_CLASS_S;
    return size > 0 ? (size_t)size : 1;
}

size_t uf_leading_spaces(const char *text) {
    size_t at = 0;
    for (bool is_space = true; is_space && text[at];) {
        size_t size = uf_next_character(text + at, &is_space);
        at += is_space ? size : 0;
    }
    return at;
}

size_t uf_without_trailing_spaces(const char *text) {
    size_t length = 0;
    for (size_t at = 0; text[at];) {
        bool is_space;
        at += uf_next_character(text + at, &is_space);
        length = is_space ? length : at;
    }
    return length;
}
