#include "exec/scratch.h"

#include <xxhash.h>

enum {
    CACHE_LINE = 64,
    KEYS_STEP = 256 /* so that a growing text seldom needs a new layout */
};

/* Hands out the next bytes, with a line to spare for kernels that read whole vectors. */
static size_t take(size_t *used, size_t size) {
    const size_t start = *used;
    *used += size ? UF_ROUND_UP(size, CACHE_LINE) + CACHE_LINE : 0;
    return start;
}

static size_t keys_of(const uf_executor *e, const uf_stage *stage) {
    const uf_value *leader = &uf_op_at(e, stage->ops.numbers[0])->value;
    return leader->by_head ? uf_value_keys(leader, e->scratch_keys) : 0;
}

/* The most columns in a region of the op. */
static size_t columns_of(const uf_op *op, size_t keys) {
    if (uf_op_is_attention(op))
        return op->value.by_head ? keys : op->value.block;
    return op->kind->whole_rows ? op->value.width : UF_MIN(op->value.width, UF_REGION_COLUMNS);
}

static void place_op(const uf_executor *e, const uf_stage *stage, int number, size_t *used) {
    const size_t keys = keys_of(e, stage);
    const uf_op *op = uf_op_at(e, number);
    const uf_placement *place = &e->schedule->placements[number];
    const uf_needs needs = op->kind->needs ? op->kind->needs(e->graph, op, keys) : (uf_needs){0};
    const size_t columns = columns_of(op, keys);
    const bool narrow = op->value.type != UF_F32;
    uf_op_scratch *at = &e->op_scratch[number];
    at->tall = op->kind->compute_fused || (place->fused && place->fused_into == UF_NONE);
    at->out_size = uf_row_size(UF_F32, columns);
    at->stored_size = uf_row_size(op->value.type, columns);
    at->blocks = UF_CEIL_DIV(columns, op->value.block);
    const size_t rows = at->tall ? UF_REGION_ROWS : stage->strip_rows;
    at->out = take(used, place->transient || narrow ? rows * at->out_size : 0);
    at->stored = narrow ? take(used, place->transient ? rows * at->stored_size : 0) : at->out;
    at->signatures =
        take(used, place->transient && e->schedule->guard ? rows * at->blocks * sizeof(uint32_t) : 0);
    at->copy = take(used, needs.copy);
    at->scratch = take(used, needs.scratch);
    at->copy_checksums =
        take(used, e->schedule->guard ? uf_copy_checksums_size(op, keys) * sizeof(float) : 0);
    at->key_rows = take(used, uf_op_is_attention(op) && op->inputs > 1 ? keys * sizeof(void *) : 0);
}

/* Where the shares that every op uses lie, and the size of the whole. */
typedef struct {
    size_t lines, second, retry, evidence, signatures, size;
} layout;

static layout lay_out(uf_executor *e) {
    const uf_schedule *s = e->schedule;
    size_t ops_size = 0, row = 0, region = 0, blocks = 0;
    e->line_size = 0;
    for (const uf_stage *stage = s->stages.items; stage < s->stages.items + s->stages.count; stage++) {
        size_t used = 0;
        for (size_t i = 0; i < stage->ops.count; i++) {
            const uf_op *op = uf_op_at(e, stage->ops.numbers[i]);
            const size_t columns = uf_padded(columns_of(op, keys_of(e, stage))) + UF_LANES;
            place_op(e, stage, stage->ops.numbers[i], &used);
            row = UF_MAX(row, columns);
            region = UF_MAX(region, columns * stage->strip_rows);
            blocks = UF_MAX(blocks, UF_CEIL_DIV(UF_MAX(columns, op->value.width), op->value.block));
            e->line_size =
                UF_MAX(e->line_size, op->value.type == UF_F32 ? 0 : uf_padded(op->value.width) + UF_LANES);
        }
        ops_size = UF_MAX(ops_size, used);
    }
    const size_t checked = s->guard ? 1 : 0;
    layout l = {.size = ops_size};
    l.lines = take(&l.size, UF_MAX_INPUTS * e->line_size * sizeof(float));
    l.second = take(&l.size, checked * region * sizeof(float));
    l.retry = take(&l.size, checked * row * sizeof(float));
    l.evidence = take(&l.size, checked * UF_QUERY_ROWS * blocks * sizeof(uf_evidence));
    l.signatures = take(&l.size, checked * 2 * UF_QUERY_ROWS * blocks * sizeof(uint32_t));
    return l;
}

static bool add_thread(uf_executor *e, layout l, unflip_error *err) {
    char *memory =
        UF_RESERVE(&e->scratch, e->scratch.count + 1, err) ? uf_alloc_aligned(l.size + 1, 1, err) : NULL;
    if (!memory)
        return false;
    e->scratch.items[e->scratch.count++] =
        (uf_scratch){.memory = memory,
                     .lines = (float *)(memory + l.lines),
                     .checker = {.guard = e->schedule->guard,
                                 .compute = e->backend->compute,
                                 .other_lanes = *e->graph,
                                 .second = (float *)(memory + l.second),
                                 .retry = (float *)(memory + l.retry),
                                 .evidence = (uf_evidence *)(memory + l.evidence),
                                 .signatures = (uint32_t *)(memory + l.signatures)}};
    e->scratch.items[e->scratch.count - 1].checker.other_lanes.kernels = e->graph->kernels->other_lanes;
    return true;
}

void uf_scratch_free(uf_executor *e) {
    while (e->scratch.count)
        free(e->scratch.items[--e->scratch.count].memory);
}

static uint64_t layout_digest(const uf_executor *e) {
    return XXH3_64bits(e->op_scratch, e->graph->ops.count * sizeof *e->op_scratch) +
           XXH3_64bits(e->scratch.items, e->scratch.count * sizeof *e->scratch.items) + e->line_size +
           e->scratch_keys;
}

static uint64_t blocks_digest(const uf_executor *e) {
    uint64_t digest = 0;
    for (size_t i = 0; i < e->scratch.count; i++)
        digest = XXH3_64bits_withSeed(&e->scratch.items[i].memory, sizeof(char *), digest);
    return digest;
}

/* If the damage is in the pointers to the memory, it cannot be freed, and is abandoned. */
bool uf_verify_scratch(uf_executor *e) {
    if (layout_digest(e) == e->scratch_digest)
        return true;
    if (blocks_digest(e) == e->blocks_digest)
        uf_scratch_free(e);
    e->scratch.count = e->scratch_keys = 0;
    return false;
}

bool uf_scratch_reserve(uf_executor *e, unflip_error *err) {
    const size_t threads = UF_MAX(e->scratch.count, uf_pool_size(e->execution.pool));
    if (e->size.keys > e->scratch_keys) {
        uf_scratch_free(e);
        e->scratch_keys = UF_ROUND_UP(e->size.keys, KEYS_STEP);
    }
    if (e->scratch.count == threads)
        return true;
    const layout l = lay_out(e);
    while (e->scratch.count < threads)
        if (!add_thread(e, l, err))
            return false;
    e->scratch_digest = layout_digest(e), e->blocks_digest = blocks_digest(e);
    return true;
}
