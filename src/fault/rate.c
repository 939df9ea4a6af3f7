#include "fault/rate.h"

#include "fault/spread.h"

/* A stream for one row of one attempt, so that it does not matter which rows are computed together.
 * Permanent faults are the same in every pass. */
static uf_random row_stream(const uf_struck_rows *rows, uint64_t purpose, uint64_t key, const uf_tap *row) {
    const uint64_t pass = rows->strike->faults->model.permanent ? 0 : (uint64_t)rows->pass;
    const uint64_t when = (uint64_t)row->row << 32 | (uint64_t)rows->beam << 24 | pass << 16 | row->attempt;
    return uf_random_at(rows->strike->faults->model.seed, uf_mix(key + rows->strike->faults->key, purpose),
                        rows->strike->trial, rows->strike->input, when);
}

static bool is_checked(const uf_struck_rows *rows, int op) {
    return rows->checks && rows->strike->faults->model.phase == UF_AT_COMPUTE &&
           (rows->checks[op].check == UF_CHECK_BLOCKS || rows->checks[op].check == UF_CHECK_TWICE);
}

/* Attention's products are, when they have few keys. Otherwise their taps for it find nothing to land on.
 * A second computation meets the first one's permanent faults, and has none of its own. */
static bool may_be_computed_twice(const uf_struck_rows *rows, int op) {
    return is_checked(rows, op) && !rows->strike->faults->model.permanent &&
           !uf_op_multiplies_weights(&rows->strike->faults->graph->ops.items[op]);
}

static uf_tap check_tap(const uf_fault_model *m, uf_tap tap, uf_random *bits) {
    const uf_masks masks = uf_masks_of(m->kind, UF_F32, uf_draw_bits(m, UF_F32, bits), 0);
    tap.clear = masks.clear, tap.flip = masks.flip;
    return tap;
}

static bool draw_row(const uf_struck_rows *rows, const uf_place *place, size_t token, uf_phase phase,
                     uf_taps *taps, unflip_error *err) {
    const uf_faults *faults = rows->strike->faults;
    uf_row_span s = uf_span_of_row(faults->graph, place, token, rows->source_tokens);
    const size_t block = faults->graph->ops.items[place->op].value.block,
                 end = uf_row_end(faults->graph, place, s);
    if (phase == UF_AT_CHECK)
        s.width = 2 * (UF_CEIL_DIV(s.first + s.width, block) - s.first / block),
        s.first = 2 * (s.first / block);
    const uf_tap row = {.row = (uint32_t)token};
    const uint64_t key = place->key + (phase == UF_AT_CHECK    ? UF_DRAW_CHECKS
                                       : phase == UF_AT_SECOND ? UF_DRAW_SECONDS
                                                               : 0);
    uf_random places = row_stream(rows, UF_DRAW_PLACES, key, &row),
              bits = row_stream(rows, UF_DRAW_BITS, key, &row);
    const uf_type type = phase == UF_AT_CHECK ? UF_F32 : faults->graph->ops.items[place->op].value.type;
    const double rate = uf_value_rate(&faults->model, type);
    for (uint64_t i = 0; (i += uf_draw_gap(rate, &places)) < s.heads * s.width; i++) {
        uf_tap tap = uf_tap_in_span(&faults->model, place, s, token, i);
        tap.phase = (uint8_t)phase, tap.beam = (uint8_t)rows->beam, tap.pass = (uint8_t)rows->pass;
        if (phase == UF_AT_CHECK
                ? !UF_PUSH(taps, check_tap(&faults->model, tap, &bits), err)
                : !uf_add_row_fault(faults, tap, uf_draw_bits(&faults->model, type, &bits), end, taps, err))
            return false;
    }
    return true;
}

static bool is_struck_step(const uf_struck_rows *rows, int op, size_t row) {
    const uf_faults *faults = rows->strike->faults;
    return uf_has_step(&faults->model.steps,
                       uf_step_of_row(&faults->graph->ops.items[op], row, rows->strike->prompt));
}

bool uf_draw_at_rate(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err) {
    const uf_faults *faults = rows->strike->faults;
    for (size_t i = 0; i < faults->places.count; i++) {
        const uf_place *place = &faults->places.items[i];
        const uf_op *op = &faults->graph->ops.items[place->op];
        if (op->stepwise != rows->stepwise || !is_struck_step(rows, place->op, rows->past))
            continue;
        const size_t first = uf_first_row(faults->graph, place, rows->first_output);
        for (size_t token = UF_MAX(rows->past, first);
             token < rows->past + uf_value_rows(&op->value, rows->tokens); token++)
            if (!draw_row(rows, place, token, faults->model.phase, taps, err) ||
                (is_checked(rows, place->op) && !draw_row(rows, place, token, UF_AT_CHECK, taps, err)) ||
                (may_be_computed_twice(rows, place->op) &&
                 !draw_row(rows, place, token, UF_AT_SECOND, taps, err)))
                return false;
    }
    return true;
}

bool uf_rate_strikes_retries(const uf_struck_rows *rows) {
    return rows->checks && uf_strike_by_rate(rows->strike) &&
           rows->strike->faults->model.phase == UF_AT_COMPUTE && !rows->strike->faults->model.permanent;
}

static bool is_selected(const uf_faults *faults, const uf_tap *tap) {
    const int head = uf_head_of_tap(faults->graph, tap);
    for (size_t i = 0; i < faults->places.count; i++)
        if (faults->places.items[i].op == tap->op &&
            (faults->places.items[i].head == UF_NONE || faults->places.items[i].head == head))
            return true;
    return false;
}

size_t uf_redraw(void *context, const uf_tap *place, size_t count, uf_tap *taps) {
    const uf_struck_rows *rows = context;
    const uf_faults *faults = rows->strike->faults;
    const uint64_t key =
        uf_mix((uint64_t)place->op << 32 | place->head, (uint64_t)place->column << 8 | place->phase);
    uf_random places = row_stream(rows, UF_DRAW_PLACES, key, place),
              bit_stream = row_stream(rows, UF_DRAW_BITS, key, place);
    const uf_type type =
        place->phase == UF_AT_CHECK ? UF_F32 : faults->graph->ops.items[place->op].value.type;
    const double rate = is_struck_step(rows, place->op, place->row) ? uf_value_rate(&faults->model, type) : 0;
    size_t drawn = 0;
    for (uint64_t i = 0; (i += uf_draw_gap(rate, &places)) < count; i++) {
        uf_tap tap = *place;
        tap.column += (uint32_t)i, tap.beam = (uint8_t)rows->beam, tap.pass = (uint8_t)rows->pass;
        if (!is_selected(faults, &tap))
            continue;
        if (place->phase == UF_AT_CHECK) {
            taps[drawn++] = check_tap(&faults->model, tap, &bit_stream);
            continue;
        }
        const uint32_t bits = uf_draw_bits(&faults->model, type, &bit_stream);
        if (drawn + uf_spread_in_row(faults, tap, bits, place->column, place->column + count, NULL) <=
            UF_MAX_HEAD_WIDTH)
            drawn += uf_spread_in_row(faults, tap, bits, place->column, place->column + count, taps + drawn);
    }
    return drawn;
}
