#ifndef UF_RUNTIME_SESSION_H
#define UF_RUNTIME_SESSION_H

#include "base/file.h"
#include "runtime/pulse.h"
#include "runtime/slice.h"

typedef struct {
    uf_fault_options options;
    uf_faults faults;
    uf_weight_strike weights;
    bool weights_counted;
    uf_output log;
    size_t inputs;
    unflip_injected injected;
} uf_injection;

struct unflip_session {
    unflip_model *model;
    unflip_session_options options;
    uf_protection *protection; /* its own, or NULL for the model's */
    uf_pulse pulse;
    uf_pool *pool;
    uf_team *teams[UNFLIP_SCORE + 1];
    uf_slice slice;
    uf_result_store results;
    uf_injection *injection;
};

/* Made on first use. */
uf_team *uf_session_team(unflip_session *session, unflip_mode mode, unflip_error *err);

/* inject.c: runs the session's slice with its injection's faults. */
bool uf_run_injected(unflip_session *session, uf_team *team, unflip_error *err);
void uf_injection_free(uf_injection *injection);

/* Sorts the job's log, and writes it. */
void uf_write_log(FILE *file, const char *cell, uf_job *job);

#endif
