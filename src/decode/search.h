/* Greedy and beam search, as transformers' generate does them. It is fed logits and knows nothing of graphs.
 */
#ifndef UF_DECODE_SEARCH_H
#define UF_DECODE_SEARCH_H

#include "kernels/kernels.h"

enum { UF_MAX_BEAMS = 16 };

typedef struct {
    int32_t ids[16];
    size_t count;
} uf_token_set;

static inline bool uf_set_has(const uf_token_set *set, int32_t token) {
    for (size_t i = 0; i < set->count; i++)
        if (set->ids[i] == token)
            return true;
    return false;
}

typedef enum { UF_STOP_LIKELY, UF_STOP_EARLY, UF_STOP_NEVER } uf_stopping;

typedef struct {
    int32_t start; /* a translator's first decoder token */
    uf_token_set ends, banned, forced_ends;
    int beams;
    size_t max_length, max_new_tokens; /* 0 where unset; max_length counts the prompt or the start token */
    double length_penalty;
    uf_stopping stopping;
    bool renormalize;
    bool samples; /* the checkpoint asks for sampling, which is not implemented */
} uf_generation;

/* A chosen token. Hypotheses are paths through these. */
typedef struct {
    int32_t token, parent; /* -1 for the first */
} uf_choice_node;

typedef struct {
    int32_t node;
    float score;
} uf_hypothesis;

/* Plain data, so that it can be saved and compared. Start with one live hypothesis whose node is -1. */
typedef struct {
    uint32_t steps, nodes, live_count, finished_count;
    uf_hypothesis live[UF_MAX_BEAMS], finished[UF_MAX_BEAMS];
    float margin; /* the least gap, so far, between a candidate that was kept and one that was not */
} uf_search;

/* Takes one step, given finite logits for each live hypothesis. `nodes` has room for 2 * beams more.
 * The search is over when none is live; finished[0] is then the result. */
void uf_search_step(uf_search *search, const uf_generation *generation, size_t most_steps,
                    const uf_kernels *kernels, const float *const *logits, const float *greatest,
                    size_t vocabulary, uf_choice_node *nodes);

#endif
