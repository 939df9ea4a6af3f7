#include "fault/spread.h"

static void set_masks(const uf_faults *faults, uint32_t bits, uf_tap *tap) {
    const uint64_t which = (uint64_t)tap->beam << 56 ^ (uint64_t)tap->row << 28 ^ tap->column;
    const uf_masks masks =
        uf_masks_of(faults->model.kind, faults->graph->ops.items[tap->op].value.type, bits, which);
    tap->clear = masks.clear, tap->flip = masks.flip;
}

size_t uf_spread_in_row(const uf_faults *faults, uf_tap drawn, uint32_t bits, size_t first, size_t end,
                        uf_tap *taps) {
    const uf_fault_model *m = &faults->model;
    const uf_op *op = &faults->graph->ops.items[drawn.op];
    if (m->shape != UF_SHAPE_ROW) {
        first = drawn.column;
        end = m->shape == UF_SHAPE_VALUE
                  ? first + 1
                  : UF_MIN(end, first + UF_CEIL_DIV((size_t)(__builtin_ctz(bits) + m->burst),
                                                    uf_type_bits(op->value.type)));
    } else if (op->value.by_head) {
        first = UF_MAX(first, uf_first_key(op, drawn.row));
    } else if (op->value.heads) {
        const size_t head_width = UF_MAX(1, op->value.width / (size_t)op->value.heads),
                     start = drawn.column / head_width * head_width;
        first = UF_MAX(first, start);
        end = UF_MIN(end, start + head_width);
    }
    for (size_t i = 0; taps && first + i < end; i++) {
        taps[i] = drawn;
        taps[i].column = (uint32_t)(first + i);
        taps[i].follows = i > 0;
        set_masks(faults, m->shape == UF_SHAPE_BURST ? uf_burst_bits(m, op->value.type, bits, i) : bits,
                  &taps[i]);
    }
    return end - first;
}

bool uf_add_row_fault(const uf_faults *faults, uf_tap drawn, uint32_t bits, size_t end, uf_taps *taps,
                      unflip_error *err) {
    if (!UF_RESERVE(taps, taps->count + uf_spread_in_row(faults, drawn, bits, 0, end, NULL), err))
        return false;
    taps->count += uf_spread_in_row(faults, drawn, bits, 0, end, taps->items + taps->count);
    return true;
}

/* Appends the area's taps in the row and beam of `tap`, leaving out masked keys and steps that are spared. */
static bool add_area_row(const uf_strike *strike, const uf_area_fault *fault, uf_tap tap, uf_taps *taps,
                         unflip_error *err) {
    const uf_faults *faults = strike->faults;
    const size_t step = uf_step_of_row(&faults->graph->ops.items[tap.op], tap.row, strike->prompt);
    if (tap.phase != UF_AT_CACHE && !uf_has_step(&faults->model.steps, step))
        return true;
    const uf_row_span row = uf_span_of_row(faults->graph, &(uf_place){.op = tap.op, .head = UF_NONE}, tap.row,
                                           strike->source_tokens);
    const size_t end = UF_MIN(fault->area.end_column, row.first + row.width);
    tap.follows = true;
    for (size_t column = uf_first_column_from(&fault->area, row.first); column < end;
         column += fault->area.column_step) {
        tap.column = (uint32_t)column;
        set_masks(faults, fault->bits, &tap);
        if (!UF_PUSH(taps, tap, err))
            return false;
    }
    return true;
}

/* All that a fault at the place could cover. A decoder's rows, and the keys that they see, have no end. */
static uf_area whole_of(const uf_graph *graph, const uf_drawn_value *drawn, const uf_extent *extent) {
    const uf_op *op = &graph->ops.items[drawn->tap.op];
    const uf_row_span span = uf_span_of_row(graph, drawn->place, drawn->tap.row, extent->tokens);
    return (uf_area){.first_row = uf_first_row(graph, drawn->place, extent->first_output),
                     .end_row = drawn->tap.step ? uf_cached_rows(op, extent, drawn->tap.step)
                                : op->stepwise  ? SIZE_MAX
                                                : uf_value_rows(&op->value, extent->tokens),
                     .first_column = op->value.by_head ? 0 : span.first,
                     .end_column = op->value.by_head ? SIZE_MAX : span.first + span.width};
}

/* The first tap is the earliest, so that the fault counts as landed even if it ends the text at once. */
bool uf_add_area_fault(uf_strike *strike, const uf_drawn_value *drawn, uint32_t bits, const uf_extent *extent,
                       unflip_error *err) {
    const uf_fault_model *model = &strike->faults->model;
    const bool cached = model->phase == UF_AT_CACHE;
    const size_t start = strike->fixed.count;
    uf_tap tap = drawn->tap;
    uf_area_fault fault = {
        .area = uf_area_around(model, tap.row, tap.column, whole_of(strike->faults->graph, drawn, extent)),
        .bits = bits,
        .beam = cached || model->shape == UF_SHAPE_TILE ? tap.beam : 0};
    for (size_t row = fault.area.first_row;
         row < fault.area.end_row && (cached || strike->fixed.count == start); row++) {
        tap.row = (uint32_t)row, tap.beam = row < extent->prompt ? 0 : fault.beam;
        if (!add_area_row(strike, &fault, tap, &strike->fixed, err))
            return false;
    }
    strike->fixed.items[start].follows = false;
    if (cached)
        return true;
    fault.first = strike->fixed.items[start];
    strike->fixed.count = start + 1;
    return UF_PUSH(&strike->areas, fault, err);
}

static bool strikes_beam(const uf_struck_rows *rows, const uf_area_fault *fault) {
    return rows->strike->faults->model.shape != UF_SHAPE_TILE || rows->past < rows->strike->prompt ||
           rows->beam == fault->beam;
}

bool uf_add_area_taps(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err) {
    const uf_strike *strike = rows->strike;
    for (size_t i = 0; i < strike->areas.count; i++) {
        uf_area_fault fault = strike->areas.items[i];
        const uf_op *op = &strike->faults->graph->ops.items[fault.first.op];
        if (op->stepwise != rows->stepwise || !uf_tap_is_due(&fault.first, rows->pass) ||
            !strikes_beam(rows, &fault))
            continue;
        const size_t end = UF_MIN(fault.area.end_row, rows->past + uf_value_rows(&op->value, rows->tokens)),
                     first_column = fault.area.first_column;
        uf_tap tap = fault.first;
        tap.beam = (uint8_t)rows->beam, tap.pass = (uint8_t)rows->pass;
        for (tap.row = (uint32_t)UF_MAX(fault.first.row, rows->past); tap.row < end; tap.row++) {
            const bool holds_first = tap.row == fault.first.row && tap.beam == fault.first.beam;
            fault.area.first_column =
                holds_first ? fault.first.column + fault.area.column_step : first_column;
            if (!add_area_row(strike, &fault, tap, taps, err))
                return false;
        }
    }
    return true;
}
