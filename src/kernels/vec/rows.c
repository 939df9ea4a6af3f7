/* Kernels over one row: activations, norms, softmax and reductions. */
#include "kernels/vec/table.h"

/* A polynomial is one long chain of steps. Taking `ways` vectors through it together keeps the processor
 * busy; `ways` is a constant wherever these are inlined. */
enum { WAYS = UF_ACCUMULATORS > 6 ? 4 : 2 };
#define EACH_WAY UF_UNROLL for (int w = 0; w < ways; w++)

UF_INLINE void polynomial(uf_vec *sum, const uf_vec *x, int ways, const float *coefficients, size_t count) {
    EACH_WAY sum[w] = uf_vset(coefficients[0]);
    UF_UNROLL
    for (size_t i = 1; i < count; i++) {
        EACH_WAY sum[w] = uf_vfma(sum[w], x[w], uf_vset(coefficients[i]));
    }
}

/* exp(x) for x <= 0, as a power of 2. Results under the least normal float are 0; NaN stays NaN. */
UF_INLINE void exp_negative(uf_vec *x, int ways) {
    static const float series[] = {0.00132647424F, 0.00967151765F, 0.0555073358F,
                                   0.240222424F,   0.693147004F,   1};
    const uf_vec rounder = uf_vset(0x1.8p23F + 127); /* leaves the biased exponent in the low bits */
    const uf_vec log2_e = uf_vset((float)M_LOG2E);
    uf_vec shifted[WAYS], fraction[WAYS];
    EACH_WAY x[w] = uf_vmax(uf_vset(-88), x[w]); /* -88 rounds to exponent 0, which makes the scale 0 */
    EACH_WAY shifted[w] = uf_vfma(x[w], log2_e, rounder);
    EACH_WAY fraction[w] = uf_vfma(x[w], log2_e, uf_vsub(rounder, shifted[w]));
    polynomial(x, fraction, ways, series, UF_COUNT(series));
    EACH_WAY x[w] = uf_vmul(x[w], uf_vshift_left(shifted[w], 23));
}

UF_INLINE void sigmoid(uf_vec *x, int ways) {
    const uf_vec zero = uf_vset(0), one = uf_vset(1);
    uf_vec e[WAYS];
    EACH_WAY e[w] = uf_vsub(zero, uf_vabs(x[w]));
    exp_negative(e, ways);
    EACH_WAY x[w] = uf_vdiv(uf_vpick_less(x[w], zero, e[w], one), uf_vadd(one, e[w]));
}

/* x Phi(x) = relu(x) - |x| Phi(-|x|), with a minimax polynomial for the eighth root of Phi(-|x|): within
 * 3e-7. */
UF_INLINE void gelu(uf_vec *x, int ways) {
    static const float root[] = {3.48769572e-06F,  -3.88243425e-05F, -2.44393432e-05F, 0.00159184379F,
                                 -0.000741489173F, -0.0319013409F,   -0.0914613008F,   0.917004108F};
    const uf_vec zero = uf_vset(0);
    uf_vec size[WAYS], tail[WAYS];
    EACH_WAY size[w] = uf_vmin(uf_vset(5.75F), uf_vabs(x[w]));
    polynomial(tail, size, ways, root, UF_COUNT(root));
    EACH_WAY tail[w] = uf_vmul(tail[w], tail[w]);
    EACH_WAY tail[w] = uf_vmul(tail[w], tail[w]);
    EACH_WAY tail[w] = uf_vmul(uf_vmul(tail[w], tail[w]), size[w]);
    /* Multiplying by the step makes -infinity NaN, as the definition does. */
    EACH_WAY x[w] = uf_vsub(uf_vmul(x[w], uf_vpick_less(zero, x[w], uf_vset(1), zero)), tail[w]);
}

UF_INLINE void activate_vectors(float *y, const float *from, int ways, uf_activation activation) {
    uf_vec x[WAYS], gate[WAYS];
    EACH_WAY gate[w] = x[w] = uf_vload(from + w * UF_LANES);
    if (activation == UF_RELU) {
        EACH_WAY x[w] = uf_vmax(uf_vset(0), x[w]);
    } else if (activation == UF_GELU) {
        gelu(x, ways);
    } else if (activation == UF_TANH) { /* tanh u = 2 sigmoid(2u) - 1 */
        EACH_WAY gate[w] = uf_vadd(x[w], x[w]);
        sigmoid(gate, ways);
        EACH_WAY x[w] = uf_vfma(gate[w], uf_vset(2), uf_vset(-1));
    } else if (activation == UF_SIGMOID) {
        sigmoid(x, ways);
    } else if (activation == UF_RELU6) {
        EACH_WAY x[w] = uf_vmin(uf_vset(6), uf_vmax(uf_vset(0), x[w]));
    } else if (activation == UF_HARD_SIGMOID || activation == UF_HARD_SWISH) {
        EACH_WAY gate[w] = uf_vfma(x[w], uf_vset(1.0F / 6), uf_vset(0.5F));
        EACH_WAY gate[w] = uf_vmin(uf_vset(1), uf_vmax(uf_vset(0), gate[w]));
        EACH_WAY x[w] = activation == UF_HARD_SWISH ? uf_vmul(x[w], gate[w]) : gate[w];
    } else if (activation != UF_IDENTITY) {
        if (activation == UF_QUICK_GELU) {
            EACH_WAY gate[w] = uf_vmul(x[w], uf_vset(1.702F));
        } else if (activation == UF_GELU_TANH) {
            EACH_WAY gate[w] =
                uf_vmul(x[w], uf_vfma(uf_vmul(x[w], x[w]), uf_vset(0.0713548163F), uf_vset(1.59576912F)));
        }
        sigmoid(gate, ways);
        EACH_WAY x[w] = uf_vmul(x[w], gate[w]);
    }
    EACH_WAY uf_vstore(y + w * UF_LANES, x[w]);
}

UF_INLINE void activate_all(float *y, const float *x, size_t count, uf_activation activation) {
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= count; i += WAYS * UF_LANES)
        activate_vectors(y + i, x + i, WAYS, activation);
    for (; i < count; i += UF_LANES)
        activate_vectors(y + i, x + i, 1, activation);
}

UF_VECTOR void UF_KERNEL(activate)(float *y, const float *x, size_t count, uf_activation activation) {
    switch (activation) { /* the common ones get loops of their own */
    case UF_GELU: activate_all(y, x, count, UF_GELU); break;
    case UF_RELU: activate_all(y, x, count, UF_RELU); break;
    case UF_SILU: activate_all(y, x, count, UF_SILU); break;
    case UF_RELU6: activate_all(y, x, count, UF_RELU6); break;
    case UF_HARD_SWISH: activate_all(y, x, count, UF_HARD_SWISH); break;
    default: activate_all(y, x, count, activation); break;
    }
}

UF_VECTOR void UF_KERNEL(add_scaled)(float *y, const float *x, float scale, const float *addend,
                                     size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec scaled = uf_vmul(uf_vload(x + i), uf_vset(scale));
        uf_vstore(y + i, addend ? uf_vadd(scaled, uf_vload(addend + i)) : scaled);
    }
}

UF_VECTOR void UF_KERNEL(multiply)(float *y, const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vmul(uf_vload(a + i), uf_vload(b + i)));
}

UF_VECTOR void UF_KERNEL(maximum)(float *y, const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES) {
        const uf_vec x = uf_vload(a + i), greater = uf_vmax(x, uf_vload(b + i)); /* passes over a NaN in x */
        uf_vstore(y + i, uf_vpick_less(uf_vset(-1), uf_vabs(x), greater, x));
    }
}

UF_VECTOR void UF_KERNEL(scale_and_shift)(float *y, const float *x, const float *scale, const float *shift,
                                          size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vfma(uf_vload(x + i), uf_vload(scale + i), uf_vload(shift + i)));
}

UF_VECTOR void UF_KERNEL(fold_batch_norm)(float *scale, float *shift, const uf_norm *norm, const float *mean,
                                          const float *variance, size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES) {
        const uf_vec spread = uf_vsqrt(uf_vadd(uf_vload(variance + i), uf_vset(norm->epsilon)));
        const uf_vec factor = uf_vdiv(uf_vload(norm->gain + i), spread);
        uf_vstore(scale + i, factor);
        uf_vstore(shift + i, uf_vsub(uf_vload(norm->bias + i), uf_vmul(uf_vload(mean + i), factor)));
    }
}

UF_INLINE void depthwise_vectors(float *y, const float *const *rows, size_t taps, const float *panels,
                                 const float *bias, size_t first, int ways) {
    uf_vec sums[WAYS];
    EACH_WAY sums[w] = bias ? uf_vload(bias + first + w * UF_LANES) : uf_vset(0);
    for (size_t k = 0; k < taps; k++) {
        EACH_WAY sums[w] = uf_vfma(uf_vload(rows[k] + first + w * UF_LANES),
                                   uf_vload(panels + (first + w * UF_LANES) * taps + k * UF_LANES), sums[w]);
    }
    EACH_WAY uf_vstore(y + first + w * UF_LANES, sums[w]);
}

UF_VECTOR void UF_KERNEL(depthwise)(float *y, const float *const *rows, size_t taps, const float *panels,
                                    const float *bias, size_t count) {
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= count; i += WAYS * UF_LANES)
        depthwise_vectors(y, rows, taps, panels, bias, i, WAYS);
    for (; i < count; i += UF_LANES)
        depthwise_vectors(y, rows, taps, panels, bias, i, 1);
}

UF_VECTOR float UF_KERNEL(dot)(const float *a, const float *b, size_t count) {
    uf_vec sum = uf_vset(0);
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec x = uf_vload_first(a + i, count - i);
        sum = b ? uf_vfma(x, uf_vload_first(b + i, count - i), sum) : uf_vadd(x, sum);
    }
    return uf_vsum(sum);
}

UF_VECTOR void UF_KERNEL(normalize)(float *y, const float *x, size_t count, const uf_norm *norm) {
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
    /* A variance that overflows makes this 0 and the row its bias, as in the engines that people deploy. */
    const uf_vec scale = uf_vset(1 / size);
    const float *gain = norm->gain, *bias = norm->bias;
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec v = uf_vmul(uf_vsub(uf_vload(x + i), mean), scale);
        if (gain)
            v = bias ? uf_vfma(v, uf_vload(gain + i), uf_vload(bias + i)) : uf_vmul(v, uf_vload(gain + i));
        uf_vstore(y + i, v);
    }
}

UF_INLINE uf_vec add_exponentials(uf_vec sum, float *terms, const float *x, int ways, size_t count,
                                  float greatest) {
    uf_vec e[WAYS];
    EACH_WAY e[w] = uf_vfirst(uf_vsub(uf_vload(x + w * UF_LANES), uf_vset(greatest)), count, -INFINITY);
    exp_negative(e, ways);
    EACH_WAY {
        sum = uf_vadd(sum, e[w]);
        if (terms)
            uf_vstore(terms + w * UF_LANES, e[w]);
    }
    return sum;
}

/* The sum of exp(x - greatest); the terms go to `terms` unless that is NULL. */
UF_INLINE float exponentials(float *terms, const float *x, size_t count, float greatest) {
    uf_vec sum = uf_vset(0);
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= count; i += WAYS * UF_LANES)
        sum = add_exponentials(sum, terms ? terms + i : NULL, x + i, WAYS, UF_LANES, greatest);
    for (; i < count; i += UF_LANES)
        sum = add_exponentials(sum, terms ? terms + i : NULL, x + i, 1, count - i, greatest);
    return uf_vsum(sum);
}

UF_VECTOR float UF_KERNEL(sum_exp)(const float *x, size_t count, float greatest) {
    return exponentials(NULL, x, count, greatest);
}

UF_VECTOR void UF_KERNEL(softmax)(float *y, const float *x, size_t count, float scale, const float *bias) {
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

UF_VECTOR void UF_KERNEL(rotate)(float *y, const float *x, const float *turn, size_t half) {
    for (size_t i = 0; i < half; i += UF_LANES) {
        uf_vec a = uf_vload(x + i), b = uf_vload(x + half + i);
        uf_vec cosine = uf_vload(turn + i), sine = uf_vload(turn + half + i);
        uf_vstore_first(y + i, half - i, uf_vsub(uf_vmul(a, cosine), uf_vmul(b, sine)));
        uf_vstore_first(y + half + i, half - i, uf_vadd(uf_vmul(b, cosine), uf_vmul(a, sine)));
    }
}

UF_VECTOR float UF_KERNEL(greatest)(const float *x, size_t count) {
    uf_vec greatest = uf_vset(-INFINITY), zeros = uf_vset(0); /* 0 x is NaN unless x is finite */
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec v = uf_vfirst(uf_vload(x + i), count - i, x[0]);
        greatest = uf_vmax(v, greatest);
        zeros = uf_vadd(zeros, uf_vmul(v, uf_vset(0)));
    }
    return uf_vgreatest(greatest) + uf_vsum(zeros);
}

UF_VECTOR size_t UF_KERNEL(find_outside)(const float *x, size_t count, float low, float high) {
    for (size_t i = 0; i < count; i += UF_LANES) {
        unsigned outside = uf_vinside(uf_vload(x + i), uf_vset(low), uf_vset(high)) ^ 0xFFFF;
        if (outside)
            return UF_MIN(count, i + uf_first_lane(outside));
    }
    return count;
}

UF_INLINE void widen_row(uf_type type, float *y, const void *x, size_t count) {
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vload_stored(x, type, i));
}

UF_VECTOR void UF_KERNEL(widen)(float *y, const void *x, uf_type type, size_t count) {
    UF_FOR_TYPE(type, widen_row, y, x, count);
}

UF_INLINE void narrow_vector(uf_type type, void *y, const float *x, size_t column, size_t count) {
    const uf_vec v = uf_vload(x + column);
    if (type == UF_F32)
        uf_vstore_first((float *)y + column, count, v);
    else
        uf_vstore_narrow(uf_column_at(y, type, column), type, count,
                         type == UF_BF16 ? uf_vround_to_bf16(v) : uf_vto_ints(v));
}

UF_INLINE void narrow_row(uf_type type, void *y, const float *x, size_t count) {
    size_t i = 0;
    for (; i + UF_LANES <= count; i += UF_LANES)
        narrow_vector(type, y, x, i, UF_LANES);
    if (i < count)
        narrow_vector(type, y, x, i, count - i);
}

UF_VECTOR void UF_KERNEL(narrow)(void *y, const float *x, uf_type type, size_t count) {
    UF_FOR_TYPE(type, narrow_row, y, x, count);
}

UF_VECTOR float UF_KERNEL(int8_scale)(const float *x, size_t count) {
    uf_vec greatest[2] = {uf_vset(0), uf_vset(0)}, zeros = uf_vset(0); /* x - x is NaN unless x is finite */
    size_t i = 0;
    for (; i + 2 * UF_LANES <= count; i += 2 * UF_LANES) {
        const uf_vec a = uf_vabs(uf_vload(x + i)), b = uf_vabs(uf_vload(x + i + UF_LANES));
        greatest[0] = uf_vmax(a, greatest[0]), greatest[1] = uf_vmax(b, greatest[1]);
        zeros = uf_vadd(zeros, uf_vadd(uf_vsub(a, a), uf_vsub(b, b)));
    }
    for (; i < count; i += UF_LANES) {
        const uf_vec a = uf_vabs(uf_vload_first(x + i, count - i));
        greatest[0] = uf_vmax(a, greatest[0]);
        zeros = uf_vadd(zeros, uf_vsub(a, a));
    }
    return uf_vgreatest(uf_vmax(greatest[0], greatest[1])) / 127 + uf_vsum(zeros);
}

UF_VECTOR void UF_KERNEL(quantize)(float *y, const float *x, size_t count, float scale) {
    const uf_vec factor = uf_vset(1 / scale), rounder = uf_vset(0x1.8p23F);
    for (size_t i = 0; i < count; i += UF_LANES) {
        const uf_vec v = uf_vmin(uf_vmax(uf_vmul(uf_vload(x + i), factor), uf_vset(-127)), uf_vset(127));
        uf_vstore(y + i, uf_vsub(uf_vadd(v, rounder), rounder));
    }
}
