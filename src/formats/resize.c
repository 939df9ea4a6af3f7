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

/* In either filter. */
static size_t most_taps(int in, int out) {
    return 4 * (size_t)UF_CEIL_DIV(in, out) + 1;
}

/* A plan is the taps of each output, then their weights. */
static size_t plan_size(int in, int out) {
    return (size_t)out * (sizeof(taps) + most_taps(in, out) * sizeof(int32_t));
}

static void plan_axis(int in, int out, uf_filter filter, taps *plan) {
    double scale = (double)in / out, stretch = UF_MAX(scale, 1.0);
    double radius = filter == UF_BILINEAR ? stretch : 2 * stretch;
    size_t most = most_taps(in, out);
    for (int o = 0; o < out; o++) {
        int32_t *weights = (int32_t *)(plan + out) + o * most;
        double centre = (o + 0.5) * scale;
        int first = UF_MAX((int)(centre - radius + 0.5), 0);
        plan[o] = (taps){first, UF_MIN((int)(centre + radius + 0.5), in) - first, weights};
        weigh(filter, centre, 1 / stretch, plan[o], weights);
    }
}

static uint8_t to_level(int32_t sum) {
    return (uint8_t)UF_MIN(UF_MAX(sum, 0) >> PRECISION, 255);
}

static void resample_row(const uint8_t *row, const taps *plan, int width, uint8_t *out) {
    for (int x = 0; x < width; x++) {
        const uint8_t *pixel = row + (size_t)plan[x].first * 3;
        int32_t red = HALF, green = HALF, blue = HALF;
        for (int i = 0; i < plan[x].count; i++, pixel += 3) {
            red += pixel[0] * plan[x].weights[i];
            green += pixel[1] * plan[x].weights[i];
            blue += pixel[2] * plan[x].weights[i];
        }
        *out++ = to_level(red);
        *out++ = to_level(green);
        *out++ = to_level(blue);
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

/* `to` differs from the source along one axis at most. */
static void resample(const uint8_t *pixels, int width, int height, uf_filter filter, const uf_image *to,
                     taps *plan) {
    size_t pitch = (size_t)width * 3, new_pitch = (size_t)to->width * 3;
    bool across = width != to->width;
    if (!across && height == to->height) {
        memcpy(to->pixels, pixels, pitch * height);
        return;
    }
    plan_axis(across ? width : height, across ? to->width : to->height, filter, plan);
    for (int y = 0; y < to->height; y++)
        if (across)
            resample_row(pixels + y * pitch, plan, to->width, to->pixels + y * new_pitch);
        else
            blend_rows(pixels, pitch, plan[y], to->pixels + y * new_pitch);
}

/* The order of the passes changes the rounding, so it is that of Pillow 13. */
static bool rows_first(int width, int height, const uf_image *to) {
    return height > to->height && height - to->height > 2 * (width - to->width);
}

static size_t larger_plan(int width, int height, const uf_image *to) {
    return UF_MAX(plan_size(width, to->width), plan_size(height, to->height));
}

size_t uf_image_resize_memory(int width, int height, const uf_image *to) {
    return larger_plan(width, height, to) +
           3 * UF_MAX((size_t)width * to->height, (size_t)to->width * height);
}

bool uf_image_resize(const uint8_t *pixels, int width, int height, uf_filter filter, const uf_image *to,
                     uf_bytes *memory, unflip_error *err) {
    if (filter != UF_BILINEAR && filter != UF_BICUBIC)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "resample %d is not supported", (int)filter);
    if (!uf_image_check_size(width, height, err) || !uf_image_check_size(to->width, to->height, err))
        return false;
    bool vertical = rows_first(width, height, to);
    uf_image half = {NULL, vertical ? width : to->width, vertical ? to->height : height};
    size_t plan = larger_plan(width, height, to);
    if (!uf_image_check_size(half.width, half.height, err) ||
        !UF_RESERVE(memory, plan + 3 * (size_t)half.width * half.height, err))
        return false;
    half.pixels = (uint8_t *)memory->items + plan;
    resample(pixels, width, height, filter, &half, (taps *)memory->items);
    resample(half.pixels, half.width, half.height, filter, to, (taps *)memory->items);
    return true;
}
