/* Properties of faults as hardware makes them, and of a user's own fault model. */
#include <string.h>

#include "support/scans.h"
#include "unflip_fault_model.h"

enum { CASES = 4 }; /* for each kind of model */

/* Flips the exponent of one value, and sets another. */
static bool draw_two(void *context, unflip_draw *draw, unflip_error *err) {
    (void)context, (void)err;
    unflip_fault faults[] = {{.bits = 1U << (draw->type_bits - 2)},
                             {.kind = UNFLIP_FAULT_VALUE, .value = -7}};
    for (unflip_fault *fault = faults; fault < faults + UF_COUNT(faults); fault++) {
        for (fault->rank = 0; fault->rank < draw->shape.rank; fault->rank++)
            fault->index[fault->rank] = draw->below(draw, draw->shape.sizes[fault->rank]);
        if (!draw->add(draw, fault))
            return false;
    }
    return true;
}

static const unflip_fault_model TWO = {.name = "two", .version = "1", .draw = draw_two};

static bool writes(const unflip_model *model) {
    return unflip_model_describe(model).usual_mode == UNFLIP_WRITE;
}

static unflip_faults hardware_faults(const unflip_model *model, uf_random *r) {
    unflip_faults f = {.target = PICK(r, "activations", "activations", "weights"),
                       .strike = PICK(r, "compute", "compute", "memory"),
                       .permanent = uf_random_below(r, 2),
                       .seed = uf_random_bits(r) >> 1};
    const uint64_t family = uf_random_below(r, 6);
    if (family == 0) {
        f.model = &TWO, f.count = 2;
        return f;
    }
    if (writes(model) && *f.target == 'a') {
        f.target = PICK(r, "activations", "cache");
        f.steps = PICK(r, NULL, "1", "0-1,3");
    }
    if (family == 1) {
        f.ber = "3e-6";
        return f;
    }
    f.shape = PICK(r, "value", "row", "column", "tile:3x5", "lane:7");
    f.kind = PICK(r, "flip", "stuck1", "zero", "random");
    f.rate = PICK(r, NULL, NULL, NULL, "2e-5");
    f.count = f.rate ? 0 : 1 + uf_random_below(r, 2);
    return f;
}

static void skipping_equals_plain_reruns(void **state) {
    for (uint64_t seed = 0; seed < case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 11, 0, 0, 0);
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(seed % TINY_KINDS), seed);
        unflip_model *model =
            tiny_open(&t, "none", PICK(&r, "f32", "f32", "bf16", "f16-pure", "int8", "int4"));
        unflip_faults faults = hardware_faults(model, &r);
        faults.trials = 2;
        unflip_campaign both[2];
        both[0] = both[1] = (unflip_campaign){.data = t.data,
                                              .faults = &faults,
                                              .protect = PICK(&r, "none,repair", "twice,range"),
                                              .calibrate = t.data,
                                              .session.threads = 1};
        both[1].no_skip = true;
        both[1].session.threads = 2;
        compare_scans(&t, (unflip_model *[]){model, model}, both, seed);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

static void a_log_replays_bit_for_bit(void **state) {
    for (uint64_t seed = 0; seed < 2 * case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 12, 0, 0, 0);
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(seed % TINY_KINDS), seed);
        unflip_model *model = tiny_open(&t, PICK(&r, "none", "repair", "twice"),
                                        PICK(&r, "f32", "f32", "bf16", "f16-pure", "int8", "int4"));
        unflip_faults faults = hardware_faults(model, &r);
        expect_replay(&t, model, faults, faults.count != 0, seed);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

typedef enum { SOUND, FAILS, BAD_INDEX, BAD_RANK, BAD_BIT } mistake;

static bool draw_until_trial_3(void *context, unflip_draw *draw, unflip_error *err) {
    const mistake made = draw->trial < 3 ? SOUND : *(const mistake *)context;
    const unflip_fault fault = {.rank = made == BAD_RANK ? 1 : 2,
                                .index = {0, made == BAD_INDEX ? draw->shape.sizes[1] : draw->below(draw, 4)},
                                .bits = made == BAD_BIT ? 0 : 1U << 30};
    draw->add(draw, &fault); /* a refusal must stop the campaign although it is ignored here */
    snprintf(err->message, sizeof err->message, "out of beam time");
    return made != FAILS;
}

static json_t *cells_of(unflip_model *model, const unflip_campaign *campaign) {
    unflip_error err;
    char *text = unflip_scan(model, campaign, &err);
    assert_ok(text, err);
    json_t *results = json_loads(text, 0, NULL), *cells = json_incref(json_object_get(results, "cells"));
    json_decref(results);
    free(text);
    return cells;
}

static void expect_failure(unflip_model *model, const unflip_campaign *campaign, const char *cause) {
    unflip_error err;
    assert_null(unflip_scan(model, campaign, &err));
    if (!strstr(err.message, cause))
        fail_msg("\"%s\" lacks \"%s\"", err.message, cause);
}

static void a_failing_model_stops_the_campaign_and_the_store_resumes(void **state) {
    static const char *const causes[] = {[FAILS] = "out of beam time",
                                         [BAD_INDEX] = "out of range on axis 1",
                                         [BAD_RANK] = "needs 2 numbers",
                                         [BAD_BIT] = "needs a bit"};
    tiny t;
    tiny_write(&t, *state, (tiny_kind)0, 1);
    unflip_model *model = tiny_open(&t, "none", NULL);
    mistake made = SOUND;
    unflip_fault_model own = {
        .name = "own", .version = "1", .sites = "attn.v", .draw = draw_until_trial_3, .context = &made};
    unflip_campaign campaign = {
        .data = t.data, .by = "layer", .faults = &(unflip_faults){.model = &own, .trials = 5}};
    json_t *whole = cells_of(model, &campaign);
    char *store = uf_format(NULL, "%s/own.db", t.folder);
    campaign.store = store;
    for (made = FAILS; made <= BAD_BIT; made++)
        expect_failure(model, &campaign, causes[made]);
    made = SOUND;
    json_t *resumed = cells_of(model, &campaign);
    assert_true(json_equal(whole, resumed));
    assert_int_equal(json_integer_value(json_object_get(json_array_get(whole, 0), "faults")), 5 * TINY_TEXTS);
    own.version = "2";
    expect_failure(model, &campaign, "differs in \"fault_model\"");
    own.version = NULL;
    expect_failure(model, &campaign, "with a version");
    json_decref(whole), json_decref(resumed);
    free(store);
    unflip_model_close(model);
    tiny_free(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(skipping_equals_plain_reruns),
        scratch_test(a_log_replays_bit_for_bit),
        scratch_test(a_failing_model_stops_the_campaign_and_the_store_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
