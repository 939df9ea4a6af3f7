/* One input, run by itself so that its sites can be recorded. */
#ifndef UF_RUNTIME_SINGLE_RUN_H
#define UF_RUNTIME_SINGLE_RUN_H

#include "runtime/recording.h"
#include "runtime/session.h"

typedef struct {
    uf_scheduler *scheduler;
    const uf_graph *graph; /* the model's */
    unflip_mode mode;
    const uf_encoded *input;
    uf_extent extent; /* of a run without faults, over which faults are drawn */

    const uf_faults *faults; /* NULL for none */
    uint64_t trial, number;  /* the input's, from which its faults follow */

    /* The rest starts as zeros. */
    size_t choice;        /* that recordings follow, of an input with choices */
    uf_job clean, faulty; /* after their last runs. The second has a log of its activation faults */
    uf_weight_strike weights;
    size_t *struck_weights;                  /* how many of each param's, in the last faulty run */
    UF_ARRAY(uf_weight_fault) weight_faults; /* the first UF_MOST_FAULTS_SHOWN + 1 of those */
    uf_injection *injection;                 /* holds `faults`, if they came from options */
} uf_single_run;

enum { UF_MOST_FAULTS_SHOWN = 256 };

/* Fills the run in from a session, which keeps the encoded input. `faults` may be NULL; with some, the input
 * is run once without them. Close it after a failure too. */
bool uf_single_run_open(uf_single_run *run, unflip_session *session, unflip_mode mode,
                        const unflip_input *input, size_t number, const unflip_faults *faults,
                        unflip_error *err);
void uf_single_run_close(uf_single_run *run);

/* The graph of the input's own shape. */
static inline const uf_graph *uf_single_run_graph(const uf_single_run *run) {
    return run->extent.graph ? run->extent.graph : run->graph;
}

/* For the ops [first, end). The caller frees it. */
uf_recording uf_new_recording(const uf_single_run *run, size_t first, size_t end);

/* `recording` may be NULL. The first faulty run completes the log that the options asked for. */
bool uf_run_clean(uf_single_run *run, uf_recording *recording, unflip_error *err);
bool uf_run_faulty(uf_single_run *run, uf_recording *recording, unflip_error *err);

#endif
