/* One table of seeded cases that every table of kernels must answer with the same bits. It needs no library,
 * so that it also runs under an emulator. */
#ifndef UF_TEST_KERNEL_CASES_H
#define UF_TEST_KERNEL_CASES_H

#include "kernels/kernels.h"

enum { KERNEL_CASES = 120, CASE_ROWS = 14, CASE_WIDTH = 420, CASE_STRIDE = 448 };

/* Those that give the same bits on every processor. */
static const uf_type PORTABLE_TYPES[] = {UF_F32, UF_F16, UF_INT8, UF_INT4};

/* The last third of the cases hold NaN, infinities, huge values and subnormals. */
typedef struct {
    size_t rows, depth, width;
    bool special;
    bool outliers; /* integer products have them, and precise steps */
    float x[CASE_ROWS][CASE_STRIDE], y[CASE_ROWS][CASE_STRIDE], weights[CASE_STRIDE][CASE_STRIDE],
        bias[CASE_STRIDE];
    float panels[CASE_STRIDE * CASE_STRIDE];
    float narrow_x[CASE_ROWS][CASE_STRIDE]; /* x in the product's type */
    const void *x_rows[CASE_ROWS], *weight_rows[CASE_STRIDE];
    float *y_rows[CASE_ROWS];
    float x_scales[CASE_ROWS][2 * UF_LANES], w_scales[CASE_STRIDE], groups[4 * CASE_STRIDE];
    float precise[CASE_STRIDE * UF_PRECISE_STEPS], precise_steps[UF_PRECISE_STEPS];
    float operand[2 * UF_MAX_PRODUCT_ROWS * CASE_STRIDE];
    const void *scale_rows[CASE_ROWS];
    uint32_t residues[CASE_ROWS][CASE_STRIDE / 64], *residue_rows[CASE_ROWS];
    uf_product product; /* of x and the packed weights */
} kernel_case;

void kernel_case_fill(kernel_case *c, const uf_kernels *kernels, unsigned number);

/* Makes the product one of that type. x and the weights become the floats that it then stands for. */
void kernel_case_narrow(kernel_case *c, const uf_kernels *kernels, uf_type type);

void kernel_case_multiply(const kernel_case *c, const uf_kernels *kernels);

/* A hash of what every kernel makes of the case, with NaNs made canonical. */
uint64_t kernel_case_digest(kernel_case *c, const uf_kernels *kernels, unsigned number, uf_type type);

#endif
