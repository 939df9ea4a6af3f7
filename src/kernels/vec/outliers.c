/* Quantizes rows in which a few values are far greater than the rest. Under one scale for those, the rest
 * would round to nothing. So the scale suits the rest, and the few get a second byte. */
#include <float.h>

#include "kernels/vec/table.h"

enum {
    /* The scale suits the seventh greatest of the 16 lanes' greatest values, which leaves about eight
     * outliers and takes no sorting. */
    FIRST_RANK = 7,
    GREATEST_WHOLE = 127 * UF_OUTLIER_UNIT /* so that the high byte has room for rounding */
};

UF_INLINE uf_vec whole_numbers(const float *x, float factor) {
    return uf_vround(uf_vclamp(uf_vmul(uf_vload(x), uf_vset(factor)), -GREATEST_WHOLE, GREATEST_WHOLE));
}

/* What leaves a low byte from -128 to 127. */
UF_INLINE uf_vec high_bytes(uf_vec whole) {
    return uf_vround(uf_vmul(uf_vadd(whole, uf_vset(0.5F)), uf_vset(1.0F / UF_OUTLIER_UNIT)));
}

/* The greatest lane that at least `rank` lanes reach. */
static float ranked_lane(const float *lanes, int rank) {
    uf_vec reached = uf_vset(0);
    const uf_vec own = uf_vload(lanes);
    for (int i = 0; i < UF_LANES; i++)
        reached = uf_vadd(reached, uf_vpick_less(uf_vset(lanes[i]), own, uf_vset(0), uf_vset(1)));
    return uf_vgreatest(uf_vpick_less(reached, uf_vset((float)rank), uf_vset(0), own));
}

/* False if the list has no room for them all. Which vectors hold an outlier cannot be predicted, so they are
 * found without a branch. */
static bool list_high_bytes(float *list, const float *x, size_t count, float factor) {
    enum { VECTORS = 128 };
    const float *const end = list + 2 * UF_MAX_OUTLIERS;
    const uf_vec limit = uf_vset(127 / factor), negated = uf_vset(-(127 / factor));
    memset(list, 0, (size_t)(end - list) * sizeof *list);
    for (size_t i = 0; i < count;) {
        uint32_t firsts[VECTORS], lanes[VECTORS];
        size_t found = 0;
        for (const size_t stop = UF_MIN(count, i + VECTORS * UF_LANES); i < stop; i += UF_LANES) {
            firsts[found] = (uint32_t)i;
            lanes[found] = uf_vinside(uf_vload_first(x + i, count - i), negated, limit) ^ 0xFFFF;
            found += lanes[found] != 0;
        }
        for (size_t n = 0; n < found; n++) {
            float high[UF_LANES];
            uf_vstore(high, high_bytes(whole_numbers(x + firsts[n], factor)));
            for (unsigned left = lanes[n]; left; left &= left - 1) {
                const unsigned lane = uf_first_lane(left);
                if (high[lane] == 0)
                    continue;
                if (list == end)
                    return false;
                *list++ = (float)(int32_t)(firsts[n] + lane);
                *list++ = high[lane];
            }
        }
    }
    return true;
}

void UF_KERNEL(list_outliers)(float *y, const float *x, size_t count) {
    uf_vec greatest = uf_vset(0), zeros = uf_vset(0); /* x - x is NaN unless x is finite */
    for (size_t i = 0; i < count; i += UF_LANES) {
        const uf_vec size = uf_vabs(uf_vload_first(x + i, count - i));
        greatest = uf_vmax(size, greatest);
        zeros = uf_vadd(zeros, uf_vsub(size, size));
    }
    float lanes[UF_LANES];
    uf_vstore(lanes, greatest);
    const bool finite = uf_vsum(zeros) == 0;
    const float least_scale = uf_vgreatest(greatest) / GREATEST_WHOLE;
    memset(y, 0, UF_SCALE_WITH_OUTLIERS * sizeof *y);
    if (!finite || least_scale < FLT_MIN) { /* so small a row counts as zeros */
        *y = finite ? 0 : NAN;
        return;
    }
    for (int rank = FIRST_RANK; rank; rank /= 2) { /* the first rank has no outliers */
        const float scale = ranked_lane(lanes, rank) / 127;
        *y = UF_MAX(scale, least_scale);
        if (list_high_bytes(y + 1, x, count, 1 / *y))
            return;
    }
}

void UF_KERNEL(low_bytes)(float *y, const float *x, size_t count, float scale) {
    const float factor = 1 / scale;
    for (size_t i = 0; i < count; i += UF_LANES) {
        const uf_vec whole = whole_numbers(x + i, factor);
        uf_vstore(y + i, uf_vfma(high_bytes(whole), uf_vset(-UF_OUTLIER_UNIT), whole));
    }
}
