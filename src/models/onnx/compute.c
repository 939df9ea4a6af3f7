/* The primitives that compute. Each folds constants, and records the rest. */
#include "models/onnx/expr.h"

static const double MOST_EXACT = 0x1p53, MOST_FOLDED_STEPS = 1e10;

/* Rounds a folded tensor's values to its type. */
static uf_expr *settle(uf_expr *x) {
    for (int64_t i = 0; uf_is_float(x) && x->type != UF_ONNX_DOUBLE && i < x->count; i++)
        x->values[i] = (float)x->values[i];
    return x;
}

/* Makes a primitive of constants a constant itself, with zeros to fill in. */
static double *begin_folding(uf_expr *x) {
    x->kind = UF_EXPR_CONSTANT, x->inputs = 0, x->columns = uf_last_axis(x);
    return x->values = uf_import_alloc(x->importer, x->count, sizeof(double));
}

/* A chunk at a time, so that a broadcast operand is never spelt out. */
static void fold_elementwise(uf_expr *x, uf_expr *const *operands, int count) {
    enum { CHUNK = 256 };
    double chunks[UF_MAX_OPERANDS][CHUNK], *y = begin_folding(x);
    uf_expr *expanded[UF_MAX_OPERANDS];
    for (int k = 0; k < count; k++)
        expanded[k] = uf_expand(operands[k], x->dims);
    for (int64_t first = 0; first < x->count; first += CHUNK) {
        const int64_t size = UF_MIN(CHUNK, x->count - first);
        for (int k = 0; k < count; k++)
            for (int64_t done = 0; done < size;) {
                const uf_run run = uf_trace((uf_run){expanded[k], first + done, 1, size - done});
                const double *from = uf_values(run.of) + run.first;
                for (int64_t i = 0; i < run.count; i++)
                    chunks[k][done++] = from[i * run.step];
            }
        uf_apply(x->function, y + first, (const double *const[]){chunks[0], chunks[1], chunks[2]},
                 (size_t)size);
    }
    const bool may_grow = !uf_is_float(x) && x->function >= UF_FN_ADD && x->function <= UF_FN_POWER;
    for (int64_t i = 0; may_grow && i < x->count; i++)
        if (fabs(y[i]) >= MOST_EXACT &&
            isfinite(y[i])) /* a cast infinity is undefined, and is dropped later */
            uf_reject(x->importer, UNFLIP_ERROR_LIMIT, "a whole number is beyond 2^53");
}

/* The result lies as its largest live operand does. */
static uf_axes elementwise_columns(const uf_expr *x) {
    uf_expr *largest = NULL;
    for (int i = 0; i < x->inputs; i++)
        if (x->in[i]->live && (!largest || x->in[i]->count > largest->count))
            largest = x->in[i];
    const uf_axes columns =
        largest ? uf_natural_columns(largest) << (x->dims.count - largest->dims.count) : 0;
    return largest && (largest->count == x->count || uf_count_along(&x->dims, columns) > 1) ? columns
                                                                                            : uf_last_axis(x);
}

/* Weights for each channel must be a row as they are. Spread over a wider one, each would be stored, and
 * struck, many times. */
static uf_axes narrow_to_weights(const uf_expr *x, uf_axes columns) {
    for (int i = 0; i < x->inputs; i++) {
        const uf_expr *operand = x->in[i];
        const uf_axes varies = uf_long_axes(&operand->dims) << (x->dims.count - operand->dims.count);
        if (!operand->live && !operand->by_shape && varies && !(varies & ~columns))
            columns = varies;
    }
    return columns;
}

static uf_expr *elementwise(uf_function function, uf_onnx_type_number type, uf_expr *const *operands) {
    const int count = operands[2] ? 3 : operands[1] ? 2 : 1;
    uf_dims dims = operands[0]->dims;
    for (int k = 1; k < count; k++)
        dims = uf_broadcast_dims(operands[0]->importer, &dims, &operands[k]->dims);
    uf_expr *x = uf_expr_new(operands[0]->importer, UF_EXPR_ELEMENTWISE, dims, operands, count);
    x->function = function, x->type = type;
    if (x->live) {
        x->columns = narrow_to_weights(x, elementwise_columns(x));
        return uf_match_elementwise(x);
    }
    fold_elementwise(x, operands, count);
    return settle(x);
}

uf_expr *uf_ternary(uf_function function, uf_expr *a, uf_expr *b, uf_expr *c) {
    const uf_onnx_type_number type = function >= UF_FN_IS_NAN                                  ? UF_ONNX_BOOL
                                     : function == UF_FN_WHERE || function == UF_FN_DEQUANTIZE ? b->type
                                                                                               : a->type;
    return elementwise(function, type, (uf_expr *[]){a, b, c});
}

uf_expr *uf_binary(uf_function function, uf_expr *a, uf_expr *b) {
    if (function == UF_FN_POWER && !b->dims.count && uf_is_filled_with(b, 2))
        function = UF_FN_MULTIPLY, b = a;
    if (function == UF_FN_MULTIPLY && !b->dims.count && uf_is_filled_with(b, 1))
        return a;
    if ((function == UF_FN_MULTIPLY || function == UF_FN_ADD) && !a->live && b->live)
        return uf_ternary(function, b, a, NULL); /* patterns then find the constant in one place */
    return uf_ternary(function, a, b, NULL);
}

uf_expr *uf_unary(uf_function function, uf_expr *a) {
    return uf_ternary(function, a, NULL, NULL);
}

uf_expr *uf_with_number(uf_function function, uf_expr *a, double b) {
    return uf_binary(function, a, uf_number_like(a, b));
}

uf_expr *uf_cast(uf_expr *x, uf_onnx_type_number type) {
    const uf_onnx_type *from = uf_onnx_type_of(x->type), *to = uf_onnx_type_of(type);
    if (type == x->type || x->type == UF_ONNX_BOOL)
        return uf_retype(x, type);
    if (type == UF_ONNX_BOOL)
        return uf_with_number(UF_FN_UNEQUAL, x, 0);
    if (to->is_float && to->bits == 16)
        return elementwise(type == UF_ONNX_FLOAT16 ? UF_FN_ROUND_TO_F16 : UF_FN_ROUND_TO_BF16, type,
                           (uf_expr *[]){x, NULL, NULL});
    if (to->is_float)
        return x->live || from->bits <= 16 || type == UF_ONNX_DOUBLE
                   ? uf_retype(x, type)
                   : elementwise(UF_FN_COPY, type, (uf_expr *[]){x, NULL, NULL});
    x = uf_retype(from->is_float ? uf_unary(UF_FN_TRUNCATE, x) : x, type);
    const double span = ldexp(1, to->bits);
    return to->bits > 16 ? x
                         : uf_ternary(UF_FN_WRAP, x, uf_number_like(x, to->is_signed ? -span / 2 : 0),
                                      uf_number_like(x, span));
}

uf_expr *uf_reduce(uf_line_function function, uf_expr *x, uf_axes axes) {
    const bool gives_lines = function >= UF_LINE_SOFTMAX;
    uf_dims dims = x->dims;
    for (int axis = 0; !gives_lines && axis < dims.count; axis++)
        dims.at[axis] = axes >> axis & 1 ? 1 : dims.at[axis];
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_REDUCE, dims, &x, 1);
    y->line_function = function, y->reduced = axes;
    if (y->live) {
        /* Over all the rows of a map or a text, as they are stored, it is a pool. */
        const uf_axes natural = uf_natural_columns(x);
        const uf_expr *stored = uf_trace((uf_run){x, x->count / 2, 0, 1}).of;
        const bool pools = (function == UF_LINE_MEAN || function == UF_LINE_MAX) && !(natural & axes) &&
                           !(uf_long_axes(&dims) & ~natural) &&
                           (x->kind == UF_EXPR_CONCAT ||
                            uf_count_along(&dims, natural) == uf_count_along(&stored->dims, stored->columns));
        y->layer = pools ? &uf_op_pool : NULL;
        y->columns = pools ? natural : axes;
        return y;
    }
    const int64_t length = uf_count_along(&x->dims, axes);
    const double *lines = uf_values(uf_move_axes_last(x, axes));
    double *values = begin_folding(y);
    if (!gives_lines) {
        for (int64_t i = 0; i < y->count; i++)
            uf_apply_to_line(function, values + i, lines + i * length, (size_t)length);
        return settle(y);
    }
    for (int64_t first = 0; first < y->count; first += length)
        uf_apply_to_line(function, values + first, lines + first, (size_t)length);
    /* The lines lie last, and go back to their places. */
    uf_dims order = {dims.count};
    for (int axis = 0, kept = 0, moved = dims.count - __builtin_popcount(axes); axis < dims.count; axis++) {
        order.at[axis] = axes >> axis & 1 ? moved++ : kept++;
        y->dims.at[order.at[axis]] = dims.at[axis];
    }
    return uf_transpose(settle(y), order);
}

static void fold_product(uf_expr *y, uf_expr *a, uf_expr *b) {
    const int64_t depth = uf_size_at(a, -1), rows = uf_size_at(y, -2), width = uf_size_at(y, -1);
    if ((double)y->count * (double)depth > MOST_FOLDED_STEPS)
        uf_reject(y->importer, UNFLIP_ERROR_LIMIT, "a product of constants takes more than %g steps",
                  MOST_FOLDED_STEPS);
    double *values = begin_folding(y);
    const double *left = y->count ? uf_values(a) : NULL, *right = y->count ? uf_values(b) : NULL;
    for (int64_t i = 0; i < y->count; i++) {
        const double *row = left + i / width * depth,
                     *column = right + (i / width / rows * width + i % width) * depth;
        for (int64_t k = 0; k < depth; k++)
            values[i] += row[k] * column[k];
    }
}

static uf_expr *product_of_matrices(uf_expr *a, uf_expr *b) {
    uf_importer *importer = a->importer;
    const int64_t rows = uf_size_at(a, -2), depth = uf_size_at(a, -1), width = uf_size_at(b, -1);
    uf_expect(importer, uf_size_at(b, -2) == depth, "rows of %lld are multiplied with columns of %lld",
              (long long)depth, (long long)uf_size_at(b, -2));
    uf_dims left = a->dims, right = b->dims;
    left.count -= 2, right.count -= 2;
    const uf_dims batch = uf_broadcast_dims(importer, &left, &right),
                  dims = uf_splice_dims(importer, &batch, batch.count, 0, (uf_dims){2, {rows, width}});
    uf_expr *columns = uf_swap_axes(b, right.count, right.count + 1);
    if (a->live && !b->live && b->count && b->count == depth * width)
        return uf_layer(&uf_op_linear, dims, 1U << (dims.count - 1),
                        (uf_expr *[]){a, uf_reshape(columns, (uf_dims){2, {width, depth}}), NULL}, 3);
    a = uf_expand(a, uf_splice_dims(importer, &batch, batch.count, 0, (uf_dims){2, {rows, depth}}));
    columns =
        uf_expand(columns, uf_splice_dims(importer, &batch, batch.count, 0, (uf_dims){2, {width, depth}}));
    uf_expr *y = uf_expr_new(importer, UF_EXPR_PRODUCT, dims, (uf_expr *[]){a, columns}, 2);
    if (y->live)
        return uf_match_product(y);
    fold_product(y, a, columns);
    return settle(y);
}

static uf_expr *transposed(uf_expr *x) {
    return uf_swap_axes(x, x->dims.count - 2, x->dims.count - 1);
}

uf_expr *uf_matrix_product(uf_expr *a, uf_expr *b) {
    uf_expect(a->importer, a->dims.count && b->dims.count, "a matrix has no axes");
    uf_expr *left = a->dims.count > 1 ? a : uf_reshape(a, (uf_dims){2, {1, a->count}}),
            *right = b->dims.count > 1 ? b : uf_reshape(b, (uf_dims){2, {b->count, 1}});
    /* Weights on the left make a linear layer too, of the transposed input. */
    uf_expr *y = !a->live && b->live && left->dims.count == 2
                     ? transposed(product_of_matrices(transposed(right), transposed(left)))
                     : product_of_matrices(left, right);
    uf_dims dims = y->dims;
    if (a->dims.count == 1)
        dims = uf_splice_dims(a->importer, &dims, dims.count - 2, 1, (uf_dims){0});
    dims.count -= b->dims.count == 1;
    return uf_reshape(y, dims);
}

uf_expr *uf_take(uf_expr *x, int axis, uf_expr *indices) {
    uf_importer *importer = x->importer;
    const int64_t size = x->dims.at[axis];
    const uf_dims dims = uf_splice_dims(importer, &x->dims, axis, 1, indices->dims);
    if (!indices->live) {
        const double *given = uf_values(indices);
        int64_t *chosen = uf_import_alloc(importer, indices->count, sizeof *chosen);
        for (int64_t i = 0; i < indices->count; i++)
            chosen[i] = fabs(given[i]) <= (double)size ? (int64_t)given[i] + (given[i] < 0 ? size : 0) : -1;
        return uf_reshape(uf_gather(x, axis, chosen, indices->count), dims);
    }
    if (!size || size > UF_MAX_VALUE_ROWS)
        uf_reject(importer, UNFLIP_ERROR_LIMIT, "computed indices need an axis of 1 to %d",
                  UF_MAX_VALUE_ROWS);
    uf_expr *y = uf_expr_new(importer, UF_EXPR_TAKE, dims,
                             (uf_expr *[]){indices, uf_move_axes_last(x, ~(1U << axis))}, 2);
    y->type = x->type;
    y->columns = uf_axes_from(0, dims.count) & ~uf_axes_from(axis, axis + indices->dims.count);
    return y;
}

uf_expr *uf_resample(uf_expr *x, int axis, int64_t size, int64_t taps, const int64_t *indices,
                     const double *weights) {
    uf_dims dims = x->dims;
    dims.at[axis] = size;
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_RESAMPLE, dims, &x, 1);
    y->axis = axis, y->taps = taps, y->indices = indices, y->weights = weights;
    if (y->live) {
        y->columns = uf_natural_columns(x) & ~(1U << axis);
        return y;
    }
    const int64_t inner = uf_strides(&dims).at[axis];
    double *values = begin_folding(y);
    const double *from = y->count ? uf_values(x) : NULL;
    for (int64_t i = 0; i < y->count; i++) {
        const double *line = from + i / inner / size * x->dims.at[axis] * inner + i % inner;
        for (int64_t k = 0, tap = i / inner % size * taps; k < taps; k++)
            values[i] += weights[tap + k] * line[indices[tap + k] * inner];
    }
    return settle(y);
}

uf_expr *uf_layer(const uf_op_descriptor *kind, uf_dims dims, uf_axes columns, uf_expr *const *in,
                  int inputs) {
    uf_expr *y = uf_expr_new(in[0]->importer, UF_EXPR_LAYER, dims, in, inputs);
    y->layer = kind, y->columns = columns;
    return y;
}
