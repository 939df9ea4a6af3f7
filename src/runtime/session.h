#ifndef UF_RUNTIME_SESSION_H
#define UF_RUNTIME_SESSION_H

#include "base/file.h"
#include "runtime/batch.h"
#include "runtime/fault_files.h"
#include "runtime/isolation.h"
#include "runtime/progress.h"

typedef struct {
    uf_fault_options options;
    uf_faults faults;
    uf_weight_strike weights;
    bool weights_counted;
    uf_fault_log log;
    size_t inputs;
    unflip_injected injected;
} uf_injection;

struct unflip_session {
    unflip_model *model;
    unflip_session_options options;
    uf_protection *protection; /* its own, or NULL for the model's */
    uf_progress progress;
    uf_pool *pool;
    uf_scheduler *schedulers[UNFLIP_SCORE + 1];
    uf_batch batch;
    uf_result_store results;
    uf_injection *injection;
    unflip_error rejection; /* of the last call's first input that could not be read */
    uf_isolation isolation;
};

/* unflip_run in this process, except that a bad result is no failure. `first` numbers the inputs in messages.
 */
bool uf_run_here(unflip_session *session, unflip_mode mode, const unflip_input *inputs, size_t count,
                 size_t first, unflip_result *results, unflip_error *err);

/* Made on first use. */
uf_scheduler *uf_session_scheduler(unflip_session *session, unflip_mode mode, unflip_error *err);

/* inject.c: runs the session's batch with its injection's faults. */
bool uf_run_injected(unflip_session *session, uf_scheduler *scheduler, unflip_error *err);
void uf_injection_free(uf_injection *injection);

/* Sorts the job's log, and writes it. */
void uf_write_log(FILE *file, const char *cell, uf_job *job);

#endif
