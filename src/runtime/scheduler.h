/* Runs jobs, each an input with its faults, under one protection: in batches, on a pool's threads, and again
 * where the guard asks for it. */
#ifndef UF_RUNTIME_SCHEDULER_H
#define UF_RUNTIME_SCHEDULER_H

#include "decode/cache.h"
#include "fault/activations.h"
#include "models/predictions.h"
#include "runtime/recovery.h"

/* All zeros to start; reusing one avoids allocation. */
typedef struct uf_job {
    const uf_encoded *input;
    uf_strike strike;
    const struct uf_job *clean; /* a kept run of the same input and protection to reuse, or NULL */
    bool keep;
    bool may_abandon;  /* as a sequence may */
    bool idle;         /* left as it is by uf_scheduler_run */
    bool signs_result; /* under `repair`: `digest` ends as uf_result_digest, unless something was damaged */

    unflip_result result; /* its vector, text and predictions are the job's */
    uf_extent extent;
    unsigned alarms, repairs;

    uf_cache cache;
    UF_ARRAY(float) vector;
    uf_bytes text;
    uf_prediction_memory predicted;
    uf_verdict verdict;
    int pass;
    bool waits; /* for the turn of its input's shape */
    bool weights_verified, source_changed;
    int first_changed_op; /* of an input with choices, as in uf_sequence; `source_changed` says if any is */
    uf_job_recovery recovery;
    /* Of its output: under `twice` the first pass's, and under `repair` as it was verified. */
    uint64_t digest;

    /* A session's. */
    bool rejected; /* its input could not be read */
    uint64_t input_digest;
} uf_job;

typedef struct uf_scheduler uf_scheduler;

/* `pool` may be NULL. One caller at a time. */
uf_scheduler *uf_scheduler_new(unflip_model *model, const uf_protection *protection, unflip_mode mode,
                               const unflip_session_options *options, uf_pool *pool, unflip_error *err);
void uf_scheduler_free(uf_scheduler *scheduler); /* NULL is allowed */

/* Readies a job to run without faults, or with no input makes it idle. A kept cache's memory goes back to the
 * scheduler. */
void uf_job_reset(uf_scheduler *scheduler, uf_job *job, const uf_encoded *input);
void uf_job_free(uf_job *job);

/* `weights`, unless NULL, is struck first and taken back at the end, so every job starts from the same
 * damage. A result that is known to be bad is no failure here. */
bool uf_scheduler_run(uf_scheduler *scheduler, uf_job *jobs, size_t count, uf_weight_strike *weights,
                      unflip_error *err);

/* The rows of a run that read so many tokens, and fed so many to its decoder. */
uf_extent uf_scheduler_extent(const uf_scheduler *scheduler, size_t tokens, size_t fed);

/* A hash of the settings that decide what text is written. */
uint64_t uf_scheduler_decoding_hash(const uf_scheduler *scheduler);

/* About how much memory keeping the run of so many tokens takes; 0 if that is too much, and only its result
 * is kept. */
size_t uf_scheduler_kept_bytes(const uf_scheduler *scheduler, size_t tokens);
size_t uf_kept_choice_bytes(const uf_scheduler *scheduler, size_t tokens); /* for an input with choices */

#endif
