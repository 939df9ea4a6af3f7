#include "decode/search.h"

#include "kernels/scalar.h"

typedef struct {
    float score;
    int32_t token, parent;
} candidate;

/* The best so far, in descending order; of equals, the first stays ahead. */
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

void uf_search_step(uf_search *s, const uf_generation *g, size_t most_steps, const uf_kernels *kernels,
                    const float *const *logits, const float *greatest, size_t vocabulary,
                    uf_choice_node *nodes) {
    const size_t beams = (size_t)g->beams;
    const bool last = ++s->steps == most_steps, forced = last && g->forced_ends.count;
    shortlist best = {.room = beams * (1 + UF_MAX(1, g->ends.count))};
    for (size_t b = 0; b < s->live_count; b++) {
        const uf_hypothesis from = s->live[b];
        if (forced) {
            offer(&best, (candidate){from.score, g->forced_ends.ids[0], from.node});
            continue;
        }
        shortlist own = {.room = best.room};
        best_tokens(g, kernels, logits[b], vocabulary, &own);
        /* Greedy search compares the logits themselves, and keeps no score. */
        const float top = g->renormalize && own.count ? own.items[0].score : greatest[b];
        const float total = beams > 1 && own.count ? log_total(g, kernels, logits[b], top, vocabulary) : 0;
        for (size_t i = 0; i < own.count; i++) {
            float score = beams > 1 ? own.items[i].score - top - total + from.score : own.items[i].score;
            offer(&best, (candidate){score, own.items[i].token, from.node});
        }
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
