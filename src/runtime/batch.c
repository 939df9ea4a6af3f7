#include "runtime/batch.h"

#include <string.h>

size_t uf_batch_capacity(const uf_model *model, const uf_pool *pool) {
    return !model->tokenizer ? 8 * uf_pool_size(pool) : UF_MAX(1024, 128 * uf_pool_size(pool));
}

typedef struct {
    uf_batch *batch;
    const uf_model *model;
    const unflip_input *inputs;
    size_t first;
} encoding;

static bool encode_one(void *context, size_t i, size_t worker, unflip_error *err) {
    const encoding *e = context;
    return uf_encode(e->model, &e->inputs[i], &e->batch->encoders.items[worker], &e->batch->encoded.items[i],
                     err) ||
           uf_fail_at(err, "input %zu", e->first + i);
}

bool uf_batch_extend(uf_batch *batch, size_t count, const uf_pool *pool, unflip_error *err) {
    return UF_EXTEND(&batch->encoded, count, err) && UF_EXTEND(&batch->jobs, count, err) &&
           UF_EXTEND(&batch->encoders, uf_pool_size(pool), err);
}

bool uf_batch_fill(uf_batch *batch, const uf_model *model, uf_scheduler *scheduler,
                   const unflip_input *inputs, size_t count, size_t first, uf_pool *pool, unflip_error *err) {
    if (!uf_batch_extend(batch, count, pool, err) ||
        !uf_parallel_try(pool, count, encode_one, &(encoding){batch, model, inputs, first}, err))
        return false;
    batch->count = count;
    for (size_t i = 0; i < count; i++)
        uf_job_reset(scheduler, &batch->jobs.items[i], &batch->encoded.items[i]);
    return true;
}

void uf_batch_free(uf_batch *batch) {
    for (size_t i = 0; i < batch->encoded.count; i++)
        uf_encoded_free(&batch->encoded.items[i]);
    for (size_t i = 0; i < batch->jobs.count; i++)
        uf_job_free(&batch->jobs.items[i]);
    for (size_t i = 0; i < batch->encoders.count; i++)
        uf_encoder_free(&batch->encoders.items[i]);
    free(batch->encoded.items);
    free(batch->jobs.items);
    free(batch->encoders.items);
}

bool uf_results_reset(uf_result_store *store, size_t count, size_t width, unflip_error *err) {
    store->count = count;
    store->width = width;
    store->outputs.count = store->vectors.count = store->texts_used = store->own_vectors_used =
        store->predictions_used = 0;
    return UF_RESERVE(&store->vectors, count * width, err);
}

static char *keep_text(uf_result_store *store, const char *text, unflip_error *err) {
    if (!UF_EXTEND(&store->texts, store->texts_used + 1, err))
        return NULL;
    uf_bytes *copy = &store->texts.items[store->texts_used++];
    copy->count = 0;
    return uf_append(copy, text, strlen(text), err) ? copy->items : NULL;
}

static float *keep_vector(uf_result_store *store, const unflip_result *result, unflip_error *err) {
    const size_t size = result->width * sizeof(float);
    if (result->width == store->width) {
        store->vectors.count += result->width;
        return memcpy(store->vectors.items + store->vectors.count - result->width, result->vector, size);
    }
    if (!UF_EXTEND(&store->own_vectors, store->own_vectors_used + 1, err))
        return NULL;
    uf_floats *copy = &store->own_vectors.items[store->own_vectors_used++];
    return UF_RESERVE(copy, result->width, err) ? memcpy(copy->items, result->vector, size) : NULL;
}

static unflip_prediction *keep_predictions(uf_result_store *store, const unflip_result *result,
                                           unflip_error *err) {
    if (!UF_EXTEND(&store->predictions, store->predictions_used + 1, err))
        return NULL;
    uf_prediction_list *copy = &store->predictions.items[store->predictions_used++];
    return UF_RESERVE(copy, result->prediction_count, err)
               ? memcpy(copy->items, result->predictions, result->prediction_count * sizeof *copy->items)
               : NULL;
}

/* Every result has as many, so the first makes room for all, and none moves later. */
static bool keep_outputs(uf_result_store *store, unflip_result *result, unflip_error *err) {
    if (!UF_RESERVE(&store->outputs, store->count * result->output_count, err))
        return false;
    unflip_array *copy = store->outputs.items + store->outputs.count;
    store->outputs.count += result->output_count;
    result->outputs = memcpy(copy, result->outputs, result->output_count * sizeof *copy);
    uf_place_outputs(copy, result->output_count, result->vector);
    return true;
}

bool uf_results_take(uf_result_store *store, const uf_job *job, unflip_result *result, unflip_error *err) {
    const unflip_result *own = &job->result;
    *result = *own;
    result->predictions = NULL;
    return (!own->text || (result->text = keep_text(store, own->text, err))) &&
           (!own->vector || (result->vector = keep_vector(store, own, err))) &&
           (!own->prediction_count || (result->predictions = keep_predictions(store, own, err))) &&
           (!own->output_count || keep_outputs(store, result, err));
}

bool uf_results_reserve(uf_result_store *store, size_t count, size_t width, const uf_job *job,
                        unflip_error *err) {
    const size_t text_bytes = UF_MAX(job->text.capacity, job->predicted.answer.capacity),
                 predictions = job->predicted.predictions.capacity;
    if (!UF_RESERVE(&store->outputs, count * job->predicted.outputs.capacity, err))
        return false;
    if (!text_bytes && !predictions && width == store->width)
        return true;
    bool ok = UF_EXTEND(&store->texts, count, err) && UF_EXTEND(&store->own_vectors, count, err) &&
              UF_EXTEND(&store->predictions, count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = UF_RESERVE(&store->texts.items[i], text_bytes, err) &&
             UF_RESERVE(&store->own_vectors.items[i], job->vector.capacity, err) &&
             UF_RESERVE(&store->predictions.items[i], predictions, err);
    return ok;
}

void uf_results_free(uf_result_store *store) {
    for (size_t i = 0; i < store->texts.count; i++)
        free(store->texts.items[i].items);
    for (size_t i = 0; i < store->own_vectors.count; i++)
        free(store->own_vectors.items[i].items);
    for (size_t i = 0; i < store->predictions.count; i++)
        free(store->predictions.items[i].items);
    free(store->vectors.items);
    free(store->outputs.items);
    free(store->texts.items);
    free(store->own_vectors.items);
    free(store->predictions.items);
}

uf_protection *uf_calibrate(unflip_model *model, unflip_mode mode, const unflip_session_options *options,
                            const unflip_input *inputs, size_t count, uf_pool *pool,
                            const unflip_progress *progress, unflip_error *err) {
    uf_protection *observer =
        uf_protection_new(uf_plan_make(&model->loaded->graph, UF_OBSERVE, NULL, NULL, err), pool, err);
    uf_scheduler *scheduler = observer ? uf_scheduler_new(model, observer, mode, options, pool, err) : NULL;
    uf_batch batch = {0};
    bool ok = scheduler != NULL;
    for (size_t done = 0; ok && done < count; done += batch.count)
        ok = uf_report_progress(progress, "calibrating", done, count, err) &&
             uf_batch_fill(&batch, model->loaded, scheduler, inputs + done,
                           UF_MIN(count - done, UF_MIN(256, uf_batch_capacity(model->loaded, pool))), done,
                           pool, err) &&
             uf_scheduler_run(scheduler, batch.jobs.items, batch.count, NULL, err);
    uf_batch_free(&batch);
    uf_scheduler_free(scheduler);
    if (ok)
        return observer;
    uf_protection_free(observer);
    return NULL;
}
