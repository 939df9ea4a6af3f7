/* Activation functions, for the row kernels and for a product's epilogue. */
#ifndef UF_KERNELS_VEC_ACTIVATIONS_H
#define UF_KERNELS_VEC_ACTIVATIONS_H

#include "kernels/vec/vec.h"

enum { WAYS = UF_ACCUMULATORS > 6 ? 4 : 2 };

UF_INLINE void polynomial(uf_vec *sum, const uf_vec *x, int ways, const float *coefficients, size_t count) {
    UF_EACH_WAY sum[w] = uf_vset(coefficients[0]);
    UF_UNROLL
    for (size_t i = 1; i < count; i++) {
        UF_EACH_WAY sum[w] = uf_vfma(sum[w], x[w], uf_vset(coefficients[i]));
    }
}

/* exp(x) for x <= 0, as a power of 2. Results under the least normal float are 0; NaN stays NaN. */
UF_INLINE void exp_negative(uf_vec *x, int ways) {
    static const float series[] = {0.00132647424F, 0.00967151765F, 0.0555073358F,
                                   0.240222424F,   0.693147004F,   1};
    const uf_vec rounder = uf_vset(0x1.8p23F + 127); /* leaves the biased exponent in the low bits */
    const uf_vec log2_e = uf_vset((float)M_LOG2E);
    uf_vec shifted[WAYS], fraction[WAYS];
    UF_EACH_WAY x[w] = uf_vmax(uf_vset(-88), x[w]); /* -88 rounds to exponent 0, which makes the scale 0 */
    UF_EACH_WAY shifted[w] = uf_vfma(x[w], log2_e, rounder);
    UF_EACH_WAY fraction[w] = uf_vfma(x[w], log2_e, uf_vsub(rounder, shifted[w]));
    polynomial(x, fraction, ways, series, UF_COUNT(series));
    UF_EACH_WAY x[w] = uf_vmul(x[w], uf_vshift_left(shifted[w], 23));
}

UF_INLINE void sigmoid(uf_vec *x, int ways) {
    const uf_vec zero = uf_vset(0), one = uf_vset(1);
    uf_vec e[WAYS];
    UF_EACH_WAY e[w] = uf_vsub(zero, uf_vabs(x[w]));
    exp_negative(e, ways);
    UF_EACH_WAY x[w] = uf_vdiv(uf_vpick_less(x[w], zero, e[w], one), uf_vadd(one, e[w]));
}

/* x Phi(x) = relu(x) - |x| Phi(-|x|), with a minimax polynomial for the eighth root of Phi(-|x|): within
 * 3e-7. */
UF_INLINE void gelu(uf_vec *x, int ways) {
    static const float root[] = {3.48769572e-06F,  -3.88243425e-05F, -2.44393432e-05F, 0.00159184379F,
                                 -0.000741489173F, -0.0319013409F,   -0.0914613008F,   0.917004108F};
    const uf_vec zero = uf_vset(0);
    uf_vec size[WAYS], tail[WAYS];
    UF_EACH_WAY size[w] = uf_vmin(uf_vset(5.75F), uf_vabs(x[w]));
    polynomial(tail, size, ways, root, UF_COUNT(root));
    UF_EACH_WAY tail[w] = uf_vmul(tail[w], tail[w]);
    UF_EACH_WAY tail[w] = uf_vmul(tail[w], tail[w]);
    UF_EACH_WAY tail[w] = uf_vmul(uf_vmul(tail[w], tail[w]), size[w]);
    /* Multiplying by the step makes -infinity NaN, as the definition does. */
    UF_EACH_WAY x[w] = uf_vsub(uf_vmul(x[w], uf_vpick_less(zero, x[w], uf_vset(1), zero)), tail[w]);
}

UF_INLINE void uf_vactivate(uf_vec *x, int ways, uf_activation activation) {
    uf_vec gate[WAYS];
    UF_EACH_WAY gate[w] = x[w];
    if (activation == UF_RELU) {
        UF_EACH_WAY x[w] = uf_vmax(uf_vset(0), x[w]);
    } else if (activation == UF_GELU) {
        gelu(x, ways);
    } else if (activation == UF_TANH) { /* tanh u = 2 sigmoid(2u) - 1 */
        UF_EACH_WAY gate[w] = uf_vadd(x[w], x[w]);
        sigmoid(gate, ways);
        UF_EACH_WAY x[w] = uf_vfma(gate[w], uf_vset(2), uf_vset(-1));
    } else if (activation == UF_SIGMOID) {
        sigmoid(x, ways);
    } else if (activation == UF_RELU6) {
        UF_EACH_WAY x[w] = uf_vmin(uf_vset(6), uf_vmax(uf_vset(0), x[w]));
    } else if (activation == UF_HARD_SIGMOID || activation == UF_HARD_SWISH) {
        UF_EACH_WAY gate[w] = uf_vfma(x[w], uf_vset(1.0F / 6), uf_vset(0.5F));
        UF_EACH_WAY gate[w] = uf_vmin(uf_vset(1), uf_vmax(uf_vset(0), gate[w]));
        UF_EACH_WAY x[w] = activation == UF_HARD_SWISH ? uf_vmul(x[w], gate[w]) : gate[w];
    } else if (activation != UF_IDENTITY) {
        if (activation == UF_QUICK_GELU) {
            UF_EACH_WAY gate[w] = uf_vmul(x[w], uf_vset(1.702F));
        } else if (activation == UF_GELU_TANH) {
            UF_EACH_WAY gate[w] =
                uf_vmul(x[w], uf_vfma(uf_vmul(x[w], x[w]), uf_vset(0.0713548163F), uf_vset(1.59576912F)));
        }
        sigmoid(gate, ways);
        UF_EACH_WAY x[w] = uf_vmul(x[w], gate[w]);
    }
}

UF_INLINE void activate_vectors(float *y, const float *from, int ways, uf_activation activation) {
    uf_vec x[WAYS];
    UF_EACH_WAY x[w] = uf_vload(from + w * UF_LANES);
    uf_vactivate(x, ways, activation);
    UF_EACH_WAY uf_vstore(y + w * UF_LANES, x[w]);
}

UF_INLINE void activate_all(float *y, const float *x, size_t count, uf_activation activation) {
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= count; i += WAYS * UF_LANES)
        activate_vectors(y + i, x + i, WAYS, activation);
    for (; i < count; i += UF_LANES)
        activate_vectors(y + i, x + i, 1, activation);
}

/* Calls `function` with the activation as its last argument. The common ones get loops of their own. */
#define FOR_ACTIVATION(activation, function, ...)                                                            \
    switch (activation) {                                                                                    \
    case UF_GELU: function(__VA_ARGS__, UF_GELU); break;                                                     \
    case UF_RELU: function(__VA_ARGS__, UF_RELU); break;                                                     \
    case UF_SILU: function(__VA_ARGS__, UF_SILU); break;                                                     \
    case UF_RELU6: function(__VA_ARGS__, UF_RELU6); break;                                                   \
    case UF_HARD_SWISH: function(__VA_ARGS__, UF_HARD_SWISH); break;                                         \
    default: function(__VA_ARGS__, activation); break;                                                       \
    }

#endif
