/* A device's trial at start-up: a few kernels, over awkward values, must give the CPU's bits. */
#include <string.h>

#include "base/random.h"
#include "graph/launch.h"

enum { ROWS = 8, WIDTH = 75, STRIDE = 96, TRIAL = 0x74726961 };

typedef struct {
    float x[ROWS][STRIDE], y[ROWS][STRIDE], weights[STRIDE * STRIDE], bias[STRIDE];
    float expected[ROWS][STRIDE], operand[ROWS * STRIDE];
    uf_device_row rows[ROWS];
} bench;

/* Whole numbers are values of bf16, and their sums are exact in any order. */
static void fill(bench *b, uf_type type) {
    static const float awkward[ROWS] = {0, 1, NAN, INFINITY, -INFINITY, 3e38F, -0.0F, -90};
    uf_random random = uf_random_at(0, TRIAL, 0, 0, 0);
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
        b->rows[r] = (uf_device_row){{b->x[r]}, b->y[r]};
        b->x[r][9 * r] = type == UF_F32 ? awkward[r] : 0;
    }
    for (size_t i = 0; type == UF_F32 && i < WIDTH; i++)
        b->x[0][i] *= 1e-40F;
}

static void expect(bench *b, const uf_launch *l, const uf_kernels *kernels) {
    for (size_t r = 0; r < ROWS; r++) {
        const float *x = b->x[r];
        float *y = b->expected[r];
        if (l->op.kind == UF_OP_ACTIVATE)
            kernels->activate(y, x, WIDTH, l->op.activation);
        else if (l->op.kind == UF_OP_NORM)
            kernels->normalize(y, x, WIDTH, &(uf_norm){l->op.norm, l->op.epsilon, b->weights, b->bias});
        else
            kernels->product(&(uf_product){&x, &y, .rows = 1, WIDTH, WIDTH, b->weights,
                                           uf_param_depth(&l->weights), b->bias, .type = l->weights.type,
                                           b->operand});
    }
}

static bool agrees(const uf_device *device, const uf_kernels *kernels, bench *b, uf_op op,
                   unflip_error *err) {
    fill(b, op.type);
    op.width = WIDTH, op.block = 64, op.stride = STRIDE, op.epsilon = 1e-12F;
    const uf_launch l = {op,
                         {.rows = WIDTH, WIDTH, .type = op.type, b->weights},
                         {.data = b->bias},
                         .rows = b->rows,
                         ROWS,
                         .end = WIDTH};
    device->calls->compute(&l);
    expect(b, &l, kernels);
    if (!uf_device_wait(device, err))
        return false;
    for (size_t r = 0; r < ROWS; r++)
        for (size_t i = 0; i < WIDTH; i++)
            if (uf_bits_of(uf_canonical(b->y[r][i])) != uf_bits_of(uf_canonical(b->expected[r][i])) &&
                (op.type == UF_F32 || b->y[r][i] != b->expected[r][i]))
                return uf_fail(
                    err, UNFLIP_ERROR_UNSUPPORTED,
                    "--device cuda: in %s, %s gives %a where the CPU gives %a, so it will not be used",
                    op.name, device->name, b->y[r][i], b->expected[r][i]);
    return true;
}

bool uf_device_agrees(const uf_device *device, const uf_kernels *kernels, unflip_error *err) {
    bench *b = uf_device_alloc(device, sizeof *b, true, err);
    const bool ok =
        b && agrees(device, kernels, b, (uf_op){UF_OP_LINEAR, "an fp32 product"}, err) &&
        agrees(device, kernels, b, (uf_op){UF_OP_LINEAR, "a bf16 product", .type = UF_BF16}, err) &&
        agrees(device, kernels, b, (uf_op){UF_OP_ACTIVATE, "GELU", .activation = UF_GELU}, err) &&
        agrees(device, kernels, b, (uf_op){UF_OP_ACTIVATE, "SiLU", .activation = UF_SILU}, err) &&
        agrees(device, kernels, b, (uf_op){UF_OP_ACTIVATE, "ReLU", .activation = UF_RELU}, err) &&
        agrees(device, kernels, b, (uf_op){UF_OP_NORM, "LayerNorm"}, err);
    uf_device_free(device, b, true);
    return ok;
}
