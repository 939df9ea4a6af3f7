/* Turns a graph of f32 into one of a narrow type, so that an architecture is written once for every type.
 *
 * The layers' products and the head over the vocabulary get narrow weights. In bf16 and f16 their inputs, and
 * the layers' results, are stored in that type. In int8 and int4 each input gains sites for its scale and its
 * whole numbers. A pure type then rounds all else too. */
#include <stdio.h>

#include "models/model.h"
#include "ops/general.h"

/* What has become of an op of the f32 graph. Each is a number in the new one. */
typedef struct {
    int op;
    int row_scale, outliers; /* the scale of each row: alone, and with the outliers */
    int by_row, by_map;      /* its whole numbers, under the scale of each row or of the whole map */
    bool stays_f32;
} renumbering;

typedef struct {
    uf_graph *graph;
    const uf_op *old;
    renumbering *new;
    int logits;
    bool keeps_outliers; /* in the inputs of fully connected layers; and their greatest weights, as floats */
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
           (uf_is_integer(n->graph->type) || !n->new[n->old[number].in[0]].stays_f32);
}

/* A product of f32 reads its input where it lies, and cannot widen it. */
static bool needs_f32_inputs(const narrowing *n, int number) {
    const uf_op *op = &n->old[number];
    return op->kind->needs_f32_inputs || (uf_op_multiplies_weights(op) && !suits_narrow_kernel(n, number));
}

/* Returns its number, or 0. */
static int add_companion(const narrowing *n, int weights, const char *suffix, uf_param companion) {
    uf_graph *graph = n->graph;
    snprintf(companion.name, sizeof companion.name, "%.*s%s", UF_NAME_SIZE, graph->params.items[weights].name,
             suffix);
    return UF_PUSH(&graph->params, companion, n->err) ? (int)graph->params.count - 1 : 0;
}

/* The gains of the norm that the op reads, or 0. */
static int input_gains(const narrowing *n, int op) {
    const uf_op *input = &n->old[n->old[op].in[0]];
    return input->kind == &uf_op_norm && input->weights != UF_NONE ? input->weights : 0;
}

/* The head over the vocabulary is too sensitive for four bits. Its greatest inputs are where the last norm's
 * gains are greatest. */
static bool narrow_weights(const narrowing *n, int op) {
    const int number = n->old[op].weights;
    uf_param w = n->graph->params.items[number];
    if (w.type != UF_F32) /* tied to weights that came before */
        return true;
    w.type = op == n->logits ? uf_operand_type(n->graph->type) : n->graph->type;
    const uf_param scales = {.rows = 1, .columns = w.rows},
                   groups = {.rows = w.rows,
                             .columns = UF_CEIL_DIV(w.columns, UF_GROUP),
                             .packed = true,
                             .type = UF_INT8},
                   precise = {.rows = w.rows, .columns = UF_PRECISE_STEPS, .packed = true},
                   steps = {.rows = 1, .columns = UF_PRECISE_STEPS, .derived = true};
    bool ok = !uf_is_integer(w.type) || (w.scales = add_companion(n, number, ".scale", scales));
    if (w.type == UF_INT4)
        ok = ok && (w.groups = add_companion(n, number, ".group_scale", groups));
    w.input_gains = n->keeps_outliers && op == n->logits ? input_gains(n, op) : 0;
    if (n->keeps_outliers && (op != n->logits || w.input_gains) && n->old[op].maps[0].reach == UF_SAME_ROW &&
        w.columns >= UF_LANES)
        ok = ok && (w.precise = add_companion(n, number, ".precise", precise)) &&
             (w.precise_steps = add_companion(n, number, ".precise_steps", steps));
    n->graph->params.items[number] = w;
    return ok;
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
    if (kind == &uf_op_row_scale && n->keeps_outliers && user->maps[0].reach == UF_SAME_ROW)
        op.value.width = UF_SCALE_WITH_OUTLIERS;
    return first == UF_NONE ? UF_NONE : uf_graph_add_op(n->graph, op, n->err);
}

/* Rows that one sum adds up must share their scale, so a window takes that of the whole map. So does a
 * stride, whose rows are not its input's. */
static bool quantize_input(const narrowing *n, renumbering *input, uf_op *user) {
    const bool by_map = user->maps[0].reach != UF_SAME_ROW;
    int *quantized = by_map ? &input->by_map : &input->by_row;
    if (!*quantized) {
        int *row_scale = n->keeps_outliers && !by_map ? &input->outliers : &input->row_scale;
        if (!*row_scale)
            *row_scale = add_step(n, user, "_scale", &uf_op_row_scale, input->op, UF_NONE);
        const int scale =
            by_map ? add_step(n, user, "_map_scale", &uf_op_map_scale, *row_scale, UF_NONE) : *row_scale;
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
        if (!narrow_weights(n, number) ||
            (uf_is_integer(graph->type) && !quantize_input(n, &n->new[n->old[number].in[0]], &op)))
            return false;
        if (!uf_is_integer(graph->type)) {
            graph->ops.items[op.in[0]].value.type = graph->type;
            op.value.type = n->new[number].stays_f32 ? UF_F32 : graph->type;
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

static bool finds_indices(const uf_op *op) {
    return op->kind == &uf_op_general_reduce &&
           *(const uf_line_function *)op->attributes.more == UF_LINE_ARGMAX;
}

/* Marks the values from which indices are worked out, which no 16 bits would hold. */
static void mark_indices(const uf_graph *graph, bool *indices) {
    for (size_t i = graph->ops.count; i-- > 0;) {
        const uf_op *op = &graph->ops.items[i];
        if (op->kind == &uf_op_general_take)
            indices[op->in[0]] = true;
        for (int input = 0; indices[i] && !finds_indices(op) && !op->kind->product && input < op->inputs;
             input++)
            indices[op->in[input]] = true;
        indices[i] |= finds_indices(op);
    }
}

/* As after PyTorch's model.half(): every weight, the inputs of products, and whatever comes of those. That
 * leaves out an imported graph's masks and whole numbers. What is not yet narrow stays where ops read it. */
static bool round_the_rest(uf_graph *graph, unflip_error *err) {
    const uf_type wide = graph->type == UF_F16 ? UF_WIDE_F16 : UF_WIDE_BF16;
    bool *indices = UF_NEW(bool, graph->ops.count, err);
    if (!indices)
        return false;
    mark_indices(graph, indices);
    for (size_t i = 0; i < graph->ops.count; i++) {
        uf_op *op = &graph->ops.items[i];
        bool rounded = false;
        for (int slot = 0; !indices[i] && slot < UF_MAX_PARAMS; slot++) {
            uf_param *param = op->params[slot] == UF_NONE ? NULL : &graph->params.items[op->params[slot]];
            rounded |= param && !param->derived;
            if (param && !param->derived && param->type == UF_F32)
                param->type = wide;
        }
        for (int input = 0; input < op->inputs; input++) {
            uf_value *read = &graph->ops.items[op->in[input]].value;
            if (op->kind->product && read->type == UF_F32 && !indices[op->in[input]])
                read->type = wide;
            rounded |= read->type != UF_F32;
        }
        if (rounded && !indices[i] && op->value.type == UF_F32)
            op->value.type = wide;
    }
    free(indices);
    return true;
}

/* A model whose attention is all causal puts enormous activations on its first token. */
static bool is_decoder_only(const uf_graph *graph) {
    bool causal = false;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++) {
        if (op->kind == &uf_op_scores && !op->attributes.causal)
            return false;
        causal |= op->kind == &uf_op_scores;
    }
    return causal;
}

bool uf_model_narrow(uf_model *model, uf_type type, unflip_error *err) {
    uf_graph *graph = &model->graph;
    const size_t count = graph->ops.count;
    const narrowing n = {.graph = graph,
                         .old = graph->ops.items,
                         .new = UF_NEW(renumbering, count, err),
                         .logits = uf_graph_output(graph, UNFLIP_WRITE),
                         .keeps_outliers = type == UF_INT4 || (type == UF_INT8 && (model->has_outliers ||
                                                                                   is_decoder_only(graph))),
                         .err = err};
    if (!n.new)
        return false;
    graph->type = type;
    memset(&graph->ops, 0, sizeof graph->ops);
    /* Scales have no source: they are made with their weights. */
    const bool ok = copy_ops(&n, count) && (!graph->pure || round_the_rest(graph, err)) &&
                    UF_EXTEND(&model->sources, graph->params.count, err);
    free((uf_op *)n.old);
    free(n.new);
    return ok;
}
