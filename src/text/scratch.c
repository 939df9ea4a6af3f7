/* A tokenizer's working memory. Stages grow it as they need; what is reserved here is the most they can need.
 */
#include "text/pipeline.h"

enum {
    /* Unicode's normal forms make a text at most 11 times as long (UAX 15), and spelling its bytes doubles
       it. */
    GROWTH = 24,
    ADDED_BYTES = UF_MAX_STEPS * UF_MAX_CONTENT_BYTES, /* what steps may prepend */
    REPLACEMENT_BYTES = 3                              /* U+FFFD, in place of a byte that is no text */
};

uf_token_scratch *uf_scratch_of(uf_tokens *tokens, unflip_error *err) {
    if (!tokens->scratch && !(tokens->scratch = UF_NEW(uf_token_scratch, 1, err)))
        return NULL;
    tokens->scratch->err = err;
    return tokens->scratch;
}

static bool reserve_for_model(const uf_subword_model *model, size_t word, uf_token_scratch *scratch) {
    if (model->encode == uf_unigram_encode)
        return UF_RESERVE(&scratch->lattice, word + 1, scratch->err);
    return model->wordpiece.longest_word || (UF_RESERVE(&scratch->symbols, word, scratch->err) &&
                                             UF_RESERVE(&scratch->heap, 2 * word, scratch->err));
}

bool uf_tokenize_reserve(const uf_tokenizer *tokenizer, size_t bytes, size_t count, uf_tokens *tokens,
                         unflip_error *err) {
    const size_t size = GROWTH * bytes + ADDED_BYTES;
    uf_token_scratch *scratch = uf_scratch_of(tokens, err);
    for (size_t i = 0; scratch && i < tokenizer->pre_tokenizers.count; i++)
        if (!UF_RESERVE(&scratch->split[i], size, err) || !UF_RESERVE(&scratch->prefixed[i], size, err))
            return false;
    return scratch && UF_RESERVE(&scratch->normalized[0], size, err) &&
           UF_RESERVE(&scratch->normalized[1], size, err) && UF_RESERVE(&scratch->points, size, err) &&
           UF_RESERVE(&scratch->ids, size, err) && reserve_for_model(&tokenizer->model, size, scratch) &&
           uf_matcher_prepare(&scratch->matcher, err) &&
           UF_RESERVE(&tokens->ids, count + UF_MAX_TEMPLATE, err);
}

static size_t longest_token(const uf_tokenizer *tokenizer) {
    size_t longest = 0;
    for (size_t i = 0; i < tokenizer->model.vocabulary.texts.count; i++)
        longest = UF_MAX(longest, tokenizer->model.vocabulary.texts.items[i].size);
    for (size_t i = 0; i < tokenizer->added.tokens.count; i++)
        longest = UF_MAX(longest, tokenizer->added.tokens.items[i].text.size);
    return longest;
}

bool uf_detokenize_reserve(const uf_tokenizer *tokenizer, size_t count, uf_tokens *memory, size_t *bytes,
                           unflip_error *err) {
    const size_t size = *bytes = count * (REPLACEMENT_BYTES * longest_token(tokenizer) + 1) + 1;
    uf_token_scratch *scratch = uf_scratch_of(memory, err);
    return scratch && UF_RESERVE(&memory->ids, count, err) && UF_RESERVE(&scratch->in.bytes, size, err) &&
           UF_RESERVE(&scratch->out.bytes, size, err) && UF_RESERVE(&scratch->in.ends, count + 1, err) &&
           UF_RESERVE(&scratch->out.ends, count + 1, err) && UF_RESERVE(&scratch->word, size, err) &&
           UF_RESERVE(&scratch->spare, size, err) && uf_matcher_prepare(&scratch->matcher, err);
}

void uf_tokens_free(uf_tokens *tokens) {
    uf_token_scratch *scratch = tokens->scratch;
    if (scratch) {
        for (size_t i = 0; i < UF_MAX_STEPS; i++) {
            free(scratch->split[i].items);
            free(scratch->prefixed[i].items);
        }
        void *arrays[] = {scratch->normalized[0].items, scratch->normalized[1].items, scratch->ids.items,
                          scratch->points.items,        scratch->lattice.items,       scratch->symbols.items,
                          scratch->heap.items,          scratch->in.bytes.items,      scratch->in.ends.items,
                          scratch->out.bytes.items,     scratch->out.ends.items,      scratch->word.items,
                          scratch->spare.items};
        for (size_t i = 0; i < UF_COUNT(arrays); i++)
            free(arrays[i]);
        uf_matcher_free(&scratch->matcher);
        free(scratch);
    }
    free(tokens->ids.items);
    *tokens = (uf_tokens){0};
}
