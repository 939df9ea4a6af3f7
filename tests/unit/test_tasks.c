#include <string.h>

#include "base/random.h"
#include "formats/table.h"
#include "support/scratch.h"
#include "tasks/few_shot.h"
#include "tasks/multiply.h"
#include "tasks/task.h"

static void reads_numbers_with_either_decimal_mark(void **state) {
    (void)state;
    double number;
    assert_true(uf_cell_number(" 3,25 ", &number) && number == 3.25);
    assert_true(uf_cell_number("-.5e1", &number) && number == -5);
    static const char *const refused[] = {"", "nan", "1e999", "0x10", "1,234.5", "1 2"};
    for (size_t i = 0; i < UF_COUNT(refused); i++)
        assert_false(uf_cell_number(refused[i], &number));
}

static void products_sum_in_order(void **state) {
    (void)state;
    enum { ROWS = 7, DEPTH = 13, WIDTH = 2 * UF_MULTIPLY_STEP };
    float a[DEPTH][ROWS], b[DEPTH][WIDTH], out[ROWS][WIDTH], expected[ROWS][WIDTH] = {{0}};
    uf_random random = uf_random_at(0, 0, 0, 0, 0);
    for (int k = 0; k < DEPTH; k++) {
        for (int j = 0; j < WIDTH; j++)
            b[k][j] = (float)uf_random_unit(&random);
        for (int i = 0; i < ROWS; i++) {
            a[k][i] = (float)uf_random_unit(&random);
            for (int j = 0; j < WIDTH; j++)
                expected[i][j] += a[k][i] * b[k][j];
        }
    }
    uf_multiply(&(uf_strided_matrix){(const float *)a, ROWS, DEPTH, 1, ROWS}, (const float *)b, WIDTH,
                (float *)out);
    assert_memory_equal(out, expected, sizeof out);
}

static void shuffles_as_numpy_does(void **state) {
    (void)state;
    uf_example items[10] = {0};
    size_t count;
    uint32_t *drawn = uf_draw_shots(&(uf_examples){.items = items, .count = 10}, 1, 10, &count, NULL);
    const uint32_t expected[] = {8, 1, 5, 0, 7, 2, 9, 4, 3, 6};
    assert_int_equal(count, 10);
    assert_memory_equal(drawn, expected, sizeof expected);
    free(drawn);
}

static void classifies_only_once_fitted(void **state) {
    const char rows[] = "text;label\na;0\nb;1,0\n";
    free(scratch_write(*state, "train.csv", rows, strlen(rows)));
    free(scratch_write(*state, "test.csv", rows, strlen(rows)));
    unflip_error err;
    uf_task *task = uf_task_open(&(uf_task_options){.name = "classification", .path = *state},
                                 &(uf_model_traits){.can[UNFLIP_EMBED] = true, .embedding_width = 1}, &err);
    assert_non_null(task);
    float vectors[] = {-1, 1}, observations[2];
    unflip_result results[] = {{.vector = vectors, .width = 1, .finite = true},
                               {.vector = vectors + 1, .width = 1, .finite = true}};
    const bool harmful = false;
    assert_false(uf_task_observe(task, 0, results, &harmful, observations, &err));
    assert_error_says(&err, "not been fitted");
    assert_true(uf_task_fit(task, results, &err));
    for (size_t row = 0; row < 2; row++)
        assert_true(uf_task_observe(task, row, results, &harmful, observations + row, &err));
    double score;
    assert_true(uf_task_score(task, observations, (const double[]){1.5, 0.5}, &score, &err));
    assert_float_equal(score, 75, 0);
    uf_task_close(task);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_numbers_with_either_decimal_mark),
        cmocka_unit_test(products_sum_in_order),
        cmocka_unit_test(shuffles_as_numpy_does),
        cmocka_unit_test(classifies_only_once_fitted),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
