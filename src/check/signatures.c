#include "check/signatures.h"

static size_t blocks_of(const uf_region *region) {
    return UF_CEIL_DIV(region->width, region->op->value.block);
}

static void sign_rows(const uf_region *region, const void *const *rows, bool stored, uint32_t *signatures) {
    const uf_kernels *kernels = region->graph->kernels;
    __typeof__(kernels->sign) sign = stored ? kernels->sign : kernels->sign_for;
    const uf_type type = region->op->value.type;
    const size_t block = region->op->value.block;
    if (uf_region_width(region, 0) == region->width) {
        sign(rows, type, region->count, region->width, block, signatures);
        return;
    }
    const size_t blocks = blocks_of(region);
    memset(signatures, 0, region->count * blocks * sizeof *signatures); /* causal rows may end early */
    for (size_t r = 0; r < region->count; r++)
        sign(rows + r, type, 1, uf_region_width(region, r), block, signatures + r * blocks);
}

void uf_sign_results(const uf_region *region, float *const *rows, uint32_t *signatures) {
    sign_rows(region, (const void *const *)rows, false, signatures);
}

void uf_sign_stored(const uf_region *region, uint32_t *signatures) {
    sign_rows(region, (const void *const *)region->stored, true, signatures);
}

void uf_store_signatures(const uf_region *region, const uint32_t *signatures) {
    const size_t blocks = blocks_of(region);
    for (size_t r = 0; r < region->count; r++)
        for (size_t b = 0; b < blocks; b++)
            region->signatures[r][b] = *signatures++;
}

void uf_verify_region(const uf_region *region, uint32_t *scratch) {
    const size_t blocks = blocks_of(region);
    uf_sign_stored(region, scratch);
    for (size_t r = 0; r < region->count; r++)
        for (size_t b = 0; b < blocks; b++)
            if (region->signatures[r][b] != *scratch++)
                uf_raise_alarm(region->rows[r].of->findings, UF_RERUN);
}

/* Both computations, and the checksums, read the copy. It is therefore compared with where it came from. */
void uf_verify_copy(const uf_region *region, uf_findings *findings) {
    const uf_op_descriptor *kind = region->op->kind;
    const uf_kernels *kernels = region->graph->kernels;
    const void *copy = region->copy;
    const size_t count = kind->needs(region->graph, region->op, region->keys).copy / sizeof(float);
    if (!count)
        return;
    const uint32_t used = kernels->total(&copy, UF_F32, 1, 0, count);
    if (!kind->copy_total)
        kind->begin_head(region);
    if (used != (kind->copy_total ? kind->copy_total(region) : kernels->total(&copy, UF_F32, 1, 0, count)))
        uf_raise_alarm(findings, UF_RERUN);
}

bool uf_row_intact(const uf_kernels *kernels, const uf_value *value, const void *row,
                   const uint32_t *signatures) {
    enum { AT_ONCE = 32 }; /* blocks */
    for (size_t first = 0; first < value->width; first += AT_ONCE * value->block, signatures += AT_ONCE) {
        const size_t width = UF_MIN(AT_ONCE * value->block, value->width - first);
        const void *values = uf_column_at(row, value->type, first);
        uint32_t now[AT_ONCE];
        kernels->sign(&values, value->type, 1, width, value->block, now);
        if (memcmp(now, signatures, UF_CEIL_DIV(width, value->block) * sizeof *now) != 0)
            return false;
    }
    return true;
}

uint32_t uf_param_signature(const uf_kernels *kernels, const uf_param *param, size_t row) {
    float scratch[UF_SIGNED_PIECE];
    uint32_t total = 0, signature;
    for (size_t first = 0; first < param->columns; first += UF_SIGNED_PIECE) {
        const size_t count = UF_MIN(UF_SIGNED_PIECE, param->columns - first);
        const void *values = uf_param_row(param, row, first, count, scratch);
        kernels->sign(&values, UF_F32, 1, count, count, &signature);
        total = uf_chain_signature(total, signature);
    }
    return total;
}

static bool all_params_intact(const uf_graph *graph, const uf_op *op, const uf_site_checks *checks) {
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        const uint32_t *signatures = checks->param_signatures[slot];
        for (size_t row = 0; signatures && row < uf_op_param(graph, op, slot)->rows; row++)
            if (uf_param_signature(graph->kernels, uf_op_param(graph, op, slot), row) != signatures[row])
                return false;
    }
    return true;
}

void uf_verify_params(const uf_graph *graph, const uf_op *op, const uf_site_checks *checks,
                      const uf_row *rows, size_t count) {
    const bool reads_table = op->kind->table_row && checks->param_signatures[0];
    if (!reads_table && all_params_intact(graph, op, checks))
        return;
    for (size_t i = 0; i < count; i++) {
        const size_t entry = reads_table ? op->kind->table_row(graph, op, rows[i]) : 0;
        if (!reads_table || uf_param_signature(graph->kernels, uf_op_param(graph, op, 0), entry) !=
                                checks->param_signatures[0][entry]) {
            uf_suspect_weights(rows[i].of->findings, uf_op_number(graph, op), entry, reads_table);
            uf_raise_alarm(rows[i].of->findings, UF_RESTORE);
        }
    }
}
