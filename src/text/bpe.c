/* Byte-pair encoding: merge the neighbours of the lowest rank, leftmost first, until none can be merged. */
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

bool uf_bpe_encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch) {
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
