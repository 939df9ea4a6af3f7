#include "decode/rules.h"

#include <math.h>
#include <string.h>

static void forbid(float *scores, uf_token_list tokens) {
    for (size_t i = 0; i < tokens.count; i++)
        scores[tokens.ids[i]] = -INFINITY;
}

/* Keskar et al. 2019. A token is penalized once, however often it has come. */
static void penalize_repeats(float penalty, uf_token_list text, const float *given, float *scores) {
    for (size_t i = 0; i < text.count; i++) {
        const float score = given[text.ids[i]];
        scores[text.ids[i]] = score < 0 ? score * penalty : score / penalty;
    }
}

/* Forbids each token that would end the text with an n-gram of `seen`. */
static void forbid_ngrams(size_t n, uf_token_list seen, uf_token_list text, float *scores) {
    if (!n || text.count < n - 1)
        return;
    const int32_t *ending = text.ids + text.count - (n - 1);
    for (size_t i = 0; i + n <= seen.count; i++)
        if (!memcmp(seen.ids + i, ending, (n - 1) * sizeof *ending))
            scores[seen.ids[i + n - 1]] = -INFINITY;
}

void uf_apply_rules(const uf_generation *g, const uf_text_so_far *so_far, const float *given,
                    size_t vocabulary, float *scores) {
    const uf_token_rules *rules = &g->rules;
    const uf_token_list text = so_far->text;
    memcpy(scores, given, vocabulary * sizeof *scores);
    if (rules->repetition_penalty)
        penalize_repeats((float)rules->repetition_penalty, text, given, scores);
    forbid_ngrams(rules->no_repeat_ngram_size, text, text, scores);
    forbid_ngrams(rules->encoder_no_repeat_ngram_size, so_far->input, text, scores);
    for (size_t i = 0; i < g->banned.count; i++)
        if (!uf_set_has(&g->ends, g->banned.ids[i]))
            scores[g->banned.ids[i]] = -INFINITY;
    if (text.count < rules->min_length || so_far->written < rules->min_new_tokens)
        forbid(scores, (uf_token_list){g->ends.ids, g->ends.count});
    /* The first token is forced only after a lone start token, and the first free one then comes a step
     * later. */
    const bool forces_first = rules->forced_first.count && text.count - so_far->written == 1;
    for (size_t i = 0; forces_first && !so_far->written && i < vocabulary; i++)
        scores[i] = (int32_t)i == rules->forced_first.ids[0] ? 0 : -INFINITY;
    forbid(scores, rules->suppressed);
    if (so_far->written == (size_t)forces_first)
        forbid(scores, rules->suppressed_first);
}
