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
    UF_EACH_WAY sums[w] = uf_vload(rows[0] + first + w * UF_LANES);
    for (size_t r = 1; r < count; r++) {
        UF_EACH_WAY sums[w] = uf_vadd(uf_vload(rows[r] + first + w * UF_LANES), sums[w]);
    }
    UF_EACH_WAY uf_vstore(y + first + w * UF_LANES, sums[w]);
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

/* The sum of each row, or of the squares of its distances from `means`. */
UF_INLINE void sum_each_row(float *totals, const float *const *x, int ways, size_t count,
                            const uf_vec *means) {
    uf_vec sums[UF_ROWS_AT_ONCE];
    UF_EACH_WAY sums[w] = uf_vset(0);
    size_t i = 0;
    for (; i + UF_LANES <= count; i += UF_LANES) {
        UF_EACH_WAY {
            const uf_vec v = means ? uf_vsub(uf_vload(x[w] + i), means[w]) : uf_vload(x[w] + i);
            sums[w] = means ? uf_vfma(v, v, sums[w]) : uf_vadd(v, sums[w]);
        }
    }
    UF_EACH_WAY {
        if (i < count) {
            const uf_vec v =
                uf_vfirst(means ? uf_vsub(uf_vload(x[w] + i), means[w]) : uf_vload(x[w] + i), count - i, 0);
            sums[w] = means ? uf_vfma(v, v, sums[w]) : uf_vadd(v, sums[w]);
        }
        totals[w] = uf_vsum(sums[w]);
    }
}

UF_INLINE void normalize_together(float *const *to, const float *const *from, int ways, size_t count,
                                  const uf_norm *norm) {
    float *y[UF_ROWS_AT_ONCE], totals[UF_ROWS_AT_ONCE] = {0};
    const float *x[UF_ROWS_AT_ONCE], *gain = norm->gain, *bias = norm->bias;
    uf_vec means[UF_ROWS_AT_ONCE] = {0}, scales[UF_ROWS_AT_ONCE];
    UF_EACH_WAY x[w] = from[w], y[w] = to[w];
    if (norm->kind == UF_LAYER_NORM)
        sum_each_row(totals, x, ways, count, NULL);
    UF_EACH_WAY means[w] = uf_vset(totals[w] / (float)(int32_t)count);
    sum_each_row(totals, x, ways, count, means);
    /* A variance that overflows makes this 0 and the row its bias, as in the engines that people deploy. */
    UF_EACH_WAY scales[w] = uf_vset(1 / (norm->kind == UF_UNIT_LENGTH
                                             ? UF_MAX(norm->epsilon, sqrtf(totals[w]))
                                             : sqrtf(totals[w] / (float)(int32_t)count + norm->epsilon)));
    for (size_t i = 0; i < count; i += UF_LANES) {
        /* Multiplying by 1 and adding -0 change no bits. */
        const uf_vec factor = gain ? uf_vload(gain + i) : uf_vset(1),
                     shift = gain && bias ? uf_vload(bias + i) : uf_vset(-0.0F);
        UF_EACH_WAY uf_vstore(
            y[w] + i, uf_vfma(uf_vmul(uf_vsub(uf_vload(x[w] + i), means[w]), scales[w]), factor, shift));
    }
}

UF_VECTOR void UF_KERNEL(normalize)(float *y, const float *x, size_t count, const uf_norm *norm) {
    normalize_together(&y, &x, 1, count, norm);
}

UF_VECTOR void UF_KERNEL(normalize_rows)(float *const *y, const float *const *x, size_t rows, size_t count,
                                         const uf_norm *norm) {
    size_t r = 0;
    for (; r + UF_ROWS_AT_ONCE <= rows; r += UF_ROWS_AT_ONCE)
        normalize_together(y + r, x + r, UF_ROWS_AT_ONCE, count, norm);
    for (; r < rows; r++)
        UF_KERNEL(normalize)(y[r], x[r], count, norm);
}

UF_INLINE uf_vec add_exponentials(uf_vec sum, bool keeps, const float *x, int ways, size_t count,
                                  float greatest) {
    uf_vec e[WAYS];
    UF_EACH_WAY e[w] = uf_vfirst(uf_vsub(uf_vload(x + w * UF_LANES), uf_vset(greatest)), count, -INFINITY);
    exp_negative(e, ways);
    UF_EACH_WAY {
        sum = uf_vadd(sum, e[w]);
        if (keeps)
            uf_vstore((float *)x + w * UF_LANES, e[w]);
    }
    return sum;
}

/* The sum of exp(x - greatest). If it `keeps` them, the terms take the place of x. */
UF_INLINE float exponentials(const float *x, size_t count, float greatest, bool keeps) {
    uf_vec sum = uf_vset(0);
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= count; i += WAYS * UF_LANES)
        sum = add_exponentials(sum, keeps, x + i, WAYS, UF_LANES, greatest);
    for (; i < count; i += UF_LANES)
        sum = add_exponentials(sum, keeps, x + i, 1, count - i, greatest);
    return uf_vsum(sum);
}

UF_VECTOR float UF_KERNEL(sum_exp)(const float *x, size_t count, float greatest) {
    return exponentials(x, count, greatest, false);
}

/* Turns each row into the terms exp(y - greatest), and gives their sums. */
UF_INLINE void exponentiate_rows(float *totals, float *const *y, int ways, size_t count,
                                 const uf_vec *greatest) {
    if (ways == 1) {
        *totals = exponentials(*y, count, uf_vgreatest(*greatest), true);
        return;
    }
    uf_vec shifts[WAYS], sums[WAYS], e[WAYS];
    UF_EACH_WAY shifts[w] = uf_vset(uf_vgreatest(greatest[w])), sums[w] = uf_vset(0);
    for (size_t i = 0; i < count; i += UF_LANES) {
        UF_EACH_WAY e[w] = uf_vfirst(uf_vsub(uf_vload(y[w] + i), shifts[w]), count - i, -INFINITY);
        exp_negative(e, ways);
        UF_EACH_WAY sums[w] = uf_vadd(sums[w], e[w]), uf_vstore(y[w] + i, e[w]);
    }
    UF_EACH_WAY totals[w] = uf_vsum(sums[w]);
}

UF_INLINE void softmax_together(float *const *to, const float *const *from, int ways, size_t count,
                                float scale, const float *const *biases) {
    float *y[WAYS], totals[WAYS];
    const float *x[WAYS];
    uf_vec greatest[WAYS], shares[WAYS];
    UF_EACH_WAY x[w] = from[w], y[w] = to[w];
    /* The greatest passes over a NaN, which then reaches every output by the sum. */
    UF_EACH_WAY greatest[w] = uf_vset(-INFINITY);
    for (size_t i = 0; i < count; i += UF_LANES) {
        uf_vec v[WAYS];
        UF_EACH_WAY v[w] = uf_vmul(uf_vload(x[w] + i), uf_vset(scale));
        if (biases) {
            UF_EACH_WAY v[w] = uf_vadd(v[w], uf_vload(biases[w] + i));
        }
        UF_EACH_WAY uf_vstore(y[w] + i, v[w]);
        UF_EACH_WAY greatest[w] = uf_vmax(uf_vfirst(v[w], count - i, -INFINITY), greatest[w]);
    }
    exponentiate_rows(totals, y, ways, count, greatest);
    UF_EACH_WAY shares[w] = uf_vset(1 / totals[w]);
    for (size_t i = 0; i < count; i += UF_LANES) {
        UF_EACH_WAY uf_vstore(y[w] + i, uf_vmul(uf_vload(y[w] + i), shares[w]));
    }
}

UF_VECTOR void UF_KERNEL(softmax)(float *y, const float *x, size_t count, float scale, const float *bias) {
    softmax_together(&y, &x, 1, count, scale, bias ? &bias : NULL);
}

UF_VECTOR void UF_KERNEL(softmax_rows)(float *const *y, const float *const *x, size_t rows, size_t count,
                                       float scale, const float *const *biases) {
    size_t r = 0;
    for (; r + WAYS <= rows; r += WAYS)
        softmax_together(y + r, x + r, WAYS, count, scale, biases ? biases + r : NULL);
    for (; r < rows; r++)
        UF_KERNEL(softmax)(y[r], x[r], count, scale, biases ? biases[r] : NULL);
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
    const int ways = WAYS;
    uf_vec greatest[WAYS], zeros[WAYS]; /* 0 x is NaN unless x is finite */
    UF_EACH_WAY greatest[w] = zeros[w] = uf_vset(0);
    size_t i = 0;
    for (; i + WAYS * UF_LANES <= count; i += WAYS * UF_LANES) {
        UF_EACH_WAY {
            const uf_vec size = uf_vabs(uf_vload(x + i + w * UF_LANES));
            greatest[w] = uf_vmax(size, greatest[w]), zeros[w] = uf_vfma(size, uf_vset(0), zeros[w]);
        }
    }
    for (; i < count; i += UF_LANES) {
        const uf_vec size = uf_vabs(uf_vload_first(x + i, count - i));
        greatest[0] = uf_vmax(size, greatest[0]), zeros[0] = uf_vfma(size, uf_vset(0), zeros[0]);
    }
    UF_UNROLL
    for (int w = 1; w < ways; w++)
        greatest[0] = uf_vmax(greatest[w], greatest[0]), zeros[0] = uf_vadd(zeros[w], zeros[0]);
    return uf_vinside(zeros[0], uf_vset(0), uf_vset(0)) == 0xFFFF ? uf_vgreatest(greatest[0]) / 127 : NAN;
}

UF_VECTOR void UF_KERNEL(quantize)(float *y, const float *x, size_t count, float scale) {
    const uf_vec factor = uf_vset(1 / scale);
    for (size_t i = 0; i < count; i += UF_LANES)
        uf_vstore(y + i, uf_vround(uf_vclamp(uf_vmul(uf_vload(x + i), factor), -127, 127)));
}
