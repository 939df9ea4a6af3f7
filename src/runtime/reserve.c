/* Memory taken ahead, so that runs allocate none. Each file that grows an array during a run also says how
 * far it can grow. */
#include "formats/image_codec.h"
#include "runtime/runner.h"
#include "runtime/session.h"

enum { USUAL_TEXT_BYTES = 4096, MOST_INPUTS = 1 << 24, MOST_TEXT_BYTES = 1 << 30 };

static bool settle_limits(const uf_model *model, unflip_limits *limits, unflip_error *err) {
    const size_t most_tokens = model->graph.most_tokens;
    if (limits->inputs > MOST_INPUTS || limits->text_bytes > MOST_TEXT_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "a session can reserve for %d inputs and texts of %d bytes at most", MOST_INPUTS,
                       MOST_TEXT_BYTES);
    limits->inputs = UF_MAX(limits->inputs, 1);
    limits->text_bytes = limits->text_bytes ? limits->text_bytes : USUAL_TEXT_BYTES;
    const bool reads_tokens = model->tokenizer || model->vocabulary;
    limits->tokens = limits->tokens && reads_tokens ? UF_MIN(limits->tokens, most_tokens) : most_tokens;
    limits->width = limits->width ? limits->width : model->vision.width;
    limits->height = limits->height ? limits->height : model->vision.height;
    return !uf_takes_images(model) || uf_image_check_size(limits->width, limits->height, err);
}

static bool reserve_batch(unflip_session *s, size_t count, unflip_mode mode, const unflip_limits *limits,
                          unflip_error *err) {
    const uf_model *model = s->model->loaded;
    uf_batch *batch = &s->batch;
    bool ok = uf_batch_extend(batch, count, s->pool, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = uf_encoded_reserve(model, limits, &batch->encoded.items[i], err) &&
             UF_RESERVE(&batch->jobs.items[i].vector, uf_output_width(model, mode, limits->tokens), err) &&
             uf_predictions_reserve(model, mode, limits, &batch->jobs.items[i].predicted, err);
    for (size_t i = 0; ok && i < batch->encoders.count; i++)
        ok = uf_encoder_reserve(model, limits, &batch->encoders.items[i], err);
    return ok;
}

/* The last resort of a repair runs on the session's threads, in memory that all sessions share. */
static bool reserve_reload(const unflip_session *s, unflip_error *err) {
    uf_lock_to_write(&s->model->weights_lock);
    bool ok = s->model->loaded->pack || uf_model_reserve_load(s->model->loaded, s->pool, err);
    uf_rwlock_unlock(&s->model->weights_lock);
    return ok;
}

bool unflip_reserve(unflip_session *s, unflip_mode mode, const unflip_limits *wanted, unflip_error *err) {
    const uf_model *model = s->model->loaded;
    unflip_limits limits = wanted ? *wanted : (unflip_limits){0};
    uf_scheduler *scheduler = uf_session_scheduler(s, mode, err);
    if (!scheduler || !settle_limits(model, &limits, err))
        return false;
    const size_t count = UF_MIN(limits.inputs, uf_batch_capacity(model, s->pool)),
                 width = uf_model_vector_width(model, mode);
    if (!reserve_batch(s, count, mode, &limits, err) ||
        !uf_results_reset(&s->results, limits.inputs, width, err) ||
        !UF_RESERVE(&scheduler->pending, count, err) || !reserve_reload(s, err))
        return false;
    return (mode <= UNFLIP_CLASSIFY
                ? uf_encode_reserve(scheduler, count, limits.tokens, err)
                : uf_decode_reserve(scheduler, s->batch.jobs.items, count, limits.tokens, err)) &&
           uf_results_reserve(&s->results, limits.inputs, uf_output_width(model, mode, limits.tokens),
                              s->batch.jobs.items, err);
}
