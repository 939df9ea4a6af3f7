/* Data at rest. A row is signed once its check has passed, and verified after its last use: damage lasts, so
 * one look then covers every use. */
#include <string.h>

#include "graph/offload.h"

size_t uf_signatures_at(const uf_region *region) {
    return uf_padded(region->op->width ? region->op->width : region->keys) - region->first +
           region->first / region->op->block;
}

void uf_compute_signatures(const uf_region *region, size_t blocks, uint32_t *signatures) {
    const uf_kernels *kernels = region->executor->graph->kernels;
    const float *const *rows = (const float *const *)region->out;
    if (uf_region_width(region, 0) == region->width) {
        kernels->sign(rows, region->count, region->width, region->op->block, signatures);
        return;
    }
    memset(signatures, 0, region->count * blocks * sizeof *signatures); /* causal rows may end early */
    for (size_t r = 0; r < region->count; r++)
        kernels->sign(rows + r, 1, uf_region_width(region, r), region->op->block, signatures + r * blocks);
}

void uf_store_signatures(const uf_region *region, size_t blocks, const uint32_t *signatures) {
    const size_t at = uf_signatures_at(region);
    for (size_t r = 0; r < region->count; r++)
        for (size_t b = 0; b < blocks; b++)
            memcpy(region->out[r] + at + b, signatures++, sizeof *signatures);
}

void uf_verify_region(const uf_region *region) {
    const size_t blocks = UF_CEIL_DIV(region->width, region->op->block), at = uf_signatures_at(region);
    const uint32_t *now = region->scratch->signatures;
    uf_compute_signatures(region, blocks, region->scratch->signatures);
    for (size_t r = 0; r < region->count; r++)
        for (size_t b = 0; b < blocks; b++)
            if (uf_bits_of(region->out[r][at + b]) != *now++)
                uf_raise_alarm(region->rows[r].of->sequence, UF_RERUN);
}

static bool row_intact(const uf_executor *e, const uf_op *op, const float *row) {
    enum { AT_ONCE = 32 };
    const float *stored = row + uf_padded(op->width);
    for (size_t i = 0; e->watches[uf_op_number(e, op)].sign && i < op->width;
         i += AT_ONCE * op->block, stored += AT_ONCE) {
        const size_t width = UF_MIN(AT_ONCE * op->block, op->width - i);
        const float *values = row + i;
        uint32_t now[AT_ONCE];
        e->graph->kernels->sign(&values, 1, width, op->block, now);
        if (memcmp(now, stored, UF_CEIL_DIV(width, op->block) * sizeof *now) != 0)
            return false;
    }
    return true;
}

typedef struct {
    uf_executor *e;
    const uf_stage *stage;
    size_t parts; /* of each sequence */
} verification;

static void verify_part(void *context, size_t task, size_t worker) {
    (void)worker;
    const verification *v = context;
    const uf_executor *e = v->e;
    const uf_progress *progress = &e->progress.items[task / v->parts];
    for (size_t i = v->stage->first_dying; !progress->resolved && i < v->stage->end_dying; i++) {
        const int number = e->schedule.dying.items[i];
        const uf_op *op = &e->graph->ops.items[number];
        const size_t cell = uf_cell(e, number, progress, 0);
        for (size_t t = task % v->parts; t < uf_rows_of(op, progress->sequence); t += v->parts)
            if (e->own.items[cell + t] && !row_intact(e, op, e->row_of.items[cell + t]))
                uf_raise_alarm(progress->sequence, UF_RERUN);
    }
}

void uf_verify_inputs(uf_executor *e, const uf_stage *stage) {
    enum { WORTH_SHARING = 16 }; /* rows */
    uf_pool *pool = e->rows < WORTH_SHARING ? NULL : e->batch.pool;
    verification v = {e, stage, UF_CEIL_DIV(uf_pool_size(pool), e->progress.count)};
    uf_parallel(pool, e->progress.count * v.parts, verify_part, &v);
}

bool uf_output_intact(const uf_executor *e, const float *row) {
    return row_intact(e, &e->graph->ops.items[e->output], row);
}

static bool record_intact(const uf_executor *e, const float *record) {
    for (size_t place = 0; place < e->schedule.order.count; place++) {
        const uf_op *op = uf_stage_op(e, place);
        if (op->cached && !row_intact(e, op, record + op->offset))
            return false;
    }
    return true;
}

bool uf_cache_intact(const uf_executor *e, float *const *records, size_t count) {
    uf_offload *o = e->offload;
    const size_t size = e->graph->cache_size[e->part];
    if (!e->guard || (o && !uf_offload_fetch(o, records, count, size)))
        return !e->guard;
    for (size_t i = 0; i < count; i++)
        if (records[i] && !record_intact(e, o ? (float *)o->guest_rows.memory + i * size : records[i]))
            return false;
    return true;
}

static bool weights_intact(const uf_executor *e, int param, const uint32_t *signatures, size_t first,
                           size_t end) {
    for (size_t row = first; signatures && row < end; row++)
        if (uf_param_signature(e->graph->kernels, &e->graph->params.items[param], row) != signatures[row])
            return false;
    return true;
}

/* The weights that no checksum covers: the rows read from a table, or all of a small param. */
void uf_verify_weights(uf_executor *e, const uf_op *op) {
    const uf_watch *watch = &e->watches[uf_op_number(e, op)];
    if (!watch->weight_signatures)
        return;
    const bool table = uf_op_reads_table(op);
    if (!table && weights_intact(e, op->bias, watch->bias_signatures, 0, 1) &&
        weights_intact(e, op->weights, watch->weight_signatures, 0, e->graph->params.items[op->weights].rows))
        return;
    for (size_t i = 0; i < e->chosen.count; i++) {
        size_t row = table ? uf_table_row(e->graph, op, e->chosen.items[i]) : 0;
        if (!table || !weights_intact(e, op->weights, watch->weight_signatures, row, row + 1))
            uf_raise_alarm(e->chosen.items[i].of->sequence, UF_RESTORE);
    }
}
