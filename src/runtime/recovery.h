/* What happens around a pass under `repair`, and after one that failed: schedules are verified, damage is
 * mended, and each input is run again, on another core if need be, or refused. */
#ifndef UF_RUNTIME_RECOVERY_H
#define UF_RUNTIME_RECOVERY_H

#include "runtime/engine.h"

struct uf_job;
struct uf_scheduler;

/* A job's, from the start of its run. */
typedef struct {
    uf_suspect suspect; /* of its last pass */
    int failures;       /* passes whose failure no mended damage explains */
    uf_suspect earlier; /* of the last of those */
    bool avoids_core;   /* two of them in a row failed on that one */
} uf_job_recovery;

/* A scheduler's. */
typedef struct {
    uf_constants *constants;   /* its schedules; NULL unless the protection repairs */
    const uf_constants *graph; /* the model's for the scheduler's graph, where that is a variant's */
    double deadline;           /* on the clock of uf_seconds; 0 for none */
    int stalls;                /* passes in a row after which no job was finished */
    size_t pending;            /* jobs before the last pass */

    /* Of the last pass. */
    uint64_t mends; /* the model's, at its start */
    bool constants_damaged;
    int avoided_core; /* or UF_NONE */
    bool hopeless;    /* it met damage that cannot be mended */
} uf_recovery;

/* Once the scheduler has its schedules. */
bool uf_recovery_init(struct uf_scheduler *scheduler, unflip_error *err);

/* Runs one pass over the jobs. */
bool uf_run_guarded_pass(struct uf_scheduler *scheduler, struct uf_job **jobs, size_t count,
                         unflip_error *err);

/* After a pass, mends the damage that it met; then says for each pending job whether it gets another. Damage
 * that cannot be mended makes bad results, which is no error here. */
void uf_mend_after_pass(struct uf_scheduler *scheduler, uf_weight_strike *strike);
bool uf_job_runs_again(const struct uf_scheduler *scheduler, struct uf_job *job);

#endif
