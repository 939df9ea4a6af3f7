/* Convolutions and pools. One map of one or two dimensions goes to the sliding ops. Anything else is
 * unfolded, so that each window's elements lie along an axis, and is then multiplied or reduced. */
#include "models/onnx/operator.h"
#include "ops/sliding.h"

enum { MOST_AXES = 3, MOST_SETTING = 1 << 16 };

typedef struct {
    int64_t size, stride, dilation, before, after, extra;
    int64_t positions; /* of the result */
} window_axis;

typedef struct {
    int count;
    window_axis axes[MOST_AXES];
    int64_t volume;
    bool transposed, round_up;
} window;

static int64_t setting(uf_call *c, const char *name, int count, int i, int64_t fallback, int64_t least) {
    const uf_dims list = uf_list(c, name, UF_NONE);
    const int64_t value = list.count > 0 ? list.at[i] : fallback;
    uf_expect(c->importer, (list.count <= 0 || list.count == count) && value >= least && value < MOST_SETTING,
              "its %s do not suit its input", name);
    return value;
}

enum { EXPLICIT, SAME_UPPER, SAME_LOWER, VALID };

static void share_padding(window_axis *a, int64_t total, bool more_after) {
    const int64_t half = total >= 0 ? total / 2 : (total - 1) / 2;
    a->before = more_after ? half : total - half;
    a->after = total - a->before;
}

static void fit_transposed(uf_call *c, window_axis *a, int64_t side, int padding, const int64_t *wanted) {
    const int64_t full = (side - 1) * a->stride + (a->size - 1) * a->dilation + 1 + a->extra;
    if (wanted || padding == SAME_UPPER || padding == SAME_LOWER)
        share_padding(a, full - (wanted ? *wanted : side * a->stride), padding == SAME_UPPER);
    if (a->before < 0) /* a larger output grows at its end */
        a->after += a->before, a->before = 0;
    a->positions = full - a->before - a->after;
    uf_expect(c->importer, a->positions > 0, "its padding leaves no result");
}

static void fit(uf_call *c, window_axis *a, int64_t side, int padding, bool round_up) {
    const int64_t span = (a->size - 1) * a->dilation + 1;
    if (padding == SAME_UPPER || padding == SAME_LOWER)
        share_padding(a, UF_MAX(0, (UF_CEIL_DIV(side, a->stride) - 1) * a->stride + span - side),
                      padding == SAME_UPPER);
    const int64_t room = side + a->before + a->after - span + (round_up ? a->stride - 1 : 0);
    uf_expect(c->importer, room >= 0, "its window is larger than its input");
    a->positions = room / a->stride + 1;
    a->positions -= round_up && (a->positions - 1) * a->stride >= side + a->before;
}

static window read_window(uf_call *c, const uf_expr *weights, bool transposed) {
    const uf_expr *x = c->in[0];
    window w = {.count = x->dims.count - 2,
                .volume = 1,
                .transposed = transposed,
                .round_up = uf_int_attribute(c, "ceil_mode", 0)};
    uf_expect(c->importer,
              w.count >= 1 && w.count <= MOST_AXES && x->count &&
                  (!weights || weights->dims.count == x->dims.count),
              "its input is not a batch of maps of 1 to %d dimensions that its weights suit", MOST_AXES);
    const int padding = uf_choice_attribute(
        c, "auto_pad", (const char *[]){"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL});
    const uf_dims wanted = uf_list(c, "output_shape", UF_NONE);
    for (int i = 0; i < w.count; i++) {
        window_axis *a = &w.axes[i];
        *a = (window_axis){
            .size = setting(c, "kernel_shape", w.count, i, weights ? weights->dims.at[2 + i] : 0, 1),
            .stride = setting(c, "strides", w.count, i, 1, 1),
            .dilation = setting(c, "dilations", w.count, i, 1, 1),
            .before = setting(c, "pads", 2 * w.count, i, 0, 0),
            .after = setting(c, "pads", 2 * w.count, w.count + i, 0, 0),
            .extra = setting(c, "output_padding", w.count, i, 0, 0)};
        uf_expect(c->importer, !weights || a->size == weights->dims.at[2 + i],
                  "kernel_shape is not that of its weights");
        w.volume *= a->size;
        if (transposed)
            fit_transposed(c, a, x->dims.at[2 + i], padding,
                           wanted.count >= w.count ? &wanted.at[wanted.count - w.count + i] : NULL);
        else
            fit(c, a, x->dims.at[2 + i], padding, w.round_up);
    }
    return w;
}

static uf_dims result_dims(const uf_expr *x, const window *w, int64_t channels) {
    uf_dims dims = {2 + w->count, {x->dims.at[0], channels}};
    for (int i = 0; i < w->count; i++)
        dims.at[2 + i] = w->axes[i].positions;
    return dims;
}

static bool can_slide(const uf_expr *x, const window *w) {
    bool can = x->live && x->dims.at[0] == 1 && w->count <= 2 && w->volume <= UF_MAX_WINDOW;
    for (int i = 0; i < w->count; i++)
        can &= w->axes[i].after >= 0;
    return can;
}

static uf_sliding as_sliding(const window *w, int64_t groups) {
    uf_sliding s = uf_square_window(1, 1, 0);
    for (int i = 0, to = 2 - w->count; i < w->count; i++, to++) {
        const window_axis *a = &w->axes[i];
        s.size[to] = (size_t)a->size, s.stride[to] = (size_t)a->stride, s.dilation[to] = (size_t)a->dilation;
        s.before[to] = (size_t)a->before, s.after[to] = (size_t)a->after, s.extra[to] = (size_t)a->extra;
    }
    s.groups = (size_t)groups, s.transposed = w->transposed, s.round_up = w->round_up;
    return s;
}

/* [batch, channel, position..., element of the window]. `fill` stands wherever the window is off the map. */
static uf_expr *unfold(uf_expr *x, const window *w, double fill) {
    uf_importer *importer = x->importer;
    uf_dims dims = result_dims(x, w, x->dims.at[1]);
    uf_axes within = 0;
    for (int i = 0, axis = 2; i < w->count; i++, axis += 2) {
        const window_axis *a = &w->axes[i];
        const int64_t side = x->dims.at[axis], count = a->positions * a->size;
        int64_t *sources = uf_import_alloc(importer, count, sizeof *sources);
        for (int64_t j = 0; j < count; j++) {
            const int64_t position = j / a->size, offset = j % a->size * a->dilation - a->before;
            const int64_t source = !w->transposed                    ? position * a->stride + offset
                                   : (position - offset) % a->stride ? side
                                                                     : (position - offset) / a->stride;
            sources[j] = source >= 0 && source < side ? source : side;
        }
        x = uf_gather(uf_pad(x, axis, 0, 1, uf_number_like(x, fill)), axis, sources, count);
        x = uf_reshape(x, uf_splice_dims(importer, &x->dims, axis, 1, (uf_dims){2, {a->positions, a->size}}));
        within |= 2U << axis;
    }
    uf_append_dim(importer, &dims, w->volume);
    return uf_reshape(uf_move_axes_last(x, within), dims);
}

static uf_expr *multiply_unfolded(uf_expr *x, uf_expr *weights, const window *w, int64_t groups,
                                  uf_dims dims) {
    const int64_t in = x->dims.at[1] / groups, out = dims.at[1] / groups, batch = dims.at[0];
    x = unfold(x, w, 0);
    const int64_t positions = uf_count_along(&dims, ~3U);
    x = uf_swap_axes(uf_reshape(x, (uf_dims){5, {batch, groups, in, positions, w->volume}}), 2, 3);
    if (w->transposed)
        weights = uf_swap_axes(uf_reshape(weights, (uf_dims){4, {groups, in, out, w->volume}}), 1, 2);
    weights = uf_swap_axes(uf_reshape(weights, (uf_dims){3, {groups, out, in * w->volume}}), 1, 2);
    x = uf_matrix_product(uf_reshape(x, (uf_dims){4, {batch, groups, positions, in * w->volume}}), weights);
    return uf_reshape(uf_swap_axes(x, 2, 3), dims);
}

static uf_expr *convolve(uf_call *c, uf_expr *x, uf_expr *weights, uf_expr *bias) {
    const window w = read_window(c, weights, c->variant);
    const int64_t groups = uf_int_attribute(c, "group", 1), *sizes = weights->dims.at;
    uf_expect(c->importer,
              groups > 0 && weights->count && sizes[0] % groups == 0 &&
                  x->dims.at[1] == (w.transposed ? sizes[0] : sizes[1] * groups),
              "its weights do not suit %lld channels in %lld groups", (long long)x->dims.at[1],
              (long long)groups);
    const uf_dims dims = result_dims(x, &w, w.transposed ? sizes[1] * groups : sizes[0]);
    uf_expr *y;
    if (can_slide(x, &w) && !weights->live) {
        y = uf_layer(groups > 1 ? &uf_op_grouped_convolution : &uf_op_convolution, dims, 1U << 1,
                     (uf_expr *[]){x, weights, NULL}, 3);
        y->attributes.sliding = as_sliding(&w, groups);
    } else {
        y = multiply_unfolded(x, weights, &w, groups, dims);
    }
    /* An exporter may compute a bias of zeros for a layer that has none. */
    if (!bias || (!bias->tensor && uf_is_filled_with(bias, 0)))
        return y;
    return uf_binary(UF_FN_ADD, y, uf_along_axis(bias, y, 1));
}

static uf_expr *convolution(uf_call *c) {
    return convolve(c, c->in[0], c->in[1], c->in[2]);
}

static uf_expr *integer_convolution(uf_call *c) {
    return convolve(c, uf_without_zero_point(c->in[0], c->in[2], 1),
                    uf_without_zero_point(c->in[1], c->in[3], 0), NULL);
}

static uf_expr *reduce_windows(uf_line_function function, uf_expr *x, const window *w, double fill) {
    uf_expr *unfolded = unfold(x, w, fill);
    return uf_reshape(uf_reduce(function, unfolded, uf_last_axis(unfolded)),
                      result_dims(x, w, x->dims.at[1]));
}

/* How many elements each window of an average has. */
static uf_expr *window_sizes(const uf_expr *x, window w, bool counts_padding) {
    uf_dims dims = {x->dims.count, {1, 1}};
    for (int i = 0; i < w.count; i++) {
        dims.at[2 + i] = x->dims.at[2 + i] + (counts_padding ? w.axes[i].before + w.axes[i].after : 0);
        w.axes[i].before *= !counts_padding;
    }
    return reduce_windows(UF_LINE_SUM, uf_expand(uf_number_like(x, 1), dims), &w, 0);
}

static uf_expr *pool(uf_call *c) {
    uf_expr *x = c->in[0];
    const window w = read_window(c, NULL, false);
    const bool counts_padding = uf_int_attribute(c, "count_include_pad", 0);
    for (int i = 0; i < w.count; i++) /* ONNX's own reference and ONNX Runtime differ here */
        if (counts_padding && w.round_up && w.axes[i].dilation > 1)
            uf_reject(c->importer, UNFLIP_ERROR_UNSUPPORTED,
                      "dilations are ambiguous with ceil_mode and count_include_pad");
    if (can_slide(x, &w)) {
        uf_expr *y = uf_layer(&uf_op_sliding_pool, result_dims(x, &w, x->dims.at[1]), 1U << 1, &x, 1);
        y->attributes = (uf_attributes){
            .pooling_count = 1, .poolings = {(uf_pooling)c->variant}, .sliding = as_sliding(&w, 1)};
        y->attributes.sliding.counts_padding = counts_padding;
        return y;
    }
    if (c->variant == UF_POOL_MAX)
        return reduce_windows(UF_LINE_MAX, x, &w, -INFINITY);
    return uf_binary(UF_FN_DIVIDE, reduce_windows(UF_LINE_SUM, x, &w, 0), window_sizes(x, w, counts_padding));
}

static uf_expr *global_pool(uf_call *c) {
    return uf_reduce((uf_line_function)c->variant, c->in[0], uf_axes_from(2, c->in[0]->dims.count));
}

const uf_operator uf_window_operators[] = {{"AveragePool", pool, 1, UF_POOL_MEAN},
                                           {"Conv", convolution, 2},
                                           {"ConvInteger", integer_convolution, 2},
                                           {"ConvTranspose", convolution, 2, .variant = true},
                                           {"GlobalAveragePool", global_pool, 1, UF_LINE_MEAN},
                                           {"GlobalMaxPool", global_pool, 1, UF_LINE_MAX},
                                           {"MaxPool", pool, 1, UF_POOL_MAX},
                                           {0}};
