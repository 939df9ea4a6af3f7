/* The scheduler's inner parts. A runner is one thread's executors and the batch that it is putting together.
 */
#ifndef UF_RUNTIME_RUNNER_H
#define UF_RUNTIME_RUNNER_H

#include "exec/executor.h"
#include "runtime/scheduler.h"

typedef struct {
    uf_executor *executors[UF_PARTS];
    UF_ARRAY(uf_sequence) sequences;
    UF_ARRAY(uf_struck_rows) struck_rows;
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
    uint64_t digest;                  /* of its choices after the last step */
    uint64_t logits_digest;           /* the sum of those of the rows that its result keeps */
    uf_record_list histories;         /* [beam][position] */
} uf_decoder_job;

/* For the inputs of one other shape. */
typedef struct {
    const uf_model *variant; /* held */
    uf_scheduler *scheduler;
    unflip_model *alone; /* where their variant stands alone */
} uf_shaped_scheduler;

struct uf_scheduler {
    unflip_model *model;
    const uf_graph *graph;
    const uf_protection *protection;
    bool shares_guard_data; /* with the back end */
    unflip_mode mode;
    bool keeps_logits; /* of a text that is scored */
    uf_generation generation;
    uf_pool *pool;
    uf_schedule *schedules[UF_PARTS]; /* of the entry points that the mode has */
    size_t least_rows;                /* that an input counts for, in the size of a batch */
    uf_runner *runners;               /* one for each thread */
    const bool *changed;

    UF_ARRAY(uf_job *) pending;
    UF_ARRAY(size_t) batches; /* where each starts among the pending */
    UF_ARRAY(uf_decoder_job) decoding;
    size_t active; /* the first of them, which are in use */
    UF_ARRAY(uf_job *) admitted;
    uf_bytes search_workspaces; /* one for each thread */
    uf_tokens written;          /* where ids become text */

    uf_block_pool blocks;
    uf_recovery recovery;
    uf_shaped_scheduler shaped;

    struct uf_progress *progress; /* a session's progress, or NULL */
};

/* Bytes in a token's record of keys and values; 0 where the mode has no such part, or it caches nothing. */
static inline size_t uf_cache_size(const uf_scheduler *scheduler, uf_part part) {
    return scheduler->schedules[part] ? scheduler->schedules[part]->entry->cache_size : 0;
}

/* scheduler.c */
uf_scheduler *uf_scheduler_of_graph(unflip_model *model, const uf_graph *graph,
                                    const uf_protection *protection, unflip_mode mode,
                                    const unflip_session_options *options, uf_pool *pool, unflip_error *err);
bool uf_run_pending(uf_scheduler *scheduler, uf_weight_strike *weights,
                    unflip_error *err); /* to their ends */

/* shapes.c */
bool uf_run_by_shape(uf_scheduler *scheduler, uf_job *jobs, size_t count, uf_weight_strike *weights,
                     unflip_error *err);
void uf_drop_variant_scheduler(uf_scheduler *scheduler);

/* runner.c */
void uf_runner_begin(uf_runner *runner);
bool uf_runner_add(const uf_scheduler *scheduler, uf_runner *runner, uf_job *job, uf_part part,
                   uf_sequence sequence, int beam, unflip_error *err);
uf_executor *uf_runner_executor(const uf_scheduler *scheduler, uf_runner *runner, uf_part part,
                                unflip_error *err);
bool uf_runner_execute(const uf_scheduler *scheduler, uf_runner *runner, uf_part part, uf_pool *pool,
                       unflip_error *err);
/* Takes now the memory for any batch of at most this size. */
bool uf_runner_reserve(const uf_scheduler *scheduler, uf_runner *runner, uf_part part, uf_batch_size size,
                       uf_pool *pool, unflip_error *err);
void uf_runner_free(uf_runner *runner);
void uf_job_absorb(uf_job *job, const uf_sequence *sequence);
void uf_job_alarm(uf_job *job); /* something at rest was damaged */
bool uf_job_copy_clean(uf_job *job, unflip_error *err);
bool uf_job_set_text(uf_job *job, const char *text, unflip_error *err); /* copies it */
bool uf_part_changed(const uf_scheduler *scheduler, uf_part part);      /* by weight faults */
bool uf_part_struck(const uf_scheduler *scheduler, const uf_job *job, uf_part part);

/* cache_faults.c: lands the faults that wait for the job's next step, which comes after its prompt. */
bool uf_strike_cache(uf_scheduler *scheduler, uf_decoder_job *decoding, unflip_error *err);

/* choices.c: runs the jobs whose inputs have choices, and leaves the others as the first *count. */
bool uf_score_choices(uf_scheduler *scheduler, uf_job **jobs, size_t *count, unflip_error *err);

/* encode.c runs the jobs' encoder, and finishes them if that is all there is. decode.c does the rest. Each
 * can reserve for `count` jobs at a time, of at most `tokens` tokens each. */
bool uf_encode_jobs(uf_scheduler *scheduler, uf_job *const *jobs, size_t count, unflip_error *err);
bool uf_encode_reserve(uf_scheduler *scheduler, size_t count, size_t tokens, unflip_error *err);
bool uf_decode_jobs(uf_scheduler *scheduler, uf_job **jobs, size_t count, unflip_error *err);
bool uf_decode_reserve(uf_scheduler *scheduler, uf_job *jobs, size_t count, size_t tokens, unflip_error *err);

#endif
