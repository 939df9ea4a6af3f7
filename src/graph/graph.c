#include "graph/graph.h"

#include "base/pages.h"

const char *const UF_PART_NAMES[UF_PARTS] = {"encoder", "decoder"};

void uf_linear_weights(const uf_graph *graph, const uf_op *op, size_t first, uf_product *product) {
    const uf_param *weights = &graph->params.items[op->weights];
    product->type = weights->type;
    product->depth = weights->columns;
    product->panel_depth = uf_param_depth(weights);
    product->panels = weights->data + first * product->panel_depth;
    product->w_scales = weights->type == UF_INT8 ? weights[1].data + first : NULL;
    product->bias = op->bias == UF_NONE ? NULL : graph->params.items[op->bias].data + first;
}

double uf_op_work(const uf_graph *graph, const uf_op *op, double keys) {
    switch (op->kind) {
    case UF_OP_LINEAR: return (double)op->width * (double)graph->params.items[op->weights].columns;
    case UF_OP_SCORES: return keys * (double)graph->ops.items[op->in[0]].width;
    case UF_OP_SCALE: return (double)graph->ops.items[op->in[0]].width;
    case UF_OP_SOFTMAX: return keys * op->heads;
    case UF_OP_CONTEXT:
    case UF_OP_POOL: return keys * (double)op->width;
    default: return (double)op->width;
    }
}

static void derive_shape(uf_graph *graph, uf_op *op) {
    const uf_op *input = op->in[0] == UF_NONE ? NULL : &graph->ops.items[op->in[0]];
    op->part = input ? input->part : op->stack;
    op->single = op->kind == UF_OP_POOL || (input && input->single);
    bool by_head = op->kind == UF_OP_CONTEXT || op->kind == UF_OP_ROTATE;
    op->block = by_head ? op->width / (size_t)op->heads : graph->block;
    op->stride = uf_padded(op->width) + uf_padded(uf_op_blocks(op));
    op->output_only = true;
}

/* Runs from the last op to the first, so that an op's own needs are known before it passes them on. */
static void pass_needs(uf_graph *graph, const uf_op *op) {
    bool pools_all = op->kind == UF_OP_POOL && (op->pooling_count > 1 || op->poolings[0] != UF_POOL_FIRST);
    for (int i = 0; i < 2; i++) {
        if (op->in[i] == UF_NONE)
            continue;
        uf_op *input = &graph->ops.items[op->in[i]];
        bool keys_or_values = i == 1 && uf_op_is_attention(op);
        input->modes |= op->modes;
        input->output_only &= op->output_only && !keys_or_values && !pools_all;
        input->cached |= keys_or_values && op->part == UF_DECODER;
    }
}

static void place_rows(uf_graph *graph, bool cached) {
    for (size_t i = 0; i < graph->ops.count; i++) {
        uf_op *op = &graph->ops.items[i];
        if (op->cached == cached) {
            op->offset = graph->record_size[op->part];
            graph->record_size[op->part] += op->stride;
        }
    }
}

/* Wider blocks are cheaper to check, but threads share a row by whole blocks: a layer's width should hold an
 * even number of them. */
static size_t choose_block(const uf_graph *graph) {
    size_t width = 0;
    for (size_t i = 0; i < graph->ops.count && !width; i++)
        width = graph->ops.items[i].kind == UF_OP_ADD ? graph->ops.items[i].width : 0;
    return width % (2 * UF_MAX_BLOCK) == 0 ? UF_MAX_BLOCK : width >= 256 ? 128 : 64;
}

bool uf_graph_finish(uf_graph *graph, unflip_error *err) {
    graph->block = choose_block(graph);
    for (size_t i = 0; i < graph->ops.count; i++)
        derive_shape(graph, &graph->ops.items[i]);
    for (size_t mode = 0; mode < UF_COUNT(graph->outputs); mode++)
        if (graph->outputs[mode] != UF_NONE)
            graph->ops.items[graph->outputs[mode]].modes |= 1U << mode;
    for (size_t i = graph->ops.count; i-- > 0;)
        pass_needs(graph, &graph->ops.items[i]);
    place_rows(graph, true);
    for (int part = 0; part < UF_PARTS; part++)
        graph->cache_size[part] = graph->record_size[part];
    place_rows(graph, false);

    for (size_t i = 0; i < graph->params.count; i++)
        graph->weights_size += uf_param_size(&graph->params.items[i]);
    float *next = graph->weights = uf_pages_new(graph->weights_size * sizeof(float), err);
    for (size_t i = 0; next && i < graph->params.count; i++) {
        graph->params.items[i].data = next;
        next += uf_param_size(&graph->params.items[i]);
    }
    return graph->weights != NULL;
}

bool uf_op_refresh(const uf_graph *graph, const uf_op *op, unflip_error *err) {
    const int numbers[] = {op->weights, op->bias};
    for (size_t i = 0; i < UF_COUNT(numbers); i++) {
        const uf_param *param = numbers[i] == UF_NONE ? NULL : &graph->params.items[numbers[i]];
        if (param &&
            !uf_mirror_refresh(&graph->mirror, param->data, uf_param_size(param) * sizeof(float), err))
            return false;
    }
    return true;
}

bool uf_graph_refresh(const uf_graph *graph, const bool *ops, unflip_error *err) {
    for (size_t i = 0; ops && graph->device && i < graph->ops.count; i++)
        if (ops[i] && !uf_op_refresh(graph, &graph->ops.items[i], err))
            return false;
    return ops || uf_mirror_refresh(&graph->mirror, graph->weights, graph->mirror.size, err);
}

void uf_graph_free(uf_graph *graph) {
    uf_mirror_close(&graph->mirror);
    uf_device_close(graph->device);
    uf_pages_free(graph->weights, graph->weights_size * sizeof(float));
    free(graph->ops.items);
    free(graph->params.items);
}
