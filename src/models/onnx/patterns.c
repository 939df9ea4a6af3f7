/* Recognises, as each tensor is made, the layers that have fast ops: biases, norms, activations and
 * attention. What a match stands for is left unused, and so never becomes an op. */
#include "models/onnx/expr.h"

enum { LONGEST_CHAIN = 12 };

static bool applies(const uf_expr *x, uf_function function) {
    return x->kind == UF_EXPR_ELEMENTWISE && x->function == function;
}

/* Whether x applies the function to a tensor of its own shape and a number, which is then given. */
static bool applies_number(const uf_expr *x, uf_function function, double *number) {
    if (!applies(x, function) || !uf_is_number(x->in[1]) || !uf_same_dims(&x->dims, &x->in[0]->dims))
        return false;
    *number = uf_values(x->in[1])[0];
    return true;
}

/* Activations. Exporters spell them in many ways, so a chain of element-wise steps is known by its values. */

static double call(uf_function function, double a, double b, double c) {
    double y;
    uf_apply(function, &y, (const double *const[]){&a, &b, &c}, 1);
    return y;
}

static double activation_at(uf_activation activation, double x) {
    const double hard_sigmoid = call(UF_FN_CLIP, x / 6 + 0.5, 0, 1);
    switch (activation) {
    case UF_RELU: return x > 0 ? x : 0;
    case UF_GELU: return x * (1 + call(UF_FN_ERF, x * M_SQRT1_2, 0, 0)) / 2;
    case UF_GELU_TANH: return x * (1 + call(UF_FN_TANH, sqrt(M_2_PI) * (x + 0.044715 * x * x * x), 0, 0)) / 2;
    case UF_SILU: return x * call(UF_FN_SIGMOID, x, 0, 0);
    case UF_TANH: return call(UF_FN_TANH, x, 0, 0);
    case UF_SIGMOID: return call(UF_FN_SIGMOID, x, 0, 0);
    case UF_RELU6: return call(UF_FN_CLIP, x, 0, 6);
    case UF_HARD_SIGMOID: return hard_sigmoid;
    case UF_HARD_SWISH: return x * hard_sigmoid;
    case UF_QUICK_GELU: return x * call(UF_FN_SIGMOID, 1.702 * x, 0, 0);
    default: return x;
    }
}

/* These have no jumps, so samples cannot miss a difference; and they pass a NaN on, as the kernels do. */
static bool is_continuous(uf_function function) {
    return function == UF_FN_TANH || function == UF_FN_SIGMOID || function == UF_FN_ERF ||
           function == UF_FN_CLIP || (function >= UF_FN_ADD && function <= UF_FN_MAX);
}

/* NaN if y depends on more than x, or takes too many steps. */
static double chain_at(uf_expr *y, const uf_expr *x, double value, int *steps_left) {
    if (y == x || uf_is_number(y))
        return y == x ? value : uf_values(y)[0];
    if (y->kind != UF_EXPR_ELEMENTWISE || !is_continuous(y->function) || --*steps_left < 0)
        return NAN;
    double operands[UF_MAX_OPERANDS] = {0};
    for (int i = 0; i < y->inputs; i++)
        if (isnan(operands[i] = chain_at(y->in[i], x, value, steps_left)))
            return NAN;
    return call(y->function, operands[0], operands[1], operands[2]);
}

static bool agrees_at(uf_expr *y, const uf_expr *x, uf_activation activation, double value) {
    const double expected = activation_at(activation, value),
                 found = chain_at(y, x, value, &(int){LONGEST_CHAIN});
    return expected == 0 ? found == 0
                         : fabs(found - expected) <= 3e-7 * (fabs(expected) + UF_MIN(fabs(value), 4));
}

/* The samples reach the greatest floats, which is where faults go. */
static bool is_activation(uf_expr *y, const uf_expr *x, uf_activation activation) {
    for (int i = -32; i < 32; i++)
        if (!agrees_at(y, x, activation, i / 4.0 + 0.1) ||
            !agrees_at(y, x, activation, i < 0 ? -ldexp(1.9, -4 * i - 1) : ldexp(1.9, 4 * i + 3)))
            return false;
    return true;
}

static void match_activation(uf_expr *y) {
    uf_expr *x = y;
    for (int step = 0; step < LONGEST_CHAIN && x->kind == UF_EXPR_ELEMENTWISE && is_continuous(x->function);
         step++) {
        x = x->in[0]->live || x->inputs == 1 ? x->in[0] : x->in[1];
        if (!x->live || !uf_same_dims(&x->dims, &y->dims))
            return;
        for (uf_activation activation = UF_RELU; activation <= UF_QUICK_GELU; activation++)
            if (is_activation(y, x, activation))
                y->activated = x, y->attributes.activation = activation;
        if (y->activated)
            return;
    }
}

/* Norms and biases. */

static bool is_mean(const uf_expr *x) {
    return x->kind == UF_EXPR_REDUCE && x->line_function == UF_LINE_MEAN;
}

/* x / sqrt(mean(x^2) + epsilon), where x may have lost its mean first. Means over all rows stay pools, which
 * need no transposition. */
static uf_expr *match_norm(uf_expr *y, uf_expr *x, const uf_expr *spread) {
    double epsilon;
    if (!applies(spread, UF_FN_SQRT) || !applies_number(spread->in[0], UF_FN_ADD, &epsilon))
        return NULL;
    const uf_expr *variance = spread->in[0]->in[0];
    if (!is_mean(variance) || !applies(variance->in[0], UF_FN_MULTIPLY) || variance->in[0]->in[0] != x ||
        variance->in[0]->in[1] != x || !uf_same_dims(&x->dims, &y->dims))
        return NULL;
    const bool centred = applies(x, UF_FN_SUBTRACT) && is_mean(x->in[1]) && x->in[1]->in[0] == x->in[0] &&
                         x->in[1]->reduced == variance->reduced;
    if ((centred ? x->in[1] : variance)->layer)
        return NULL;
    uf_expr *norm = uf_layer(&uf_op_norm, y->dims, variance->reduced,
                             (uf_expr *[]){centred ? x->in[0] : x, NULL, NULL}, 3);
    norm->attributes =
        (uf_attributes){.norm = centred ? UF_LAYER_NORM : UF_RMS_NORM, .epsilon = (float)epsilon};
    return norm;
}

static bool is_reciprocal(const uf_expr *x) {
    return applies(x, UF_FN_DIVIDE) && uf_is_filled_with(x->in[0], 1) &&
           uf_same_dims(&x->dims, &x->in[1]->dims);
}

static bool has_one_for_each_column(const uf_expr *constant, const uf_expr *x) {
    return !constant->live && !constant->by_shape && constant->dims.count <= x->dims.count &&
           uf_long_axes(&constant->dims) << (x->dims.count - constant->dims.count) ==
               (uf_long_axes(&x->dims) & x->columns);
}

/* A constant for each channel becomes the gain of a norm, or the bias of a layer that has none yet. */
static uf_expr *match_param(const uf_expr *y) {
    enum { GAIN = 1, BIAS };
    const uf_expr *layer = y->in[0];
    const int slot = y->function == UF_FN_ADD ? BIAS : GAIN;
    if (layer->kind != UF_EXPR_LAYER || layer->inputs != 3 || layer->in[slot] || layer->in[BIAS] ||
        !uf_same_dims(&layer->dims, &y->dims) || !has_one_for_each_column(y->in[1], layer))
        return NULL;
    uf_expr *joined = uf_layer(layer->layer, layer->dims, layer->columns, layer->in, layer->inputs);
    joined->in[slot] = y->in[1];
    joined->attributes = layer->attributes, joined->node = layer->node;
    return joined;
}

uf_expr *uf_match_elementwise(uf_expr *x) {
    uf_expr *match = NULL;
    if (!uf_is_float(x))
        return x;
    if (x->function == UF_FN_DIVIDE)
        match = match_norm(x, x->in[0], x->in[1]);
    else if (x->function == UF_FN_MULTIPLY && is_reciprocal(x->in[1]))
        match = match_norm(x, x->in[0], x->in[1]->in[1]);
    else if (x->function == UF_FN_MULTIPLY || x->function == UF_FN_ADD)
        match = match_param(x);
    if (!match)
        match_activation(x);
    return match ? match : x;
}

/* Attention. */

typedef struct {
    const uf_expr *weights; /* as the second product reads them: [batch..., query, key] */
    double scale;
    uf_expr *mask; /* [plane, query, key], where the first two may be 1 */
    bool mask_replaces, zeroes_nan;
    bool adds_later; /* a mask either replaces scores or is added to them, and not both */
} attention;

/* Reshapes that keep queries and keys apart change only how heads and windows are counted. */
static uf_expr *skip_reshapes(const attention *a, uf_expr *x) {
    while (x->kind == UF_EXPR_RESHAPE)
        x = x->in[0];
    const bool alike = x->count == a->weights->count && x->dims.count >= 2 &&
                       uf_size_at(x, -1) == uf_size_at(a->weights, -1) &&
                       uf_size_at(x, -2) == uf_size_at(a->weights, -2);
    return alike ? x : NULL;
}

/* `term` is broadcast to the scores `to`. */
static void add_to_mask(attention *a, uf_expr *term, const uf_expr *to) {
    if (uf_is_filled_with(term, 0))
        return;
    uf_dims dims = to->dims;
    dims.at[dims.count - 2] = uf_size_at(term, -2);
    if (term->count == uf_size_at(term, -2) * uf_size_at(term, -1))
        for (int axis = 0; axis < dims.count - 2; axis++)
            dims.at[axis] = 1;
    const int64_t planes = uf_count_along(&dims, uf_axes_from(0, dims.count - 2));
    term = uf_reshape(uf_expand(term, dims),
                      (uf_dims){3, {planes, dims.at[dims.count - 2], uf_size_at(to, -1)}});
    term = uf_with_number(UF_FN_MULTIPLY, term, a->scale);
    a->mask = a->mask ? uf_binary(UF_FN_ADD, a->mask, term) : term;
}

static bool scales(const uf_expr *x, double *scale) {
    double factor;
    const bool divides = applies_number(x, UF_FN_DIVIDE, &factor);
    if ((!divides && !applies_number(x, UF_FN_MULTIPLY, &factor)) || !(factor > 0) || isinf(factor))
        return false;
    *scale *= divides ? 1 / factor : factor;
    return true;
}

/* Goes back from the softmax's input to the product of queries and keys; NULL if anything else lies between.
 */
static uf_expr *find_scores(attention *a, uf_expr *x, int steps_left) {
    if (!(x = skip_reshapes(a, x)) || !steps_left || x->kind == UF_EXPR_PRODUCT)
        return steps_left ? x : NULL;
    if (scales(x, &a->scale))
        return find_scores(a, x->in[0], steps_left - 1);
    const bool adds = applies(x, UF_FN_ADD) && !a->mask_replaces,
               replaces = applies(x, UF_FN_WHERE) && !a->adds_later && !a->mask_replaces;
    for (int side = 0; side < 2 && (adds || replaces); side++) {
        uf_expr *other = x->in[replaces + 1 - side];
        if (replaces && (!uf_is_number(other) || !(uf_values(other)[0] < 0)))
            continue;
        attention tried = *a;
        uf_expr *zero = uf_number_like(x, 0);
        if (replaces)
            other = uf_ternary(UF_FN_WHERE, x->in[0], side ? other : zero, side ? zero : other);
        tried.mask_replaces = replaces, tried.adds_later |= adds;
        uf_expr *scores =
            x->in[replaces + side]->live ? find_scores(&tried, x->in[replaces + side], steps_left - 1) : NULL;
        if (!scores)
            continue;
        const double whole_scale = tried.scale;
        tried.scale = a->scale; /* only the factors after it apply to this term */
        add_to_mask(&tried, other, x);
        tried.scale = whole_scale;
        *a = tried;
        return scores;
    }
    return NULL;
}

/* The same view of queries or keys, without a factor that was applied to them. */
static uf_expr *without_scale(uf_expr *x, double *scale) {
    if (scales(x, scale))
        return x->in[0];
    if (!uf_is_view(x) || x->inputs != 1 || x->depth > LONGEST_CHAIN)
        return x;
    uf_expr *shown = x->in[0], *unscaled = without_scale(shown, scale);
    if (unscaled == shown)
        return x;
    uf_expr *view = uf_expr_new(x->importer, x->kind, x->dims, &unscaled, 1);
    view->offset = x->offset, view->strides = x->strides, view->axis = x->axis, view->indices = x->indices;
    return view;
}

/* Where(IsNaN(x), 0, x) */
static bool erases_nan(const uf_expr *y) {
    return applies(y, UF_FN_WHERE) && applies(y->in[0], UF_FN_IS_NAN) && y->in[0]->in[0] == y->in[2] &&
           uf_is_filled_with(y->in[1], 0);
}

/* The last batch axis counts heads. Those before it count windows, which must be square; or else heads too.
 */
uf_expr *uf_match_product(uf_expr *x) {
    enum { MOST_SCORE_STEPS = 7 };
    attention a = {.weights = x->in[0], .scale = 1};
    uf_expr *softmax = skip_reshapes(&a, x->in[0]);
    if (softmax && (a.zeroes_nan = erases_nan(softmax)))
        softmax = skip_reshapes(&a, softmax->in[2]);
    if (!softmax || softmax->kind != UF_EXPR_REDUCE || softmax->line_function != UF_LINE_SOFTMAX ||
        softmax->reduced != uf_last_axis(softmax))
        return x;
    const uf_expr *scores = find_scores(&a, softmax->in[0], MOST_SCORE_STEPS);
    if (!scores || uf_size_at(scores->in[0], -1) > UF_MAX_BLOCK || uf_size_at(x, -1) > UF_MAX_BLOCK)
        return x;
    const int rank = x->dims.count;
    uf_expr *in[] = {scores->in[0], scores->in[1], uf_swap_axes(x->in[1], rank - 2, rank - 1), a.mask};
    for (int i = 0; i < 2; i++) {
        uf_dims dims = x->dims;
        dims.at[rank - 2] = uf_size_at(in[i], -2), dims.at[rank - 1] = uf_size_at(in[i], -1);
        in[i] = uf_reshape(without_scale(in[i], &a.scale), dims);
    }
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_ATTENTION, x->dims, in, (int)UF_COUNT(in));
    const bool square = uf_size_at(in[0], -2) == uf_size_at(in[1], -2);
    y->columns = uf_axes_from(square ? UF_MAX(0, rank - 3) : 0, rank - 2) | uf_last_axis(x);
    y->attributes.scale = (float)a.scale;
    y->mask_replaces = a.mask_replaces, y->zeroes_nan = a.zeroes_nan;
    return y;
}
