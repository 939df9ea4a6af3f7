/* What each kind of op computes, over a region. */
#include "graph/offload.h"
#include "kernels/scalar.h"

static const float *param_data(const uf_graph *graph, int param) {
    return param == UF_NONE ? NULL : graph->params.items[param].data;
}

size_t uf_table_row(const uf_graph *graph, const uf_op *op, uf_row row) {
    const uf_sequence *sequence = row.of->sequence;
    switch (op->index) {
    case UF_BY_TOKEN: return (size_t)sequence->ids[row.token];
    case UF_BY_POSITION:
        return sequence->positions ? (size_t)sequence->positions[row.token] : uf_position(row);
    case UF_BY_TYPE: return row.token >= sequence->second_start && graph->params.items[op->weights].rows > 1;
    default: return 0;
    }
}

void uf_region_product(const uf_region *region, uf_product *p) {
    const uf_op *op = region->op;
    const uf_graph *graph = region->executor->graph;
    *p = (uf_product){region->in[0], region->out, .rows = region->count, .width = region->width,
                      .block = op->block};
    if (op->kind == UF_OP_LINEAR) {
        uf_linear_weights(graph, op, region->first, p);
        p->operand = region->scratch->operand;
        p->x_scales = region->in[1];
        if (p->type == UF_INT8 &&
            region->executor->watches[uf_op_number(region->executor, op)].check == UF_CHECK_BLOCKS)
            p->totals_at = uf_signatures_at(region); /* free until the rows are signed */
    } else if (op->kind == UF_OP_SCORES) {
        p->depth = p->panel_depth = op[2].block; /* the context's: a head's width */
        p->panels = region->scratch->keys.panels + region->first * p->depth;
        p->x_first = region->head * p->depth;
        p->width = uf_region_width(region, region->count - 1);
    } else {
        p->depth = p->panel_depth = region->keys;
        p->panels = region->scratch->values.panels;
    }
}

/* Masked keys are skipped, not weighted by 0, which would let a later token's infinity through. The rows take
 * the keys that all of them see together, then each its own. */
static void causal_context(const uf_region *region, const uf_kernels *kernels) {
    enum { TOGETHER = 6 };
    uf_product whole;
    uf_region_product(region, &whole);
    for (size_t r = 0, shared = 0; r < region->count; r++) {
        uf_product p = whole;
        p.x += r, p.y += r;
        p.depth = uf_position(region->rows[r]) + 1;
        p.resume = r % TOGETHER != 0;
        p.rows = p.resume ? 1 : UF_MIN(TOGETHER, region->count - r);
        if (p.resume) {
            p.x_first = shared;
            p.panels += shared * UF_LANES;
            p.depth -= shared;
        } else {
            shared = p.depth;
        }
        kernels->product(&p);
    }
}

static void pool(const uf_region *region, uf_row row, uf_pooling pooling, float *y, size_t width) {
    const uf_executor *e = region->executor;
    const uf_sequence *sequence = row.of->sequence;
    float *const *x = &e->row_of.items[uf_cell(e, region->op->in[0], row.of, 0)];
    const size_t end = sequence->tokens, first = UF_MIN(sequence->pool_first, end - 1);
    if (pooling == UF_POOL_FIRST || pooling == UF_POOL_AFTER_PROMPT || pooling == UF_POOL_LAST) {
        memcpy(y, x[pooling == UF_POOL_LAST ? end - 1 : first], width * sizeof *y);
        return;
    }
    float total = 0;
    for (size_t t = first; t < end; t++) {
        float weight = pooling == UF_POOL_WEIGHTED ? (float)(t + 1) : 1;
        total += weight;
        if (pooling == UF_POOL_MAX && t > first)
            for (size_t i = 0; i < width; i++)
                y[i] = isnan(x[t][i]) || x[t][i] > y[i] ? x[t][i] : y[i];
        else
            e->graph->kernels->add_scaled(y, x[t], weight, t > first ? y : NULL, width);
    }
    if (pooling != UF_POOL_MAX)
        e->graph->kernels->add_scaled(y, y, 1 / (pooling == UF_POOL_ROOT ? sqrtf(total) : total), NULL,
                                      width);
}

static void look_up(const uf_region *region, size_t r, const float *addend) {
    const uf_op *op = region->op;
    const uf_graph *graph = region->executor->graph;
    float *y = region->out[r];
    if (op->index == UF_BY_FIRST && region->rows[r].token > 0) {
        graph->kernels->add_scaled(y, addend, 1, NULL, region->width);
        return;
    }
    const float *entry =
        uf_param_row(&graph->params.items[op->weights], uf_table_row(graph, op, region->rows[r]),
                     region->first, region->width, y);
    graph->kernels->add_scaled(y, entry, op->scale, op->index == UF_BY_FIRST ? NULL : addend, region->width);
}

static void compute_row(const uf_region *region, size_t r) {
    const uf_op *op = region->op;
    const uf_graph *graph = region->executor->graph;
    const uf_kernels *k = graph->kernels;
    const uf_row row = region->rows[r];
    const size_t width = uf_region_width(region, r);
    const float *a = region->in[0] ? region->in[0][r] + region->first : NULL;
    const float *b = region->in[1] ? region->in[1][r] + region->first : NULL;
    const float *weights = param_data(graph, op->weights);
    float *y = region->out[r];
    switch (op->kind) {
    case UF_OP_PIXELS:
        memcpy(y, row.of->sequence->pixels + row.token * uf_padded(op->width) + region->first,
               width * sizeof *y);
        break;
    case UF_OP_LOOKUP: look_up(region, r, a); break;
    case UF_OP_ADD: k->add_scaled(y, a, op->scale, b, width); break;
    case UF_OP_MULTIPLY: k->multiply(y, a, b, width); break;
    case UF_OP_ACTIVATE: k->activate(y, a, width, op->activation); break;
    case UF_OP_SCALE: *y = k->int8_scale(a, graph->ops.items[op->in[0]].width); break;
    case UF_OP_QUANTIZE: k->quantize(y, a, width, b ? *b : 1); break;
    case UF_OP_ROTATE:
        for (size_t i = 0; i < width; i += op->block)
            k->rotate(y + i, a + i, weights + uf_table_row(graph, op, row) * uf_padded(op->block),
                      op->block / 2);
        break;
    case UF_OP_NORM:
        k->normalize(y, a, width, &(uf_norm){op->norm, op->epsilon, weights, param_data(graph, op->bias)});
        break;
    case UF_OP_SOFTMAX: /* the line of biases runs over key - query, from 1 - keys */
        k->softmax(y, a, width, op->scale,
                   weights ? region->scratch->bias_line + (region->keys - 1 - uf_position(row)) : NULL);
        break;
    default:
        for (int i = 0; i < op->pooling_count; i++) {
            size_t part = width / (size_t)op->pooling_count;
            pool(region, row, op->poolings[i], y + (size_t)i * part, part);
        }
    }
}

/* They are far from the cache, and can arrive while the product is computed. */
static void fetch_checksums(const uf_region *region, const uf_product *p) {
    const uf_watch *watch = &region->executor->watches[uf_op_number(region->executor, region->op)];
    const size_t size = uf_checksum_size(p->depth, p->type),
                 end = UF_CEIL_DIV(region->first + p->width, p->block) * size;
    for (size_t i = region->first / p->block * size; watch->check == UF_CHECK_BLOCKS && i < end;
         i += UF_LANES)
        __builtin_prefetch(watch->checksums + i, 0, 2);
}

void uf_compute(const uf_region *region) {
    const uf_op *op = region->op;
    const uf_kernels *kernels = region->executor->graph->kernels;
    if (op->kind == UF_OP_CONTEXT && op->causal) {
        causal_context(region, kernels);
    } else if (region->executor->offload && op->kind == UF_OP_LINEAR &&
               region->executor->graph->params.items[op->weights].type == UF_BF16) {
        uf_offload_redo(region); /* the CPU cannot round as tensor cores do */
    } else if (op->kind == UF_OP_LINEAR || op->kind == UF_OP_SCORES || op->kind == UF_OP_CONTEXT) {
        uf_product p;
        uf_region_product(region, &p);
        if (op->kind == UF_OP_SCORES)
            p.width = uf_padded(p.width); /* whole vectors store faster, and the row has room */
        if (op->kind == UF_OP_LINEAR && region->executor->guard)
            fetch_checksums(region, &p);
        kernels->product(&p);
    } else {
        for (size_t r = 0; r < region->count; r++)
            compute_row(region, r);
    }
}
