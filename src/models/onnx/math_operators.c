/* Element-wise operators, activations and reductions. */
#include "models/onnx/operator.h"

static uf_expr *unary(uf_call *c) {
    return uf_unary((uf_function)c->variant, c->in[0]);
}

static uf_expr *binary(uf_call *c) {
    return uf_binary((uf_function)c->variant, c->in[0], c->in[1]);
}

static uf_expr *reversed(uf_call *c) {
    return uf_binary((uf_function)c->variant, c->in[1], c->in[0]);
}

/* Whole numbers stay whole, and wrap around as their type does. */
static uf_expr *arithmetic(uf_call *c) {
    uf_expr *y = binary(c);
    const bool may_have_fraction = c->variant == UF_FN_DIVIDE || c->variant == UF_FN_POWER;
    return uf_is_float(y)
               ? y
               : uf_cast(uf_retype(y, may_have_fraction ? UF_ONNX_DOUBLE : UF_ONNX_INT64), y->type);
}

static uf_expr *variadic(uf_call *c) {
    uf_expr *y = c->in[0];
    for (int i = 1; i < c->inputs; i++)
        y = c->in[i] ? uf_binary((uf_function)c->variant, y, c->in[i]) : y;
    return y;
}

static uf_expr *mean(uf_call *c) {
    return uf_with_number(UF_FN_DIVIDE, variadic(c), c->inputs);
}

static uf_expr *mod(uf_call *c) {
    return uf_binary(uf_int_attribute(c, "fmod", 0) ? UF_FN_REMAINDER : UF_FN_MODULO, c->in[0], c->in[1]);
}

static uf_expr *negate(uf_call *c) {
    return uf_with_number(UF_FN_MULTIPLY, c->in[0], -1);
}

static uf_expr *reciprocal(uf_call *c) {
    return uf_binary(UF_FN_DIVIDE, uf_number_like(c->in[0], 1), c->in[0]);
}

static uf_expr *logical_not(uf_call *c) {
    return uf_with_number(UF_FN_EQUAL, c->in[0], 0);
}

static uf_expr *is_infinite(uf_call *c) {
    const bool negative = uf_int_attribute(c, "detect_negative", 1),
               positive = uf_int_attribute(c, "detect_positive", 1);
    return uf_with_number(UF_FN_EQUAL, negative && positive ? uf_unary(UF_FN_ABS, c->in[0]) : c->in[0],
                          positive   ? INFINITY
                          : negative ? -INFINITY
                                     : NAN);
}

static uf_expr *where(uf_call *c) {
    const uf_dims values = uf_broadcast_dims(c->importer, &c->in[1]->dims, &c->in[2]->dims),
                  dims = uf_broadcast_dims(c->importer, &c->in[0]->dims, &values);
    for (int truth = 0; truth < 2; truth++) /* as with a mask that hides nothing */
        if (uf_is_filled_with(c->in[0], truth))
            return uf_expand(c->in[2 - truth], dims);
    return uf_ternary(UF_FN_WHERE, c->in[0], c->in[1], c->in[2]);
}

static uf_expr *cast(uf_call *c) {
    return uf_cast(c->in[0], c->in[1] ? c->in[1]->type : uf_type_attribute(c, "to", 0));
}

static uf_expr *between(uf_expr *x, double low, double high) {
    return uf_ternary(UF_FN_CLIP, x, uf_number_like(x, low), uf_number_like(x, high));
}

static uf_expr *clip(uf_call *c) {
    uf_expr *x = c->in[0];
    return uf_ternary(UF_FN_CLIP, x,
                      c->in[1] ? c->in[1] : uf_number_like(x, uf_float_attribute(c, "min", -INFINITY)),
                      c->in[2] ? c->in[2] : uf_number_like(x, uf_float_attribute(c, "max", INFINITY)));
}

uf_expr *uf_rectify(uf_expr *x) {
    return uf_with_number(UF_FN_MAX, x, 0);
}

static uf_expr *relu(uf_call *c) {
    return uf_rectify(c->in[0]);
}

static uf_expr *times(uf_expr *x, double factor) {
    return uf_with_number(UF_FN_MULTIPLY, x, factor);
}

static uf_expr *where_negative(uf_expr *x, uf_expr *negative_side) {
    return uf_ternary(UF_FN_WHERE, uf_with_number(UF_FN_LESS, x, 0), negative_side, x);
}

static uf_expr *leaky_relu(uf_call *c) {
    uf_expr *x = c->in[0];
    const double slope = uf_float_attribute(c, "alpha", 0.01);
    if (!c->in[1] && slope > 0 && slope <= 1) /* a step fewer */
        return uf_binary(UF_FN_MAX, x, times(x, slope));
    return where_negative(x, uf_binary(UF_FN_MULTIPLY, x, c->in[1] ? c->in[1] : uf_number_like(x, slope)));
}

static uf_expr *exponential_unit(uf_expr *x, double alpha) {
    return where_negative(x, times(uf_with_number(UF_FN_SUBTRACT, uf_unary(UF_FN_EXP, x), 1), alpha));
}

static uf_expr *elu(uf_call *c) {
    return exponential_unit(c->in[0], uf_float_attribute(c, "alpha", 1));
}

static uf_expr *selu(uf_call *c) {
    return times(exponential_unit(c->in[0], uf_float_attribute(c, "alpha", 1.67326319217681884765625)),
                 uf_float_attribute(c, "gamma", 1.05070102214813232421875));
}

static uf_expr *ramp(uf_expr *x, double slope, double middle) {
    return between(uf_with_number(UF_FN_ADD, times(x, slope), middle), 0, 1);
}

static uf_expr *hard_sigmoid(uf_call *c) {
    return ramp(c->in[0], uf_float_attribute(c, "alpha", 0.2), uf_float_attribute(c, "beta", 0.5));
}

static uf_expr *hard_swish(uf_call *c) {
    return uf_binary(UF_FN_MULTIPLY, c->in[0], ramp(c->in[0], 1.0 / 6, 0.5));
}

static uf_expr *swish(uf_call *c) {
    return uf_binary(UF_FN_MULTIPLY, c->in[0],
                     uf_unary(UF_FN_SIGMOID, times(c->in[0], uf_float_attribute(c, "alpha", 1))));
}

static uf_expr *mish(uf_call *c) {
    return uf_binary(UF_FN_MULTIPLY, c->in[0], uf_unary(UF_FN_TANH, uf_unary(UF_FN_SOFTPLUS, c->in[0])));
}

static uf_expr *gelu(uf_call *c) {
    uf_expr *x = c->in[0], *gate;
    if (uf_choice_attribute(c, "approximate", (const char *[]){"none", "tanh", NULL}))
        gate = uf_unary(
            UF_FN_TANH,
            times(uf_binary(UF_FN_ADD, x, times(uf_with_number(UF_FN_POWER, x, 3), 0.044715)), sqrt(M_2_PI)));
    else
        gate = uf_unary(UF_FN_ERF, times(x, M_SQRT1_2));
    return uf_binary(UF_FN_MULTIPLY, times(x, 0.5), uf_with_number(UF_FN_ADD, gate, 1));
}

static uf_expr *without_axes(uf_call *c, uf_expr *x, uf_axes axes) {
    uf_dims dims = {0};
    const bool keeps = uf_int_attribute(c, "keepdims", 1);
    for (int axis = 0; axis < x->dims.count; axis++)
        if (keeps || !(axes >> axis & 1))
            dims.at[dims.count++] = x->dims.at[axis];
    return uf_reshape(x, dims);
}

/* Reduces x, which the node has made from its input, along the node's axes. */
static uf_expr *reduce_of(uf_call *c, uf_expr *x) {
    const uf_dims listed = uf_list(c, "axes", 1);
    const bool none_if_empty = uf_int_attribute(c, "noop_with_empty_axes", 0);
    const uf_axes axes = listed.count > 0 ? uf_axis_set(c, &listed, x->dims.count)
                         : none_if_empty  ? 0
                                          : uf_axes_from(0, x->dims.count);
    uf_expr *y = uf_reduce((uf_line_function)c->variant, x, axes);
    if (y->type == UF_ONNX_BOOL && !x->count)
        y = between(y, 0, 1);
    return without_axes(c, c->variant == UF_LINE_MEAN && !uf_is_float(y) ? uf_unary(UF_FN_TRUNCATE, y) : y,
                        axes);
}

static uf_expr *reduce(uf_call *c) {
    return reduce_of(c, c->in[0]);
}

static uf_expr *reduce_sizes(uf_call *c) {
    return reduce_of(c, uf_unary(UF_FN_ABS, c->in[0]));
}

static uf_expr *reduce_squares(uf_call *c) {
    return reduce_of(c, uf_binary(UF_FN_MULTIPLY, c->in[0], c->in[0]));
}

static uf_expr *reduce_length(uf_call *c) {
    uf_expr *length = uf_unary(UF_FN_SQRT, reduce_squares(c));
    return uf_is_float(length) ? length : uf_unary(UF_FN_TRUNCATE, length);
}

static uf_expr *backwards(uf_expr *x, int axis) {
    return uf_slice(x, axis, x->dims.at[axis] - 1, x->dims.at[axis], -1);
}

static uf_expr *place_of_extreme(uf_call *c) {
    const int axis = uf_axis_attribute(c, "axis", 0, c->in[0]->dims.count);
    const bool last = uf_int_attribute(c, "select_last_index", 0);
    uf_expr *x = times(last ? backwards(c->in[0], axis) : c->in[0], c->variant),
            *y = uf_reduce(UF_LINE_ARGMAX, uf_retype(x, UF_ONNX_INT64), 1U << axis);
    y = last ? uf_binary(UF_FN_SUBTRACT, uf_number_like(y, (double)x->dims.at[axis] - 1), y) : y;
    return without_axes(c, y, 1U << axis);
}

/* Before opset 13, all the axes from `axis` on make one line. */
static uf_expr *softmax(uf_call *c) {
    const int rank = c->in[0]->dims.count, axis = uf_axis_attribute(c, "axis", c->opset < 13 ? 1 : -1, rank);
    return uf_reduce((uf_line_function)c->variant, c->in[0],
                     uf_axes_from(axis, c->opset < 13 ? rank : axis + 1));
}

static uf_expr *running_sum(uf_call *c) {
    const uf_dims listed = uf_list(c, NULL, 1);
    uf_expect(c->importer, listed.count == 1, "it needs one axis");
    const int axis = uf_axis(c, listed.at[0], c->in[0]->dims.count);
    const bool reverse = uf_int_attribute(c, "reverse", 0);
    uf_expr *x = reverse ? backwards(c->in[0], axis) : c->in[0];
    if (uf_int_attribute(c, "exclusive", 0))
        x = uf_slice(uf_pad(x, axis, 1, 0, uf_number_like(x, 0)), axis, 0, x->dims.at[axis], 1);
    x = uf_reduce(UF_LINE_RUNNING_SUM, x, 1U << axis);
    return reverse ? backwards(x, axis) : x;
}

const uf_operator uf_math_operators[] = {{"Abs", unary, 1, UF_FN_ABS},
                                         {"Add", arithmetic, 2, UF_FN_ADD},
                                         {"And", binary, 2, UF_FN_MIN},
                                         {"ArgMax", place_of_extreme, 1, 1},
                                         {"ArgMin", place_of_extreme, 1, -1},
                                         {"Cast", cast, 1},
                                         {"CastLike", cast, 2},
                                         {"Ceil", unary, 1, UF_FN_CEIL},
                                         {"Clip", clip, 1},
                                         {"Cos", unary, 1, UF_FN_COS},
                                         {"CumSum", running_sum, 2},
                                         {"Div", arithmetic, 2, UF_FN_DIVIDE},
                                         {"Elu", elu, 1},
                                         {"Equal", binary, 2, UF_FN_EQUAL},
                                         {"Erf", unary, 1, UF_FN_ERF},
                                         {"Exp", unary, 1, UF_FN_EXP},
                                         {"Floor", unary, 1, UF_FN_FLOOR},
                                         {"Gelu", gelu, 1},
                                         {"Greater", reversed, 2, UF_FN_LESS},
                                         {"GreaterOrEqual", reversed, 2, UF_FN_AT_MOST},
                                         {"HardSigmoid", hard_sigmoid, 1},
                                         {"HardSwish", hard_swish, 1},
                                         {"IsInf", is_infinite, 1},
                                         {"IsNaN", unary, 1, UF_FN_IS_NAN},
                                         {"LeakyRelu", leaky_relu, 1},
                                         {"Less", binary, 2, UF_FN_LESS},
                                         {"LessOrEqual", binary, 2, UF_FN_AT_MOST},
                                         {"Log", unary, 1, UF_FN_LOG},
                                         {"LogSoftmax", softmax, 1, UF_LINE_LOG_SOFTMAX},
                                         {"Max", variadic, 1, UF_FN_MAX},
                                         {"Mean", mean, 1, UF_FN_ADD},
                                         {"Min", variadic, 1, UF_FN_MIN},
                                         {"Mish", mish, 1},
                                         {"Mod", mod, 2},
                                         {"Mul", arithmetic, 2, UF_FN_MULTIPLY},
                                         {"Neg", negate, 1},
                                         {"Not", logical_not, 1},
                                         {"Or", binary, 2, UF_FN_MAX},
                                         {"Pow", arithmetic, 2, UF_FN_POWER},
                                         {"PRelu", leaky_relu, 2},
                                         {"Reciprocal", reciprocal, 1},
                                         {"ReduceL1", reduce_sizes, 1, UF_LINE_SUM},
                                         {"ReduceL2", reduce_length, 1, UF_LINE_SUM},
                                         {"ReduceMax", reduce, 1, UF_LINE_MAX},
                                         {"ReduceMean", reduce, 1, UF_LINE_MEAN},
                                         {"ReduceMin", reduce, 1, UF_LINE_MIN},
                                         {"ReduceProd", reduce, 1, UF_LINE_PRODUCT},
                                         {"ReduceSum", reduce, 1, UF_LINE_SUM},
                                         {"ReduceSumSquare", reduce_squares, 1, UF_LINE_SUM},
                                         {"Relu", relu, 1},
                                         {"Round", unary, 1, UF_FN_ROUND},
                                         {"Selu", selu, 1},
                                         {"Sigmoid", unary, 1, UF_FN_SIGMOID},
                                         {"Sign", unary, 1, UF_FN_SIGN},
                                         {"Sin", unary, 1, UF_FN_SIN},
                                         {"Softmax", softmax, 1, UF_LINE_SOFTMAX},
                                         {"Softplus", unary, 1, UF_FN_SOFTPLUS},
                                         {"Sqrt", unary, 1, UF_FN_SQRT},
                                         {"Sub", arithmetic, 2, UF_FN_SUBTRACT},
                                         {"Sum", variadic, 1, UF_FN_ADD},
                                         {"Swish", swish, 1},
                                         {"Tanh", unary, 1, UF_FN_TANH},
                                         {"Where", where, 3},
                                         {"Xor", binary, 2, UF_FN_UNEQUAL},
                                         {0}};
