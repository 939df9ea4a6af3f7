#include "pack/stream.h"

#include <string.h>

/* NULL if there are not so many. */
static const uint8_t *take(uf_stream *s, size_t size) {
    if (size > (size_t)(s->end - s->at))
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "its description ends too early");
    if (s->failed)
        return NULL;
    s->at += size;
    return s->at - size;
}

void uf_stream_bytes(uf_stream *s, void *bytes, size_t size) {
    if (!size)
        return;
    const uint8_t *stored = s->reads ? take(s, size) : NULL;
    if (stored)
        memcpy(bytes, stored, size);
    else if (s->reads)
        memset(bytes, 0, size);
    else if (!s->failed)
        uf_stream_step(s, uf_append(&s->written, bytes, size, s->err));
}

/* "a->pooling_count" is shown as "pooling_count". */
static const char *last_member(const char *field) {
    const char *member = field;
    for (; *field; field++)
        member = strchr(".>&", *field) ? field + 1 : member;
    return member;
}

int64_t uf_stream_whole(uf_stream *s, int64_t value, size_t bytes, int64_t least, int64_t most,
                        const char *field) {
    int64_t stored = s->reads ? 0 : value;
    uf_stream_bytes(s, &stored, bytes);
    if (s->reads)
        value = bytes == sizeof(int32_t) ? (int32_t)stored : stored;
    if (value < least || value > most)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "\"%s\" is %lld, and must be from %lld to %lld",
                         last_member(field), (long long)value, (long long)least, (long long)most);
    return s->failed ? least : value;
}

size_t uf_stream_count(uf_stream *s, size_t count, size_t most, size_t item_bytes, const char *field) {
    const size_t room = s->reads ? (size_t)(s->end - s->at) / item_bytes : SIZE_MAX;
    return (size_t)uf_stream_whole(s, (int64_t)count, sizeof(int32_t), 0,
                                   (int64_t)UF_MIN(UF_MIN(most, room), INT32_MAX), field);
}

uf_blob uf_stream_span(uf_stream *s, uf_blob blob) {
    if (s->reads)
        blob.start = take(s, blob.size);
    else
        uf_stream_bytes(s, (void *)blob.start, blob.size);
    return s->failed ? (uf_blob){"", 0} : blob;
}

uf_blob uf_stream_blob(uf_stream *s, uf_blob blob) {
    return uf_stream_span(s, (uf_blob){blob.start, uf_stream_count(s, blob.size, SIZE_MAX, 1, "length")});
}

static uf_blob stream_string(uf_stream *s, const char *text) {
    const uf_blob string = uf_stream_blob(s, (uf_blob){text, s->reads ? 0 : strlen(text)});
    if (memchr(string.start, 0, string.size))
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a string holds a zero byte");
    return string;
}

const char *uf_stream_text(uf_stream *s, const char *text) {
    const uf_blob string = stream_string(s, text);
    if (s->reads && !s->failed)
        uf_stream_step(s, (text = uf_arena_text(s->texts, string.start, string.size, s->err)) != NULL);
    return s->failed ? "" : text;
}

static void refuse_controls(uf_stream *s, uf_blob string) {
    for (size_t i = 0; i < string.size; i++)
        if (((const uint8_t *)string.start)[i] < ' ')
            uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a name holds a control character");
}

const char *uf_stream_word(uf_stream *s, const char *word) {
    word = uf_stream_text(s, word);
    refuse_controls(s, (uf_blob){word, strlen(word)});
    return word;
}

void uf_stream_name(uf_stream *s, char *name, size_t capacity) {
    const uf_blob string = stream_string(s, name);
    refuse_controls(s, string);
    if (string.size >= capacity)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a name has more than %zu bytes", capacity - 1);
    if (s->reads)
        memcpy(memset(name, 0, capacity), string.start, s->failed ? 0 : string.size);
}

int uf_stream_choice(uf_stream *s, int value, const char *const *names, size_t count, const char *field) {
    const bool named = !s->reads && (size_t)value < count && names[value];
    const uf_blob name = stream_string(s, named ? names[value] : "");
    for (size_t i = 0; !s->failed && i < count; i++)
        if (names[i] && strlen(names[i]) == name.size && !memcmp(names[i], name.start, name.size))
            return (int)i;
    uf_stream_refuse(s, UNFLIP_ERROR_UNSUPPORTED, "this unflip knows no \"%s\" called \"%.*s\"",
                     last_member(field), (int)UF_MIN(name.size, 64), (const char *)name.start);
    return 0;
}
