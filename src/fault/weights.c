#include "fault/weights.h"

#include <string.h>

#include "fault/custom.h"
#include "fault/list.h"

enum { MAX_UNDO = 1 << 19 };

/* Is shown a trial's faults one at a time, so that they are never all in memory. */
typedef struct visitor {
    uf_weight_strike *strike;
    bool (*visit)(const struct visitor *visitor, uf_weight_fault fault, unflip_error *err);
    bool (*moved)(const void *context, const void *word);
    const void *context;
    double *greatest_change;
} visitor;

/* A place's share of its param. */
typedef struct {
    size_t first_row, rows, first_column, columns;
} share;

static share share_of(const uf_graph *graph, const uf_place *place) {
    const uf_param *param = &graph->params.items[place->param];
    const size_t heads = (size_t)graph->ops.items[place->op].value.heads, head = (size_t)place->head;
    if (place->head == UF_NONE)
        return (share){0, param->rows, 0, param->columns};
    if (param->packed)
        return (share){head * (param->rows / heads), param->rows / heads, 0, param->columns};
    return (share){0, param->rows, head * (param->columns / heads), param->columns / heads};
}

int uf_head_of_weight(const uf_graph *graph, int site, const uf_weight_fault *fault) {
    size_t row, column;
    uf_param_place(&graph->params.items[fault->param], fault->index, &row, &column);
    for (int head = 0; head < graph->ops.items[site].value.heads; head++) {
        const share s = share_of(graph, &(uf_place){.op = site, .param = fault->param, .head = head});
        if (row - s.first_row < s.rows && column - s.first_column < s.columns)
            return head;
    }
    return UF_NONE;
}

static bool visit_bits(const visitor *v, uf_weight_fault fault, uint32_t bits, unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    const uf_masks masks =
        uf_masks_of(faults->model.kind, uf_weight_type(faults->graph, &fault), bits, fault.index);
    fault.clear = masks.clear, fault.flip = masks.flip;
    fault.replaces = uf_replaces_value(faults->model.kind), fault.permanent = faults->model.permanent;
    return v->visit(v, fault, err);
}

static bool visit_area(const visitor *v, int number, uf_area area, uint32_t bits, unflip_error *err) {
    const uf_param *param = &v->strike->faults->graph->params.items[number];
    uf_weight_fault fault = {.param = number};
    for (size_t row = area.first_row; row < area.end_row; row++)
        for (size_t column = area.first_column; column < area.end_column; column += area.column_step) {
            fault.index = uf_param_index(param, row, column);
            if (!visit_bits(v, fault, bits, err))
                return false;
            fault.follows = true;
        }
    return true;
}

static bool visit_fault(const visitor *v, const uf_place *place, uint64_t value, uf_random *bit_stream,
                        unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    const uf_param *param = &faults->graph->params.items[place->param];
    const share s = share_of(faults->graph, place);
    const size_t row = s.first_row + value / s.columns, column = s.first_column + value % s.columns;
    const size_t index = uf_param_index(param, row, column);
    const uint32_t bits = uf_draw_bits(&faults->model, param->type, bit_stream);
    uf_area area = {.first_row = s.first_row,
                    .end_row = s.first_row + s.rows,
                    .first_column = s.first_column,
                    .end_column = s.first_column + s.columns,
                    .column_step = 1};
    if (faults->model.shape == UF_SHAPE_VALUE)
        return visit_bits(v, (uf_weight_fault){.param = place->param, .index = index}, bits, err);
    if (uf_spans_rows(faults->model.shape))
        return visit_area(v, place->param, uf_area_around(&faults->model, row, column, area), bits, err);
    if (faults->model.shape == UF_SHAPE_ROW) {
        area.first_row = row, area.end_row = row + 1;
        return visit_area(v, place->param, area, bits, err);
    }
    bool ok = true;
    for (size_t i = 0, r, c; ok && uf_burst_bits(&faults->model, param->type, bits, i); i++)
        if (uf_param_place(param, index + i, &r, &c))
            ok = visit_bits(v, (uf_weight_fault){.param = place->param, .index = index + i, .follows = i > 0},
                            uf_burst_bits(&faults->model, param->type, bits, i), err);
    return ok;
}

static uint64_t values_of(const uf_graph *graph, const uf_place *place) {
    const share s = share_of(graph, place);
    return s.rows * s.columns;
}

uint64_t uf_weight_values(const uf_faults *faults) {
    uint64_t total = 0;
    for (size_t i = 0; i < faults->places.count; i++)
        total += values_of(faults->graph, &faults->places.items[i]);
    return total;
}

static uf_random stream(const uf_weight_strike *strike, uint64_t purpose, uint64_t key) {
    return uf_random_at(strike->faults->model.seed, purpose, strike->trial, key, strike->faults->key);
}

static bool visit_counted(const visitor *v, unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    uf_random places = stream(v->strike, UF_DRAW_PLACES, 0), bits = stream(v->strike, UF_DRAW_BITS, 0);
    uf_picks picks = {0};
    bool ok = uf_draw_distinct(faults->model.count, uf_weight_values(faults), &places, &picks, err);
    for (size_t i = 0; ok && i < picks.count; i++) {
        const uf_place *place = faults->places.items;
        uint64_t value = picks.items[i];
        for (; value >= values_of(faults->graph, place); place++)
            value -= values_of(faults->graph, place);
        ok = visit_fault(v, place, value, &bits, err);
    }
    free(picks.items);
    return ok;
}

static bool visit_at_rate(const visitor *v, unflip_error *err) {
    const uf_weight_strike *strike = v->strike;
    const uf_faults *faults = strike->faults;
    for (size_t p = 0; p < faults->places.count + strike->span_count; p++) {
        const uf_place *place = p < faults->places.count ? &faults->places.items[p] : NULL;
        const size_t span = place ? 0 : p - faults->places.count;
        const uint64_t values = place ? values_of(faults->graph, place) : strike->spans[span].count;
        uf_random places = stream(strike, UF_DRAW_PLACES, place ? place->key : span);
        uf_random bits = stream(strike, UF_DRAW_BITS, place ? place->key : span);
        const double rate = uf_value_rate(&faults->model, place ? place->type : UF_F32);
        for (uint64_t i = 0; (i += uf_draw_gap(rate, &places)) < values; i++)
            if (place ? !visit_fault(v, place, i, &bits, err)
                      : !visit_bits(v, (uf_weight_fault){.param = UF_NONE, .span = span, .index = i},
                                    uf_draw_bits(&faults->model, UF_F32, &bits), err))
                return false;
    }
    return true;
}

static bool visit_custom(void *context, const uf_custom_fault *custom, unflip_error *err) {
    const visitor *v = context;
    const uf_faults *faults = v->strike->faults;
    const uf_param *param = &faults->graph->params.items[custom->place->param];
    return v->visit(v,
                    (uf_weight_fault){.param = custom->place->param,
                                      .index = uf_weight_in_memory(param, custom->index),
                                      .clear = custom->masks.clear,
                                      .flip = custom->masks.flip,
                                      .replaces = custom->replaces,
                                      .permanent = faults->model.permanent},
                    err);
}

static bool visit_drawn(visitor *v, unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    if (faults->model.custom)
        return uf_draw_custom(
            &(uf_custom_request){
                .faults = faults, .trial = v->strike->trial, .take = visit_custom, .context = v},
            err);
    return faults->model.count ? visit_counted(v, err) : visit_at_rate(v, err);
}

static bool visit_all(visitor *v, unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    if (!faults->list)
        return !faults->model.weights || visit_drawn(v, err);
    size_t count;
    const uf_listed *listed = uf_fault_list_weights(faults->list, v->strike->trial, &count);
    for (size_t i = 0; i < count; i++) {
        const uf_weight_fault *fault = &listed[i].weight;
        const bool exists = fault->param != UF_NONE || (fault->span < v->strike->span_count &&
                                                        fault->index < v->strike->spans[fault->span].count);
        if (exists && !v->visit(v, *fault, err))
            return false;
    }
    return true;
}

static uint32_t *word_of(const uf_weight_strike *strike, const uf_weight_fault *fault) {
    void *words = fault->param == UF_NONE ? strike->spans[fault->span].words
                                          : strike->faults->graph->params.items[fault->param].data;
    return (uint32_t *)words + fault->index / uf_per_word(uf_weight_type(strike->faults->graph, fault));
}

static void make(const uf_weight_strike *strike, uint32_t *word, uf_weight_fault *fault) {
    const uf_type type = uf_weight_type(strike->faults->graph, fault);
    fault->before = uf_read_weight_bits(word, type, fault->index % uf_per_word(type));
    fault->after = uf_struck_bits(fault->before, fault->clear, fault->flip);
    uf_write_weight_bits(word, type, fault->index % uf_per_word(type), fault->after);
}

/* The bits of its word that hold those which the fault strikes. */
static uint32_t bits_in_word(const uf_graph *graph, const uf_weight_fault *fault) {
    const uf_type type = uf_weight_type(graph, fault);
    if (uf_is_wide(type))
        return UINT32_MAX; /* a float stands for the narrow value, so that is held as a whole */
    uint32_t word = 0;
    uf_write_bits(&word, type, fault->index % uf_per_word(type), fault->clear | fault->flip);
    return word;
}

static bool land(const visitor *v, uf_weight_fault fault, unflip_error *err) {
    uf_weight_strike *strike = v->strike;
    const uf_graph *graph = strike->faults->graph;
    uint32_t *word = word_of(strike, &fault);
    strike->undo_lost |= strike->undo.count == MAX_UNDO;
    if (!strike->undo_lost && !UF_RESERVE(&strike->undo, strike->undo.count + 1, err))
        return false;
    if (!strike->undo_lost)
        strike->undo.items[strike->undo.count++] = (uf_undo){word, uf_read_bits(word, UF_F32, 0)};
    make(strike, word, &fault);
    *(fault.param == UF_NONE ? &strike->guard_count : &strike->count) += !fault.follows;
    strike->stuck |= uf_weight_is_stuck(&fault);
    strike->changed[graph->ops.count + (fault.param == UF_NONE ? graph->params.count : (size_t)fault.param)] =
        true;
    if (strike->landed)
        strike->landed(strike->context, &fault);
    const uf_held_bits held = {
        .word = word, .mask = bits_in_word(graph, &fault), .bits = uf_read_bits(word, UF_F32, 0)};
    return !fault.permanent || UF_PUSH(&strike->held, held, err);
}

bool uf_faults_strike_weights(const uf_faults *faults) {
    return faults->list ? faults->list->weights.count > 0 : faults->model.weights;
}

bool uf_weights_strike(uf_weight_strike *strike, unflip_error *err) {
    const uf_graph *graph = strike->faults->graph;
    const size_t flags = graph->ops.count + graph->params.count + 1; /* ops, params, and the guard's data */
    if (!strike->changed && !(strike->changed = UF_NEW(bool, flags, err)))
        return false;
    memset(strike->changed, false, flags);
    strike->count = strike->guard_count = strike->undo.count = strike->held.count = 0;
    strike->stuck = strike->undo_lost = false;
    bool ok = visit_all(&(visitor){.strike = strike, .visit = land}, err);
    const bool *struck = strike->changed + graph->ops.count;
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        strike->changed[i] = struck[graph->params.count];
        for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
            int params[1 + UF_MAX_COMPANIONS];
            for (int k = uf_slot_params(graph, op, slot, params); k-- > 0;)
                strike->changed[i] |= struck[params[k]];
        }
    }
    return ok;
}

static bool stick(const visitor *v, uf_weight_fault fault, unflip_error *err) {
    (void)err;
    uint32_t *word = word_of(v->strike, &fault);
    if (uf_weight_is_stuck(&fault) && !v->moved(v->context, word))
        make(v->strike, word, &fault);
    return true;
}

bool uf_weights_stick(uf_weight_strike *strike, bool (*moved)(const void *, const void *),
                      const void *context, unflip_error *err) {
    for (size_t i = 0; i < strike->held.count; i++) {
        const uf_held_bits *held = &strike->held.items[i];
        uf_write_bits(held->word, UF_F32, 0,
                      (uf_read_bits(held->word, UF_F32, 0) & ~held->mask) | (held->bits & held->mask));
    }
    return !strike->stuck ||
           visit_all(&(visitor){.strike = strike, .visit = stick, .moved = moved, .context = context}, err);
}

static bool preview(const visitor *v, uf_weight_fault fault, unflip_error *err) {
    (void)err;
    const uf_type type = uf_weight_type(v->strike->faults->graph, &fault);
    uint32_t word = uf_read_bits(word_of(v->strike, &fault), UF_F32, 0);
    make(v->strike, &word, &fault);
    const double change =
        fabs((double)uf_stored_value(type, fault.after) - uf_stored_value(type, fault.before));
    *v->greatest_change = isfinite(change) ? fmax(*v->greatest_change, change) : INFINITY;
    v->strike->count++;
    return true;
}

bool uf_weights_preview(const uf_faults *faults, uint64_t trial, double *greatest_change, size_t *count,
                        unflip_error *err) {
    uf_weight_strike strike = {.faults = faults, .trial = trial};
    *greatest_change = 0;
    const bool ok =
        visit_all(&(visitor){.strike = &strike, .visit = preview, .greatest_change = greatest_change}, err);
    *count = strike.count;
    return ok;
}

void uf_weights_undo(uf_weight_strike *strike) {
    while (strike->undo.count) {
        const uf_undo *last = &strike->undo.items[--strike->undo.count];
        memcpy(last->word, &last->before, sizeof last->before);
    }
}

void uf_weight_strike_free(uf_weight_strike *strike) {
    free(strike->changed);
    free(strike->held.items);
    free(strike->undo.items);
}
