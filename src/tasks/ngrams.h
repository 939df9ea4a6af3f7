/* The counts behind BLEU and chrF, as sacreBLEU's defaults make them (Post 2018). */
#ifndef UF_TASKS_NGRAMS_H
#define UF_TASKS_NGRAMS_H

#include "base/error.h"

enum { UF_BLEU_ORDER = 4, UF_CHRF_ORDER = 6 };

typedef enum {
    UF_WORDS,     /* by the 13a tokenizer */
    UF_CHARACTERS /* without white space */
} uf_ngram_unit;

/* counts[0] is the hypothesis's length. counts[n] is how many of its n-grams the reference has, for n up to
 * the unit's order; each of the reference's can be matched once. */
bool uf_match_ngrams(uf_ngram_unit unit, const char *hypothesis, const char *reference, float *counts,
                     unflip_error *err);

#endif
