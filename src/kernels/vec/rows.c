/* Kernels over one row: activations, norms, softmax and reductions. */
#include "kernels/vec/table.h"

/* exp(x) for x <= 0, within 1 ulp. Results under the least normal float are 0; NaN stays NaN. */
UF_INLINE uf_vec exp_negative(uf_vec x) {
    static const float series[] = {
        0.00138436584F, 0.00837416388F, 0.0416680016F, 0.166664317F, 0.49999994F, 1, 1};
    const uf_vec rounder = uf_vset(0x1.8p23F + 127); /* leaves the biased exponent in the low bits */
    x = uf_vmax(uf_vset(-88), x);                    /* -88 rounds to exponent 0, which makes the scale 0 */
    uf_vec shifted = uf_vfma(x, uf_vset((float)M_LOG2E), rounder), n = uf_vsub(shifted, rounder);
    uf_vec r = uf_vfma(n, uf_vset(-0x1.7f7d1cp-20F), uf_vfma(n, uf_vset(-0x1.62e4p-1F), x));
    uf_vec sum = uf_vset(series[0]);
    UF_UNROLL
    for (size_t i = 1; i < UF_COUNT(series); i++)
        sum = uf_vfma(sum, r, uf_vset(series[i]));
    return uf_vmul(sum, uf_vshift23(shifted));
}

UF_INLINE uf_vec sigmoid(uf_vec x) {
    const uf_vec zero = uf_vset(0), one = uf_vset(1);
    uf_vec e = exp_negative(uf_vsub(zero, uf_vabs(x)));
    return uf_vdiv(uf_vpick_less(x, zero, e, one), uf_vadd(one, e));
}

/* x Phi(x) = relu(x) - |x| Phi(-|x|), with a minimax polynomial for the eighth root of Phi(-|x|): within
 * 3e-7. */
UF_INLINE uf_vec gelu(uf_vec x) {
    static const float root[] = {3.48769572e-06F,  -3.88243425e-05F, -2.44393432e-05F, 0.00159184379F,
                                 -0.000741489173F, -0.0319013409F,   -0.0914613008F,   0.917004108F};
    const uf_vec zero = uf_vset(0);
    uf_vec size = uf_vmin(uf_vset(5.75F), uf_vabs(x)), tail = uf_vset(root[0]);
    UF_UNROLL
    for (size_t i = 1; i < UF_COUNT(root); i++)
        tail = uf_vfma(tail, size, uf_vset(root[i]));
    UF_UNROLL
    for (int i = 0; i < 3; i++)
        tail = uf_vmul(tail, tail);
    /* Multiplying by the step makes -infinity NaN, as the definition does. */
    return uf_vsub(uf_vmul(x, uf_vpick_less(zero, x, uf_vset(1), zero)), uf_vmul(size, tail));
}

UF_INLINE uf_vec activated(uf_vec x, uf_activation activation) {
    switch (activation) {
    case UF_RELU: return uf_vmax(uf_vset(0), x);
    case UF_GELU: return gelu(x);
    case UF_GELU_TANH: /* (1 + tanh u) / 2 = sigmoid(2u) */
        return uf_vmul(
            x, sigmoid(uf_vmul(x, uf_vfma(uf_vmul(x, x), uf_vset(0.0713548163F), uf_vset(1.59576912F)))));
    case UF_SILU: return uf_vmul(x, sigmoid(x));
    case UF_TANH: return uf_vfma(sigmoid(uf_vadd(x, x)), uf_vset(2), uf_vset(-1));
    default: return x;
    }
}

UF_INLINE void activate_all(float *y, const float *x, size_t count, uf_activation activation) {
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, activated(uf_vload(x + i), activation));
}

void UF_KERNEL(activate)(float *y, const float *x, size_t count, uf_activation activation) {
    switch (activation) { /* the common ones get loops of their own */
    case UF_GELU: activate_all(y, x, count, UF_GELU); break;
    case UF_RELU: activate_all(y, x, count, UF_RELU); break;
    case UF_SILU: activate_all(y, x, count, UF_SILU); break;
    default: activate_all(y, x, count, activation); break;
    }
}

void UF_KERNEL(add_scaled)(float *y, const float *x, float scale, const float *addend, size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec scaled = uf_vmul(uf_vload(x + i), uf_vset(scale));
        uf_vstore(y + i, addend ? uf_vadd(scaled, uf_vload(addend + i)) : scaled);
    }
}

void UF_KERNEL(multiply)(float *y, const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vmul(uf_vload(a + i), uf_vload(b + i)));
}

float UF_KERNEL(dot)(const float *a, const float *b, size_t count) {
    uf_vec sum = uf_vset(0);
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec x = uf_vload_first(a + i, count - i);
        sum = b ? uf_vfma(x, uf_vload_first(b + i, count - i), sum) : uf_vadd(x, sum);
    }
    return uf_vsum(sum);
}

void UF_KERNEL(normalize)(float *y, const float *x, size_t count, const uf_norm *norm) {
    const uf_vec mean =
        uf_vset(norm->kind == UF_LAYER_NORM ? UF_KERNEL(dot)(x, NULL, count) / (float)count : 0);
    uf_vec squares = uf_vset(0);
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec centred = uf_vfirst(uf_vsub(uf_vload(x + i), mean), count - i, 0);
        squares = uf_vfma(centred, centred, squares);
    }
    float total = uf_vsum(squares);
    float size = norm->kind == UF_UNIT_LENGTH ? UF_MAX(norm->epsilon, sqrtf(total))
                                              : sqrtf(total / (float)count + norm->epsilon);
    /* PyTorch's LayerNorm gives NaN when the variance overflows, not a plausible row of biases. */
    const uf_vec scale = uf_vset(norm->kind == UF_LAYER_NORM && isinf(size) ? NAN : 1 / size);
    const float *gain = norm->gain, *bias = norm->bias;
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec v = uf_vmul(uf_vsub(uf_vload(x + i), mean), scale);
        if (gain)
            v = bias ? uf_vfma(v, uf_vload(gain + i), uf_vload(bias + i)) : uf_vmul(v, uf_vload(gain + i));
        uf_vstore(y + i, v);
    }
}

/* The sum of exp(x - greatest); the terms go to `terms` unless that is NULL. */
UF_INLINE float exponentials(float *terms, const float *x, size_t count, float greatest) {
    uf_vec sum = uf_vset(0);
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec e = exp_negative(uf_vfirst(uf_vsub(uf_vload(x + i), uf_vset(greatest)), count - i, -INFINITY));
        sum = uf_vadd(sum, e);
        if (terms)
            uf_vstore(terms + i, e);
    }
    return uf_vsum(sum);
}

float UF_KERNEL(sum_exp)(const float *x, size_t count, float greatest) {
    return exponentials(NULL, x, count, greatest);
}

void UF_KERNEL(softmax)(float *y, const float *x, size_t count, float scale, const float *bias) {
    uf_vec greatest = uf_vset(-INFINITY); /* passes over a NaN, which then reaches every output by the sum */
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec v = uf_vmul(uf_vload(x + i), uf_vset(scale));
        if (bias)
            v = uf_vadd(v, uf_vload(bias + i));
        uf_vstore(y + i, v);
        greatest = uf_vmax(uf_vfirst(v, count - i, -INFINITY), greatest);
    }
    const uf_vec share = uf_vset(1 / exponentials(y, y, count, uf_vgreatest(greatest)));
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vmul(uf_vload(y + i), share));
}

void UF_KERNEL(rotate)(float *y, const float *x, const float *turn, size_t half) {
    for (size_t i = 0; i < half; i += UF_LANES) {
        uf_vec a = uf_vload(x + i), b = uf_vload(x + half + i);
        uf_vec cosine = uf_vload(turn + i), sine = uf_vload(turn + half + i);
        uf_vstore_first(y + i, half - i, uf_vsub(uf_vmul(a, cosine), uf_vmul(b, sine)));
        uf_vstore_first(y + half + i, half - i, uf_vadd(uf_vmul(b, cosine), uf_vmul(a, sine)));
    }
}

float UF_KERNEL(greatest)(const float *x, size_t count) {
    uf_vec greatest = uf_vset(-INFINITY), zeros = uf_vset(0); /* 0 x is NaN unless x is finite */
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec v = uf_vfirst(uf_vload(x + i), count - i, x[0]);
        greatest = uf_vmax(v, greatest);
        zeros = uf_vadd(zeros, uf_vmul(v, uf_vset(0)));
    }
    return uf_vgreatest(greatest) + uf_vsum(zeros);
}

size_t UF_KERNEL(find_outside)(const float *x, size_t count, float low, float high) {
    for (size_t i = 0; i < count; i += UF_LANES) {
        unsigned outside = uf_vinside(uf_vload(x + i), uf_vset(low), uf_vset(high)) ^ 0xFFFF;
        if (outside)
            return UF_MIN(count, i + (size_t)__builtin_ctz(outside));
    }
    return count;
}
