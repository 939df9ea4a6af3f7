#include "pack/table.h"

#include <string.h>

enum { SHORTEST_REPEAT = 4, HASH_BITS = 12 };

typedef struct {
    const uint32_t *words;
    size_t count, stride;
} differences;

static uint32_t difference_at(const differences *d, size_t i) {
    return d->words[i] - (d->stride && i >= d->stride ? d->words[i - d->stride] : 0);
}

static size_t hash_at(const differences *d, size_t first) {
    uint32_t hash = 0;
    for (size_t i = first; i < UF_MIN(d->count, first + SHORTEST_REPEAT); i++)
        hash = (hash + difference_at(d, i)) * 0x9E3779B1U;
    return hash >> (32 - HASH_BITS);
}

static size_t repeat_length(const differences *d, size_t earlier, size_t first) {
    size_t length = 0;
    while (earlier < first && first + length < d->count &&
           difference_at(d, earlier + length) == difference_at(d, first + length))
        length++;
    return length;
}

static void put_word(uf_stream *s, size_t word) {
    uf_stream_bytes(s, &(uint32_t){(uint32_t)word}, sizeof(uint32_t));
}

/* Only the places where no repeat was under way are remembered. A pattern breaks at the same place in each
 * line of a map, so the second break finds the first, and that repeat covers all the other lines. */
static void write_runs(uf_stream *s, const differences *d) {
    uint32_t seen[1 << HASH_BITS] = {0};
    for (size_t start = 0, at = 0; start < d->count; start = at) {
        size_t length = 0, earlier = 0;
        for (; at < d->count; at++) {
            uint32_t *last = &seen[hash_at(d, at)];
            earlier = *last, *last = (uint32_t)at;
            if ((length = repeat_length(d, earlier, at)) >= SHORTEST_REPEAT)
                break;
            length = 0;
        }
        put_word(s, at - start);
        for (size_t i = start; i < at; i++)
            put_word(s, difference_at(d, i));
        put_word(s, length);
        put_word(s, length ? at - earlier : 0);
        at += length;
    }
}

/* Counts the words, and writes them unless `words` is NULL. SIZE_MAX if the runs are malformed. */
static size_t follow_runs(uf_blob runs, uint32_t *words) {
    uf_stream s = {.reads = true, .at = runs.start, .end = (const uint8_t *)runs.start + runs.size};
    size_t count = 0;
    while (s.at < s.end && !s.failed) {
        const size_t listed = uf_stream_count(&s, 0, UF_MAX_TABLE_WORDS - count, sizeof *words, "words");
        const uf_blob given = uf_stream_span(&s, (uf_blob){.size = listed * sizeof *words});
        if (words)
            memcpy(words + count, given.start, given.size);
        count += listed;
        size_t length = 0, distance = 0;
        UF_INT32(&s, length, 0, UF_MAX_TABLE_WORDS - count);
        UF_INT32(&s, distance, length > 0, count);
        for (size_t i = count; words && i < count + length; i++)
            words[i] = words[i - distance];
        count += length;
    }
    return s.failed ? SIZE_MAX : count;
}

uf_stored_table uf_stream_table(uf_stream *s, const void *words, size_t count, size_t stride) {
    uf_stream runs = {.err = s->err};
    UF_INT32(s, count, 0, UF_MAX_TABLE_WORDS);
    UF_INT32(s, stride, 0, INT32_MAX);
    if (!s->reads && !s->failed)
        write_runs(&runs, &(differences){words, count, stride});
    uf_stream_step(s, !runs.failed);
    const uf_blob stored = uf_stream_blob(s, (uf_blob){runs.written.items, runs.written.count});
    free(runs.written.items);
    if (s->reads && follow_runs(stored, NULL) != count)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "a table's runs do not make its %zu words", count);
    return s->failed || !s->reads ? (uf_stored_table){.count = s->failed ? 0 : count}
                                  : (uf_stored_table){count, stored, stride};
}

void uf_expand_table(const uf_stored_table *table, void *words) {
    uint32_t *sums = words;
    follow_runs(table->runs, sums);
    for (size_t i = table->stride; table->stride && i < table->count; i++)
        sums[i] += sums[i - table->stride];
}
