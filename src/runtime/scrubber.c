/* A thread that scrubs a model, a little at a time. */
#include <signal.h>
#include <time.h>

#include "runtime/engine.h"

enum { STEPS_A_SECOND = 10, USUAL_BYTES_A_SECOND = 64 * 1000 * 1000 };
enum { STEPS_AFTER_FAILURE = 60 * STEPS_A_SECOND }; /* a repair that fails has read the whole checkpoint */

struct uf_scrubber {
    unflip_model *model;
    size_t step_bytes;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool stopping;
};

/* False once the thread is to stop. */
static bool wait_steps(struct uf_scrubber *s, int steps) {
    const double end = uf_seconds() + (double)steps / STEPS_A_SECOND;
    const struct timespec until = {.tv_sec = (time_t)end,
                                   .tv_nsec = (long)((end - (double)(time_t)end) * 1e9)};
    pthread_mutex_lock(&s->lock);
    while (!s->stopping && !pthread_cond_timedwait(&s->wake, &s->lock, &until)) {
    }
    const bool go_on = !s->stopping;
    pthread_mutex_unlock(&s->lock);
    return go_on;
}

/* Damage that cannot be mended is no error here: the inputs that meet it are refused. */
static void *scrub_until_stopped(void *context) {
    struct uf_scrubber *s = context;
    for (int steps = 1; wait_steps(s, steps);)
        steps = uf_scrub_unless_struck(s->model, s->step_bytes, NULL) ? 1 : STEPS_AFTER_FAILURE;
    return NULL;
}

/* With all signals blocked, so that the program's handlers run on its own threads. */
static bool start_thread(struct uf_scrubber *s) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = !pthread_create(&s->thread, NULL, scrub_until_stopped, s);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void free_scrubber(struct uf_scrubber *s) {
    pthread_cond_destroy(&s->wake);
    free(s);
}

bool unflip_model_start_scrubbing(unflip_model *model, size_t bytes_per_second, unflip_error *err) {
    if (model->scrubber || !model->protection->code)
        return true;
    struct uf_scrubber *s = UF_NEW(struct uf_scrubber, 1, err);
    if (!s)
        return false;
    const size_t pace = bytes_per_second ? bytes_per_second
                                         : UF_MIN(USUAL_BYTES_A_SECOND, model->protection->code->data.size);
    *s = (struct uf_scrubber){
        .model = model, .step_bytes = UF_MAX(1, pace / STEPS_A_SECOND), .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t clock;
    pthread_condattr_init(&clock);
    pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
    pthread_cond_init(&s->wake, &clock);
    pthread_condattr_destroy(&clock);
    if (!start_thread(s)) {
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
    pthread_mutex_lock(&s->lock);
    s->stopping = true;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->lock);
    pthread_join(s->thread, NULL);
    free_scrubber(s);
    model->scrubber = NULL;
}
