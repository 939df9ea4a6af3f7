#include "stress/tester.h"

#include <limits.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/pages.h"
#include "base/random.h"
#include "formats/image.h"
#include "runtime/isolation_messages.h"
#include "runtime/session.h"

enum { FLIP_PURPOSE = 0x73747265, INPUT_PURPOSE }; /* of random numbers */

/* An input outside the heap: it is the caller's, and a flip in it makes another question, not a wrong answer.
 */
typedef struct {
    unflip_input input;
    uf_bytes mapping;
} held_input;

typedef struct {
    uf_tester *tester;
    const uf_stress_plan *plan;
    uf_stress_runner runner;
    uf_footprint_map footprint;
    size_t input_number;
    held_input input, other_input;
    uf_bytes clean_result;
} testing;

static bool hold_input(held_input *held, unflip_input input, unflip_error *err) {
    uf_image image = {0};
    uf_bytes bytes = {0};
    if (held->mapping.items)
        munmap(held->mapping.items, held->mapping.count);
    *held = (held_input){0};
    bool ok = !input.image_path || uf_image_load(input.image_path, &image, err);
    if (input.image_path)
        input = (unflip_input){.pixels = image.pixels, .width = image.width, .height = image.height};
    ok = ok && uf_write_input(&bytes, &input, err) &&
         (held->mapping.items = uf_shared_memory(bytes.count, err));
    if (ok) {
        memcpy(held->mapping.items, bytes.items, held->mapping.count = bytes.count);
        uf_message_reader reader = uf_read_message(&held->mapping);
        held->input = uf_read_input(&reader);
    }
    free(bytes.items);
    free(image.pixels);
    return ok;
}

static size_t input_count(const testing *t) {
    return t->plan->task->rows * t->plan->task->row_inputs;
}

static bool infer(const testing *t, const held_input *held, unflip_result *result, unflip_error *err) {
    return unflip_run(t->runner.session, t->runner.mode, &held->input, 1, result, err);
}

static void infer_traced(void *context) {
    const testing *t = context;
    unflip_result result;
    infer(t, &t->input, &result, NULL);
}

/* The structure at the start holds addresses, which say nothing. */
static bool is_same_input(const held_input *a, const held_input *b) {
    const size_t start = sizeof(unflip_input), size = a->mapping.count;
    return size == b->mapping.count &&
           !memcmp(a->mapping.items + start, b->mapping.items + start, size - start);
}

static bool hold_other_input(testing *t, unflip_error *err) {
    enum { MOST_TRIED = 100 };
    const size_t count = input_count(t);
    for (size_t step = 1; step <= UF_MIN(count, MOST_TRIED); step++) {
        if (!hold_input(&t->other_input, t->plan->task->inputs[(t->input_number + step) % count], err))
            return false;
        if (!is_same_input(&t->input, &t->other_input))
            return true;
    }
    return !t->plan->places[UF_INTO_DATA] ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "`into` data needs two different inputs, to find the memory that depends on them");
}

static bool keep_clean_result(testing *t, unflip_error *err) {
    unflip_result result;
    t->clean_result.count = 0;
    if (!infer(t, &t->input, &result, err) || !uf_write_result(&t->clean_result, &result, err))
        return false;
    uf_message_reader reader = uf_read_message(&t->clean_result);
    t->runner.clean = uf_read_result(&reader);
    return result.finite || uf_fail(err, UNFLIP_ERROR_USAGE, "its output is not finite even without a flip");
}

static bool map_memory(testing *t, unflip_error *err) {
    const uf_graph *graph = &t->runner.session->model->loaded->graph;
    const uf_memory_span weights = {.start = graph->weights, .size = graph->weights_size * sizeof(float)};
    unflip_result result;
    if (!infer(t, &t->other_input, &result, err) ||
        !uf_trace_pages(&t->footprint, infer_traced, t, weights, err) || !infer(t, &t->input, &result, err) ||
        !uf_snapshot_pages(&t->footprint, err))
        return false;
    const double started = uf_thread_seconds();
    if (!infer(t, &t->other_input, &result, err))
        return false;
    t->runner.warm_up_seconds = uf_thread_seconds() - started;
    uf_find_changed_words(&t->footprint);
    return true;
}

/* These runs also show that a run without a flip counts as good. */
static bool time_clean_runs(testing *t, unflip_error *err) {
    double seconds[3];
    for (size_t i = 0; i < UF_COUNT(seconds); i++) {
        uf_stress_verdict verdict;
        if (!uf_stress_run(&t->runner, NULL, 0, &verdict, err))
            return false;
        if (verdict.outcome > UF_STRESS_CORRECTED)
            return uf_fail(err, UNFLIP_ERROR_FAULT, "a run without a flip counted as %s",
                           UF_STRESS_OUTCOME_NAMES[verdict.outcome]);
        seconds[i] = t->runner.record->seconds;
    }
    const double median = fmax(fmin(seconds[0], seconds[1]), fmin(fmax(seconds[0], seconds[1]), seconds[2]));
    t->runner.clean_seconds = median;
    return true;
}

/* A flipped size must not take the machine's memory. The limit is soft, so that it can rise again. */
static bool limit_memory(const testing *t, unflip_error *err) {
    static const size_t SPARE_BYTES = (size_t)2 << 30;
    uf_bytes sizes = {0};
    struct rlimit limit;
    const bool ok = uf_read_file("/proc/self/statm", 1024, &sizes, err);
    if (ok && !getrlimit(RLIMIT_AS, &limit)) {
        const size_t used = strtoull(sizes.items, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
        limit.rlim_cur = UF_MIN(limit.rlim_max, used + SPARE_BYTES + 2 * t->runner.weight_bytes);
        setrlimit(RLIMIT_AS, &limit);
    }
    free(sizes.items);
    return ok;
}

static bool prepare_input(testing *t, size_t number, unflip_error *err) {
    t->input_number = number;
    return hold_input(&t->input, t->plan->task->inputs[number], err) && hold_other_input(t, err) &&
           ((keep_clean_result(t, err) && map_memory(t, err) && limit_memory(t, err) &&
             time_clean_runs(t, err)) ||
            uf_fail_at(err, "testing input %zu", number));
}

/* The 32-bit words that a flip is drawn from. */
static size_t word_count(const testing *t, uf_stress_place place) {
    switch (place) {
    case UF_INTO_VECTORS: return t->runner.vectors.count * t->runner.vectors.bytes / 4;
    case UF_INTO_INTEGERS: return uf_general_register_count() * 2;
    case UF_INTO_DATA: return t->footprint.changed_words.count;
    default: return uf_unchanged_word_count(&t->footprint);
    }
}

static uint32_t word_bits(const testing *t, uf_stress_place place) {
    return place == UF_INTO_INTEGERS ? UINT32_MAX : t->plan->word_bits;
}

/* The instant is drawn from more than the usual length of an inference, so that the end of a slow one is
 * struck as often as its start. */
static double window_seconds(const testing *t) {
    static const double LONGEST_RUN = 1.25;
    return UF_FLIPPER_LEAD_SECONDS + LONGEST_RUN * t->runner.clean_seconds;
}

static uf_silent_run draw_flip(const testing *t, uf_stress_place place, uf_random *random) {
    size_t word = uf_random_below(random, word_count(t, place)), bit;
    do
        bit = uf_random_below(random, 32);
    while (!(word_bits(t, place) >> bit & 1));
    uf_silent_run drawn = {
        .input = t->input_number,
        .flip = {.home = place == UF_INTO_VECTORS ? UF_IN_VECTOR_REGISTER : UF_IN_GENERAL_REGISTER,
                 .byte = 4 * word + bit / 8,
                 .bit = (int)(bit % 8),
                 .seconds = uf_random_unit(random) * window_seconds(t)}};
    if (place == UF_INTO_DATA || place == UF_INTO_HEAP) {
        word = place == UF_INTO_DATA ? t->footprint.changed_words.items[word]
                                     : uf_unchanged_word(&t->footprint, word);
        drawn.flip.home = UF_IN_MEMORY;
        drawn.flip.byte = (uintptr_t)uf_word_address(&t->footprint, word) + bit / 8;
        drawn.first_user = uf_page_of_word(&t->footprint, word)->first_user;
    }
    return drawn;
}

/* The count comes last, since the test may be stopped at any moment. */
static void tally_run(testing *t, uf_stress_place place, uf_silent_run drawn, uf_stress_verdict verdict) {
    uf_stress_tally *tally = &t->tester->tallies[place];
    drawn.instruction = verdict.instruction;
    drawn.distance = verdict.distance;
    if (verdict.outcome == UF_STRESS_SILENT && tally->outcomes[UF_STRESS_SILENT] < UF_MOST_SILENT_RUNS)
        tally->silent_runs[tally->outcomes[UF_STRESS_SILENT]] = drawn;
    tally->bits += (double)word_count(t, place) * __builtin_popcount(word_bits(t, place));
    tally->outcomes[verdict.outcome]++;
}

/* The places that still need their run of one number. */
typedef struct {
    uf_stress_place places[UF_STRESS_PLACES];
    size_t count;
    uf_random random[UF_STRESS_PLACES]; /* by place */
} waiting_places;

/* Strikes the first of them at one instant, and keeps those whose flip did not land. */
static bool strike_places(testing *t, waiting_places *waiting, unflip_error *err) {
    const size_t count = UF_MIN(waiting->count, uf_most_flips_at_once(&t->runner));
    uf_silent_run drawn[UF_STRESS_PLACES];
    uf_flip flips[UF_STRESS_PLACES];
    uf_stress_verdict verdicts[UF_STRESS_PLACES];
    for (size_t i = 0; i < count; i++) {
        drawn[i] = draw_flip(t, waiting->places[i], &waiting->random[waiting->places[i]]);
        flips[i] = drawn[i].flip;
    }
    const double started = uf_seconds();
    if (!uf_stress_run(&t->runner, flips, count, verdicts, err))
        return false;
    const double seconds_each = (uf_seconds() - started) / (double)count;
    size_t kept = 0;
    for (size_t i = 0; i < waiting->count; i++) {
        const uf_stress_place place = waiting->places[i];
        if (i < count) {
            t->tester->tallies[place].seconds += seconds_each;
            t->tester->tallies[place].redrawn += !verdicts[i].landed;
        }
        if (i < count && verdicts[i].landed)
            tally_run(t, place, drawn[i], verdicts[i]);
        else
            waiting->places[kept++] = place;
    }
    waiting->count = kept;
    return true;
}

static bool fail_to_land(uf_stress_place place, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "`into` %s: such flips do not land on this system",
                   UF_STRESS_PLACE_NAMES[place]);
}

/* A very short inference fills little of its window, and is missed far more often than it is struck. */
static bool should_have_landed(const testing *t, int misses) {
    enum { EXPECTED_LANDINGS = 400 };
    static const double SHORTEST_RUN = 1e-6; /* a coarse clock may give 0 */
    return misses * fmax(t->runner.clean_seconds, SHORTEST_RUN) >= EXPECTED_LANDINGS * window_seconds(t);
}

/* One run in each place. */
static bool count_runs(testing *t, size_t number, unflip_error *err) {
    enum { MISSES_A_TIMING = 20 };
    waiting_places waiting = {0};
    for (uf_stress_place place = 0; place < UF_STRESS_PLACES; place++) {
        waiting.random[place] = uf_random_at(t->plan->seed, FLIP_PURPOSE, place, number, 0);
        if (!t->plan->places[place])
            continue;
        if (!word_count(t, place))
            return fail_to_land(place, err);
        waiting.places[waiting.count++] = place;
    }
    for (int misses = 0; waiting.count;) {
        const size_t before = waiting.count;
        if (!strike_places(t, &waiting, err))
            return false;
        if (waiting.count < before)
            continue;
        if (should_have_landed(t, ++misses))
            return fail_to_land(waiting.places[0], err);
        /* The machine may have been far slower when the input was timed. */
        if (misses % MISSES_A_TIMING == 0 && !time_clean_runs(t, err))
            return false;
    }
    return true;
}

static size_t greatest_common_divisor(size_t a, size_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

/* Steps of the golden section spread evenly over the data wherever the test is stopped. With no factor in
 * common with the count, they meet every input before any again. */
static size_t input_of_group(const testing *t, size_t group) {
    const size_t count = UF_MAX(input_count(t), 1);
    size_t step = (size_t)(0.618034 * (double)count);
    while (greatest_common_divisor(count, step) > 1)
        step++;
    uf_random random = uf_random_at(t->plan->seed, INPUT_PURPOSE, 0, 0, 0);
    return (uf_random_below(&random, count) + group * step) % count;
}

static bool run_group(testing *t, size_t group, unflip_error *err) {
    const uf_stress_plan *plan = t->plan;
    bool ok = prepare_input(t, input_of_group(t, group), err);
    t->tester->groups_begun++;
    for (size_t number = group; ok && number < plan->runs; number += plan->groups)
        ok = count_runs(t, number, err);
    return ok;
}

void uf_run_tester(void *context, int socket) {
    (void)socket;
    uf_tester *tester = context;
    const uf_stress_plan *plan = tester->plan;
    unflip_error *err = &tester->error;
    testing t = {.tester = tester, .plan = plan};
    t.runner = (uf_stress_runner){.session = plan->session,
                                  .mode = plan->task->mode,
                                  .isolate = plan->isolate,
                                  .weight_bytes = unflip_model_describe(plan->session->model).weight_bytes,
                                  .input = &t.input.input,
                                  .other_input = &t.other_input.input,
                                  .footprint = &t.footprint,
                                  .vectors = uf_vector_registers_of(plan->isa),
                                  .signal_stack = uf_pages_new(UF_SIGNAL_STACK_BYTES, err),
                                  .record = uf_shared_memory(sizeof(uf_stress_run_record), err),
                                  .judge = plan->judge};
    madvise(tester, sizeof *tester, MADV_DONTFORK); /* a struck process must not reach the counts */
    mallopt(M_TRIM_THRESHOLD, INT_MAX);             /* a traced page must stay mapped */
    malloc_trim(0);                                 /* a fork copies the table of all pages that are in use */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool ok = t.runner.signal_stack && t.runner.record;
    for (size_t group = tester->number; ok && group < plan->groups; group += plan->testers)
        ok = run_group(&t, group, err);
    tester->finished = ok;
    _exit(0);
}
