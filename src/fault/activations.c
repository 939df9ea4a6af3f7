#include "fault/activations.h"

#include "fault/custom.h"
#include "fault/list.h"
#include "fault/rate.h"
#include "fault/spread.h"

static bool add_drawn(uf_strike *strike, const uf_drawn_value *value, const uf_extent *extent,
                      uf_random *bit_stream, unflip_error *err) {
    const uint32_t bits = uf_draw_bits(&strike->faults->model, value->place->type, bit_stream);
    return uf_spans_rows(strike->faults->model.shape)
               ? uf_add_area_fault(strike, value, bits, extent, err)
               : uf_add_row_fault(strike->faults, value->tap, bits, value->row_end, &strike->fixed, err);
}

static uf_random input_stream(const uf_strike *strike, uint64_t purpose) {
    return uf_random_at(strike->faults->model.seed, purpose, strike->trial, strike->input,
                        strike->faults->key);
}

static bool draw_counted(uf_strike *strike, const uf_extent *extent, unflip_error *err) {
    const uf_faults *faults = strike->faults;
    uf_random places = input_stream(strike, UF_DRAW_PLACES), bits = input_stream(strike, UF_DRAW_BITS);
    uf_picks picks = {0};
    bool ok =
        uf_draw_distinct(faults->model.count, uf_activation_values(faults, extent), &places, &picks, err);
    for (size_t i = 0; ok && i < picks.count; i++) {
        uf_drawn_value value;
        for (const uf_place *place = faults->places.items;
             !uf_find_value(faults, place, extent, &picks.items[i], &value);)
            place++;
        ok = add_drawn(strike, &value, extent, &bits, err);
    }
    free(picks.items);
    return ok;
}

static bool draw_rate_beforehand(uf_strike *strike, const uf_extent *extent, unflip_error *err) {
    const uf_faults *faults = strike->faults;
    uf_random places = input_stream(strike, UF_DRAW_PLACES), bits = input_stream(strike, UF_DRAW_BITS);
    for (const uf_place *place = faults->places.items; place < faults->places.items + faults->places.count;
         place++) {
        const double rate = uf_value_rate(&faults->model, place->type);
        for (uint64_t i = 0;; i++) {
            uint64_t pick = i += uf_draw_gap(rate, &places);
            uf_drawn_value value;
            if (!uf_find_value(faults, place, extent, &pick, &value))
                break;
            if (!add_drawn(strike, &value, extent, &bits, err))
                return false;
        }
    }
    return true;
}

static bool add_custom(void *context, const uf_custom_fault *fault, unflip_error *err) {
    uf_strike *strike = context;
    const uf_faults *faults = strike->faults;
    const uf_element element =
        uf_value_element(&faults->graph->ops.items[fault->place->op].value, fault->index);
    const uf_tap tap = {.op = fault->place->op,
                        .head = (uint32_t)element.head,
                        .row = (uint32_t)element.row,
                        .column = (uint32_t)element.column,
                        .clear = fault->masks.clear,
                        .flip = fault->masks.flip,
                        .phase = (uint8_t)faults->model.phase,
                        .permanent = faults->model.permanent};
    return UF_PUSH(&strike->fixed, tap, err);
}

/* A user's function sees the rows of the longest choice. Its faults go to one of those that have the row. */
static bool place_among_choices(uf_strike *strike, const uf_extent *extent) {
    uf_random places = input_stream(strike, UF_DRAW_BITS);
    const uint64_t pick = uf_random_below(&places, UINT32_MAX);
    for (size_t i = 0; extent->choice_tokens && i < strike->fixed.count; i++)
        strike->fixed.items[i].beam = uf_beam_with_row(extent, strike->fixed.items[i].row, pick);
    return true;
}

static bool is_drawn_beforehand(const uf_fault_model *model) {
    return !model->weights && (model->count || (model->rate > 0 && !uf_draws_row_by_row(model)));
}

bool uf_faults_need_extent(const uf_faults *faults) {
    return uf_graph_entry(faults->graph, UNFLIP_WRITE, true) && !faults->list &&
           is_drawn_beforehand(&faults->model);
}

static bool draw_fixed(uf_strike *strike, const uf_extent *extent, unflip_error *err) {
    const uf_faults *faults = strike->faults;
    if (faults->list)
        return uf_fault_list_taps(faults->list, faults->graph, strike->trial, strike->input, &strike->fixed,
                                  err);
    if (!is_drawn_beforehand(&faults->model))
        return true;
    if (faults->model.custom)
        return uf_draw_custom(&(uf_custom_request){.faults = faults,
                                                   .extent = extent,
                                                   .trial = strike->trial,
                                                   .input = strike->input,
                                                   .take = add_custom,
                                                   .context = strike},
                              err) &&
               place_among_choices(strike, extent);
    return (faults->model.count ? draw_counted : draw_rate_beforehand)(strike, extent, err);
}

static bool strikes_model(const uf_tap *tap) {
    return !tap->attempt && !tap->pass && tap->phase != UF_AT_CHECK && tap->phase != UF_AT_SECOND;
}

bool uf_strike_begin(uf_strike *strike, const uf_faults *faults, uint64_t trial, uint64_t input,
                     const uf_extent *extent, unflip_error *err) {
    *strike = (uf_strike){.faults = faults,
                          .trial = trial,
                          .input = input,
                          .fixed = strike->fixed,
                          .areas = strike->areas,
                          .logging = strike->logging,
                          .log = strike->log};
    strike->fixed.count = strike->areas.count = strike->log.count = 0;
    if (!faults)
        return true;
    strike->prompt = extent->prompt, strike->source_tokens = extent->tokens;
    if (extent->graph) {
        strike->on_variant = *faults, strike->on_variant.graph = extent->graph;
        strike->faults = &strike->on_variant;
    }
    if (!draw_fixed(strike, extent, err))
        return false;
    uf_taps_sort(strike->fixed.items, strike->fixed.count);
    for (size_t i = 0; i < strike->fixed.count; i++)
        strike->planned += !strike->fixed.items[i].follows && strikes_model(&strike->fixed.items[i]);
    return true;
}

void uf_strike_free(uf_strike *strike) {
    free(strike->fixed.items);
    free(strike->areas.items);
    free(strike->log.items);
}

size_t uf_next_struck_token(const uf_strike *strike, int pass, size_t from) {
    size_t first = SIZE_MAX;
    for (size_t i = 0; i < strike->fixed.count; i++) {
        const uf_tap *tap = &strike->fixed.items[i];
        const size_t token = tap->step ? strike->prompt + tap->step - 1 : tap->row;
        if (uf_tap_is_due(tap, pass) && (tap->step || strike->faults->graph->ops.items[tap->op].stepwise) &&
            token >= from)
            first = UF_MIN(first, token);
    }
    for (size_t i = 0; i < strike->areas.count; i++) {
        const uf_area_fault *fault = &strike->areas.items[i];
        if (uf_tap_is_due(&fault->first, pass) &&
            strike->faults->graph->ops.items[fault->first.op].stepwise && from < fault->area.end_row)
            first = UF_MIN(first, UF_MAX(from, fault->first.row));
    }
    return first;
}

static bool add_fixed_taps(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err) {
    const uf_strike *strike = rows->strike;
    for (size_t i = 0; i < strike->fixed.count; i++) {
        uf_tap tap = strike->fixed.items[i];
        const uf_op *op = &strike->faults->graph->ops.items[tap.op];
        if (!uf_tap_is_due(&tap, rows->pass) || tap.phase == UF_AT_CACHE || tap.beam != rows->beam ||
            op->stepwise != rows->stepwise || tap.row - rows->past >= uf_value_rows(&op->value, rows->tokens))
            continue;
        tap.pass = (uint8_t)rows->pass;
        if (!UF_PUSH(taps, tap, err))
            return false;
    }
    return true;
}

bool uf_draw_taps(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err) {
    const size_t start = taps->count;
    if (uf_strike_by_rate(rows->strike)
            ? !uf_draw_at_rate(rows, taps, err)
            : !add_fixed_taps(rows, taps, err) || !uf_add_area_taps(rows, taps, err))
        return false;
    if (taps->count > start)
        uf_taps_sort(taps->items + start, taps->count - start);
    return true;
}

void uf_strike_landed(uf_strike *strike, const uf_tap *tap) {
    if (!tap->follows && strikes_model(tap) && (!strike->landed || uf_tap_compare(tap, &strike->first) < 0))
        strike->first = *tap;
    if (!tap->follows)
        *(strikes_model(tap) ? &strike->landed : &strike->guard_landed) += 1;
    const bool repeats = tap->permanent && (tap->attempt || tap->phase == UF_AT_SECOND);
    if (strike->logging && !repeats)
        strike->log_failed |= !UF_PUSH(&strike->log, *tap, NULL);
}

static bool same_row(const uf_tap *a, const uf_tap *b) {
    return a->op == b->op && a->head == b->head && a->row == b->row && a->beam == b->beam &&
           a->step == b->step;
}

/* A pass may end before it comes to a row, so a permanent fault is kept from the first pass that met it. */
void uf_strike_settle_log(uf_strike *strike) {
    uf_taps_sort(strike->log.items, strike->log.count);
    uf_tap earliest = {.op = UF_NONE};
    size_t kept = 0;
    for (size_t i = 0; i < strike->log.count; i++) {
        uf_tap tap = strike->log.items[i];
        if (tap.permanent && !same_row(&tap, &earliest))
            earliest = tap;
        if (tap.permanent && tap.pass != earliest.pass)
            continue;
        tap.pass = tap.permanent ? 0 : tap.pass;
        strike->log.items[kept++] = tap;
    }
    strike->log.count = kept;
}

static void landed(void *context, const uf_tap *tap) {
    uf_strike_landed(((const uf_struck_rows *)context)->strike, tap);
}

uf_tap_hooks uf_tap_hooks_for(uf_struck_rows *rows) {
    return (uf_tap_hooks){
        .landed = landed, .redraw = uf_rate_strikes_retries(rows) ? uf_redraw : NULL, .context = rows};
}
