/* Resize, and the Upsample of old opsets, one axis at a time. */
#include "models/onnx/operator.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, HALF_PIXEL_FOR_NEAREST, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct {
    int filter, coordinates, rounding;
    bool antialias, excludes_outside;
    double cubic_coefficient, outside_value;
} resize_options;

typedef struct {
    int axis;
    int64_t from, to; /* sizes */
    double scale;
    double start, end; /* of the crop, as fractions */
} resized_axis;

static resize_options read_options(uf_call *c) {
    static const char *const coordinates[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    resize_options o = {
        .filter = uf_choice_attribute(c, "mode", (const char *[]){"nearest", "linear", "cubic", NULL}),
        .coordinates = uf_choice_attribute(c, "coordinate_transformation_mode", coordinates),
        .rounding = uf_choice_attribute(
            c, "nearest_mode",
            (const char *[]){"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL}),
        .antialias = uf_int_attribute(c, "antialias", 0),
        .excludes_outside = uf_int_attribute(c, "exclude_outside", 0),
        .cubic_coefficient = uf_float_attribute(c, "cubic_coeff_a", -0.75),
        .outside_value = uf_float_attribute(c, "extrapolation_value", 0)};
    if (c->opset < 11)
        o.coordinates = ASYMMETRIC, o.rounding = FLOOR;
    return o;
}

/* Rounded to f32, so that a place which should be whole is. */
static double source_of(const resize_options *o, const resized_axis *a, int64_t index) {
    const double i = (double)index, from = (double)a->from, to = (double)a->to,
                 centred = (i + 0.5) / a->scale - 0.5;
    switch (o->coordinates) {
    case SYMMETRIC: return (float)(from / 2 * (1 - to / (a->scale * from)) + centred);
    case PYTORCH_HALF_PIXEL: return a->to > 1 ? (float)centred : 0;
    case ALIGN_CORNERS: return a->to > 1 ? (float)(i * (from - 1) / (to - 1)) : 0;
    case ASYMMETRIC: return (float)(i / a->scale);
    case HALF_PIXEL_FOR_NEAREST: return (float)(centred + 0.5);
    case CROP:
        return (float)((a->start + (a->end - a->start) * (a->to > 1 ? i / (to - 1) : 0.5)) * (from - 1));
    default: return (float)centred;
    }
}

static int64_t inside(const resized_axis *a, double place) {
    return place > 0 ? (int64_t)UF_MIN(place, (double)a->from - 1) : 0;
}

static uf_expr *take_nearest(uf_expr *x, const resize_options *o, const resized_axis *a) {
    int64_t *indices = uf_import_alloc(x->importer, a->to, sizeof *indices);
    for (int64_t i = 0; i < a->to; i++) {
        const double place = source_of(o, a, i), rounded[] = {[PREFER_FLOOR] = ceil(place - 0.5),
                                                              [PREFER_CEIL] = floor(place + 0.5),
                                                              [FLOOR] = floor(place),
                                                              [CEIL] = ceil(place)};
        indices[i] = inside(a, rounded[o->rounding]);
    }
    return uf_gather(x, a->axis, indices, a->to);
}

/* The cubic is Keys's (1981). */
static double filter_at(const resize_options *o, double d) {
    const double k = o->cubic_coefficient;
    if (o->filter == LINEAR)
        return d < 1 ? 1 - d : 0;
    return d <= 1 ? ((k + 2) * d - (k + 3)) * d * d + 1 : d < 2 ? ((d - 5) * d + 8) * d * k - 4 * k : 0;
}

static uf_expr *interpolate(uf_expr *x, const resize_options *o, const resized_axis *a) {
    const double narrowing = o->antialias ? UF_MIN(a->scale, 1) : 1;
    const int64_t reach = (int64_t)ceil((o->filter == LINEAR ? 1 : 2) / narrowing), taps = 2 * reach;
    int64_t *indices = uf_import_alloc(x->importer, a->to * taps, sizeof *indices);
    double *weights = uf_import_alloc(x->importer, a->to * taps, sizeof *weights);
    for (int64_t i = 0; i < a->to; i++) {
        const double place = source_of(o, a, i);
        double total = 0;
        for (int64_t k = 0; k < taps; k++) {
            const double tap = floor(place) + (double)(k + 1 - reach);
            indices[i * taps + k] = inside(a, tap);
            if (!o->excludes_outside || (tap >= 0 && tap < (double)a->from))
                total += weights[i * taps + k] = filter_at(o, fabs(tap - place) * narrowing);
        }
        for (int64_t k = 0; k < taps; k++)
            weights[i * taps + k] /= total;
    }
    return uf_resample(x, a->axis, a->to, taps, indices, weights);
}

static uf_expr *fill_outside(uf_expr *x, const resize_options *o, const resized_axis *a) {
    uf_expr *outside = uf_constant(x->importer, UF_ONNX_BOOL, (uf_dims){1, {a->to}});
    for (int64_t i = 0; i < a->to; i++)
        outside->values[i] = source_of(o, a, i) < 0 || source_of(o, a, i) > (double)a->from - 1;
    return uf_ternary(UF_FN_WHERE, uf_along_axis(outside, x, a->axis), uf_number_like(x, o->outside_value),
                      x);
}

/* The scales of the listed axes, from the node's sizes. */
static void scale_to_sizes(uf_call *c, int policy, resized_axis *axes, int count) {
    const uf_dims sizes = uf_list(c, NULL, 3);
    uf_expect(c->importer, sizes.count == count, "it needs a scale or a size for each axis");
    double shared = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < count; i++) {
        uf_expect(c->importer, sizes.at[i] > 0 && sizes.at[i] <= INT32_MAX, "a size is out of range");
        axes[i].to = sizes.at[i], axes[i].scale = (double)sizes.at[i] / (double)axes[i].from;
        shared = policy == NOT_LARGER ? UF_MIN(shared, axes[i].scale) : UF_MAX(shared, axes[i].scale);
    }
    for (int i = 0; policy != STRETCH && i < count; i++)
        axes[i].scale = shared, axes[i].to = (int64_t)floor(shared * (double)axes[i].from + 0.5);
}

static void apply_scale(uf_call *c, const resize_options *o, resized_axis *a, double scale) {
    const double size = (float)(scale * (double)a->from);
    uf_expect(c->importer, size >= 1 && size <= INT32_MAX, "a scale is out of range");
    a->scale = scale, a->to = (int64_t)size;
    /* ONNX's own reference and ONNX Runtime give different results here. */
    if (o->coordinates == CROP || (o->coordinates == ALIGN_CORNERS && size != floor(size)))
        uf_reject(c->importer, UNFLIP_ERROR_UNSUPPORTED,
                  "scales are ambiguous with a crop, or with aligned corners and a size that is not whole; "
                  "export with sizes");
}

static uf_expr *resize(uf_call *c) {
    uf_expr *x = c->in[0], *scales = c->in[c->opset < 11 ? 1 : 2], *crop = c->in[1];
    const resize_options o = read_options(c);
    const UfProto__Attribute *listed_scales = uf_attribute(c, "scales");
    const int policy = uf_choice_attribute(c, "keep_aspect_ratio_policy",
                                           (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
    const uf_dims listed = uf_list(c, "axes", UF_NONE);
    const int count = listed.count == UF_NONE ? x->dims.count : listed.count;
    const bool by_scales =
        listed_scales ? listed_scales->n_floats == (size_t)count : scales && scales->count == count;
    uf_expect(c->importer, x->count && (o.coordinates != CROP || (crop && crop->count == 2 * count)),
              "its input or its crop is empty");
    uf_expect(c->importer,
              listed.count == UF_NONE || __builtin_popcount(uf_axis_set(c, &listed, x->dims.count)) == count,
              "an axis is listed twice");
    resized_axis axes[UF_MAX_AXES];
    for (int i = 0; i < count; i++) {
        const int axis = listed.count == UF_NONE ? i : uf_axis(c, listed.at[i], x->dims.count);
        axes[i] = (resized_axis){.axis = axis, .from = x->dims.at[axis], .end = 1};
        if (o.coordinates == CROP)
            axes[i].start = uf_values(crop)[i], axes[i].end = uf_values(crop)[count + i];
        if (by_scales)
            apply_scale(c, &o, &axes[i], listed_scales ? listed_scales->floats[i] : uf_values(scales)[i]);
    }
    if (!by_scales)
        scale_to_sizes(c, policy, axes, count);
    for (const resized_axis *a = axes; a < axes + count; a++) {
        if (a->scale == 1 && a->start == 0 && a->end == 1)
            continue;
        x = o.filter == NEAREST ? take_nearest(x, &o, a) : interpolate(x, &o, a);
        x = o.coordinates == CROP ? fill_outside(x, &o, a) : x;
    }
    if (o.filter != NEAREST && !uf_is_float(x))
        uf_reject(c->importer, UNFLIP_ERROR_UNSUPPORTED, "interpolating whole numbers is not implemented");
    return x;
}

const uf_operator uf_resize_operators[] = {{"Resize", resize, 1}, {"Upsample", resize, 1}, {0}};
