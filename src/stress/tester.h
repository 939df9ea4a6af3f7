/* A tester is a process that is never struck itself. For each of its inputs it finds the memory that the
 * inference uses, forks the struck runs one after another, and counts how they end. */
#ifndef UF_STRESS_TESTER_H
#define UF_STRESS_TESTER_H

#include "stress/run.h"

enum { UF_MOST_SILENT_RUNS = 100 }; /* that a tester describes, for each place */

/* What to do under one protection. The runs of each place are dealt out to groups, a group has one input, and
 * the groups are dealt out to the testers. */
typedef struct {
    unflip_session *session;
    const uf_task *task;
    const uf_judge *judge;
    const char *isa;
    bool isolate, places[UF_STRESS_PLACES];
    uint32_t word_bits; /* the bits that may flip, in a 32-bit word of memory or of a vector register */
    uint64_t seed;
    size_t runs, groups, testers;
} uf_stress_plan;

typedef struct {
    size_t input;
    uf_flip flip;
    uintptr_t instruction, first_user; /* the second is of a page of memory */
    double distance;
} uf_silent_run;

typedef struct {
    _Atomic size_t outcomes[UF_STRESS_OUTCOMES];
    size_t redrawn;       /* flips that did not land within their inference */
    double seconds, bits; /* summed over the runs; `bits` are those that the flip was drawn from */
    uf_silent_run silent_runs[UF_MOST_SILENT_RUNS];
} uf_stress_tally;

/* In shared memory. */
typedef struct {
    const uf_stress_plan *plan;
    size_t number;
    uf_stress_tally tallies[UF_STRESS_PLACES];
    size_t groups_begun;
    bool finished;
    unflip_error error;
} uf_tester;

void uf_run_tester(void *tester, int socket); /* for uf_child_start */

#endif
