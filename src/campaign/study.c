#include "campaign/study.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "campaign/calibration.h"
#include "runtime/session.h"
#include "store/store.h"
#include "tasks/for_model.h"

void unflip_free(char *text) {
    free(text);
}

/* T5 translates only when told to, and config.json says in what words. */
static bool choose_prefix(uf_study *s, unflip_error *err) {
    const json_t *tasks = json_object_get(s->model->loaded->config, "task_specific_params");
    const char *languages = s->task->columns, *comma = strchr(languages, ',');
    s->prefix = s->options->prefix;
    if (s->prefix || !json_object_size(tasks) || strcmp(s->task->name, "translation") != 0 ||
        strcmp(s->model->loaded->architecture, "t5") != 0)
        return true;
    char key[64];
    snprintf(key, sizeof key, "translation_%.*s_to_%s", comma ? (int)(comma - languages) : 0, languages,
             comma ? comma + 1 : "");
    s->prefix = uf_json_text(json_object_get(tasks, key), "prefix", NULL);
    return s->prefix || uf_fail(err, UNFLIP_ERROR_USAGE,
                                "this model must be told what to do: give `prefix`, as "
                                "'translate English to French: ', or an empty one for none");
}

/* The rows of an input with choices do not follow from its length. */
static bool keep_choice_extent(uf_study *s, size_t input, uf_extent extent, unflip_error *err) {
    const size_t size = (size_t)extent.beams * sizeof *extent.choice_tokens;
    if (!extent.choice_tokens)
        return true;
    uint32_t *copy = uf_arena_alloc(&s->arena, size, err);
    if (!copy || (!s->choice_extents && !(s->choice_extents = UF_NEW(uf_extent, s->inputs, err))))
        return false;
    extent.choice_tokens = memcpy(copy, extent.choice_tokens, size);
    s->choice_extents[input] = extent;
    return true;
}

/* Tokenizes everything once, so that a bad text stops a campaign before it starts, and not hours into it. */
static bool tokenize_all(uf_study *s, unflip_error *err) {
    const uf_model *model = s->model->loaded;
    uf_batch batch = {0};
    bool ok = uf_table_uses_init(&s->tables, model, s->task->mode, err) &&
              (s->tokens = UF_NEW(uint32_t, s->inputs, err)) &&
              (s->graphs = UF_NEW(const uf_graph *, s->inputs, err));
    const bool pictures = uf_takes_images(model) && !model->graph.sizes_vary &&
                          !s->task->inputs->array_count; /* too slow to decode twice */
    for (size_t i = 0; ok && pictures && i < s->inputs; i++)
        s->tokens[i] = (uint32_t)model->positions;
    for (size_t first = 0; ok && !pictures && first < s->inputs; first += batch.count) {
        ok = uf_batch_fill(&batch, model, s->protections.items->scheduler, s->task->inputs + first,
                           UF_MIN(s->inputs - first, uf_batch_capacity(model, s->pool)), first, s->pool,
                           err) ||
             uf_fail_at(err, "%s", s->options->data);
        for (size_t i = 0; ok && i < batch.count; i++) {
            const uf_encoded *input = &batch.encoded.items[i];
            s->tokens[first + i] = (uint32_t)input->tokens;
            s->graphs[first + i] = uf_variant_graph(input);
            s->truncated += input->truncated;
            s->tokens_hash =
                XXH3_64bits_withSeed(input->ids.items, input->ids.count * sizeof(int32_t), s->tokens_hash);
            uf_table_uses_add(&s->tables, s->graph, s->task->mode, input);
            ok = keep_choice_extent(s, first + i, batch.jobs.items[i].extent, err);
        }
    }
    uf_batch_free(&batch);

    return ok;
}

static bool fit(uf_study *s, unflip_error *err) {
    const uf_model *model = s->model->loaded;
    const size_t count = s->task->train_count;
    /* Short slices, since progress is reported, and Ctrl-C heard, only between them. */
    const size_t most = UF_MIN(64 * uf_pool_size(s->pool), uf_batch_capacity(model, s->pool));
    uf_scheduler *scheduler = s->protections.items->scheduler;
    uf_batch batch = {0};
    uf_result_store store = {0};
    unflip_result *results = UF_NEW(unflip_result, count, err);
    bool ok = results && uf_results_reset(&store, count, uf_model_vector_width(model, s->task->mode), err);
    for (size_t first = 0; ok && first < count; first += batch.count) {
        ok = uf_report_progress(&s->options->progress, "training inputs", first, count, err) &&
             uf_batch_fill(&batch, model, scheduler, s->task->train + first, UF_MIN(count - first, most),
                           first, s->pool, err) &&
             uf_scheduler_run(scheduler, batch.jobs.items, batch.count, NULL, err);
        for (size_t i = 0; ok && i < batch.count; i++)
            ok = uf_results_take(&store, &batch.jobs.items[i], &results[first + i], err);
    }
    ok = ok && uf_task_fit(s->task, results, err);
    uf_results_free(&store);
    uf_batch_free(&batch);
    free(results);
    return ok;
}

bool uf_study_open(uf_study *s, unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    *s = (uf_study){.model = model, .graph = &model->loaded->graph, .options = o};
    if (!o->data)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`data` is needed: a data set's file or folder");
    if (o->metric && !o->metric->version && o->store && uf_is_store(o->store))
        return uf_fail(
            err, UNFLIP_ERROR_USAGE,
            "%s holds runs that another metric may have scored; only a metric with a version resumes",
            o->store);
    const unflip_fault_model *custom = o->faults ? o->faults->model : NULL;
    if (custom && !custom->version && o->store && uf_is_store(o->store))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s holds runs that another fault model may have drawn; only a fault model with a "
                       "version resumes",
                       o->store);
    if (!(s->pool = uf_pool_new(o->session.threads, err)) ||
        !(s->task = uf_open_campaign_task(model, o, err)) || !choose_prefix(s, err))
        return false;
    uf_set_prefix(s->task, s->prefix);
    s->inputs = s->task->rows * s->task->row_inputs;
    return uf_study_add_protection(s, "none", uf_protect(model->loaded, "none", NULL, NULL, s->pool, err),
                                   err) &&
           tokenize_all(s, err) && uf_judge_choose(&s->judge, model, o, s->task, err);
}

bool uf_study_prepare(uf_study *s, bool bounds, unflip_error *err) {
    const unflip_campaign *o = s->options;
    return (!bounds ||
            (uf_check_before_calibrating(s->graph, s->task->mode, o, err) &&
             (s->observer = uf_observe_bounds(s->model, s->task->mode, o, s->prefix, s->pool, err)))) &&
           (!s->task->train_count || fit(s, err)) &&
           uf_judge_allow_for_rounding(&s->judge, s->model, o, s->task, err);
}

bool uf_study_name_protection(uf_study *s, const char *name, unflip_error *err) {
    return UF_PUSH(&s->protections, (uf_named_protection){0}, err) &&
           (s->protections.items[s->protections.count - 1].name = uf_format(err, "%s", name));
}

bool uf_study_set_protection(uf_study *s, size_t number, uf_protection *protection, unflip_error *err) {
    uf_named_protection *named = &s->protections.items[number];
    return (named->protection = protection) &&
           (named->scheduler =
                uf_scheduler_new(s->model, protection, s->task->mode, &s->options->session, s->pool, err));
}

bool uf_study_add_protection(uf_study *s, const char *name, uf_protection *protection, unflip_error *err) {
    if (protection && uf_study_name_protection(s, name, err))
        return uf_study_set_protection(s, s->protections.count - 1, protection, err);
    uf_protection_free(protection);
    return false;
}

static void keep_protections(uf_study *s, size_t count) {
    while (s->protections.count > count) {
        uf_named_protection *last = &s->protections.items[--s->protections.count];
        uf_scheduler_free(last->scheduler);
        uf_protection_free(last->protection);
        free(last->name);
    }
}

void uf_study_drop_protections(uf_study *s) {
    keep_protections(s, 1);
}

void uf_study_close(uf_study *s) {
    keep_protections(s, 0);
    free(s->protections.items);
    free(s->tokens);
    free(s->graphs);
    free(s->choice_extents);
    uf_arena_free(&s->arena);
    uf_table_uses_free(&s->tables);
    uf_protection_free(s->observer);
    uf_task_close(s->task);
    uf_pool_free(s->pool);
}

/* The two take turns, and each keeps its best time, which is the one least touched by other programs. */
bool uf_study_overhead(uf_study *s, size_t protection, double *percent, unflip_error *err) {
    enum { TOKENS = 512, LEAST_ROUNDS = 2, MOST_ROUNDS = 9 };
    static const double SECONDS = 1;
    size_t count = 0;
    for (size_t tokens = 0; count < s->inputs && tokens < TOKENS; count++)
        tokens += s->tokens[count];
    uf_batch batch = {0};
    double best[2] = {INFINITY, INFINITY};
    const double started = uf_seconds();
    bool ok = !protection || uf_batch_fill(&batch, s->model->loaded, s->protections.items->scheduler,
                                           s->task->inputs, count, 0, s->pool, err);
    for (int i = 0; ok && protection && i < 2 * MOST_ROUNDS &&
                    (i % 2 || i < 2 * LEAST_ROUNDS || uf_seconds() < started + SECONDS);
         i++) {
        const double before = uf_seconds();
        ok = uf_scheduler_run(s->protections.items[i % 2 ? protection : 0].scheduler, batch.jobs.items, count,
                              NULL, err);
        best[i % 2] = fmin(best[i % 2], uf_seconds() - before);
    }
    *percent = protection ? round(1000 * (best[1] / best[0] - 1)) / 10 : 0;
    uf_batch_free(&batch);
    return ok;
}

bool uf_study_most_steps(const uf_study *s, size_t *steps, unflip_error *err) {
    const size_t most = UF_MIN(32 * uf_pool_size(s->pool), uf_batch_capacity(s->model->loaded, s->pool));
    uf_scheduler *scheduler = s->protections.items->scheduler;
    uf_batch batch = {0};
    bool ok = true;
    *steps = 1;
    for (size_t first = 0; ok && first < s->inputs; first += batch.count) {
        ok = uf_report_progress(&s->options->progress, "counting steps", first, s->inputs, err) &&
             uf_batch_fill(&batch, s->model->loaded, scheduler, s->task->inputs + first,
                           UF_MIN(s->inputs - first, most), first, s->pool, err) &&
             uf_scheduler_run(scheduler, batch.jobs.items, batch.count, NULL, err);
        for (size_t i = 0; ok && i < batch.count; i++) {
            const uf_extent *extent = &batch.jobs.items[i].extent;
            *steps = UF_MAX(*steps, extent->fed - UF_MIN(extent->fed, extent->prompt) + 1);
        }
    }
    uf_batch_free(&batch);
    return ok;
}

double uf_study_mean_tokens(const uf_study *s) {
    double total = 0;
    for (size_t i = 0; i < s->inputs; i++)
        total += s->tokens[i];
    return total / (double)s->inputs;
}

bool uf_mean_tokens(unflip_model *model, const unflip_campaign *options, double *tokens, unflip_error *err) {
    uf_study study;
    bool ok = uf_study_open(&study, model, options, err);
    if (ok)
        *tokens = uf_study_mean_tokens(&study);
    uf_study_close(&study);
    return ok;
}
