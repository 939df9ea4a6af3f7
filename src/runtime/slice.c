#include "runtime/slice.h"

#include <string.h>

size_t uf_slice_size(const uf_model *model, const uf_pool *pool) {
    return model->vision.patch ? 8 * uf_pool_size(pool) : UF_MAX(1024, 128 * uf_pool_size(pool));
}

typedef struct {
    uf_slice *slice;
    const uf_model *model;
    const unflip_input *inputs;
    size_t first;
} encoding;

static bool encode_one(void *context, size_t i, size_t worker, unflip_error *err) {
    const encoding *e = context;
    return uf_encode(e->model, &e->inputs[i], &e->slice->encoders.items[worker], &e->slice->encoded.items[i],
                     err) ||
           uf_fail_at(err, "input %zu", e->first + i);
}

bool uf_slice_extend(uf_slice *slice, size_t count, const uf_pool *pool, unflip_error *err) {
    return UF_EXTEND(&slice->encoded, count, err) && UF_EXTEND(&slice->jobs, count, err) &&
           UF_EXTEND(&slice->encoders, uf_pool_size(pool), err);
}

bool uf_slice_fill(uf_slice *slice, const uf_model *model, uf_team *team, const unflip_input *inputs,
                   size_t count, size_t first, uf_pool *pool, unflip_error *err) {
    if (!uf_slice_extend(slice, count, pool, err) ||
        !uf_parallel_try(pool, count, encode_one, &(encoding){slice, model, inputs, first}, err))
        return false;
    slice->count = count;
    for (size_t i = 0; i < count; i++)
        uf_job_reset(team, &slice->jobs.items[i], &slice->encoded.items[i]);
    return true;
}

void uf_slice_free(uf_slice *slice) {
    for (size_t i = 0; i < slice->encoded.count; i++)
        uf_encoded_free(&slice->encoded.items[i]);
    for (size_t i = 0; i < slice->jobs.count; i++)
        uf_job_free(&slice->jobs.items[i]);
    for (size_t i = 0; i < slice->encoders.count; i++)
        uf_encoder_free(&slice->encoders.items[i]);
    free(slice->encoded.items);
    free(slice->jobs.items);
    free(slice->encoders.items);
}

bool uf_results_reset(uf_result_store *store, size_t count, size_t width, unflip_error *err) {
    store->vectors.count = store->texts_used = 0;
    return UF_RESERVE(&store->vectors, count * width, err);
}

static char *keep_text(uf_result_store *store, const char *text, unflip_error *err) {
    if (!UF_EXTEND(&store->texts, store->texts_used + 1, err))
        return NULL;
    uf_bytes *copy = &store->texts.items[store->texts_used++];
    copy->count = 0;
    return uf_append(copy, text, strlen(text), err) ? copy->items : NULL;
}

bool uf_results_take(uf_result_store *store, const uf_job *job, unflip_result *result, unflip_error *err) {
    *result = job->result;
    if (result->text && !(result->text = keep_text(store, result->text, err)))
        return false;
    if (result->vector) {
        result->vector = memcpy(store->vectors.items + store->vectors.count, result->vector,
                                result->width * sizeof(float));
        store->vectors.count += result->width;
    }
    return true;
}

void uf_results_free(uf_result_store *store) {
    for (size_t i = 0; i < store->texts.count; i++)
        free(store->texts.items[i].items);
    free(store->vectors.items);
    free(store->texts.items);
}

uf_protection *uf_calibrate(unflip_model *model, unflip_mode mode, const unflip_session_options *options,
                            const unflip_input *inputs, size_t count, uf_pool *pool,
                            const unflip_progress *progress, unflip_error *err) {
    uf_protection *observer =
        uf_protection_new(uf_plan_make(&model->loaded->graph, UF_OBSERVE, NULL, NULL, err), pool, err);
    uf_team *team = observer ? uf_team_new(model, observer, mode, options, pool, err) : NULL;
    uf_slice slice = {0};
    bool ok = team != NULL;
    for (size_t done = 0; ok && done < count; done += slice.count)
        ok = uf_report(progress, "calibrating", done, count, err) &&
             uf_slice_fill(&slice, model->loaded, team, inputs + done,
                           UF_MIN(count - done, UF_MIN(256, uf_slice_size(model->loaded, pool))), done, pool,
                           err) &&
             uf_team_run(team, slice.jobs.items, slice.count, NULL, err);
    uf_slice_free(&slice);
    uf_team_free(team);
    if (ok)
        return observer;
    uf_protection_free(observer);
    return NULL;
}
