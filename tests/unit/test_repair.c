/* What `repair` promises: the clean answer back, or word that the result is bad. */
#include <string.h>

#include "base/pages.h"
#include "report/fields.h"
#include "runtime/engine.h"
#include "support/tiny.h"

static json_t *evaluate(const tiny *t, unflip_model *model, const char *protect, unflip_faults faults) {
    unflip_error err;
    char *text = unflip_scan(
        model,
        &(unflip_campaign){.data = t->data, .faults = &faults, .protect = protect, .session.threads = 1},
        &err);
    assert_ok(text, err);
    json_t *results = json_loads(text, 0, NULL),
           *cell = json_incref(json_array_get(json_object_get(results, "cells"), 0));
    assert_int_equal(
        uf_field(json_object_get(json_object_get(results, "protections"), protect), "false_alarms"), 0);
    json_decref(results);
    free(text);
    return cell;
}

static void expect(const tiny *t, unflip_model *model, unflip_faults faults, bool all_repaired) {
    json_t *cell = evaluate(t, model, "repair", faults);
    const bool told = uf_outcome_count(cell, "detected") > 0, from_code = uf_field(cell, "reloads") == 0;
    if (uf_outcome_count(cell, "silent") > 0 || !(uf_field(cell, "alarms") > 0) ||
        (all_repaired && (told || !from_code)))
        fail_msg("%s: %s", t->folder, json_dumps(cell, 0));
    json_decref(cell);
}

static void no_fault_does_silent_harm(void **state) {
    for (int i = 0; i < 2 * TINY_KINDS; i++) { /* every kind in f32, and in one narrow type */
        tiny t;
        tiny_write(&t, *state, (tiny_kind)(i % TINY_KINDS), (uint64_t)i);
        unflip_model *model = tiny_open(&t, "none", UF_TYPE_NAMES[i < TINY_KINDS ? UF_F32 : UF_BF16 + i % 2]);
        json_t *unprotected = evaluate(&t, model, "none", (unflip_faults){.bits = "exponent", .trials = 10});
        assert_true(uf_outcome_count(unprotected, "silent") > 0);
        json_decref(unprotected);
        expect(&t, model, (unflip_faults){.bits = "sign,exponent", .trials = 20}, true);
        expect(&t, model, (unflip_faults){.strike = "memory", .trials = 20}, true);
        expect(&t, model, (unflip_faults){.strike = "memory", .shape = "row", .bits = "sign", .trials = 4},
               true);
        expect(&t, model, (unflip_faults){.target = "weights", .bits = "sign,exponent", .trials = 12}, true);
        expect(
            &t, model,
            (unflip_faults){.target = "weights", .kind = "stuck1", .bits = "sign", .count = 20, .trials = 2},
            true);
        expect(&t, model, (unflip_faults){.rate = "1e-3"}, true);
        expect(&t, model, (unflip_faults){.rate = "1e-3", .flips = "8"}, true);
        expect(&t, model, (unflip_faults){.target = "weights", .rate = "1e-3", .flips = "8", .trials = 2},
               true);
        for (int weights = 0; weights < 2; weights++) {
            expect(&t, model,
                   (unflip_faults){.target = UF_TARGET_NAMES[weights], .rate = "1e-2", .trials = 1}, false);
            expect(&t, model,
                   (unflip_faults){.target = UF_TARGET_NAMES[weights], .rate = "1e-1", .trials = 1}, false);
        }
        unflip_model_close(model);
        tiny_free(&t);
    }
}

static void beyond_repair_no_result_is_given_as_good(void **state) {
    tiny t;
    unflip_error err;
    unflip_result results[TINY_TEXTS];
    tiny_write(&t, *state, TINY_BERT, 2);
    unflip_model *model = tiny_open(&t, NULL, NULL);
    unflip_session *session = unflip_session_new(model, NULL, &err);
    assert_ok(unflip_inject(session, UNFLIP_EMBED, &(unflip_faults){.rate = "1e-1"}, &err), err);
    assert_false(unflip_run(session, UNFLIP_EMBED, t.inputs, TINY_TEXTS, results, &err));
    assert_int_equal(err.code, UNFLIP_ERROR_FAULT);
    for (size_t i = 0; i < TINY_TEXTS; i++)
        assert_true(results[i].bad && isnan(results[i].vector[0]));
    assert_int_equal(unflip_model_counts(model).failures, TINY_TEXTS);
    unflip_session_free(session);
    unflip_model_close(model);
    tiny_free(&t);
}

/* No injector here: this writes to the memory itself, as radiation would. */
static void scribble(void *memory, size_t size, size_t count, uint64_t seed) {
    uf_random random = uf_random_at(seed, 0, 0, 0, 0);
    while (count--)
        ((uint32_t *)memory)[uf_random_below(&random, size / 4)] ^= (uint32_t)uf_random_bits(&random) | 1;
}

static void weights_corrupted_in_place_come_back_bit_for_bit(void **state) {
    tiny t;
    unflip_error err;
    unflip_result result;
    tiny_write(&t, *state, TINY_T5, 2);
    unflip_model *model = tiny_open(&t, NULL, NULL);
    const uf_graph *graph = &model->loaded->graph;
    const size_t size = graph->weights_size * sizeof(float);
    void *clean = memcpy(uf_alloc(size, 1, NULL), graph->weights, size);
    const uint64_t digest = tiny_digest(&t, model, 2, TINY_TEXTS, NULL);

    scribble(graph->weights, size, size / 4000, 1);
    scribble(model->protection->data.memory, model->protection->data.size, 5, 2);
    scribble(model->protection->code->parity.memory, model->protection->code->parity.size, 20, 3);
    assert_int_equal(tiny_digest(&t, model, 2, TINY_TEXTS, NULL), digest);
    assert_memory_equal(graph->weights, clean, size);
    assert_true(unflip_model_counts(model).restores == 1 && unflip_model_counts(model).reloads == 0);

    /* Too small for any check to see; a scrub comes to it after a bounded number of bounded calls. */
    ((uint32_t *)graph->weights)[size / 4 - 100] ^= 1;
    size_t calls = 0;
    for (; unflip_model_counts(model).restores == 1 && calls <= 2 * size / UF_CHUNK + 8; calls++)
        assert_ok(unflip_model_scrub(model, UF_CHUNK, &err), err);
    assert_true(calls > size / UF_CHUNK / 2);
    assert_memory_equal(graph->weights, clean, size);

    scribble(graph->weights, size, size / 20, 4);
    assert_int_equal(tiny_digest(&t, model, 2, TINY_TEXTS, NULL), digest);
    assert_int_equal(unflip_model_counts(model).reloads, 1);

    /* With the last resort spoilt as well, it says so. */
    char *path = uf_format(NULL, "%s/model.safetensors", t.folder);
    FILE *file = fopen(path, "r+b");
    assert_true(file && !fseek(file, -2000, SEEK_END) && fputs("changed", file) >= 0 && !fclose(file));
    scribble(graph->weights, size, size / 20, 5);
    unflip_session *session = unflip_session_new(model, NULL, &err);
    for (int i = 0; i < 2; i++)
        assert_true(!unflip_run(session, UNFLIP_WRITE, t.inputs, 1, &result, &err) && result.bad);
    assert_false(unflip_model_scrub(model, SIZE_MAX, &err));
    assert_error_says(&err, "the checkpoint has changed");
    unflip_session_free(session);
    free(path), free(clean);
    unflip_model_close(model);
    tiny_free(&t);
}

static void the_code_mends_scattered_words_and_long_bursts(void **state) {
    (void)state;
    const size_t size = (6 << 20) + 1234 * 4;
    uint8_t *memory = uf_pages_new(size, NULL), *clean = uf_alloc(size, 1, NULL);
    scribble(memory, size, size / 2, 1);
    memcpy(clean, memory, size);
    uf_code *code = uf_code_new(memory, size, NULL);
    uf_code_encode(code, NULL);
    for (uint64_t trial = 0; trial < 4; trial++) {
        const size_t every = trial ? 4000 : 800; /* bytes: a word in 1,000, or in 200 */
        scribble(memory, size, size / every, 10 + trial);
        scribble(code->parity.memory, code->parity.size, code->parity.size / every, 20 + trial);
        if (trial > 1)
            memset(memory + trial * 1000000, 0xFF, 2000 * 4);
        assert_true(uf_seal_inspect(&code->data, true, NULL) && uf_seal_inspect(&code->parity, true, NULL));
        assert_int_equal(uf_code_mend(code, NULL), UF_MENDED);
        assert_true(!memcmp(memory, clean, size));
    }
    scribble(memory, size, size / 40, 30);
    uf_seal_inspect(&code->data, true, NULL);
    assert_int_equal(uf_code_mend(code, NULL), UF_HOPELESS);
    uf_code_free(code);
    uf_pages_free(memory, size);
    free(clean);
}

/* With tolerances far too tight, every product raises an alarm. */
static void a_false_alarm_costs_only_time(void **state) {
    tiny t;
    tiny_write(&t, *state, TINY_BERT, 2);
    unflip_model *model = tiny_open(&t, NULL, NULL);
    const uf_graph *graph = &model->loaded->graph;
    const uint64_t digest = tiny_digest(&t, model, 1, TINY_TEXTS, NULL);
    size_t op = 0;
    while (!uf_op_multiplies_weights(&graph->ops.items[op]))
        op++;
    float *end = (float *)model->protection->checks[op].checksums +
                 uf_checksum_size(graph->ops.items[op].value.width, UF_F32);
    end[-2] += 20 * end[-1]; /* off by more than the tolerance, but no more than rounding could be */
    uf_seal_close(&model->protection->data, NULL);
    assert_int_equal(tiny_digest(&t, model, 1, TINY_TEXTS, NULL), digest);
    const unflip_counts counts = unflip_model_counts(model);
    assert_true(counts.alarms > 0 && !counts.failures && !counts.restores);
    unflip_model_close(model);
    tiny_free(&t);
}

/* No tolerance hides it: the least flip there is, in a weight whose input is not 0. */
static void in_int8_the_lowest_bit_of_a_weight_is_caught(void **state) {
    tiny t;
    tiny_write(&t, *state, TINY_BERT, 2);
    unflip_model *model = tiny_open(&t, "none", "int8");
    json_t *cell =
        evaluate(&t, model, "repair",
                 (unflip_faults){.sites = "linear", .target = "weights", .bits = "0", .trials = 30});
    assert_true(uf_outcome_count(cell, "corrected") > 300 && uf_outcome_count(cell, "tolerable") == 0);
    json_decref(cell);
    unflip_model_close(model);
    tiny_free(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(no_fault_does_silent_harm),
        scratch_test(beyond_repair_no_result_is_given_as_good),
        scratch_test(weights_corrupted_in_place_come_back_bit_for_bit),
        scratch_test(the_code_mends_scattered_words_and_long_bursts),
        scratch_test(a_false_alarm_costs_only_time),
        scratch_test(in_int8_the_lowest_bit_of_a_weight_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
