/* The team's inner parts. A runner is one thread's executors and the batch that it is putting together. */
#ifndef UF_RUNTIME_RUNNER_H
#define UF_RUNTIME_RUNNER_H

#include "graph/executor.h"
#include "runtime/team.h"

typedef struct {
    uf_executor *executors[UF_PARTS];
    UF_ARRAY(uf_sequence) sequences;
    UF_ARRAY(uf_window) windows;
    uf_taps taps;
    size_t rows;
} uf_runner;

/* A job that is being decoded. */
typedef struct {
    uf_job *job;
    uf_decoding state;
    const int32_t *prompt;
    size_t prompt_length, most_steps;
    size_t step;                      /* the next, counting the prompt's */
    bool on_track;                    /* so far the same as the clean run */
    bool done, copied;                /* copied: its result is the clean run's */
    size_t first_sequence, sequences; /* in this step's batch */
    uf_records histories;             /* [beam][position] */
} uf_lane;

struct uf_team {
    unflip_model *model;
    const uf_graph *graph;
    const uf_protection *protection;
    unflip_mode mode;
    uf_generation generation;
    uf_pool *pool;
    uf_runner *runners; /* one for each thread */
    const bool *changed;

    UF_ARRAY(uf_job *) pending;
    UF_ARRAY(size_t) batches; /* where each starts among the pending */
    UF_ARRAY(uf_lane) lanes;
    size_t active; /* the first lanes, which are in use */
    UF_ARRAY(uf_job *) admitted;
    uf_tokens written; /* where ids become text */

    pthread_mutex_t blocks_lock;
    uf_records spare_blocks;
    size_t block_size; /* floats */

    struct uf_pulse *pulse; /* a session's progress, or NULL */
};

/* trace.c */
bool uf_trace_add(uf_team *team, uf_trace *trace, uf_records *records, size_t end, size_t size,
                  unflip_error *err);
float *uf_trace_record(uf_team *team, uf_trace *trace, size_t size, unflip_error *err);
void uf_trace_clear(uf_team *team, uf_trace *trace);
void uf_trace_free(uf_trace *trace);
float *uf_new_block(const uf_team *team, unflip_error *err);
void uf_free_block(const uf_device *device, float *block);

/* runner.c */
void uf_runner_begin(uf_runner *runner);
bool uf_runner_add(const uf_team *team, uf_runner *runner, uf_job *job, uf_part part, uf_sequence sequence,
                   int beam, unflip_error *err);
uf_executor *uf_runner_executor(const uf_team *team, uf_runner *runner, uf_part part, unflip_error *err);
bool uf_runner_execute(const uf_team *team, uf_runner *runner, uf_part part, uf_pool *pool,
                       unflip_error *err);
void uf_runner_free(uf_runner *runner);
void uf_job_absorb(uf_job *job, const uf_sequence *sequence);
void uf_job_alarm(uf_job *job); /* something at rest was damaged */
bool uf_job_copy_clean(uf_job *job, unflip_error *err);
bool uf_job_set_text(uf_job *job, const char *text, unflip_error *err); /* copies it */
bool uf_part_changed(const uf_team *team, uf_part part);                /* by weight faults */
bool uf_part_struck(const uf_team *team, const uf_job *job, uf_part part);

/* encode.c: runs the jobs' encoder, and finishes them if that is all there is. */
bool uf_encode_jobs(uf_team *team, uf_job *const *jobs, size_t count, unflip_error *err);

/* decode.c */
bool uf_decode_jobs(uf_team *team, uf_job **jobs, size_t count, unflip_error *err);

#endif
