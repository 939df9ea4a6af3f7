/* Faults in weights: drawn once a trial, and made in the memory that the kernels read. */
#ifndef UF_FAULT_WEIGHTS_H
#define UF_FAULT_WEIGHTS_H

#include "fault/faults.h"

/* Other long-lived memory that a rate strikes: a guard's checksums, bounds and code. */
typedef struct {
    void *words;
    size_t count;
} uf_word_span;

typedef struct {
    int param; /* or UF_NONE, in span `span` */
    size_t span;
    size_t index; /* in memory, counting values */
    uint32_t clear, flip, before, after;
    bool follows;
    bool replaces;  /* the whole value */
    bool permanent; /* it comes back after every repair, even in memory that has been moved */
} uf_weight_fault;

/* A stuck bit comes back after a repair, until its memory is moved. */
static inline bool uf_weight_is_stuck(const uf_weight_fault *fault) {
    return fault->clear && !fault->replaces && !fault->permanent;
}

static inline uf_type uf_weight_type(const uf_graph *graph, const uf_weight_fault *fault) {
    return fault->param == UF_NONE ? UF_F32 : graph->params.items[fault->param].type;
}

typedef struct {
    uint32_t *word;
    uint32_t before;
} uf_undo;

/* Bits that a permanent fault holds at the values that it gave them. */
typedef struct {
    uint32_t *word;
    uint32_t mask, bits;
} uf_held_bits;

typedef struct {
    const uf_faults *faults;
    uint64_t trial;
    uf_word_span spans[8];
    size_t span_count;
    void (*landed)(void *context, const uf_weight_fault *fault); /* optional */
    void *context;

    size_t count, guard_count; /* faults that landed */
    bool stuck;                /* some of them come back */
    bool *changed;             /* for each op: whether its weights were struck */
    UF_ARRAY(uf_held_bits) held;
    UF_ARRAY(uf_undo) undo;
    bool undo_lost; /* too many to remember: the weights must be loaded again */
} uf_weight_strike;

bool uf_faults_strike_weights(const uf_faults *faults);

/* The caller fills in the fields above `count`, and keeps other threads off the weights. */
bool uf_weights_strike(uf_weight_strike *strike, unflip_error *err);

/* Brings permanent faults back after a repair; and stuck bits, except in memory that has since been moved. */
bool uf_weights_stick(uf_weight_strike *strike, bool (*moved)(const void *context, const void *word),
                      const void *context, unflip_error *err);

void uf_weights_undo(uf_weight_strike *strike);
void uf_weight_strike_free(uf_weight_strike *strike);

/* Draws a trial's faults without making them. Gives how many values they strike, and the greatest change to
 * one of them: INFINITY if it is not finite, and in an integer type the change of the stored number. */
bool uf_weights_preview(const uf_faults *faults, uint64_t trial, double *greatest_change, size_t *count,
                        unflip_error *err);

/* The head whose share of the site's weights holds the fault, or UF_NONE where the site has no heads. */
int uf_head_of_weight(const uf_graph *graph, int site, const uf_weight_fault *fault);

uint64_t uf_weight_values(const uf_faults *faults);

#endif
