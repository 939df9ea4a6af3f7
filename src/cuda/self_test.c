#include "cuda/self_test.h"

#include "base/random.h"

enum { ROWS = 8, WIDTH = 75, STRIDE = 96, STREAM = 0x74726961 };

typedef struct {
    _Alignas(16) float x[ROWS][STRIDE], y[ROWS][STRIDE], weights[STRIDE * STRIDE], bias[STRIDE];
    float expected[ROWS][STRIDE], operand[ROWS * STRIDE];
    float stored[ROWS][STRIDE]; /* x in the type under test */
    uf_device_row rows[ROWS];
    const void *windows[ROWS];
} test_data;

/* Whole numbers are values of bf16, and their sums are exact in any order. */
static void fill(test_data *b, uf_type type) {
    static const float awkward[ROWS] = {0, 1, NAN, INFINITY, -INFINITY, 3e38F, -0.0F, -90};
    uf_random random = uf_random_at(0, STREAM, 0, 0, 0);
    float *all[] = {b->x[0], b->weights, b->bias};
    const size_t counts[] = {ROWS * STRIDE, STRIDE * STRIDE, STRIDE};
    for (size_t a = 0; a < UF_COUNT(all); a++)
        for (size_t i = 0; i < counts[a]; i++) {
            const float value = (float)(uf_random_unit(&random) * 16 - 8);
            all[a][i] = type == UF_F32 ? value : rintf(value);
            if (type == UF_BF16 && all[a] == b->weights)
                all[a][i] =
                    uf_float_of(uf_bits_of(all[a][i]) | uf_bits_of(rintf(8 * fabsf(value) - 32)) >> 16);
        }
    for (size_t r = 0; r < ROWS; r++) {
        b->rows[r] = (uf_device_row){.in = {b->stored[r]}, .out = b->y[r]};
        b->windows[r] = b->stored[r];
        b->x[r][9 * r] = type == UF_F32 ? awkward[r] : 0;
    }
    for (size_t i = 0; type == UF_F32 && i < WIDTH; i++)
        b->x[0][i] *= 1e-40F;
}

static void expect(test_data *b, const uf_launch *l, const uf_kernels *kernels) {
    const uf_type type = l->params[0].type;
    for (size_t r = 0; r < ROWS; r++) {
        float *y = b->expected[r];
        if (l->kernel == UF_DEVICE_ACTIVATE)
            kernels->activate(y, b->x[r], WIDTH, l->activation);
        else if (l->kernel == UF_DEVICE_NORM)
            kernels->normalize(
                y, b->x[r], WIDTH,
                &(uf_norm){.kind = l->norm, .epsilon = l->epsilon, .gain = b->weights, .bias = b->bias});
        else
            kernels->products[type].multiply(
                &(uf_product){.type = type,
                              .x = &b->windows[r],
                              .y = &y,
                              .rows = 1,
                              .depth = WIDTH,
                              .width = WIDTH,
                              .panels = b->weights,
                              .panel_depth = UF_CEIL_DIV(WIDTH, uf_per_word(type)),
                              .bias = b->bias,
                              .operand = b->operand});
    }
}

typedef struct {
    const char *name;
    uf_device_kernel kernel;
    uf_activation activation;
    uf_type type;
} test_case;

static bool agrees(const uf_device *device, const uf_kernels *kernels, test_data *b, test_case c,
                   unflip_error *err) {
    fill(b, c.type);
    for (size_t r = 0; r < ROWS; r++)
        kernels->narrow(b->stored[r], b->x[r], c.type, STRIDE);
    const uf_launch l = {
        .kernel = c.kernel,
        .input_types = {c.type},
        .width = WIDTH,
        .block = 64,
        .input_width = WIDTH,
        .epsilon = 1e-12F,
        .activation = c.activation,
        .params = {{.data = b->weights, .rows = WIDTH, .columns = WIDTH, .type = c.type}, {.data = b->bias}},
        .rows = b->rows,
        .count = ROWS,
        .windows = b->windows,
        .segments = 1,
        .end = WIDTH};
    device->calls->compute(&l);
    expect(b, &l, kernels);
    if (!uf_device_wait(device, err))
        return false;
    for (size_t r = 0; r < ROWS; r++)
        for (size_t i = 0; i < WIDTH; i++)
            if (uf_bits_of(uf_canonical(b->y[r][i])) != uf_bits_of(uf_canonical(b->expected[r][i])) &&
                (c.type == UF_F32 || b->y[r][i] != b->expected[r][i]))
                return uf_fail(
                    err, UNFLIP_ERROR_UNSUPPORTED,
                    "`device` cuda: in %s, %s gives %a where the CPU gives %a, so it will not be used",
                    c.name, device->name, b->y[r][i], b->expected[r][i]);
    return true;
}

bool uf_device_self_test(const uf_device *device, const uf_kernels *kernels, unflip_error *err) {
    static const test_case cases[] = {{"an f32 product", UF_DEVICE_PRODUCT},
                                      {"a bf16 product", UF_DEVICE_PRODUCT, .type = UF_BF16},
                                      {"GELU", UF_DEVICE_ACTIVATE, .activation = UF_GELU},
                                      {"SiLU", UF_DEVICE_ACTIVATE, .activation = UF_SILU},
                                      {"ReLU", UF_DEVICE_ACTIVATE, .activation = UF_RELU},
                                      {"LayerNorm", UF_DEVICE_NORM}};
    test_data *b = uf_device_alloc(device, sizeof *b, true, err);
    bool ok = b != NULL;
    for (size_t i = 0; ok && i < UF_COUNT(cases); i++)
        ok = agrees(device, kernels, b, cases[i], err);
    uf_device_free(device, b, true);
    return ok;
}
