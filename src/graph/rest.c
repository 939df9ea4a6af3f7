/* Data at rest. A row is signed once its check has passed, and verified after its last use: damage lasts, so
 * one look then covers every use. */
#include <string.h>

#include "graph/run.h"

/* A stored row's signatures follow its padded values. */
static uint32_t *signatures_of(const uf_region *region, size_t r) {
    size_t length = uf_padded(region->op->width ? region->op->width : region->keys);
    return (uint32_t *)(region->out[r] + (length - region->first)) + region->first / region->op->block;
}

void uf_sign_region(const uf_region *region) {
    const uf_kernels *kernels = region->executor->graph->kernels;
    for (size_t r = 0; r < region->count; r++)
        kernels->sign(region->out[r], uf_region_width(region, r), region->op->block,
                      signatures_of(region, r));
}

static bool matches(const uf_kernels *kernels, const float *values, size_t count, size_t block,
                    const uint32_t *signatures) {
    enum { AT_ONCE = 32 };
    uint32_t now[AT_ONCE], differences = 0;
    for (size_t i = 0; i < count; i += AT_ONCE * block) {
        size_t part = UF_MIN(AT_ONCE * block, count - i);
        kernels->sign(values + i, part, block, now);
        for (size_t b = 0; b * block < part; b++)
            differences |= now[b] ^ *signatures++;
    }
    return !differences;
}

static void raise_alarm(uf_sequence *sequence, uf_verdict verdict) {
    sequence->alarms++;
    uf_raise(sequence, verdict);
}

void uf_verify_region(const uf_region *region) {
    const uf_executor *e = region->executor;
    if (!e->watches[uf_op_number(e, region->op)].sign)
        return;
    for (size_t r = 0; r < region->count; r++)
        if (!matches(e->graph->kernels, region->out[r], uf_region_width(region, r), region->op->block,
                     signatures_of(region, r)))
            raise_alarm(region->rows[r].of->sequence, UF_RERUN);
}

static bool row_intact(const uf_executor *e, const uf_op *op, const float *row) {
    return !e->watches[uf_op_number(e, op)].sign || matches(e->graph->kernels, row, op->width, op->block,
                                                            (const uint32_t *)(row + uf_padded(op->width)));
}

/* The results of earlier stages whose last use is this one. */
void uf_verify_sequence(uf_executor *e, size_t stage, uf_progress *progress) {
    const uf_stage *s = &e->schedule.stages.items[stage];
    for (size_t place = s->first; place-- > 0;) {
        const int number = e->schedule.order.items[place];
        if (e->schedule.lives[number].dies != stage)
            continue;
        const uf_op *op = uf_stage_op(e, place);
        const size_t cell = uf_cell(e, number, progress, 0);
        for (size_t t = 0; op->width && t < uf_rows_of(op, progress->sequence); t++)
            if (e->own.items[cell + t] && !row_intact(e, op, e->row_of.items[cell + t]))
                raise_alarm(progress->sequence, UF_RERUN);
    }
}

bool uf_output_intact(const uf_executor *e, const float *row) {
    return row_intact(e, &e->graph->ops.items[e->output], row);
}

bool uf_cache_intact(const uf_executor *e, const float *record) {
    for (size_t place = 0; e->guard && place < e->schedule.order.count; place++) {
        const uf_op *op = uf_stage_op(e, place);
        if (op->cached && !row_intact(e, op, record + op->offset))
            return false;
    }
    return true;
}

static bool weights_intact(const uf_executor *e, int param, const uint32_t *signatures, size_t first,
                           size_t end) {
    for (size_t row = first; signatures && row < end; row++)
        if (uf_param_signature(e->graph, param, row) != signatures[row])
            return false;
    return true;
}

/* The weights that no checksum covers: the rows read from a table, or all of a small param. */
void uf_verify_weights(uf_executor *e, const uf_op *op) {
    const uf_watch *watch = &e->watches[uf_op_number(e, op)];
    if (!watch->weight_signatures)
        return;
    const bool table = op->kind == UF_OP_LOOKUP || op->kind == UF_OP_ROTATE;
    if (!table && weights_intact(e, op->bias, watch->bias_signatures, 0, 1) &&
        weights_intact(e, op->weights, watch->weight_signatures, 0, e->graph->params.items[op->weights].rows))
        return;
    for (size_t i = 0; i < e->chosen.count; i++) {
        size_t row = table ? uf_table_row(e->graph, op, e->chosen.items[i]) : 0;
        if (!table || !weights_intact(e, op->weights, watch->weight_signatures, row, row + 1))
            raise_alarm(e->chosen.items[i].of->sequence, UF_RESTORE);
    }
}
