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

uf_work *uf_work_of(uf_tokens *tokens, unflip_error *err) {
    if (!tokens->scratch && !(tokens->scratch = UF_NEW(uf_work, 1, err)))
        return NULL;
    tokens->scratch->err = err;
    return tokens->scratch;
}

static bool reserve_for_model(const uf_model_stage *model, size_t word, uf_work *work) {
    if (model->encode == uf_unigram_encode)
        return UF_RESERVE(&work->lattice, word + 1, work->err);
    return model->wordpiece.longest_word ||
           (UF_RESERVE(&work->symbols, word, work->err) && UF_RESERVE(&work->heap, 2 * word, work->err));
}

bool uf_tokenize_reserve(const uf_tokenizer *tokenizer, size_t bytes, size_t count, uf_tokens *tokens,
                         unflip_error *err) {
    const size_t size = GROWTH * bytes + ADDED_BYTES;
    uf_work *work = uf_work_of(tokens, err);
    for (size_t i = 0; work && i < tokenizer->splitters.count; i++)
        if (!UF_RESERVE(&work->split[i], size, err) || !UF_RESERVE(&work->prefixed[i], size, err))
            return false;
    return work && UF_RESERVE(&work->normalized[0], size, err) &&
           UF_RESERVE(&work->normalized[1], size, err) && UF_RESERVE(&work->points, size, err) &&
           UF_RESERVE(&work->ids, size, err) && reserve_for_model(&tokenizer->model, size, work) &&
           uf_matcher_prepare(&work->matcher, err) && UF_RESERVE(&tokens->ids, count + UF_MAX_TEMPLATE, err);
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
    uf_work *work = uf_work_of(memory, err);
    return work && UF_RESERVE(&memory->ids, count, err) && UF_RESERVE(&work->in.bytes, size, err) &&
           UF_RESERVE(&work->out.bytes, size, err) && UF_RESERVE(&work->in.ends, count + 1, err) &&
           UF_RESERVE(&work->out.ends, count + 1, err) && UF_RESERVE(&work->word, size, err) &&
           UF_RESERVE(&work->spare, size, err) && uf_matcher_prepare(&work->matcher, err);
}

void uf_tokens_free(uf_tokens *tokens) {
    uf_work *work = tokens->scratch;
    if (work) {
        for (size_t i = 0; i < UF_MAX_STEPS; i++) {
            free(work->split[i].items);
            free(work->prefixed[i].items);
        }
        void *arrays[] = {work->normalized[0].items, work->normalized[1].items, work->ids.items,
                          work->points.items,        work->lattice.items,       work->symbols.items,
                          work->heap.items,          work->in.bytes.items,      work->in.ends.items,
                          work->out.bytes.items,     work->out.ends.items,      work->word.items,
                          work->spare.items};
        for (size_t i = 0; i < UF_COUNT(arrays); i++)
            free(arrays[i]);
        uf_matcher_free(&work->matcher);
        free(work);
    }
    free(tokens->ids.items);
    *tokens = (uf_tokens){0};
}
