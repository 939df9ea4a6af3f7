/* Sampling, by the Gumbel-max trick: each token's score gets noise, and the greatest sum is an exact draw.
 *
 * The noise depends only on the seed, the input's tokens, the step and the token. So a draw does not depend
 * on the batch or the threads, and a faulty run leaves the clean run's text only where the fault changes a
 * token's chance enough to overturn the same noise. */
#ifndef UF_DECODE_SAMPLING_H
#define UF_DECODE_SAMPLING_H

#include "decode/rules.h"

typedef struct {
    float key; /* what a filter ranks it by */
    int32_t token;
} uf_ranked_token;

/* Applies the temperature and the filters, in transformers' order, and adds noise to the scores that are
 * left. `heap` has room for the vocabulary. */
void uf_add_sampling_noise(const uf_token_sampling *sampling, const uf_text_so_far *so_far, float *scores,
                           size_t vocabulary, uf_ranked_token *heap);

#endif
