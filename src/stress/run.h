/* One inference in a process of its own, so that no damage outlives it. */
#ifndef UF_STRESS_RUN_H
#define UF_STRESS_RUN_H

#include "campaign/judge.h"
#include "stress/flipper.h"
#include "stress/footprint.h"
#include "stress/outcomes.h"

/* In shared memory. */
typedef struct {
    uf_flip_record flip;
    double seconds; /* of processor time, if the inference ended */
} uf_stress_run_record;

typedef struct {
    unflip_session *session; /* with one thread, and already warm */
    unflip_mode mode;
    bool isolate;
    const unflip_input *input;
    const uf_footprint_map *footprint;
    uf_vector_registers vectors;
    void *signal_stack;
    uf_stress_run_record *record;

    const uf_judge *judge;
    unflip_result clean;
    double clean_seconds;
    uf_bytes reply;
} uf_stress_runner;

typedef struct {
    uf_stress_outcome outcome;
    double distance;
} uf_stress_verdict;

/* `flip` may be NULL. The record says whether it landed. */
bool uf_stress_run(uf_stress_runner *runner, const uf_flip *flip, uf_stress_verdict *verdict,
                   unflip_error *err);

#endif
