/* Progress as shared state. A callback into an interpreter would make the run wait for the interpreter's
 * lock. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "unflip_study.h"

struct unflip_watch {
    pthread_mutex_t lock;
    unflip_stage stage;
    _Atomic bool stopped;
};

unflip_watch *unflip_watch_new(unflip_error *err) {
    unflip_watch *watch = UF_NEW(unflip_watch, 1, err);
    if (watch)
        watch->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return watch;
}

void unflip_watch_free(unflip_watch *watch) {
    free(watch);
}

static bool note(void *context, const char *what, uint64_t done, uint64_t total) {
    unflip_watch *watch = context;
    pthread_mutex_lock(&watch->lock);
    if (strncmp(watch->stage.what, UNFLIP_NOTE, strlen(UNFLIP_NOTE)) != 0) { /* a note waits to be taken */
        watch->stage = (unflip_stage){.done = done, .total = total};
        snprintf(watch->stage.what, sizeof watch->stage.what, "%s", what);
    }
    pthread_mutex_unlock(&watch->lock);
    return !watch->stopped;
}

unflip_progress unflip_watch_progress(unflip_watch *watch) {
    return (unflip_progress){note, watch};
}

unflip_stage unflip_watch_take(unflip_watch *watch) {
    pthread_mutex_lock(&watch->lock);
    const unflip_stage stage = watch->stage;
    watch->stage = (unflip_stage){0};
    pthread_mutex_unlock(&watch->lock);
    return stage;
}

void unflip_watch_stop(unflip_watch *watch) {
    watch->stopped = true;
}
