/* What is kept of one run, and the outcome that follows from it. */
#ifndef UF_CAMPAIGN_OUTCOME_H
#define UF_CAMPAIGN_OUTCOME_H

#include "base/error.h"

#define UF_USUAL_TOLERANCE 0.999

enum { UF_RUN_ALARM = 1, UF_RUN_BAD = 2, UF_RUN_NOT_FINITE = 4, UF_RUN_IDENTICAL = 8, UF_NO_BIT = 255 };

/* Stored as it lies here, little-endian: changing it makes a new version of the store. */
typedef struct {
    uint32_t input;
    /* From the unprotected clean run: 1 - cosine, perplexity's relative change, or 1 for another class or
     * text. */
    float distance;
    float margin;          /* of the chosen class or token over its runner-up */
    uint32_t faults;       /* that landed in activations */
    uint32_t guard_faults; /* that landed in retries and checks */
    uint16_t missed;       /* that did not land */
    uint16_t steps;        /* tokens fed to a decoder */
    uint8_t flags;
    uint8_t bit;     /* where the run had one flip of one bit, plus 32 times its uf_type; else UF_NO_BIT */
    uint8_t stratum; /* of its row, in a sampled cell */
    uint8_t unused;
} uf_run;

_Static_assert(sizeof(uf_run) == 28, "the store's format");

/* A run none of whose faults landed says nothing about them, and is kept apart from the masked ones. */
typedef enum {
    UF_MASKED,
    UF_TOLERABLE,
    UF_CORRECTED,
    UF_DETECTED,
    UF_SILENT,
    UF_NOT_LANDED,
    UF_OUTCOMES
} uf_outcome;

extern const char *const UF_OUTCOME_NAMES[UF_OUTCOMES];

/* Fills in what the two results say. */
uf_run uf_compare(unflip_mode mode, const unflip_result *clean, const unflip_result *result);

/* The greatest distance that is not harmful. */
double uf_harm_limit(unflip_mode mode, double tolerance);

bool uf_is_harmful(const uf_run *run, double limit);
uf_outcome uf_outcome_of(const uf_run *run, double limit);

#endif
