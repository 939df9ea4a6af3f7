/* Passes over jobs: run them, restore the weights if the guard asks, and run again those that it refused. */
#include <string.h>
#include <xxhash.h>

#include "kernels/scalar.h"
#include "runtime/runner.h"

enum { BLOCK_FLOATS = 64 << 10, USUAL_TRANSLATION = 256, USUAL_CONTINUATION = 128 };
static const size_t MOST_TRACE_BYTES = (size_t)1 << 30;

static bool settle_generation(uf_team *team, const unflip_session_options *o, unflip_error *err) {
    uf_generation *g = &team->generation;
    const bool translates = team->graph->cache_size[UF_ENCODER] > 0;
    *g = team->model->loaded->generation;
    g->beams = team->mode != UNFLIP_WRITE ? 1 : o->beams ? o->beams : g->beams;
    if (team->mode != UNFLIP_WRITE)
        return true;
    const unflip_error *refusal = &team->model->loaded->cannot_write;
    if (refusal->code)
        return uf_fail(err, refusal->code, "%s", refusal->message);
    if (o->max_length || o->max_new_tokens)
        g->max_length = o->max_length, g->max_new_tokens = o->max_new_tokens;
    else if (!g->max_length && !g->max_new_tokens)
        g->max_new_tokens = translates ? USUAL_TRANSLATION : USUAL_CONTINUATION;
    if (g->samples && !o->beams)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "generation_config.json: \"do_sample\": true is not implemented; give `beams` 1 for "
                       "greedy search");
    if (translates && g->start == UF_NONE)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "config.json: \"decoder_start_token_id\" is missing");
    return (g->beams >= 1 && g->beams <= UF_MAX_BEAMS) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`beams`: %d is outside 1 to %d", g->beams, UF_MAX_BEAMS);
}

uf_team *uf_team_new(unflip_model *model, const uf_protection *protection, unflip_mode mode,
                     const unflip_session_options *options, uf_pool *pool, unflip_error *err) {
    const uf_graph *graph = &model->loaded->graph;
    uf_team *team = uf_check_mode(model->loaded, mode, err) ? UF_NEW(uf_team, 1, err) : NULL;
    if (!team)
        return NULL;
    *team = (uf_team){.model = model,
                      .graph = graph,
                      .protection = protection,
                      .mode = mode,
                      .pool = pool,
                      .blocks_lock = PTHREAD_MUTEX_INITIALIZER,
                      .block_size = UF_MAX(BLOCK_FLOATS, UF_MAX(graph->record_size[UF_ENCODER],
                                                                graph->cache_size[UF_DECODER]))};
    if ((team->runners = UF_NEW(uf_runner, uf_pool_size(pool), err)) && settle_generation(team, options, err))
        return team;
    uf_team_free(team);
    return NULL;
}

void uf_team_free(uf_team *team) {
    if (!team)
        return;
    for (size_t i = 0; team->runners && i < uf_pool_size(team->pool); i++)
        uf_runner_free(&team->runners[i]);
    for (size_t i = 0; i < team->lanes.count; i++)
        free(team->lanes.items[i].histories.items);
    for (size_t i = 0; i < team->spare_blocks.count; i++)
        uf_free_block(team->graph->device, team->spare_blocks.items[i]);
    void *arrays[] = {team->runners,     team->pending.items,  team->batches.items,
                      team->lanes.items, team->admitted.items, team->spare_blocks.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
    uf_tokens_free(&team->written);
    free(team);
}

size_t uf_team_trace_bytes(const uf_team *team, size_t tokens) {
    const size_t bytes = tokens * sizeof(float) *
                         (team->graph->record_size[UF_ENCODER] +
                          2 * (size_t)team->generation.beams * team->graph->cache_size[UF_DECODER]);
    return bytes <= MOST_TRACE_BYTES ? bytes : 0;
}

uf_extent uf_team_extent(const uf_team *team, size_t tokens, size_t fed) {
    const bool encodes = team->graph->record_size[UF_ENCODER] > 0, scores = team->mode == UNFLIP_SCORE;
    const size_t prompt = encodes ? 1 : tokens - (scores && tokens); /* the last token is only predicted */
    return (uf_extent){.tokens = {encodes ? tokens : 0, fed},
                       .prompt = prompt,
                       .first_output = scores || !prompt ? 0 : prompt - 1,
                       .beams = team->generation.beams};
}

uint64_t uf_team_decoding_hash(const uf_team *team) {
    const uf_generation *g = &team->generation;
    const double numbers[] = {
        g->start,          g->beams,    (double)g->max_length, (double)g->max_new_tokens,
        g->length_penalty, g->stopping, g->renormalize};
    const uf_token_set *sets[] = {&g->ends, &g->banned, &g->forced_ends};
    uint64_t hash = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < UF_COUNT(sets); i++)
        hash = XXH3_64bits_withSeed(sets[i]->ids, sets[i]->count * sizeof(int32_t), hash);
    return team->mode == UNFLIP_WRITE ? hash : 0;
}

void uf_job_reset(uf_team *team, uf_job *job, const uf_encoded *input) {
    uf_trace_clear(team, &job->trace);
    uf_strike_begin(&job->strike, NULL, 0, 0, NULL, NULL);
    job->input = input;
    job->clean = NULL;
    job->keep = job->may_abandon = false;
    job->idle = !input;
    job->extent = uf_team_extent(team, input ? input->tokens : 0, 0);
}

void uf_job_free(uf_job *job) {
    uf_strike_free(&job->strike);
    uf_trace_free(&job->trace);
    free(job->vector.items);
    free(job->text.items);
    uf_predictions_free(&job->predicted);
}

static bool begin_job(const uf_team *team, uf_job *job, unflip_error *err) {
    const size_t width = uf_output_width(team->model->loaded, team->mode, job->input->tokens);
    if (!UF_RESERVE(&job->vector, width, err))
        return false;
    job->result = (unflip_result){
        .vector = width ? job->vector.items : NULL, .width = width, .truncated = job->input->truncated};
    job->alarms = job->repairs = 0;
    job->pass = 0;
    job->weights_verified = false;
    if (job->clean && job->clean->alarms)
        job->clean = NULL; /* its alarms would go uncounted in the rows that are skipped */
    return true;
}

static bool run_pass(uf_team *team, unflip_error *err) {
    uf_job **jobs = team->pending.items;
    size_t count = 0; /* the jobs that need running are moved to the front */
    for (size_t i = 0; i < team->pending.count; i++) {
        uf_job *job = jobs[i];
        uf_trace_clear(team, &job->trace);
        job->verdict = UF_ACCEPT;
        if (!job->clean || uf_part_struck(team, job, UF_ENCODER) || uf_part_struck(team, job, UF_DECODER))
            jobs[i] = jobs[count], jobs[count++] = job;
        else if (!uf_job_copy_clean(job, err))
            return false;
    }
    pthread_rwlock_rdlock(&team->model->weights_lock);
    bool ok = team->mode <= UNFLIP_CLASSIFY ? uf_encode_jobs(team, jobs, count, err)
                                            : uf_decode_jobs(team, jobs, count, err);
    pthread_rwlock_unlock(&team->model->weights_lock);
    return ok;
}

static uint64_t digest_of(const unflip_result *result) {
    if (result->vector)
        return XXH3_64bits(result->vector, result->width * sizeof(float));
    return result->text ? XXH3_64bits_withSeed(result->text, strlen(result->text), result->finite)
                        : XXH3_64bits(&result->loss, sizeof result->loss);
}

/* A refused result is overwritten, so that it cannot be used by mistake. */
static bool erase_result(const uf_team *team, uf_job *job, unflip_error *err) {
    unflip_result *result = &job->result;
    for (size_t i = 0; i < result->width; i++)
        result->vector[i] = NAN;
    result->finite = result->reached_limit = false;
    result->margin = NAN;
    result->loss = team->mode == UNFLIP_SCORE ? NAN : 0;
    return team->mode != UNFLIP_WRITE || uf_job_set_text(job, "", err);
}

static bool end_job(const uf_team *team, uf_job *job, unflip_error *err) {
    unflip_result *result = &job->result;
    const uf_plan *plan = team->protection->plan;
    const bool refused = job->verdict != UF_ACCEPT;
    result->bad =
        refused || (plan->finite && !result->finite) || (plan->twice && digest_of(result) != job->digest);
    job->alarms += result->bad && !refused;
    result->alarm = job->alarms > 0;
    if (result->alarm) {
        team->model->counts.alarms += job->alarms;
        team->model->counts.repairs += job->repairs;
        team->model->counts.failures += result->bad;
    }
    if (refused && !erase_result(team, job, err))
        return false;
    return team->mode != UNFLIP_CLASSIFY ||
           uf_predict(team->model->loaded, job->input, &job->predicted, result, err);
}

/* Keeps the jobs that get another pass, and ends the rest. */
static bool review(uf_team *team, uf_weight_strike *weights, unflip_error *err) {
    bool restore = false;
    for (size_t i = 0; i < team->pending.count; i++)
        restore |= team->pending.items[i]->verdict == UF_RESTORE;
    /* Weights that cannot be restored make bad results, which is no error here. */
    const bool whole = !restore || uf_restore(team->model, team->protection, weights, team->pool, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < team->pending.count; i++) {
        uf_job *job = team->pending.items[i];
        const bool second = team->protection->plan->twice && !job->pass;
        if (second)
            job->digest = digest_of(&job->result);
        if (second || (job->verdict != UF_ACCEPT && whole && job->pass + 1 < UF_MOST_PASSES)) {
            team->model->counts.reruns += !second;
            job->weights_verified |= job->verdict == UF_RESTORE;
            job->pass++;
            team->pending.items[kept++] = job;
        } else if (!end_job(team, job, err)) {
            return false;
        }
    }
    team->pending.count = kept;
    return true;
}

typedef struct {
    uf_team *team;
    uf_weight_strike *weights;
    unflip_error *err;
    bool ok;
} passes;

static void run_passes(void *context) {
    passes *p = context;
    while (p->ok && p->team->pending.count)
        p->ok = run_pass(p->team, p->err) && review(p->team, p->weights, p->err);
}

bool uf_team_run(uf_team *team, uf_job *jobs, size_t count, uf_weight_strike *weights, unflip_error *err) {
    team->pending.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!jobs[i].idle && (!begin_job(team, &jobs[i], err) || !UF_PUSH(&team->pending, &jobs[i], err)))
            return false;
    bool ok = !weights || uf_damage(team->model, team->protection, weights, err);
    team->changed = weights ? weights->changed : NULL;
    passes all = {team, weights, err, ok};
    uf_gather(team->pool, run_passes, &all);
    ok = all.ok;
    if (weights)
        ok &= uf_undamage(team->model, team->protection, weights, team->pool, ok ? err : NULL);
    for (size_t i = 0; ok && i < count; i++)
        ok = !jobs[i].strike.log_failed || uf_fail_memory(err);
    return ok;
}
