#include "guard/protection.h"

#include <string.h>

#include "base/pages.h"

static const uf_param *param_of(const uf_protection *p, int number) {
    return &p->plan->graph->params.items[number];
}

/* Hands out the next words of the guard's data; while there is none, only counts them. */
static void *carve(const uf_protection *p, size_t *used, size_t words) {
    uint32_t *start = p->data.memory ? (uint32_t *)p->data.memory + *used : NULL;
    *used += uf_padded(words);
    return start;
}

/* The first op of the plan to sign these weights, which later users share. */
static size_t first_signer(const uf_protection *p, size_t number) {
    const uf_op *ops = p->plan->graph->ops.items;
    size_t i = 0;
    while (ops[i].weights != ops[number].weights || ops[i].kind == UF_OP_LINEAR ||
           p->plan->sites[i].method != UF_REPAIR)
        i++;
    return i;
}

static void watch_site(uf_protection *p, size_t number, size_t *used) {
    const uf_op *op = &p->plan->graph->ops.items[number];
    const uf_site_plan *site = &p->plan->sites[number];
    const bool repair = site->method == UF_REPAIR, linear = op->kind == UF_OP_LINEAR;
    const size_t depth = linear ? param_of(p, op->weights)->columns : 0;
    uf_watch *watch = &p->watches[number];
    *watch = (uf_watch){.sign = repair, .screen = site->method == UF_OBSERVE || (!repair && !linear)};
    if (linear) {
        watch->check = repair || site->method == UF_RANGE ? UF_CHECK_BLOCKS : UF_CHECK_INPUT;
        watch->checksums =
            carve(p, used,
                  watch->check == UF_CHECK_BLOCKS
                      ? uf_op_blocks(op) * uf_checksum_size(depth, param_of(p, op->weights)->type)
                      : depth + 1);
    } else if (repair) {
        watch->check =
            op->kind == UF_OP_SCORES || op->kind == UF_OP_CONTEXT ? UF_CHECK_BLOCKS : UF_CHECK_AGAIN;
        if (op->weights != UF_NONE)
            watch->weight_signatures = first_signer(p, number) < number
                                           ? p->watches[first_signer(p, number)].weight_signatures
                                           : carve(p, used, param_of(p, op->weights)->rows);
        if (op->bias != UF_NONE)
            watch->bias_signatures = carve(p, used, 1);
    }
    if (uf_method_needs_bounds(site->method))
        p->bounds[number] = carve(p, used, (1 + 2 * site->channels) * UF_BOUND_COPIES);
}

static size_t lay_out(uf_protection *p) {
    size_t used = 0;
    for (size_t i = 0; i < p->plan->graph->ops.count; i++)
        if (p->plan->sites[i].method) {
            watch_site(p, i, &used);
            p->watching = true;
        }
    return used * sizeof(uint32_t);
}

/* Ma's sums: over the outputs, for each input and for the bias. */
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

static void fill_site(void *context, size_t number, size_t worker) {
    (void)worker;
    const uf_protection *p = context;
    const uf_graph *graph = p->plan->graph;
    const uf_op *op = &graph->ops.items[number];
    const uf_site_plan *site = &p->plan->sites[number];
    const uf_watch *watch = &p->watches[number];
    if (watch->check == UF_CHECK_INPUT) {
        sum_columns(graph, op, (float *)watch->checksums);
    } else if (watch->checksums) {
        uf_product product = {.width = op->width, .block = op->block};
        uf_linear_weights(graph, op, 0, &product);
        graph->kernels->summarize(&product, (float *)watch->checksums);
    }
    const bool signs = watch->weight_signatures && first_signer(p, number) == number;
    for (size_t row = 0; signs && row < param_of(p, op->weights)->rows; row++)
        ((uint32_t *)watch->weight_signatures)[row] =
            uf_param_signature(graph->kernels, param_of(p, op->weights), row);
    if (watch->bias_signatures)
        *(uint32_t *)watch->bias_signatures = uf_param_signature(graph->kernels, param_of(p, op->bias), 0);
    for (size_t i = 0; p->bounds[number] && i < (1 + 2 * site->channels) * UF_BOUND_COPIES; i++)
        memcpy(&p->bounds[number][i],
               i < UF_BOUND_COPIES ? &site->threshold : &site->low[i / UF_BOUND_COPIES - 1], sizeof(float));
}

static void fill(const uf_protection *p, uf_pool *pool) {
    memset(p->data.memory, 0, p->data.size);
    uf_parallel(pool, p->plan->graph->ops.count, fill_site, (void *)p);
    uf_seal_close(&p->data, pool);
}

static bool prepare(uf_protection *p, uf_pool *pool, unflip_error *err) {
    const uf_graph *graph = p->plan->graph;
    if (!(p->watches = UF_NEW(uf_watch, graph->ops.count, err)) ||
        !(p->bounds = UF_NEW(uint32_t *, graph->ops.count, err)))
        return false;
    const size_t size = lay_out(p);
    void *memory = uf_pages_new(size, err);
    if (!memory || !uf_seal_init(&p->data, memory, size, err))
        return false;
    lay_out(p);
    fill(p, pool);
    p->guard = uf_policy(p->watches);
    for (size_t i = 0; !p->code && i < graph->ops.count; i++)
        if (p->plan->sites[i].method == UF_REPAIR) {
            if (!(p->code = uf_code_new(graph->weights, graph->weights_size * sizeof(float), err)))
                return false;
            uf_code_encode(p->code, pool);
        }
    return uf_mirror_open(&p->guard.mirror, graph->device, memory, size, err);
}

uf_protection *uf_protection_new(uf_plan *plan, uf_pool *pool, unflip_error *err) {
    uf_protection *p = plan ? UF_NEW(uf_protection, 1, err) : NULL;
    if (!p) {
        uf_plan_free(plan);
        return NULL;
    }
    *p = (uf_protection){.plan = plan, .observing = PTHREAD_MUTEX_INITIALIZER};
    if (prepare(p, pool, err))
        return p;
    uf_protection_free(p);
    return NULL;
}

void uf_protection_free(uf_protection *p) {
    if (!p)
        return;
    uf_mirror_close(&p->guard.mirror);
    uf_code_free(p->code);
    uf_seal_free(&p->data);
    uf_pages_free(p->data.memory, p->data.size);
    uf_plan_free(p->plan);
    free(p->bounds);
    free(p->watches);
    free(p);
}

/* The guard's data, then the parity and the weights if there is a code. */
static size_t seals_of(const uf_protection *p, const uf_seal *seals[3]) {
    seals[0] = &p->data;
    if (!p->code)
        return 1;
    seals[1] = &p->code->parity;
    seals[2] = &p->code->data;
    return 3;
}

size_t uf_protection_memory(const uf_protection *p, void *starts[UF_MAX_GUARD_SPANS],
                            size_t sizes[UF_MAX_GUARD_SPANS]) {
    const uf_seal *seals[3];
    size_t count = 0;
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++) {
        if (i < 2)
            starts[count] = seals[i]->memory, sizes[count++] = seals[i]->size;
        starts[count] = seals[i]->crcs, sizes[count++] = seals[i]->chunks * UF_SEAL_COPIES * sizeof(uint32_t);
    }
    return count;
}

bool uf_protection_scrub(uf_protection *p, size_t bytes) {
    const uf_seal *seals[3];
    if (seals_of(p, seals) < 3)
        return true;
    const size_t total = seals[0]->chunks + seals[1]->chunks + seals[2]->chunks;
    for (size_t left = UF_MIN(total, bytes / UF_CHUNK + (bytes % UF_CHUNK != 0)); left; left--) {
        size_t chunk = p->scrubbed++ % total, i = 0;
        for (; i < 2 && chunk >= seals[i]->chunks; i++)
            chunk -= seals[i]->chunks;
        if (!uf_seal_perfect(seals[i], chunk))
            return false;
    }
    return true;
}

bool uf_protection_whole(const uf_protection *p) {
    const uf_seal *seals[3];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        for (size_t chunk = 0; chunk < seals[i]->chunks; chunk++)
            if (!uf_seal_perfect(seals[i], chunk))
                return false;
    return true;
}

bool uf_protection_damaged(const uf_protection *p, uf_pool *pool) {
    const uf_seal *seals[3];
    size_t damaged = 0;
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        damaged += uf_seal_inspect(seals[i], true, pool);
    return damaged > 0;
}

uf_mending uf_protection_mend(const uf_protection *p, uf_pool *pool) {
    const uf_mending mending = uf_code_mend(p->code, pool);
    if (mending == UF_MENDED && memchr(p->data.damaged, true, p->data.chunks))
        fill(p, pool); /* it all follows from the weights and the plan */
    return mending;
}

bool uf_protection_move(const uf_protection *p, unflip_error *err) {
    const uf_seal *seals[3];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        if (!uf_seal_move(seals[i], err))
            return false;
    return true;
}

bool uf_protection_moved(const uf_protection *p, const void *address) {
    const uf_seal *seals[3];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        if (uf_seal_moved(seals[i], address))
            return true;
    return false;
}

void uf_protection_forget_moves(const uf_protection *p) {
    const uf_seal *seals[3];
    for (size_t i = 0, end = seals_of(p, seals); i < end; i++)
        uf_seal_forget_moves(seals[i]);
}

void uf_protection_renew(const uf_protection *p, uf_pool *pool) {
    if (p->code)
        uf_code_encode(p->code, pool);
    fill(p, pool);
}
