/* UTF-8 and the character classes that the tokenizers ask about. Text is valid unless it says otherwise. */
#ifndef UF_TEXT_UNICODE_H
#define UF_TEXT_UNICODE_H

#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

#define UF_SPACE_MARK "\xE2\x96\x81" /* U+2581, SentencePiece's space */

typedef struct {
    const char *at;
    size_t size;
} uf_span;

typedef UF_ARRAY(int32_t) uf_int_list;

static inline uf_span uf_span_of(const char *text) {
    return (uf_span){text, strlen(text)};
}

static inline uf_span uf_span_in(const uf_bytes *bytes) {
    return (uf_span){bytes->count ? bytes->items : "", bytes->count};
}

static inline uf_span uf_subspan(uf_span text, size_t start, size_t end) {
    return (uf_span){text.at + start, end - start};
}

static inline bool uf_starts_with(uf_span text, uf_span prefix) {
    return text.size >= prefix.size && !memcmp(text.at, prefix.at, prefix.size);
}

static inline bool uf_ends_with(uf_span text, uf_span suffix) {
    return text.size >= suffix.size && !memcmp(text.at + text.size - suffix.size, suffix.at, suffix.size);
}

static inline bool uf_put(uf_bytes *bytes, uf_span text, unflip_error *err) {
    return uf_append(bytes, text.at, text.size, err);
}

static inline bool uf_is_ascii(char byte) {
    return (uint8_t)byte < 0x80;
}

static inline bool uf_is_continuation(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

static inline size_t uf_char_size(char lead) {
    return uf_is_ascii(lead) ? 1 : (uint8_t)lead < 0xE0 ? 2 : (uint8_t)lead < 0xF0 ? 3 : 4;
}

/* Reads the character at *at and moves past it. */
static inline int32_t uf_next_char(uf_span text, size_t *at) {
    int32_t c = (uint8_t)text.at[*at];
    size_t size = uf_char_size(text.at[*at]);
    if (size > 1)
        utf8proc_iterate((const uint8_t *)text.at + *at, (utf8proc_ssize_t)size, &c);
    *at += size;
    return c;
}

/* Reads the character before *at and moves to its start. */
int32_t uf_previous_char(uf_span text, size_t *at);

/* Unicode's White_Space. */
static inline bool uf_is_space(int32_t c) {
    if (c < 0x80)
        return c == ' ' || (c >= '\t' && c <= '\r');
    utf8proc_category_t category = utf8proc_category(c);
    return c == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Unicode's punctuation and, as BERT has it, ASCII's symbols. */
static inline bool uf_is_punctuation(int32_t c) {
    if (c < 0x80)
        return c > ' ' && c < 0x7F && (unsigned)((c | 32) - 'a') >= 26 && (unsigned)(c - '0') >= 10;
    utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool uf_is_word_char(int32_t c); /* \w of Unicode's regular expressions */

uf_span uf_trim_start(uf_span text);
uf_span uf_trim_end(uf_span text);

/* How many leading bytes of any text are valid UTF-8. */
size_t uf_valid_prefix(uf_span text);

bool uf_put_char(uf_bytes *bytes, int32_t c, unflip_error *err);
bool uf_put_lowercase(uf_bytes *bytes, int32_t c, unflip_error *err);
bool uf_put_replacing(uf_bytes *bytes, uf_span text, uf_span from, uf_span to, unflip_error *err);

/* Appends a character's decomposition: `form` is UTF8PROC_DECOMPOSE, perhaps with UTF8PROC_COMPAT, or 0. */
bool uf_decompose(uf_int_list *points, int32_t c, utf8proc_option_t form, unflip_error *err);

/* Canonical ordering, in linear time; utf8proc's own is quadratic in a run of marks. */
bool uf_order_marks(uf_int_list *points, unflip_error *err);

void uf_compose(uf_int_list *points);

/* Byte-level vocabularies spell each byte as a printable character. The inverse gives -1 for others. */
int32_t uf_char_for_byte(uint8_t byte);
int uf_byte_for_char(int32_t c);

#endif
