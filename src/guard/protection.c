#include "guard/protection.h"

#include <string.h>

#include "base/pages.h"
#include "check/signatures.h"

static const uf_param *param_of(const uf_protection *p, int number) {
    return &p->plan->graph->params.items[number];
}

/* Hands out the next words of the guard's data. The layout is made twice: first to count the words, when this
 * returns a placeholder that is not NULL, and then with the memory. */
static void *take_words(const uf_protection *p, size_t *used, size_t words) {
    void *start = p->data.memory ? (void *)((uint32_t *)p->data.memory + *used) : (void *)p->checks;
    *used += uf_padded(words);
    return start;
}

/* A tied param is signed once, for the first op that needs it. */
static const uint32_t *signatures_for(const uf_protection *p, size_t number, int slot, size_t *used) {
    const uf_op *ops = p->plan->graph->ops.items;
    for (size_t i = 0; i < number; i++)
        if (ops[i].params[slot] == ops[number].params[slot] && p->checks[i].param_signatures[slot])
            return p->checks[i].param_signatures[slot];
    return take_words(p, used, param_of(p, ops[number].params[slot])->rows);
}

static void plan_checks(uf_protection *p, size_t number, size_t *used) {
    const uf_op *op = &p->plan->graph->ops.items[number];
    const uf_site_plan *site = &p->plan->sites[number];
    const bool repair = site->method == UF_REPAIR, product = uf_op_multiplies_weights(op);
    uf_site_checks *checks = &p->checks[number];
    *checks = (uf_site_checks){.custom = site->method == UF_CUSTOM, .sign = repair};
    if (checks->custom)
        return;
    checks->screen = site->method == UF_OBSERVE || site->method == UF_RANGER || (!repair && !product);
    if (product && site->method != UF_RANGER) {
        const uf_param *weights = param_of(p, op->weights);
        checks->check = repair || site->method == UF_RANGE ? UF_CHECK_BLOCKS : UF_CHECK_ROW_SUMS;
        checks->checksums =
            take_words(p, used,
                       checks->check == UF_CHECK_BLOCKS
                           ? uf_value_blocks(&op->value) * uf_checksum_size(weights->columns, weights->type)
                           : weights->columns + 1);
    } else if (repair) {
        checks->check = op->kind->product ? UF_CHECK_BLOCKS : UF_CHECK_TWICE;
        for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
            if (op->params[slot] != UF_NONE)
                checks->param_signatures[slot] = signatures_for(p, number, slot, used);
    }
    if (uf_method_needs_bounds(site->method))
        p->bounds[number] = take_words(p, used, (1 + 2 * site->channels) * UF_BOUND_COPIES);
}

static size_t lay_out(uf_protection *p) {
    size_t used = 0;
    for (size_t i = 0; i < p->plan->graph->ops.count; i++) {
        if (p->plan->sites[i].method) {
            plan_checks(p, i, &used);
            p->guards_sites = true;
        }
        p->data_ends[i] = used * sizeof(uint32_t);
    }
    return used * sizeof(uint32_t);
}

/* The checksums of Ma 2023: each column of the weights summed over the outputs, and then the bias's sum. */
static void sum_columns(const uf_graph *graph, const uf_op *op, float *sums) {
    enum { PIECE = 256 };
    const uf_param *weights = &graph->params.items[op->weights];
    for (size_t first = 0; first < weights->columns; first += PIECE) {
        const size_t count = UF_MIN(PIECE, weights->columns - first);
        double totals[PIECE] = {0};
        float scratch[PIECE];
        for (size_t row = 0; row < weights->rows; row++) {
            const float *values = uf_param_row(weights, row, first, count, scratch);
            for (size_t k = 0; k < count; k++)
                totals[k] += values[k];
        }
        for (size_t k = 0; k < count; k++)
            sums[first + k] = (float)totals[k];
    }
    sums[weights->columns] =
        op->bias == UF_NONE ? 0
                            : graph->kernels->dot(graph->params.items[op->bias].data, NULL, weights->rows);
}

static bool is_first_signer(const uf_protection *p, size_t number, int slot) {
    const uint32_t *signatures = p->checks[number].param_signatures[slot];
    for (size_t i = 0; signatures && i < number; i++)
        if (p->checks[i].param_signatures[slot] == signatures)
            return false;
    return signatures != NULL;
}

static void fill_site(void *context, size_t number, size_t worker) {
    (void)worker;
    const uf_protection *p = context;
    const uf_graph *graph = p->plan->graph;
    const uf_op *op = &graph->ops.items[number];
    const uf_site_plan *site = &p->plan->sites[number];
    const uf_site_checks *checks = &p->checks[number];
    if (checks->check == UF_CHECK_ROW_SUMS) {
        sum_columns(graph, op, (float *)checks->checksums);
    } else if (checks->checksums) {
        uf_product product = {.width = op->value.width, .block = op->value.block};
        uf_product_weights(graph, op, 0, &product);
        (uf_is_integer(product.type) ? graph->kernels->summarize_integers
                                     : graph->kernels->summarize)(&product, (float *)checks->checksums);
    }
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        if (is_first_signer(p, number, slot))
            for (size_t row = 0; row < uf_op_param(graph, op, slot)->rows; row++)
                ((uint32_t *)checks->param_signatures[slot])[row] =
                    uf_param_signature(graph->kernels, uf_op_param(graph, op, slot), row);
    for (size_t i = 0; p->bounds[number] && i < (1 + 2 * site->channels) * UF_BOUND_COPIES; i++)
        memcpy(&p->bounds[number][i],
               i < UF_BOUND_COPIES ? &site->threshold : &site->low[i / UF_BOUND_COPIES - 1], sizeof(float));
}

static void refill_site(void *context, size_t number, size_t worker) {
    const uf_protection *p = context;
    const size_t first = number ? p->data_ends[number - 1] : 0, end = p->data_ends[number];
    if (!uf_seal_any_damaged(&p->data, first, end))
        return;
    memset(p->data.memory + first, 0, end - first);
    fill_site(context, number, worker);
}

void uf_protection_refill(const uf_protection *p, uf_pool *pool) {
    uf_parallel(pool, p->plan->graph->ops.count, refill_site, (void *)p);
}

static void fill(const uf_protection *p, uf_pool *pool) {
    uf_seal_suspect(&p->data, 0, p->data.size);
    uf_protection_refill(p, pool);
    uf_seal_close(&p->data, pool);
}

static bool guard_own_constants(uf_protection *p, unflip_error *err) {
    const size_t ops = p->plan->graph->ops.count;
    uf_memory_list list = {0};
    uf_list_memory(&list, p, offsetof(uf_protection, constants));
    uf_list_memory(&list, p->checks, ops * sizeof *p->checks);
    uf_list_memory(&list, p->bounds, ops * sizeof *p->bounds);
    uf_list_memory(&list, p->data_ends, ops * sizeof *p->data_ends);
    uf_list_memory(&list, p->plan, sizeof *p->plan);
    uf_list_memory(&list, p->plan->sites, ops * sizeof *p->plan->sites);
    return (p->constants = uf_constants_new(&list, 1, err)) != NULL;
}

static bool prepare(uf_protection *p, const uf_stored_code *stored, uf_pool *pool, unflip_error *err) {
    const uf_graph *graph = p->plan->graph;
    if (!(p->checks = UF_NEW(uf_site_checks, graph->ops.count, err)) ||
        !(p->bounds = UF_NEW(uint32_t *, graph->ops.count, err)) ||
        !(p->data_ends = UF_NEW(size_t, graph->ops.count, err)))
        return false;
    const size_t size = lay_out(p);
    void *memory = uf_pages_new(size, err);
    if (!memory || !uf_seal_init(&p->data, memory, size, err))
        return false;
    lay_out(p);
    fill(p, pool);
    p->guard = uf_policy(p->checks);
    p->guard.custom = p->plan->custom.name ? &p->plan->custom : NULL;
    bool repairs = false;
    for (size_t i = 0; i < graph->ops.count; i++)
        repairs |= p->plan->sites[i].method == UF_REPAIR;
    if (!repairs)
        return true;
    if (!(p->code = uf_code_new(graph->weights, graph->weights_size * sizeof(float), err)) ||
        !(p->data_code = uf_code_new(memory, size, err)))
        return false;
    uf_code_encode_from(p->code, stored, pool);
    uf_code_encode(p->data_code, pool);
    return guard_own_constants(p, err);
}

uf_protection *uf_protection_new(uf_plan *plan, uf_pool *pool, unflip_error *err) {
    return uf_protection_with_code(plan, NULL, pool, err);
}

uf_protection *uf_protection_with_code(uf_plan *plan, const uf_stored_code *stored, uf_pool *pool,
                                       unflip_error *err) {
    uf_protection *p = plan ? UF_NEW(uf_protection, 1, err) : NULL;
    if (!p) {
        uf_plan_free(plan);
        return NULL;
    }
    *p = (uf_protection){.plan = plan, .observing = uf_mutex_new()};
    if (prepare(p, stored, pool, err))
        return p;
    uf_protection_free(p);
    return NULL;
}

void uf_protection_free(uf_protection *p) {
    if (!p)
        return;
    uf_constants_free(p->constants);
    uf_code_free(p->code);
    uf_code_free(p->data_code);
    uf_seal_free(&p->data);
    uf_pages_free(p->data.memory, p->data.size);
    uf_plan_free(p->plan);
    free(p->data_ends);
    free(p->bounds);
    free(p->checks);
    free(p);
}

void uf_protection_renew(const uf_protection *p, uf_pool *pool) {
    if (p->code)
        uf_code_encode(p->code, pool);
    fill(p, pool);
    if (p->data_code)
        uf_code_encode(p->data_code, pool);
}
