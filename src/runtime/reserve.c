#include "runtime/reserve.h"

#include "formats/image_codec.h"
#include "runtime/session.h"

enum { USUAL_TEXT_BYTES = 4096, MOST_INPUTS = 1 << 24, MOST_TEXT_BYTES = 1 << 30 };

bool uf_runner_reserve(const uf_team *team, uf_runner *runner, uf_part part, size_t sequences, size_t rows,
                       size_t keys, uf_pool *pool, unflip_error *err) {
    uf_executor *executor = uf_runner_executor(team, runner, part, err);
    return executor && UF_RESERVE(&runner->sequences, sequences, err) &&
           UF_RESERVE(&runner->windows, sequences, err) &&
           uf_executor_reserve(executor, sequences, rows, keys, pool, err);
}

static bool settle_limits(const uf_model *model, unflip_limits *limits, unflip_error *err) {
    const size_t most_tokens = model->graph.most_tokens[UF_ENCODER];
    if (limits->inputs > MOST_INPUTS || limits->text_bytes > MOST_TEXT_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "a session can reserve for %d inputs and texts of %d bytes at most", MOST_INPUTS,
                       MOST_TEXT_BYTES);
    limits->inputs = UF_MAX(limits->inputs, 1);
    limits->text_bytes = limits->text_bytes ? limits->text_bytes : USUAL_TEXT_BYTES;
    limits->tokens = limits->tokens && model->tokenizer ? UF_MIN(limits->tokens, most_tokens) : most_tokens;
    limits->width = limits->width ? limits->width : model->vision.width;
    limits->height = limits->height ? limits->height : model->vision.height;
    return model->tokenizer || uf_image_check_size(limits->width, limits->height, err);
}

static bool reserve_slice(unflip_session *s, size_t count, size_t width, const unflip_limits *limits,
                          unflip_error *err) {
    const uf_model *model = s->model->loaded;
    uf_slice *slice = &s->slice;
    bool ok = uf_slice_extend(slice, count, s->pool, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = uf_encoded_reserve(model, limits, &slice->encoded.items[i], err) &&
             UF_RESERVE(&slice->jobs.items[i].vector, width, err);
    for (size_t i = 0; ok && i < slice->encoders.count; i++)
        ok = uf_encoder_reserve(model, limits, &slice->encoders.items[i], err);
    return ok;
}

static bool reserve_texts(uf_result_store *results, size_t count, size_t bytes, unflip_error *err) {
    bool ok = UF_EXTEND(&results->texts, count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = UF_RESERVE(&results->texts.items[i], bytes, err);
    return ok;
}

/* The last resort of a repair runs on the session's threads, in memory that all sessions share. */
static bool reserve_reload(const unflip_session *s, unflip_error *err) {
    pthread_rwlock_wrlock(&s->model->weights_lock);
    bool ok = uf_model_reserve_load(s->model->loaded, s->pool, err);
    pthread_rwlock_unlock(&s->model->weights_lock);
    return ok;
}

bool unflip_reserve(unflip_session *s, unflip_mode mode, const unflip_limits *wanted, unflip_error *err) {
    const uf_model *model = s->model->loaded;
    unflip_limits limits = wanted ? *wanted : (unflip_limits){0};
    uf_team *team = uf_session_team(s, mode, err);
    if (!team || !settle_limits(model, &limits, err))
        return false;
    const size_t count = UF_MIN(limits.inputs, uf_slice_size(model, s->pool)),
                 width = uf_model_vector_width(model, mode);
    if (!reserve_slice(s, count, width, &limits, err) ||
        !uf_results_reset(&s->results, limits.inputs, width, err) ||
        !UF_RESERVE(&team->pending, count, err) || !reserve_reload(s, err))
        return false;
    if (mode <= UNFLIP_CLASSIFY)
        return uf_encode_reserve(team, count, limits.tokens, err);
    return uf_decode_reserve(team, s->slice.jobs.items, count, limits.tokens, err) &&
           (mode == UNFLIP_SCORE ||
            reserve_texts(&s->results, limits.inputs, s->slice.jobs.items->text.capacity, err));
}
