/* Building a graph, and asking about its ops. */
#include "graph/graph.h"

#include <stdio.h>

#include "base/pages.h"

uf_op uf_op_new(const uf_op_descriptor *kind) {
    uf_op op = {.kind = kind, .stack = "encoder", .layer = UF_NONE};
    for (int i = 0; i < UF_MAX_INPUTS; i++)
        op.in[i] = UF_NONE;
    for (int i = 0; i < UF_MAX_PARAMS; i++)
        op.params[i] = UF_NONE;
    return op;
}

void *uf_graph_alloc(uf_graph *graph, size_t size, unflip_error *err) {
    void *memory = uf_arena_alloc(&graph->tables, size, err);
    return memory ? memset(memory, 0, size) : NULL;
}

static bool within_limits(const uf_value *value, unflip_error *err) {
    double rows = 1;
    for (int axis = 0; axis < value->shape.rank; axis++)
        rows *= axis == value->channel_axis ? 1 : (double)value->shape.sizes[axis];
    return (rows <= UF_MAX_VALUE_ROWS && value->width <= UF_MAX_VALUE_ROWS) ||
           uf_fail(err, UNFLIP_ERROR_LIMIT, "its result has more than %d rows or channels",
                   UF_MAX_VALUE_ROWS);
}

/* An input that is read row for row must have the result's rows, or one row for all of them. */
static bool match_rows(const uf_graph *graph, uf_op *op, unflip_error *err) {
    for (int i = 0; i < op->inputs; i++) {
        const size_t rows = uf_input_value(graph, op, i)->rows;
        if (op->maps[i].reach != UF_SAME_ROW || rows == op->value.rows)
            continue;
        if (rows != 1)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "its inputs have different numbers of rows");
        op->maps[i].reach = UF_FIRST_ROW;
    }
    return true;
}

static bool describe(uf_graph *graph, uf_op *op, unflip_error *err) {
    for (op->inputs = 0; op->inputs < UF_MAX_INPUTS && op->in[op->inputs] != UF_NONE;)
        op->inputs++;
    if (op->inputs)
        op->stepwise = graph->ops.items[op->in[0]].stepwise;
    if (!op->kind->shape)
        uf_value_set_shape(&op->value, uf_input_value(graph, op, 0)->shape,
                           uf_input_value(graph, op, 0)->channel_axis);
    return (!op->kind->shape || op->kind->shape(graph, op, err)) && within_limits(&op->value, err) &&
           (!op->kind->map_rows || op->kind->map_rows(graph, op, err)) && match_rows(graph, op, err);
}

int uf_graph_add_op(uf_graph *graph, uf_op op, unflip_error *err) {
    if (graph->ops.count == UF_MAX_OPS)
        uf_fail(err, UNFLIP_ERROR_LIMIT, "the model has more than %d ops", UF_MAX_OPS);
    else if (!describe(graph, &op, err))
        uf_fail_at(err, "%s", op.name);
    else if (UF_PUSH(&graph->ops, op, err))
        return (int)graph->ops.count - 1;
    return UF_NONE;
}

bool uf_graph_add_output(uf_graph *graph, const char *entry_name, unflip_mode mode, const char *name, int op,
                         unflip_error *err) {
    size_t number = 0;
    while (number < graph->entries.count && strcmp(graph->entries.items[number].name, entry_name) != 0)
        number++;
    if (!UF_EXTEND(&graph->entries, number + 1, err))
        return false;
    uf_entry_point *entry = &graph->entries.items[number];
    entry->name = entry_name;
    entry->modes |= 1U << mode;
    entry->stepwise = graph->ops.items[op].stepwise;
    for (size_t i = 0; i < entry->outputs.count; i++)
        if (!strcmp(entry->outputs.items[i].name, name))
            return true;
    uf_port port = {.op = op};
    snprintf(port.name, sizeof port.name, "%s", name);
    return UF_PUSH(&entry->outputs, port, err);
}

void uf_graph_free(uf_graph *graph) {
    uf_pages_free(graph->weights_lent ? NULL : graph->weights, graph->weights_size * sizeof(float));
    for (size_t i = 0; i < graph->entries.count; i++) {
        free(graph->entries.items[i].inputs.items);
        free(graph->entries.items[i].outputs.items);
    }
    free(graph->entries.items);
    free(graph->ops.items);
    free(graph->params.items);
    uf_arena_free(&graph->tables);
}

const uf_entry_point *uf_graph_entry(const uf_graph *graph, unflip_mode mode, bool stepwise) {
    for (size_t i = 0; i < graph->entries.count; i++)
        if (graph->entries.items[i].modes & 1U << mode && graph->entries.items[i].stepwise == stepwise)
            return &graph->entries.items[i];
    return NULL;
}

int uf_graph_output(const uf_graph *graph, unflip_mode mode) {
    const uf_entry_point *last = uf_graph_entry(graph, mode, true);
    last = last ? last : uf_graph_entry(graph, mode, false);
    return last ? last->outputs.items->op : UF_NONE;
}

const char *uf_op_param_suffix(const uf_op *op, int slot) {
    return op->kind->param_suffixes[slot] ? op->kind->param_suffixes[slot] : slot ? ".bias" : "";
}

bool uf_op_reads(const uf_op *op, int other) {
    for (int i = 0; i < op->inputs; i++)
        if (op->in[i] == other)
            return true;
    return false;
}

double uf_op_rows(const uf_op *op, double tokens) {
    return op->value.rows == UF_TOKENS ? tokens : (double)op->value.rows;
}

double uf_op_row_values(const uf_op *op, double tokens) {
    if (!op->value.by_head)
        return (double)op->value.width;
    const size_t keys = uf_value_keys(&op->value, UF_TOKENS);
    return op->value.heads * (keys == UF_TOKENS ? tokens : (double)keys);
}

double uf_op_work(const uf_graph *graph, const uf_op *op, double tokens) {
    return op->kind->cost ? op->kind->cost(graph, op, tokens) : uf_op_row_values(op, tokens);
}

double uf_graph_work(const uf_graph *graph, unflip_mode mode, double tokens) {
    double work = 0;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++)
        work += op->modes & 1U << mode ? uf_op_rows(op, tokens) * uf_op_work(graph, op, tokens) : 0;
    return work;
}

bool uf_graph_keeps_outliers(const uf_graph *graph) {
    for (size_t i = 0; i < graph->params.count; i++)
        if (graph->params.items[i].precise)
            return true;
    return false;
}

void uf_product_weights(const uf_graph *graph, const uf_op *op, size_t first, uf_product *product) {
    uf_param_as_weights(&graph->params.items[op->weights], first, product);
    product->bias = op->bias == UF_NONE ? NULL : graph->params.items[op->bias].data + first;
}
