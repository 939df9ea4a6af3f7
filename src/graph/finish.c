/* The passes that complete a graph: who needs each value, what is cached, and where the weights lie. */
#include <stdio.h>

#include "base/pages.h"
#include "graph/graph.h"

/* Wider blocks are cheaper to check, but threads share a row by whole blocks, so a layer's width should hold
 * an even number of them. That width is the first at which two values of the graph are joined. */
static size_t choose_block(const uf_graph *graph) {
    size_t width = 0;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count && !width; op++)
        if (op->inputs == 2 && uf_op_is_columnwise(op))
            width = op->value.width;
    return width % (2 * UF_MAX_BLOCK) == 0 ? UF_MAX_BLOCK : width >= 256 ? 128 : 64;
}

/* Runs from the last op to the first, so that an op's own needs are known before it passes them on. */
static void pass_needs_back(uf_graph *graph, const uf_op *op) {
    for (int i = 0; i < op->inputs; i++) {
        uf_op *input = &graph->ops.items[op->in[i]];
        const uf_reach reach = op->maps[i].reach;
        input->modes |= op->modes;
        input->entries |= input->stepwise == op->stepwise ? op->entries : 0;
        input->output_only &= op->output_only && (reach == UF_SAME_ROW || reach == UF_FIRST_ROW);
        input->cached |= op->stepwise && reach == UF_ALL_ROWS;
    }
}

static void mark_needs(uf_graph *graph) {
    for (size_t e = 0; e < graph->entries.count; e++) {
        const uf_entry_point *entry = &graph->entries.items[e];
        for (size_t i = 0; i < entry->outputs.count; i++) {
            graph->ops.items[entry->outputs.items[i].op].modes |= entry->modes;
            graph->ops.items[entry->outputs.items[i].op].entries |= 1U << e;
        }
    }
    for (size_t i = graph->ops.count; i-- > 0;)
        pass_needs_back(graph, &graph->ops.items[i]);
}

static bool add_input(uf_entry_point *entry, const uf_graph *graph, int op, unflip_error *err) {
    for (size_t i = 0; i < entry->inputs.count; i++)
        if (entry->inputs.items[i].op == op)
            return true;
    uf_port port = {.op = op};
    snprintf(port.name, sizeof port.name, "%s", graph->ops.items[op].name);
    return UF_PUSH(&entry->inputs, port, err);
}

/* A token's record holds its cached rows, and after them all their signatures. */
static bool complete_entry(uf_graph *graph, size_t number, unflip_error *err) {
    uf_entry_point *entry = &graph->entries.items[number];
    uf_op *const end = graph->ops.items + graph->ops.count;
    for (uf_op *op = graph->ops.items; op < end; op++) {
        if (!(op->entries & 1U << number))
            continue;
        if (!op->inputs && !add_input(entry, graph, uf_op_number(graph, op), err))
            return false;
        for (int i = 0; i < op->inputs; i++)
            if (!(graph->ops.items[op->in[i]].entries & 1U << number) &&
                !add_input(entry, graph, op->in[i], err))
                return false;
        op->cache_row = entry->cache_size;
        entry->cache_size += op->cached ? uf_row_size(op->value.type, op->value.width) : 0;
    }
    for (uf_op *op = graph->ops.items; op < end; op++)
        if (op->cached && op->entries & 1U << number) {
            op->cache_signatures = entry->cache_size;
            entry->cache_size += uf_value_blocks(&op->value) * sizeof(uint32_t);
        }
    entry->cache_size = UF_ROUND_UP(entry->cache_size, 64);
    return true;
}

static float *companion_data(const uf_graph *graph, int number) {
    return number ? graph->params.items[number].data : NULL;
}

static bool place_params(uf_graph *graph, unflip_error *err) {
    uf_param *const end = graph->params.items + graph->params.count;
    for (const uf_param *param = graph->params.items; param < end; param++)
        graph->weights_size += uf_param_size(param);
    if (!graph->weights_lent)
        graph->weights = uf_pages_new(graph->weights_size * sizeof(float), err);
    float *next = graph->weights;
    if (!next)
        return false;
    for (uf_param *param = graph->params.items; param < end; next += uf_param_size(param++))
        param->data = next;
    for (uf_param *param = graph->params.items; param < end; param++) {
        param->kernel = &graph->kernels->products[param->type];
        param->row_scales = companion_data(graph, param->scales);
        param->group_scales = companion_data(graph, param->groups);
        param->precise_weights = companion_data(graph, param->precise);
        param->precise_columns = companion_data(graph, param->precise_steps);
    }
    return true;
}

bool uf_graph_finish(uf_graph *graph, unflip_error *err) {
    size_t widest_neighbour = 0;
    graph->block = choose_block(graph);
    for (uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++) {
        op->value.block = op->kind->head_blocks ? op->value.width / (size_t)op->value.heads : graph->block;
        op->output_only = op->value.rows == UF_TOKENS || op->value.rows == 1;
        if (op->maps[0].reach == UF_LISTED_ROWS)
            widest_neighbour = UF_MAX(widest_neighbour, uf_input_value(graph, op, 0)->width);
    }
    mark_needs(graph);
    for (size_t i = 0; i < graph->entries.count; i++)
        if (!complete_entry(graph, i, err))
            return false;
    graph->zeros = uf_graph_alloc(graph, (uf_padded(widest_neighbour) + UF_LANES) * sizeof(float), err);
    return graph->zeros && place_params(graph, err);
}
