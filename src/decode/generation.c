#include "decode/generation.h"

#include <math.h>
#include <xxhash.h>

#include "base/memory.h"

enum { USUAL_TRANSLATION = 256, USUAL_CONTINUATION = 128 }; /* tokens */

bool uf_has_token_rules(const uf_generation *g) {
    const uf_token_rules *r = &g->rules;
    return r->repetition_penalty || r->no_repeat_ngram_size || r->encoder_no_repeat_ngram_size ||
           r->min_length || r->min_new_tokens || r->forced_first.count || r->suppressed.count ||
           r->suppressed_first.count;
}

/* For a setting that does nothing at 1, which is kept as 0. */
static void replace_factor(double *setting, double option) {
    *setting = option ? option : *setting;
    *setting = *setting == 1 ? 0 : *setting;
}

static bool check_range(const char *name, double option, double most, unflip_error *err) {
    return (option >= 0 && option <= most) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`%s`: %g is outside 0 to %g", name, option, most);
}

static void apply_rules(uf_token_rules *rules, const unflip_session_options *o) {
    replace_factor(&rules->repetition_penalty, o->repetition_penalty);
    if (o->no_repeat_ngram_size)
        rules->no_repeat_ngram_size = o->no_repeat_ngram_size;
    if (o->min_new_tokens)
        rules->min_new_tokens = o->min_new_tokens, rules->min_length = 0;
}

/* An option of sampling asks for sampling, and a number of beams alone asks for a search. */
static bool apply_sampling(uf_generation *g, const unflip_session_options *o, unflip_error *err) {
    uf_token_sampling *s = &g->sampling;
    const bool asked = o->do_sample || o->temperature || o->top_k || o->top_p || o->min_p;
    if (!asked && (o->beams || !s->on)) {
        *s = (uf_token_sampling){0};
        return !o->sampling_seed || uf_fail(err, UNFLIP_ERROR_USAGE,
                                            "`sampling_seed` does nothing in a search; give `do_sample` too");
    }
    if (g->cannot_sample.code)
        return uf_fail(err, g->cannot_sample.code, "%s", g->cannot_sample.message);
    if (asked && !o->beams)
        g->beams = 1;
    s->on = true, s->seed = o->sampling_seed;
    s->top_k = o->top_k ? o->top_k : s->top_k;
    s->min_p = o->min_p ? o->min_p : s->min_p;
    replace_factor(&s->temperature, o->temperature);
    replace_factor(&s->top_p, o->top_p);
    replace_factor(&s->typical_p, 0);
    return g->beams == 1 ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "sampling with %d beams is not implemented; %s", g->beams,
                   asked ? "leave out `beams`"
                         : "generation_config.json asks for it with \"do_sample\" and \"num_beams\", so give "
                           "either `beams` or `do_sample`");
}

bool uf_generation_apply(uf_generation *g, const unflip_session_options *o, bool translates,
                         unflip_error *err) {
    g->beams = o->beams ? o->beams : g->beams;
    if (o->max_length || o->max_new_tokens)
        g->max_length = o->max_length, g->max_new_tokens = o->max_new_tokens;
    else if (!g->max_length && !g->max_new_tokens)
        g->max_new_tokens = translates ? USUAL_TRANSLATION : USUAL_CONTINUATION;
    if (g->beams < 1 || g->beams > UF_MAX_BEAMS)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`beams`: %d is outside 1 to %d", g->beams, UF_MAX_BEAMS);
    apply_rules(&g->rules, o);
    return check_range("repetition_penalty", o->repetition_penalty, UF_MAX_FACTOR, err) &&
           check_range("temperature", o->temperature, UF_MAX_FACTOR, err) &&
           check_range("top_p", o->top_p, 1, err) && check_range("min_p", o->min_p, 1, err) &&
           apply_sampling(g, o, err);
}

static uint64_t add_tokens(uint64_t hash, const int32_t *ids, size_t count) {
    return XXH3_64bits_withSeed(ids, count * sizeof *ids, hash);
}

static uint64_t add_rules(uint64_t hash, const uf_token_rules *r) {
    const double numbers[] = {r->repetition_penalty, (double)r->no_repeat_ngram_size,
                              (double)r->encoder_no_repeat_ngram_size, (double)r->min_length,
                              (double)r->min_new_tokens};
    const uf_token_list lists[] = {r->forced_first, r->suppressed, r->suppressed_first};
    for (size_t i = 0; i < UF_COUNT(lists); i++)
        hash = add_tokens(hash, lists[i].ids, lists[i].count);
    return XXH3_64bits_withSeed(numbers, sizeof numbers, hash);
}

static uint64_t add_sampling(uint64_t hash, const uf_token_sampling *s) {
    const double numbers[] = {s->temperature, (double)s->top_k,  s->top_p,     s->min_p,
                              s->typical_p,   s->epsilon_cutoff, s->eta_cutoff};
    return XXH3_64bits_withSeed(&s->seed, sizeof s->seed,
                                XXH3_64bits_withSeed(numbers, sizeof numbers, hash));
}

uint64_t uf_generation_hash(const uf_generation *g) {
    const double numbers[] = {
        g->start,          g->beams,    (double)g->max_length, (double)g->max_new_tokens,
        g->length_penalty, g->stopping, g->renormalize};
    const uf_token_set *sets[] = {&g->ends, &g->banned, &g->forced_ends};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < UF_COUNT(sets); i++)
        hash = add_tokens(hash, sets[i]->ids, sets[i]->count);
    if (uf_has_token_rules(g))
        hash = add_rules(hash, &g->rules);
    return g->sampling.on ? add_sampling(hash, &g->sampling) : hash;
}
