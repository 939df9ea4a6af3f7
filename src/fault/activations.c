#include "fault/activations.h"

#include "fault/list.h"

/* One row's values at a place: some heads' rows of scores, or one stretch of columns. */
typedef struct {
    size_t first_head, heads, first, width;
} span;

static span span_of(const uf_graph *graph, const uf_place *place, size_t token, size_t source_tokens) {
    const uf_op *op = &graph->ops.items[place->op];
    const bool all = place->head == UF_NONE;
    if (op->value.by_head) {
        const size_t first = uf_first_key(op, token),
                     end = uf_end_of_keys(op, token, uf_value_keys(&op->value, source_tokens));
        return (span){all ? 0 : (size_t)place->head, all ? (size_t)op->value.heads : 1, first, end - first};
    }
    const size_t width = all ? op->value.width : op->value.width / (size_t)op->value.heads;
    return (span){0, 1, all ? 0 : (size_t)place->head * width, width};
}

static uf_tap tap_at(const uf_place *place, span s, size_t token, uint64_t value) {
    return (uf_tap){.op = place->op,
                    .head = (uint32_t)(s.first_head + value / s.width),
                    .row = (uint32_t)token,
                    .column = (uint32_t)(s.first + value % s.width)};
}

/* Spreads a fault from its first value to its shape, within columns [first, end) of the row. Returns how many
 * taps that takes, and writes them unless `taps` is NULL. */
static size_t spread(const uf_faults *faults, uf_tap anchor, uint32_t bits, size_t first, size_t end,
                     uf_tap *taps) {
    const uf_fault_model *m = &faults->model;
    const uf_op *op = &faults->graph->ops.items[anchor.op];
    if (m->shape != UF_SHAPE_ROW) {
        first = anchor.column;
        end = m->shape == UF_SHAPE_VALUE
                  ? first + 1
                  : UF_MIN(end, first + UF_CEIL_DIV((size_t)(__builtin_ctz(bits) + m->burst),
                                                    uf_type_bits(op->value.type)));
    } else if (op->value.by_head) {
        first = UF_MAX(first, uf_first_key(op, anchor.row));
    } else if (op->value.heads) {
        const size_t head_width = UF_MAX(1, op->value.width / (size_t)op->value.heads),
                     start = anchor.column / head_width * head_width;
        first = UF_MAX(first, start);
        end = UF_MIN(end, start + head_width);
    }
    for (size_t i = 0; taps && first + i < end; i++) {
        taps[i] = anchor;
        taps[i].column = (uint32_t)(first + i);
        taps[i].follows = i > 0;
        uf_set_masks(m->kind, m->shape == UF_SHAPE_BURST ? uf_burst_bits(m, op->value.type, bits, i) : bits,
                     &taps[i].clear, &taps[i].flip);
    }
    return end - first;
}

static bool add_fault(const uf_faults *faults, uf_tap anchor, uf_random *bit_stream, size_t end,
                      uf_taps *taps, unflip_error *err) {
    const uint32_t bits =
        uf_draw_bits(&faults->model, faults->graph->ops.items[anchor.op].value.type, bit_stream);
    if (!UF_RESERVE(taps, taps->count + spread(faults, anchor, bits, 0, end, NULL), err))
        return false;
    taps->count += spread(faults, anchor, bits, 0, end, taps->items + taps->count);
    return true;
}

static size_t row_end(const uf_graph *graph, const uf_place *place, span s) {
    return UF_MAX(graph->ops.items[place->op].value.width, s.first + s.width);
}

/* A decoder's logits exist only at the tokens where something is chosen or scored. */
static bool is_logits(const uf_graph *graph, const uf_place *place) {
    return place->op == uf_graph_output(graph, UNFLIP_WRITE);
}

/* Counted faults */

/* Walks a place's values, row by row. If *pick lies among them, `anchor` is set to it; else it drops by them.
 */
static bool find_value(const uf_graph *graph, const uf_place *place, const uf_extent *extent, uint64_t *pick,
                       uf_tap *anchor, size_t *end) {
    const uf_op *op = &graph->ops.items[place->op];
    const size_t tokens = uf_value_rows(&op->value, op->stepwise ? extent->fed : extent->tokens);
    size_t token = is_logits(graph, place) ? extent->first_output : 0;
    while (token < tokens) {
        /* An encoder's rows are all alike, and are taken together, unless each sees other keys. */
        const size_t alike = op->stepwise || (op->value.by_head && uf_op_masks_keys(op)) ? 1 : tokens;
        const span s = span_of(graph, place, token, extent->tokens);
        const uint64_t row = s.heads * s.width;
        const uint64_t beams = op->stepwise && token >= extent->prompt ? (uint64_t)extent->beams : 1;
        if (*pick < row * beams * alike) {
            *anchor = tap_at(place, s, token + *pick / row / beams, *pick % row);
            anchor->beam = (uint8_t)(*pick / row % beams);
            *end = row_end(graph, place, s);
            return true;
        }
        *pick -= row * beams * alike;
        token += alike;
    }
    return false;
}

static uint64_t walk_places(const uf_faults *faults, const uf_extent *extent, uint64_t pick, uf_tap *anchor,
                            size_t *end) {
    for (size_t i = 0; i < faults->places.count; i++)
        if (find_value(extent->graph ? extent->graph : faults->graph, &faults->places.items[i], extent, &pick,
                       anchor, end))
            break;
    return pick;
}

uint64_t uf_activation_values(const uf_faults *faults, const uf_extent *extent) {
    uf_tap anchor;
    size_t end;
    return UINT64_MAX - walk_places(faults, extent, UINT64_MAX, &anchor, &end);
}

static bool draw_counted(uf_strike *strike, const uf_extent *extent, unflip_error *err) {
    const uf_faults *faults = strike->faults;
    uf_random places =
        uf_random_at(faults->model.seed, UF_DRAW_PLACES, strike->trial, strike->input, faults->key);
    uf_random bits =
        uf_random_at(faults->model.seed, UF_DRAW_BITS, strike->trial, strike->input, faults->key);
    uf_picks picks = {0};
    bool ok =
        uf_draw_distinct(faults->model.count, uf_activation_values(faults, extent), &places, &picks, err);
    for (size_t i = 0; ok && i < picks.count; i++) {
        uf_tap anchor = {0};
        size_t end = 0;
        walk_places(faults, extent, picks.items[i], &anchor, &end);
        anchor.phase = (uint8_t)faults->model.phase;
        ok = add_fault(faults, anchor, &bits, end, &strike->fixed, err);
    }
    free(picks.items);
    return ok;
}

bool uf_faults_need_extent(const uf_faults *faults) {
    return uf_graph_entry(faults->graph, UNFLIP_WRITE, true) && !faults->list && !faults->model.weights &&
           faults->model.count;
}

static bool strikes_model(const uf_tap *tap) {
    return !tap->attempt && !tap->pass && (tap->phase == UF_AT_COMPUTE || tap->phase == UF_AT_MEMORY);
}

bool uf_strike_begin(uf_strike *strike, const uf_faults *faults, uint64_t trial, uint64_t input,
                     const uf_extent *extent, unflip_error *err) {
    *strike = (uf_strike){.faults = faults,
                          .trial = trial,
                          .input = input,
                          .fixed = strike->fixed,
                          .logging = strike->logging,
                          .log = strike->log};
    strike->fixed.count = strike->log.count = 0;
    if (faults && extent->graph) {
        strike->on_variant = *faults, strike->on_variant.graph = extent->graph;
        faults = strike->faults = &strike->on_variant;
    }
    if (!faults || (!faults->list && (faults->model.weights || !faults->model.count)))
        return true;
    if (!(faults->list ? uf_fault_list_taps(faults->list, faults->graph, trial, input, &strike->fixed, err)
                       : draw_counted(strike, extent, err)))
        return false;
    uf_taps_sort(strike->fixed.items, strike->fixed.count);
    for (size_t i = 0; i < strike->fixed.count; i++)
        strike->planned += !strike->fixed.items[i].follows && strikes_model(&strike->fixed.items[i]);
    return true;
}

void uf_strike_free(uf_strike *strike) {
    free(strike->fixed.items);
    free(strike->log.items);
}

/* Faults at a rate */

/* A stream for one row of one attempt, so that it does not matter which rows are computed together. */
static uf_random row_stream(const uf_struck_rows *rows, uint64_t purpose, uint64_t key, const uf_tap *row) {
    const uint64_t when =
        (uint64_t)row->row << 32 | (uint64_t)rows->beam << 24 | (uint64_t)rows->pass << 16 | row->attempt;
    return uf_random_at(rows->strike->faults->model.seed, uf_mix(key + rows->strike->faults->key, purpose),
                        rows->strike->trial, rows->strike->input, when);
}

static bool is_checked(const uf_struck_rows *rows, int op) {
    return rows->checks && rows->strike->faults->model.phase == UF_AT_COMPUTE &&
           (rows->checks[op].check == UF_CHECK_BLOCKS || rows->checks[op].check == UF_CHECK_TWICE);
}

/* Attention's products are, when they have few keys. Otherwise their taps for it find nothing to land on. */
static bool may_be_computed_twice(const uf_struck_rows *rows, int op) {
    return is_checked(rows, op) && !uf_op_multiplies_weights(&rows->strike->faults->graph->ops.items[op]);
}

static uf_tap check_tap(const uf_fault_model *m, uf_tap tap, uf_random *bits) {
    uf_set_masks(m->kind, uf_draw_bits(m, UF_F32, bits), &tap.clear, &tap.flip);
    return tap;
}

static bool draw_row(const uf_struck_rows *rows, const uf_place *place, size_t token, uf_phase phase,
                     uf_taps *taps, unflip_error *err) {
    const uf_faults *faults = rows->strike->faults;
    span s = span_of(faults->graph, place, token, rows->source_tokens);
    const size_t block = faults->graph->ops.items[place->op].value.block,
                 end = row_end(faults->graph, place, s);
    if (phase == UF_AT_CHECK)
        s.width = 2 * (UF_CEIL_DIV(s.first + s.width, block) - s.first / block),
        s.first = 2 * (s.first / block);
    const uf_tap row = {.row = (uint32_t)token};
    const uint64_t key = place->key + (phase == UF_AT_CHECK    ? UF_DRAW_CHECKS
                                       : phase == UF_AT_SECOND ? UF_DRAW_SECONDS
                                                               : 0);
    uf_random places = row_stream(rows, UF_DRAW_PLACES, key, &row),
              bits = row_stream(rows, UF_DRAW_BITS, key, &row);
    for (uint64_t i = 0; (i += uf_draw_gap(faults->model.rate, &places)) < s.heads * s.width; i++) {
        uf_tap tap = tap_at(place, s, token, i);
        tap.phase = (uint8_t)phase, tap.beam = (uint8_t)rows->beam, tap.pass = (uint8_t)rows->pass;
        if (phase == UF_AT_CHECK ? !UF_PUSH(taps, check_tap(&faults->model, tap, &bits), err)
                                 : !add_fault(faults, tap, &bits, end, taps, err))
            return false;
    }
    return true;
}

static bool draw_at_rate(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err) {
    const uf_faults *faults = rows->strike->faults;
    const size_t start = taps->count;
    for (size_t i = 0; i < faults->places.count; i++) {
        const uf_place *place = &faults->places.items[i];
        const uf_op *op = &faults->graph->ops.items[place->op];
        size_t token = is_logits(faults->graph, place) ? UF_MAX(rows->past, rows->first_output) : rows->past;
        for (; op->stepwise == rows->stepwise && token < rows->past + uf_value_rows(&op->value, rows->tokens);
             token++)
            if (!draw_row(rows, place, token, faults->model.phase, taps, err) ||
                (is_checked(rows, place->op) && !draw_row(rows, place, token, UF_AT_CHECK, taps, err)) ||
                (may_be_computed_twice(rows, place->op) &&
                 !draw_row(rows, place, token, UF_AT_SECOND, taps, err)))
                return false;
    }
    if (taps->count > start)
        uf_taps_sort(taps->items + start, taps->count - start);
    return true;
}

bool uf_draw_taps(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err) {
    if (uf_strike_by_rate(rows->strike))
        return draw_at_rate(rows, taps, err);
    for (size_t i = 0; i < rows->strike->fixed.count; i++) {
        const uf_tap *tap = &rows->strike->fixed.items[i];
        const uf_op *op = &rows->strike->faults->graph->ops.items[tap->op];
        if (tap->pass == rows->pass && tap->beam == rows->beam && op->stepwise == rows->stepwise &&
            tap->row - rows->past < uf_value_rows(&op->value, rows->tokens) && !UF_PUSH(taps, *tap, err))
            return false;
    }
    return true;
}

static bool is_selected(const uf_faults *faults, const uf_tap *tap) {
    const uf_op *op = &faults->graph->ops.items[tap->op];
    const size_t column = tap->phase == UF_AT_CHECK ? tap->column / 2 * op->value.block : tap->column;
    const int head = op->value.width && op->value.heads
                         ? (int)(column / (op->value.width / (size_t)op->value.heads))
                         : (int)tap->head;
    for (size_t i = 0; i < faults->places.count; i++)
        if (faults->places.items[i].op == tap->op &&
            (faults->places.items[i].head == UF_NONE || faults->places.items[i].head == head))
            return true;
    return false;
}

static size_t redraw(void *context, const uf_tap *place, size_t count, uf_tap *taps) {
    const uf_struck_rows *rows = context;
    const uf_faults *faults = rows->strike->faults;
    const uint64_t key =
        uf_mix((uint64_t)place->op << 32 | place->head, (uint64_t)place->column << 8 | place->phase);
    uf_random places = row_stream(rows, UF_DRAW_PLACES, key, place),
              bit_stream = row_stream(rows, UF_DRAW_BITS, key, place);
    size_t drawn = 0;
    for (uint64_t i = 0; (i += uf_draw_gap(faults->model.rate, &places)) < count; i++) {
        uf_tap tap = *place;
        tap.column += (uint32_t)i, tap.beam = (uint8_t)rows->beam, tap.pass = (uint8_t)rows->pass;
        if (!is_selected(faults, &tap))
            continue;
        if (place->phase == UF_AT_CHECK) {
            taps[drawn++] = check_tap(&faults->model, tap, &bit_stream);
            continue;
        }
        const uint32_t bits =
            uf_draw_bits(&faults->model, faults->graph->ops.items[tap.op].value.type, &bit_stream);
        if (drawn + spread(faults, tap, bits, place->column, place->column + count, NULL) <=
            UF_MAX_HEAD_WIDTH)
            drawn += spread(faults, tap, bits, place->column, place->column + count, taps + drawn);
    }
    return drawn;
}

static void landed(void *context, const uf_tap *tap) {
    uf_strike *strike = ((const uf_struck_rows *)context)->strike;
    if (!tap->follows && strikes_model(tap) && (!strike->landed || uf_tap_compare(tap, &strike->first) < 0))
        strike->first = *tap;
    if (!tap->follows)
        *(strikes_model(tap) ? &strike->landed : &strike->guard_landed) += 1;
    if (strike->logging)
        strike->log_failed |= !UF_PUSH(&strike->log, *tap, NULL);
}

uf_tap_hooks uf_tap_hooks_for(uf_struck_rows *rows) {
    const bool retries =
        rows->checks && uf_strike_by_rate(rows->strike) && rows->strike->faults->model.phase == UF_AT_COMPUTE;
    return (uf_tap_hooks){.landed = landed, .redraw = retries ? redraw : NULL, .context = rows};
}
