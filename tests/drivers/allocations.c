/* drive_allocations FOLDER PROTECT DTYPE THREADS BEAMS INPUTS TOKENS TEXT...: sets a session up in each of
 * the model's modes, runs it with faults and without, and prints how often the whole process allocated
 * meanwhile. The texts are repeated up to INPUTS. A model of images gets pictures of many sizes instead. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/random.h"
#include "runtime/runner.h"
#include "runtime/session.h"

enum { WIDTH = 97, HEIGHT = 131, FAULTS = 2 };

static atomic_long allocations;

/* The program's definitions take the place of glibc's in every library, glibc included. */
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,performance-no-int-to-ptr)
#define COUNTED(name, parameters, arguments)                                                                 \
    void *__libc_##name parameters;                                                                          \
    UNFLIP_API void *name parameters;                                                                        \
    void *name parameters {                                                                                  \
        allocations++;                                                                                       \
        return __libc_##name arguments;                                                                      \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))
COUNTED(memalign, (size_t alignment, size_t size), (alignment, size))

UNFLIP_API void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

UNFLIP_API int posix_memalign(void **memory, size_t alignment, size_t size) {
    return (*memory = memalign(alignment, size)) ? 0 : ENOMEM;
}

UNFLIP_API void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    allocations++;
    return (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,performance-no-int-to-ptr)

typedef struct {
    unflip_session *session;
    unflip_mode mode;
    unflip_limits limits;
    unflip_input *inputs;
    unflip_result *results;
    long counted;
    unflip_error err;
} trial;

static bool run(trial *t, size_t first, size_t count) {
    const long before = allocations;
    const bool ok = unflip_run(t->session, t->mode, t->inputs + first, count, t->results, &t->err);
    t->counted += allocations - before;
    return ok;
}

/* Runs the last slice again with faults. The injector is outside the promise, so it draws them beforehand. */
static bool run_struck(trial *t, const char *strike) {
    const unflip_faults faults = {.bits = "sign,exponent", .count = FAULTS, .strike = strike};
    unflip_session *s = t->session;
    uf_scheduler *scheduler = s->schedulers[t->mode];
    uf_job *jobs = s->batch.jobs.items;
    unflip_injected injected;
    bool ok = run(t, 0, t->limits.inputs) && unflip_inject(s, t->mode, &faults, &t->err);
    for (size_t i = 0; ok && i < s->batch.count; i++)
        ok = uf_strike_begin(&jobs[i].strike, &s->injection->faults, 0, i, &jobs[i].extent, &t->err);
    for (size_t i = 0; ok && i < uf_pool_size(s->pool); i++)
        ok = UF_RESERVE(&scheduler->runners[i].taps, FAULTS * s->batch.count, &t->err);
    const long before = allocations;
    ok = ok && uf_scheduler_run(scheduler, jobs, s->batch.count, NULL, &t->err);
    t->counted += allocations - before;
    return ok && unflip_inject_end(s, &injected, &t->err);
}

/* Overwrites every so many weights, behind the library's back. */
static void damage(const trial *t, size_t step) {
    const uf_graph *graph = &t->session->model->loaded->graph;
    uf_random random = uf_random_at(step, 0, 0, 0, 0);
    for (size_t i = 0; i < graph->weights_size; i += step)
        graph->weights[i] = (float)uf_random_unit(&random);
}

static bool scrub(trial *t) {
    const long before = allocations;
    const bool ok = unflip_model_scrub(t->session->model, SIZE_MAX, &t->err);
    t->counted += allocations - before;
    return ok;
}

static bool run_damaged(trial *t) {
    static const size_t steps[] = {1009, 1}; /* the code mends the first; the second needs the checkpoint */
    for (size_t i = 0; i < UF_COUNT(steps); i++) {
        damage(t, steps[i]);
        if (!run(t, 0, 1) || !scrub(t))
            return false;
        damage(t, steps[i]);
        if (!scrub(t))
            return false;
    }
    return true;
}

static bool exercise(trial *t, bool repairs) {
    const size_t count = t->limits.inputs;
    bool ok = unflip_reserve(t->session, t->mode, &t->limits, &t->err);
    for (size_t size = 1; ok && size < count; size *= 3)
        ok = run(t, count - size, size);
    return ok && run_struck(t, "compute") && run_struck(t, "memory") && (!repairs || run_damaged(t));
}

static int number(const char *word) {
    return (int)strtol(word, NULL, 10);
}

int main(int argc, char **argv) {
    static const uint8_t pixels[HEIGHT * WIDTH * 3] = {1, 200, 30};
    if (argc < 9)
        return 2;
    trial t = {.limits = {number(argv[6]), 1, number(argv[7]), WIDTH, HEIGHT}};
    t.inputs = UF_NEW(unflip_input, t.limits.inputs, &t.err);
    t.results = UF_NEW(unflip_result, t.limits.inputs, &t.err);
    for (int i = 0; t.inputs && i < (int)t.limits.inputs; i++) {
        t.inputs[i] = (unflip_input){argv[8 + i % (argc - 8)], .pixels = pixels, WIDTH - 31 * i % WIDTH,
                                     HEIGHT - 59 * i % HEIGHT};
        t.limits.text_bytes = UF_MAX(t.limits.text_bytes, strlen(t.inputs[i].text));
    }
    const long before = allocations;
    json_decref(json_array());
    const long seen_in_jansson = allocations - before;

    const unflip_session_options options = {number(argv[4]), number(argv[5]), .max_new_tokens = 12};
    unflip_model *model =
        unflip_model_open(argv[1], &(unflip_model_options){argv[2], .dtype = argv[3], .threads = 1}, &t.err);
    bool ok = t.inputs && t.results && model;
    for (t.mode = UNFLIP_EMBED; ok && t.mode <= UNFLIP_SCORE; t.mode++) {
        if (!unflip_model_describe(model).can[t.mode])
            continue;
        ok = (t.session = unflip_session_new(model, &options, &t.err)) &&
             exercise(&t, !strcmp(argv[2], "repair"));
        unflip_session_free(t.session);
    }
    if (ok) {
        const unflip_counts c = unflip_model_counts(model);
        printf("{\"allocations\": %ld, \"seen_in_jansson\": %ld, \"repairs\": %d, \"reruns\": %d, "
               "\"restores\": %d, "
               "\"reloads\": %d}\n",
               t.counted, seen_in_jansson, (int)c.repairs, (int)c.reruns, (int)c.restores, (int)c.reloads);
    } else {
        fprintf(stderr, "%s\n", t.err.message);
    }
    unflip_model_close(model);
    free(t.inputs);
    free(t.results);
    return !ok;
}
