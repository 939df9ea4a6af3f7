/* Properties over random models, faults and protections: skipping work changes no bit, and a log replays. */
#include <string.h>

#include "support/scans.h"

enum { CASES = 8 }; /* for each kind of model */

static void skipping_equals_plain_reruns(void **state) {
    for (uint64_t seed = 0; seed < case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 1, 0, 0, 0);
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(seed % TINY_KINDS), seed / TINY_KINDS + seed % 3 * 1000);
        unflip_model *model = tiny_open(&t, "none", PICK(&r, "f32", "f32", "bf16", "int8"));
        unflip_faults faults;
        unflip_campaign both[2];
        both[0] = both[1] = random_campaign(&t, (tiny_kind)(seed % TINY_KINDS), &faults, &r);
        both[1].no_skip = true;
        both[1].session.threads = 3 - both[0].session.threads;
        compare_scans(&t, (unflip_model *[]){model, model}, both, seed);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

/* Without a log, which needs every fault's bits, a run at a rate stops once it is wholly NaN. */
static void stopping_at_nan_equals_plain_reruns(void **state) {
    for (int kind = 0; kind <= TINY_GTE; kind++) {
        tiny t;
        unflip_error err;
        json_t *results[2];
        tiny_write(&t, *state, (tiny_kind)kind, 1);
        unflip_model *model = tiny_open(&t, "none", NULL);
        const unflip_faults faults = {.sites = kind ? "linear" : "all",
                                      .target = kind % 2 ? "activations" : "activations,weights",
                                      .rate = "1e-4,1e-2",
                                      .bits = "29,30",
                                      .trials = 4};
        for (int plain = 0; plain < 2; plain++) {
            char *text = unflip_scan(
                model, &(unflip_campaign){.data = t.data, .faults = &faults, .no_skip = plain}, &err);
            assert_ok(text, err);
            results[plain] = json_loads(text, 0, NULL);
            free(text);
        }
        const json_t *cells = json_object_get(results[0], "cells");
        assert_true(json_equal(cells, json_object_get(results[1], "cells")));
        assert_true(json_integer_value(json_object_get(json_array_get(cells, 1), "non_finite")) > TINY_TEXTS);
        json_decref(results[0]), json_decref(results[1]);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

static bool note_first_round(void *runs, const char *what, uint64_t done, uint64_t total) {
    (void)done;
    if (!strcmp(what, "round 1"))
        *(uint64_t *)runs = total;
    return true;
}

static void a_search_runs_no_candidate_without_faults(void **state) {
    enum { CANDIDATES = 2, SEARCHED_TEXTS = TINY_TEXTS / 2 };
    tiny t;
    unflip_error err;
    uint64_t runs = 0;
    tiny_write(&t, *state, TINY_BERT, 1);
    unflip_model *model = tiny_open(&t, "none", NULL);
    const unflip_campaign campaign = {.data = t.data,
                                      .faults = &(unflip_faults){.sites = "attn.v", .bits = "30"},
                                      .protect = "repair",
                                      .guard_sites = "attn.v,ffn.up",
                                      .progress = {note_first_round, &runs}};
    char *plan = unflip_harden(model, &campaign, 0, &err);
    assert_ok(plan, err);
    assert_int_equal(runs, (1 + CANDIDATES) * SEARCHED_TEXTS);
    free(plan);
    unflip_model_close(model);
    tiny_free(&t);
}

static void a_log_replays_bit_for_bit(void **state) {
    for (uint64_t seed = 0; seed < 2 * case_count(CASES) * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 2, 0, 0, 0);
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(seed % TINY_KINDS), seed);
        unflip_model *model =
            tiny_open(&t, PICK(&r, "none", "repair", "twice"), PICK(&r, "f32", "f32", "bf16", "int8"));
        unflip_faults faults = random_faults(&r);
        suit_sites(&faults, (tiny_kind)(seed % TINY_KINDS));
        faults.rate = faults.rate ? "2e-3" : NULL;
        expect_replay(&t, model, faults, !faults.rate, seed);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(skipping_equals_plain_reruns),
        scratch_test(stopping_at_nan_equals_plain_reruns),
        scratch_test(a_search_runs_no_candidate_without_faults),
        scratch_test(a_log_replays_bit_for_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
