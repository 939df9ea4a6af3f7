/* A user's own guard, over random models, types and faults: what it sees, and that skipping changes nothing.
 */
#include <math.h>
#include <string.h>

#include "support/scans.h"
#include "unflip_guard.h"

enum { CASES = 2 }; /* for each kind of model */

static float greatest_size(const unflip_view *view) {
    float greatest = 0;
    for (size_t i = 0; i < view->count; i++)
        greatest = isnan(view->values[i]) ? INFINITY : fmaxf(greatest, fabsf(view->values[i]));
    return greatest;
}

static unflip_answer pass(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)view, (void)err;
    return UNFLIP_PASS;
}

/* It changes clean values, by a rule that does not survive being applied twice, and in which each row depends
 * on all the others. */
static unflip_answer shrink(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)err;
    const float bound = 0.9F * fminf(greatest_size(view), 1000);
    for (size_t i = 0; i < view->count; i++)
        view->values[i] = fminf(fmaxf(view->values[i], -bound), bound);
    return UNFLIP_PASS;
}

/* A false alarm that a fault can silence; and, on a large fault, an edit of rows that it never reached. */
static unflip_answer cry_wolf(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)err;
    if (greatest_size(view) <= 200)
        return view->number % 5 == 3 && view->values[0] > 0 ? UNFLIP_ALARM : UNFLIP_PASS;
    memset(view->values, 0, view->count * sizeof *view->values);
    return UNFLIP_PASS;
}

static unflip_answer retry(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)err;
    const float greatest = greatest_size(view);
    return isinf(greatest) ? UNFLIP_REFUSE : greatest > 200 ? UNFLIP_RECOMPUTE : UNFLIP_PASS;
}

static unflip_answer always_twice(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)err;
    return view->attempt ? UNFLIP_PASS : UNFLIP_RECOMPUTE;
}

static const char *random_guard_sites(uf_random *r, tiny_kind kind) {
    if (kind == TINY_RESNET || kind == TINY_RESNEXT)
        return PICK(r, "all", "conv", "act,norm");
    return PICK(r, "all", "linear", "attention", "*.softmax", "*.scores,*.context", "*.context,*.norm");
}

static void skipping_equals_plain_reruns(void **state) {
    for (uint64_t seed = 0; seed < case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 3, 0, 0, 0);
        const tiny_kind kind = (tiny_kind)(seed % TINY_KINDS);
        tiny t;
        tiny_write(&t, *state, kind, seed);
        unflip_model *model =
            tiny_open(&t, "none", PICK(&r, "f32", "f32", "bf16", "int8", "f16-pure", "int4"));
        const char *sites = random_guard_sites(&r, kind);
        const unflip_guard guards[] = {{.name = "shrink", .sites = sites, .check = shrink},
                                       {.name = "wolf", .sites = sites, .check = cry_wolf},
                                       {.name = "retry", .sites = sites, .check = retry},
                                       {.name = "again", .sites = sites, .check = always_twice}};
        unflip_faults faults;
        unflip_campaign both[2] = {random_campaign(&t, kind, &faults, &r)};
        both[0].protect = PICK(&r, "shrink,retry", "wolf,retry", "shrink,wolf", "again,ranger");
        faults.permanent = !faults.rate && seed % 3 == 0;
        both[0].guards = guards, both[0].guard_count = UF_COUNT(guards);
        both[1] = both[0];
        both[1].no_skip = true;
        both[1].session.threads = 3 - both[0].session.threads;
        compare_scans(&t, (unflip_model *[]){model, model}, both, seed);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

static unflip_model *open_guarded(const tiny *t, const char *dtype, const unflip_guard *guard) {
    unflip_error err;
    const unflip_model_options options = {
        .protect = guard->name, .dtype = dtype, .threads = 1, .guards = guard, .guard_count = 1};
    unflip_model *model = unflip_model_open(t->folder, &options, &err);
    assert_ok(model, err);
    return model;
}

/* A guard that only looks meets the same faults as none. One that has every site computed again is rid of
 * those that struck the first computation. */
static void a_guard_that_changes_nothing_changes_no_bit(void **state) {
    for (uint64_t seed = 0; seed < case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 4, 0, 0, 0);
        const tiny_kind kind = (tiny_kind)(seed % TINY_KINDS);
        const char *dtype = PICK(&r, "f32", "f32", "bf16", "int8", "bf16-pure", "f16");
        tiny t;
        tiny_write(&t, *state, kind, seed);
        unflip_model *plain = tiny_open(&t, "none", dtype);
        unflip_model *watched = open_guarded(
            &t, dtype, &(unflip_guard){.name = "pass", .sites = random_guard_sites(&r, kind), .check = pass});
        unflip_model *doubled =
            open_guarded(&t, dtype, &(unflip_guard){.name = "again", .check = always_twice});
        unflip_faults faults = random_faults(&r);
        suit_sites(&faults, kind);
        assert_int_equal(tiny_digest(&t, watched, 2, 5, &faults), tiny_digest(&t, plain, 1, 12, &faults));
        assert_int_equal(tiny_digest(&t, doubled, 2, 5, &(unflip_faults){.bits = "sign", .count = 3}),
                         tiny_digest(&t, doubled, 1, 12, NULL));
        unflip_model_close(plain), unflip_model_close(watched), unflip_model_close(doubled);
        tiny_free(&t);
    }
}

static void struck_retries_replay_from_their_log(void **state) {
    for (int kind = 0; kind < TINY_KINDS; kind++) {
        tiny t;
        tiny_write(&t, *state, (tiny_kind)kind, 2);
        unflip_model *model =
            open_guarded(&t, "f32", &(unflip_guard){.name = "again", .check = always_twice});
        char *log = uf_format(NULL, "%s/log.jsonl", t.folder);
        const uint64_t drawn =
            tiny_digest(&t, model, 2, 3, &(unflip_faults){.rate = "1e-3", .bits = "20", .log = log});
        assert_int_not_equal(drawn, tiny_digest(&t, model, 1, 12, NULL));
        assert_int_equal(drawn, tiny_digest(&t, model, 1, 12, &(unflip_faults){.list = log}));
        free(log);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

typedef struct {
    unflip_session *plain;
    unflip_mode mode;
    const unflip_input *input;
    size_t calls;
} comparison;

static unflip_answer compare_with_read_site(void *context, const unflip_view *view, unflip_error *err) {
    comparison *c = context;
    unflip_tensor read;
    if (!unflip_read_site(c->plain, c->mode, c->input, view->site, &read, err))
        return UNFLIP_STOP;
    c->calls++;
    if (!memcmp(&read.shape, &view->shape, sizeof read.shape) &&
        !memcmp((const void *)read.values, view->values, view->count * sizeof(float)))
        return UNFLIP_PASS;
    snprintf(err->message, sizeof err->message, "it differs from unflip_read_site");
    return UNFLIP_STOP;
}

static void the_guard_sees_each_site_as_read_site_gives_it(void **state) {
    const tiny_kind kinds[] = {TINY_CLASSIFIER, TINY_LLAMA, TINY_RESNET, TINY_SWIN};
    for (size_t i = 0; i < UF_COUNT(kinds); i++) {
        tiny t;
        unflip_error err;
        unflip_result result;
        tiny_write(&t, *state, kinds[i], 1);
        const char *dtype = i % 2 ? "bf16-pure" : "f32";
        const unflip_session_options options = {.threads = 1};
        unflip_model *plain = tiny_open(&t, "none", dtype);
        comparison c = {.plain = unflip_session_new(plain, &options, &err),
                        .mode =
                            kinds[i] == TINY_LLAMA ? UNFLIP_SCORE : unflip_model_describe(plain).usual_mode,
                        .input = &t.inputs[5]};
        unflip_model *model = open_guarded(
            &t, dtype, &(unflip_guard){.name = "compare", .check = compare_with_read_site, .context = &c});
        unflip_session *session = unflip_session_new(model, &options, &err);
        assert_ok(unflip_run(session, c.mode, c.input, 1, &result, &err), err);
        assert_true(c.calls > unflip_model_describe(model).site_count * 3 / 4);
        unflip_session_free(session), unflip_session_free(c.plain);
        unflip_model_close(model), unflip_model_close(plain);
        tiny_free(&t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_guard_sees_each_site_as_read_site_gives_it),
        scratch_test(a_guard_that_changes_nothing_changes_no_bit),
        scratch_test(struck_retries_replay_from_their_log),
        scratch_test(skipping_equals_plain_reruns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
