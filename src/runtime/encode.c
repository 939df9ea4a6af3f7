/* The encoder's part of a pass. Plenty of work goes to the threads a batch each, with no waiting between ops;
 * a little is run as one batch whose ops they share. */
#include "kernels/scalar.h"
#include "ops/ops.h"
#include "runtime/digests.h"
#include "runtime/progress.h"
#include "runtime/runner.h"

enum {
    BATCH_ROWS = 288,
    SPARSE_BATCH_ROWS = 768, /* beside a clean run, few rows are computed at first */
    SPARSE_BATCH_JOBS = 8,   /* enough for the faults of one place to meet as twins */
    LEAST_ROWS_A_THREAD = 96,
    PLENTY_OF_JOBS = 4, /* for each thread */
    SHARING_LOSS = 8    /* percent, when threads share each op */
};

typedef struct {
    uf_scheduler *scheduler;
    uf_job *const *jobs;
    uf_pool *sharing;
} work;

static bool has_decoder(const uf_scheduler *scheduler) {
    return scheduler->mode == UNFLIP_WRITE;
}

static size_t output_rows(const uf_scheduler *scheduler, const uf_encoded *input) {
    const bool by_token =
        scheduler->mode == UNFLIP_CLASSIFY && uf_head_reads_tokens(scheduler->model->loaded->head.kind);
    return by_token ? input->tokens : 1;
}

/* Gives the sequence records for its keys and values or, in a run that is kept, for all that lasts. */
static bool give_records(uf_scheduler *scheduler, uf_job *job, uf_sequence *sequence, unflip_error *err) {
    uf_cache *cache = &job->cache;
    sequence->keep_all = cache->whole =
        job->keep && uf_scheduler_kept_bytes(scheduler, job->input->tokens) > 0;
    const uf_footprint size = cache->whole ? scheduler->schedules[UF_ENCODER]->whole_run
                                           : (uf_footprint){.token = uf_cache_size(scheduler, UF_ENCODER)};
    if ((size.token &&
         !uf_cache_extend(cache, &scheduler->blocks, &cache->source, job->input->tokens, size.token, err)) ||
        (size.fixed && !(sequence->keep.fixed = uf_cache_record(cache, &scheduler->blocks, size.fixed, err))))
        return false;
    sequence->keep.tokens = size.token ? cache->source.items : NULL;
    cache->whole_run = sequence->keep;
    return true;
}

static uf_feed feed_of(const uf_encoded *input) {
    return (uf_feed){.tokens = input->tokens,
                     .ids = input->ids.items,
                     .arrays = input->arrays.items,
                     .positions = input->positions.count ? input->positions.items : NULL,
                     .second_start = input->second_start,
                     .pool_first = input->pool_first};
}

/* The executor guards a sequence only from the start of its batch. */
static bool was_fed(const uf_job *job, const uf_sequence *sequence) {
    const uf_feed feed = feed_of(job->input);
    return !memcmp(&feed, &sequence->feed, sizeof feed);
}

static bool add_job(uf_scheduler *scheduler, uf_runner *runner, uf_job *job, unflip_error *err) {
    uf_sequence sequence = {.feed = feed_of(job->input),
                            .output_end = output_rows(scheduler, job->input),
                            .clean =
                                job->clean && job->clean->cache.whole ? &job->clean->cache.whole_run : NULL};
    return give_records(scheduler, job, &sequence, err) &&
           uf_runner_add(scheduler, runner, job, UF_ENCODER, sequence, 0, err);
}

/* The outputs lie end to end in the result, each in the order of its own axes. */
static void read_output(const uf_scheduler *scheduler, const uf_executor *executor, size_t sequence,
                        uf_job *job) {
    const uf_ports *ports = &scheduler->schedules[UF_ENCODER]->entry->outputs;
    unflip_result *result = &job->result;
    bool intact = true;
    result->finite = true;
    for (size_t port = 0, done = 0; port < ports->count && done < result->width; port++) {
        const uf_value *value = &scheduler->graph->ops.items[ports->items[port].op].value;
        const size_t rows = uf_value_rows(value, output_rows(scheduler, job->input)),
                     step = uf_channel_step(value);
        for (size_t r = 0; r < rows; r++) {
            const float *row = uf_executor_output(executor, sequence, port, r);
            float *to = result->vector + done + r / step * step * value->width + r % step;
            for (size_t i = 0; i < value->width; i++)
                to[i * step] = uf_canonical(row[i]);
            result->finite &= !isnan(scheduler->graph->kernels->greatest(row, value->width));
            intact &= uf_output_intact(executor, sequence, port, r);
        }
        done += rows * value->width;
    }
    if (!intact)
        uf_job_alarm(job);
}

/* Under `repair` the copy is made twice, and the digest stands for it from then on. */
static void take_output(const uf_scheduler *scheduler, const uf_executor *executor, size_t sequence,
                        uf_job *job) {
    read_output(scheduler, executor, sequence, job);
    if (!scheduler->protection->code || job->verdict != UF_ACCEPT)
        return;
    job->digest = uf_output_digest(&job->result);
    read_output(scheduler, executor, sequence, job);
    if (uf_output_digest(&job->result) != job->digest)
        uf_job_alarm(job);
}

static bool run_batch(void *context, size_t batch, size_t worker, unflip_error *err) {
    const work *w = context;
    uf_scheduler *scheduler = w->scheduler;
    uf_runner *runner = &scheduler->runners[worker];
    uf_job *const *jobs = w->jobs + scheduler->batches.items[batch];
    const size_t count = scheduler->batches.items[batch + 1] - scheduler->batches.items[batch];
    uf_runner_begin(runner);
    for (size_t i = 0; i < count; i++)
        if (!add_job(scheduler, runner, jobs[i], err))
            return false;
    if (!uf_runner_execute(scheduler, runner, UF_ENCODER, w->sharing, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        uf_job_absorb(jobs[i], &runner->sequences.items[i]);
        if (jobs[i]->signs_result && !was_fed(jobs[i], &runner->sequences.items[i]))
            uf_job_alarm(jobs[i]);
        jobs[i]->source_changed = runner->sequences.items[i].cache_changed;
        if (!has_decoder(scheduler) && jobs[i]->verdict == UF_ACCEPT)
            take_output(scheduler, runner->executors[UF_ENCODER], i, jobs[i]);
    }
    return uf_progress_count(scheduler->progress, has_decoder(scheduler) ? 0 : count, worker, err);
}

static size_t rows_of(const uf_scheduler *scheduler, const uf_job *job) {
    return UF_MAX(job->input->tokens, scheduler->least_rows);
}

/* Cuts the jobs into `batches` stretches of about equal rows. */
static bool cut(uf_scheduler *scheduler, uf_job *const *jobs, size_t count, size_t rows, size_t batches,
                unflip_error *err) {
    scheduler->batches.count = 0;
    for (size_t i = 0, before = 0, last = SIZE_MAX; i < count; before += rows_of(scheduler, jobs[i++])) {
        const size_t batch = (before + rows_of(scheduler, jobs[i]) / 2) * batches / rows;
        if (batch != last && !UF_PUSH(&scheduler->batches, i, err))
            return false;
        last = batch;
    }
    return UF_PUSH(&scheduler->batches, count, err);
}

/* Whether threads that each take the next batch would end at about the same time. */
static bool ends_evenly(const uf_scheduler *scheduler, uf_job *const *jobs, size_t rows, size_t threads) {
    size_t loads[UF_MAX_THREADS] = {0}, most = 0;
    for (size_t b = 0; b + 1 < scheduler->batches.count; b++) {
        size_t *least = loads;
        for (size_t t = 1; t < threads; t++)
            least = loads[t] < *least ? &loads[t] : least;
        for (size_t i = scheduler->batches.items[b]; i < scheduler->batches.items[b + 1]; i++)
            *least += rows_of(scheduler, jobs[i]);
        most = UF_MAX(most, *least);
    }
    return 100 * most * threads <= (100 + SHARING_LOSS) * rows;
}

bool uf_encode_jobs(uf_scheduler *scheduler, uf_job *const *jobs, size_t count, unflip_error *err) {
    if (!count)
        return true;
    const size_t threads = uf_pool_size(scheduler->pool), breadth = scheduler->model->backend->breadth;
    size_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += rows_of(scheduler, jobs[i]);
    const bool sparse = jobs[0]->clean && jobs[0]->clean->cache.whole;
    const size_t batch_rows =
        breadth * (sparse ? UF_MAX(SPARSE_BATCH_ROWS, SPARSE_BATCH_JOBS * rows / count) : BATCH_ROWS);
    const size_t batches = UF_CEIL_DIV(rows, batch_rows);
    bool apart = count >= threads && rows >= LEAST_ROWS_A_THREAD * breadth * threads;
    if (apart && !cut(scheduler, jobs, count, rows, UF_ROUND_UP(batches, threads), err))
        return false;
    apart = apart &&
            (count >= PLENTY_OF_JOBS * threads || (!sparse && ends_evenly(scheduler, jobs, rows, threads)));
    if (!apart && !cut(scheduler, jobs, count, rows, batches, err))
        return false;
    work w = {.scheduler = scheduler, .jobs = jobs, .sharing = apart ? NULL : scheduler->pool};
    return uf_parallel_try(apart ? scheduler->pool : NULL, scheduler->batches.count - 1, run_batch, &w, err);
}

/* A batch holds the jobs whose middles lie in its stretch, so it overhangs by half a job at each end. */
bool uf_encode_reserve(uf_scheduler *scheduler, size_t count, size_t tokens, unflip_error *err) {
    const size_t threads = uf_pool_size(scheduler->pool),
                 rows = UF_MIN(count * tokens, BATCH_ROWS + tokens + 1);
    const uf_batch_size size = {.sequences = UF_MIN(count, BATCH_ROWS / UF_MAX(1, scheduler->least_rows) + 2),
                                .tokens = rows,
                                .keys = tokens};
    bool ok = UF_RESERVE(&scheduler->batches, count + 1, err);
    for (size_t i = 0; ok && i < (count >= threads ? threads : 1); i++)
        ok = uf_runner_reserve(scheduler, &scheduler->runners[i], UF_ENCODER, size,
                               i ? NULL : scheduler->pool, err);
    return ok;
}
