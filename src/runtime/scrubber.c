/* A thread that scrubs a model, a little at a time. */
#include "runtime/engine.h"

enum { STEPS_A_SECOND = 10, USUAL_BYTES_A_SECOND = 64 * 1000 * 1000 };
enum { STEPS_AFTER_FAILURE = 60 * STEPS_A_SECOND }; /* a repair that fails has read the whole checkpoint */

struct uf_scrubber {
    unflip_model *model;
    size_t step_bytes;
    uf_thread thread;
    uf_mutex lock;
    uf_condition wake;
    bool stopping;
};

/* False once the thread is to stop. */
static bool wait_steps(struct uf_scrubber *s, int steps) {
    const double end = uf_seconds() + (double)steps / STEPS_A_SECOND;
    uf_lock(&s->lock);
    while (!s->stopping && uf_wait_until(&s->wake, &s->lock, end)) {
    }
    const bool go_on = !s->stopping;
    uf_unlock(&s->lock);
    return go_on;
}

/* Damage that cannot be mended is no error here: the inputs that meet it are refused. */
static void *scrub_until_stopped(void *context) {
    struct uf_scrubber *s = context;
    for (int steps = 1; wait_steps(s, steps);)
        steps = uf_scrub_unless_struck(s->model, s->step_bytes, NULL) ? 1 : STEPS_AFTER_FAILURE;
    return NULL;
}

static void free_scrubber(struct uf_scrubber *s) {
    uf_condition_free(&s->wake);
    free(s);
}

bool unflip_model_start_scrubbing(unflip_model *model, size_t bytes_per_second, unflip_error *err) {
    if (model->scrubber || !model->protection->code)
        return true;
    if (UF_MAX_THREADS == 1)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "this build has no threads; call unflip_model_scrub when idle");
    struct uf_scrubber *s = UF_NEW(struct uf_scrubber, 1, err);
    if (!s)
        return false;
    const size_t pace = bytes_per_second ? bytes_per_second
                                         : UF_MIN(USUAL_BYTES_A_SECOND, model->protection->code->data.size);
    *s = (struct uf_scrubber){
        .model = model, .step_bytes = UF_MAX(1, pace / STEPS_A_SECOND), .lock = uf_mutex_new()};
    uf_condition_init(&s->wake);
    if (!uf_thread_start_in_background(&s->thread, scrub_until_stopped, s)) {
        free_scrubber(s);
        return uf_fail(
            err, UNFLIP_ERROR_MEMORY,
            "out of memory, or at the limit on processes, when starting the thread that scrubs the model");
    }
    model->scrubber = s;
    return true;
}

void unflip_model_stop_scrubbing(unflip_model *model) {
    struct uf_scrubber *s = model->scrubber;
    if (!s)
        return;
    uf_lock(&s->lock);
    s->stopping = true;
    uf_wake_all(&s->wake);
    uf_unlock(&s->lock);
    uf_thread_join(s->thread);
    free_scrubber(s);
    model->scrubber = NULL;
}
