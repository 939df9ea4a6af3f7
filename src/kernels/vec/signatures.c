/* Signatures of rows at rest. */
#include "kernels/vec/signature.h"

/* Here a wide type stands for floats that are yet to be rounded to it. */
UF_INLINE uf_vec load_signed(uf_type type, const void *row, size_t column) {
    return uf_is_wide(type) ? uf_vrounded(uf_format_of(type), uf_vload((const float *)row + column))
                            : uf_vload_stored(row, type, column);
}

/* One block of several rows. A narrow row is signed as the floats that it stands for. */
UF_INLINE void sign_block(uf_type type, const void *const *rows, int ways, size_t first, size_t count,
                          uint32_t *signatures, size_t stride) {
    uf_ivec sums[UF_ROWS_AT_ONCE];
    UF_EACH_WAY sums[w] = uf_izero();
    for (; count >= PERIOD; count -= PERIOD, first += PERIOD) {
        UF_EACH_WAY {
            uf_ivec own = uf_izero();
            UF_UNROLL
            for (size_t i = 0; i < PERIOD; i += UF_LANES)
                own = uf_iweigh(own, load_signed(type, rows[w], first + i), FACTORS + 2 * i);
            sums[w] = uf_iadd(uf_iadd(sums[w], sums[w]), uf_iadd(sums[w], own));
        }
    }
    if (count) {
        UF_EACH_WAY sums[w] = uf_iadd(uf_iadd(sums[w], sums[w]), sums[w]);
    }
    for (size_t i = 0; i < count; i += UF_LANES) {
        const size_t left = UF_MIN(count - i, (size_t)UF_LANES);
        UF_EACH_WAY sums[w] =
            uf_iweigh(sums[w], uf_vmask_first(load_signed(type, rows[w], first + i), left), FACTORS + 2 * i);
    }
    uf_isums(sums, ways, signatures, stride);
}

/* The last rows may overlap those before them, which are then signed twice. */
UF_INLINE void sign_rows(uf_type type, const void *const *rows, size_t count, size_t width, size_t block,
                         uint32_t *signatures) {
    const size_t blocks = UF_CEIL_DIV((uint32_t)width, (uint32_t)block);
    for (size_t r = 0; r < count;) {
        const bool several = count >= UF_ROWS_AT_ONCE && 2 * (count - r) > UF_ROWS_AT_ONCE;
        r = several ? UF_MIN(r, count - UF_ROWS_AT_ONCE) : r;
        for (size_t b = 0, first = 0; b < blocks; b++, first += block) {
            const size_t own = UF_MIN(block, width - first);
            if (several)
                sign_block(type, rows + r, UF_ROWS_AT_ONCE, first, own, signatures + r * blocks + b, blocks);
            else
                sign_block(type, rows + r, 1, first, own, signatures + r * blocks + b, blocks);
        }
        r += several ? UF_ROWS_AT_ONCE : 1;
    }
}

UF_VECTOR void UF_KERNEL(sign)(const void *const *rows, uf_type type, size_t count, size_t width,
                               size_t block, uint32_t *signatures) {
    UF_FOR_TYPE(type, sign_rows, rows, count, width, block, signatures);
}

UF_VECTOR void UF_KERNEL(sign_for)(const void *const *rows, uf_type type, size_t count, size_t width,
                                   size_t block, uint32_t *signatures) {
    if (uf_format_of(type) == UF_BF16)
        sign_rows(UF_WIDE_BF16, rows, count, width, block, signatures);
    else if (uf_format_of(type) == UF_F16)
        sign_rows(UF_WIDE_F16, rows, count, width, block, signatures);
    else
        UF_KERNEL(sign)(rows, UF_F32, count, width, block, signatures);
}

#ifndef UF_ISA_cuda
/* `format` is what the floats are rounded to, as load_signed takes it. */
UF_INLINE size_t compare_rows(uf_type type, uf_type format, const void *const *stored, float *const *floats,
                              size_t count, size_t width) {
    const size_t whole = width / UF_LANES * UF_LANES;
    for (size_t r = 0; r < count; r++) {
        const void *a = stored[r], *b = floats[r];
        uf_ivec differences = uf_izero();
#pragma GCC unroll 4
        for (size_t i = 0; i < whole; i += UF_LANES)
            differences = uf_idiffer(differences, uf_vload_stored(a, type, i), load_signed(format, b, i));
        if (whole < width)
            differences =
                uf_idiffer(differences, uf_vmask_first(uf_vload_stored(a, type, whole), width - whole),
                           uf_vmask_first(load_signed(format, b, whole), width - whole));
        if (uf_iany(differences))
            return r;
    }
    return count;
}

size_t UF_KERNEL(find_different)(const void *const *stored, uf_type type, float *const *floats, size_t count,
                                 size_t width) {
    switch (type) {
    case UF_F32: return compare_rows(UF_F32, UF_F32, stored, floats, count, width);
    case UF_BF16: return compare_rows(UF_BF16, UF_WIDE_BF16, stored, floats, count, width);
    case UF_F16: return compare_rows(UF_F16, UF_WIDE_F16, stored, floats, count, width);
    case UF_WIDE_BF16: return compare_rows(UF_F32, UF_WIDE_BF16, stored, floats, count, width);
    case UF_WIDE_F16: return compare_rows(UF_F32, UF_WIDE_F16, stored, floats, count, width);
    default: return compare_rows(UF_INT8, UF_F32, stored, floats, count, width);
    }
}
#endif

UF_INLINE uint32_t total_of_rows(uf_type type, const void *const *rows, size_t count, size_t first,
                                 size_t width) {
    uf_vec sum = uf_vset(0);
    for (size_t r = 0; r < count; r++) {
        size_t i = 0;
        for (; i + UF_LANES <= width; i += UF_LANES)
            sum = uf_vadd_ints(sum, uf_vload_stored(rows[r], type, first + i));
        if (i < width)
            sum = uf_vadd_ints(sum, uf_vfirst(uf_vload_stored(rows[r], type, first + i), width - i, 0));
    }
    return uf_isum(uf_ifold(sum));
}

UF_VECTOR uint32_t UF_KERNEL(total)(const void *const *rows, uf_type type, size_t count, size_t first,
                                    size_t width) {
    return UF_FOR_TYPE(type, total_of_rows, rows, count, first, width);
}
