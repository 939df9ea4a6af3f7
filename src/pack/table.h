/* Large tables of 32-bit words, such as the rows that a resizing reads. They are as long as a feature map,
 * but so regular that their repeats take next to no room.
 *
 * Each word is first replaced by its difference from the one `stride` before it, unless that is 0. The result
 * is a list of runs: a number of words, those words, and then the length and the distance of a repeat. */
#ifndef UF_PACK_TABLE_H
#define UF_PACK_TABLE_H

#include "pack/stream.h"

enum { UF_MAX_TABLE_WORDS = 1 << 28 };

typedef struct {
    size_t count;
    uf_blob runs; /* of a table that is read */
    size_t stride;
} uf_stored_table;

/* Writes the `count` words; or reads and checks a table, and leaves it to the next function to expand it. */
uf_stored_table uf_stream_table(uf_stream *s, const void *words, size_t count, size_t stride);
void uf_expand_table(const uf_stored_table *table, void *words);

#endif
