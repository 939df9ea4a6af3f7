/* The arithmetic of the general ops. An importer folds constants with the same functions, so they work on
 * doubles, which hold floats and whole numbers exactly. They give the same bits on every processor. */
#ifndef UF_OPS_ARITHMETIC_H
#define UF_OPS_ARITHMETIC_H

#include <stddef.h>

/* Of up to three operands a, b and c. Truth is 1 or 0. */
typedef enum {
    UF_FN_COPY,
    UF_FN_ABS,
    UF_FN_SIGN,
    UF_FN_FLOOR,
    UF_FN_CEIL,
    UF_FN_ROUND, /* ties to even */
    UF_FN_TRUNCATE,
    UF_FN_SQRT,
    UF_FN_EXP,
    UF_FN_LOG,
    UF_FN_SIN,
    UF_FN_COS,
    UF_FN_TANH,
    UF_FN_SIGMOID,
    UF_FN_SOFTPLUS,
    UF_FN_ERF,
    UF_FN_ROUND_TO_F16,
    UF_FN_ROUND_TO_BF16,
    UF_FN_ADD,
    UF_FN_SUBTRACT,
    UF_FN_MULTIPLY,
    UF_FN_DIVIDE,
    UF_FN_POWER,
    UF_FN_MIN, /* NaN where either is */
    UF_FN_MAX,
    UF_FN_REMAINDER,      /* with the sign of a */
    UF_FN_MODULO,         /* with the sign of b */
    UF_FN_CLIP,           /* a, from b to c */
    UF_FN_WRAP,           /* a, into the c whole numbers from b on */
    UF_FN_QUANTIZE_INT8,  /* a / b, rounded, plus c, saturated */
    UF_FN_QUANTIZE_UINT8, /* the same */
    UF_FN_DEQUANTIZE,     /* (a - c) b */
    UF_FN_WHERE,          /* a ? b : c */
    UF_FN_IS_NAN,         /* this one and those after it give a truth */
    UF_FN_EQUAL,
    UF_FN_UNEQUAL,
    UF_FN_LESS,
    UF_FN_AT_MOST
} uf_function;

enum { UF_MAX_OPERANDS = 3 };

/* y may be an operand. Operands that the function lacks are not read. */
void uf_apply(uf_function function, double *y, const double *const operands[UF_MAX_OPERANDS], size_t count);

/* Of a line of values. */
typedef enum {
    UF_LINE_SUM,
    UF_LINE_MEAN,
    UF_LINE_PRODUCT,
    UF_LINE_MAX,
    UF_LINE_MIN,
    UF_LINE_ARGMAX,  /* the first */
    UF_LINE_SOFTMAX, /* this one and those after it give a line, and the others one value */
    UF_LINE_LOG_SOFTMAX,
    UF_LINE_RUNNING_SUM
} uf_line_function;

/* y may be x. */
void uf_apply_to_line(uf_line_function function, double *y, const double *x, size_t count);

#endif
