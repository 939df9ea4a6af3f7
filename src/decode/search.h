/* Greedy search, beam search and sampling, as transformers' generate does them. It is fed logits and knows
 * nothing of graphs.
 */
#ifndef UF_DECODE_SEARCH_H
#define UF_DECODE_SEARCH_H

#include "decode/generation.h"
#include "kernels/kernels.h"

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

/* What a step is taken from. */
typedef struct {
    const uf_generation *generation;
    const uf_kernels *kernels;
    size_t vocabulary, most_steps;
    uf_token_list input;        /* a translator's source, or the prompt */
    uf_token_list prompt;       /* or a translator's start token */
    const float *const *logits; /* for each live hypothesis; they are finite */
    const float *greatest;      /* of each one's logits */
    void *workspace;            /* uf_search_workspace bytes */
} uf_search_input;

/* For texts of up to so many tokens, the prompt included. 0 unless there are rules or sampling. */
size_t uf_search_workspace(const uf_generation *generation, size_t vocabulary, size_t tokens);

/* Takes one step. `nodes` has room for 2 * beams more. The search is over when none is live; finished[0] is
 * then the result. */
void uf_search_step(uf_search *search, const uf_search_input *input, uf_choice_node *nodes);

#endif
