/* Added tokens, which are cut out of the text before the model sees it. */
#include "text/pipeline.h"

const uf_added_token *uf_added_by_text(const uf_added *added, uf_span text) {
    int32_t index = uf_trie_find(&added->by_text, text);
    return index == UF_NO_ID ? NULL : &added->tokens.items[index];
}

const uf_added_token *uf_added_by_id(const uf_added *added, int32_t id) {
    const uf_link *link = uf_link_find(&added->by_id, (uint32_t)id, 0);
    return link ? &added->tokens.items[link->id] : NULL;
}

uf_span uf_added_text(const json_t *description) {
    return uf_span_from(json_is_object(description) ? json_object_get(description, "content") : description);
}

/* Like the reference, this ignores the id that a file gives: a token outside the vocabulary takes the next.
 */
static bool append(uf_tokenizer *tokenizer, uf_span text, unflip_error *err) {
    uf_added *added = &tokenizer->added;
    const uf_vocabulary *vocabulary = &tokenizer->model.vocabulary;
    int32_t id = uf_trie_find(&vocabulary->ids, text), index = (int32_t)added->tokens.count;
    added->next_id = UF_MAX(added->next_id, vocabulary->size);
    if (id == UF_NO_ID)
        id = (int32_t)added->next_id;
    added->next_id = UF_MAX(added->next_id, (size_t)id + 1);
    uf_added_token token = {.text = {uf_arena_text(&added->arena, text.at, text.size, err), text.size},
                            .id = id};
    uf_link *link = token.text.at ? uf_link_insert(&added->by_id, (uint32_t)id, 0, err) : NULL;
    if (link)
        link->id = index;
    return link && UF_PUSH(&added->tokens, token, err) && uf_trie_insert(&added->by_text, text, index, err);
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

static bool seek(uf_tokenizer *tokenizer, size_t index, bool lowercase, uf_span *text,
                 uf_token_scratch *scratch) {
    const uf_added_token *token = &tokenizer->added.tokens.items[index];
    struct uf_added_trie *sought = &tokenizer->added.tries[token->normalized ? 1 + lowercase : 0];
    *text = token->text;
    uf_matcher_allow(&scratch->matcher, text->size);
    if (token->normalized && !uf_normalize(&tokenizer->normalizers, lowercase, text, scratch))
        return false;
    if (text->size)
        sought->starts[(uint8_t)*text->at] = true;
    return uf_trie_insert(&sought->trie, *text, (int32_t)index, scratch->err);
}

bool uf_added_index(uf_tokenizer *tokenizer, uf_token_scratch *scratch) {
    uf_added *added = &tokenizer->added;
    for (size_t i = 0; i < added->tokens.count; i++) {
        uf_added_token *token = &added->tokens.items[i];
        token->normalized = token->normalized && !tokenizer->marian; /* Marian searches the raw text only */
        uf_span text;
        if (!seek(tokenizer, i, true, &text, scratch) || !seek(tokenizer, i, false, &text, scratch))
            return false;
        token->text = (uf_span){uf_arena_text(&added->arena, text.at, text.size, scratch->err), text.size};
        if (!token->text.at)
            return false;
    }
    return true;
}

void uf_added_free(uf_added *added) {
    free(added->tokens.items);
    free(added->by_id.slots);
    free(added->by_text.slots);
    for (size_t i = 0; i < UF_COUNT(added->tries); i++)
        free(added->tries[i].trie.slots);
    uf_arena_free(&added->arena);
}

static bool stands_alone(uf_span text, size_t start, size_t end) {
    return (!start || !uf_is_word_char(uf_previous_char(text, &start))) &&
           (end == text.size || !uf_is_word_char(uf_next_char(text, &end)));
}

/* The leftmost, longest token from *start on, which lies at [*start, *end); or NULL. */
static const uf_added_token *find(uf_segment segment, bool normalized, size_t *start, size_t *end) {
    const uf_added *added = &segment.tokenizer->added;
    const struct uf_added_trie *sought = &added->tries[normalized ? 1 + segment.lowercase : 0];
    uf_span text = segment.text;
    for (size_t at = *start; sought->trie.count && at < text.size; at++) {
        if (!sought->starts[(uint8_t)text.at[at]])
            continue;
        int32_t index = 0;
        size_t size = uf_trie_longest(&sought->trie, 0, uf_subspan(text, at, text.size), &index);
        if (!size)
            continue;
        *start = at;
        *end = at + size;
        if (!added->tokens.items[index].single_word || stands_alone(text, *start, *end))
            return &added->tokens.items[index];
        at = *end - 1;
    }
    return NULL;
}

static bool hand_over(uf_segment segment, size_t start, uf_span between, bool (*rest)(uf_segment)) {
    segment.text = between;
    segment.first = segment.first && !start;
    return !between.size || rest(segment);
}

bool uf_added_split(uf_segment segment, bool normalized, bool (*rest)(uf_segment)) {
    uf_span text = segment.text;
    size_t done = 0;
    const uf_added_token *token;
    for (size_t start = 0, end; (token = find(segment, normalized, &start, &end)); start = end) {
        uf_span between = uf_subspan(text, done, UF_MAX(done, start));
        if (!hand_over(segment, done, token->lstrip ? uf_trim_end(between) : between, rest) ||
            !uf_emit(segment.scratch, token->id))
            return false;
        if (!uf_wants_more(segment.scratch))
            return true;
        done = token->rstrip ? text.size - uf_trim_start(uf_subspan(text, UF_MAX(done, end), text.size)).size
                             : end;
    }
    return hand_over(segment, done, uf_subspan(text, done, text.size), rest);
}
