/* Struck inferences, each in a process of its own, so that no damage outlives it. */
#ifndef UF_STRESS_RUN_H
#define UF_STRESS_RUN_H

#include "campaign/judge.h"
#include "stress/flipper.h"
#include "stress/footprint.h"
#include "stress/outcomes.h"

/* In shared memory. */
typedef struct {
    uf_flip_record flips[UF_STRESS_PLACES];
    double seconds; /* of processor time, if the inference ended */
} uf_stress_run_record;

typedef struct {
    unflip_session *session; /* with one thread, and already warm */
    unflip_mode mode;
    bool isolate;
    size_t weight_bytes;
    const unflip_input *input;
    const unflip_input *other_input; /* each process runs it first, unstruck */
    const uf_footprint_map *footprint;
    uf_vector_registers vectors;
    void *signal_stack; /* private, since a process forks while it is in use */
    uf_stress_run_record *record;

    const uf_judge *judge;
    unflip_result clean;
    double clean_seconds, warm_up_seconds;
    uf_bytes reply;
} uf_stress_runner;

typedef struct {
    uf_stress_outcome outcome;
    bool landed; /* if not, the run says nothing */
    double distance;
    uintptr_t instruction;
} uf_stress_verdict;

/* How many flips one call of uf_stress_run may be given. */
size_t uf_most_flips_at_once(const uf_stress_runner *runner);

/* Makes a run for each flip, all at the first one's instant. They share the work before it. With a `count` of
 * 0 it makes one run without a flip. */
bool uf_stress_run(uf_stress_runner *runner, const uf_flip *flips, size_t count, uf_stress_verdict *verdicts,
                   unflip_error *err);

#endif
