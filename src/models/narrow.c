/* Turns a graph of fp32 into one of bf16 or int8, so that an architecture is written once for every type.
 *
 * The layers' products and the head over the vocabulary get narrow weights. In bf16 their inputs, and the
 * layers' results, are stored rounded. In int8 each input gains two sites: a scale for each token, and whole
 * numbers. */
#include <string.h>

#include "models/model.h"

typedef struct {
    uf_graph old;
    uf_model *model;
    int *param_of, *op_of, *quantized; /* by old number */
    unflip_error *err;
} narrowing;

static bool is_narrowed(const uf_graph *graph, size_t number) {
    const uf_op *op = &graph->ops.items[number];
    return op->kind == UF_OP_LINEAR && (op->layer != UF_NONE || (int)number == graph->outputs[UNFLIP_WRITE]);
}

static bool copy_params(narrowing *n) {
    uf_graph *graph = &n->model->graph;
    const size_t count = n->old.params.count;
    for (size_t i = 0; i < n->old.ops.count; i++)
        if (is_narrowed(&n->old, i))
            n->old.params.items[n->old.ops.items[i].weights].type = graph->type;
    for (size_t i = 0; i < count; i++) {
        const uf_param *param = &n->old.params.items[i];
        uf_param scales = {.rows = 1, .columns = param->rows};
        snprintf(scales.name, sizeof scales.name, "%.*s.scale", UF_NAME_SIZE, param->name);
        n->param_of[i] = (int)graph->params.count;
        if (!UF_PUSH(&graph->params, *param, n->err) ||
            (param->type == UF_INT8 && !UF_PUSH(&graph->params, scales, n->err)))
            return false;
    }
    if (!UF_EXTEND(&n->model->sources, graph->params.count, n->err))
        return false;
    uf_source *sources = n->model->sources.items;
    for (size_t i = count; i-- > 0;) { /* scales have no source: they are made with their weights */
        const uf_source source = sources[i];
        sources[i] = (uf_source){0};
        sources[n->param_of[i]] = source;
    }
    return true;
}

/* Named after the first product that reads it. */
static bool add_step(const narrowing *n, const uf_op *user, const char *suffix, uf_op op) {
    snprintf(op.name, sizeof op.name, "%.40s%s", user->name, suffix);
    snprintf(op.role, sizeof op.role, "%.40s%s", user->role, suffix);
    op.stack = user->stack, op.layer = user->layer;
    op.weights = op.bias = UF_NONE;
    return UF_PUSH(&n->model->graph.ops, op, n->err);
}

static bool quantize_input(const narrowing *n, int old_input, uf_op *user) {
    const uf_graph *graph = &n->model->graph;
    const int x = user->in[0], scale = (int)graph->ops.count;
    if (!n->quantized[old_input]) {
        n->quantized[old_input] = scale + 1;
        if (!add_step(n, user, "_scale", (uf_op){UF_OP_SCALE, .in = {x, UF_NONE}, .width = 1}) ||
            !add_step(n, user, "_input",
                      (uf_op){UF_OP_QUANTIZE, .in = {x, scale}, .width = graph->ops.items[x].width,
                              .type = UF_INT8}))
            return false;
    }
    user->in[0] = n->quantized[old_input];
    user->in[1] = user->in[0] - 1;
    return true;
}

static int renumbered(const int *numbers, int old) {
    return old == UF_NONE ? UF_NONE : numbers[old];
}

static bool copy_ops(const narrowing *n) {
    uf_graph *graph = &n->model->graph;
    for (size_t i = 0; i < n->old.ops.count; i++) {
        uf_op op = n->old.ops.items[i];
        op.in[0] = renumbered(n->op_of, op.in[0]), op.in[1] = renumbered(n->op_of, op.in[1]);
        op.weights = renumbered(n->param_of, op.weights), op.bias = renumbered(n->param_of, op.bias);
        if (is_narrowed(&n->old, i) && graph->type == UF_BF16) {
            graph->ops.items[op.in[0]].type = UF_BF16;
            op.type = op.layer == UF_NONE ? UF_F32 : UF_BF16;
        } else if (is_narrowed(&n->old, i) && !quantize_input(n, n->old.ops.items[i].in[0], &op)) {
            return false;
        }
        n->op_of[i] = (int)graph->ops.count;
        if (!UF_PUSH(&graph->ops, op, n->err))
            return false;
    }
    for (size_t mode = 0; mode < UF_COUNT(graph->outputs); mode++)
        graph->outputs[mode] = renumbered(n->op_of, graph->outputs[mode]);
    return true;
}

bool uf_model_narrow(uf_model *model, uf_type type, unflip_error *err) {
    uf_graph *graph = &model->graph;
    int *numbers = UF_NEW(int, graph->params.count + 2 * graph->ops.count, err);
    if (!numbers)
        return false;
    narrowing n = {*graph,
                   model,
                   numbers,
                   numbers + graph->params.count,
                   numbers + graph->params.count + graph->ops.count,
                   err};
    graph->type = type;
    memset(&graph->ops, 0, sizeof graph->ops);
    memset(&graph->params, 0, sizeof graph->params);
    bool ok = copy_params(&n) && copy_ops(&n);
    uf_graph_free(&n.old);
    free(numbers);
    return ok;
}
