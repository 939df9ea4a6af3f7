/* Properties over random models, faults and protections: skipping work changes no bit, and a log replays. */
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "campaign/store.h"
#include "fault/faults.h"
#include "support/tiny.h"

#define PICK(random, ...)                                                                                    \
    ((const char *const[]){                                                                                  \
        __VA_ARGS__})[uf_random_below(random, UF_COUNT(((const char *const[]){__VA_ARGS__})))]

enum { CASES = 8 }; /* for each kind of model */

static unflip_faults random_faults(uf_random *r) {
    unflip_faults f = {.sites = PICK(r, "all", "all", "attention", "linear", "*.norm", "attn.k,attn.v"),
                       .target = PICK(r, "activations", "activations", "weights"),
                       .bits = PICK(r, NULL, "2-30", "sign,exponent,4,5", "sign,exponent,4,5"),
                       .shape = PICK(r, "value", "value", "row", "burst:40"),
                       .kind = PICK(r, "flip", "flip", "stuck0", "stuck1"),
                       .strike = PICK(r, "compute", "memory"),
                       .rate = PICK(r, NULL, NULL, NULL, NULL, "1e-4"),
                       .seed = uf_random_bits(r) >> 1};
    f.count = f.rate ? 0 : 1 + uf_random_below(r, 2) * uf_random_below(r, 4);
    f.flips = *f.shape == 'b' ? NULL : PICK(r, "1", "1", "3");
    return f;
}

/* Sums, because pieces and lines may come in any order and any size. */
static bool add_piece(void *context, const uf_piece *piece, unflip_error *err) {
    (void)err;
    const uf_piece_header *h = &piece->header;
    for (size_t i = 0; i < h->runs; i++) {
        uf_run run = piece->runs[i];
        *(uint64_t *)context += XXH3_64bits_withSeed(
            &run, sizeof run, uf_mix(h->cell, (uint64_t)h->trial << 32 | h->weight_faults));
    }
    return true;
}

static uint64_t digest_of_lines(const char *path) {
    uf_bytes text = {0};
    uint64_t sum = 0;
    assert_true(uf_read_file(path, SIZE_MAX / 2, &text, NULL));
    for (char *rest, *line = strtok_r(text.items, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        sum += XXH3_64bits(line, strlen(line));
    free(text.items);
    return sum;
}

/* Returns the cells, and a digest of every run and of every fault's old and new bits. */
static json_t *scan(const tiny *t, unflip_model *model, unflip_campaign c, uint64_t *digest) {
    unflip_error err;
    unflip_faults faults = *c.faults;
    char *path = uf_format(NULL, "%s/run.db", t->folder), *log = uf_format(NULL, "%s/log.jsonl", t->folder);
    remove(path);
    c.store = path, faults.log = log, c.faults = &faults;
    char *text = unflip_scan(model, &c, &err);
    assert_ok(text, err);
    json_t *results = json_loads(text, 0, NULL), *cells = json_incref(json_object_get(results, "cells"));
    uf_store *store = uf_store_read(path, &err);
    *digest = digest_of_lines(log);
    for (size_t i = 0; i < json_array_size(cells); i++)
        assert_ok(uf_store_visit(store,
                                 (size_t)json_integer_value(json_object_get(json_array_get(cells, i), "id")),
                                 0, SIZE_MAX, add_piece, digest, &err),
                  err);
    uf_store_close(store);
    json_decref(results);
    free(text), free(path), free(log);
    return cells;
}

static void compare_scans(const tiny *t, unflip_model *model, unflip_campaign c, uint64_t seed) {
    uint64_t skipping, plain;
    json_t *a = scan(t, model, c, &skipping);
    c.no_skip = true;
    c.session.threads = 3 - c.session.threads;
    json_t *b = scan(t, model, c, &plain);
    json_int_t faults = 0;
    for (size_t i = 0; i < json_array_size(a); i++) {
        if (!json_equal(json_array_get(a, i), json_array_get(b, i)))
            fail_msg("%s, case %d:\n%s\n%s", t->folder, (int)seed, json_dumps(json_array_get(a, i), 0),
                     json_dumps(json_array_get(b, i), 0));
        faults += json_integer_value(json_object_get(json_array_get(a, i), "faults"));
    }
    if (skipping != plain || (!faults && !c.faults->rate))
        fail_msg("%s, case %d: the runs or the logs differ, or no fault landed", t->folder, (int)seed);
    json_decref(a), json_decref(b);
}

static size_t cases(void) {
    const char *more = getenv("UNFLIP_CASES");
    return more ? strtoul(more, NULL, 10) : CASES;
}

static void skipping_equals_plain_reruns(void **state) {
    for (uint64_t seed = 0; seed < cases() * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 1, 0, 0, 0);
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(seed % TINY_KINDS), seed / TINY_KINDS + seed % 3 * 1000);
        unflip_model *model = tiny_open(&t, "none", PICK(&r, "f32", "f32", "bf16", "int8"));
        unflip_faults faults = random_faults(&r);
        const bool by_bit = faults.bits && (!faults.flips || *faults.flips == '1') && !faults.rate;
        faults.trials = by_bit ? 1 : 3;
        const unflip_campaign c = {
            .data = t.data,
            .faults = &faults,
            .by = by_bit ? PICK(&r, "bit", "layer,bit") : "layer",
            .task = seed % TINY_KINDS == TINY_LLAMA ? PICK(&r, "fidelity", "perplexity") : NULL,
            .protect = PICK(&r, "none,repair", "repair,drop", "none,range", "clamp,twice,finite"),
            .calibrate = t.data,
            .calibrate_limit = 9,
            .session.threads = 1 + (int)uf_random_below(&r, 2)};
        compare_scans(&t, model, c, seed);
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
                                      .target = "activations,weights",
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

static void a_log_replays_bit_for_bit(void **state) {
    for (uint64_t seed = 0; seed < 2 * cases() * TINY_KINDS; seed++) {
        uf_random r = uf_random_at(seed, 2, 0, 0, 0);
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(seed % TINY_KINDS), seed);
        unflip_model *model =
            tiny_open(&t, PICK(&r, "none", "repair", "twice"), PICK(&r, "f32", "f32", "bf16", "int8"));
        char *first = uf_format(NULL, "%s/first.jsonl", t.folder),
             *second = uf_format(NULL, "%s/second.jsonl", t.folder);
        unflip_faults faults = random_faults(&r);
        faults.rate = faults.rate ? "2e-3" : NULL;
        faults.log = first;
        const uint64_t clean = tiny_digest(&t, model, 1, TINY_TEXTS, NULL),
                       drawn = tiny_digest(&t, model, 2, 5, &faults);
        const uint64_t replayed =
            tiny_digest(&t, model, 1, TINY_TEXTS, &(unflip_faults){.list = first, .log = second});
        if (drawn != replayed || digest_of_lines(first) != digest_of_lines(second) ||
            (!faults.rate && !digest_of_lines(first)))
            fail_msg("case %d (%s in %s, %s) does not replay", (int)seed, faults.shape, faults.target,
                     faults.sites);
        assert_int_equal(tiny_digest(&t, model, 1, TINY_TEXTS, NULL), clean); /* no damage is left behind */
        free(first), free(second);
        unflip_model_close(model);
        tiny_free(&t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(skipping_equals_plain_reruns),
        scratch_test(stopping_at_nan_equals_plain_reruns),
        scratch_test(a_log_replays_bit_for_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
