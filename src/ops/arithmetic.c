#include "ops/arithmetic.h"

#include <stdbool.h>

#include "kernels/scalar.h"

static double exponential(double x) {
    return fabs(x) < 700 ? uf_exp(x) : x < 0 ? 0 : x * INFINITY;
}

static double logarithm(double x) {
    return x > 0 && x < INFINITY ? uf_log(x) : x == 0 ? -INFINITY : x < 0 ? NAN : x;
}

static double sine_or_cosine(double x, bool wants_cosine) {
    double sine = NAN, cosine = NAN;
    if (isfinite(x))
        uf_sin_cos(fabs(x) < 1e6 ? x : fmod(x, 2 * M_PI), &sine, &cosine);
    return wants_cosine ? cosine : sine;
}

static double hyperbolic_tangent(double x) {
    const double e = exponential(-2 * fabs(x));
    return fabs(x) < 1e-5 ? x : copysign((1 - e) / (1 + e), x);
}

static double softplus(double x) {
    const double e = exponential(-fabs(x));
    return (x > 0 ? x : 0) + (e < 1e-8 ? e : logarithm(1 + e));
}

/* Abramowitz and Stegun 7.1.6, whose terms all have one sign. */
static double error_function(double x) {
    if (!(fabs(x) < 6))
        return isnan(x) ? x : copysign(1, x);
    double term = x, sum = x;
    for (int n = 3; fabs(term) > 1e-15 * fabs(sum); n += 2) {
        term *= 2 * x * x / n;
        sum += term;
    }
    return M_2_SQRTPI * exponential(-x * x) * sum;
}

static double power(double base, double exponent) {
    const bool whole = exponent == floor(exponent);
    if (whole && fabs(exponent) <= 64) { /* by squaring, which is exact for whole numbers */
        double result = 1;
        for (unsigned bits = (unsigned)fabs(exponent); bits; bits >>= 1, base *= base)
            result *= bits & 1 ? base : 1;
        return exponent < 0 ? 1 / result : result;
    }
    if (base < 0 && isfinite(base) && !whole)
        return NAN;
    const double size = fabs(base) == 1 ? 1 : exponential(exponent * logarithm(fabs(base)));
    return signbit(base) && fabs(fmod(exponent, 2)) == 1 ? -size : size;
}

/* To a format with so many significant bits, whose last bit is worth at least 2^least. */
static double round_to_format(double x, int bits, int least, double greatest) {
    int exponent = 0;
    if (!isfinite(x))
        return x;
    frexp(x, &exponent);
    const double unit = ldexp(1, exponent - bits > least ? exponent - bits : least),
                 rounded = rint(x / unit) * unit;
    return fabs(rounded) > greatest ? x * INFINITY : rounded;
}

static double lesser(double a, double b) {
    return a < b || isnan(a) ? a : b;
}

static double greater(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

static double modulo(double a, double b) {
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* An integer cannot hold a NaN, which becomes the lowest one. */
static double quantize(double x, double scale, double zero_point, double lowest) {
    const double whole = rintf((float)(x / scale)) + zero_point;
    return whole > lowest + 255 ? lowest + 255 : whole > lowest ? whole : lowest;
}

#define EACH(value)                                                                                          \
    for (size_t i = 0; i < count; i++)                                                                       \
        y[i] = (value);                                                                                      \
    break

void uf_apply(uf_function function, double *y, const double *const operands[UF_MAX_OPERANDS], size_t count) {
    const double *a = operands[0], *b = operands[1], *c = operands[2];
    switch (function) {
    case UF_FN_COPY: EACH(a[i]);
    case UF_FN_ABS: EACH(fabs(a[i]));
    case UF_FN_SIGN: EACH(a[i] > 0 ? 1 : a[i] < 0 ? -1 : a[i]);
    case UF_FN_FLOOR: EACH(floor(a[i]));
    case UF_FN_CEIL: EACH(ceil(a[i]));
    case UF_FN_ROUND: EACH(rint(a[i]));
    case UF_FN_TRUNCATE: EACH(trunc(a[i]));
    case UF_FN_SQRT: EACH(sqrt(a[i]));
    case UF_FN_EXP: EACH(exponential(a[i]));
    case UF_FN_LOG: EACH(logarithm(a[i]));
    case UF_FN_SIN: EACH(sine_or_cosine(a[i], false));
    case UF_FN_COS: EACH(sine_or_cosine(a[i], true));
    case UF_FN_TANH: EACH(hyperbolic_tangent(a[i]));
    case UF_FN_SIGMOID: EACH(1 / (1 + exponential(-a[i])));
    case UF_FN_SOFTPLUS: EACH(softplus(a[i]));
    case UF_FN_ERF: EACH(error_function(a[i]));
    case UF_FN_ROUND_TO_F16: EACH(round_to_format(a[i], 11, -24, 65504));
    case UF_FN_ROUND_TO_BF16: EACH(round_to_format(a[i], 8, -133, 0x1.FEp127));
    case UF_FN_ADD: EACH(a[i] + b[i]);
    case UF_FN_SUBTRACT: EACH(a[i] - b[i]);
    case UF_FN_MULTIPLY: EACH(a[i] * b[i]);
    case UF_FN_DIVIDE: EACH(a[i] / b[i]);
    case UF_FN_POWER: EACH(power(a[i], b[i]));
    case UF_FN_MIN: EACH(lesser(a[i], b[i]));
    case UF_FN_MAX: EACH(greater(a[i], b[i]));
    case UF_FN_REMAINDER: EACH(fmod(a[i], b[i]));
    case UF_FN_MODULO: EACH(modulo(a[i], b[i]));
    case UF_FN_CLIP: EACH(lesser(greater(a[i], b[i]), c[i]));
    case UF_FN_WRAP: EACH(modulo(a[i] - b[i], c[i]) + b[i]);
    case UF_FN_QUANTIZE_INT8: EACH(quantize(a[i], b[i], c[i], -128));
    case UF_FN_QUANTIZE_UINT8: EACH(quantize(a[i], b[i], c[i], 0));
    case UF_FN_DEQUANTIZE: EACH((a[i] - c[i]) * b[i]);
    case UF_FN_WHERE: EACH(a[i] != 0 ? b[i] : c[i]);
    case UF_FN_IS_NAN: EACH(isnan(a[i]) != 0);
    case UF_FN_EQUAL: EACH(a[i] == b[i]);
    case UF_FN_UNEQUAL: EACH(a[i] != b[i]);
    case UF_FN_LESS: EACH(a[i] < b[i]);
    case UF_FN_AT_MOST: EACH(a[i] <= b[i]);
    }
}

static double reduce(uf_line_function function, const double *x, size_t count) {
    double result = function == UF_LINE_MAX   ? -INFINITY
                    : function == UF_LINE_MIN ? INFINITY
                                              : function == UF_LINE_PRODUCT;
    for (size_t i = 0; i < count; i++)
        switch (function) {
        case UF_LINE_PRODUCT: result *= x[i]; break;
        case UF_LINE_MAX: result = greater(result, x[i]); break;
        case UF_LINE_MIN: result = lesser(result, x[i]); break;
        case UF_LINE_ARGMAX: result = x[i] > x[(size_t)result] ? (double)i : result; break;
        default: result += x[i];
        }
    return function == UF_LINE_MEAN ? result / (double)count : result;
}

static void softmax(double *y, const double *x, size_t count, bool logarithmic) {
    const double greatest = reduce(UF_LINE_MAX, x, count);
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += exponential(x[i] - greatest);
    const double log_total = logarithm(total);
    for (size_t i = 0; i < count; i++)
        y[i] = logarithmic ? x[i] - greatest - log_total : exponential(x[i] - greatest) / total;
}

void uf_apply_to_line(uf_line_function function, double *y, const double *x, size_t count) {
    if (function < UF_LINE_SOFTMAX)
        *y = reduce(function, x, count);
    else if (function != UF_LINE_RUNNING_SUM)
        softmax(y, x, count, function == UF_LINE_LOG_SOFTMAX);
    else
        for (size_t i = 0; i < count; i++)
            y[i] = i ? y[i - 1] + x[i] : x[i];
}
