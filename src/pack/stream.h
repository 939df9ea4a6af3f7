/* The fields of a pack's description, one after another. A stream either writes them or reads them, so one
 * function lists a structure's fields, with their limits, for both.
 *
 * The stream keeps its first error. After that it reads each field as the least that it may be. */
#ifndef UF_PACK_STREAM_H
#define UF_PACK_STREAM_H

#include "base/memory.h"

typedef struct {
    bool reads, failed;
    uf_bytes written;
    const uint8_t *at, *end; /* what is left to read */
    uf_arena *texts;         /* keeps the strings that are read */
    unflip_error *err;
} uf_stream;

typedef struct {
    const void *start;
    size_t size;
} uf_blob;

#define uf_stream_refuse(s, ...)                                                                             \
    ((s)->failed ? (void)0 : ((s)->failed = true, uf_set_error((s)->err, __VA_ARGS__)))

/* For a step that has set the error if it failed. Returns whether the stream is still good. */
static inline bool uf_stream_step(uf_stream *s, bool succeeded) {
    s->failed |= !succeeded;
    return !s->failed;
}

/* Each of these writes the value and returns it, or returns what it reads. */
int64_t uf_stream_whole(uf_stream *s, int64_t value, size_t bytes, int64_t least, int64_t most,
                        const char *field);
/* By its name. `names` has `count` of them. */
int uf_stream_choice(uf_stream *s, int value, const char *const *names, size_t count, const char *field);
uf_blob uf_stream_blob(uf_stream *s, uf_blob blob); /* what is read stays where it lies */
uf_blob uf_stream_span(uf_stream *s, uf_blob blob); /* the same, where its size is known */
const char *uf_stream_text(uf_stream *s, const char *text);
/* The number of items that follow, each of at least `item_bytes`. */
size_t uf_stream_count(uf_stream *s, size_t count, size_t most, size_t item_bytes, const char *field);

void uf_stream_bytes(uf_stream *s, void *bytes, size_t size);
/* These two are shown to users as they are, and so may hold no control characters. */
const char *uf_stream_word(uf_stream *s, const char *word);
void uf_stream_name(uf_stream *s, char *name, size_t capacity);

/* A field is assigned only by a stream that reads, since threads may share what another writes out. */
#define UF_STREAM(s, field, call) ((s)->reads ? (void)((field) = (__typeof__(field))(call)) : (void)(call))

#define UF_INT32(s, field, least, most)                                                                      \
    UF_STREAM(s, field, uf_stream_whole(s, (int64_t)(field), 4, least, (int64_t)(most), #field))
#define UF_INT64(s, field) UF_STREAM(s, field, uf_stream_whole(s, (int64_t)(field), 8, 0, INT64_MAX, #field))
#define UF_BOOL(s, field) UF_STREAM(s, field, uf_stream_whole(s, field, 1, 0, 1, #field))
#define UF_BITS(s, field) uf_stream_bytes(s, &(field), sizeof(field)) /* floats, and hashes */
#define UF_CHOICE(s, field, names)                                                                           \
    UF_STREAM(s, field, uf_stream_choice(s, (int)(field), names, UF_COUNT(names), #field))
#define UF_TEXT(s, field) UF_STREAM(s, field, uf_stream_text(s, field))
#define UF_WORD(s, field) UF_STREAM(s, field, uf_stream_word(s, field))
#define UF_NAME(s, field) uf_stream_name(s, field, sizeof(field))

/* The count of a UF_ARRAY. Reading makes room for its items, as zeros, and gives even an empty one a pointer.
 */
#define UF_LIST(s, array, most)                                                                              \
    do {                                                                                                     \
        const size_t listed = uf_stream_count(s, (array)->count, most, 1, #array);                           \
        if ((s)->reads)                                                                                      \
            uf_stream_step(s,                                                                                \
                           UF_RESERVE(array, listed + 1, (s)->err) && UF_EXTEND(array, listed, (s)->err));   \
    } while (0)

#endif
