/* Where a stress test flips a bit, and how a run can end. */
#ifndef UF_STRESS_OUTCOMES_H
#define UF_STRESS_OUTCOMES_H

#include <stddef.h>

typedef enum {
    UF_INTO_VECTORS,
    UF_INTO_DATA,
    UF_INTO_INTEGERS,
    UF_INTO_HEAP,
    UF_STRESS_PLACES
} uf_stress_place;

typedef enum {
    UF_STRESS_HARMLESS,
    UF_STRESS_CORRECTED,
    UF_STRESS_REFUSED,
    UF_STRESS_SILENT,
    UF_STRESS_CRASHED,
    UF_STRESS_HUNG,
    UF_STRESS_OUTCOMES
} uf_stress_outcome;

/* Each ends with NULL. They are stored in results. */
static const char *const UF_STRESS_PLACE_NAMES[] = {"vectors", "data", "integers", "heap", NULL};
static const char *const UF_STRESS_OUTCOME_NAMES[] = {"harmless", "corrected", "refused", "silent",
                                                      "crashed",  "hung",      NULL};

#define UF_STRESS_FORMAT "unflip stress"

#endif
