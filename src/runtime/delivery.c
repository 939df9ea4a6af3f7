/* The way from a caller's inputs to its results. Under `repair`, the steps before and after the model are
 * made twice or signed: tokenizing, token ids and an image's levels at rest, the choice of a label, and the
 * copy to the caller. */
#include <string.h>

#include "formats/image.h"
#include "runtime/digests.h"
#include "runtime/runner.h"
#include "runtime/session.h"

typedef struct {
    unflip_session *session;
    uf_scheduler *scheduler;
    const uf_protection *protection;
    bool guarded; /* it repairs */
    unflip_mode mode;
    const unflip_input *inputs;
    unflip_result *results;
    size_t first; /* the number that messages give to inputs[0] */
    size_t done;  /* inputs before the batch at hand */

    uint64_t constant_mends; /* the model's, when its constants were last found intact */
    atomic_bool damaged;     /* the batch must be made again */
    uint64_t digest;         /* the sum of those that the results should have */
    uf_mutex lock;           /* guards the next, and the session's `rejection` */
    size_t first_rejected;
} delivery;

static bool in_time(const delivery *d) {
    return !(d->scheduler->recovery.deadline > 0) || uf_seconds() < d->scheduler->recovery.deadline;
}

static void reject(delivery *d, size_t input, const unflip_error *cause) {
    uf_lock(&d->lock);
    if (input < d->first_rejected) {
        d->first_rejected = input;
        uf_set_error(&d->session->rejection, cause->code, "input %zu: %s", d->first + input, cause->message);
    }
    uf_unlock(&d->lock);
}

static bool encode_input(delivery *d, size_t i, const unflip_input *input, size_t worker, unflip_error *err) {
    const uf_model *model = d->session->model->loaded;
    uf_batch *batch = &d->session->batch;
    uf_encoder *encoder = &batch->encoders.items[worker];
    uf_encoded *encoded = &batch->encoded.items[i];
    uf_job *job = &batch->jobs.items[i];
    unflip_error cause;
    job->rejected = !uf_encode(model, input, encoder, encoded, &cause);
    if (job->rejected && (cause.code == UNFLIP_ERROR_MEMORY || d->session->injection))
        return uf_fail(err, cause.code, "input %zu: %s", d->first + d->done + i, cause.message);
    if (job->rejected) {
        reject(d, d->done + i, &cause);
    } else if (d->guarded) {
        job->input_digest = uf_input_digest(encoded);
        if (!uf_encode(model, input, encoder, encoded, NULL) || uf_input_digest(encoded) != job->input_digest)
            d->damaged = true;
    }
    return true;
}

/* An image's file is read and decoded once, and its pixels are prepared twice. */
static bool read_input(void *context, size_t i, size_t worker, unflip_error *err) {
    delivery *d = context;
    const uf_model *model = d->session->model->loaded;
    unflip_input input = d->inputs[d->done + i];
    uf_image image = {0};
    if (d->guarded && uf_takes_images(model) && input.image_path && !input.pixels && !input.array_count &&
        uf_image_load(input.image_path, &image, NULL)) /* if not, uf_encode says why */
        input.pixels = image.pixels, input.width = image.width, input.height = image.height;
    const bool ok = encode_input(d, i, &input, worker, err);
    free(image.pixels);
    return ok;
}

/* That group of constants, if the mode reads it. */
static unsigned token_texts(const unflip_model *model, unflip_mode mode) {
    return mode == UNFLIP_WRITE || uf_head_reads_tokens(model->loaded->head.kind) ? UF_TOKEN_TEXTS_MEMORY : 0;
}

/* Damage lasts until it is mended, so a look after the last use covers every use, if no thread has mended any
 * since. */
static bool constants_held(const delivery *d) {
    unflip_model *model = d->session->model;
    return !d->guarded ||
           (uf_model_constants_intact(model, d->protection, UF_SCORES_MEMORY | token_texts(model, d->mode)) &&
            model->constant_mends == d->constant_mends);
}

static bool encode_batch(delivery *d, size_t count, unflip_error *err) {
    unflip_session *s = d->session;
    if (!uf_batch_extend(&s->batch, count, s->pool, err))
        return false;
    /* So that an input or a job that is skipped by mistake does not pass with what the last call left. */
    for (size_t i = 0; i < count; i++)
        s->batch.jobs.items[i].input_digest = s->batch.jobs.items[i].digest = 0;
    if (!uf_parallel_try(s->pool, count, read_input, d, err))
        return false;
    s->batch.count = count;
    for (size_t i = 0; i < count; i++) {
        uf_job *job = &s->batch.jobs.items[i];
        uf_job_reset(d->scheduler, job, job->rejected ? NULL : &s->batch.encoded.items[i]);
        job->signs_result = d->guarded;
    }
    return true;
}

/* The input is verified after its last use. */
static bool is_intact(const uf_job *job) {
    return uf_result_digest(&job->result) == job->digest && uf_input_digest(job->input) == job->input_digest;
}

static bool run_batch(delivery *d, size_t count, unflip_error *err) {
    unflip_session *s = d->session;
    uf_job *jobs = s->batch.jobs.items;
    const bool ok = s->injection ? uf_run_injected(s, d->scheduler, err)
                                 : uf_scheduler_run(d->scheduler, jobs, count, NULL, err);
    for (size_t i = 0; ok && d->guarded && i < count; i++)
        if (jobs[i].rejected ? jobs[i].input != NULL : !is_intact(&jobs[i]))
            d->damaged = true;
    return ok;
}

static bool try_batch(delivery *d, size_t count, unflip_error *err) {
    if (d->session->injection)
        d->session->injection->inputs = d->first + d->done;
    d->session->progress.done = d->done;
    d->damaged = false;
    const bool ok = encode_batch(d, count, err) && (d->damaged || run_batch(d, count, err));
    if (constants_held(d))
        return ok;
    d->damaged = true;
    /* Any other error may have come from the damage. */
    return ok || (err && err->code != UNFLIP_ERROR_CANCELLED);
}

/* For damage outside the model's passes, which is not traced to one input. True if they are run again. */
static bool try_again(delivery *d, size_t count, int tries) {
    unflip_model *model = d->session->model;
    uf_record(model, UNFLIP_EVENT_ALARM, 1, NULL);
    const bool again = uf_restore_constants(model, d->protection, d->scheduler->recovery.constants, NULL) &&
                       tries < UF_MOST_PASSES && in_time(d);
    d->constant_mends = model->constant_mends;
    uf_record(model, again ? UNFLIP_EVENT_RERUN : UNFLIP_EVENT_FAILURE, count, NULL);
    return again;
}

/* A result's share of the call's digest, in which results that have changed places count as damaged. */
static uint64_t share_of_digest(uint64_t result_digest, size_t number) {
    return result_digest * (2 * number + 1);
}

static bool deliver_batch(delivery *d, size_t count, unflip_error *err) {
    unflip_session *s = d->session;
    int tries = 0;
    do {
        d->first_rejected = d->first_rejected < d->done ? d->first_rejected : SIZE_MAX;
        if (!try_batch(d, count, err))
            return false;
    } while (d->damaged && try_again(d, count, ++tries));
    for (size_t i = 0; i < count; i++) {
        const uf_job *job = &s->batch.jobs.items[i];
        unflip_result *result = &d->results[d->done + i];
        const bool blank = d->damaged || job->rejected;
        if (blank)
            *result = (unflip_result){.bad = true, .rejected = !d->damaged};
        else if (!uf_results_take(&s->results, job, result, err))
            return false;
        result->alarm |= tries > 0;
        d->digest += share_of_digest(blank ? uf_result_digest(result) : job->digest, d->done + i);
    }
    return true;
}

static bool deliver_all(delivery *d, size_t count, unflip_error *err) {
    unflip_session *s = d->session;
    const uf_model *model = s->model->loaded;
    const size_t capacity = uf_batch_capacity(model, s->pool);
    d->digest = 0;
    bool ok = uf_results_reset(&s->results, count, uf_model_vector_width(model, d->mode), err);
    for (d->done = 0; ok && d->done < count; d->done += capacity)
        ok = deliver_batch(d, UF_MIN(count - d->done, capacity), err);
    return ok;
}

static bool results_intact(const delivery *d, size_t count) {
    uint64_t digest = 0;
    for (size_t i = 0; d->guarded && i < count; i++)
        digest += share_of_digest(uf_result_digest(&d->results[i]), i);
    return !d->guarded || digest == d->digest;
}

/* The results of early batches lie at rest until the last is done, so all are verified at the very end. */
static bool deliver_intact(delivery *d, size_t count, unflip_error *err) {
    for (int tries = 1;; tries++) {
        if (!deliver_all(d, count, err))
            return false;
        for (size_t i = 0; tries > 1 && i < count; i++)
            d->results[i].alarm = true;
        if (results_intact(d, count))
            return true;
        if (!try_again(d, count, tries))
            break;
    }
    for (size_t i = 0; i < count; i++)
        d->results[i] = (unflip_result){.alarm = true, .bad = true};
    return true;
}

bool uf_run_here(unflip_session *s, unflip_mode mode, const unflip_input *inputs, size_t count, size_t first,
                 unflip_result *results, unflip_error *err) {
    const double deadline = s->options.deadline > 0 ? uf_seconds() + s->options.deadline : 0;
    const uf_protection *protection = s->protection ? s->protection : s->model->protection;
    delivery d = {.session = s,
                  .protection = protection,
                  .guarded = protection->code != NULL,
                  .mode = mode,
                  .inputs = inputs,
                  .results = results,
                  .first = first,
                  .lock = uf_mutex_new(),
                  .first_rejected = SIZE_MAX};
    bool ran = uf_check_constants(s->model, protection, token_texts(s->model, mode), err);
    d.constant_mends = s->model->constant_mends;
    if ((ran = ran && (d.scheduler = uf_session_scheduler(s, mode, err)))) {
        d.scheduler->recovery.deadline = deadline;
        uf_progress_begin(&s->progress, s->options.progress, count);
        ran = deliver_intact(&d, count, err);
        s->progress.listener.report = NULL; /* the session's other calls report nothing */
        d.scheduler->recovery.deadline = 0;
    }
    return ran;
}
