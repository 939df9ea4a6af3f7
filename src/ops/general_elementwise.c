/* A function of up to three operands, element by element. */
#include "ops/general.h"

enum { CHUNK = 128 };

/* A row of an operand, or NULL and the number that stands for all of it. */
static const float *operand_row(const uf_region *region, const uf_operand *operand, size_t r,
                                double *number) {
    *number = operand->number;
    if (operand->kind == UF_PARAM_OPERAND)
        return uf_op_param_data(region->graph, region->op, operand->slot) + region->first;
    if (operand->kind != UF_INPUT_OPERAND)
        return NULL;
    const uf_value *input = uf_input_value(region->graph, region->op, operand->slot);
    if (input->width == region->op->value.width)
        return uf_input(region, operand->slot, r);
    *number = uf_read_value(region->in[operand->slot][r], input->type, 0);
    return NULL;
}

static void apply(const uf_formula *formula, const float *const *rows, const double *numbers, float *y,
                  size_t width) {
    double wide[UF_MAX_OPERANDS][CHUNK];
    for (size_t first = 0; first < width; first += CHUNK) {
        const size_t count = UF_MIN(CHUNK, width - first);
        for (int k = 0; k < UF_MAX_OPERANDS && formula->operands[k].kind != UF_ABSENT_OPERAND; k++)
            for (size_t i = 0; i < count; i++)
                wide[k][i] = rows[k] ? rows[k][first + i] : numbers[k];
        uf_apply(formula->function, wide[0], (const double *const[]){wide[0], wide[1], wide[2]}, count);
        for (size_t i = 0; i < count; i++)
            y[first + i] = (float)wide[0][i];
    }
}

/* The kernels give the same bits as uf_apply for sums, differences and products. */
static void compute(const uf_region *region) {
    const uf_formula *formula = region->op->attributes.more;
    const uf_kernels *kernels = region->graph->kernels;
    const uf_function function = formula->function;
    for (size_t r = 0; r < region->count; r++) {
        const float *rows[UF_MAX_OPERANDS];
        double numbers[UF_MAX_OPERANDS];
        for (int k = 0; k < UF_MAX_OPERANDS; k++)
            rows[k] = operand_row(region, &formula->operands[k], r, &numbers[k]);
        if (rows[0] && rows[1] && function == UF_FN_MULTIPLY)
            kernels->multiply(region->out[r], rows[0], rows[1], region->width);
        else if (rows[0] && rows[1] && (function == UF_FN_ADD || function == UF_FN_SUBTRACT))
            kernels->add_scaled(region->out[r], rows[1], function == UF_FN_ADD ? 1 : -1, rows[0],
                                region->width);
        else
            apply(formula, rows, numbers, region->out[r], region->width);
    }
}

const uf_op_descriptor uf_op_general_elementwise = {.name = "general_elementwise",
                                                    .param_suffixes = {"", ".second"},
                                                    .shape = uf_given_shape,
                                                    .compute = compute,
                                                    .erases_nan = true};

const uf_op_descriptor uf_op_general_broadcast = {.name = "general_broadcast",
                                                  .param_suffixes = {"", ".second"},
                                                  .shape = uf_given_shape,
                                                  .compute = compute,
                                                  .whole_rows = true,
                                                  .erases_nan = true};
