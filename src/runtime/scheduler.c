/* Passes over jobs: run them, restore the weights if the guard asks, and run again those that it refused. */
#include <string.h>
#include <xxhash.h>

#include "kernels/scalar.h"
#include "runtime/digests.h"
#include "runtime/runner.h"

enum { LEAST_BLOCK = 256 << 10 };

static bool settle_generation(uf_scheduler *scheduler, const unflip_session_options *o, unflip_error *err) {
    uf_generation *g = &scheduler->generation;
    const bool translates = scheduler->schedules[UF_ENCODER] != NULL;
    *g = scheduler->model->loaded->generation;
    if (scheduler->mode != UNFLIP_WRITE) {
        *g = (uf_generation){.start = g->start, .beams = 1};
        return true;
    }
    const unflip_error *refusal = &scheduler->model->loaded->cannot_write;
    if (refusal->code)
        return uf_fail(err, refusal->code, "%s", refusal->message);
    if (translates && g->start == UF_NONE)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "config.json: \"decoder_start_token_id\" is missing");
    return uf_generation_apply(g, o, translates, err);
}

static bool plan_schedules(uf_scheduler *scheduler, unflip_error *err) {
    const uf_guard *guard = scheduler->protection->guards_sites ? &scheduler->protection->guard : NULL;
    for (int part = 0; part < UF_PARTS; part++) {
        const uf_entry_point *entry = uf_graph_entry(scheduler->graph, scheduler->mode, part == UF_DECODER);
        if (!entry)
            continue;
        const uf_schedule *schedule = scheduler->schedules[part] =
            uf_schedule_new(scheduler->graph, entry, guard, scheduler->model->backend->transients, err);
        if (!schedule)
            return false;
        const bool may_keep_all = !entry->stepwise || uf_kept_choice_bytes(scheduler, 1);
        const size_t record =
            may_keep_all ? UF_MAX(schedule->whole_run.token, schedule->whole_run.fixed) : entry->cache_size;
        scheduler->blocks.block_size = UF_MAX(scheduler->blocks.block_size, record);
    }
    return true;
}

/* A batch is sized by the rows that its products get. In a network of feature maps, the smallest map sets
 * that. */
static size_t least_rows(const uf_graph *graph) {
    size_t rows = SIZE_MAX;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++)
        if (uf_op_multiplies_weights(op) && op->value.rows != 1)
            rows = UF_MIN(rows, op->value.rows);
    return rows == SIZE_MAX ? 1 : rows;
}

uf_scheduler *uf_scheduler_new(unflip_model *model, const uf_protection *protection, unflip_mode mode,
                               const unflip_session_options *options, uf_pool *pool, unflip_error *err) {
    return uf_scheduler_of_graph(model, &model->loaded->graph, protection, mode, options, pool, err);
}

uf_scheduler *uf_scheduler_of_graph(unflip_model *model, const uf_graph *graph,
                                    const uf_protection *protection, unflip_mode mode,
                                    const unflip_session_options *options, uf_pool *pool, unflip_error *err) {
    uf_scheduler *scheduler =
        uf_check_constants(model, protection, 0, err) && uf_check_mode(model->loaded, mode, err)
            ? UF_NEW(uf_scheduler, 1, err)
            : NULL;
    if (!scheduler)
        return NULL;
    *scheduler = (uf_scheduler){
        .model = model,
        .graph = graph,
        .protection = protection,
        .mode = mode,
        .keeps_logits = mode == UNFLIP_SCORE && options->logits,
        .pool = pool,
        .least_rows = least_rows(graph),
        .blocks = {.backend = model->backend, .block_size = LEAST_BLOCK, .lock = uf_mutex_new()}};
    if ((scheduler->shares_guard_data =
             uf_backend_share(model->backend, protection->data.memory, protection->data.size, err)) &&
        (scheduler->runners = UF_NEW(uf_runner, uf_pool_size(pool), err)) && plan_schedules(scheduler, err) &&
        settle_generation(scheduler, options, err) && uf_recovery_init(scheduler, err))
        return scheduler;
    uf_scheduler_free(scheduler);
    return NULL;
}

void uf_scheduler_free(uf_scheduler *scheduler) {
    if (!scheduler)
        return;
    uf_drop_variant_scheduler(scheduler);
    for (size_t i = 0; scheduler->runners && i < uf_pool_size(scheduler->pool); i++)
        uf_runner_free(&scheduler->runners[i]);
    for (size_t i = 0; i < scheduler->decoding.count; i++)
        free(scheduler->decoding.items[i].histories.items);
    for (int part = 0; part < UF_PARTS; part++)
        uf_schedule_free(scheduler->schedules[part]);
    if (scheduler->shares_guard_data)
        uf_backend_unshare(scheduler->model->backend, scheduler->protection->data.memory);
    uf_block_pool_free(&scheduler->blocks);
    uf_constants_free(scheduler->recovery.constants);
    if (scheduler->recovery.graph)
        uf_unguard_graph(scheduler->model, scheduler->graph);
    void *arrays[] = {scheduler->runners,        scheduler->pending.items,
                      scheduler->batches.items,  scheduler->decoding.items,
                      scheduler->admitted.items, scheduler->search_workspaces.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
    uf_tokens_free(&scheduler->written);
    free(scheduler);
}

uf_extent uf_scheduler_extent(const uf_scheduler *scheduler, size_t tokens, size_t fed) {
    const bool encodes = scheduler->schedules[UF_ENCODER] != NULL, scores = scheduler->mode == UNFLIP_SCORE;
    const bool only_predicted = scores && tokens && !scheduler->keeps_logits; /* the last token */
    const size_t prompt = encodes ? 1 : tokens - only_predicted;
    return (uf_extent){.tokens = encodes ? tokens : 0,
                       .fed = fed,
                       .prompt = prompt,
                       .first_output = scores || !prompt ? 0 : prompt - 1,
                       .beams = scheduler->generation.beams};
}

/* Each choice is a beam that follows the context. */
static uf_extent extent_of(const uf_scheduler *scheduler, const uf_encoded *input) {
    if (!input || !input->choice_tokens.count)
        return uf_scheduler_extent(scheduler, input ? input->tokens : 0, 0);
    uf_extent extent = {.prompt = input->context_tokens,
                        .first_output = input->context_tokens - 1,
                        .beams = (int)input->choice_tokens.count,
                        .choice_tokens = input->choice_tokens.items};
    for (size_t i = 0; i < input->choice_tokens.count; i++)
        extent.fed = UF_MAX(extent.fed, extent.first_output + extent.choice_tokens[i]);
    return extent;
}

uint64_t uf_scheduler_decoding_hash(const uf_scheduler *scheduler) {
    return scheduler->mode == UNFLIP_WRITE ? uf_generation_hash(&scheduler->generation) : 0;
}

void uf_job_reset(uf_scheduler *scheduler, uf_job *job, const uf_encoded *input) {
    uf_cache_clear(&job->cache, &scheduler->blocks);
    uf_strike_begin(&job->strike, NULL, 0, 0, NULL, NULL);
    job->input = input;
    job->clean = NULL;
    job->keep = job->may_abandon = job->signs_result = false;
    job->idle = !input;
    job->extent = extent_of(scheduler, input);
    job->extent.graph = input ? uf_variant_graph(input) : NULL;
}

void uf_job_free(uf_job *job) {
    uf_strike_free(&job->strike);
    uf_cache_free(&job->cache);
    free(job->vector.items);
    free(job->text.items);
    uf_predictions_free(&job->predicted);
}

static bool list_outputs(const uf_scheduler *scheduler, const uf_encoded *input, uf_output_list *outputs,
                         size_t *width, unflip_error *err) {
    const uf_model *model = scheduler->model->loaded;
    if (!input->choice_tokens.count)
        return scheduler->keeps_logits ? uf_list_logits(model, input, outputs, width, err)
                                       : uf_list_outputs(model, scheduler->mode, input, outputs, width, err);
    if (scheduler->mode != UNFLIP_SCORE || scheduler->keeps_logits)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "an input with choices can only be scored, and without logits");
    return uf_list_choice_outputs(input, outputs, width, err);
}

/* Makes the job's result an empty one of the right form. Its vector keeps its values. */
static bool shape_result(const uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    uf_output_list *outputs = &job->predicted.outputs;
    size_t width;
    if (!list_outputs(scheduler, job->input, outputs, &width, err) || !UF_RESERVE(&job->vector, width, err))
        return false;
    uf_place_outputs(outputs->items, outputs->count, job->vector.items);
    job->result = (unflip_result){.vector = width ? job->vector.items : NULL,
                                  .width = width,
                                  .truncated = job->input->truncated,
                                  .outputs = outputs->items,
                                  .output_count = outputs->count};
    return true;
}

/* A user's own guard notes its alarms in a kept run, and the executor raises them again where it skips. */
static bool alarms_are_noted(const uf_scheduler *scheduler, const uf_job *clean) {
    return scheduler->protection->guard.custom && scheduler->mode <= UNFLIP_CLASSIFY && clean->cache.whole &&
           !clean->repairs && !clean->result.bad;
}

static bool begin_job(const uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    if (!shape_result(scheduler, job, err))
        return false;
    job->alarms = job->repairs = 0;
    job->pass = 0;
    job->weights_verified = false;
    job->recovery = (uf_job_recovery){0};
    if (job->clean && job->clean->alarms && !alarms_are_noted(scheduler, job->clean))
        job->clean = NULL; /* its alarms would go uncounted in the rows that are skipped */
    return true;
}

static bool run_pass(uf_scheduler *scheduler, unflip_error *err) {
    uf_job **jobs = scheduler->pending.items;
    size_t count = 0; /* the jobs that need running are moved to the front */
    for (size_t i = 0; i < scheduler->pending.count; i++) {
        uf_job *job = jobs[i];
        uf_cache_clear(&job->cache, &scheduler->blocks);
        job->verdict = UF_ACCEPT;
        if (!job->clean || uf_part_struck(scheduler, job, UF_ENCODER) ||
            uf_part_struck(scheduler, job, UF_DECODER))
            jobs[i] = jobs[count], jobs[count++] = job;
        else if (uf_job_copy_clean(job, err))
            job->alarms += job->clean->alarms;
        else
            return false;
    }
    return uf_run_guarded_pass(scheduler, jobs, count, err);
}

/* A refused result is overwritten, so that it cannot be used by mistake. */
static bool erase_result(const uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    unflip_result *result = &job->result;
    for (size_t i = 0; i < result->width; i++)
        result->vector[i] = NAN;
    result->finite = result->reached_limit = false;
    result->margin = NAN;
    result->loss = scheduler->mode == UNFLIP_SCORE ? NAN : 0;
    return scheduler->mode != UNFLIP_WRITE || uf_job_set_text(job, "", err);
}

static bool predict(const uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    if (job->input->choice_tokens.count)
        uf_pick_choice(&job->result);
    return scheduler->mode != UNFLIP_CLASSIFY ||
           uf_predict(scheduler->model->loaded, job->input, &job->predicted, &job->result, err);
}

/* Makes the result once more from the input and the model's output, and keeps nothing else of the first. */
static bool remake_result(const uf_scheduler *scheduler, uf_job *job, uint64_t *output_digest,
                          unflip_error *err) {
    const unflip_result first = job->result;
    unflip_result *result = &job->result;
    if (!shape_result(scheduler, job, err))
        return false;
    result->finite = first.finite, result->bad = first.bad, result->alarm = first.alarm;
    if (scheduler->mode > UNFLIP_CLASSIFY) {
        result->text = first.text, result->loss = first.loss, result->tokens = first.tokens;
        result->margin = first.margin, result->reached_limit = first.reached_limit;
    }
    *output_digest = uf_output_digest(result);
    return predict(scheduler, job, err);
}

static bool has_its_extent(const uf_scheduler *scheduler, const uf_job *job) {
    const uf_extent right = extent_of(scheduler, job->input), *own = &job->extent;
    return own->tokens == right.tokens && own->prompt == right.prompt &&
           own->first_output == right.first_output && own->beams == right.beams;
}

/* Leaves the digest of the whole result in the job, or if anything was damaged one that it does not match. */
static bool sign_result(const uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    const uint64_t whole = uf_result_digest(&job->result);
    uint64_t output;
    if (job->verdict != UF_ACCEPT) {
        job->digest = job->result.bad ? whole : ~whole;
        return true;
    }
    if (!remake_result(scheduler, job, &output, err))
        return false;
    job->digest = output == job->digest && has_its_extent(scheduler, job) ? whole : ~whole;
    return true;
}

static bool end_job(const uf_scheduler *scheduler, uf_job *job, unflip_error *err) {
    unflip_result *result = &job->result;
    const uf_plan *plan = scheduler->protection->plan;
    const bool refused = job->verdict != UF_ACCEPT;
    result->bad = refused || (plan->finite && !result->finite) ||
                  (plan->twice && uf_answer_digest(result) != job->digest);
    job->alarms += result->bad && !refused;
    result->alarm = job->alarms > 0;
    uf_record(scheduler->model, UNFLIP_EVENT_ALARM, job->alarms, NULL);
    uf_record(scheduler->model, UNFLIP_EVENT_REPAIR, job->repairs, NULL);
    uf_record(scheduler->model, UNFLIP_EVENT_FAILURE, result->bad, &job->recovery.suspect);
    if (refused && !erase_result(scheduler, job, err))
        return false;
    return predict(scheduler, job, err) && (!job->signs_result || sign_result(scheduler, job, err));
}

/* Keeps the jobs that get another pass, and ends the rest. */
static bool review(uf_scheduler *scheduler, uf_weight_strike *weights, unflip_error *err) {
    uf_mend_after_pass(scheduler, weights);
    size_t kept = 0;
    for (size_t i = 0; i < scheduler->pending.count; i++) {
        uf_job *job = scheduler->pending.items[i];
        const bool second = scheduler->protection->plan->twice && !job->pass;
        if (second)
            job->digest = uf_answer_digest(&job->result);
        if (second || uf_job_runs_again(scheduler, job)) {
            job->pass = UF_MIN(job->pass + 1, UINT8_MAX); /* as a tap counts it */
            scheduler->pending.items[kept++] = job;
        } else if (!end_job(scheduler, job, err)) {
            return false;
        }
    }
    scheduler->pending.count = kept;
    return true;
}

typedef struct {
    uf_scheduler *scheduler;
    uf_weight_strike *weights;
    unflip_error *err;
    bool ok;
} passes;

static void run_passes(void *context) {
    passes *p = context;
    while (p->ok && p->scheduler->pending.count)
        p->ok = run_pass(p->scheduler, p->err) && review(p->scheduler, p->weights, p->err);
}

bool uf_run_pending(uf_scheduler *scheduler, uf_weight_strike *weights, unflip_error *err) {
    scheduler->recovery.pending = 0;
    for (size_t i = 0; i < scheduler->pending.count; i++)
        if (!begin_job(scheduler, scheduler->pending.items[i], err))
            return false;
    bool ok = !weights || uf_damage(scheduler->model, scheduler->protection, weights, err);
    scheduler->changed = weights ? weights->changed : NULL;
    passes all = {scheduler, weights, err, ok};
    uf_pool_keep_awake(scheduler->pool, run_passes, &all);
    ok = all.ok;
    if (weights)
        ok &= uf_undamage(scheduler->model, scheduler->protection, weights, scheduler->pool, ok ? err : NULL);
    return ok;
}

bool uf_scheduler_run(uf_scheduler *scheduler, uf_job *jobs, size_t count, uf_weight_strike *weights,
                      unflip_error *err) {
    bool ok = uf_run_by_shape(scheduler, jobs, count, weights, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = !jobs[i].strike.log_failed || uf_fail_memory(err);
    return ok;
}
