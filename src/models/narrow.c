/* Turns a graph of f32 into one of bf16 or int8, so that an architecture is written once for every type.
 *
 * The layers' products and the head over the vocabulary get narrow weights. In bf16 their inputs, and the
 * layers' results, are stored in that type. In int8 each input gains sites for its scale and its whole
 * numbers. */
#include <stdio.h>

#include "models/model.h"
#include "ops/ops.h"

/* What has become of an op of the f32 graph. Each is a number in the new one. */
typedef struct {
    int op;
    int row_scale;
    int by_row, by_map; /* its whole numbers, under the scale of each row or of the whole map */
    bool stays_f32;
} renumbering;

typedef struct {
    uf_graph *graph;
    const uf_op *old;
    renumbering *new;
    int logits;
    unflip_error *err;
} narrowing;

static bool has_window(const uf_op *op) {
    return op->maps[0].count > 1;
}

/* A narrow kernel takes a window's rows a vector at a time, so the few channels of an image do not suit it.
 */
static bool suits_narrow_kernel(const narrowing *n, int number) {
    const uf_op *op = &n->old[number];
    return uf_op_multiplies_weights(op) && (op->layer != UF_NONE || number == n->logits) &&
           (!has_window(op) || n->old[op->in[0]].value.width % UF_LANES == 0);
}

static bool is_narrowed(const narrowing *n, int number) {
    return suits_narrow_kernel(n, number) &&
           (n->graph->type == UF_INT8 || !n->new[n->old[number].in[0]].stays_f32);
}

/* A product of f32 reads its input where it lies, and cannot widen it. */
static bool needs_f32_inputs(const narrowing *n, int number) {
    const uf_op *op = &n->old[number];
    return op->kind->needs_f32_inputs || (uf_op_multiplies_weights(op) && !suits_narrow_kernel(n, number));
}

static bool narrow_weights(const narrowing *n, int number) {
    uf_graph *graph = n->graph;
    uf_param *weights = &graph->params.items[number], scales = {.rows = 1, .columns = weights->rows};
    if (weights->type == graph->type) /* tied to weights that came before */
        return true;
    weights->type = graph->type;
    weights->scales = (int)graph->params.count;
    snprintf(scales.name, sizeof scales.name, "%.*s.scale", UF_NAME_SIZE, weights->name);
    return graph->type != UF_INT8 || UF_PUSH(&graph->params, scales, n->err);
}

/* It is named after the first product that reads it. */
static int add_step(const narrowing *n, const uf_op *user, const char *suffix, const uf_op_descriptor *kind,
                    int first, int second) {
    uf_op op = uf_op_new(kind);
    snprintf(op.name, sizeof op.name, "%.*s%s", UF_NAME_SIZE - UF_SUFFIX_SIZE, user->name, suffix);
    snprintf(op.role, sizeof op.role, "%.*s%s", UF_NAME_SIZE - UF_SUFFIX_SIZE, user->role, suffix);
    op.stack = user->stack, op.layer = user->layer, op.in_branch = user->in_branch;
    op.in[0] = first, op.in[1] = second;
    op.value.type = kind == &uf_op_quantize ? UF_INT8 : UF_F32;
    return first == UF_NONE ? UF_NONE : uf_graph_add_op(n->graph, op, n->err);
}

/* Rows that one sum adds up must share their scale, so a window takes that of the whole map. So does a
 * stride, whose rows are not its input's. */
static bool quantize_input(const narrowing *n, renumbering *input, uf_op *user) {
    const bool by_map = user->maps[0].reach != UF_SAME_ROW;
    int *quantized = by_map ? &input->by_map : &input->by_row;
    if (!*quantized) {
        if (!input->row_scale)
            input->row_scale = add_step(n, user, "_scale", &uf_op_row_scale, input->op, UF_NONE);
        const int scale = by_map
                              ? add_step(n, user, "_map_scale", &uf_op_map_scale, input->row_scale, UF_NONE)
                              : input->row_scale;
        *quantized =
            scale == UF_NONE ? UF_NONE : add_step(n, user, "_input", &uf_op_quantize, input->op, scale);
    }
    if (*quantized == UF_NONE)
        return false;
    user->in[0] = *quantized;
    user->in[1] = n->graph->ops.items[*quantized].in[1];
    user->maps[1].reach = by_map ? UF_FIRST_ROW : UF_SAME_ROW;
    user->inputs = 2;
    return true;
}

static bool copy_op(const narrowing *n, int number) {
    uf_graph *graph = n->graph;
    uf_op op = n->old[number];
    for (int i = 0; i < op.inputs; i++)
        op.in[i] = n->new[op.in[i]].op;
    if (is_narrowed(n, number)) {
        if (!narrow_weights(n, op.weights) ||
            (graph->type == UF_INT8 && !quantize_input(n, &n->new[n->old[number].in[0]], &op)))
            return false;
        if (graph->type == UF_BF16) {
            graph->ops.items[op.in[0]].value.type = UF_BF16;
            op.value.type = n->new[number].stays_f32 ? UF_F32 : UF_BF16;
        }
    }
    n->new[number].op = (int)graph->ops.count;
    return UF_PUSH(&graph->ops, op, n->err);
}

static bool copy_ops(const narrowing *n, size_t count) {
    uf_entry_point *const entries = n->graph->entries.items, *const end = entries + n->graph->entries.count;
    for (size_t i = 0; i < count; i++)
        for (int input = 0; needs_f32_inputs(n, (int)i) && input < n->old[i].inputs; input++)
            n->new[n->old[i].in[input]].stays_f32 = true;
    for (const uf_entry_point *entry = entries; entry < end; entry++)
        for (size_t i = 0; i < entry->outputs.count; i++) /* callers read floats; a decoder reads any type */
            n->new[entry->outputs.items[i].op].stays_f32 |= entry->stepwise || n->logits == UF_NONE;
    for (size_t i = 0; i < count; i++)
        if (!copy_op(n, (int)i))
            return false;
    for (uf_entry_point *entry = entries; entry < end; entry++)
        for (size_t i = 0; i < entry->outputs.count; i++)
            entry->outputs.items[i].op = n->new[entry->outputs.items[i].op].op;
    return true;
}

bool uf_model_narrow(uf_model *model, uf_type type, unflip_error *err) {
    uf_graph *graph = &model->graph;
    const size_t count = graph->ops.count;
    const narrowing n = {.graph = graph,
                         .old = graph->ops.items,
                         .new = UF_NEW(renumbering, count, err),
                         .logits = uf_graph_output(graph, UNFLIP_WRITE),
                         .err = err};
    if (!n.new)
        return false;
    graph->type = type;
    memset(&graph->ops, 0, sizeof graph->ops);
    /* Scales have no source: they are made with their weights. */
    const bool ok = copy_ops(&n, count) && UF_EXTEND(&model->sources, graph->params.count, err);
    free((uf_op *)n.old);
    free(n.new);
    return ok;
}
