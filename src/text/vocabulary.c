#include "text/vocabulary.h"

enum { MAX_LINKS = 1 << 24 };

bool uf_links_reserve(uf_links *links, size_t count, unflip_error *err) {
    if (count <= links->capacity / 2)
        return true;
    if (count > MAX_LINKS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "more than %d merges or token prefixes", MAX_LINKS);
    uf_links larger = {.count = links->count, .capacity = 256};
    while (larger.capacity / 2 < count)
        larger.capacity *= 2;
    larger.slots = uf_alloc_aligned(larger.capacity, sizeof(uf_link), err);
    if (!larger.slots)
        return false;
    memset(larger.slots, 0, larger.capacity * sizeof(uf_link));
    for (size_t i = 0; i < links->capacity; i++) {
        const uf_link *link = &links->slots[i];
        if (link->number)
            *uf_link_slot(&larger, link->from, link->by) = *link;
    }
    free(links->slots);
    *links = larger;
    return true;
}

uf_link *uf_link_insert(uf_links *links, uint32_t from, uint32_t by, unflip_error *err) {
    if (!uf_links_reserve(links, links->count + 1, err))
        return NULL;
    uf_link *slot = uf_link_slot(links, from, by);
    if (!slot->number)
        *slot = (uf_link){.from = from, .by = by, .number = ++links->count, .id = UF_NO_ID};
    return slot;
}

bool uf_trie_insert(uf_trie *trie, uf_span text, int32_t id, unflip_error *err) {
    if (text.size > UF_MAX_TOKEN_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "token %d has over %d bytes", id, UF_MAX_TOKEN_BYTES);
    uf_link *link = NULL;
    for (size_t i = 0; i < text.size; i++)
        if (!(link = uf_link_insert(trie, link ? link->number : 0, (uint8_t)text.at[i], err)))
            return false;
    if (link)
        link->id = id;
    return true;
}

const uf_link *uf_trie_walk(const uf_trie *trie, uint32_t node, uf_span text) {
    const uf_link *link = NULL;
    for (size_t i = 0; i < text.size && (link = uf_link_find(trie, node, (uint8_t)text.at[i])); i++)
        node = link->number;
    return link;
}

int32_t uf_trie_find(const uf_trie *trie, uf_span text) {
    const uf_link *link = uf_trie_walk(trie, 0, text);
    return link ? link->id : UF_NO_ID;
}

/* Real vocabularies have two or three distinct prefixes a token. */
bool uf_vocabulary_expect(uf_vocabulary *vocabulary, size_t tokens, unflip_error *err) {
    return uf_links_reserve(&vocabulary->ids, tokens * 9 / 4, err);
}

bool uf_vocabulary_add(uf_vocabulary *vocabulary, uf_span text, size_t id, unflip_error *err) {
    if (id > UF_MAX_ID)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "more than %d tokens", UF_MAX_ID + 1);
    if (!UF_RESERVE(&vocabulary->texts, id + 1, err))
        return false;
    while (vocabulary->texts.count <= id)
        vocabulary->texts.items[vocabulary->texts.count++] = (uf_span){0};
    const char *copy = uf_arena_text(&vocabulary->arena, text.at, text.size, err);
    vocabulary->texts.items[id] = (uf_span){copy, text.size};
    vocabulary->size++;
    return copy && uf_trie_insert(&vocabulary->ids, text, (int32_t)id, err);
}

bool uf_vocabulary_need(const uf_vocabulary *vocabulary, uf_span text, int32_t *id, unflip_error *err) {
    *id = uf_trie_find(&vocabulary->ids, text);
    return *id != UF_NO_ID || uf_fail(err, UNFLIP_ERROR_FORMAT, "the token '%.*s' is not in the vocabulary",
                                      (int)text.size, text.at ? text.at : "");
}

void uf_vocabulary_free(uf_vocabulary *vocabulary) {
    free(vocabulary->ids.slots);
    free(vocabulary->texts.items);
    uf_arena_free(&vocabulary->arena);
}
