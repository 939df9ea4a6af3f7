/* Inputs and results as bytes, for another process of the same program. A reader trusts nothing that it
 * reads, since the writer may have been damaged. */
#ifndef UF_RUNTIME_ISOLATION_MESSAGES_H
#define UF_RUNTIME_ISOLATION_MESSAGES_H

#include "base/memory.h"

/* Each appends to the message. A text may be NULL. */
bool uf_write_block(uf_bytes *message, const void *bytes, size_t size, unflip_error *err);
bool uf_write_text(uf_bytes *message, const char *text, unflip_error *err);
bool uf_write_input(uf_bytes *message, const unflip_input *input, unflip_error *err);
bool uf_write_result(uf_bytes *message, const unflip_result *result, unflip_error *err);

/* What is read points into the message, which must be aligned as malloc's memory is. */
typedef struct {
    char *next;
    size_t left;
    bool damaged; /* then nothing that was read may be used */
} uf_message_reader;

static inline uf_message_reader uf_read_message(const uf_bytes *message) {
    return (uf_message_reader){.next = message->items, .left = message->count};
}

void *uf_read_block(uf_message_reader *reader, size_t count, size_t size); /* NULL if it is damaged */
char *uf_read_text(uf_message_reader *reader);
unflip_input uf_read_input(uf_message_reader *reader);
unflip_result uf_read_result(uf_message_reader *reader);

/* Copies the result's vector, and points the result and its outputs at the copy. Only for a result that was
 * read from a message. */
void uf_move_vector(unflip_result *result, float *to);

#endif
