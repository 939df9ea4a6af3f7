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

bool uf_added_append(uf_added *added, uf_added_token token, unflip_error *err) {
    const int32_t index = (int32_t)added->tokens.count;
    added->next_id = UF_MAX(added->next_id, (size_t)token.id + 1);
    token.given.at = uf_arena_text(&added->arena, token.given.at, token.given.size, err);
    token.text = token.given;
    uf_link *link = token.text.at ? uf_link_insert(&added->by_id, (uint32_t)token.id, 0, err) : NULL;
    if (link)
        link->id = index;
    return link && UF_PUSH(&added->tokens, token, err) &&
           uf_trie_insert(&added->by_text, token.text, index, err);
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

static bool index_all(uf_tokenizer *tokenizer, uf_token_scratch *scratch) {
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

bool uf_added_index(uf_tokenizer *tokenizer, unflip_error *err) {
    uf_tokens memory = {0};
    const bool ok = uf_scratch_of(&memory, err) && index_all(tokenizer, memory.scratch);
    uf_tokens_free(&memory);
    return ok;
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
