/* Kernels over one row: activations, norms, softmax and reductions. */
#include "kernels/vec/activations.h"
#include "kernels/vec/table.h"

UF_VECTOR void UF_KERNEL(activate)(float *y, const float *x, size_t count, uf_activation activation){
    FOR_ACTIVATION(activation, activate_all, y, x, count)}

UF_VECTOR
    void UF_KERNEL(add_scaled)(float *y, const float *x, float scale, const float *addend, size_t count) {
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

UF_INLINE void sum_vectors(float *y, const float *const *rows, size_t count, size_t first, int ways) {
    uf_vec sums[WAYS];
    EACH_WAY sums[w] = uf_vload(rows[0] + first + w * UF_LANES);
    for (size_t r = 1; r < count; r++) {
        EACH_WAY sums[w] = uf_vadd(uf_vload(rows[r] + first + w * UF_LANES), sums[w]);
    }
    EACH_WAY uf_vstore(y + first + w * UF_LANES, sums[w]);
}

UF_VECTOR void UF_KERNEL(sum_rows)(float *y, const float *const *rows, size_t count, size_t width) {
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= uf_padded(width); i += WAYS * UF_LANES)
        sum_vectors(y, rows, count, i, WAYS);
    for (; i + 2 * UF_LANES <= uf_padded(width); i += 2 * UF_LANES)
        sum_vectors(y, rows, count, i, 2);
    if (i < width)
        sum_vectors(y, rows, count, i, 1);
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
    else if (uf_is_wide(type))
        uf_vstore_first((float *)y + column, count, uf_vrounded(uf_format_of(type), v));
    else
        uf_vstore_narrow(uf_column_at(y, type, column), type, count,
                         type == UF_BF16  ? uf_vround_to_bf16(v)
                         : type == UF_F16 ? v
                                          : uf_vto_ints(v));
}

UF_INLINE void narrow_row(uf_type type, void *y, const float *x, size_t count) {
    size_t i = 0;
    for (; i + UF_LANES <= count; i += UF_LANES)
        narrow_vector(type, y, x, i, UF_LANES);
    if (i < count)
        narrow_vector(type, y, x, i, count - i);
}

UF_VECTOR void UF_KERNEL(narrow)(void *y, const float *x, uf_type type, size_t count) {
    if (type == UF_WIDE_BF16)
        narrow_row(UF_WIDE_BF16, y, x, count);
    else if (type == UF_WIDE_F16)
        narrow_row(UF_WIDE_F16, y, x, count);
    else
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
    const uf_vec factor = uf_vset(1 / scale);
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vround(uf_vclamp(uf_vmul(uf_vload(x + i), factor), -127, 127)));
}
