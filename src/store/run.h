/* What is kept of one run: one input, with one trial's faults. */
#ifndef UF_STORE_RUN_H
#define UF_STORE_RUN_H

#include <stdint.h>

enum {
    UF_RUN_ALARM = 1,
    UF_RUN_BAD = 2,
    UF_RUN_NOT_FINITE = 4,
    UF_RUN_IDENTICAL = 8,
    /* No fault met the run: none landed, or all lie in rows of weights that the data never reads. */
    UF_RUN_UNMET = 16
};
enum { UF_NO_BIT = 255 };

/* Stored as it lies here, little-endian: changing it makes a new version of the store. */
typedef struct {
    uint32_t input;
    float distance;        /* from the unprotected clean result, by the campaign's judge */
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

#endif
