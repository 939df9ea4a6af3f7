/* Threads share one model under steady faults in its weights and their activations, while another scrubs it.
 *
 *     test_sharing                   a few rounds, on small models
 *     test_sharing SECONDS MODEL     the soak, on a quarter of a processor
 *     test_sharing SECONDS MODEL N   the same at full speed, with N weight flips a second */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "campaign/judge.h"
#include "campaign/outcome.h"
#include "runtime/engine.h"
#include "support/tiny.h"

enum { USERS = 3, QUICK_ROUNDS = 6, SCRUB_STEPS = 8, MEMORY_READINGS = 20, MOST_GROWTH = 1 << 20 };

typedef struct {
    unflip_model *model;
    const unflip_input *inputs;
    double started, seconds; /* no seconds in a quick test */
    double flip_rate;        /* or 0 for a flip each round */
    unflip_mode mode;
    unflip_result clean[TINY_TEXTS];
    _Atomic uint64_t users, rounds, flips, runs, landed, missed, refused, harmed, errors;
    _Atomic int running;
} load;

static void keep_pace(const load *l) {
    do
        usleep(1000);
    while (l->seconds && !l->flip_rate &&
           4.0 * (double)clock() / CLOCKS_PER_SEC > uf_seconds() - l->started && !usleep(20000));
}

/* One bit of the weights or, one time in eight, of the guard's own memory. A quick test takes the lock, so
 * that a race detector does not report the radiation; the soak strikes in the middle of runs and repairs. */
static void irradiate(load *l, uf_random *random) {
    const uf_graph *graph = &l->model->loaded->graph;
    void *starts[UF_MAX_GUARD_SPANS];
    size_t sizes[UF_MAX_GUARD_SPANS];
    const size_t span = uf_random_below(random, uf_protection_memory(l->model->protection, starts, sizes));
    if (uf_random_below(random, 8))
        starts[span] = graph->weights, sizes[span] = graph->weights_size * sizeof(float);
    _Atomic uint32_t *word = (_Atomic uint32_t *)starts[span] + uf_random_below(random, sizes[span] / 4);
    const uint32_t bit = 1U << uf_random_below(random, 32);
    if (!l->seconds)
        uf_lock_to_write(&l->model->weights_lock);
    *word ^= bit;
    l->flips++;
    if (!l->seconds)
        uf_rwlock_unlock(&l->model->weights_lock);
}

static bool run_round(load *l, unflip_session *session, const unflip_faults *faults, unflip_error *err) {
    unflip_result results[TINY_TEXTS];
    unflip_injected injected;
    uf_judge judge;
    if (!uf_judge_of_mode(&judge, l->model, l->mode, &(unflip_campaign){0}, &(uf_encoded){0}, err) ||
        !unflip_inject(session, l->mode, faults, err) ||
        (!unflip_run(session, l->mode, l->inputs, TINY_TEXTS, results, err) &&
         err->code != UNFLIP_ERROR_FAULT) ||
        !unflip_inject_end(session, &injected, err))
        return false;
    for (size_t i = 0; i < TINY_TEXTS; i++) {
        const uf_run run = uf_judge_run(&judge, &l->clean[i], &results[i]);
        l->refused += results[i].bad;
        l->harmed += !results[i].bad && uf_is_harmful(&run, uf_judge_limit(&judge));
    }
    l->runs += TINY_TEXTS;
    l->landed += injected.landed;
    l->missed += injected.missed;
    return true;
}

static void fail_later(load *l, const unflip_error *err) {
    l->errors++;
    fprintf(stderr, "%s\n", err->message);
}

/* The first user has two threads, the second is struck at rest, and the third opens a session a round. */
static void *use(void *context) {
    load *l = context;
    const uint64_t user = l->users++;
    const unflip_session_options options = {user ? 1 : 2};
    unflip_session *session = NULL;
    unflip_error err;
    for (uint64_t round = 0; l->seconds ? uf_seconds() - l->started < l->seconds : round < QUICK_ROUNDS;
         round++, l->rounds++) {
        uf_random random = uf_random_at(user, round, 0, 0, 0);
        const unflip_faults faults = {.strike = user == 1 ? "memory" : NULL, .seed = round * USERS + user};
        if (!session || user == 2) {
            unflip_session_free(session);
            session = unflip_session_new(l->model, &options, &err);
        }
        if (!l->flip_rate)
            irradiate(l, &random);
        if (!session || !run_round(l, session, &faults, &err))
            fail_later(l, &err);
        keep_pace(l);
    }
    unflip_session_free(session);
    l->running--;
    return NULL;
}

static void *irradiate_steadily(void *context) {
    load *l = context;
    uf_random random = uf_random_at(USERS, 0, 0, 0, 0);
    for (; l->flip_rate && l->running; usleep(1000))
        while ((double)l->flips < (uf_seconds() - l->started) * l->flip_rate)
            irradiate(l, &random);
    return NULL;
}

static size_t resident_bytes(void) {
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    assert_true(file && fscanf(file, "%*u %zu", &pages) == 1 && !fclose(file));
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

/* Returns by how much the memory of the soak's second half exceeds that of its first. */
static long scrub_while_in_use(load *l) {
    const size_t step = unflip_model_describe(l->model).weight_bytes / SCRUB_STEPS;
    size_t most[2] = {0};
    unflip_error err;
    for (uint64_t scrubs = 0, readings = 0; l->running; keep_pace(l)) {
        if (scrubs < l->rounds && ++scrubs && !unflip_model_scrub(l->model, step, &err))
            fail_later(l, &err);
        const double elapsed = uf_seconds() - l->started;
        const size_t bytes = resident_bytes(), half = 2 * elapsed > l->seconds;
        most[half] = UF_MAX(most[half], bytes);
        if (l->seconds && elapsed * MEMORY_READINGS >= l->seconds * (double)(readings + 1) && ++readings)
            print_message("%5.0f s: %.1f MiB resident, %.2f MiB allocated, %llu runs\n", elapsed,
                          (double)bytes / (1 << 20),
                          (double)(mallinfo2().uordblks + mallinfo2().hblkhd) / (1 << 20),
                          (unsigned long long)l->runs);
    }
    return (long)most[1] - (long)most[0];
}

static uint64_t hash_weights(const unflip_model *model) {
    const uf_graph *graph = &model->loaded->graph;
    return XXH3_64bits(graph->weights, graph->weights_size * sizeof(float));
}

static size_t count_moved(const unflip_model *model) {
    const uf_graph *graph = &model->loaded->graph;
    size_t moved = 0;
    for (size_t i = 0; i < graph->weights_size; i += UF_CHUNK / sizeof(float))
        moved += uf_protection_moved(model->protection, graph->weights + i);
    return moved;
}

static void print_totals(const load *l, unflip_counts counts, long growth) {
    const struct {
        const char *name;
        unsigned long long count;
    } totals[] = {{"runs", l->runs},
                  {"weight faults", l->flips},
                  {"activation faults", l->landed},
                  {"faults that missed", l->missed},
                  {"alarms", counts.alarms},
                  {"blocks repaired", counts.repairs},
                  {"inputs run again", counts.reruns},
                  {"restores", counts.restores},
                  {"reloads", counts.reloads},
                  {"chunks moved to other memory", count_moved(l->model)},
                  {"results refused", l->refused},
                  {"silently harmed", l->harmed}};
    for (size_t i = 0; i < UF_COUNT(totals); i++)
        print_message("%s: %llu\n", totals[i].name, totals[i].count);
    print_message("growth of the peak memory: %ld KiB\nCPU seconds: %.0f\n", growth / 1024,
                  (double)clock() / CLOCKS_PER_SEC);
}

static void share(const char *folder, const unflip_input *inputs, double seconds, double flip_rate) {
    unflip_error err;
    unflip_model *model =
        unflip_model_open(folder, &(unflip_model_options){.isa = getenv("UNFLIP_ISA"), .threads = 2}, &err);
    assert_ok(model, err);
    load l = {.model = model,
              .inputs = inputs,
              .started = uf_seconds(),
              .seconds = seconds,
              .flip_rate = flip_rate,
              .mode = unflip_model_describe(model).usual_mode,
              .running = USERS};
    unflip_session *session = unflip_session_new(model, &(unflip_session_options){1}, &err);
    assert_ok(session && unflip_run(session, l.mode, inputs, TINY_TEXTS, l.clean, &err), err);
    const uint64_t hash = hash_weights(model);
    pthread_t threads[USERS + 1];
    for (int i = 0; i <= USERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, i < USERS ? use : irradiate_steadily, &l), 0);
    const long growth = scrub_while_in_use(&l);
    for (int i = 0; i <= USERS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_ok(unflip_model_scrub(model, SIZE_MAX, &err), err);
    const unflip_counts counts = unflip_model_counts(model);
    if (seconds)
        print_totals(&l, counts, growth);
    assert_true(!l.harmed && !l.errors);
    /* A restore mends all the flips since the last, and the scrubber goes round every few. */
    assert_true(!seconds || (growth < MOST_GROWTH && counts.restores * 2 * SCRUB_STEPS > l.rounds));
    /* A fault misses when damaged weights end the pass before its site. */
    assert_true(l.landed + l.missed == l.runs && l.landed > l.runs / 8);
    assert_true(counts.repairs && counts.reruns && counts.restores);
    assert_true(!counts.reloads && l.refused <= l.runs / 1000 && hash_weights(model) == hash);
    unflip_session_free(session);
    unflip_model_close(model);
}

static void no_thread_gets_a_harmed_result(void **state) {
    const tiny_kind kinds[] = {TINY_BERT, TINY_T5};
    for (size_t i = 0; i < UF_COUNT(kinds); i++) {
        tiny t;
        tiny_write(&t, *state, kinds[i], 0);
        share(t.folder, t.inputs, 0, 0);
        tiny_free(&t);
    }
}

static void soak(void **state) {
    static const char TEXT[] =
        "A particle from a distant star crosses the satellite, leaves its charge in one "
        "cell of memory, and changes a number that the model had learned.";
    char **argv = *state;
    unflip_input inputs[TINY_TEXTS];
    for (size_t i = 0; i < TINY_TEXTS; i++)
        inputs[i] = (unflip_input){TEXT + i * sizeof TEXT / TINY_TEXTS};
    unflip_error err;
    char *folder = unflip_download(argv[2], NULL, &err);
    assert_ok(folder, err);
    share(folder, inputs, strtod(argv[1], NULL), argv[3] ? strtod(argv[3], NULL) : 0);
    unflip_free(folder);
}

int main(int argc, char **argv) {
    const struct CMUnitTest quick[] = {scratch_test(no_thread_gets_a_harmed_result)};
    const struct CMUnitTest slow[] = {cmocka_unit_test_prestate(soak, argv)};
    return argc >= 3 ? cmocka_run_group_tests(slow, NULL, NULL) : cmocka_run_group_tests(quick, NULL, NULL);
}
