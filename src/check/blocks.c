#include "check/blocks.h"

#include "check/signatures.h"

size_t uf_copy_checksums_size(const uf_op *op, size_t keys) {
    if (!op->kind->product || op->weights != UF_NONE)
        return 0;
    return op->value.by_head
               ? UF_CEIL_DIV(keys, op->value.block) * uf_checksum_size(UF_MAX_HEAD_WIDTH, UF_F32)
               : uf_checksum_size(keys, UF_F32);
}

bool uf_has_checksums(const uf_guard *guard, const uf_region *region) {
    const uf_op *op = region->op;
    if (uf_checks_of(guard, region)->check != UF_CHECK_BLOCKS)
        return false;
    return op->weights != UF_NONE || uf_op_suits_checksums(op, region->keys);
}

static bool multiplies_integers(const uf_region *region) {
    return uf_op_multiplies_weights(region->op) &&
           uf_is_integer(uf_op_param(region->graph, region->op, 0)->type);
}

bool uf_has_tolerance(const uf_guard *guard, const uf_region *region) {
    return uf_has_checksums(guard, region) && !multiplies_integers(region);
}

/* A product of integers gives the signatures that it expects, and any other its evidence. */
static void weigh_blocks(const uf_checker *checker, const uf_region *region, uint32_t *expected,
                         uf_evidence *evidence) {
    const uf_op *op = region->op;
    const float *checksums = uf_checks_of(checker->guard, region)->checksums;
    uf_product product;
    op->kind->product(region, &product);
    if (op->weights == UF_NONE) {
        if (!checker->copy->made) /* the first region to come here spans the whole operand */
            region->graph->kernels->summarize(&product, checker->copy->checksums);
        checker->copy->made = true;
        checksums = checker->copy->checksums;
    }
    /* Where a block is a head, the operand is that head's alone. */
    const size_t skipped = op->kind->head_blocks ? 0 : region->first / op->value.block;
    checksums += skipped * uf_checksum_size(product.depth, product.type);
    if (uf_is_integer(product.type))
        region->graph->kernels->predict_signatures(&product, checksums, expected);
    else
        region->graph->kernels->check(&product, checksums, evidence);
}

/* Computes the region once more, into `memory`, and points `out` at the region's columns there. */
static void compute_elsewhere(const uf_checker *checker, const uf_region *region, const uf_graph *graph,
                              float *memory, float **out) {
    uf_region second = *region;
    second.graph = graph;
    if (region->op->kind->whole_rows) {
        second.first = 0;
        second.width = region->op->value.by_head ? region->keys : region->op->value.width;
    }
    for (size_t r = 0; r < region->count; r++)
        out[r] = memory + r * (uf_padded(second.width) + UF_LANES);
    second.out = out;
    checker->compute(&second);
    for (size_t r = 0; r < region->count; r++)
        out[r] += region->first - second.first;
}

void uf_compute_second(const uf_checker *checker, const uf_region *region, float **rows) {
    compute_elsewhere(checker, region, &checker->other_lanes, checker->second, rows);
}

/* The signatures come first, and are of the values as they will be stored. Whatever then happens to a value,
 * in its check, its rounding or at rest, it no longer matches them. */
void uf_examine(const uf_checker *checker, const uf_region *region, float *const *second,
                uf_evidence *evidence) {
    const size_t count = region->count * uf_region_blocks(region);
    uint32_t *observed = checker->signatures, *expected = observed + count;
    const bool exact = second || multiplies_integers(region),
               signs = exact || uf_checks_of(checker->guard, region)->sign;
    if (signs)
        uf_sign_results(region, region->out, observed);
    if (second)
        uf_sign_results(region, second, expected);
    else
        weigh_blocks(checker, region, expected, evidence);
    if (signs) /* only now, since the residues of integers have waited in their place */
        uf_store_signatures(region, observed);
    for (size_t i = 0; exact && i < count; i++)
        evidence[i] =
            (uf_evidence){.expected = uf_float_of(expected[i]), .observed = uf_float_of(observed[i])};
}

/* The first stored row that is not what these floats would give. */
static size_t find_different(const uf_region *region, float *const *floats) {
    const uf_kernels *kernels = region->graph->kernels;
    const void *const *stored = (const void *const *)region->stored;
    const uf_type type = region->op->value.type;
    if (uf_region_width(region, 0) == region->width)
        return kernels->find_different(stored, type, floats, region->count, region->width);
    size_t r = 0;
    while (r < region->count &&
           kernels->find_different(stored + r, type, floats + r, 1, uf_region_width(region, r)))
        r++;
    return r;
}

static size_t find_failed_product(const uf_checker *checker, const uf_region *region, bool exact) {
    const size_t blocks = uf_region_blocks(region), count = region->count * blocks;
    uint32_t *observed = checker->signatures, *expected = observed + count;
    weigh_blocks(checker, region, expected, checker->evidence);
    for (size_t i = 0; i < count; i++)
        if (exact ? expected[i] != observed[i] : !uf_evidence_holds(checker->evidence[i]))
            return i / blocks;
    return region->op->value.type == UF_F32 ? region->count : find_different(region, region->out);
}

size_t uf_find_failed_row(const uf_checker *checker, const uf_region *region, bool lasts) {
    const bool exact = multiplies_integers(region);
    size_t failed;
    if (lasts || exact)
        uf_sign_stored(region, checker->signatures);
    if (uf_has_checksums(checker->guard, region)) {
        failed = find_failed_product(checker, region, exact);
    } else {
        float *second[UF_QUERY_ROWS];
        uf_compute_second(checker, region, second);
        failed = find_different(region, second);
    }
    if (lasts)
        uf_store_signatures(region, checker->signatures);
    return failed;
}

/* Makes retry->block the region of that one block. */
static void narrow_to_block(uf_retry *retry, const uf_region *region, size_t row, size_t number) {
    const uf_op *op = region->op;
    const size_t skipped = number * op->value.block;
    uf_region *block = &retry->block;
    *block = *region;
    block->rows += row, block->count = 1;
    block->first += skipped, block->width = UF_MIN(op->value.block, uf_region_width(region, row) - skipped);
    retry->failure.values = region->out[row] + skipped;
    block->out = &retry->failure.values;
    retry->signature = region->signatures[row] + number;
    block->signatures = &retry->signature;
    for (int i = 0; i < op->inputs; i++) {
        if (!region->in[i])
            continue;
        retry->in[i] = uf_column_at(region->in[i][row], uf_input_value(region->graph, op, i)->type,
                                    uf_op_is_columnwise(op) ? skipped : 0);
        block->in[i] = &retry->in[i];
    }
}

void uf_retry_begin(uf_retry *retry, const uf_checker *checker, const uf_region *region, size_t row,
                    size_t block, uf_evidence evidence) {
    uf_findings *findings = region->rows[row].of->findings;
    retry->checker = checker;
    retry->tolerant = uf_has_tolerance(checker->guard, region);
    retry->failure = (uf_failure){.op = uf_op_number(region->graph, region->op),
                                  .evidence = evidence,
                                  .weights_verified = findings->weights_verified};
    narrow_to_block(retry, region, row, block);
    retry->failure.first = retry->block.first, retry->failure.count = retry->block.width;
    if (retry->tolerant) {
        uf_product product;
        region->op->kind->product(&retry->block, &product);
        retry->failure.depth = product.depth;
    }
    findings->alarms++;
}

bool uf_retry_compute(uf_retry *retry) {
    const uf_checker *checker = retry->checker;
    const uf_region *block = &retry->block;
    const uf_verdict verdict = checker->guard->judge(checker->guard, &retry->failure);
    if (verdict != UF_REDO) {
        if (verdict == UF_RESTORE)
            uf_suspect_weights(block->rows->of->findings, retry->failure.op, block->first, block->width);
        uf_raise_verdict(block->rows->of->findings, verdict);
        return false;
    }
    float *values = retry->failure.values;
    memcpy(retry->before, values, block->width * sizeof *values);
    retry->second_before = uf_bits_of(retry->failure.evidence.expected);
    retry->failure.attempt++;
    if (block->op->kind->whole_rows) { /* the row's other blocks must stay as they were checked */
        float *again = values;
        compute_elsewhere(checker, block, block->graph, checker->retry, &again);
        memcpy(values, again, block->width * sizeof *values);
    } else {
        checker->compute(block);
    }
    return true;
}

bool uf_retry_passed(uf_retry *retry) {
    if (uf_check_passes(retry->failure.evidence, retry->tolerant)) {
        retry->block.rows->of->findings->repairs++;
        return true;
    }
    bool same = retry->tolerant || retry->second_before == uf_bits_of(retry->failure.evidence.expected);
    for (size_t i = 0; i < retry->block.width; i++)
        same &=
            uf_bits_of(uf_canonical(retry->before[i])) == uf_bits_of(uf_canonical(retry->failure.values[i]));
    retry->failure.repeats = same ? retry->failure.repeats + 1 : 0;
    return false;
}
