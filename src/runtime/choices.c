/* Scores the choices that follow a context. The context is fed once, and each choice is a beam that attends
 * to its keys and values. Beside a kept clean run, only the rows that a fault has reached are computed. */
#include "kernels/scalar.h"
#include "runtime/digests.h"
#include "runtime/progress.h"
#include "runtime/runner.h"

enum {
    CHUNK_TOKENS = 192,
    BATCH_ROWS = 384,
    SPARSE_BATCH_ROWS = 1024, /* beside a clean run, few of them are computed */
    CACHE_BYTES = 1 << 28,    /* of the jobs that run together */
    MOST_KEPT_BYTES = 1 << 30
};

/* Some tokens of a context or of a choice, which are fed together. */
typedef struct {
    uf_job *job;
    int choice; /* UF_NONE for the context */
    uf_feed feed;
    size_t history;   /* where a choice's records start among the job's `chosen` */
    uf_records clean; /* the clean run's, of these tokens */
    bool intact;      /* its logits were, and so was their scoring */
} chunk;

typedef struct {
    uf_scheduler *scheduler;
    UF_ARRAY(chunk) chunks;
    chunk *batch; /* the first of those that the runner holds */
} scoring;

/* A user's own guard keeps notes of a whole input, and a GPU does not compare a history with the clean one.
 */
size_t uf_kept_choice_bytes(const uf_scheduler *scheduler, size_t tokens) {
    const uf_schedule *schedule = scheduler->schedules[UF_DECODER];
    if (scheduler->mode != UNFLIP_SCORE || !schedule || schedule->whole_run.fixed ||
        !scheduler->model->backend->host_rows)
        return 0;
    return tokens * schedule->whole_run.token <= MOST_KEPT_BYTES ? tokens * schedule->whole_run.token : 0;
}

static size_t choices_of(const uf_job *job) {
    return job->input->choice_tokens.count;
}

/* With the context's. */
static size_t rows_of_choice(const uf_job *job, size_t choice) {
    return job->input->context_tokens + job->input->choice_tokens.items[choice] - 1;
}

static bool is_guarded(const uf_scheduler *scheduler) {
    return scheduler->protection->code != NULL;
}

/* Under `repair`, the sums are signed while they wait for the next batch. */
static uint64_t sums_digest(const uf_job *job) {
    return uf_floats_digest(job->result.vector, job->result.width);
}

static void verify_sums(const uf_scheduler *scheduler, uf_job *job) {
    if (is_guarded(scheduler) && job->verdict == UF_ACCEPT && sums_digest(job) != job->digest)
        uf_job_alarm(job);
}

/* `chosen` lists each choice's history in turn: the context's records, and then its own. */
static bool open_job(uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    uf_cache *cache = &job->cache;
    cache->whole = job->keep && uf_kept_choice_bytes(scheduler, job->input->tokens) > 0;
    const size_t size = cache->whole ? scheduler->schedules[UF_DECODER]->whole_run.token
                                     : uf_cache_size(scheduler, UF_DECODER);
    bool ok =
        uf_cache_extend(cache, &scheduler->blocks, &cache->prompt, job->input->context_tokens, size, err);
    for (size_t choice = 0; ok && choice < choices_of(job); choice++) {
        const size_t end = cache->chosen.count + rows_of_choice(job, choice);
        for (size_t t = 0; ok && t < cache->prompt.count; t++)
            ok = UF_PUSH(&cache->chosen, cache->prompt.items[t], err);
        ok = ok && uf_cache_extend(cache, &scheduler->blocks, &cache->chosen, end, size, err);
        job->result.vector[choice] = 0;
        job->result.vector[choices_of(job) + choice] = 1;
    }
    job->source_changed = false;
    if (is_guarded(scheduler))
        job->digest = sums_digest(job);
    return ok;
}

/* A job feeds a chunk of its context in each round, and when that is done, a chunk of every choice. */
static bool list_chunks(scoring *s, uf_job *job, size_t round, unflip_error *err) {
    const size_t context = job->input->context_tokens, context_rounds = UF_CEIL_DIV(context, CHUNK_TOKENS);
    const int32_t *ids = job->input->ids.items;
    if (round < context_rounds) {
        const size_t past = round * CHUNK_TOKENS;
        const uf_feed feed = {
            .tokens = UF_MIN(CHUNK_TOKENS, context - past), .past = past, .ids = ids + past};
        return UF_PUSH(&s->chunks, ((chunk){.job = job, .choice = UF_NONE, .feed = feed}), err);
    }
    const size_t past = context + (round - context_rounds) * CHUNK_TOKENS;
    for (size_t choice = 0, history = 0; choice < choices_of(job); choice++) {
        const size_t end = rows_of_choice(job, choice);
        if (past < end) {
            const chunk next = {
                .job = job,
                .choice = (int)choice,
                .feed = {.tokens = UF_MIN(CHUNK_TOKENS, end - past), .past = past, .ids = ids + past},
                .history = history};
            if (!UF_PUSH(&s->chunks, next, err))
                return false;
        }
        history += end, ids += job->input->choice_tokens.items[choice];
    }
    return true;
}

static char *const *history_in(const uf_cache *cache, const chunk *c) {
    return c->choice == UF_NONE ? cache->prompt.items : cache->chosen.items + c->history;
}

static bool has_clean_rows(const uf_job *job) {
    return job->clean && job->clean->cache.whole;
}

static bool add_chunk(const uf_scheduler *scheduler, chunk *c, unflip_error *err) {
    uf_job *job = c->job;
    const size_t past = c->feed.past, tokens = c->feed.tokens;
    /* A kept run computes every row, so bounds must see every row in the others too. */
    const bool may_prune = !scheduler->protection->guards_sites || is_guarded(scheduler);
    const size_t unused = UF_MIN(tokens, UF_MAX(job->extent.first_output, past) - past);
    if (has_clean_rows(job))
        c->clean.tokens = history_in(&job->clean->cache, c) + past;
    const uf_sequence sequence = {.feed = c->feed,
                                  .output_first = may_prune ? unused : 0,
                                  .output_end = tokens,
                                  .history = history_in(&job->cache, c),
                                  .clean = has_clean_rows(job) ? &c->clean : NULL,
                                  .keep.tokens = history_in(&job->cache, c) + past,
                                  .keep_all = job->cache.whole,
                                  .cache_changed = job->source_changed,
                                  .first_changed_op = job->first_changed_op};
    return uf_runner_add(scheduler, scheduler->runners, job, UF_DECODER, sequence, UF_MAX(c->choice, 0), err);
}

/* What a row of logits says of the token after it. */
typedef struct {
    const float *logits;
    float greatest; /* NaN unless all are finite */
    double log_sum;
} prediction;

static prediction predict(const uf_scheduler *scheduler, size_t sequence, size_t row) {
    const uf_kernels *kernels = scheduler->graph->kernels;
    const size_t vocabulary = scheduler->model->loaded->vocabulary;
    prediction p = {.logits =
                        uf_executor_output(scheduler->runners->executors[UF_DECODER], sequence, 0, row)};
    if (!isnan(p.greatest = kernels->greatest(p.logits, vocabulary)))
        p.log_sum = uf_log(kernels->sum_exp(p.logits, vocabulary, p.greatest));
    return p;
}

typedef struct {
    double log_likelihood;
    bool greedy;
} choice_score;

static void add_token(choice_score *score, const prediction *p, int32_t token) {
    score->log_likelihood += (double)p->logits[token] - p->greatest - p->log_sum;
    score->greedy &= p->logits[token] == p->greatest;
}

static choice_score score_so_far(const uf_job *job, size_t choice) {
    return (choice_score){.log_likelihood = job->result.vector[choice],
                          .greedy = job->result.vector[choices_of(job) + choice] != 0};
}

/* Gives the scores that the chunk changes, at their choices' places in `scores`. The context's last row
 * predicts the first token of every choice. */
static void score_chunk(const uf_scheduler *scheduler, const chunk *c, size_t sequence,
                        choice_score *scores) {
    const uf_encoded *input = c->job->input;
    if (c->choice == UF_NONE) {
        const prediction p = predict(scheduler, sequence, c->feed.tokens - 1);
        for (size_t choice = 0, at = input->context_tokens; choice < choices_of(c->job); choice++) {
            scores[choice] = (choice_score){.greedy = true};
            add_token(&scores[choice], &p, input->ids.items[at]);
            at += input->choice_tokens.items[choice];
        }
        return;
    }
    scores[c->choice] = score_so_far(c->job, (size_t)c->choice);
    for (size_t row = 0; row < c->feed.tokens; row++) {
        const prediction p = predict(scheduler, sequence, row);
        add_token(&scores[c->choice], &p, c->feed.ids[row + 1]);
    }
}

static float as_stored(double log_likelihood) {
    return uf_canonical((float)log_likelihood);
}

/* Chunks of one batch write to different choices. Under `repair` each is scored twice. */
static void use_logits(void *context, size_t sequence, size_t worker) {
    (void)worker;
    const scoring *s = context;
    const uf_scheduler *scheduler = s->scheduler;
    chunk *c = &s->batch[sequence];
    const bool in_context = c->choice == UF_NONE;
    const size_t count = choices_of(c->job), first = in_context ? 0 : (size_t)c->choice;
    c->intact = true;
    if (c->job->verdict != UF_ACCEPT || c->feed.past + c->feed.tokens < c->job->input->context_tokens)
        return;
    choice_score scores[UF_MAX_CHOICES] = {0}, again[UF_MAX_CHOICES] = {0};
    score_chunk(scheduler, c, sequence, scores);
    if (is_guarded(scheduler))
        score_chunk(scheduler, c, sequence, again);
    for (size_t choice = first; choice < (in_context ? count : first + 1); choice++) {
        float *sum = &c->job->result.vector[choice];
        const float second = as_stored(again[choice].log_likelihood);
        *sum = as_stored(scores[choice].log_likelihood);
        sum[count] = scores[choice].greedy;
        c->intact &= !is_guarded(scheduler) || (uf_floats_digest(sum, 1) == uf_floats_digest(&second, 1) &&
                                                sum[count] == (float)again[choice].greedy);
    }
    for (size_t row = in_context ? c->feed.tokens - 1 : 0; row < c->feed.tokens; row++)
        c->intact &= uf_output_intact(scheduler->runners->executors[UF_DECODER], sequence, 0, row);
}

static void absorb(const uf_scheduler *scheduler, uf_job *job, const uf_sequence *sequence) {
    uf_job_absorb(job, sequence);
    verify_sums(scheduler, job);
    if (sequence->cache_changed &&
        (!job->source_changed || sequence->first_changed_op < job->first_changed_op))
        job->source_changed = true, job->first_changed_op = sequence->first_changed_op;
}

static bool run_batch(scoring *s, unflip_error *err) {
    uf_scheduler *scheduler = s->scheduler;
    const uf_runner *runner = scheduler->runners;
    const size_t count = runner->sequences.count;
    if (!uf_runner_execute(scheduler, scheduler->runners, UF_DECODER, scheduler->pool, err))
        return false;
    for (size_t i = 0; i < count; i++)
        absorb(scheduler, s->batch[i].job, &runner->sequences.items[i]);
    uf_parallel(scheduler->pool, count, use_logits, s);
    for (const chunk *c = s->batch; c < s->batch + count; c++) {
        if (!c->intact)
            uf_job_alarm(c->job);
        if (is_guarded(scheduler))
            c->job->digest = sums_digest(c->job);
    }
    return uf_progress_count(scheduler->progress, 0, 0, err);
}

static bool run_round(scoring *s, unflip_error *err) {
    uf_runner *runner = s->scheduler->runners;
    for (size_t next = 0; next < s->chunks.count;) {
        s->batch = s->chunks.items + next;
        const size_t most_rows = s->scheduler->model->backend->breadth *
                                 (has_clean_rows(s->batch->job) ? SPARSE_BATCH_ROWS : BATCH_ROWS);
        for (uf_runner_begin(runner); next < s->chunks.count && runner->rows < most_rows; next++)
            if (!add_chunk(s->scheduler, &s->chunks.items[next], err))
                return false;
        if (!run_batch(s, err))
            return false;
    }
    return true;
}

static void verify_records(const uf_scheduler *scheduler, uf_job *job) {
    uf_executor *executor = scheduler->runners->executors[UF_DECODER];
    const size_t context = job->cache.prompt.count;
    bool intact = uf_cache_intact(executor, job->cache.prompt.items, context);
    for (size_t choice = 0, history = 0; choice < choices_of(job); history += rows_of_choice(job, choice++)) {
        char *const *records = job->cache.chosen.items + history;
        intact = intact && !memcmp(records, job->cache.prompt.items, context * sizeof *records) &&
                 uf_cache_intact(executor, records + context, rows_of_choice(job, choice) - context);
    }
    if (!intact)
        uf_job_alarm(job);
}

static void write_result(uf_job *job) {
    unflip_result *result = &job->result;
    double loss = 0;
    for (size_t choice = 0; choice < choices_of(job); choice++)
        loss -= result->vector[choice];
    result->finite = isfinite(loss);
    result->loss = result->finite ? loss : NAN;
    result->tokens = job->input->tokens - job->input->context_tokens;
    uf_pick_choice(result);
}

/* The job's digest is of the first copy of its result, and the session compares the second with it. */
static void close_job(uf_scheduler *scheduler, uf_job *job) {
    if (job->verdict == UF_ACCEPT)
        verify_records(scheduler, job);
    write_result(job);
    if (is_guarded(scheduler)) {
        const uint64_t digest = uf_output_digest(&job->result);
        verify_sums(scheduler, job);
        job->digest = digest;
        write_result(job);
    }
    if (!job->keep)
        uf_cache_clear(&job->cache, &scheduler->blocks);
}

static bool run_together(scoring *s, uf_job *const *jobs, size_t count, unflip_error *err) {
    for (size_t i = 0; i < count; i++)
        if (!open_job(s->scheduler, jobs[i], err))
            return false;
    for (size_t round = 0; !round || s->chunks.count; round++) {
        s->chunks.count = 0;
        for (size_t i = 0; i < count; i++)
            if (jobs[i]->verdict == UF_ACCEPT && !list_chunks(s, jobs[i], round, err))
                return false;
        if (!run_round(s, err))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        close_job(s->scheduler, jobs[i]);
    return uf_progress_count(s->scheduler->progress, count, 0, err);
}

bool uf_score_choices(uf_scheduler *scheduler, uf_job **jobs, size_t *count, unflip_error *err) {
    const size_t all = *count;
    *count = 0;
    for (size_t i = 0; i < all; i++) {
        uf_job *job = jobs[i];
        if (!choices_of(job))
            jobs[i] = jobs[*count], jobs[(*count)++] = job;
    }
    scoring s = {.scheduler = scheduler};
    bool ok = true;
    for (size_t first = *count, end = first; ok && first < all; first = end) {
        for (size_t bytes = 0; end < all && bytes < CACHE_BYTES; end++)
            bytes += scheduler->blocks.block_size +
                     jobs[end]->input->tokens * uf_cache_size(scheduler, UF_DECODER);
        ok = run_together(&s, jobs + first, end - first, err);
    }
    free(s.chunks.items);
    return ok;
}
