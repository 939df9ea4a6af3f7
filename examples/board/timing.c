/* Times one input on this machine, without a fault and with each kind of repair:
 * timing PACK [RUNS [THREADS [TOKENS]]] */
#include <stdio.h>
#include <time.h>

#include "any_input.h"

enum { MOST_RUNS = 10000 };

static const struct {
    const char *name;
    unflip_faults faults;
} CASES[] = {
    {"no fault", {0}},
    {"a computed value", {.bits = "exponent", .count = 1}},
    {"a value at rest", {.bits = "exponent", .count = 1, .strike = "memory"}},
    {"a weight", {.bits = "sign", .count = 1, .target = "weights", .sites = "linear"}},
};

typedef struct {
    unflip_model *model;
    unflip_session *session;
    unflip_mode mode;
    any_input *any;
    size_t runs;
    double milliseconds[MOST_RUNS];
    unflip_error err;
} bench;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_row(bench *b, const char *name, unflip_counts before) {
    const unflip_counts after = unflip_model_counts(b->model);
    qsort(b->milliseconds, b->runs, sizeof *b->milliseconds, by_size);
    printf("%-22s %10.2f %10.2f %8d %8d %8d\n", name, b->milliseconds[b->runs / 2],
           b->milliseconds[b->runs - 1], (int)(after.repairs - before.repairs),
           (int)(after.reruns - before.reruns), (int)(after.restores - before.restores));
}

static bool time_case(bench *b, const char *name, unflip_faults faults) {
    const unflip_counts before = unflip_model_counts(b->model);
    for (size_t run = 0; run < b->runs; run++) {
        unflip_result result;
        unflip_injected injected;
        faults.seed = run;
        if (faults.count && !unflip_inject(b->session, b->mode, &faults, &b->err))
            return false;
        const double start = now();
        if (!unflip_run(b->session, b->mode, &b->any->input, 1, &result, &b->err))
            return false;
        b->milliseconds[run] = now() - start;
        if (!unflip_inject_end(b->session, &injected, &b->err))
            return false;
    }
    print_row(b, name, before);
    return true;
}

static bool time_scrub(bench *b) {
    const unflip_counts before = unflip_model_counts(b->model);
    for (size_t run = 0; run < b->runs; run++) {
        const double start = now();
        if (!unflip_model_scrub(b->model, SIZE_MAX, &b->err))
            return false;
        b->milliseconds[run] = now() - start;
    }
    print_row(b, "scrubbing everything", before);
    return true;
}

static bool time_all(bench *b, const char *path, int threads, size_t tokens) {
    const double start = now();
    if (!(b->model = unflip_model_open(path, &(unflip_model_options){.threads = threads}, &b->err)))
        return false;
    const double opening = now() - start;
    const unflip_model_info info = unflip_model_describe(b->model);
    const unflip_limits limits = {.tokens = tokens, .width = ANY_WIDTH, .height = ANY_HEIGHT};
    b->mode = info.usual_mode;
    if (!(b->any = any_input_new(&info, tokens)) ||
        !(b->session =
              unflip_session_new(b->model, &(unflip_session_options){.threads = threads}, &b->err)) ||
        !unflip_reserve(b->session, b->mode, &limits, &b->err))
        return false;
    printf("%s, %s, protected by %s; it opened in %.0f ms\n", info.dtype, info.isa, info.protect, opening);
    printf("%-22s %10s %10s %8s %8s %8s\n", "", "median ms", "worst ms", "repairs", "reruns", "restores");
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        if (!time_case(b, CASES[i].name, CASES[i].faults))
            return false;
    return time_scrub(b);
}

static long argument(int argc, char **argv, int place, long usual) {
    return place < argc ? strtol(argv[place], NULL, 10) : usual;
}

int main(int argc, char **argv) {
    bench b = {.err = {UNFLIP_ERROR_MEMORY, "out of memory"}};
    const long runs = argument(argc, argv, 2, 20), threads = argument(argc, argv, 3, 1),
               tokens = argument(argc, argv, 4, 32);
    if (argc < 2 || argc > 5 || runs < 1 || runs > MOST_RUNS || threads < 1 || tokens < 1) {
        fprintf(stderr, "usage: timing PACK [RUNS [THREADS [TOKENS]]], with %d runs at most\n", MOST_RUNS);
        return 2;
    }
    b.runs = (size_t)runs;
    const bool ok = time_all(&b, argv[1], (int)threads, (size_t)tokens);
    if (!ok)
        fprintf(stderr, "%s\n", b.err.message);
    any_input_free(b.any);
    unflip_session_free(b.session);
    unflip_model_close(b.model);
    return !ok;
}
