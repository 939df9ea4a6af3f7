#include "fault/weights.h"

#include <string.h>

#include "fault/list.h"

enum { MAX_UNDO = 1 << 19 };

/* Is shown a trial's faults one at a time, so that they are never all in memory. */
typedef struct visitor {
    uf_weight_strike *strike;
    bool (*visit)(const struct visitor *visitor, uf_weight_fault fault, unflip_error *err);
    bool (*moved)(const void *context, const void *word);
    const void *context;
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

static bool visit_bits(const visitor *v, uf_weight_fault fault, uint32_t bits, unflip_error *err) {
    uf_set_masks(v->strike->faults->model.kind, bits, &fault.clear, &fault.flip);
    return v->visit(v, fault, err);
}

static bool visit_fault(const visitor *v, const uf_place *place, uint64_t value, uf_random *bit_stream,
                        unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    const uf_param *param = &faults->graph->params.items[place->param];
    const share s = share_of(faults->graph, place);
    const size_t row = s.first_row + value / s.columns;
    const size_t index = uf_param_index(param, row, s.first_column + value % s.columns);
    const uint32_t bits = uf_draw_bits(&faults->model, param->type, bit_stream);
    bool ok = true;
    if (faults->model.shape == UF_SHAPE_VALUE)
        return visit_bits(v, (uf_weight_fault){.param = place->param, .index = index}, bits, err);
    for (size_t i = 0; ok && faults->model.shape == UF_SHAPE_ROW && i < s.columns; i++)
        ok = visit_bits(v,
                        (uf_weight_fault){.param = place->param,
                                          .index = uf_param_index(param, row, s.first_column + i),
                                          .follows = i > 0},
                        bits, err);
    for (size_t i = 0, r, c;
         ok && faults->model.shape == UF_SHAPE_BURST && uf_burst_bits(&faults->model, param->type, bits, i);
         i++)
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
        for (uint64_t i = 0; (i += uf_draw_gap(faults->model.rate, &places)) < values; i++)
            if (place ? !visit_fault(v, place, i, &bits, err)
                      : !visit_bits(v, (uf_weight_fault){.param = UF_NONE, .span = span, .index = i},
                                    uf_draw_bits(&faults->model, UF_F32, &bits), err))
                return false;
    }
    return true;
}

static bool visit_all(const visitor *v, unflip_error *err) {
    const uf_faults *faults = v->strike->faults;
    if (!faults->list)
        return !faults->model.weights ||
               (faults->model.count ? visit_counted(v, err)
                                    : faults->model.rate == 0 || visit_at_rate(v, err));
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
    strike->stuck |= fault.clear != 0;
    strike->changed[graph->ops.count + (fault.param == UF_NONE ? graph->params.count : (size_t)fault.param)] =
        true;
    if (strike->landed)
        strike->landed(strike->context, &fault);
    return true;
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
    strike->count = strike->guard_count = strike->undo.count = 0;
    strike->stuck = strike->undo_lost = false;
    bool ok = visit_all(&(visitor){.strike = strike, .visit = land}, err);
    const bool *struck = strike->changed + graph->ops.count;
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        strike->changed[i] = struck[graph->params.count];
        for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
            const uf_param *param = uf_op_param(graph, op, slot);
            strike->changed[i] |=
                param && (struck[op->params[slot]] || (param->type == UF_INT8 && struck[param->scales]));
        }
    }
    return ok;
}

static bool stick(const visitor *v, uf_weight_fault fault, unflip_error *err) {
    (void)err;
    uint32_t *word = word_of(v->strike, &fault);
    if (fault.clear && !v->moved(v->context, word))
        make(v->strike, word, &fault);
    return true;
}

bool uf_weights_stick(uf_weight_strike *strike, bool (*moved)(const void *, const void *),
                      const void *context, unflip_error *err) {
    return !strike->stuck ||
           visit_all(&(visitor){.strike = strike, .visit = stick, .moved = moved, .context = context}, err);
}

void uf_weights_undo(uf_weight_strike *strike) {
    while (strike->undo.count) {
        const uf_undo *last = &strike->undo.items[--strike->undo.count];
        memcpy(last->word, &last->before, sizeof last->before);
    }
}

void uf_weight_strike_free(uf_weight_strike *strike) {
    free(strike->changed);
    free(strike->undo.items);
}
