/* The faults in one input's activations, as taps. Draws are pure functions of the seed, the trial, the input
 * and the places. */
#ifndef UF_FAULT_ACTIVATIONS_H
#define UF_FAULT_ACTIVATIONS_H

#include "check/site_checks.h"
#include "fault/faults.h"

/* The rows of a clean run. */
typedef struct {
    size_t tokens;       /* of the input, where an entry point reads it all at once */
    size_t fed;          /* the tokens that a decoder was fed, step by step */
    size_t prompt;       /* decoder tokens that come before the beams part */
    size_t first_output; /* the first decoder token whose logits are used */
    int beams;
    /* Where the beams are an input's choices, the tokens of each, all but the last of which are fed. */
    const uint32_t *choice_tokens;
    const uf_graph *graph; /* of the input's shape, with the sites of the faults' own; NULL for that one */
} uf_extent;

/* A column, a tile or a lane. Its taps are made batch by batch, so that it goes on for as long as a decoder
 * does. */
typedef struct {
    uf_tap first; /* which is among the strike's fixed taps */
    uf_area area;
    uint32_t bits;
    uint8_t beam; /* of a tile; the others strike every beam */
} uf_area_fault;

typedef struct {
    const uf_faults *faults; /* NULL for none */
    uf_faults on_variant;    /* what that points at, where the input has a graph of its own */
    uint64_t trial, input;
    uf_taps fixed; /* counted or listed faults, sorted; a rate's are drawn batch by batch */
    UF_ARRAY(uf_area_fault) areas;
    size_t prompt, source_tokens; /* as in the extent */
    size_t planned, landed;
    size_t guard_landed;            /* in retries and checks, which a rate strikes too */
    uf_tap first;                   /* of those that have `landed`, in the order of a log */
    struct uf_recording *recording; /* set after uf_strike_begin, to keep the run's values; or NULL */
    bool logging, log_failed;
    uf_taps log;
} uf_strike;

/* Whether uf_strike_begin needs a decoder's extent, which only a clean run can give. */
bool uf_faults_need_extent(const uf_faults *faults);

/* Keeps the strike's memory, and forgets the rest. */
bool uf_strike_begin(uf_strike *strike, const uf_faults *faults, uint64_t trial, uint64_t input,
                     const uf_extent *extent, unflip_error *err);
void uf_strike_free(uf_strike *strike);

/* Whether a rate's faults are drawn row by row as the run goes. Those that reach other rows, or wait for
 * later steps, are drawn beforehand as counted ones are. */
static inline bool uf_draws_row_by_row(const uf_fault_model *model) {
    return model->rate > 0 && uf_target_of(model) == UF_TARGET_ACTIVATIONS && !uf_spans_rows(model->shape);
}

static inline bool uf_strike_by_rate(const uf_strike *strike) {
    return strike->faults && !strike->faults->list && uf_draws_row_by_row(&strike->faults->model);
}

static inline bool uf_tap_is_due(const uf_tap *tap, int pass) {
    return tap->permanent || tap->pass == pass;
}

/* The first of the decoder's tokens, from `from` on, whose step a fixed tap or an area strikes; or SIZE_MAX.
 */
size_t uf_next_struck_token(const uf_strike *strike, int pass, size_t from);

/* Counts and logs a tap that has landed. */
void uf_strike_landed(uf_strike *strike, const uf_tap *tap);

/* Sorts the log, and leaves one line for each value of a permanent fault. */
void uf_strike_settle_log(uf_strike *strike);

static inline size_t uf_strike_missed(const uf_strike *strike) {
    return strike->planned - UF_MIN(strike->planned, strike->landed);
}

/* The rows that one batch computes for the input. */
typedef struct {
    uf_strike *strike;
    bool stepwise; /* they are a decoder's */
    size_t past, tokens, source_tokens, first_output;
    int beam, pass;
    const uf_site_checks *checks; /* NULL without a guard */
} uf_struck_rows;

/* Appends the taps that fall in those rows, sorted. */
bool uf_draw_taps(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err);

/* `rows` must outlive the batch. */
uf_tap_hooks uf_tap_hooks_for(uf_struck_rows *rows);

/* How many values the faults are drawn over. */
uint64_t uf_activation_values(const uf_faults *faults, const uf_extent *extent);

#endif
