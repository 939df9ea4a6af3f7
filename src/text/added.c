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

bool uf_added_insert(uf_tokenizer *tokenizer, const json_t *description, uf_mention mention,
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

static bool seek(uf_tokenizer *tokenizer, size_t index, bool lowercase, uf_span *text, uf_work *work) {
    const uf_added_token *token = &tokenizer->added.tokens.items[index];
    struct uf_sought *sought = &tokenizer->added.sought[token->normalized ? 1 + lowercase : 0];
    *text = token->text;
    uf_matcher_allow(&work->matcher, text->size);
    if (token->normalized && !uf_normalize(&tokenizer->normalizers, lowercase, text, work))
        return false;
    if (text->size)
        sought->starts[(uint8_t)*text->at] = true;
    return uf_trie_insert(&sought->trie, *text, (int32_t)index, work->err);
}

bool uf_added_index(uf_tokenizer *tokenizer, uf_work *work) {
    uf_added *added = &tokenizer->added;
    for (size_t i = 0; i < added->tokens.count; i++) {
        uf_added_token *token = &added->tokens.items[i];
        token->normalized = token->normalized && !tokenizer->marian; /* which looks in the raw text only */
        uf_span text;
        if (!seek(tokenizer, i, true, &text, work) || !seek(tokenizer, i, false, &text, work))
            return false;
        token->text = (uf_span){uf_arena_text(&added->arena, text.at, text.size, work->err), text.size};
        if (!token->text.at)
            return false;
    }
    return true;
}

void uf_added_free(uf_added *added) {
    free(added->tokens.items);
    free(added->by_id.slots);
    free(added->by_text.slots);
    for (size_t i = 0; i < UF_COUNT(added->sought); i++)
        free(added->sought[i].trie.slots);
    uf_arena_free(&added->arena);
}

static bool stands_alone(uf_span text, size_t start, size_t end) {
    return (!start || !uf_is_word_char(uf_previous_char(text, &start))) &&
           (end == text.size || !uf_is_word_char(uf_next_char(text, &end)));
}

/* The leftmost, longest token from *start on, which lies at [*start, *end); or NULL. */
static const uf_added_token *find(uf_piece piece, bool normalized, size_t *start, size_t *end) {
    const uf_added *added = &piece.tokenizer->added;
    const struct uf_sought *sought = &added->sought[normalized ? 1 + piece.lowercase : 0];
    uf_span text = piece.text;
    for (size_t at = *start; sought->trie.count && at < text.size; at++) {
        if (!sought->starts[(uint8_t)text.at[at]])
            continue;
        int32_t index = 0;
        size_t size = uf_trie_longest(&sought->trie, 0, uf_slice(text, at, text.size), &index);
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

static bool hand_over(uf_piece piece, size_t start, uf_span between, bool (*rest)(uf_piece)) {
    piece.text = between;
    piece.first = piece.first && !start;
    return !between.size || rest(piece);
}

bool uf_added_split(uf_piece piece, bool normalized, bool (*rest)(uf_piece)) {
    uf_span text = piece.text;
    size_t done = 0;
    const uf_added_token *token;
    for (size_t start = 0, end; (token = find(piece, normalized, &start, &end)); start = end) {
        uf_span between = uf_slice(text, done, UF_MAX(done, start));
        if (!hand_over(piece, done, token->lstrip ? uf_trim_end(between) : between, rest) ||
            !uf_emit(piece.work, token->id))
            return false;
        if (!uf_wants_more(piece.work))
            return true;
        done = token->rstrip ? text.size - uf_trim_start(uf_slice(text, UF_MAX(done, end), text.size)).size
                             : end;
    }
    return hand_over(piece, done, uf_slice(text, done, text.size), rest);
}
