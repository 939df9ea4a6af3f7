/* Damage that the injector does not make: in constants, ids and results, on one core, and during a repair. */
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "runtime/runner.h"
#include "runtime/session.h"
#include "support/tiny.h"
#include "text/pipeline.h"
#include "text/tables.h"

typedef struct {
    tiny t;
    unflip_model *model;
    unflip_session *session, *witness;
    unflip_mode mode;
    unflip_result clean[TINY_TEXTS], results[TINY_TEXTS];
    unflip_error err;
} fixture;

static bool run(fixture *f) {
    return unflip_run(f->session, f->mode, f->t.inputs, TINY_TEXTS, f->results, &f->err);
}

static void open_fixture(fixture *f, const char *parent, tiny_kind kind, unflip_session_options options) {
    options.threads = 1;
    options.max_new_tokens = 4;
    static uint64_t seed; /* each needs a folder of its own */
    tiny_write(&f->t, parent, kind, seed++);
    f->model = tiny_open(&f->t, NULL, NULL);
    f->mode = unflip_model_describe(f->model).usual_mode;
    f->session = unflip_session_new(f->model, &options, &f->err);
    f->witness = unflip_session_new(f->model, &options, &f->err);
    assert_ok(unflip_run(f->witness, f->mode, f->t.inputs, TINY_TEXTS, f->clean, &f->err) && run(f), f->err);
}

static void close_fixture(fixture *f) {
    unflip_session_free(f->session);
    unflip_session_free(f->witness);
    unflip_model_close(f->model);
    tiny_free(&f->t);
}

static void assert_same(const unflip_result *result, const unflip_result *clean) {
    assert_false(result->bad);
    assert_int_equal(result->width, clean->width);
    assert_int_equal(result->label, clean->label);
    if (clean->vector)
        assert_memory_equal(result->vector, clean->vector, clean->width * sizeof(float));
    if (clean->text)
        assert_string_equal(result->text, clean->text);
}

static void assert_runs_clean(fixture *f) {
    assert_ok(run(f), f->err);
    for (size_t i = 0; i < TINY_TEXTS; i++)
        assert_same(&f->results[i], &f->clean[i]);
}

static uf_memory_list constants_of(const fixture *f) {
    const uf_model *m = f->model->loaded;
    const uf_schedule *schedule = f->session->schedulers[f->mode]->schedules[UF_ENCODER];
    uf_memory_list list = {0};
    UF_LIST_ARRAY(&list, &m->graph.ops);
    UF_LIST_ARRAY(&list, &m->graph.params);
    UF_LIST_ARRAY(&list, &m->graph.entries);
    uf_list_arena(&list, &m->graph.tables);
    uf_list_memory(&list, m, offsetof(uf_model, config));
    uf_list_memory(&list, f->model->protection->checks, m->graph.ops.count * sizeof(uf_site_checks));
    uf_list_memory(&list, schedule->placements, m->graph.ops.count * sizeof(uf_placement));
    UF_LIST_ARRAY(&list, &schedule->stages);
    return list;
}

static uint8_t *flip_in(uf_memory_range range, uf_random *random, uint8_t *before) {
    if (!range.start)
        abort();
    uint8_t *byte = (uint8_t *)range.start + uf_random_below(random, range.size);
    *before = *byte;
    *byte ^= 1U << uf_random_below(random, 8);
    return byte;
}

static void a_flip_in_the_graph_or_a_schedule_is_mended_before_it_is_used(void **state) {
    const tiny_kind kinds[] = {TINY_CLASSIFIER, TINY_T5, TINY_RESNET};
    for (size_t k = 0; k < UF_COUNT(kinds); k++) {
        fixture f;
        open_fixture(&f, *state, kinds[k], (unflip_session_options){0});
        const uf_memory_list list = constants_of(&f);
        uf_random random = uf_random_at(k, 0, 0, 0, 0);
        for (size_t i = 0; i < 2 * list.ranges.count; i++) {
            uint8_t before;
            const uint8_t *byte = flip_in(list.ranges.items[i % list.ranges.count], &random, &before);
            assert_runs_clean(&f);
            assert_int_equal(*byte, before);
            assert_int_equal(unflip_model_counts(f.model).restores, i + 1);
        }
        free(list.ranges.items);
        close_fixture(&f);
    }
}

static void a_flip_in_the_tokenizer_is_never_silent_and_a_scrub_finds_it(void **state) {
    const tiny_kind kinds[] = {TINY_BERT, TINY_T5, TINY_LLAMA};
    for (size_t k = 0; k < UF_COUNT(kinds); k++) {
        fixture f;
        open_fixture(&f, *state, kinds[k], (unflip_session_options){0});
        uf_memory_list others = {0}, links = {0};
        uf_tokenizer_list_memory(
            f.model->loaded->tokenizer,
            (uf_tokenizer_memory){.settings = &others, .scores = &others, .texts = &links, .links = &links});
        uf_random random = uf_random_at(k, 0, 0, 0, 0);
        size_t met = 0;
        for (size_t i = 0; i < 40; i++) {
            const uf_memory_list *list = i % 4 ? &links : &others;
            uf_memory_range range = list->ranges.items[uf_random_below(&random, list->ranges.count)];
            if (list == &links && i % 4 == 1) { /* the first letter of a word, which every text reads */
                const uf_links *ids = &f.model->loaded->tokenizer->model.vocabulary.ids;
                range =
                    (uf_memory_range){uf_link_slot(ids, 0, (uint8_t)f.t.inputs[3].text[0]), sizeof(uf_link)};
            }
            uint8_t before;
            const uint8_t *byte = flip_in(range, &random, &before);
            assert_runs_clean(&f);
            met += *byte == before && list == &links;
            assert_ok(unflip_model_scrub(f.model, SIZE_MAX, &f.err), f.err);
            assert_int_equal(*byte, before);
        }
        assert_true(met > 0 && unflip_model_counts(f.model).restores == 40);
        free(others.ranges.items), free(links.ranges.items);
        close_fixture(&f);
    }
}

/* The back end is the one place in the middle of a run that a test can reach. */
static struct {
    fixture *f;
    bool (*execute)(uf_executor *e, const uf_execution *execution, unflip_error *err);
    void (*before)(fixture *f, size_t call);
    size_t calls;
} hook;

static bool execute_hooked(uf_executor *e, const uf_execution *execution, unflip_error *err) {
    hook.before(hook.f, hook.calls++);
    return hook.execute(e, execution, err);
}

static void before_each_batch(fixture *f, void (*before)(fixture *f, size_t call)) {
    hook.execute = f->model->backend->execute == execute_hooked ? hook.execute : f->model->backend->execute;
    hook.f = f, hook.before = before, hook.calls = 0;
    f->model->backend->execute = execute_hooked;
}

static void flip_an_id(fixture *f, size_t call) {
    f->session->batch.encoded.items[0].ids.items[0] ^= call == 0;
}

static void flip_a_level(fixture *f, size_t call) {
    f->session->batch.encoded.items[0].arrays.items[5] += call == 0 ? 9.F : 0;
}

static void flip_an_epsilon(fixture *f, size_t call) {
    for (size_t i = 0; !call && i < f->model->loaded->graph.ops.count; i++)
        f->model->loaded->graph.ops.items[i].attributes.epsilon += i < 8 ? 1 : 0;
}

static void flip_a_chosen_token(fixture *f, size_t call) {
    (void)call;
    uf_job *job = &f->session->batch.jobs.items[0];
    if (!job->pass && job->extent.fed == job->extent.prompt + 1)
        job->cache.nodes.items[0].token ^= 1;
}

/* The first result is at rest while the last input is run again. */
static void flip_a_result(fixture *f, size_t call) {
    uf_job *jobs = f->session->batch.jobs.items;
    if (call == 0)
        jobs[TINY_TEXTS - 1].verdict = UF_RERUN;
    if (jobs[TINY_TEXTS - 1].pass == 1)
        jobs[0].vector.items[0] += 1;
}

static void flips_between_the_caller_and_the_model_are_caught(void **state) {
    const struct {
        tiny_kind kind;
        void (*flip)(fixture *f, size_t call);
    } cases[] = {{TINY_BERT, flip_an_id},      {TINY_LLAMA, flip_an_id},
                 {TINY_RESNET, flip_a_level},  {TINY_LLAMA, flip_a_chosen_token},
                 {TINY_BERT, flip_an_epsilon}, {TINY_CLASSIFIER, flip_a_result}};
    for (size_t i = 0; i < UF_COUNT(cases); i++) {
        fixture f;
        open_fixture(&f, *state, cases[i].kind, (unflip_session_options){0});
        before_each_batch(&f, cases[i].flip);
        assert_runs_clean(&f);
        if (!f.results[0].alarm || !unflip_model_counts(f.model).reruns)
            fail_msg("case %zu raised no alarm", i);
        close_fixture(&f);
    }
}

static const uf_op *first_product(const uf_graph *graph) {
    const uf_op *op = graph->ops.items;
    while (!uf_op_multiplies_weights(op))
        op++;
    return op;
}

static void flip_a_weight(fixture *f) {
    const uf_graph *graph = &f->model->loaded->graph;
    *(uint32_t *)uf_op_param(graph, first_product(graph), 0)->data |= 1U << 30;
}

static void flip_in_ten_passes(fixture *f, size_t call) {
    (void)call;
    if (f->session->batch.jobs.items[TINY_TEXTS - 1].pass < 10)
        flip_a_weight(f);
}

static void flip_in_every_pass(fixture *f, size_t call) {
    (void)call;
    flip_a_weight(f);
}

static void count_event(void *context, const unflip_event *event) {
    unflip_event *totals = context;
    const uint64_t before = totals[event->kind].count;
    totals[event->kind] = *event;
    totals[event->kind].count += before;
}

static void new_flips_do_not_use_up_an_inputs_passes(void **state) {
    fixture f;
    unflip_event totals[UNFLIP_EVENT_CORE_FAILURE + 1] = {0};
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){0});
    unflip_model_listen(f.model, (unflip_listener){count_event, totals});
    before_each_batch(&f, flip_in_ten_passes);
    assert_runs_clean(&f);
    const unflip_counts counts = unflip_model_counts(f.model);
    assert_true(counts.restores == 10 && counts.reruns == 10 * TINY_TEXTS && !counts.reloads);
    assert_true(totals[UNFLIP_EVENT_RESTORE].count == 10 &&
                totals[UNFLIP_EVENT_RERUN].count == counts.reruns &&
                totals[UNFLIP_EVENT_ALARM].count == counts.alarms);
    const uf_graph *graph = &f.model->loaded->graph;
    assert_int_equal(totals[UNFLIP_EVENT_RESTORE].site, uf_op_number(graph, first_product(graph)));

    before_each_batch(&f, flip_in_every_pass);
    assert_true(!run(&f) && f.err.code == UNFLIP_ERROR_FAULT && f.results[0].bad);
    assert_int_equal(totals[UNFLIP_EVENT_FAILURE].count, TINY_TEXTS);
    close_fixture(&f);
}

static void no_input_is_run_again_after_the_deadline(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){.deadline = 1e-9});
    flip_a_weight(&f);
    assert_true(!run(&f) && f.err.code == UNFLIP_ERROR_FAULT && !unflip_model_counts(f.model).reruns);
    assert_runs_clean(&f); /* the weight was mended all the same */
    close_fixture(&f);
}

static void only_the_damaged_stripe_is_looked_at(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_T5, (unflip_session_options){0});
    const uf_graph *graph = &f.model->loaded->graph;
    const uf_protection *p = f.model->protection;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++) {
        const uf_param *param = uf_op_param(graph, op, 0);
        if (!param)
            continue;
        const size_t row = param->rows - 1;
        uint32_t *word = (uint32_t *)param->data + uf_param_index(param, row, param->columns - 1),
                 before = *word;
        const uf_suspected_memory read = uf_weights_read(graph, op, row, 1);
        *word ^= 0x40000001;
        p->code->parity.memory[p->code->parity.size - 1] ^= 1;
        assert_true(uf_protection_inspect_near(p, &read, NULL) && uf_protection_mend(p, NULL) == UF_MENDED);
        assert_true(!uf_protection_reinspect(p, NULL) && *word == before);
        assert_false(uf_protection_whole(p));
        p->code->parity.memory[p->code->parity.size - 1] ^= 1;
        assert_true(uf_protection_whole(p));
    }
    close_fixture(&f);
}

static void weights_are_not_given_up_for_a_changed_checkpoint(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_T5, (unflip_session_options){0});
    const uf_graph *graph = &f.model->loaded->graph;
    const size_t size = graph->weights_size * sizeof(float);
    char *clean = memcpy(uf_alloc(size, 1, NULL), graph->weights, size);
    char *path = uf_format(NULL, "%s/model.safetensors", f.t.folder);
    FILE *file = fopen(path, "r+b");
    assert_true(file && !fseek(file, -2000, SEEK_END) && fputs("changed", file) >= 0 && !fclose(file));
    memset(graph->weights, 0x55, UF_CHUNK);
    assert_false(unflip_model_scrub(f.model, SIZE_MAX, &f.err));
    assert_error_says(&f.err, "the checkpoint has changed");
    assert_true(size > UF_CHUNK &&
                !memcmp((char *)graph->weights + UF_CHUNK, clean + UF_CHUNK, size - UF_CHUNK));
    memcpy(graph->weights, clean, UF_CHUNK);
    assert_runs_clean(&f);
    free(path), free(clean);
    close_fixture(&f);
}

static struct {
    void (*compute)(const uf_region *region);
    int core;
} broken;

static void compute_on_broken_core(const uf_region *region) {
    broken.compute(region);
    if (sched_getcpu() == broken.core && uf_op_multiplies_weights(region->op))
        region->out[0][0] += 1000;
}

static cpu_set_t usual_cores;

/* Keeps the first two passes on the broken core, where a busy system might move them. */
static void stay_on_broken_core(fixture *f, size_t call) {
    (void)call;
    cpu_set_t cores;
    assert_false(sched_getaffinity(0, sizeof cores, &cores));
    if (f->session->batch.jobs.items[0].pass > 1)
        return;
    CPU_ZERO(&cores);
    CPU_SET(broken.core, &cores);
    assert_false(sched_setaffinity(0, sizeof cores, &cores));
}

static void release_core(void *context, const unflip_event *event) {
    (void)context, (void)event;
    assert_false(sched_setaffinity(0, sizeof usual_cores, &usual_cores));
}

static void a_repeating_failure_is_run_on_another_core(void **state) {
    assert_false(sched_getaffinity(0, sizeof usual_cores, &usual_cores));
    if (CPU_COUNT(&usual_cores) < 2)
        skip();
    fixture f;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){0});
    assert_int_equal(unflip_model_counts(f.model).failed_core, -1);
    broken.compute = f.model->backend->compute;
    broken.core = sched_getcpu();
    f.model->backend->compute = compute_on_broken_core;
    unflip_session_free(f.session);
    f.session = unflip_session_new(f.model, &(unflip_session_options){.threads = 1}, &f.err);
    unflip_model_listen(f.model, (unflip_listener){.report = release_core});
    before_each_batch(&f, stay_on_broken_core);
    assert_runs_clean(&f);
    const unflip_counts counts = unflip_model_counts(f.model);
    assert_true(counts.core_failures > 0 && counts.failed_core == broken.core && !counts.restores);
    close_fixture(&f);
}

static void one_unreadable_input_does_not_fail_its_batch(void **state) {
    const tiny_kind kinds[] = {TINY_CLASSIFIER, TINY_LLAMA, TINY_RESNET};
    for (size_t k = 0; k < UF_COUNT(kinds); k++) {
        fixture f;
        open_fixture(&f, *state, kinds[k], (unflip_session_options){0});
        f.t.inputs[2] = f.t.inputs[7] = kinds[k] == TINY_RESNET ? (unflip_input){.image_path = f.t.data}
                                                                : (unflip_input){.text = "a \xFF"};
        assert_false(run(&f));
        assert_error_says(&f.err, "input 2: ");
        for (size_t i = 0; i < TINY_TEXTS; i++)
            if (i == 2 || i == 7)
                assert_true(f.results[i].bad && f.results[i].rejected);
            else
                assert_same(&f.results[i], &f.clean[i]);
        close_fixture(&f);
    }
}

static void a_thread_scrubs_an_idle_model_and_leaves_injected_faults(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){0});
    f.model->strikes = 1;
    flip_a_weight(&f);
    assert_true(uf_scrub_unless_struck(f.model, SIZE_MAX, NULL) && !unflip_model_counts(f.model).restores);
    f.model->strikes = 0;
    assert_ok(unflip_model_start_scrubbing(f.model, 1 << 30, &f.err), f.err);
    for (int waited = 0; waited < 3000 && !unflip_model_counts(f.model).restores; waited++)
        usleep(10000);
    assert_runs_clean(&f);
    assert_true(unflip_model_counts(f.model).restores == 1 && !unflip_model_counts(f.model).reruns);
    close_fixture(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_flip_in_the_graph_or_a_schedule_is_mended_before_it_is_used),
        scratch_test(a_flip_in_the_tokenizer_is_never_silent_and_a_scrub_finds_it),
        scratch_test(flips_between_the_caller_and_the_model_are_caught),
        scratch_test(new_flips_do_not_use_up_an_inputs_passes),
        scratch_test(no_input_is_run_again_after_the_deadline),
        scratch_test(only_the_damaged_stripe_is_looked_at),
        scratch_test(weights_are_not_given_up_for_a_changed_checkpoint),
        scratch_test(a_repeating_failure_is_run_on_another_core),
        scratch_test(one_unreadable_input_does_not_fail_its_batch),
        scratch_test(a_thread_scrubs_an_idle_model_and_leaves_injected_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
