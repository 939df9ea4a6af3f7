/* Decodes many jobs in step. A job that ends gives its rows to the next one, so the batch stays full. */
#include <string.h>

#include "kernels/scalar.h"
#include "runtime/digests.h"
#include "runtime/progress.h"
#include "runtime/runner.h"

enum {
    STEP_ROWS = 192,      /* beams in one step */
    PROMPT_CHUNK = 192,   /* a prompt's tokens in one step */
    PROMPT_ROWS = 384,    /* the tokens of all prompts in one step */
    CACHE_BYTES = 1 << 28 /* no more jobs start once the active ones' caches pass this */
};

static bool has_encoder(const uf_scheduler *scheduler) {
    return scheduler->schedules[UF_ENCODER] != NULL;
}

static bool set_step_limit(const uf_scheduler *scheduler, uf_decoder_job *decoding, unflip_error *err) {
    const uf_generation *g = &scheduler->generation;
    const size_t length = decoding->prompt_length;
    if (!g->max_new_tokens && g->max_length <= length)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`max_length` %zu leaves no room after a prompt of %zu tokens; "
                       "raise it, or give `max_new_tokens`",
                       g->max_length, length);
    decoding->most_steps = UF_MIN(g->max_new_tokens ? g->max_new_tokens : g->max_length - length,
                                  scheduler->graph->most_steps + 1 - length);
    return true;
}

/* The count of tokens fed is a term of its own, so that a step can add to it. */
static uint64_t choices_digest(const uf_decoder_job *decoding) {
    return uf_decoding_digest(&decoding->state, decoding->job->cache.nodes.items) + 2 * decoding->state.fed +
           decoding->job->result.finite;
}

static const int32_t *prompt_of(const uf_scheduler *scheduler, const uf_job *job) {
    return has_encoder(scheduler) ? &scheduler->generation.start : job->input->ids.items;
}

static size_t tokens_to_score(const uf_scheduler *scheduler, const uf_job *job) {
    return job->extent.prompt - (scheduler->keeps_logits && job->extent.prompt);
}

static bool open_job(const uf_scheduler *scheduler, uf_decoder_job *decoding, uf_job *job,
                     unflip_error *err) {
    *decoding = (uf_decoder_job){.job = job,
                                 .state = {.search = {.live_count = 1, .live = {{-1}}, .margin = INFINITY}},
                                 .histories = decoding->histories};
    decoding->prompt = prompt_of(scheduler, job);
    decoding->prompt_length = job->extent.prompt;
    job->result.tokens = tokens_to_score(scheduler, job);
    for (size_t i = 0; i < job->result.width; i++) /* a run that is not finite ends early */
        job->result.vector[i] = NAN;
    decoding->done = !decoding->prompt_length;
    job->result.finite = true;
    decoding->digest = choices_digest(decoding);
    return scheduler->mode == UNFLIP_SCORE || set_step_limit(scheduler, decoding, err);
}

/* Makes `records` point at the first records of another job, which keeps them. */
static bool borrow(uf_record_list *records, const uf_record_list *from, size_t count, unflip_error *err) {
    if (!UF_RESERVE(records, count, err))
        return false;
    for (records->count = 0; records->count < count; records->count++)
        records->items[records->count] = from->items[records->count];
    return true;
}

/* While a job is the same as the clean run, it jumps along that run: to the step of its next tap, or to the
 * end. */
static bool skip_along_clean_run(uf_decoder_job *decoding, unflip_error *err) {
    uf_cache *own = &decoding->job->cache;
    const uf_cache *clean = &decoding->job->clean->cache;
    const size_t tap = uf_next_struck_token(&decoding->job->strike, decoding->job->pass, decoding->state.fed);
    if (tap >= decoding->job->clean->extent.fed) {
        decoding->done = decoding->copied = true;
        return uf_job_copy_clean(decoding->job, err);
    }
    while (decoding->step + 1 < clean->steps.count && clean->steps.items[decoding->step + 1].fed <= tap)
        decoding->step++;
    decoding->state = clean->steps.items[decoding->step];
    const size_t nodes = decoding->state.search.nodes;
    if (!UF_RESERVE(&own->nodes, nodes + 1, err))
        return false;
    if (nodes)
        memcpy(own->nodes.items, clean->nodes.items, nodes * sizeof *own->nodes.items);
    return borrow(&own->prompt, &clean->prompt, UF_MIN(decoding->state.fed, decoding->prompt_length), err) &&
           borrow(&own->chosen, &clean->chosen, nodes, err);
}

/* Whether the last step left the search and the cache as it did in the clean run. */
static bool matches_clean_run(const uf_scheduler *scheduler, const uf_decoder_job *decoding) {
    const uf_cache *own = &decoding->job->cache, *clean = &decoding->job->clean->cache;
    const uf_executor *executor = scheduler->runners->executors[UF_DECODER];
    if (decoding->step >= clean->steps.count)
        return false;
    const uf_decoding *now = &decoding->state, *then = &clean->steps.items[decoding->step],
                      *before = then - 1;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the same bits are what is asked for
    if (now->loss != then->loss || memcmp(&now->search, &then->search, sizeof now->search) != 0 ||
        (now->search.nodes &&
         memcmp(own->nodes.items, clean->nodes.items, now->search.nodes * sizeof *own->nodes.items) != 0))
        return false;
    for (size_t t = before->fed; t < UF_MIN(now->fed, decoding->prompt_length); t++)
        if (!uf_cache_same(executor, own->prompt.items[t], clean->prompt.items[t]))
            return false;
    for (size_t b = 0; before->fed >= decoding->prompt_length && b < before->search.live_count; b++) {
        const int32_t node = before->search.live[b].node;
        if (!uf_cache_same(executor, own->chosen.items[node], clean->chosen.items[node]))
            return false;
    }
    return true;
}

static bool add_prompt(uf_scheduler *scheduler, uf_decoder_job *decoding, uf_sequence sequence,
                       unflip_error *err) {
    uf_cache *cache = &decoding->job->cache;
    sequence.feed.tokens = UF_MIN(PROMPT_CHUNK, decoding->prompt_length - sequence.feed.past);
    const size_t end = sequence.feed.past + sequence.feed.tokens;
    if (!uf_cache_extend(cache, &scheduler->blocks, &cache->prompt, end, uf_cache_size(scheduler, UF_DECODER),
                         err))
        return false;
    sequence.feed.ids = decoding->prompt + sequence.feed.past;
    sequence.history = cache->prompt.items;
    sequence.keep.tokens = cache->prompt.items + sequence.feed.past;
    sequence.output_end = sequence.feed.tokens;
    sequence.output_first =
        UF_MIN(UF_MAX(decoding->job->extent.first_output, sequence.feed.past), end) - sequence.feed.past;
    return uf_runner_add(scheduler, scheduler->runners, decoding->job, UF_DECODER, sequence, 0, err);
}

/* Beams share their ancestors' records, so a new order of beams moves pointers and no keys. */
static bool add_beams(uf_scheduler *scheduler, uf_decoder_job *decoding, uf_sequence sequence,
                      unflip_error *err) {
    uf_cache *cache = &decoding->job->cache;
    const uf_search *search = &decoding->state.search;
    if (!UF_RESERVE(&decoding->histories, search->live_count * sequence.feed.past, err) ||
        !uf_strike_cache(scheduler, decoding, err))
        return false;
    for (size_t b = 0; b < search->live_count; b++) {
        const int32_t node = search->live[b].node;
        char **history = decoding->histories.items + b * sequence.feed.past;
        memcpy(history, cache->prompt.items, decoding->prompt_length * sizeof *history);
        for (int32_t n = cache->nodes.items[node].parent, at = (int32_t)sequence.feed.past; n >= 0;
             n = cache->nodes.items[n].parent)
            history[--at] = cache->chosen.items[n];
        sequence.feed.ids = &cache->nodes.items[node].token;
        sequence.history = history;
        sequence.keep.tokens = &cache->chosen.items[node];
        if (!(cache->chosen.items[node] =
                  uf_cache_record(cache, &scheduler->blocks, uf_cache_size(scheduler, UF_DECODER), err)) ||
            !uf_runner_add(scheduler, scheduler->runners, decoding->job, UF_DECODER, sequence, (int)b, err))
            return false;
    }
    return true;
}

static bool add_step(uf_scheduler *scheduler, uf_decoder_job *decoding, unflip_error *err) {
    uf_cache *cache = &decoding->job->cache;
    const uf_runner *runner = scheduler->runners;
    const bool prompting = decoding->state.fed < decoding->prompt_length;
    const size_t room = decoding->state.search.nodes + 2 * (size_t)scheduler->generation.beams;
    decoding->first_sequence = runner->sequences.count;
    decoding->sequences = 0;
    if (prompting &&
        runner->rows + UF_MIN(PROMPT_CHUNK, decoding->prompt_length - decoding->state.fed) > PROMPT_ROWS)
        return true; /* this step is full, so the prompt waits for the next */
    const uf_sequence sequence = {.feed = {.tokens = 1, .past = decoding->state.fed},
                                  .output_end = 1,
                                  .source = cache->source.items,
                                  .source_tokens = cache->source.count};
    bool ok = UF_RESERVE(&cache->nodes, room, err) && UF_RESERVE(&cache->chosen, room, err) &&
              (!decoding->job->keep || UF_PUSH(&cache->steps, decoding->state, err)) &&
              (prompting ? add_prompt : add_beams)(scheduler, decoding, sequence, err);
    decoding->sequences = runner->sequences.count - decoding->first_sequence;
    return ok;
}

static size_t workspace_size(const uf_scheduler *scheduler) {
    return uf_search_workspace(&scheduler->generation, scheduler->model->loaded->vocabulary,
                               scheduler->graph->most_steps + 1);
}

static bool reserve_workspaces(uf_scheduler *scheduler, unflip_error *err) {
    /* A byte more, so that the array exists where no workspace is needed. */
    return UF_RESERVE(&scheduler->search_workspaces,
                      uf_pool_size(scheduler->pool) * workspace_size(scheduler) + 1, err);
}

static uf_search_input search_input(const uf_scheduler *scheduler, const uf_decoder_job *decoding,
                                    size_t worker) {
    const uf_encoded *input = decoding->job->input;
    return (uf_search_input){.generation = &scheduler->generation,
                             .kernels = scheduler->graph->kernels,
                             .vocabulary = scheduler->model->loaded->vocabulary,
                             .most_steps = decoding->most_steps,
                             .input = {input->ids.items, input->ids.count},
                             .prompt = {decoding->prompt, decoding->prompt_length},
                             .workspace =
                                 scheduler->search_workspaces.items + worker * workspace_size(scheduler)};
}

/* Takes the logits of the job's sequences: a loss for each token, or a step of the search. */
static void use_logits(const uf_scheduler *scheduler, uf_decoder_job *decoding, size_t worker) {
    const uf_kernels *kernels = scheduler->graph->kernels;
    const uf_executor *executor = scheduler->runners->executors[UF_DECODER];
    const uf_sequence *first = &scheduler->runners->sequences.items[decoding->first_sequence];
    const size_t vocabulary = scheduler->model->loaded->vocabulary;
    uf_job *job = decoding->job;
    for (size_t t = first->output_first; t < first->output_end; t++) {
        const float *logits[UF_MAX_BEAMS] = {0};
        float greatest[UF_MAX_BEAMS] = {0};
        for (size_t b = 0; b < decoding->sequences; b++) {
            logits[b] = uf_executor_output(executor, decoding->first_sequence + b, 0, t);
            job->result.finite &= !isnan(greatest[b] = kernels->greatest(logits[b], vocabulary));
        }
        for (size_t i = 0; scheduler->keeps_logits && logits[0] && i < vocabulary; i++)
            job->result.vector[(first->feed.past + t) * vocabulary + i] = uf_canonical(logits[0][i]);
        uf_search_input step = search_input(scheduler, decoding, worker);
        step.logits = logits, step.greatest = greatest;
        if (job->result.finite && scheduler->mode == UNFLIP_WRITE)
            uf_search_step(&decoding->state.search, &step, job->cache.nodes.items);
        else if (job->result.finite && logits[0] && first->feed.past + t + 1 < job->input->tokens)
            decoding->state.loss += (double)greatest[0] - logits[0][first->feed.ids[t + 1]] +
                                    uf_log(kernels->sum_exp(logits[0], vocabulary, greatest[0]));
        for (size_t b = 0; b < decoding->sequences; b++)
            if (!uf_output_intact(executor, decoding->first_sequence + b, 0, t))
                uf_job_alarm(job);
    }
}

/* Under `repair`, choices are made twice and signed between steps. A campaign's faulty runs do without, since
 * they jump along their clean run. */
static bool guards_choices(const uf_scheduler *scheduler, const uf_job *job) {
    return scheduler->protection->code && !job->clean && job->verdict == UF_ACCEPT;
}

static void verify_choices(const uf_scheduler *scheduler, const uf_decoder_job *decoding) {
    if (guards_choices(scheduler, decoding->job) && choices_digest(decoding) != decoding->digest)
        uf_job_alarm(decoding->job);
}

/* The sum of the digests of the logits that the result keeps for these tokens. */
static uint64_t logits_digest(const uf_scheduler *scheduler, const uf_job *job, size_t first, size_t end) {
    const size_t vocabulary = scheduler->model->loaded->vocabulary;
    uint64_t sum = 0;
    for (size_t t = first; scheduler->keeps_logits && t < end; t++)
        sum += uf_floats_digest(job->result.vector + t * vocabulary, vocabulary);
    return sum;
}

static void choose(const uf_scheduler *scheduler, uf_decoder_job *decoding, size_t worker) {
    const uf_decoding before = decoding->state;
    const bool finite = decoding->job->result.finite;
    use_logits(scheduler, decoding, worker);
    if (!guards_choices(scheduler, decoding->job))
        return;
    decoding->digest = choices_digest(decoding);
    const uf_feed *feed = &scheduler->runners->sequences.items[decoding->first_sequence].feed;
    decoding->logits_digest += logits_digest(scheduler, decoding->job, feed->past, feed->past + feed->tokens);
    decoding->state = before;
    decoding->job->result.finite = finite;
    use_logits(scheduler, decoding, worker); /* verify_choices compares the two */
}

static bool has_ended(const uf_scheduler *scheduler, const uf_decoder_job *decoding) {
    return !decoding->job->result.finite ||
           (scheduler->mode == UNFLIP_SCORE ? decoding->state.fed == decoding->prompt_length
                                            : !decoding->state.search.live_count);
}

static void advance(void *context, size_t number, size_t worker) {
    const uf_scheduler *scheduler = context;
    uf_decoder_job *decoding = &scheduler->decoding.items[number];
    uf_job *job = decoding->job;
    if (!decoding->sequences)
        return;
    const uf_sequence *sequences = &scheduler->runners->sequences.items[decoding->first_sequence];
    for (size_t b = 0; b < decoding->sequences; b++)
        uf_job_absorb(job, &sequences[b]);
    verify_choices(scheduler, decoding);
    if (job->verdict == UF_ACCEPT)
        choose(scheduler, decoding, worker);
    while (job->cache.chosen.count < decoding->state.search.nodes)
        job->cache.chosen.items[job->cache.chosen.count++] = NULL;
    job->extent.fed = decoding->state.fed += sequences->feed.tokens;
    decoding->digest += 2 * sequences->feed.tokens;
    decoding->step++;
    verify_choices(scheduler, decoding); /* before a wrong token can be looked up */
    decoding->done = job->verdict != UF_ACCEPT || has_ended(scheduler, decoding);
    decoding->on_track = decoding->on_track && !decoding->done && matches_clean_run(scheduler, decoding);
}

static void verify_records(uf_executor *executor, const uf_record_list *records, uf_job *job) {
    if (executor && job->verdict == UF_ACCEPT && !uf_cache_intact(executor, records->items, records->count))
        uf_job_alarm(job);
}

/* The text that ends at a node. Its ids are left among the scheduler's `written`. */
static const char *text_up_to(uf_scheduler *scheduler, const uf_choice_node *nodes, int32_t last,
                              size_t *count, unflip_error *err) {
    *count = 0;
    for (int32_t n = last; n >= 0; n = nodes[n].parent)
        ++*count;
    if (!UF_RESERVE(&scheduler->written.ids, *count, err))
        return NULL;
    int32_t *ids = scheduler->written.ids.items;
    for (int32_t n = last, at = (int32_t)*count; n >= 0; n = nodes[n].parent)
        ids[--at] = nodes[n].token;
    return uf_detokenize(scheduler->model->loaded->tokenizer, ids, *count, &scheduler->written, err);
}

/* Ends the search of a job that wants one line, and has it. Under `repair`, that is found twice. */
static bool end_at_line(uf_scheduler *scheduler, uf_decoder_job *decoding, unflip_error *err) {
    uf_search *search = &decoding->state.search;
    if (!decoding->job->input->one_line || scheduler->mode != UNFLIP_WRITE || scheduler->generation.beams > 1)
        return true;
    for (int look = 0; look <= guards_choices(scheduler, decoding->job); look++) {
        size_t count;
        const char *text =
            text_up_to(scheduler, decoding->job->cache.nodes.items, search->live->node, &count, err);
        if (!text || !strchr(text + strspn(text, " \t\r\n"), '\n'))
            return text != NULL;
    }
    verify_choices(scheduler, decoding);
    search->finished[0] = search->live[0];
    search->finished_count = 1, search->live_count = 0;
    decoding->digest = choices_digest(decoding);
    decoding->done = true;
    return true;
}

static bool write_text(uf_scheduler *scheduler, const uf_decoder_job *decoding, unflip_error *err) {
    uf_job *job = decoding->job;
    const int32_t last = job->result.finite && decoding->state.search.finished_count
                             ? decoding->state.search.finished[0].node
                             : -1;
    size_t count;
    const char *text = text_up_to(scheduler, job->cache.nodes.items, last, &count, err);
    if (!text)
        return false;
    const int32_t *ids = scheduler->written.ids.items;
    job->result.tokens = count;
    /* At the limit some checkpoints force the end token, which is then no choice of the model's. */
    const uf_generation *g = &scheduler->generation;
    job->result.reached_limit = count && count == decoding->most_steps &&
                                (g->forced_ends.count || !uf_set_has(&g->ends, ids[count - 1]));
    job->result.margin = decoding->state.search.margin;
    return uf_job_set_text(job, text, err);
}

static bool write_result(uf_scheduler *scheduler, const uf_decoder_job *decoding, unflip_error *err) {
    decoding->job->result.loss = decoding->job->result.finite ? decoding->state.loss : NAN;
    return scheduler->mode == UNFLIP_SCORE || write_text(scheduler, decoding, err);
}

/* Works out again where the job was to start and to end. */
static bool kept_to_its_limits(const uf_scheduler *scheduler, const uf_decoder_job *decoding) {
    const uf_job *job = decoding->job;
    uf_decoder_job again = {.prompt_length = job->extent.prompt};
    return decoding->prompt == prompt_of(scheduler, job) && decoding->prompt_length == again.prompt_length &&
           (!again.prompt_length || has_ended(scheduler, decoding)) &&
           (!uf_cache_size(scheduler, UF_ENCODER) || job->cache.source.count == job->input->tokens) &&
           (scheduler->mode == UNFLIP_SCORE
                ? job->result.tokens == tokens_to_score(scheduler, job)
                : set_step_limit(scheduler, &again, NULL) && decoding->most_steps == again.most_steps);
}

/* The job's digest is of the first copy, and the session compares the second with it. */
static bool write_result_twice(uf_scheduler *scheduler, const uf_decoder_job *decoding, unflip_error *err) {
    if (!write_result(scheduler, decoding, err))
        return false;
    decoding->job->digest = uf_output_digest(&decoding->job->result);
    const bool ok = write_result(scheduler, decoding, err);
    verify_choices(scheduler, decoding);
    if (!kept_to_its_limits(scheduler, decoding) ||
        logits_digest(scheduler, decoding->job, 0, decoding->state.fed) != decoding->logits_digest)
        uf_job_alarm(decoding->job);
    return ok;
}

static bool close_job(uf_scheduler *scheduler, const uf_decoder_job *decoding, unflip_error *err) {
    uf_job *job = decoding->job;
    bool ok = true;
    if (!decoding->copied) {
        verify_records(scheduler->runners->executors[UF_ENCODER], &job->cache.source, job);
        verify_records(scheduler->runners->executors[UF_DECODER], &job->cache.prompt, job);
        verify_records(scheduler->runners->executors[UF_DECODER], &job->cache.chosen, job);
        ok = (guards_choices(scheduler, job) ? write_result_twice : write_result)(scheduler, decoding, err);
    }
    if (!job->keep)
        uf_cache_clear(&job->cache, &scheduler->blocks);
    return ok;
}

static size_t cache_bytes(const uf_scheduler *scheduler, const uf_job *job) {
    return job->input->tokens * (uf_cache_size(scheduler, UF_ENCODER) +
                                 (size_t)scheduler->generation.beams * uf_cache_size(scheduler, UF_DECODER));
}

static size_t most_jobs(const uf_scheduler *scheduler) {
    return UF_MAX(1, STEP_ROWS / (size_t)scheduler->generation.beams);
}

/* Starts waiting jobs, several at a time so that the encoder has a batch. */
static bool admit(uf_scheduler *scheduler, uf_job **jobs, size_t count, size_t *next, unflip_error *err) {
    const size_t most = most_jobs(scheduler), first = scheduler->active;
    size_t bytes = 0;
    for (size_t i = 0; i < scheduler->active; i++)
        bytes += cache_bytes(scheduler, scheduler->decoding.items[i].job);
    scheduler->admitted.count = 0;
    for (; first <= most * 7 / 8 && *next < count && scheduler->active < most &&
           (!scheduler->active || bytes < CACHE_BYTES);
         ++*next) {
        uf_job *job = jobs[*next];
        const bool borrows = job->clean && !uf_part_struck(scheduler, job, UF_ENCODER);
        bytes += cache_bytes(scheduler, job);
        job->source_changed = false;
        if ((scheduler->active == scheduler->decoding.count &&
             !UF_PUSH(&scheduler->decoding, (uf_decoder_job){0}, err)) ||
            !open_job(scheduler, &scheduler->decoding.items[scheduler->active++], job, err) ||
            (borrows &&
             !borrow(&job->cache.source, &job->clean->cache.source, job->clean->cache.source.count, err)) ||
            (!borrows && has_encoder(scheduler) && !UF_PUSH(&scheduler->admitted, job, err)))
            return false;
    }
    if (!uf_encode_jobs(scheduler, scheduler->admitted.items, scheduler->admitted.count, err))
        return false;
    const bool weights_intact = !uf_part_changed(scheduler, UF_DECODER);
    for (uf_decoder_job *decoding = scheduler->decoding.items + first;
         decoding < scheduler->decoding.items + scheduler->active; decoding++) {
        decoding->done |= decoding->job->verdict != UF_ACCEPT;
        decoding->on_track = weights_intact && decoding->job->clean && !decoding->job->source_changed &&
                             !uf_strike_by_rate(&decoding->job->strike);
    }
    return true;
}

/* Closes the jobs that are done, and moves their places behind the active ones. */
static bool retire(uf_scheduler *scheduler, unflip_error *err) {
    const size_t before = scheduler->active;
    for (size_t i = scheduler->active; i-- > 0;) {
        uf_decoder_job *decoding = &scheduler->decoding.items[i];
        if (!decoding->done && !end_at_line(scheduler, decoding, err))
            return false;
        if (decoding->on_track && !decoding->done && !skip_along_clean_run(decoding, err))
            return false;
        if (!decoding->done)
            continue;
        if (!close_job(scheduler, decoding, err))
            return false;
        const uf_decoder_job finished = *decoding;
        *decoding = scheduler->decoding.items[--scheduler->active];
        scheduler->decoding.items[scheduler->active] = finished;
    }
    return uf_progress_count(scheduler->progress, before - scheduler->active, 0, err);
}

static bool goes_before(const uf_job *x, const uf_job *y) {
    return x->input->tokens != y->input->tokens ? x->input->tokens > y->input->tokens : x < y;
}

/* Shell's sort, since glibc's qsort allocates. */
static void put_longer_first(uf_job **jobs, size_t count) {
    for (size_t gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (size_t i = gap; i < count; i++) {
            uf_job *job = jobs[i];
            size_t at = i;
            for (; at >= gap && goes_before(job, jobs[at - gap]); at -= gap)
                jobs[at] = jobs[at - gap];
            jobs[at] = job;
        }
    }
}

bool uf_decode_jobs(uf_scheduler *scheduler, uf_job **jobs, size_t count, unflip_error *err) {
    if (!uf_score_choices(scheduler, jobs, &count, err))
        return false;
    put_longer_first(jobs, count); /* so that the batch drains quickly at the end */
    scheduler->active = 0;
    if (!reserve_workspaces(scheduler, err))
        return false;
    for (size_t next = 0; next < count || scheduler->active;) {
        if (!admit(scheduler, jobs, count, &next, err) || !retire(scheduler, err))
            return false;
        uf_runner_begin(scheduler->runners);
        for (size_t i = 0; i < scheduler->active; i++)
            if (!add_step(scheduler, &scheduler->decoding.items[i], err))
                return false;
        if (!uf_runner_execute(scheduler, scheduler->runners, UF_DECODER, scheduler->pool, err))
            return false;
        uf_parallel(scheduler->pool, scheduler->active, advance, scheduler);
    }
    return true;
}

/* The most that one job holds. */
typedef struct {
    size_t source, prompt, steps, blocks, text_bytes;
} job_capacity;

static size_t blocks_for(const uf_scheduler *scheduler, size_t records, uf_part part) {
    const size_t size = records ? uf_cache_size(scheduler, part) : 0;
    return size ? UF_CEIL_DIV(records, scheduler->blocks.block_size / size) : 0;
}

static job_capacity capacity_for(const uf_scheduler *scheduler, size_t tokens) {
    const uf_generation *g = &scheduler->generation;
    job_capacity room = {.source = has_encoder(scheduler) ? tokens : 0,
                         .prompt = has_encoder(scheduler) ? 1 : tokens};
    if (scheduler->mode == UNFLIP_WRITE)
        room.steps =
            UF_MIN(g->max_new_tokens ? g->max_new_tokens : g->max_length, scheduler->graph->most_steps);
    room.blocks = blocks_for(scheduler, room.source, UF_ENCODER) +
                  blocks_for(scheduler, room.prompt + room.steps * (size_t)g->beams, UF_DECODER);
    return room;
}

static bool reserve_job(const uf_scheduler *scheduler, uf_job *job, job_capacity room, unflip_error *err) {
    const size_t nodes = (room.steps + 1) * 2 * (size_t)scheduler->generation.beams;
    uf_cache *cache = &job->cache;
    return UF_RESERVE(&cache->source, room.source, err) && UF_RESERVE(&cache->prompt, room.prompt, err) &&
           UF_RESERVE(&cache->nodes, nodes, err) && UF_RESERVE(&cache->chosen, nodes, err) &&
           UF_RESERVE(&cache->blocks, room.blocks, err) && UF_RESERVE(&job->text, room.text_bytes, err);
}

bool uf_decode_reserve(uf_scheduler *scheduler, uf_job *jobs, size_t count, size_t tokens,
                       unflip_error *err) {
    job_capacity room = capacity_for(scheduler, tokens);
    const size_t most = UF_MIN(count, most_jobs(scheduler)), beams = (size_t)scheduler->generation.beams;
    const size_t rows = most * beams + UF_MIN(most * UF_MIN(room.prompt, PROMPT_CHUNK), PROMPT_ROWS);
    const size_t keys = UF_MAX(room.source, room.prompt + room.steps);
    bool ok = uf_detokenize_reserve(scheduler->model->loaded->tokenizer, room.steps, &scheduler->written,
                                    &room.text_bytes, err) &&
              reserve_workspaces(scheduler, err) && UF_EXTEND(&scheduler->decoding, most, err) &&
              UF_RESERVE(&scheduler->admitted, most, err) &&
              uf_block_pool_reserve(&scheduler->blocks, most * room.blocks, err) &&
              (!has_encoder(scheduler) || uf_encode_reserve(scheduler, most, tokens, err)) &&
              uf_runner_reserve(scheduler, scheduler->runners, UF_DECODER,
                                (uf_batch_size){.sequences = most * beams, .tokens = rows, .keys = keys},
                                scheduler->pool, err);
    for (size_t i = 0; ok && i < scheduler->decoding.count; i++)
        ok = UF_RESERVE(&scheduler->decoding.items[i].histories, beams * keys, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = reserve_job(scheduler, &jobs[i], room, err);
    return ok;
}
