/* One graph for texts of every length, so that they can share a batch. It is the graph of the longest text,
 * if that of a short one is the same with fewer rows. */
#include "models/onnx/import.h"
#include "models/variants.h"

typedef struct {
    size_t longest, shorter;
} lengths;

static bool counts_tokens(lengths l, size_t a, size_t b) {
    return a == l.longest && b == l.shorter;
}

static bool values_agree(lengths l, const uf_value *a, const uf_value *b) {
    bool same = a->shape.rank == b->shape.rank && a->channel_axis == b->channel_axis &&
                a->width == b->width && a->heads == b->heads;
    bool by_token = false;
    for (int axis = 0; same && axis < a->shape.rank; axis++) {
        const bool varies = counts_tokens(l, a->shape.sizes[axis], b->shape.sizes[axis]);
        same = varies || a->shape.sizes[axis] == b->shape.sizes[axis];
        by_token |= varies && axis != a->channel_axis;
    }
    return same && (by_token ? counts_tokens(l, a->rows, b->rows) : a->rows == b->rows);
}

/* The short text's mask must be the corner of the long one's. */
static bool masks_agree(const uf_op *long_op, const uf_op *short_op) {
    const uf_attention_mask *a = long_op->attributes.more, *b = short_op->attributes.more;
    bool same = a->planes == b->planes && a->queries >= b->queries && a->keys >= b->keys &&
                a->replaces == b->replaces && a->zeroes_nan == b->zeroes_nan &&
                (!b->planes || short_op->attributes.more_size > sizeof *b);
    for (size_t row = 0; same && row < (size_t)b->planes * b->queries; row++)
        same = !memcmp(a->values + (row / b->queries * a->queries + row % b->queries) * uf_padded(a->keys),
                       b->values + row * uf_padded(b->keys), b->keys * sizeof(float));
    return same;
}

static bool attributes_agree(const uf_op *long_op, const uf_op *short_op) {
    const uf_attributes *a = &long_op->attributes, *b = &short_op->attributes;
    if (a->scale != b->scale || a->epsilon != b->epsilon || a->group != b->group ||
        a->activation != b->activation)
        return false;
    if (long_op->kind == &uf_op_masked_softmax)
        return masks_agree(long_op, short_op);
    const bool fits = long_op->kind == &uf_op_constant ? a->more_size >= b->more_size && !a->more == !b->more
                                                       : a->more_size == b->more_size;
    return fits && (!a->more || !b->more || !memcmp(a->more, b->more, b->more_size));
}

/* Of the ops that read rows other than their own, only these follow a text's length. */
static bool may_read_all_rows(const uf_op *op) {
    return op->kind == &uf_op_pool || uf_op_is_attention(op);
}

static bool ops_agree(lengths l, const uf_op *a, const uf_op *b) {
    bool same = a->kind == b->kind && a->kind != &uf_op_input && a->inputs == b->inputs &&
                !memcmp(a->params, b->params, sizeof a->params) && values_agree(l, &a->value, &b->value) &&
                attributes_agree(a, b);
    for (int i = 0; same && i < a->inputs; i++)
        same =
            a->in[i] == b->in[i] && a->maps[i].reach == b->maps[i].reach &&
            (a->maps[i].reach <= UF_FIRST_ROW || (a->maps[i].reach == UF_ALL_ROWS && may_read_all_rows(a)));
    return same;
}

bool uf_free_length(uf_model *longest, size_t longest_tokens, const uf_model *shorter,
                    size_t shorter_tokens) {
    const lengths l = {longest_tokens, shorter_tokens};
    uf_op *ops = longest->graph.ops.items;
    const uf_op *short_ops = shorter->graph.ops.items;
    bool same = longest_tokens > shorter_tokens && longest->graph.ops.count == shorter->graph.ops.count &&
                uf_same_params(longest, shorter);
    for (size_t i = 0; same && i < longest->graph.ops.count; i++)
        same = ops_agree(l, &ops[i], &short_ops[i]);
    for (size_t i = 0; same && i < longest->graph.ops.count; i++) {
        uf_shape shape = ops[i].value.shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (counts_tokens(l, shape.sizes[axis], short_ops[i].value.shape.sizes[axis]))
                shape.sizes[axis] = UF_TOKENS;
        uf_value_set_shape(&ops[i].value, shape, ops[i].value.channel_axis);
    }
    return same;
}
