/* Products, norms and quantization. */
#include "models/onnx/operator.h"

uf_expr *uf_along_axis(uf_expr *vector, const uf_expr *like, int axis) {
    uf_dims dims = {vector->count == 1 ? 0 : like->dims.count - axis};
    for (int i = 0; i < dims.count; i++)
        dims.at[i] = i ? 1 : like->dims.at[axis];
    return uf_reshape(vector, dims);
}

static uf_expr *matmul(uf_call *c) {
    return uf_matrix_product(c->in[0], c->in[1]);
}

static uf_expr *gemm_operand(uf_call *c, int input, const char *transposes) {
    uf_expr *x = c->in[input];
    const int rank = x->dims.count;
    return uf_int_attribute(c, transposes, 0) && rank > 1 ? uf_swap_axes(x, rank - 2, rank - 1) : x;
}

static uf_expr *gemm(uf_call *c) {
    uf_expect(c->importer, c->in[1]->dims.count == 2, "its second input must be a matrix");
    uf_expr *y = uf_matrix_product(gemm_operand(c, 0, "transA"), gemm_operand(c, 1, "transB"));
    const double beta = uf_float_attribute(c, "beta", 1);
    y = uf_with_number(UF_FN_MULTIPLY, y, uf_float_attribute(c, "alpha", 1));
    return c->in[2] && beta != 0 ? uf_binary(UF_FN_ADD, y, uf_with_number(UF_FN_MULTIPLY, c->in[2], beta))
                                 : y;
}

/* Written as exporters spell it out, which is the form that patterns.c knows. */
static uf_expr *normalize(uf_call *c, uf_expr *x, uf_axes axes, bool centred) {
    if (centred)
        x = uf_binary(UF_FN_SUBTRACT, x, c->out[1] = uf_reduce(UF_LINE_MEAN, x, axes));
    uf_expr *variance = uf_reduce(UF_LINE_MEAN, uf_binary(UF_FN_MULTIPLY, x, x), axes),
            *spread = uf_unary(UF_FN_SQRT,
                               uf_with_number(UF_FN_ADD, variance, uf_float_attribute(c, "epsilon", 1e-5)));
    c->out[2] = uf_binary(UF_FN_DIVIDE, uf_number_like(x, 1), spread);
    return uf_binary(UF_FN_DIVIDE, x, spread);
}

static uf_expr *scale_and_shift(uf_expr *x, uf_expr *gain, uf_expr *bias) {
    x = uf_binary(UF_FN_MULTIPLY, x, gain);
    return bias ? uf_binary(UF_FN_ADD, x, bias) : x;
}

static uf_expr *layer_norm(uf_call *c) {
    const int rank = c->in[0]->dims.count;
    const uf_axes axes = uf_axes_from(uf_axis_attribute(c, "axis", -1, rank), rank);
    return scale_and_shift(normalize(c, c->in[0], axes, c->variant == UF_LAYER_NORM), c->in[1], c->in[2]);
}

static uf_expr *by_channel(uf_call *c, int input) {
    return uf_along_axis(c->in[input], c->in[0], uf_axis(c, 1, c->in[0]->dims.count));
}

static uf_expr *instance_norm(uf_call *c) {
    uf_expr *y = normalize(c, c->in[0], uf_axes_from(2, c->in[0]->dims.count), true);
    /* PyTorch writes GroupNorm with a gain of ones and a bias of zeros here, which are not its weights. */
    const bool plain = !c->in[1]->stored && uf_is_filled_with(c->in[1], 1) && uf_is_filled_with(c->in[2], 0);
    return plain ? y : scale_and_shift(y, by_channel(c, 1), by_channel(c, 2));
}

/* Before opset 21 the gain and the bias are those of each group. */
static uf_expr *group_norm(uf_call *c) {
    uf_expr *x = c->in[0];
    const int64_t groups = uf_int_attribute(c, "num_groups", 0);
    uf_expect(c->importer, x->dims.count > 1 && x->count && groups > 0, "it needs channels and groups");
    uf_expr *y =
        normalize(c, uf_reshape(x, (uf_dims){3, {x->dims.at[0], groups, x->count / x->dims.at[0] / groups}}),
                  1U << 2, true);
    if (c->opset < 21)
        return uf_reshape(scale_and_shift(y, uf_along_axis(c->in[1], y, 1), uf_along_axis(c->in[2], y, 1)),
                          x->dims);
    return scale_and_shift(uf_reshape(y, x->dims), by_channel(c, 1), by_channel(c, 2));
}

static uf_expr *batch_norm(uf_call *c) {
    enum { GAIN = 1, BIAS, MEAN, VARIANCE };
    uf_expr *x = c->in[0];
    const double epsilon = uf_float_attribute(c, "epsilon", 1e-5);
    uf_only_int(c, "training_mode", 0);
    uf_only_int(c, "spatial", 1);
    bool fast = x->live && x->dims.count > 1;
    for (int i = GAIN; i <= VARIANCE; i++)
        fast &= !c->in[i]->live && c->in[i]->count == x->dims.at[1];
    if (fast) {
        uf_expr *y = uf_layer(&uf_op_batch_norm, x->dims, 1U << 1, c->in, VARIANCE + 1);
        y->attributes.epsilon = (float)epsilon;
        return y;
    }
    uf_expr *spread = uf_unary(UF_FN_SQRT, uf_with_number(UF_FN_ADD, by_channel(c, VARIANCE), epsilon));
    return scale_and_shift(uf_binary(UF_FN_DIVIDE, uf_binary(UF_FN_SUBTRACT, x, by_channel(c, MEAN)), spread),
                           by_channel(c, GAIN), by_channel(c, BIAS));
}

/* Quantized values are whole numbers in f32. */

/* A scale or a zero point: one for the tensor, for each place on an axis, or for each block of places. */
static uf_expr *quantization_setting(uf_call *c, int input) {
    uf_expr *x = c->in[0], *setting = c->in[input];
    const int64_t block = uf_int_attribute(c, "block_size", 0), given_axis = uf_int_attribute(c, "axis", 1);
    if (!setting || setting->count == 1)
        return setting ? uf_reshape(setting, (uf_dims){0}) : uf_number_like(x, 0);
    const int axis = uf_axis(c, given_axis, x->dims.count);
    if (block <= 0)
        return uf_along_axis(setting, x, axis);
    uf_expect(c->importer, setting->dims.count == x->dims.count, "the blocks' settings have the wrong rank");
    int64_t *blocks = uf_import_alloc(c->importer, x->dims.at[axis], sizeof *blocks);
    for (int64_t i = 0; i < x->dims.at[axis]; i++)
        blocks[i] = i / block;
    return uf_gather(setting, axis, blocks, x->dims.at[axis]);
}

static uf_expr *quantize(uf_call *c) {
    const uf_onnx_type_number type =
        uf_type_attribute(c, "output_dtype", c->in[2] ? c->in[2]->type : UF_ONNX_UINT8);
    const uf_onnx_type *whole = uf_onnx_type_of(type);
    uf_expr *x = c->in[0], *scale = quantization_setting(c, 1), *zero_point = quantization_setting(c, 2);
    uf_expect(c->importer, !whole->is_float, "it must give whole numbers");
    if (whole->bits == 8)
        return uf_retype(
            uf_ternary(whole->is_signed ? UF_FN_QUANTIZE_INT8 : UF_FN_QUANTIZE_UINT8, x, scale, zero_point),
            type);
    const double span = ldexp(1, whole->bits), lowest = whole->is_signed ? -span / 2 : 0;
    x = uf_binary(UF_FN_ADD, uf_unary(UF_FN_ROUND, uf_binary(UF_FN_DIVIDE, x, scale)), zero_point);
    return uf_retype(
        uf_ternary(UF_FN_CLIP, x, uf_number_like(x, lowest), uf_number_like(x, lowest + span - 1)), type);
}

static uf_expr *dequantize(uf_call *c) {
    return uf_cast(
        uf_ternary(UF_FN_DEQUANTIZE, c->in[0], quantization_setting(c, 1), quantization_setting(c, 2)),
        uf_type_attribute(c, "output_dtype", c->in[1]->type));
}

/* Along each row first, and then over the rows, which suits any number of them. Never below 0. */
static uf_expr *greatest_of_all(uf_expr *x, uf_line_function along_rows) {
    const uf_axes columns = uf_natural_columns(x);
    x = uf_with_number(UF_FN_MULTIPLY, uf_reduce(along_rows, x, columns), along_rows == UF_LINE_MIN ? -1 : 1);
    return uf_reshape(uf_rectify(uf_reduce(UF_LINE_MAX, x, uf_axes_from(0, x->dims.count) & ~columns)),
                      (uf_dims){0});
}

static uf_expr *quantize_dynamically(uf_call *c) {
    uf_expr *x = c->in[0], *below = greatest_of_all(x, UF_LINE_MIN),
            *span = uf_binary(UF_FN_ADD, greatest_of_all(x, UF_LINE_MAX), below);
    uf_expr *scale = c->out[1] =
        uf_ternary(UF_FN_WHERE, span, uf_with_number(UF_FN_DIVIDE, span, 255), uf_number_like(x, 1));
    c->out[2] =
        uf_retype(uf_ternary(UF_FN_QUANTIZE_UINT8, below, scale, uf_number_like(x, 0)), UF_ONNX_UINT8);
    return uf_retype(uf_ternary(UF_FN_QUANTIZE_UINT8, x, scale, c->out[2]), UF_ONNX_UINT8);
}

uf_expr *uf_without_zero_point(uf_expr *x, uf_expr *zero_point, int64_t axis) {
    x = uf_retype(x, UF_ONNX_INT32);
    if (!zero_point || uf_is_filled_with(zero_point, 0))
        return x;
    const bool listed = zero_point->dims.count == 1 && axis >= 0 && axis < x->dims.count;
    return uf_binary(UF_FN_SUBTRACT, x, listed ? uf_along_axis(zero_point, x, (int)axis) : zero_point);
}

static uf_expr *integer_matmul(uf_call *c) {
    return uf_matrix_product(uf_without_zero_point(c->in[0], c->in[2], c->in[0]->dims.count - 2),
                             uf_without_zero_point(c->in[1], c->in[3], c->in[1]->dims.count - 1));
}

const uf_operator uf_layer_operators[] = {{"BatchNormalization", batch_norm, 5},
                                          {"DequantizeLinear", dequantize, 2},
                                          {"DynamicQuantizeLinear", quantize_dynamically, 1},
                                          {"Gemm", gemm, 2},
                                          {"GroupNormalization", group_norm, 3},
                                          {"InstanceNormalization", instance_norm, 3},
                                          {"LayerNormalization", layer_norm, 2, UF_LAYER_NORM},
                                          {"MatMul", matmul, 2},
                                          {"MatMulInteger", integer_matmul, 2},
                                          {"QuantizeLinear", quantize, 2},
                                          {"RMSNormalization", layer_norm, 2, UF_RMS_NORM},
                                          {0}};
