/* The tensors of an imported graph, as expressions over a few primitives. Every ONNX operator is written
 * once, with the functions here.
 *
 * A tensor is live if it depends on an input's values. A primitive of constants is computed at once; one of
 * live tensors is recorded, and becomes an op later. A view, such as a slice or a transposition, computes
 * nothing: whoever reads it traces its elements back to where they lie.
 *
 * An import stops at its first error by a jump, so nothing here returns a failure. All its memory is one
 * arena. */
#ifndef UF_MODELS_ONNX_EXPR_H
#define UF_MODELS_ONNX_EXPR_H

#include <setjmp.h>

#include "models/model.h"
#include "models/onnx/file.h"
#include "ops/general.h"

enum { UF_MAX_AXES = 2 * UF_MAX_ONNX_RANK };

/* A tensor's sizes, or another short list of whole numbers. */
typedef struct {
    int count;
    int64_t at[UF_MAX_AXES];
} uf_dims;

typedef unsigned uf_axes; /* a bit for each */

typedef enum {
    UF_EXPR_RESHAPE, /* the views come first */
    UF_EXPR_STRIDED,
    UF_EXPR_GATHER,
    UF_EXPR_CONCAT,
    UF_EXPR_CONSTANT,
    UF_EXPR_INPUT,
    UF_EXPR_ELEMENTWISE,
    UF_EXPR_REDUCE,
    UF_EXPR_PRODUCT, /* in[0] times the transpose of in[1] */
    UF_EXPR_TAKE,    /* rows of in[1], by the indices in[0] */
    UF_EXPR_RESAMPLE,
    UF_EXPR_LAYER,    /* one op of the kind `layer`, of in[0]; the other inputs are its params */
    UF_EXPR_ATTENTION /* of queries, keys, values and perhaps a mask */
} uf_expr_kind;

typedef struct uf_expr uf_expr;

typedef struct {
    const uf_onnx_file *file;
    uf_model *model;
    unflip_error *err;
    jmp_buf failed;
    uf_arena memory;
    size_t bytes;              /* taken from it */
    UF_ARRAY(uf_expr *) exprs; /* each comes after its inputs */
    uf_map names;              /* to places in `exprs` */
    const UfProto__Node *node; /* the one at hand, or NULL */
    bool by_shape;             /* its inputs depend on the shape of a live tensor */
} uf_importer;

struct uf_expr {
    uf_importer *importer;
    const UfProto__Node *node;
    int number;
    uf_expr_kind kind;
    uf_onnx_type_number type;
    uf_dims dims;
    int64_t count;
    bool live;
    bool by_shape; /* a constant that may differ for inputs of other shapes */
    int depth;     /* views between it and what they show */
    int inputs;
    uf_expr **in;    /* a layer's params and attention's mask may be NULL */
    uf_axes columns; /* those that run along a row where it is stored; the others count the rows */

    double *values;                 /* a constant's, once they are known */
    const UfProto__Tensor *tensor;  /* where the file holds the constant */
    const uf_stored_tensor *stored; /* and where its bytes are on disk */

    int64_t offset;         /* strided: in its input. An input: among the feed's arrays */
    uf_dims strides;        /* strided */
    int axis;               /* gather, concat, resample. An input: its place among the ports */
    const int64_t *indices; /* gather. Resample: [size, taps]. Concat: where each input starts */
    const double *weights;  /* resample */
    int64_t taps;

    uf_function function;
    uf_line_function line_function;
    uf_axes reduced;
    const uf_op_descriptor *layer;
    uf_attributes attributes;
    uf_expr *activated;             /* an element-wise tensor is `attributes.activation` of this one */
    bool mask_replaces, zeroes_nan; /* attention, as in uf_attention_mask */

    bool needed; /* by an output */
    int op;      /* that computes it, or UF_NONE */
};

/* expr.c */

_Noreturn void uf_stop_import(uf_importer *importer); /* with the error that has been set */
#define uf_reject(importer, ...) (uf_set_error((importer)->err, __VA_ARGS__), uf_stop_import(importer))
#define uf_expect(importer, condition, ...)                                                                  \
    ((condition) ? (void)0 : uf_reject(importer, UNFLIP_ERROR_FORMAT, __VA_ARGS__))
#define uf_must(importer, succeeds) ((succeeds) ? (void)0 : uf_stop_import(importer))

void *uf_import_alloc(uf_importer *importer, int64_t count, size_t size); /* zeroed */

/* Its type is its first input's, and it is live if any input is. */
uf_expr *uf_expr_new(uf_importer *importer, uf_expr_kind kind, uf_dims dims, uf_expr *const *in, int inputs);
uf_expr *uf_constant(uf_importer *importer, uf_onnx_type_number type, uf_dims dims); /* zeros, to fill in */
uf_expr *uf_number_like(const uf_expr *like, double value);                          /* of like's type */
uf_expr *uf_file_tensor(uf_importer *importer, const UfProto__Tensor *tensor, const uf_stored_tensor *stored);

/* A constant's elements, in C order. A live tensor is refused. */
const double *uf_values(uf_expr *x);
bool uf_is_filled_with(uf_expr *x, double value); /* false for a live one */

static inline bool uf_is_view(const uf_expr *x) {
    return x->kind <= UF_EXPR_CONCAT;
}

static inline bool uf_is_number(const uf_expr *x) {
    return !x->live && x->count == 1;
}

static inline bool uf_is_float(const uf_expr *x) {
    return uf_onnx_type_of(x->type)->is_float;
}

/* Counting from the end where `axis` is negative; 1 before the first axis, as broadcasting has it. */
static inline int64_t uf_size_at(const uf_expr *x, int axis) {
    return axis >= 0 ? x->dims.at[axis] : x->dims.count + axis < 0 ? 1 : x->dims.at[x->dims.count + axis];
}

static inline uf_axes uf_axes_from(int first, int end) {
    return first < end ? (1U << end) - (1U << first) : 0;
}

static inline uf_axes uf_last_axis(const uf_expr *x) {
    return x->dims.count > 0 ? 1U << (x->dims.count - 1) : 0;
}

int64_t uf_count_along(const uf_dims *dims, uf_axes axes);
uf_axes uf_long_axes(const uf_dims *dims); /* those of a size other than 1 */
uf_dims uf_strides(const uf_dims *dims);
bool uf_same_dims(const uf_dims *a, const uf_dims *b);
void uf_append_dim(uf_importer *importer, uf_dims *dims, int64_t size);
/* With `removed` axes from `axis` on replaced by others. */
uf_dims uf_splice_dims(uf_importer *importer, const uf_dims *dims, int axis, int removed, uf_dims inserted);
uf_dims uf_broadcast_dims(uf_importer *importer, const uf_dims *a, const uf_dims *b);

/* views.c */

uf_expr *uf_reshape(uf_expr *x, uf_dims dims);
uf_expr *uf_retype(uf_expr *x, uf_onnx_type_number type); /* the same numbers */
uf_expr *uf_transpose(uf_expr *x, uf_dims order);
uf_expr *uf_swap_axes(uf_expr *x, int a, int b);
uf_expr *uf_move_axes_last(uf_expr *x, uf_axes axes);
uf_expr *uf_expand(uf_expr *x, uf_dims dims);
uf_expr *uf_slice(uf_expr *x, int axis, int64_t first, int64_t count, int64_t step);
uf_expr *uf_gather(uf_expr *x, int axis, const int64_t *indices, int64_t count);
uf_expr *uf_concat(uf_expr *const *parts, int count, int axis);
uf_expr *uf_pad(uf_expr *x, int axis, int64_t before, int64_t after, uf_expr *fill);

/* Evenly spaced elements of a tensor, in C order. */
typedef struct {
    uf_expr *of;
    int64_t first, step, count;
} uf_run;

/* Follows a run through views, for as many of its elements as stay evenly spaced: at least one. */
uf_run uf_trace(uf_run run);

/* The same, as rows and columns of the tensor that it ends in, which is left in `run`. */
uf_piece uf_trace_stored(uf_run *run);

/* The columns with which x would be stored as its elements already lie. */
uf_axes uf_natural_columns(uf_expr *x);

/* compute.c */

/* Operands are broadcast. Those that the function lacks are NULL. */
uf_expr *uf_ternary(uf_function function, uf_expr *a, uf_expr *b, uf_expr *c);
uf_expr *uf_binary(uf_function function, uf_expr *a, uf_expr *b);
uf_expr *uf_unary(uf_function function, uf_expr *a);
uf_expr *uf_with_number(uf_function function, uf_expr *a, double b);
uf_expr *uf_cast(uf_expr *x, uf_onnx_type_number type);
uf_expr *uf_reduce(uf_line_function function, uf_expr *x, uf_axes axes); /* reduced axes keep size 1 */
uf_expr *uf_matrix_product(uf_expr *a, uf_expr *b);                      /* as NumPy's matmul */
uf_expr *uf_take(uf_expr *x, int axis, uf_expr *indices);                /* as NumPy's take */
uf_expr *uf_resample(uf_expr *x, int axis, int64_t size, int64_t taps, const int64_t *indices,
                     const double *weights);
/* `in` has the live input, and then each param or NULL. */
uf_expr *uf_layer(const uf_op_descriptor *kind, uf_dims dims, uf_axes columns, uf_expr *const *in,
                  int inputs);

/* patterns.c: each returns a tensor of the same values that a fast op computes, or else x. */
uf_expr *uf_match_elementwise(uf_expr *x);
uf_expr *uf_match_product(uf_expr *x);

#endif
