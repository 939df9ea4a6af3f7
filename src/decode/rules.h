/* Rules that change a step's scores before a token is chosen, as transformers' logits processors do. */
#ifndef UF_DECODE_RULES_H
#define UF_DECODE_RULES_H

#include "decode/generation.h"

/* What one hypothesis has to go on. */
typedef struct {
    uf_token_list input; /* a translator's source, or the prompt */
    uf_token_list text;  /* the prompt or the start token, and what has been written since */
    size_t written;      /* how many of those that is */
} uf_text_so_far;

/* Fills `scores` from `given`. A token that may not come next gets minus infinity. */
void uf_apply_rules(const uf_generation *generation, const uf_text_so_far *so_far, const float *given,
                    size_t vocabulary, float *scores);

#endif
