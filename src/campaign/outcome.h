/* The outcome of a run. */
#ifndef UF_CAMPAIGN_OUTCOME_H
#define UF_CAMPAIGN_OUTCOME_H

#include "base/error.h"
#include "store/run.h"

/* A run that no fault met says nothing about faults, and is kept apart from the masked ones. */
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

bool uf_is_harmful(const uf_run *run, double limit);
uf_outcome uf_outcome_of(const uf_run *run, double limit);

#endif
