/* The settings of decoding, under the names and with the meanings of transformers' GenerationConfig. */
#ifndef UF_DECODE_GENERATION_H
#define UF_DECODE_GENERATION_H

#include "base/error.h"

enum { UF_MAX_BEAMS = 16, UF_MAX_FACTOR = 1000 /* of a temperature or a penalty */ };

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

/* Tokens that something else owns. */
typedef struct {
    const int32_t *ids;
    size_t count;
} uf_token_list;

/* What changes a step's scores, given the text so far. Zeros turn each rule off. */
typedef struct {
    double repetition_penalty;
    size_t no_repeat_ngram_size, encoder_no_repeat_ngram_size;
    size_t min_length; /* counts the prompt or the start token */
    size_t min_new_tokens;
    uf_token_list forced_first, suppressed, suppressed_first;
} uf_token_rules;

/* How a token is drawn. Zeros turn each filter off, and leave the temperature at 1. */
typedef struct {
    bool on;
    uint64_t seed;
    double temperature;
    size_t top_k;
    double top_p, min_p, typical_p, epsilon_cutoff, eta_cutoff;
} uf_token_sampling;

typedef enum { UF_STOP_LIKELY, UF_STOP_EARLY, UF_STOP_NEVER } uf_stopping;

typedef struct {
    int32_t start; /* a translator's first decoder token */
    uf_token_set ends, banned, forced_ends;
    int beams;
    size_t max_length, max_new_tokens; /* 0 where unset; max_length counts the prompt or the start token */
    double length_penalty;
    uf_stopping stopping;
    bool renormalize;
    uf_token_rules rules;
    uf_token_sampling sampling;
    unflip_error cannot_sample; /* a setting that is refused only if tokens are to be drawn */
} uf_generation;

bool uf_has_token_rules(const uf_generation *generation);

/* Puts a session's options in place of the checkpoint's settings, and checks the result. */
bool uf_generation_apply(uf_generation *generation, const unflip_session_options *options, bool translates,
                         unflip_error *err);

/* Campaigns are stored with it, so a setting that is off must not change it. */
uint64_t uf_generation_hash(const uf_generation *generation);

#endif
