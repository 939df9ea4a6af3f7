/* Reading added tokens. */
#include "text/files/reading.h"

uf_span uf_added_text(const json_t *description) {
    return uf_span_from(json_is_object(description) ? json_object_get(description, "content") : description);
}

/* Like the reference, this ignores the id that a file gives: a token outside the vocabulary takes the next.
 */
static bool append(uf_tokenizer *tokenizer, uf_span text, unflip_error *err) {
    const uf_vocabulary *vocabulary = &tokenizer->model.vocabulary;
    uf_added *added = &tokenizer->added;
    const int32_t id = uf_trie_find(&vocabulary->ids, text);
    added->next_id = UF_MAX(added->next_id, vocabulary->size);
    return uf_added_append(
        added, (uf_added_token){.given = text, .id = id == UF_NO_ID ? (int32_t)added->next_id : id}, err);
}

bool uf_added_insert(uf_tokenizer *tokenizer, const json_t *description, uf_added_source mention,
                     unflip_error *err) {
    uf_added *added = &tokenizer->added;
    uf_span text = uf_added_text(description);
    if (!text.at)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "an added token has no text");
    if (!text.size)
        return true;
    if (!uf_added_by_text(added, text) && !append(tokenizer, text, err))
        return false;
    uf_added_token *token = &added->tokens.items[uf_trie_find(&added->by_text, text)];
    bool describes = mention == UF_LISTED && json_is_object(description);
    token->special = token->special || mention == UF_ROLE;
    if (token->described && !describes)
        return true;
    token->described = describes || mention != UF_LISTED;
    token->special = token->special || mention != UF_LISTED || uf_flag(description, "special", false);
    token->normalized = uf_flag(description, "normalized", !token->special);
    token->lstrip = uf_flag(description, "lstrip", false);
    token->rstrip = uf_flag(description, "rstrip", false);
    token->single_word = uf_flag(description, "single_word", false);
    return true;
}
