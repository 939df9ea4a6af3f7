/* The one loop that every op runs through:  compute -> compute tap -> check and sign -> memory tap. */
#include "graph/run.h"
#include "kernels/scalar.h"

/* Below this, checksums of a head's keys cost more than a second product. */
enum { KEYS_WORTH_SUMMING = 48 };

void uf_raise(uf_sequence *sequence, uf_verdict verdict) {
    uf_verdict known = sequence->verdict;
    while (known < verdict && !atomic_compare_exchange_weak(&sequence->verdict, &known, verdict)) {
    }
}

void uf_raise_alarm(uf_sequence *sequence, uf_verdict verdict) {
    sequence->alarms++;
    uf_raise(sequence, verdict);
}

static const uf_watch *watch_of(const uf_region *region) {
    return &region->executor->watches[uf_op_number(region->executor, region->op)];
}

static size_t depth_of(const uf_region *region) {
    uf_product p;
    uf_region_product(region, &p);
    return p.depth;
}

/* Where taps may land: `values` holds columns [place.column, place.column + count), or `evidence` their
 * sides. */
typedef struct {
    uf_tap place;
    size_t count;
    float *values;
    uf_evidence *evidence;
} target;

static void land(uf_executor *e, const uf_sequence *sequence, const target *t, uf_tap tap) {
    size_t i = (size_t)tap.column - t->place.column;
    if (tap.phase != t->place.phase || tap.attempt != t->place.attempt || i >= t->count ||
        (!t->values && !t->evidence))
        return;
    float *value = t->values ? &t->values[i]
                   : i % 2   ? &t->evidence[i / 2].observed
                             : &t->evidence[i / 2].expected;
    const uf_type type = t->values ? e->graph->ops.items[tap.op].type : UF_F32;
    tap.before = t->values ? uf_stored_bits(type, *value) : uf_bits_of(*value);
    tap.after = uf_struck_bits(tap.before, tap.clear, tap.flip);
    if (tap.after !=
        tap.before) /* a value that awaits its check is not yet rounded, and must not be by this */
        *value = uf_stored_value(type, tap.after);
    pthread_mutex_lock(&e->landing);
    sequence->hooks.landed(sequence->hooks.context, &tap);
    pthread_mutex_unlock(&e->landing);
}

static void strike(const uf_region *region, size_t r, target t) {
    uf_executor *e = region->executor;
    const uf_sequence *sequence = region->rows[r].of->sequence;
    t.place.op = uf_op_number(e, region->op);
    t.place.head = region->op->width ? 0 : region->head;
    t.place.token = (uint32_t)uf_position(region->rows[r]);
    const uf_tap *taps = sequence->taps;
    for (size_t i = uf_taps_seek(taps, sequence->tap_count, t.place.op, t.place.head, t.place.token);
         i < sequence->tap_count && taps[i].op == t.place.op && taps[i].head == t.place.head &&
         taps[i].token == t.place.token;
         i++)
        land(e, sequence, &t, taps[i]);
    if (t.place.attempt && sequence->hooks.redraw) {
        uf_tap drawn[UF_MAX_HEAD_WIDTH];
        size_t count = sequence->hooks.redraw(sequence->hooks.context, &t.place, t.count, drawn);
        for (size_t i = 0; i < count; i++)
            land(e, sequence, &t, drawn[i]);
    }
}

static void tap_values(const uf_region *region, uf_phase phase, int attempt) {
    for (size_t r = 0; region->executor->tapped && r < region->count; r++)
        if (region->rows[r].of->tapped)
            strike(region, r,
                   (target){{.column = (uint32_t)region->first, .phase = phase, .attempt = (uint8_t)attempt},
                            uf_region_width(region, r),
                            .values = region->out[r]});
}

/* It depends on the op and the input alone, never on the batch, so that verdicts do not either. */
static bool has_checksums(const uf_region *region) {
    if (watch_of(region)->check != UF_CHECK_BLOCKS)
        return false;
    return region->op->kind == UF_OP_LINEAR ||
           (region->op->part == UF_ENCODER && region->keys >= KEYS_WORTH_SUMMING &&
            region->op->block <= UF_MAX_BLOCK);
}

static void weigh_blocks(const uf_region *region, uf_evidence *evidence) {
    const uf_kernels *kernels = region->executor->graph->kernels;
    uf_product p;
    uf_region_product(region, &p);
    const float *checksums = watch_of(region)->checksums;
    if (region->op->kind != UF_OP_LINEAR) {
        uf_operand *operand =
            region->op->kind == UF_OP_SCORES ? &region->scratch->keys : &region->scratch->values;
        if (!operand->summarized) /* the first region to come here spans the whole operand */
            kernels->summarize(&p, operand->checksums);
        operand->summarized = true;
        checksums = operand->checksums;
    }
    size_t skipped = region->op->kind == UF_OP_CONTEXT ? 0 : region->first / region->op->block;
    kernels->check(&p, checksums + skipped * uf_checksum_size(p.depth, p.type), evidence);
}

/* A region's twin that writes to `memory`. An op that does not split computes whole rows. */
static uf_region elsewhere(const uf_region *region, float *memory, float **out) {
    uf_region twin = *region;
    if (!uf_op_splits(region->op)) {
        twin.first = 0;
        twin.width = region->op->width ? region->op->width : region->keys;
    }
    for (size_t r = 0; r < region->count; r++)
        out[r] = memory + r * (uf_padded(twin.width) + UF_LANES);
    twin.out = out;
    return twin;
}

/* The first computation's signatures serve twice: they stay with its rows. */
static void compare_again(const uf_region *region, size_t blocks, uf_evidence *evidence) {
    float *out[UF_QUERY_ROWS];
    uf_region twin = elsewhere(region, region->scratch->again, out);
    uint32_t *expected = region->scratch->signatures, *observed = expected + region->count * blocks;
    uf_compute(&twin);
    out[0] += region->first - twin.first; /* they differ only in the retry of one block */
    twin.first = region->first, twin.width = region->width;
    uf_compute_signatures(&twin, blocks, expected);
    uf_compute_signatures(region, blocks, observed);
    uf_store_signatures(region, blocks, observed);
    for (size_t i = 0; i < region->count * blocks; i++)
        evidence[i] = (uf_evidence){uf_float_of(expected[i]), uf_float_of(observed[i])};
}

/* Fills in [rows][blocks]. */
static void examine(const uf_region *region, size_t blocks, int attempt, uf_evidence *evidence) {
    if (has_checksums(region))
        weigh_blocks(region, evidence);
    else
        compare_again(region, blocks, evidence);
    const size_t block = region->op->block;
    for (size_t r = 0; region->executor->tapped && r < region->count; r++)
        if (region->rows[r].of->tapped)
            strike(region, r,
                   (target){{.column = (uint32_t)(region->first / block * 2),
                             .phase = UF_AT_CHECK,
                             .attempt = (uint8_t)attempt},
                            2 * UF_CEIL_DIV(uf_region_width(region, r), block),
                            .evidence = evidence + r * blocks});
}

static bool passes(uf_evidence e, bool checksums) {
    return checksums ? uf_evidence_holds(e) : uf_bits_of(e.expected) == uf_bits_of(e.observed);
}

static void recompute(const uf_region *block) {
    if (uf_op_splits(block->op)) {
        uf_compute(block);
        return;
    }
    float *out;
    const uf_region twin = elsewhere(block, block->scratch->retry, &out);
    uf_compute(&twin);
    memcpy(block->out[0], out + (block->first - twin.first), block->width * sizeof *out);
}

/* Does what the guard says about one failed block, until it passes or the guard has had enough. */
static void mend(const uf_region *region, size_t r, size_t b, uf_evidence evidence) {
    const uf_executor *e = region->executor;
    const size_t skipped = b * region->op->block;
    float *values = region->out[r] + skipped;
    uf_region block = *region;
    block.rows += r, block.count = 1, block.first += skipped, block.out = &values;
    block.width = UF_MIN(region->op->block, uf_region_width(region, r) - skipped);
    for (int i = 0; i < 2; i++)
        block.in[i] = block.in[i] ? block.in[i] + r : NULL;

    const bool checksums = has_checksums(region);
    uf_sequence *sequence = block.rows->of->sequence;
    uf_failure failure = {uf_op_number(e, region->op),
                          values,
                          block.first,
                          block.width,
                          evidence,
                          .depth = checksums ? depth_of(region) : 0,
                          .weights_verified = sequence->weights_verified};
    sequence->alarms++;
    uf_verdict verdict;
    while ((verdict = e->guard->judge(e->guard, &failure)) == UF_REDO) {
        float before[UF_MAX_HEAD_WIDTH];
        memcpy(before, values, block.width * sizeof *values);
        recompute(&block);
        tap_values(&block, UF_AT_COMPUTE, ++failure.attempt);
        examine(&block, 1, failure.attempt, &failure.evidence);
        if (passes(failure.evidence, checksums)) {
            sequence->repairs++;
            return;
        }
        bool same = true;
        for (size_t i = 0; i < block.width; i++)
            same &= uf_bits_of(uf_canonical(before[i])) == uf_bits_of(uf_canonical(values[i]));
        failure.repeats = same ? failure.repeats + 1 : 0;
    }
    uf_raise(sequence, verdict);
}

static void check(const uf_region *region) {
    const size_t block = region->op->block, blocks = UF_CEIL_DIV(region->width, block);
    const bool checksums = has_checksums(region);
    const uf_evidence *evidence = region->scratch->evidence;
    examine(region, blocks, 0, region->scratch->evidence);
    for (size_t i = 0; i < region->count * blocks; i++)
        if (!passes(evidence[i], checksums))
            mend(region, i / blocks, i % blocks, evidence[i]);
}

static void narrow_and_sign(const uf_region *region) {
    const uf_watch *watch = watch_of(region);
    const bool rounds = region->op->type == UF_BF16;
    for (size_t r = 0; rounds && r < region->count; r++)
        region->executor->graph->kernels->round_to_bf16(region->out[r], region->width);
    if (watch->sign && (rounds || has_checksums(region))) { /* else a second computation has signed it */
        const size_t blocks = UF_CEIL_DIV(region->width, region->op->block);
        uf_compute_signatures(region, blocks, region->scratch->signatures);
        uf_store_signatures(region, blocks, region->scratch->signatures);
    }
}

static void screen(const uf_region *region) {
    const uf_guard *guard = region->executor->guard;
    const int op = uf_op_number(region->executor, region->op);
    for (size_t r = 0; r < region->count; r++)
        if (guard->screen(guard, op, region->out[r], region->first, uf_region_width(region, r)))
            region->rows[r].of->sequence->alarms++;
}

void uf_finish_region(const uf_region *region) {
    const uf_watch *watch = watch_of(region);
    tap_values(region, UF_AT_COMPUTE, 0);
    if (watch->check == UF_CHECK_INPUT)
        return; /* the rest waits for all the input's rows */
    if (watch->check != UF_CHECK_NONE)
        check(region);
    if (watch->screen)
        screen(region);
    narrow_and_sign(region);
    tap_values(region, UF_AT_MEMORY, 0);
}

void uf_run_input_check(const uf_region *region, uf_progress *progress) {
    const uf_executor *e = region->executor;
    const uf_kernels *kernels = e->graph->kernels;
    const float *sums = watch_of(region)->checksums;
    const size_t depth = depth_of(region);
    float squares = 0;
    for (size_t r = 0; r < region->count; r++) {
        const float error = uf_row_sum_error(kernels->dot(region->out[r], NULL, region->width),
                                             (region->in[1] ? *region->in[1][r] : 1) *
                                                 kernels->dot(region->in[0][r], sums, depth),
                                             sums[depth]);
        squares += error * error;
    }
    bool flagged = e->guard->flag(e->guard, uf_op_number(e, region->op), sqrtf(squares));
    progress->sequence->alarms += flagged;
    if (flagged || watch_of(region)->screen)
        screen(region);
    narrow_and_sign(region);
    tap_values(region, UF_AT_MEMORY, 0);
}
