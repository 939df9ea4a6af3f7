/* WordPiece: greedy longest match. If any part fails, the whole word is unknown. */
#include "text/pipeline.h"

static const uint32_t NO_NODE = UINT32_MAX;

static bool is_too_long(const uf_subword_model *model, uf_span word) {
    size_t longest = model->wordpiece.longest_word, characters = 0;
    for (size_t i = 0; word.size > longest && i < word.size && characters <= longest; i++)
        characters += !uf_is_continuation(word.at[i]);
    return characters > longest;
}

static bool encode(const uf_subword_model *model, uf_span word, uf_token_scratch *scratch) {
    if (is_too_long(model, word))
        return uf_emit(scratch, model->unknown);
    size_t count = scratch->ids.count;
    for (uint32_t node = 0; word.size; node = model->wordpiece.continuation) {
        int32_t id = UF_NO_ID;
        size_t size = uf_trie_longest(&model->vocabulary.ids, node, word, &id);
        if (!size) {
            scratch->ids.count = count;
            return uf_emit(scratch, model->unknown);
        }
        if (!uf_emit(scratch, id))
            return false;
        word = uf_subspan(word, size, word.size);
    }
    return true;
}

bool uf_wordpiece_prepare(uf_subword_model *model, uf_span prefix, size_t longest_word, unflip_error *err) {
    const uf_link *link = uf_trie_walk(&model->vocabulary.ids, 0, prefix);
    model->wordpiece.continuation = link ? link->number : prefix.size ? NO_NODE : 0;
    model->wordpiece.longest_word = longest_word;
    model->encode = encode;
    return uf_put(&model->wordpiece.prefix, prefix, err);
}
