#include "campaign/graph_facts.h"

#include "ops/ops.h"

size_t uf_count_sites(const uf_graph *graph) {
    return graph->ops.count;
}

static int first_of_stack(const uf_graph *graph, const char *stack) {
    int site = 0;
    while (strcmp(graph->ops.items[site].stack, stack) != 0)
        site++;
    return site;
}

uf_site_facts uf_facts_of_site(const uf_graph *graph, size_t site) {
    const uf_op *op = &graph->ops.items[site];
    return (uf_site_facts){.role = op->role,
                           .stack_name = op->stack,
                           .stack = first_of_stack(graph, op->stack),
                           .layer = op->layer,
                           .heads = op->value.heads,
                           .type = uf_format_of(op->value.type),
                           .is_linear = uf_op_multiplies_weights(op)};
}

bool uf_site_runs_in(const uf_graph *graph, size_t site, unflip_mode mode) {
    return graph->ops.items[site].modes & 1U << mode;
}

bool uf_site_suits(const uf_graph *graph, size_t site, uf_method method) {
    return uf_method_suits(method, &graph->ops.items[site]);
}

uf_type uf_type_of_products(const uf_graph *graph) {
    return graph->type;
}

double uf_work_per_token(const uf_graph *graph) {
    double work = 0;
    for (size_t i = 0; i < graph->ops.count; i++)
        work += uf_op_rows(&graph->ops.items[i], 1) * uf_op_work(graph, &graph->ops.items[i], 0);
    return work;
}

/* The share of its stack's arithmetic from an op to the last that reads it. What the cache or the other stack
 * reads lives throughout. A decoder's other values live for this share of one step, so it errs high there. */
double uf_site_lifetime(const uf_graph *graph, int site, unflip_mode mode, double tokens) {
    const uf_op *own = &graph->ops.items[site];
    double all = 0, since = 0, lived = 0;
    for (int i = 0; i < (int)graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        const bool reads = uf_op_reads(op, site);
        if (!uf_site_runs_in(graph, (size_t)i, mode))
            continue;
        if (own->cached || (reads && op->stepwise != own->stepwise))
            return 1;
        const double work =
            op->stepwise == own->stepwise ? uf_op_work(graph, op, tokens) * uf_op_rows(op, tokens) : 0;
        all += work, since += i >= site ? work : 0;
        lived = reads || i == site ? since : lived;
    }
    return lived / all;
}

static bool reads_by_row(const uf_op *op) {
    return op->kind == &uf_op_lookup || op->kind == &uf_op_softmax;
}

uf_place_contents uf_contents_of(const uf_graph *graph, const uf_place *place) {
    const uf_op *op = &graph->ops.items[place->op];
    if (place->param == UF_NONE)
        return UF_HOLDS_ACTIVATIONS;
    if (place->param == op->bias)
        return UF_HOLDS_BIASES;
    if (op->kind == &uf_op_norm || op->kind == &uf_op_batch_norm) /* with BatchNorm's mean and variance */
        return UF_HOLDS_GAINS;
    if (place->param != op->weights)
        return UF_HOLDS_SCALES;
    return reads_by_row(op) ? UF_HOLDS_TABLE : UF_HOLDS_MATRIX;
}

/* A table that is tied to the output's product is read whole. */
static bool is_table(const uf_graph *graph, size_t param, unflip_mode mode) {
    bool used = false;
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        if (op->weights != (int)param || !uf_site_runs_in(graph, i, mode))
            continue;
        if (!reads_by_row(op))
            return false;
        used = true;
    }
    return used && !graph->params.items[param].derived;
}

bool uf_table_uses_init(uf_table_uses *uses, const uf_model *model, unflip_mode mode, unflip_error *err) {
    const uf_graph *graph = &model->graph;
    if (!UF_EXTEND(uses, graph->params.count, err))
        return false;
    for (size_t i = 0; !uf_takes_images(model) && i < uses->count; i++) { /* an image reads every position */
        const uf_param *param = &graph->params.items[i];
        uses->items[i] = (uf_table_use){.rows = param->rows, .name = param->name};
        if (is_table(graph, i, mode) && !(uses->items[i].read = UF_NEW(bool, param->rows, err)))
            return false;
    }
    return true;
}

static void mark_row(uf_table_use *use, size_t row) {
    if (row >= use->rows)
        return;
    use->rows_read += !use->read[row];
    use->read[row] = true;
}

static size_t row_looked_up(const uf_op *op, const uf_table_use *use, const uf_encoded *input, size_t token) {
    switch (op->attributes.index) {
    case UF_BY_TOKEN: return (size_t)input->ids.items[token];
    case UF_BY_POSITION: return input->positions.count ? (size_t)input->positions.items[token] : token;
    case UF_BY_TYPE: return token >= input->second_start && use->rows > 1;
    default: return 0;
    }
}

/* What a decoder will write is not known yet, so rows that only its own tokens read count as unread. That
 * errs towards calling them untested. */
void uf_table_uses_add(uf_table_uses *uses, const uf_graph *graph, unflip_mode mode,
                       const uf_encoded *input) {
    const ptrdiff_t furthest = UF_MIN((ptrdiff_t)input->tokens - 1, UF_MAX_DISTANCE);
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        uf_table_use *use = op->weights == UF_NONE ? NULL : &uses->items[op->weights];
        if (!use || !use->read || op->stepwise != graph->ops.items->stepwise ||
            !uf_site_runs_in(graph, i, mode))
            continue;
        for (size_t token = 0; op->kind == &uf_op_lookup && token < input->tokens; token++)
            mark_row(use, row_looked_up(op, use, input, token));
        for (ptrdiff_t d = -furthest;
             op->kind == &uf_op_softmax && d <= (op->attributes.causal ? 0 : furthest); d++)
            mark_row(use, ((const uf_attention_bias *)op->attributes.more)->buckets[d + UF_MAX_DISTANCE]);
    }
}

void uf_table_uses_free(uf_table_uses *uses) {
    for (size_t i = 0; i < uses->count; i++)
        free(uses->items[i].read);
    free(uses->items);
}

bool uf_weight_is_read(const uf_table_uses *uses, const uf_graph *graph, const uf_weight_fault *fault) {
    size_t row, column;
    if (fault->param == UF_NONE || !uses->items[fault->param].read)
        return true;
    return uf_param_place(&graph->params.items[fault->param], fault->index, &row, &column) &&
           uses->items[fault->param].read[row];
}

uint64_t uf_stored_fingerprint(const uf_model *model, int store_version) {
    return store_version == 1 ? uf_model_first_fingerprint(model) : uf_model_fingerprint(model);
}
