/* Damage to what says which work is done, and where: a value and its check would both follow it. */
#include <string.h>

#include "exec/state.h"
#include "runtime/runner.h"
#include "runtime/session.h"
#include "support/tiny.h"

enum { INPUTS = 2 };

typedef struct {
    const char *name;
    /* Called before each stage, until it returns true. */
    bool (*damage)(uf_executor *e);
    tiny_kind kind;
    bool skips_stage;
} scenario;

/* The back end is the one place in the middle of a run that a test can reach. */
static struct {
    void (*run_stage)(uf_executor *e, const uf_stage *stage);
    void (*compute)(const uf_region *region);
    const scenario *scenario;
    unflip_session *session;
    uf_scheduler *scheduler;
    size_t stages, struck_stage;
    bool done;
} hook;

static void run_stage_hooked(uf_executor *e, const uf_stage *stage) {
    const bool due = !hook.done && hook.stages++ >= hook.struck_stage;
    if (due)
        hook.done = hook.scenario->skips_stage || hook.scenario->damage(e);
    if (!due || !hook.scenario->skips_stage)
        hook.run_stage(e, stage);
}

static uf_job *first_job(void) {
    return hook.session->batch.jobs.items;
}

static bool pool_fewer_tokens(uf_executor *e) {
    e->execution.sequences->feed.pool_first = 1 << 23;
    return true;
}

static bool change_token_types(uf_executor *e) {
    e->execution.sequences->feed.second_start = 1;
    return true;
}

static bool drop_a_chosen_row(uf_executor *e) {
    e->chosen.count--, e->states.items[INPUTS - 1].chosen--;
    return true;
}

static bool choose_a_row_twice(uf_executor *e) {
    if (e->chosen.count <= INPUTS)
        return false;
    e->chosen.items[1].index = 0;
    return true;
}

static bool give_up_a_sequence(uf_executor *e) {
    e->states.items->resolved = true;
    return true;
}

static bool misplace_a_sequence(uf_executor *e) {
    e->states.items[1].member.first_token--;
    return true;
}

static bool overlap_scratch(uf_executor *e) {
    e->scratch.items->checker.second = (float *)e->scratch.items->memory;
    return true;
}

static bool reshape_an_output(uf_executor *e) {
    (void)e;
    first_job()->predicted.outputs.items->shape.sizes[1] ^= 1;
    return true;
}

static bool rename_an_output(uf_executor *e) {
    (void)e;
    ++first_job()->predicted.outputs.items->name;
    return true;
}

static bool shorten_a_vector(uf_executor *e) {
    (void)e;
    --first_job()->result.width;
    return true;
}

static bool make_up_a_label(uf_executor *e) {
    (void)e;
    first_job()->result.label = 4;
    return true;
}

static bool claim_truncation(uf_executor *e) {
    (void)e;
    first_job()->result.truncated ^= true;
    return true;
}

static bool keep_logits(uf_executor *e) {
    (void)e;
    hook.scheduler->keeps_logits = true;
    return true;
}

static bool lower_the_step_limit(uf_executor *e) {
    (void)e;
    hook.scheduler->decoding.items->most_steps = 1;
    return true;
}

static bool forget_source_tokens(uf_executor *e) {
    return e->schedule->entry->stepwise && first_job()->cache.source.count--;
}

static bool repeat_a_past_token(uf_executor *e) {
    const uf_sequence *sequence = e->execution.sequences;
    if (sequence->feed.past < 2)
        return false;
    ((char **)sequence->history)[1] = sequence->history[0];
    return true;
}

static const scenario SCENARIOS[] = {
    {.name = "a skipped stage", .kind = TINY_BERT, .skips_stage = true},
    {.name = "a skipped stage of a decoder", .kind = TINY_LLAMA, .skips_stage = true},
    {.name = "a skipped convolution", .kind = TINY_RESNET, .skips_stage = true},
#define DAMAGE(model, function)                                                                              \
    { .name = #function, .kind = (model), .damage = (function) }
    DAMAGE(TINY_BERT, pool_fewer_tokens),
    DAMAGE(TINY_BERT, change_token_types),
    DAMAGE(TINY_BERT, drop_a_chosen_row),
    DAMAGE(TINY_BERT, choose_a_row_twice),
    DAMAGE(TINY_BERT, give_up_a_sequence),
    DAMAGE(TINY_BERT, misplace_a_sequence),
    DAMAGE(TINY_BERT, overlap_scratch),
    DAMAGE(TINY_BERT, reshape_an_output),
    DAMAGE(TINY_BERT, rename_an_output),
    DAMAGE(TINY_BERT, shorten_a_vector),
    DAMAGE(TINY_BERT, make_up_a_label),
    DAMAGE(TINY_CLASSIFIER, claim_truncation),
    DAMAGE(TINY_BERT, keep_logits),
    DAMAGE(TINY_T5, lower_the_step_limit),
    DAMAGE(TINY_T5, forget_source_tokens),
    DAMAGE(TINY_LLAMA, repeat_a_past_token)};

typedef struct {
    tiny t;
    unflip_model *model;
    unflip_session *witness;
    unflip_mode mode;
    unflip_result clean[INPUTS];
} fixture;

static void open_seeded_fixture(fixture *f, const char *parent, tiny_kind kind, uint64_t seed) {
    const unflip_session_options options = {.threads = 1, .max_new_tokens = 4};
    unflip_error err;
    tiny_write(&f->t, parent, kind, seed);
    f->model = tiny_open(&f->t, NULL, NULL);
    f->mode = unflip_model_describe(f->model).usual_mode;
    f->witness = unflip_session_new(f->model, &options, &err);
    assert_ok(unflip_run(f->witness, f->mode, f->t.inputs + 3, INPUTS, f->clean, &err), err);
    hook.session = unflip_session_new(f->model, &options, &err);
    hook.scheduler = uf_session_scheduler(hook.session, f->mode, &err);
    hook.run_stage = f->model->backend->run_stage;
    hook.compute = f->model->backend->compute;
}

static void open_fixture(fixture *f, const char *parent, tiny_kind kind) {
    static uint64_t seed; /* each needs a folder of its own */
    open_seeded_fixture(f, parent, kind, seed++);
}

static void close_fixture(fixture *f) {
    unflip_session_free(hook.session);
    unflip_session_free(f->witness);
    unflip_model_close(f->model);
    tiny_free(&f->t);
}

/* Leaves other inputs' rows in the slots, with their signatures. */
static void run_other_inputs(const fixture *f) {
    unflip_result results[INPUTS];
    unflip_error err;
    const unflip_input swapped[] = {f->t.inputs[4], f->t.inputs[3]};
    hook.done = true;
    assert_ok(unflip_run(hook.session, f->mode, swapped, INPUTS, results, &err), err);
    assert_false(results[0].alarm || results[1].alarm);
    hook.done = false, hook.stages = 0;
}

static bool is_same(const unflip_result *a, const unflip_result *b) {
    bool same = a->width == b->width && a->label == b->label && a->truncated == b->truncated &&
                a->tokens == b->tokens && a->output_count == b->output_count &&
                (!b->vector || !memcmp((char *)a->vector, (char *)b->vector, b->width * sizeof(float))) &&
                (!b->text || !strcmp(a->text, b->text));
    for (size_t i = 0; same && i < b->output_count; i++)
        same = !strcmp(a->outputs[i].name, b->outputs[i].name) &&
               !memcmp(&a->outputs[i].shape, &b->outputs[i].shape, sizeof(unflip_shape));
    return same;
}

static void expect_repair(const fixture *f, const char *name) {
    unflip_result results[INPUTS];
    unflip_error err;
    assert_ok(unflip_run(hook.session, f->mode, f->t.inputs + 3, INPUTS, results, &err), err);
    if (!hook.done || !(results[0].alarm || results[1].alarm))
        fail_msg("%s, from stage %zu: %s", name, hook.struck_stage, hook.done ? "no alarm" : "never made");
    if (!is_same(&results[0], &f->clean[0]) || !is_same(&results[1], &f->clean[1]))
        fail_msg("%s, from stage %zu: a wrong result", name, hook.struck_stage);
}

static void damaged_bookkeeping_is_found_and_the_input_run_again(void **state) {
    for (hook.scenario = SCENARIOS; hook.scenario < SCENARIOS + UF_COUNT(SCENARIOS); hook.scenario++) {
        fixture f;
        open_fixture(&f, *state, hook.scenario->kind);
        f.model->backend->run_stage = run_stage_hooked;
        const uf_schedule *first =
            hook.scheduler->schedules[hook.scheduler->schedules[UF_ENCODER] ? UF_ENCODER : UF_DECODER];
        const size_t stages = hook.scenario->skips_stage ? first->stages.count : 3;
        for (hook.struck_stage = 0; hook.struck_stage < stages; hook.struck_stage++) {
            run_other_inputs(&f);
            expect_repair(&f, hook.scenario->name);
        }
        close_fixture(&f);
    }
}

/* Runs an op twice in place of the next one, whose rows only its own stage reads. */
static void run_stage_without_an_op(uf_executor *e, const uf_stage *stage) {
    int *ops = (int *)stage->ops.numbers;
    size_t i = 1;
    while (i < stage->ops.count && (!e->schedule->placements[ops[i]].transient ||
                                    uf_op_at(e, ops[i])->kind->product || uf_op_at(e, ops[i])->value.by_head))
        i++;
    if (hook.done || i == stage->ops.count) {
        hook.run_stage(e, stage);
        return;
    }
    hook.run_stage(e, stage); /* leaves rows in the scratch memory that were signed */
    const int skipped = ops[i];
    ops[i] = ops[i - 1];
    hook.run_stage(e, stage);
    ops[i] = skipped;
    hook.done = true;
}

static void rows_in_scratch_memory_do_not_pass_twice(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_BERT);
    f.model->backend->run_stage = run_stage_without_an_op;
    run_other_inputs(&f);
    expect_repair(&f, "a skipped op");
    close_fixture(&f);
}

/* A decoder's step reads its keys where they lie, so the next head's computations both follow the pointer. */
static void compute_and_repeat_a_key(const uf_region *region) {
    hook.compute(region);
    if (!hook.done && uf_op_is_attention(region->op) && region->op->inputs > 1 && region->keys > 1) {
        ((const void **)region->key_rows)[1] = region->key_rows[0];
        hook.done = true;
    }
}

static void a_damaged_pointer_to_a_key_is_found(void **state) {
    const tiny_kind kinds[] = {TINY_BERT, TINY_LLAMA};
    for (size_t i = 0; i < UF_COUNT(kinds); i++) {
        fixture f;
        open_fixture(&f, *state, kinds[i]);
        f.model->backend->compute = compute_and_repeat_a_key;
        run_other_inputs(&f);
        expect_repair(&f, "a repeated key");
        close_fixture(&f);
    }
}

/* The product and its checksum both read the damaged value, so only its signature can tell. */
static void damage_an_input_before_the_last_columns(const uf_region *region) {
    if (!hook.done && region->first && region->first + region->width == region->op->value.width) {
        *(float *)region->in[0][0] += 1;
        hook.done = true;
    }
    hook.compute(region);
}

static void an_input_is_verified_after_the_last_task_that_reads_it(void **state) {
    fixture f;
    open_seeded_fixture(&f, *state, TINY_LLAMA, TINY_WIDE_SEED);
    f.model->backend->compute = damage_an_input_before_the_last_columns;
    run_other_inputs(&f);
    expect_repair(&f, "an input that several tasks read");
    close_fixture(&f);
}

/* A text of several steps, whose first logits lie at rest during the last. */
static void run_stage_and_flip_a_logit(uf_executor *e, const uf_stage *stage) {
    if (!hook.done && e->execution.sequences->feed.past) {
        first_job()->result.vector[0] += 1;
        hook.done = true;
    }
    hook.run_stage(e, stage);
}

/* Rotary positions have no weights, so the limit can be raised. */
static void open_for_long_texts(fixture *f) {
    char *path = uf_format(NULL, "%s/config.json", f->t.folder);
    json_t *config = json_load_file(path, 0, NULL);
    assert_false(json_object_set_new(config, "max_position_embeddings", json_integer(512)) ||
                 json_dump_file(config, path, 0));
    json_decref(config);
    free(path);
    f->model = tiny_open(&f->t, NULL, NULL);
}

static void kept_logits_are_guarded_between_steps(void **state) {
    fixture f = {0};
    char text[2 * 200 + 1] = "";
    for (size_t i = 0; i + 1 < sizeof text; i++)
        text[i] = i % 2 ? ' ' : 'a';
    unflip_error err;
    unflip_result result;
    tiny_write(&f.t, *state, TINY_LLAMA, 0);
    open_for_long_texts(&f);
    hook.run_stage = f.model->backend->run_stage;
    hook.session = unflip_session_new(f.model, &(unflip_session_options){.threads = 1, .logits = true}, &err);
    assert_ok(unflip_run(hook.session, UNFLIP_SCORE, &(unflip_input){.text = text}, 1, &result, &err), err);
    assert_false(result.alarm);
    const float clean = result.vector[0];
    f.model->backend->run_stage = run_stage_and_flip_a_logit;
    hook.done = false;
    assert_ok(unflip_run(hook.session, UNFLIP_SCORE, &(unflip_input){.text = text}, 1, &result, &err), err);
    assert_true(hook.done && result.alarm && result.vector[0] == clean);
    close_fixture(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(damaged_bookkeeping_is_found_and_the_input_run_again),
                                       scratch_test(rows_in_scratch_memory_do_not_pass_twice),
                                       scratch_test(an_input_is_verified_after_the_last_task_that_reads_it),
                                       scratch_test(kept_logits_are_guarded_between_steps),
                                       scratch_test(a_damaged_pointer_to_a_key_is_found)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
