/* A lane that always gives a wrong bit must not pass both computations of an op. */
#include "runtime/engine.h"
#include "support/kernel_cases.h"
#include "support/tiny.h"

static void other_lanes_give_the_same_bits(void **state) {
    (void)state;
    static kernel_case c;
    for (const char *const *name = UF_ISA_NAMES; *name; name++) {
        const uf_kernels *kernels = uf_kernels_choose(*name, NULL);
        for (unsigned n = 0; kernels && n < KERNEL_CASES; n++)
            assert_int_equal(kernel_case_digest(&c, kernels->other_lanes, n, UF_F32),
                             kernel_case_digest(&c, kernels, n, UF_F32));
    }
}

#ifdef UF_BROKEN_KERNELS
/* How many texts get a wrong embedding that is not marked as bad. */
static size_t silent_results(const tiny *t, const uf_kernels *kernels) {
    unflip_error err;
    unflip_result clean[TINY_TEXTS], results[TINY_TEXTS];
    unflip_model *sound = tiny_open(t, "none", NULL), *model = tiny_open(t, "repair", NULL);
    model->loaded->graph.kernels = kernels;
    uf_constants_free(model->constants); /* or they would undo that */
    model->constants = NULL;
    unflip_session *sessions[] = {unflip_session_new(sound, NULL, &err),
                                  unflip_session_new(model, NULL, &err)};
    assert_ok(unflip_run(sessions[0], UNFLIP_EMBED, t->inputs, TINY_TEXTS, clean, &err), err);
    assert_ok(unflip_run(sessions[1], UNFLIP_EMBED, t->inputs, TINY_TEXTS, results, &err) ||
                  err.code == UNFLIP_ERROR_FAULT,
              err);
    size_t silent = 0;
    for (size_t i = 0; i < TINY_TEXTS; i++)
        silent += !results[i].bad &&
                  memcmp(results[i].vector, clean[i].vector, clean[i].width * sizeof(float)) != 0;
    unflip_session_free(sessions[0]), unflip_session_free(sessions[1]);
    unflip_model_close(sound), unflip_model_close(model);
    return silent;
}

static void a_broken_lane_is_noticed(void **state) {
    extern const uf_kernels uf_kernels_broken;
    if (!uf_kernels_choose("avx2", NULL))
        skip();
    uf_kernels same_lanes = uf_kernels_broken;
    same_lanes.other_lanes = &same_lanes;
    for (uint64_t seed = 0; seed < 4; seed++) {
        tiny t;
        tiny_write(&t, *state, seed % 2 ? TINY_GTE : TINY_BERT, seed);
        assert_int_equal(silent_results(&t, &same_lanes), TINY_TEXTS);
        assert_int_equal(silent_results(&t, &uf_kernels_broken), 0);
        tiny_free(&t);
    }
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_lanes_give_the_same_bits),
#ifdef UF_BROKEN_KERNELS
        scratch_test(a_broken_lane_is_noticed),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
