/* The kernels against plain double-precision definitions, and every instruction set against plain C. */
#include "kernels/scalar.h"
#include "runtime/engine.h"
#include "support/kernel_cases.h"
#include "support/tiny.h"

enum { MOST_TABLES = 8 };

static kernel_case c;

static size_t fast_tables(const uf_kernels *tables[MOST_TABLES]) {
    const char *const names[] = {"avx512bf16", "avx512", "avx2", "neon"};
    size_t count = 0;
    for (size_t i = 0; i < UF_COUNT(names); i++)
        count += (tables[count] = uf_kernels_choose(names[i], NULL)) != NULL;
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
    for (unsigned n = 0; n < 2 * KERNEL_CASES; n++) {
        const unsigned i = n / 2;
        const uf_type type = n % 2 ? UF_INT8 : UF_F32;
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
        const char *type = kind == TINY_CLASSIFIER || kind == TINY_LLAMA ? "int8" : "f32";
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

static void narrow_products_follow_their_definitions(void **state) {
    (void)state;
    const uf_kernels *tables[MOST_TABLES];
    const size_t count = fast_tables(tables);
    tables[count] = uf_kernels_choose("plain", NULL);
    for (unsigned i = 0; i < KERNEL_CASES * 2 / 3; i++) {
        const uf_kernels *k = tables[i % (count + 1)];
        const uf_type type = i / (count + 1) % 2 ? UF_INT8 : UF_BF16;
        kernel_case_fill(&c, k, i);
        const float first = c.x[0][0];
        kernel_case_narrow(&c, k, type);
        assert_near(c.x[0][0] * c.x_scales[0], first,
                    type == UF_INT8 ? c.x_scales[0] * 0.501 : fabsf(first) / 256);
        kernel_case_multiply(&c, k);
        for (size_t n = 0; n < c.rows * c.width; n++) {
            const size_t r = n / c.width, j = n % c.width;
            double sum = 0;
            for (size_t d = 0; d < c.depth; d++)
                sum += (double)c.x[r][d] * c.weights[j][d];
            sum = sum * c.x_scales[r] * c.w_scales[j] + (c.product.bias ? c.bias[j] : 0);
            assert_near(c.y[r][j], sum, type == UF_INT8 ? 3e-7 * (1 + fabs(sum)) : 3e-4);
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
        cmocka_unit_test(row_kernels_follow_their_definitions),
        cmocka_unit_test(scalar_maths_agrees_with_the_c_library),
        cmocka_unit_test(checks_pass_clean_products_and_fail_struck_ones),
        cmocka_unit_test(a_signature_sees_one_flip_two_flips_and_a_row_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
