#include "models/onnx/expr.h"

enum { MOST_EXPRS = 4 * UF_MAX_ONNX_NODES, MOST_DEPTH = 1024 };
static const int64_t MOST_ELEMENTS = INT32_MAX;

#ifdef UF_FUZZING /* so that the fuzzer spends its time on small graphs */
static const size_t MOST_BYTES = (size_t)32 << 20;
#else
static const size_t MOST_BYTES = (size_t)4 << 30;
#endif

void uf_stop_import(uf_importer *importer) {
    longjmp(importer->failed, 1);
}

void *uf_import_alloc(uf_importer *importer, int64_t count, size_t size) {
    if ((uint64_t)count > (MOST_BYTES - importer->bytes) / size)
        uf_reject(importer, UNFLIP_ERROR_LIMIT,
                  "folding constants and planning copies takes more than %zu MB", MOST_BYTES >> 20);
    importer->bytes += (size_t)count * size;
    void *memory = uf_arena_alloc(&importer->memory, (size_t)count * size + 1, importer->err);
    uf_must(importer, memory);
    return memset(memory, 0, (size_t)count * size);
}

/* Sizes of 0 count as 1 in the limit, so that no product of some sizes can overflow either. */
static int64_t count_within_limit(uf_importer *importer, const uf_dims *dims) {
    int64_t bound = 1;
    for (int axis = 0; axis < dims->count; axis++) {
        uf_expect(importer, dims->at[axis] >= 0, "a tensor would have a negative size");
        if (dims->at[axis] > MOST_ELEMENTS / bound)
            uf_reject(importer, UNFLIP_ERROR_LIMIT, "a tensor would have more than %d elements", INT32_MAX);
        bound *= UF_MAX(1, dims->at[axis]);
    }
    return uf_count_along(dims, ~0U);
}

uf_expr *uf_expr_new(uf_importer *importer, uf_expr_kind kind, uf_dims dims, uf_expr *const *in, int inputs) {
    uf_expr *x = uf_import_alloc(importer, 1, sizeof *x);
    *x = (uf_expr){.importer = importer,
                   .node = importer->node,
                   .number = (int)importer->exprs.count,
                   .kind = kind,
                   .type = inputs ? in[0]->type : UF_ONNX_FLOAT,
                   .dims = dims,
                   .count = count_within_limit(importer, &dims),
                   .inputs = inputs,
                   .in = uf_import_alloc(importer, inputs, sizeof(uf_expr *)),
                   .by_shape = importer->by_shape,
                   .op = UF_NONE};
    x->columns = uf_last_axis(x);
    for (int i = 0; i < inputs; i++) {
        if (!(x->in[i] = in[i]))
            continue;
        x->live |= in[i]->live;
        x->by_shape |= in[i]->by_shape;
        x->depth = uf_is_view(x) ? UF_MAX(x->depth, in[i]->depth + 1) : 0;
    }
    if (!x->count) /* nothing is left of its inputs */
        x->kind = UF_EXPR_CONSTANT, x->live = false, x->inputs = 0;
    x->by_shape &= !x->live;
    if (x->depth > MOST_DEPTH || importer->exprs.count == MOST_EXPRS)
        uf_reject(importer, UNFLIP_ERROR_LIMIT,
                  "the graph has more than %d steps, or %d layout steps in a row", MOST_EXPRS, MOST_DEPTH);
    uf_must(importer, UF_PUSH(&importer->exprs, x, importer->err));
    return x;
}

uf_expr *uf_constant(uf_importer *importer, uf_onnx_type_number type, uf_dims dims) {
    uf_expr *x = uf_expr_new(importer, UF_EXPR_CONSTANT, dims, NULL, 0);
    x->type = type;
    x->values = uf_import_alloc(importer, x->count, sizeof(double));
    return x;
}

uf_expr *uf_number_like(const uf_expr *like, double value) {
    uf_expr *x = uf_constant(like->importer, like->type, (uf_dims){0});
    x->values[0] = uf_is_float(x) && x->type != UF_ONNX_DOUBLE ? (float)value : value;
    return x;
}

uf_expr *uf_file_tensor(uf_importer *importer, const UfProto__Tensor *tensor,
                        const uf_stored_tensor *stored) {
    uf_stored_tensor described = {0};
    uf_must(importer, uf_onnx_describe_tensor(tensor, &described, importer->err) ||
                          uf_fail_at(importer->err, "the tensor \"%s\"", uf_or_empty(tensor->name)));
    uf_dims dims = {0};
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        uf_append_dim(importer, &dims, tensor->dims[axis]);
    uf_expr *x = uf_expr_new(importer, UF_EXPR_CONSTANT, dims, NULL, 0);
    x->type = (uf_onnx_type_number)tensor->data_type;
    x->tensor = tensor, x->stored = stored;
    return x;
}

const double *uf_values(uf_expr *x) {
    uf_importer *importer = x->importer;
    if (x->live)
        uf_reject(importer, UNFLIP_ERROR_UNSUPPORTED,
                  "a shape, an axis or another setting depends on the values of the model's inputs");
    if (x->values)
        return x->values;
    double *values = uf_import_alloc(importer, x->count, sizeof *values);
    if (x->stored)
        importer->file->read_by_value[x->stored - importer->file->stored] = true;
    if (x->tensor)
        uf_must(importer, uf_onnx_read_tensor(x->tensor, x->stored, (size_t)x->count, values, importer->err));
    for (int64_t done = 0; !x->tensor && done < x->count;) {
        const uf_run run = uf_trace((uf_run){x, done, 1, x->count - done});
        const double *from = uf_values(run.of) + run.first;
        for (int64_t i = 0; i < run.count; i++)
            values[done++] = from[i * run.step];
    }
    return x->values = values;
}

bool uf_is_filled_with(uf_expr *x, double value) {
    if (x->live)
        return false;
    const double *values = uf_values(x);
    for (int64_t i = 0; i < x->count; i++)
        if (values[i] != value)
            return false;
    return true;
}

int64_t uf_count_along(const uf_dims *dims, uf_axes axes) {
    int64_t count = 1;
    for (int axis = 0; axis < dims->count; axis++)
        count *= axes >> axis & 1 ? dims->at[axis] : 1;
    return count;
}

uf_axes uf_long_axes(const uf_dims *dims) {
    uf_axes axes = 0;
    for (int axis = 0; axis < UF_MIN(dims->count, UF_MAX_AXES); axis++)
        axes |= (uf_axes)(dims->at[axis] != 1) << axis;
    return axes;
}

uf_dims uf_strides(const uf_dims *dims) {
    uf_dims strides = {dims->count};
    for (int axis = dims->count; axis-- > 0;)
        strides.at[axis] = axis + 1 < dims->count ? strides.at[axis + 1] * dims->at[axis + 1] : 1;
    return strides;
}

bool uf_same_dims(const uf_dims *a, const uf_dims *b) {
    return a->count == b->count && !memcmp(a->at, b->at, (size_t)a->count * sizeof *a->at);
}

void uf_append_dim(uf_importer *importer, uf_dims *dims, int64_t size) {
    if (dims->count == UF_MAX_AXES)
        uf_reject(importer, UNFLIP_ERROR_LIMIT, "a tensor would have more than %d axes", UF_MAX_ONNX_RANK);
    dims->at[dims->count++] = size;
}

uf_dims uf_splice_dims(uf_importer *importer, const uf_dims *dims, int axis, int removed, uf_dims inserted) {
    uf_dims result = *dims;
    result.count = axis;
    for (int i = 0; i < inserted.count; i++)
        uf_append_dim(importer, &result, inserted.at[i]);
    for (int i = axis + removed; i < dims->count; i++)
        uf_append_dim(importer, &result, dims->at[i]);
    return result;
}

uf_dims uf_broadcast_dims(uf_importer *importer, const uf_dims *a, const uf_dims *b) {
    uf_dims result = a->count > b->count ? *a : *b;
    const uf_dims *shorter = a->count > b->count ? b : a;
    for (int i = 0; i < shorter->count; i++) {
        int64_t *size = &result.at[result.count - shorter->count + i];
        uf_expect(importer, *size == shorter->at[i] || *size == 1 || shorter->at[i] == 1,
                  "the sizes %lld and %lld do not broadcast", (long long)*size, (long long)shorter->at[i]);
        *size = *size == 1 ? shorter->at[i] : *size;
    }
    return result;
}
