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
