#include "decode/search.h"

#include <string.h>

#include "decode/sampling.h"
#include "kernels/scalar.h"

typedef struct {
    float score;
    int32_t token, parent;
} candidate;

/* The best candidates so far, in descending order; of equals, the first stays ahead. */
typedef struct {
    candidate items[UF_MAX_BEAMS * 17 + 1];
    size_t count, room;
} shortlist;

static void offer(shortlist *list, candidate c) {
    size_t i = list->count;
    for (; i > 0 && list->items[i - 1].score < c.score; i--)
        list->items[i] = list->items[i - 1];
    list->items[i] = c;
    list->count = UF_MIN(list->count + 1, list->room);
}

static bool is_banned(const uf_generation *g, int32_t token) {
    return uf_set_has(&g->banned, token) && !uf_set_has(&g->ends, token);
}

/* A beam's best tokens, by logit. */
static void best_tokens(const uf_generation *g, const uf_kernels *kernels, const float *logits,
                        size_t vocabulary, shortlist *list) {
    for (size_t i = 0; i < vocabulary; i++) {
        if (list->count == list->room) {
            /* From a vector's start, so that reads stay within the padded row. */
            const float bar = list->items[list->count - 1].score;
            if (i % UF_LANES == 0)
                i += kernels->find_outside(logits + i, vocabulary - i, -INFINITY, bar);
            if (i == vocabulary || logits[i] <= bar)
                continue;
        }
        if (!is_banned(g, (int32_t)i))
            offer(list, (candidate){logits[i], (int32_t)i});
    }
}

static double exp_below(float logit, float top) {
    return uf_exp(fmax(-100, (double)logit - top));
}

/* What turns a logit, less `top`, into a log-probability. `top` is the greatest of those that are summed. */
static float log_total(const uf_generation *g, const uf_kernels *kernels, const float *logits, float top,
                       size_t vocabulary) {
    double banned = 0, total = 0;
    for (size_t i = 0; g->renormalize && i < g->banned.count; i++)
        if (is_banned(g, g->banned.ids[i]))
            banned += exp_below(fminf(logits[g->banned.ids[i]], top), top);
    if (banned < 1)
        return (float)uf_log(kernels->sum_exp(logits, vocabulary, top) - banned);
    /* Taking banned tokens as likely as these out of a sum would leave only its rounding error. */
    for (size_t i = 0; i < vocabulary; i++)
        total += is_banned(g, (int32_t)i) ? 0 : exp_below(logits[i], top);
    return (float)uf_log(total);
}

static float per_length(const uf_generation *g, float sum, size_t length) {
    return sum / (float)uf_exp(g->length_penalty * uf_log((double)length));
}

static void finish(uf_search *s, size_t beams, uf_hypothesis h) {
    size_t i = UF_MIN(s->finished_count, beams - 1);
    if (s->finished_count == beams && h.score <= s->finished[i].score)
        return;
    for (; i > 0 && s->finished[i - 1].score < h.score; i--)
        s->finished[i] = s->finished[i - 1];
    s->finished[i] = h;
    s->finished_count = (uint32_t)UF_MIN(s->finished_count + 1, beams);
}

static bool can_improve(const uf_search *s, const uf_generation *g, size_t most_steps) {
    if (s->finished_count < (size_t)g->beams)
        return true;
    size_t length = g->stopping == UF_STOP_NEVER && g->length_penalty > 0 ? most_steps : s->steps;
    return g->beams > 1 && g->stopping != UF_STOP_EARLY &&
           per_length(g, s->live[0].score, length) > s->finished[s->finished_count - 1].score;
}

/* Offers a beam's best tokens, where no rule reads the text so far. That needs no copy of its logits. */
static void offer_by_logits(const uf_search_input *in, size_t beam, uf_hypothesis from, shortlist *best) {
    const uf_generation *g = in->generation;
    shortlist own = {.room = best->room};
    best_tokens(g, in->kernels, in->logits[beam], in->vocabulary, &own);
    /* Greedy search compares the logits themselves, and keeps no score. */
    const float top = g->renormalize && own.count ? own.items[0].score : in->greatest[beam];
    const float total =
        g->beams > 1 && own.count ? log_total(g, in->kernels, in->logits[beam], top, in->vocabulary) : 0;
    for (size_t i = 0; i < own.count; i++) {
        float score = g->beams > 1 ? own.items[i].score - top - total + from.score : own.items[i].score;
        offer(best, (candidate){score, own.items[i].token, from.node});
    }
}

static bool needs_workspace(const uf_generation *g) {
    return uf_has_token_rules(g) || g->sampling.on;
}

/* The workspace holds the scores, then a heap or a beam's log-probabilities, then the text. */
size_t uf_search_workspace(const uf_generation *g, size_t vocabulary, size_t tokens) {
    const size_t size =
        uf_padded(vocabulary) * (sizeof(float) + sizeof(uf_ranked_token)) + tokens * sizeof(int32_t);
    return needs_workspace(g) ? UF_ROUND_UP(size, 64) : 0;
}

static uf_text_so_far text_of(const uf_search_input *in, const uf_choice_node *nodes, int32_t last,
                              size_t written, int32_t *ids) {
    size_t at = in->prompt.count + written;
    const uf_text_so_far so_far = {.input = in->input, .text = {ids, at}, .written = written};
    memcpy(ids, in->prompt.ids, in->prompt.count * sizeof *ids);
    for (int32_t n = last; n >= 0; n = nodes[n].parent)
        ids[--at] = nodes[n].token;
    return so_far;
}

static void log_softmax(const float *x, size_t count, float *y) {
    float top = -INFINITY;
    double total = 0;
    for (size_t i = 0; i < count; i++)
        top = fmaxf(top, x[i]);
    for (size_t i = 0; i < count; i++)
        total += exp_below(x[i], top);
    const float log_sum = (float)uf_log(total);
    for (size_t i = 0; i < count; i++)
        y[i] = x[i] == -INFINITY ? x[i] : x[i] - top - log_sum;
}

/* The same under rules or sampling. As in transformers, the rules get a beam's log-probabilities, but the
 * logits themselves where there is one beam. */
static void offer_by_rules(const uf_search *s, const uf_search_input *in, const uf_choice_node *nodes,
                           size_t beam, shortlist *best) {
    const uf_generation *g = in->generation;
    const uf_hypothesis from = s->live[beam];
    float *scores = in->workspace, *log_probabilities = scores + uf_padded(in->vocabulary);
    uf_ranked_token *heap = (void *)log_probabilities;
    const uf_text_so_far so_far =
        text_of(in, nodes, from.node, s->steps - 1, (void *)(heap + uf_padded(in->vocabulary)));
    if (g->beams > 1)
        log_softmax(in->logits[beam], in->vocabulary, log_probabilities);
    uf_apply_rules(g, &so_far, g->beams > 1 ? log_probabilities : in->logits[beam], in->vocabulary, scores);
    if (g->beams > 1 && g->renormalize)
        log_softmax(scores, in->vocabulary, scores);
    if (g->sampling.on)
        uf_add_sampling_noise(&g->sampling, &so_far, scores, in->vocabulary, heap);
    for (size_t i = 0; i < in->vocabulary; i++) {
        const float score = scores[i] + from.score;
        /* A beam has no use for a forbidden token. Greedy search takes token 0 if all are forbidden. */
        if (best->count < best->room ? score > -INFINITY || g->beams == 1
                                     : score > best->items[best->count - 1].score)
            offer(best, (candidate){score, (int32_t)i, from.node});
    }
}

void uf_search_step(uf_search *s, const uf_search_input *in, uf_choice_node *nodes) {
    const uf_generation *g = in->generation;
    const size_t beams = (size_t)g->beams, most_steps = in->most_steps;
    const bool last = ++s->steps == most_steps;
    shortlist best = {.room = beams * (1 + UF_MAX(1, g->ends.count))};
    for (size_t b = 0; b < s->live_count; b++) {
        if (last && g->forced_ends.count)
            offer(&best, (candidate){s->live[b].score, g->forced_ends.ids[0], s->live[b].node});
        else if (needs_workspace(g))
            offer_by_rules(s, in, nodes, b, &best);
        else
            offer_by_logits(in, b, s->live[b], &best);
    }
    if (best.count > beams)
        s->margin = fminf(s->margin, best.items[beams - 1].score - best.items[beams].score);

    s->live_count = 0;
    for (size_t i = 0; i < best.count && s->live_count < beams; i++) {
        const candidate c = best.items[i];
        const bool ends = last || uf_set_has(&g->ends, c.token);
        if (ends && i >= beams)
            continue;
        const uf_hypothesis h = {(int32_t)s->nodes, beams > 1 ? c.score : 0};
        nodes[s->nodes++] = (uf_choice_node){c.token, c.parent};
        if (ends)
            finish(s, beams, (uf_hypothesis){h.node, per_length(g, h.score, s->steps)});
        else
            s->live[s->live_count++] = h;
    }
    if (s->live_count && !can_improve(s, g, most_steps))
        s->live_count = 0;
    if (!s->live_count && s->finished_count > 1)
        s->margin = fminf(s->margin, s->finished[0].score - s->finished[1].score);
}
