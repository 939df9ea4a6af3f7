#include <math.h>

#include "base/memory.h"
#include "stats/distributions.h"
#include "stats/intervals.h"
#include "support/scratch.h"

static void assert_close(double value, double expected) {
    if (!(fabs(value - expected) <= 1e-7 * fabs(expected)))
        fail_msg("%.17g is not %.17g", value, expected);
}

/* From scipy.stats.t.ppf(0.975, degrees). */
static void student_matches_scipy(void **state) {
    (void)state;
    static const double cases[][2] = {{1, 12.70620474},    {2, 4.30265273},       {4, 2.776445105},
                                      {9, 2.262157163},    {31, 2.039513446},     {99, 1.984216952},
                                      {9999, 1.960201264}, {1000000, 1.959966357}};
    for (size_t i = 0; i < UF_COUNT(cases); i++)
        assert_close(uf_student_95((size_t)cases[i][0]), cases[i][1]);
}

/* From scipy.stats.beta.ppf(0.95, events + 1, trials - events). */
static void upper_bound_matches_scipy(void **state) {
    (void)state;
    static const double cases[][3] = {{0, 1, 0.95},
                                      {0, 300, 0.009936081944},
                                      {0, 100000, 2.995687402e-05},
                                      {0, 10000000, 2.995731825e-07},
                                      {1, 10, 0.3941633024},
                                      {3, 100000, 7.753472239e-05},
                                      {500, 1000, 0.5264822688},
                                      {99, 100, 0.9994871986}};
    for (size_t i = 0; i < UF_COUNT(cases); i++)
        assert_close(uf_upper_95(cases[i][0], cases[i][1]), cases[i][2]);
    assert_true(uf_upper_95(7, 7) == 1 && uf_upper_95(0, 0) == 1);
}

static void moments_survive_a_large_mean(void **state) {
    (void)state;
    static const double values[] = {4, 7, 13, 16};
    uf_moments moments = {0};
    for (size_t i = 0; i < UF_COUNT(values); i++)
        uf_moments_add(&moments, 1e9 + values[i]);
    assert_int_equal(moments.count, 4);
    assert_close(moments.mean - 1e9, 10);
    assert_close(moments.squares, 90);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(student_matches_scipy),
        cmocka_unit_test(upper_bound_matches_scipy),
        cmocka_unit_test(moments_survive_a_large_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
