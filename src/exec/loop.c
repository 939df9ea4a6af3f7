#include "exec/loop.h"

#include "check/screening.h"

/* Where taps may land: `count` values from column place.column on, or the sides of their checks. */
typedef struct {
    uf_tap place;
    size_t count;
    size_t masked; /* the first of them, which are keys that the query does not see */
    void *values;  /* floats as they are computed, or in the op's type at rest */
    uf_evidence *evidence;
} target;

static void change_bits(const target *t, uf_type type, size_t i, uf_tap *tap) {
    if (t->evidence) {
        float *side = i % 2 ? &t->evidence[i / 2].observed : &t->evidence[i / 2].expected;
        tap->before = uf_bits_of(*side);
        *side = uf_float_of(tap->after = uf_struck_bits(tap->before, tap->clear, tap->flip));
        return;
    }
    const uf_type held = tap->phase == UF_AT_MEMORY ? type : UF_F32;
    tap->before = uf_stored_bits(type, uf_read_value(t->values, held, i));
    tap->after = uf_struck_bits(tap->before, tap->clear, tap->flip);
    if (tap->after !=
        tap->before) /* a value that awaits its check is not yet rounded, and must not be by this */
        uf_write_bits(t->values, held, i,
                      held == type ? tap->after : uf_bits_of(uf_stored_value(type, tap->after)));
}

static void land(uf_executor *e, const uf_sequence *sequence, const target *t, uf_tap tap) {
    const size_t i = (size_t)tap.column - t->place.column;
    if (tap.phase != t->place.phase || tap.attempt != t->place.attempt || i >= t->count || i < t->masked)
        return;
    change_bits(t, uf_op_at(e, tap.op)->value.type, i, &tap);
    pthread_mutex_lock(&e->landing);
    sequence->hooks.landed(sequence->hooks.context, &tap);
    pthread_mutex_unlock(&e->landing);
}

static void strike(uf_executor *e, const uf_region *region, size_t r, target t) {
    const uf_sequence *sequence = uf_state_of(region->rows[r])->sequence;
    t.place.op = uf_op_number(e->graph, region->op);
    t.place.head = region->op->value.by_head ? region->head : 0;
    t.place.row = (uint32_t)uf_position(region->rows[r]);
    const uf_tap *taps = sequence->taps;
    for (size_t i = uf_taps_seek(taps, sequence->tap_count, t.place.op, t.place.head, t.place.row);
         i < sequence->tap_count && taps[i].op == t.place.op && taps[i].head == t.place.head &&
         taps[i].row == t.place.row;
         i++)
        land(e, sequence, &t, taps[i]);
    if (t.place.attempt && sequence->hooks.redraw) {
        uf_tap drawn[UF_MAX_HEAD_WIDTH];
        const size_t count = sequence->hooks.redraw(sequence->hooks.context, &t.place, t.count, drawn);
        for (size_t i = 0; i < count; i++)
            land(e, sequence, &t, drawn[i]);
    }
}

static void strike_values(uf_executor *e, const uf_region *region, const void *rows, uf_phase phase,
                          int attempt) {
    const uf_tap place = {.column = (uint32_t)region->first, .phase = phase, .attempt = (uint8_t)attempt};
    for (size_t r = 0; e->tapped && r < region->count; r++)
        if (uf_state_of(region->rows[r])->tapped)
            strike(e, region, r,
                   (target){.place = place,
                            .count = uf_region_width(region, r),
                            .masked = uf_region_masked(region, r),
                            .values = ((void *const *)rows)[r]});
}

static void examine(uf_executor *e, const uf_checker *checker, const uf_region *region, int attempt,
                    uf_evidence *evidence) {
    const size_t block = region->op->value.block;
    const bool twice = !uf_has_checksums(checker->guard, region);
    float *second[UF_QUERY_ROWS];
    if (twice) {
        uf_compute_second(checker, region, second);
        strike_values(e, region, second, UF_AT_SECOND, attempt);
    }
    uf_examine(checker, region, twice ? second : NULL, evidence);
    for (size_t r = 0; e->tapped && r < region->count; r++)
        if (uf_state_of(region->rows[r])->tapped)
            strike(e, region, r,
                   (target){.place = {.column = (uint32_t)(region->first / block * 2),
                                      .phase = UF_AT_CHECK,
                                      .attempt = (uint8_t)attempt},
                            .count = 2 * UF_CEIL_DIV(uf_region_width(region, r), block),
                            .evidence = evidence + r * uf_region_blocks(region)});
}

/* Retries go through the same steps as the first attempt, so they can be struck too. */
static void mend(uf_executor *e, const uf_checker *checker, const uf_region *region, size_t row,
                 size_t block) {
    uf_retry retry;
    uf_retry_begin(&retry, checker, region, row, block,
                   checker->evidence[row * uf_region_blocks(region) + block]);
    while (uf_retry_compute(&retry)) {
        strike_values(e, &retry.block, retry.block.out, UF_AT_COMPUTE, retry.failure.attempt);
        examine(e, checker, &retry.block, retry.failure.attempt, &retry.failure.evidence);
        if (uf_retry_passed(&retry))
            return;
    }
}

static bool check(uf_executor *e, const uf_checker *checker, const uf_region *region) {
    const size_t blocks = uf_region_blocks(region);
    const bool checksums = uf_has_checksums(checker->guard, region);
    examine(e, checker, region, 0, checker->evidence);
    bool failed = false;
    for (size_t i = 0; i < region->count * blocks; i++)
        if (!uf_check_passes(checker->evidence[i], checksums)) {
            mend(e, checker, region, i / blocks, i % blocks);
            failed = true;
        }
    return failed;
}

void uf_store_region(uf_executor *e, const uf_checker *checker, const uf_region *region, bool screen) {
    const uf_type type = region->op->value.type;
    if (screen)
        uf_screen(checker->guard, region);
    for (size_t r = 0; type != UF_F32 && r < region->count; r++)
        e->graph->kernels->narrow(region->stored[r], region->out[r], type, region->width);
    strike_values(e, region, region->stored, UF_AT_MEMORY, 0);
}

bool uf_finish_region(uf_executor *e, const uf_checker *checker, const uf_region *region) {
    const uf_site_checks *checks = &e->schedule->checks[uf_op_number(e->graph, region->op)];
    strike_values(e, region, region->out, UF_AT_COMPUTE, 0);
    if (checks->check == UF_CHECK_ROW_SUMS)
        return false;
    const bool failed = checks->check != UF_CHECK_NONE && check(e, checker, region);
    uf_store_region(e, checker, region, checks->screen);
    return failed;
}
