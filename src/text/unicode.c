#include "text/unicode.h"

enum { LONGEST_DECOMPOSITION = 18, COMBINING_CLASSES = 256 };

int32_t uf_previous_char(uf_span text, size_t *at) {
    do
        --*at;
    while (uf_is_continuation(text.at[*at]));
    size_t start = *at;
    return uf_next_char(text, &start);
}

bool uf_is_word_char(int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    bool enclosed_letter = (c >= 0x24B6 && c <= 0x24E9) || (c >= 0x1F130 && c <= 0x1F149) ||
                           (c >= 0x1F150 && c <= 0x1F169) || (c >= 0x1F170 && c <= 0x1F189);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || c == 0x200C || c == 0x200D || enclosed_letter;
}

uf_span uf_trim_start(uf_span text) {
    size_t start = 0;
    for (size_t at = 0; at < text.size && uf_is_space(uf_next_char(text, &at));)
        start = at;
    return uf_subspan(text, start, text.size);
}

uf_span uf_trim_end(uf_span text) {
    for (size_t at = text.size; at && uf_is_space(uf_previous_char(text, &at));)
        text.size = at;
    return text;
}

size_t uf_valid_prefix(uf_span text) {
    size_t at = 0;
    while (at < text.size) {
        int32_t c;
        utf8proc_ssize_t size = 1;
        if (!uf_is_ascii(text.at[at]))
            size = utf8proc_iterate((const uint8_t *)text.at + at, (utf8proc_ssize_t)(text.size - at), &c);
        if (size < 0)
            break;
        at += (size_t)size;
    }
    return at;
}

bool uf_put_char(uf_bytes *bytes, int32_t c, unflip_error *err) {
    uint8_t encoded[4];
    return uf_append(bytes, encoded, (size_t)utf8proc_encode_char(c, encoded), err);
}

bool uf_put_lowercase(uf_bytes *bytes, int32_t c, unflip_error *err) {
    if (c == 0x130) /* the one capital whose lowercase is two characters */
        return uf_put_char(bytes, 'i', err) && uf_put_char(bytes, 0x307, err);
    return uf_put_char(bytes, utf8proc_tolower(c), err);
}

bool uf_put_replacing(uf_bytes *bytes, uf_span text, uf_span from, uf_span to, unflip_error *err) {
    for (const char *found; (found = memmem(text.at, text.size, from.at, from.size));) {
        size_t start = (size_t)(found - text.at);
        if (!uf_put(bytes, uf_subspan(text, 0, start), err) || !uf_put(bytes, to, err))
            return false;
        text = uf_subspan(text, start + from.size, text.size);
    }
    return uf_put(bytes, text, err);
}

bool uf_decompose(uf_int_list *points, int32_t c, utf8proc_option_t form, unflip_error *err) {
    if (!UF_RESERVE(points, points->count + LONGEST_DECOMPOSITION, err))
        return false;
    points->count +=
        (size_t)utf8proc_decompose_char(c, points->items + points->count, LONGEST_DECOMPOSITION, form, NULL);
    return true;
}

static int combining_class(int32_t c) {
    return c < 0x300 ? 0 : utf8proc_get_property(c)->combining_class;
}

/* A counting sort, whose scratch space is the capacity past the array's end. */
static bool sort_marks(uf_int_list *points, size_t start, size_t count, unflip_error *err) {
    if (!UF_RESERVE(points, points->count + count, err))
        return false;
    int32_t *marks = points->items + start, *sorted = points->items + points->count;
    size_t place[COMBINING_CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        place[combining_class(marks[i]) + 1]++;
    for (size_t i = 1; i < COMBINING_CLASSES; i++)
        place[i] += place[i - 1];
    for (size_t i = 0; i < count; i++)
        sorted[place[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, sorted, count * sizeof *marks);
    return true;
}

bool uf_order_marks(uf_int_list *points, unflip_error *err) {
    for (size_t start = 0, end = 0; start < points->count; start = ++end) {
        bool ordered = true;
        for (int last = 0, next; end < points->count && (next = combining_class(points->items[end])); end++) {
            ordered = ordered && last <= next;
            last = next;
        }
        if (!ordered && !sort_marks(points, start, end - start, err))
            return false;
    }
    return true;
}

/* utf8proc 2.8 loses U+11A7 after a Hangul syllable. It composes with nothing, so we start afresh there. */
void uf_compose(uf_int_list *points) {
    size_t count = 0;
    for (size_t start = 0, end = 1; start < points->count; start = end++) {
        while (end < points->count && points->items[end] != 0x11A7)
            end++;
        memmove(points->items + count, points->items + start, (end - start) * sizeof *points->items);
        count += (size_t)utf8proc_normalize_utf32(points->items + count, (utf8proc_ssize_t)(end - start),
                                                  UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    }
    points->count = count;
}

/* Bytes 00 to 20, 7F to A0 and AD take the characters from U+0100 on; the rest stand for themselves. */
int32_t uf_char_for_byte(uint8_t byte) {
    if (byte <= 0x20)
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121 + (byte - 0x7F);
    return byte == 0xAD ? 0x143 : byte;
}

int uf_byte_for_char(int32_t c) {
    int32_t byte = c < 0x100 ? c : c <= 0x120 ? c - 0x100 : c < 0x143 ? c - 0x121 + 0x7F : 0xAD;
    return uf_char_for_byte((uint8_t)byte) == c ? byte : -1;
}
