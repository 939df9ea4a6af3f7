/* Tokens by text and by id. A value of any type here is empty when it is all zeros. */
#ifndef UF_TEXT_VOCABULARY_H
#define UF_TEXT_VOCABULARY_H

#include <stdatomic.h>
#include <string.h>

#include "text/unicode.h"

enum { UF_NO_ID = -1, UF_MAX_ID = (1 << 22) - 1, UF_MAX_TOKEN_BYTES = 4096 };

/* A hash table of numbered links (from, by) -> id: a trie's edges, or BPE's merges. */
typedef struct {
    uint32_t from;
    uint32_t by : 24;
    uint32_t parity : 8; /* once the table is sealed, makes uf_link_parity UF_LINK_PARITY */
    uint32_t number;     /* from 1, in order of insertion; 0 where the slot is free */
    int32_t id;
} uf_link;

typedef struct {
    uf_link *slots;
    uint32_t count, capacity;
    /* The tables are too large to verify for each text, so a sealed one verifies each slot as it is read. A
     * look-up that meets a damaged slot finds nothing, and sets `damaged`. That breaks the CRC over this
     * structure. */
    bool sealed;
    atomic_bool damaged;
} uf_links;

enum { UF_LINK_PARITY = 0xA5 }; /* not 0, so that zeroed memory fails */

/* The XOR of the slot's bytes. */
static inline uint8_t uf_link_parity(const uf_link *slot) {
    uint64_t halves[2];
    memcpy(halves, slot, sizeof halves);
    uint64_t bits = halves[0] ^ halves[1];
    bits ^= bits >> 32;
    bits ^= bits >> 16;
    return (uint8_t)(bits ^ bits >> 8);
}

/* The link's slot, or the free one that it would take; NULL if one on the way is damaged. */
static inline uf_link *uf_link_slot(const uf_links *links, uint32_t from, uint32_t by) {
    for (uint64_t i = ((uint64_t)from << 22 ^ by) * 0x9E3779B97F4A7C15U >> 38;; i++) {
        uf_link *slot = &links->slots[i & (links->capacity - 1)];
        if (links->sealed && uf_link_parity(slot) != UF_LINK_PARITY) {
            ((uf_links *)links)->damaged = true;
            return NULL;
        }
        if (!slot->number || (slot->from == from && slot->by == by))
            return slot;
    }
}

static inline const uf_link *uf_link_find(const uf_links *links, uint32_t from, uint32_t by) {
    const uf_link *slot = links->count ? uf_link_slot(links, from, by) : NULL;
    return slot && slot->number ? slot : NULL;
}

bool uf_links_reserve(uf_links *links, size_t count, unflip_error *err);

/* Finds the link, or makes it with UF_NO_ID. The pointer lasts until the next insertion. */
uf_link *uf_link_insert(uf_links *links, uint32_t from, uint32_t by, unflip_error *err);

/* A trie of bytes. The root is node 0, and any other node has the number of the link that leads to it. */
typedef uf_links uf_trie;

bool uf_trie_insert(uf_trie *trie, uf_span text, int32_t id, unflip_error *err); /* ignores empty text */
const uf_link *uf_trie_walk(const uf_trie *trie, uint32_t node,
                            uf_span text); /* NULL if no token starts so */
int32_t uf_trie_find(const uf_trie *trie, uf_span text);

/* The id and size of the longest token that starts the text; the size is 0 if none does. */
static inline size_t uf_trie_longest(const uf_trie *trie, uint32_t node, uf_span text, int32_t *id) {
    size_t size = 0;
    const uf_link *link;
    for (size_t i = 0; i < text.size && (link = uf_link_find(trie, node, (uint8_t)text.at[i])); i++) {
        node = link->number;
        if (link->id != UF_NO_ID) {
            *id = link->id;
            size = i + 1;
        }
    }
    return size;
}

typedef struct {
    uf_trie ids;
    UF_ARRAY(uf_span) texts; /* by id; `at` is NULL for an id without a token */
    size_t size;             /* tokens added */
    uf_arena arena;
} uf_vocabulary;

bool uf_vocabulary_expect(uf_vocabulary *vocabulary, size_t tokens, unflip_error *err); /* saves rehashing */
bool uf_vocabulary_add(uf_vocabulary *vocabulary, uf_span text, size_t id, unflip_error *err);
void uf_vocabulary_free(uf_vocabulary *vocabulary);

/* As uf_trie_find, but a token that is absent is an error. */
bool uf_vocabulary_need(const uf_vocabulary *vocabulary, uf_span text, int32_t *id, unflip_error *err);

#endif
