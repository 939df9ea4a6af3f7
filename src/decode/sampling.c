#include "decode/sampling.h"

#include <float.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/random.h"
#include "kernels/scalar.h"

/* The tokens that the filters have left so far. */
typedef struct {
    float *scores; /* by token; minus infinity for the others */
    uf_ranked_token *items;
    size_t count;
    double greatest, log_total; /* a token's log-probability is its score less these two */
} candidates;

static double log_probability(const candidates *c, size_t i) {
    return fmax(-700, c->scores[c->items[i].token] - c->greatest - c->log_total);
}

static double probability(const candidates *c, size_t i) {
    return uf_exp(log_probability(c, i));
}

/* Makes the probabilities add up to 1 again, and ranks the tokens by them. */
static void normalize(candidates *c) {
    double total = 0;
    c->greatest = -INFINITY, c->log_total = 0;
    for (size_t i = 0; i < c->count; i++) {
        c->items[i].key = c->scores[c->items[i].token];
        c->greatest = fmax(c->greatest, c->items[i].key);
    }
    for (size_t i = 0; i < c->count; i++)
        total += probability(c, i);
    c->log_total = uf_log(total);
}

static double entropy(const candidates *c) {
    double sum = 0;
    for (size_t i = 0; i < c->count; i++)
        sum -= probability(c, i) * log_probability(c, i);
    return sum;
}

static void keep_from(candidates *c, double least_key) {
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++)
        if (c->items[i].key >= least_key)
            c->items[kept++] = c->items[i];
        else
            c->scores[c->items[i].token] = -INFINITY;
    c->count = kept;
    normalize(c);
}

static void sift_down(uf_ranked_token *heap, size_t count, size_t at) {
    const uf_ranked_token moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].key > heap[child].key;
        if (heap[child].key <= moved.key)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

/* Keeps the best by key, until their number or their probability reaches `enough`, and any that tie with the
 * last. A heap finds those few without sorting the vocabulary. */
static void keep_best(candidates *c, double enough, bool by_probability) {
    size_t left = c->count;
    for (size_t i = left / 2; i-- > 0;)
        sift_down(c->items, left, i);
    for (double taken = 0; left > 1 && (taken += by_probability ? probability(c, 0) : 1) < enough;) {
        const uf_ranked_token best = c->items[0];
        c->items[0] = c->items[--left], c->items[left] = best;
        sift_down(c->items, left, 0);
    }
    keep_from(c, c->items[0].key);
}

/* The likeliest token always stays. */
static void keep_likelier_than(candidates *c, double least) {
    keep_from(c, c->greatest + fmin(0, c->log_total + uf_log(fmax(least, 1e-300))));
}

/* Meister et al. 2023: the tokens whose surprise is nearest to its mean. */
static void keep_typical(candidates *c, double share) {
    const double mean_surprise = entropy(c);
    for (size_t i = 0; i < c->count; i++)
        c->items[i].key = (float)-fabs(log_probability(c, i) + mean_surprise);
    keep_best(c, share, true);
}

static void filter(const uf_token_sampling *s, candidates *c) {
    if (s->top_k && s->top_k < c->count)
        keep_best(c, (double)s->top_k, false);
    else
        normalize(c);
    if (s->top_p)
        keep_best(c, s->top_p, true);
    if (s->min_p)
        keep_from(c, c->greatest + fmin(0, uf_log(s->min_p)));
    if (s->typical_p)
        keep_typical(c, s->typical_p);
    if (s->epsilon_cutoff)
        keep_likelier_than(c, s->epsilon_cutoff);
    if (s->eta_cutoff) /* Hewitt et al. 2022 */
        keep_likelier_than(c, fmin(s->eta_cutoff, sqrt(s->eta_cutoff) * uf_exp(-entropy(c))));
}

void uf_add_sampling_noise(const uf_token_sampling *s, const uf_text_so_far *so_far, float *scores,
                           size_t vocabulary, uf_ranked_token *heap) {
    static const uint64_t PURPOSE = 0x73616d706c65; /* "sample": apart from the streams of faults */
    candidates c = {.scores = scores, .items = heap};
    for (size_t i = 0; i < vocabulary; i++) {
        /* A faulty logit may be so large that the quotient overflows. */
        scores[i] = fminf(s->temperature ? scores[i] / (float)s->temperature : scores[i], FLT_MAX);
        if (scores[i] > -INFINITY)
            heap[c.count++] = (uf_ranked_token){scores[i], (int32_t)i};
    }
    if (!c.count)
        return;
    filter(s, &c);
    const uint64_t input = XXH3_64bits(so_far->input.ids, so_far->input.count * sizeof *so_far->input.ids);
    for (size_t i = 0; i < c.count; i++) {
        const int32_t token = heap[i].token;
        uf_random random = uf_random_at(s->seed, PURPOSE, input, so_far->written, (uint64_t)token);
        scores[token] = (float)(scores[token] - c.greatest - uf_log(-uf_log(uf_random_unit(&random))));
    }
}
