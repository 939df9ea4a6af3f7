/* Byte-pair encoding: merge the neighbours of the lowest rank, leftmost first, until none can be merged. */
#include "formats/json.h"
#include "text/pipeline.h"

static const uint32_t END = UINT32_MAX;

typedef struct uf_bpe_symbol symbol;

/* The heap holds rank << 32 | position, least first. */
static void heap_push(uf_token_scratch *scratch, uint64_t key) {
    uint64_t *heap = scratch->heap.items;
    size_t at = scratch->heap.count++;
    for (; at && heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
}

static uint64_t heap_pop(uf_token_scratch *scratch) {
    uint64_t *heap = scratch->heap.items;
    size_t count = --scratch->heap.count, at = 0;
    uint64_t least = heap[0], key = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (key <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = key;
    return least;
}

static void consider(const uf_subword_model *model, uint32_t position, uf_token_scratch *scratch) {
    symbol *symbols = scratch->symbols.items, *left = &symbols[position];
    const uf_link *merge = left->next == END ? NULL
                                             : uf_link_find(&model->bpe.merges, (uint32_t)left->id,
                                                            (uint32_t)symbols[left->next].id);
    left->rank = merge ? merge->number : 0;
    if (merge) {
        left->merged = merge->id;
        heap_push(scratch, (uint64_t)merge->number << 32 | position);
    }
}

static void merge_all(const uf_subword_model *model, uf_token_scratch *scratch) {
    symbol *symbols = scratch->symbols.items;
    for (uint32_t i = 0; i < scratch->symbols.count; i++)
        consider(model, i, scratch);
    while (scratch->heap.count) {
        uint64_t key = heap_pop(scratch);
        uint32_t position = (uint32_t)key;
        symbol *left = &symbols[position];
        if (left->rank != key >> 32) /* an earlier merge took one of the two */
            continue;
        symbols[left->next].rank = 0;
        left->id = left->merged;
        left->next = symbols[left->next].next;
        if (left->next != END)
            symbols[left->next].previous = position;
        if (left->previous != END)
            consider(model, left->previous, scratch);
        consider(model, position, scratch);
    }
}

static void add_symbol(uf_token_scratch *scratch, int32_t id) {
    uint32_t position = (uint32_t)scratch->symbols.count++;
    scratch->symbols.items[position] =
        (symbol){.id = id, .previous = position ? position - 1 : END, .next = position + 1};
}

/* As in the reference, an unknown token waits for the next known character, even past spelled ones. */
static void add_characters(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch) {
    bool waiting = false;
    for (size_t at = 0; at < word.size; at += uf_char_size(word.at[at])) {
        uf_span character = uf_subspan(word, at, at + uf_char_size(word.at[at]));
        int32_t id = uf_trie_find(&model->vocabulary.ids, character);
        if (id == UF_NO_ID && uf_can_spell(model, character)) {
            for (size_t i = 0; i < character.size; i++)
                add_symbol(scratch, model->byte_ids[(uint8_t)character.at[i]]);
            continue;
        }
        if (waiting && (id != UF_NO_ID || !model->bpe.fuse_unknown))
            add_symbol(scratch, model->unknown);
        if (id != UF_NO_ID)
            add_symbol(scratch, id);
        waiting = id == UF_NO_ID && model->unknown != UF_NO_ID;
    }
    if (waiting)
        add_symbol(scratch, model->unknown);
}

static bool encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch) {
    int32_t whole = model->bpe.ignore_merges ? uf_trie_find(&model->vocabulary.ids, word) : UF_NO_ID;
    if (whole != UF_NO_ID)
        return uf_emit(scratch, whole);
    if (word.size >= END)
        return uf_fail(scratch->err, UNFLIP_ERROR_LIMIT, "a word has over 4 GiB");
    /* Each merge takes one key from the heap and adds at most two. */
    if (!UF_RESERVE(&scratch->symbols, word.size, scratch->err) ||
        !UF_RESERVE(&scratch->heap, 2 * word.size, scratch->err))
        return false;
    scratch->symbols.count = 0;
    add_characters(model, word, scratch);
    if (!scratch->symbols.count)
        return true;
    scratch->symbols.items[scratch->symbols.count - 1].next = END;
    merge_all(model, scratch);
    for (uint32_t i = 0; i != END; i = scratch->symbols.items[i].next)
        if (!uf_emit(scratch, scratch->symbols.items[i].id))
            return false;
    return true;
}

/* A merge is "left right" or [left, right]. */
static bool read_halves(const json_t *merge, uf_span halves[2]) {
    uf_span text = uf_span_from(merge);
    const char *space = text.at ? memchr(text.at, ' ', text.size) : NULL;
    halves[0] =
        space ? uf_subspan(text, 0, (size_t)(space - text.at)) : uf_span_from(json_array_get(merge, 0));
    halves[1] =
        space ? uf_subspan(text, halves[0].size + 1, text.size) : uf_span_from(json_array_get(merge, 1));
    return halves[0].size && halves[1].size;
}

static bool add_merge(uf_subword_model *model, const json_t *merge, uint32_t rank, unflip_error *err) {
    const uf_trie *trie = &model->vocabulary.ids;
    uf_span halves[2];
    if (!read_halves(merge, halves))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not two tokens");
    const uf_link *left = uf_trie_walk(trie, 0, halves[0]);
    const uf_link *both = left ? uf_trie_walk(trie, left->number, halves[1]) : NULL;
    int32_t right = uf_trie_find(trie, halves[1]);
    if (!both || both->id == UF_NO_ID || left->id == UF_NO_ID || right == UF_NO_ID)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "a half or the result is not in the vocabulary");
    uf_link *link = uf_link_insert(&model->bpe.merges, (uint32_t)left->id, (uint32_t)right, err);
    if (!link)
        return false;
    link->number = rank; /* a repeated merge has its last rank */
    link->id = both->id;
    return true;
}

static bool read_options(uf_subword_model *model, const json_t *description, unflip_error *err) {
    static const char *const unsupported[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < UF_COUNT(unsupported); i++) {
        const json_t *value = json_object_get(description, unsupported[i]);
        if (json_number_value(value) != 0 || json_string_length(value))
            return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "BPE's '%s' is not supported", unsupported[i]);
    }
    model->bpe.fuse_unknown = uf_flag(description, "fuse_unk", false);
    model->bpe.ignore_merges = uf_flag(description, "ignore_merges", false);
    uf_span unknown = uf_span_from(json_object_get(description, "unk_token"));
    return !unknown.at || uf_vocabulary_need(&model->vocabulary, unknown, &model->unknown, err);
}

bool uf_bpe_read(uf_subword_model *model, const json_t *description, unflip_error *err) {
    const json_t *merges = json_object_get(description, "merges");
    if (!json_is_array(merges))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'merges' is not a list");
    if (!read_options(model, description, err) ||
        !uf_links_reserve(&model->bpe.merges, json_array_size(merges), err))
        return false;
    for (size_t i = 0; i < json_array_size(merges); i++)
        if (!add_merge(model, json_array_get(merges, i), (uint32_t)i + 1, err))
            return uf_fail_at(err, "merge %zu", i);
    model->encode = encode;
    return true;
}
