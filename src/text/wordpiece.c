/* WordPiece: greedy longest match. If any part fails, the whole word is unknown. */
#include "formats/json.h"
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

bool uf_wordpiece_read(uf_subword_model *model, const json_t *description, unflip_error *err) {
    int64_t longest;
    if (!uf_json_whole(json_object_get(description, "max_input_chars_per_word"), 0, INT64_MAX, &longest))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'max_input_chars_per_word' is not a whole number");
    uf_span prefix = uf_span_of(uf_json_text(description, "continuing_subword_prefix", "##"));
    const uf_link *link = uf_trie_walk(&model->vocabulary.ids, 0, prefix);
    model->wordpiece.continuation = link ? link->number : prefix.size ? NO_NODE : 0;
    model->wordpiece.longest_word = (size_t)longest;
    model->encode = encode;
    uf_span unknown = uf_span_from(json_object_get(description, "unk_token"));
    return uf_vocabulary_need(&model->vocabulary, unknown, &model->unknown, err);
}
