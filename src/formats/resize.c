/* Pillow's resampling: one pass an axis, in fixed point, rounded to 8 bits after each. */
#include <math.h>
#include <string.h>

#include "formats/image_codec.h"

enum { PRECISION = 22, HALF = 1 << (PRECISION - 1), BLOCK = 32 };

typedef struct {
    int first, count;
    const int32_t *weights;
} taps;

static double kernel(uf_filter filter, double x) {
    const double a = -0.5;
    x = fabs(x);
    if (filter == UF_BILINEAR)
        return x < 1 ? 1 - x : 0;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static void weigh(uf_filter filter, double centre, double step, taps t, int32_t *weights) {
    double sum = 0;
    for (int i = 0; i < t.count; i++)
        sum += kernel(filter, (i + t.first - centre + 0.5) * step);
    for (int i = 0; i < t.count; i++) {
        double weight = kernel(filter, (i + t.first - centre + 0.5) * step) / sum;
        weights[i] = (int32_t)(weight * (1 << PRECISION) + (weight < 0 ? -0.5 : 0.5));
    }
}

/* One axis: `in` pixels become `out`, of which `count` from `first` on are computed. */
typedef struct {
    int in, count;
    int64_t out, first;
} axis;

/* In either filter. */
static size_t most_taps(axis a) {
    return 4 * (size_t)UF_CEIL_DIV(a.in, a.out) + 1;
}

/* A plan is the taps of each computed pixel, then their weights. This bound holds because count <= out. */
static size_t plan_size(int in, int count) {
    return (size_t)count * sizeof(taps) + (4 * (size_t)in + 5 * (size_t)count) * sizeof(int32_t);
}

static void plan_axis(axis a, uf_filter filter, taps *plan) {
    double scale = (double)a.in / (double)a.out, stretch = UF_MAX(scale, 1.0);
    double radius = filter == UF_BILINEAR ? stretch : 2 * stretch;
    size_t most = most_taps(a);
    for (int o = 0; o < a.count; o++) {
        int32_t *weights = (int32_t *)(plan + a.count) + o * most;
        double centre = ((double)(a.first + o) + 0.5) * scale;
        int first = UF_MAX((int)(centre - radius + 0.5), 0);
        plan[o] = (taps){first, UF_MIN((int)(centre + radius + 0.5), a.in) - first, weights};
        weigh(filter, centre, 1 / stretch, plan[o], weights);
    }
}

static uint8_t to_level(int32_t sum) {
    return (uint8_t)UF_MIN(UF_MAX(sum, 0) >> PRECISION, 255);
}

/* The second row lies `pitch` bytes after the first, and shares its loops and its weights. */
static void resample_two_rows(const uint8_t *row, size_t pitch, const taps *plan, int width, uint8_t *out,
                              size_t out_pitch) {
    for (const taps *t = plan; t < plan + width; t++, out += 3) {
        const uint8_t *pixel = row + (size_t)t->first * 3;
        int32_t sums[6] = {HALF, HALF, HALF, HALF, HALF, HALF};
        for (int i = 0; i < t->count; i++, pixel += 3) {
#pragma GCC unroll 6
            for (size_t c = 0; c < 6; c++)
                sums[c] += pixel[c / 3 * pitch + c % 3] * t->weights[i];
        }
#pragma GCC unroll 6
        for (size_t c = 0; c < 6; c++)
            out[c / 3 * out_pitch + c % 3] = to_level(sums[c]);
    }
}

static inline void blend(const uint8_t *top, size_t pitch, taps t, size_t count, uint8_t *out) {
    int32_t sums[BLOCK] = {0};
    for (int i = 0; i < t.count; i++)
        for (size_t x = 0; x < count; x++)
            sums[x] += top[i * pitch + x] * t.weights[i];
    for (size_t x = 0; x < count; x++)
        out[x] = to_level(sums[x] + HALF);
}

/* Whole blocks have a fixed count, which lets the compiler use vectors. */
static void blend_rows(const uint8_t *pixels, size_t pitch, taps t, uint8_t *out) {
    const uint8_t *top = pixels + t.first * pitch;
    size_t x = 0;
    for (; x + BLOCK <= pitch; x += BLOCK)
        blend(top + x, pitch, t, BLOCK, out + x);
    blend(top + x, pitch, t, pitch - x, out + x);
}

/* Each pass writes rows that lie `out_pitch` bytes apart. */
static void resample_across(const uint8_t *pixels, int height, axis x, uf_filter filter, taps *plan,
                            uint8_t *out, size_t out_pitch) {
    plan_axis(x, filter, plan);
    const size_t pitch = (size_t)x.in * 3;
    for (size_t row = 0; x.in == x.out && row < (size_t)height; row++)
        memcpy(out + row * out_pitch, pixels + row * pitch + x.first * 3, (size_t)x.count * 3);
    for (size_t row = 0; x.in != x.out && row < (size_t)height; row += 2) {
        const size_t second = row + 1 < (size_t)height; /* a last odd row is taken twice */
        resample_two_rows(pixels + row * pitch, second * pitch, plan, x.count, out + row * out_pitch,
                          second * out_pitch);
    }
}

static void resample_down(const uint8_t *pixels, int width, axis y, uf_filter filter, taps *plan,
                          uint8_t *out, size_t out_pitch) {
    const size_t pitch = (size_t)width * 3;
    plan_axis(y, filter, plan);
    for (size_t row = 0; row < (size_t)y.count; row++)
        if (y.in == y.out)
            memcpy(out + row * out_pitch, pixels + (y.first + row) * pitch, pitch);
        else
            blend_rows(pixels, pitch, plan[row], out + row * out_pitch);
}

/* The order of the passes changes the rounding, so it is that of Pillow 13. */
static bool goes_down_first(axis x, axis y) {
    return y.in > y.out && y.in - y.out > 2 * (x.in - x.out);
}

static size_t larger_plan(int width, int height, const uf_image *to) {
    return UF_MAX(plan_size(width, to->width), plan_size(height, to->height));
}

size_t uf_image_resize_memory(int width, int height, const uf_image *to) {
    return larger_plan(width, height, to) +
           3 * UF_MAX((size_t)width * to->height, (size_t)to->width * height);
}

static axis kept_part(int in, int64_t out, int64_t start, int kept) {
    const int64_t first = UF_MAX(start, 0);
    return (axis){.in = in, .out = out, .first = first, .count = (int)(UF_MIN(start + kept, out) - first)};
}

bool uf_image_resize_and_crop(const uint8_t *pixels, int width, int height, uf_filter filter, uf_crop crop,
                              const uf_image *to, uf_bytes *memory, unflip_error *err) {
    if (filter != UF_BILINEAR && filter != UF_BICUBIC)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "resample %d is not supported", (int)filter);
    if (!uf_image_check_size(width, height, err) || !uf_image_check_size(to->width, to->height, err))
        return false;
    const axis x = kept_part(width, crop.width, crop.left, to->width),
               y = kept_part(height, crop.height, crop.top, to->height);
    const bool down_first = goes_down_first(x, y);
    const int half_width = down_first ? width : x.count, half_height = down_first ? y.count : height;
    const size_t plan_bytes = larger_plan(width, height, to), half_pitch = 3 * (size_t)half_width,
                 pitch = 3 * (size_t)to->width;
    if (!uf_image_check_size(half_width, half_height, err) ||
        !UF_RESERVE(memory, plan_bytes + half_pitch * half_height, err))
        return false;
    taps *plan = (taps *)memory->items;
    uint8_t *half = (uint8_t *)memory->items + plan_bytes;
    uint8_t *out = to->pixels + (y.first - crop.top) * pitch + (x.first - crop.left) * 3;
    if (x.count < to->width || y.count < to->height)
        memset(to->pixels, 0, pitch * to->height);
    if (down_first) {
        resample_down(pixels, width, y, filter, plan, half, half_pitch);
        resample_across(half, y.count, x, filter, plan, out, pitch);
    } else {
        resample_across(pixels, height, x, filter, plan, half, half_pitch);
        resample_down(half, x.count, y, filter, plan, out, pitch);
    }
    return true;
}

bool uf_image_resize(const uint8_t *pixels, int width, int height, uf_filter filter, const uf_image *to,
                     uf_bytes *memory, unflip_error *err) {
    const uf_crop whole = {.width = to->width, .height = to->height};
    return uf_image_resize_and_crop(pixels, width, height, filter, whole, to, memory, err);
}
