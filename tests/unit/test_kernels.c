/* The kernels against plain double-precision definitions, and every instruction set against plain C. */
#include "kernels/scalar.h"
#include "runtime/engine.h"
#include "support/kernel_cases.h"
#include "support/tiny.h"

enum { MOST_TABLES = 10 };

static kernel_case c;

static size_t fast_tables(const uf_kernels *tables[MOST_TABLES]) {
    size_t count = 0;
    for (const char *const *name = UF_ISA_NAMES; strcmp(*name, "plain") != 0; name++)
        count += (tables[count] = uf_kernels_choose(*name, NULL)) != NULL;
#ifdef UF_EMULATED_AVX512
    extern const uf_kernels uf_kernels_emulated, uf_kernels_emulated_dots;
    if (uf_kernels_choose("avx2", NULL)) {
        tables[count++] = &uf_kernels_emulated;
        tables[count++] = &uf_kernels_emulated_dots;
    }
#endif
    return count;
}

static void every_instruction_set_gives_the_same_bits(void **state) {
    (void)state;
    const uf_kernels *tables[MOST_TABLES];
    const size_t count = fast_tables(tables);
    for (unsigned n = 0; n < UF_COUNT(PORTABLE_TYPES) * KERNEL_CASES; n++) {
        const unsigned i = n % KERNEL_CASES;
        const uf_type type = PORTABLE_TYPES[n / KERNEL_CASES];
        const uint64_t plain = kernel_case_digest(&c, uf_kernels_choose("plain", NULL), i, type);
        for (size_t t = 0; t < count; t++)
            if (kernel_case_digest(&c, tables[t], i, type) != plain)
                fail_msg("%s differs from plain C in case %u, %s", tables[t]->name, i, UF_TYPE_NAMES[type]);
    }
}

static void models_do_not_depend_on_instructions_batches_or_threads(void **state) {
    const uf_kernels *tables[MOST_TABLES];
    const size_t count = fast_tables(tables);
    tables[count] = uf_kernels_choose("plain", NULL);
    for (int kind = 0; kind < TINY_KINDS; kind++) {
        tiny t;
        tiny_write(&t, *state, (tiny_kind)kind, (uint64_t)kind + 1);
        static const char *const types[TINY_KINDS] = {[TINY_CLASSIFIER] = "int8",
                                                      [TINY_LLAMA] = "int8",
                                                      [TINY_GTE] = "int4",
                                                      [TINY_RESNEXT] = "f16-pure"};
        const char *type = types[kind] ? types[kind] : "f32";
        unflip_model *plain = tiny_open(&t, "none", type), *guarded = tiny_open(&t, "repair", type);
        const uint64_t expected = tiny_digest(&t, plain, 1, 1, NULL);
        for (size_t i = 0; i <= count; i++) {
            if (i && (i + (size_t)kind) % 2) /* the slow ones take turns */
                continue;
            plain->loaded->graph.kernels = guarded->loaded->graph.kernels = tables[i];
            uf_constants_free(guarded->constants); /* or they would undo that */
            guarded->constants = NULL;
            assert_int_equal(tiny_digest(&t, plain, 1 + (int)i, TINY_TEXTS - 3 * i % TINY_TEXTS, NULL),
                             expected);
            assert_int_equal(tiny_digest(&t, guarded, 3 - (int)i % 3, 1 + 4 * i, NULL), expected);
        }
        assert_int_equal(unflip_model_counts(guarded).alarms, 0);
        unflip_model_close(plain), unflip_model_close(guarded);
        tiny_free(&t);
    }
}

static void assert_near(double actual, double expected, double tolerance) {
    const float rounded = (float)expected;
    if (isfinite(rounded) ? !(fabs(actual - expected) <= tolerance)
                          : uf_bits_of(uf_canonical((float)actual)) != uf_bits_of(uf_canonical(rounded)))
        fail_msg("%.9g is not within %g of %.9g", actual, tolerance, expected);
}

static void a_product_is_one_chain_of_fused_steps(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    for (unsigned i = 0; i < KERNEL_CASES; i++) {
        kernel_case_fill(&c, k, i);
        kernel_case_multiply(&c, k);
        for (size_t n = 0; n < c.rows * c.width; n++) {
            float sum = c.product.bias ? c.bias[n % c.width] : 0;
            for (size_t d = 0; d < c.depth; d++)
                sum = fmaf(c.x[n / c.width][d], c.weights[n % c.width][d], sum);
            assert_near(c.y[n / c.width][n % c.width], sum, 0);
        }
    }
}

static const uf_type NARROW_TYPES[] = {UF_BF16, UF_F16, UF_INT8, UF_INT4};

static void narrow_products_follow_their_definitions(void **state) {
    (void)state;
    const uf_kernels *tables[MOST_TABLES];
    const size_t count = fast_tables(tables);
    tables[count] = uf_kernels_choose("plain", NULL);
    for (unsigned i = 0; i < UF_COUNT(NARROW_TYPES) * KERNEL_CASES * 2 / 3; i++) {
        const uf_kernels *k = tables[i / UF_COUNT(NARROW_TYPES) % (count + 1)];
        const uf_type type = NARROW_TYPES[i % UF_COUNT(NARROW_TYPES)];
        kernel_case_fill(&c, k, i / UF_COUNT(NARROW_TYPES));
        const float input = c.x[0][c.depth > 1], weight = c.weights[0][c.depth > 1];
        kernel_case_narrow(&c, k, type);
        const double rounding = type == UF_BF16 ? 0x1p-8 : 0x1p-11;
        assert_near(c.x[0][c.depth > 1], input,
                    uf_is_integer(type) ? *c.x_scales[0] * 0.501 : fabsf(input) * rounding);
        assert_near(c.weights[0][c.depth > 1], weight,
                    type == UF_INT4   ? c.w_scales[0] * 22
                    : type == UF_INT8 ? c.w_scales[0] * 0.501
                                      : fabsf(weight) * rounding);
        kernel_case_multiply(&c, k);
        for (size_t n = 0; n < c.rows * c.width; n++) {
            const size_t r = n / c.width, j = n % c.width;
            double sum = c.product.bias ? c.bias[j] : 0, sizes = 1;
            for (size_t d = 0; d < c.depth; d++)
                sum += (double)c.x[r][d] * c.weights[j][d], sizes += fabsf(c.x[r][d] * c.weights[j][d]);
            assert_near(c.y[r][j], sum, uf_is_integer(type) ? 3e-7 * sizes : 3e-4);
        }
    }
}

/* Which blocks of the case's product differ from what their checksums predict. */
static void expect_failures(const uf_kernels *k, const float *checksums, size_t column, const size_t *step) {
    uint32_t expected[CASE_ROWS * CASE_STRIDE / 64], observed[CASE_ROWS * CASE_STRIDE / 64];
    const size_t blocks = UF_CEIL_DIV(c.width, c.product.block);
    k->predict_signatures(&c.product, checksums, expected);
    k->sign((const void *const *)c.y_rows, UF_F32, c.rows, c.width, c.product.block, observed);
    for (size_t b = 0; b < c.rows * blocks; b++)
        assert_int_equal(expected[b] != observed[b],
                         b % blocks == column / c.product.block && (!step || c.x[b / blocks][*step] != 0));
}

static void flip_lowest_bit(float *value) {
    *value = uf_float_of(uf_bits_of(*value) ^ 1);
}

/* The lowest bit of a result, a scale or a bias fails the check of its block. That of a weight does so in
 * every row whose input there is not 0. */
static void integer_checks_pass_clean_products_and_are_exact(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    static float checksums[CASE_STRIDE / 64 * 2 * CASE_STRIDE];
    for (unsigned i = 0; i < KERNEL_CASES * 4 / 3; i++) {
        const uf_type type = i % 2 ? UF_INT4 : UF_INT8;
        kernel_case_fill(&c, k, i / 2);
        kernel_case_narrow(&c, k, type);
        k->summarize_integers(&c.product, checksums);
        kernel_case_multiply(&c, k);
        expect_failures(k, checksums, SIZE_MAX, NULL);
        const size_t column = i % c.width, step = i * 7 % c.depth;
        for (size_t r = 0; r < c.rows; r++)
            flip_lowest_bit(&c.y[r][column]);
        expect_failures(k, checksums, column, NULL);

        float *scaling = c.product.bias && i % 3 ? &c.bias[column] : &c.w_scales[column];
        flip_lowest_bit(scaling);
        kernel_case_multiply(&c, k);
        expect_failures(k, checksums, column, NULL);
        flip_lowest_bit(scaling);

        const size_t index = uf_panel_index(type, c.depth, column, step);
        uf_write_bits(c.panels, type, index, uf_read_bits(c.panels, type, index) ^ 1);
        kernel_case_multiply(&c, k);
        expect_failures(k, checksums, column, &step);
    }
}

static void several_rows_at_once_give_the_bits_of_each_alone(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    for (unsigned i = 0; i < KERNEL_CASES; i++) {
        kernel_case_fill(&c, k, i);
        const float *const *x = (const float *const *)c.x_rows;
        const uf_norm norm = {(uf_norm_kind)(i % 3), 1e-6F, c.weights[0], i % 2 ? c.weights[1] : NULL};
        if (i % 4 < 2)
            k->normalize_rows(c.y_rows, x, c.rows, c.depth, &norm);
        else
            k->softmax_rows(c.y_rows, x, c.rows, c.depth, 0.3F, i % 2 ? x : NULL);
        uint32_t together[CASE_ROWS * CASE_STRIDE / 64], alone[CASE_STRIDE / 64];
        const size_t blocks = UF_CEIL_DIV(c.depth, c.product.block);
        k->sign(c.x_rows, UF_F32, c.rows, c.depth, c.product.block, together);
        for (size_t r = 0; r < c.rows; r++) {
            float y[CASE_STRIDE];
            if (i % 4 < 2)
                k->normalize(y, x[r], c.depth, &norm);
            else
                k->softmax(y, x[r], c.depth, 0.3F, i % 2 ? x[r] : NULL);
            for (size_t j = 0; j < c.depth; j++)
                assert_int_equal(uf_bits_of(uf_canonical(y[j])), uf_bits_of(uf_canonical(c.y[r][j])));
            k->sign(c.x_rows + r, UF_F32, 1, c.depth, c.product.block, alone);
            assert_memory_equal(together + r * blocks, alone, blocks * sizeof *alone);
        }
    }
}

static void a_struck_group_scale_is_unpacked_as_it_is_multiplied(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    for (unsigned i = 0; i < 32; i++) {
        kernel_case_fill(&c, k, i);
        kernel_case_narrow(&c, k, UF_INT4);
        uf_write_bits(c.groups, UF_INT8, 0, uf_read_bits(c.groups, UF_INT8, 0) ^ 1U << i % 8);
        k->products[UF_INT4].unpack(&c.product, 0, 0, c.depth, c.weights[0]);
        kernel_case_multiply(&c, k);
        double sum = c.product.bias ? c.bias[0] : 0;
        for (size_t d = 0; d < c.depth; d++)
            sum += (double)c.x[0][d] * c.weights[0][d];
        assert_near(c.y[0][0], sum, 1e-4 * (1 + fabs(sum)));
    }
}

static void every_weight_has_a_place_of_its_own(void **state) {
    (void)state;
    enum { DEPTH = 24 };
    for (uf_type type = UF_F32; type <= UF_INT4; type++)
        for (size_t index = 0, column, step; index < 3 * UF_LANES * DEPTH; index++) {
            uf_panel_place(type, DEPTH, index, &column, &step);
            assert_true(column < 3 * UF_LANES && step < DEPTH);
            assert_int_equal(uf_panel_index(type, DEPTH, column, step), index);
        }
}

/* Every f16, and the floats at and around the middle between it and the next. */
static void f16_rounds_as_the_processor_does(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    for (uint32_t bits = 0; bits <= 0xFFFF; bits++) {
        const float value = uf_f16_value(bits),
                    next = (bits & 0x7FFF) == 0x7BFF ? value / 65504 * 65536 : uf_f16_value(bits + 1);
        assert_int_equal(uf_f16_bits(value), bits);
        if (!isfinite(value))
            continue;
        const float middle = (value + next) / 2,
                    near[UF_LANES] = {value, nextafterf(middle, value), middle, nextafterf(middle, next)};
        uint16_t stored[UF_LANES];
        k->narrow(stored, near, UF_F16, 4);
        for (size_t i = 0; i < 4; i++) {
            assert_int_equal(stored[i], bits + (i == 3 || (i == 2 && bits % 2)));
            assert_int_equal(uf_stored_bits(UF_F16, near[i]), stored[i]);
        }
    }
}

static double activation(uf_activation kind, double x) {
    switch (kind) {
    case UF_RELU: return x < 0 ? 0 : x;
    case UF_GELU: return x * (erfc(-x / M_SQRT2) / 2);
    case UF_GELU_TANH: return x * ((1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2);
    case UF_SILU: return x / (1 + exp(-x));
    case UF_TANH: return tanh(x);
    default: return x;
    }
}

static void check_softmax(const uf_kernels *k, const float *x, size_t n) {
    float y[CASE_STRIDE];
    double greatest = -INFINITY, total = 0;
    k->softmax(y, x, n, 0.5F, NULL);
    for (size_t i = 0; i < n; i++)
        greatest = fmax(greatest, x[i]);
    for (size_t i = 0; i < n; i++)
        total += exp((x[i] - greatest) / 2);
    for (size_t i = 0; i < n; i++)
        assert_near(y[i], exp((x[i] - greatest) / 2) / total, 3e-7);
}

static void check_layer_norm(const uf_kernels *k, const float *x, size_t n) {
    float y[CASE_STRIDE];
    double mean = 0, squares = 0;
    k->normalize(y, x, n, &(uf_norm){UF_LAYER_NORM, 1e-5F, c.weights[0], c.weights[1]});
    for (size_t i = 0; i < n; i++)
        mean += x[i] / (double)n;
    for (size_t i = 0; i < n; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    const double size = isinf((float)squares) ? INFINITY : sqrt(squares / (double)n + 1e-5);
    for (size_t i = 0; i < n; i++)
        assert_near(y[i], (x[i] - mean) / size * c.weights[0][i] + c.weights[1][i], 5e-6);
}

static void row_kernels_follow_their_definitions(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    for (unsigned i = 0; i < KERNEL_CASES; i++) {
        kernel_case_fill(&c, k, i);
        for (size_t r = 0; r < CASE_ROWS; r++) {
            for (int a = UF_IDENTITY; a <= UF_TANH; a++) {
                k->activate(c.y[r], c.x[r], c.depth, (uf_activation)a);
                for (size_t d = 0; d < c.depth; d++)
                    assert_near(c.y[r][d], activation((uf_activation)a, c.x[r][d]),
                                3e-7 * (1 + fabsf(c.x[r][d])));
            }
            check_softmax(k, c.x[r], c.depth);
            check_layer_norm(k, c.x[r], c.depth);
        }
    }
}

static void scalar_maths_agrees_with_the_c_library(void **state) {
    (void)state;
    for (int i = 1; i < 40000; i += 7) {
        double sine, cosine, x = i * 0.83;
        uf_sin_cos(x, &sine, &cosine);
        assert_near(sine, sin(x), 1e-14);
        assert_near(cosine, cos(x), 1e-14);
        assert_near(uf_log(x * 1e-3), log(x * 1e-3), 1e-14);
        assert_near(uf_exp(x / 400 - 40) / exp(x / 400 - 40), 1, 1e-14);
    }
}

static void checks_pass_clean_products_and_fail_struck_ones(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    float checksums[CASE_STRIDE / 64 * CASE_STRIDE];
    uf_evidence evidence[CASE_ROWS * CASE_STRIDE / 64];
    for (unsigned i = 0; i < KERNEL_CASES * 2 / 3; i++) {
        kernel_case_fill(&c, k, i);
        kernel_case_multiply(&c, k);
        k->summarize(&c.product, checksums);
        c.y[0][i % c.width] += 0.01F * (float)sqrt((double)c.depth);
        k->check(&c.product, checksums, evidence);
        for (size_t b = 0; b < c.rows * UF_CEIL_DIV(c.width, c.product.block); b++) {
            const float share = fabsf(evidence[b].observed - evidence[b].expected) / evidence[b].tolerance;
            assert_true(b == i % c.width / c.product.block ? share > 1 : share < 0.2F);
        }
    }
}

static void flip(float *value, int bit) {
    *value = uf_float_of(uf_bits_of(*value) ^ 1U << bit);
}

static void a_signature_sees_one_flip_two_flips_and_a_row_of_them(void **state) {
    (void)state;
    const uf_kernels *k = uf_kernels_choose(NULL, NULL);
    float row[UF_MAX_BLOCK];
    const void *start = row;
    uint32_t clean, now;
    for (int i = 0; i < UF_MAX_BLOCK; i++)
        row[i] = sinf((float)i);
    k->sign(&start, UF_F32, 1, UF_MAX_BLOCK, UF_MAX_BLOCK, &clean);
    for (int bit = 0; bit < 32; bit++)
        for (int step = 0; step < 4; step++)
            for (int first = 0; first < (step == 3 ? 1 : UF_MAX_BLOCK - 64 * step); first++) {
                const int stride = step == 3 ? 1 : step ? 64 * step : UF_MAX_BLOCK;
                for (int undo = 0; undo < 2; undo++) {
                    for (int i = first; i < UF_MAX_BLOCK; i += stride)
                        flip(&row[i], bit);
                    k->sign(&start, UF_F32, 1, UF_MAX_BLOCK, UF_MAX_BLOCK, &now);
                    assert_int_equal(now == clean, undo);
                }
            }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_set_gives_the_same_bits),
        scratch_test(models_do_not_depend_on_instructions_batches_or_threads),
        cmocka_unit_test(a_product_is_one_chain_of_fused_steps),
        cmocka_unit_test(narrow_products_follow_their_definitions),
        cmocka_unit_test(integer_checks_pass_clean_products_and_are_exact),
        cmocka_unit_test(several_rows_at_once_give_the_bits_of_each_alone),
        cmocka_unit_test(a_struck_group_scale_is_unpacked_as_it_is_multiplied),
        cmocka_unit_test(every_weight_has_a_place_of_its_own),
        cmocka_unit_test(f16_rounds_as_the_processor_does),
        cmocka_unit_test(row_kernels_follow_their_definitions),
        cmocka_unit_test(scalar_maths_agrees_with_the_c_library),
        cmocka_unit_test(checks_pass_clean_products_and_fail_struck_ones),
        cmocka_unit_test(a_signature_sees_one_flip_two_flips_and_a_row_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
