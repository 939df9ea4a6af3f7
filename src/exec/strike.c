#include "exec/strike.h"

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
    if (tap.permanent) {
        tap.attempt = t->place.attempt;
        if (tap.phase == UF_AT_COMPUTE && t->place.phase == UF_AT_SECOND)
            tap.phase = UF_AT_SECOND;
    }
    if (tap.phase != t->place.phase || tap.attempt != t->place.attempt || i >= t->count || i < t->masked)
        return;
    change_bits(t, uf_op_at(e, tap.op)->value.type, i, &tap);
    uf_lock(&e->landing);
    sequence->hooks.landed(sequence->hooks.context, &tap);
    uf_unlock(&e->landing);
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
    if (sequence->watcher.see && t.place.phase == UF_AT_MEMORY) {
        uf_lock(&e->landing);
        sequence->watcher.see(sequence->watcher.context, &t.place, t.values, t.masked, t.count);
        uf_unlock(&e->landing);
    }
    if (t.place.attempt && sequence->hooks.redraw) {
        uf_tap drawn[UF_MAX_HEAD_WIDTH];
        const size_t count = sequence->hooks.redraw(sequence->hooks.context, &t.place, t.count, drawn);
        for (size_t i = 0; i < count; i++)
            land(e, sequence, &t, drawn[i]);
    }
}

void uf_strike_values(uf_executor *e, const uf_region *region, const void *rows, uf_phase phase,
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

void uf_strike_evidence(uf_executor *e, const uf_region *region, uf_evidence *evidence, int attempt) {
    const size_t block = region->op->value.block;
    for (size_t r = 0; e->tapped && r < region->count; r++)
        if (uf_state_of(region->rows[r])->tapped)
            strike(e, region, r,
                   (target){.place = {.column = (uint32_t)(region->first / block * 2),
                                      .phase = UF_AT_CHECK,
                                      .attempt = (uint8_t)attempt},
                            .count = 2 * UF_CEIL_DIV(uf_region_width(region, r), block),
                            .evidence = evidence + r * uf_region_blocks(region)});
}
