/* Runs jobs, each an input with its faults, under one protection: in batches, on a pool's threads, and again
 * where the guard asks for it. */
#ifndef UF_RUNTIME_TEAM_H
#define UF_RUNTIME_TEAM_H

#include "fault/activations.h"
#include "models/predictions.h"
#include "runtime/engine.h"

typedef UF_ARRAY(float *) uf_records;

typedef struct {
    size_t fed; /* tokens */
    double loss;
    uf_search search;
} uf_decoding;

/* What a run has computed: enough to go on decoding, or, kept whole, for faulty runs to start from. */
typedef struct {
    uf_records source, prompt; /* a record for each token of the encoder, and of the decoder's prompt */
    bool whole;                /* the encoder's hold every site */
    UF_ARRAY(uf_choice_node) nodes;
    uf_records chosen;           /* a record for each node that has been fed */
    UF_ARRAY(uf_decoding) steps; /* the state before each, where the run is kept */
    uf_records blocks;           /* the memory that its own records lie in */
    size_t block_used;
    const uf_device *device; /* whose memory that is, or NULL */
} uf_trace;

/* All zeros to start; reusing one avoids allocation. */
typedef struct uf_job {
    const uf_encoded *input;
    uf_strike strike;
    const struct uf_job *clean; /* a kept run of the same input and protection to reuse, or NULL */
    bool keep;
    bool may_abandon; /* as a sequence may */
    bool idle;        /* left as it is by uf_team_run */

    unflip_result result; /* its vector, text and predictions are the job's */
    uf_extent extent;
    unsigned alarms, repairs;

    uf_trace trace;
    UF_ARRAY(float) vector;
    uf_bytes text;
    uf_prediction_memory predicted;
    uf_verdict verdict;
    int pass;
    bool weights_verified, source_changed;
    uint64_t digest;
} uf_job;

typedef struct uf_team uf_team;

/* `pool` may be NULL. One caller at a time. */
uf_team *uf_team_new(unflip_model *model, const uf_protection *protection, unflip_mode mode,
                     const unflip_session_options *options, uf_pool *pool, unflip_error *err);
void uf_team_free(uf_team *team); /* NULL is allowed */

/* Readies a job to run without faults, or with no input makes it idle. A kept trace's memory goes back to the
 * team. */
void uf_job_reset(uf_team *team, uf_job *job, const uf_encoded *input);
void uf_job_free(uf_job *job);

/* `weights`, unless NULL, is struck first and taken back at the end, so every job starts from the same
 * damage. A result that is known to be bad is no failure here. */
bool uf_team_run(uf_team *team, uf_job *jobs, size_t count, uf_weight_strike *weights, unflip_error *err);

/* The rows of a run that read so many tokens, and fed so many to its decoder. */
uf_extent uf_team_extent(const uf_team *team, size_t tokens, size_t fed);

/* A hash of the settings that decide what text is written. */
uint64_t uf_team_decoding_hash(const uf_team *team);

/* About how much memory keeping the run of so many tokens takes; 0 if that is too much, and only its result
 * is kept. */
size_t uf_team_trace_bytes(const uf_team *team, size_t tokens);

#endif
