/* What a guard asks to have checked, and how it is asked about a check that fails. A guard sees values and
 * evidence, never the injector's taps or a clean run. */
#ifndef UF_CHECK_GUARD_H
#define UF_CHECK_GUARD_H

#include <stdatomic.h>

#include "check/site_checks.h"
#include "unflip_guard.h"

/* From the mildest. A block can be redone in place; the others end the input's pass. */
typedef enum { UF_ACCEPT, UF_REDO, UF_RERUN, UF_RESTORE, UF_REFUSE } uf_verdict;

enum { UF_MOST_ATTEMPTS = 16 }; /* at a rate of 1e-3 an attempt at a block fails one time in 15 */

typedef struct {
    int op;
    float *values; /* the block, which the guard may change */
    size_t first, count;
    uf_evidence evidence;
    size_t depth; /* of a product; 0 where the block was computed twice */
    int attempt;
    int repeats;           /* attempts in a row before this one that gave the same bits */
    bool weights_verified; /* in an earlier pass over this input */
} uf_failure;

/* Called from any thread. */
typedef struct uf_guard {
    const uf_site_checks *sites; /* one for each op */
    const unflip_guard *custom;  /* a user's own, beside which no site has other checks; or NULL */
    uf_verdict (*judge)(const struct uf_guard *guard, const uf_failure *failure);
    /* Whether an input's norm of row-sum errors calls for screening its rows. */
    bool (*flag)(const struct uf_guard *guard, int op, float norm);
    /* May change the values, and says whether it did. */
    bool (*screen)(const struct uf_guard *guard, int op, float *values, size_t first, size_t count);
    /* A range within which `screen` has nothing to do, so that a back end need not ask. */
    void (*safe_range)(const struct uf_guard *guard, int op, float *low, float *high);
} uf_guard;

/* Where a check kept failing in the same way, which points to damaged weights or else to a broken core. */
typedef struct {
    bool known;
    int op;
    size_t first, count; /* the rows of its weights that were read; a count of 0 stands for all */
    int core;
} uf_suspect;

/* What the checks have found in one sequence. Its threads share it. */
typedef struct uf_findings {
    bool weights_verified; /* given: they were, after an earlier pass over this input */
    atomic_uint alarms, repairs;
    _Atomic uf_verdict verdict; /* the gravest so far. Unless it is UF_ACCEPT, there is no output */
    uf_suspect suspect;         /* under UF_RESTORE */
} uf_findings;

static inline void uf_raise_verdict(uf_findings *findings, uf_verdict verdict) {
    uf_verdict known = findings->verdict;
    while (known < verdict && !atomic_compare_exchange_weak(&findings->verdict, &known, verdict)) {
    }
}

static inline void uf_raise_alarm(uf_findings *findings, uf_verdict verdict) {
    findings->alarms++;
    uf_raise_verdict(findings, verdict);
}

/* Raises UF_RESTORE. The sequence keeps its first suspect. */
void uf_suspect_weights(uf_findings *findings, int op, size_t first, size_t count);

#endif
