#include "fault/values.h"

uf_row_span uf_span_of_row(const uf_graph *graph, const uf_place *place, size_t token, size_t source_tokens) {
    const uf_op *op = &graph->ops.items[place->op];
    const bool all = place->head == UF_NONE;
    if (op->value.by_head) {
        const size_t first = uf_first_key(op, token),
                     end = uf_end_of_keys(op, token, uf_value_keys(&op->value, source_tokens));
        return (uf_row_span){.first_head = all ? 0 : (size_t)place->head,
                             .heads = all ? (size_t)op->value.heads : 1,
                             .first = first,
                             .width = end - first};
    }
    const size_t width = all ? op->value.width : op->value.width / (size_t)op->value.heads;
    return (uf_row_span){.heads = 1, .first = all ? 0 : (size_t)place->head * width, .width = width};
}

uf_tap uf_tap_in_span(const uf_fault_model *model, const uf_place *place, uf_row_span span, size_t token,
                      uint64_t value) {
    return (uf_tap){.op = place->op,
                    .head = (uint32_t)(span.first_head + value / span.width),
                    .row = (uint32_t)token,
                    .column = (uint32_t)(span.first + value % span.width),
                    .phase = (uint8_t)model->phase,
                    .permanent = model->permanent};
}

int uf_head_of_tap(const uf_graph *graph, const uf_tap *tap) {
    const uf_value *value = &graph->ops.items[tap->op].value;
    const size_t column = tap->phase == UF_AT_CHECK ? tap->column / 2 * value->block : tap->column;
    return value->by_head ? (int)tap->head
           : value->heads ? (int)(column / (value->width / (size_t)value->heads))
                          : UF_NONE;
}

size_t uf_row_end(const uf_graph *graph, const uf_place *place, uf_row_span span) {
    return UF_MAX(graph->ops.items[place->op].value.width, span.first + span.width);
}

size_t uf_first_row(const uf_graph *graph, const uf_place *place, size_t first_output) {
    return place->op == uf_graph_output(graph, UNFLIP_WRITE) ? first_output : 0;
}

size_t uf_cached_rows(const uf_op *op, const uf_extent *extent, size_t step) {
    return op->stepwise ? extent->prompt + step - 1 : extent->tokens;
}

typedef struct {
    const uf_graph *graph;
    const uf_fault_model *model;
    const uf_place *place;
    const uf_extent *extent;
    uint64_t pick;
    uf_drawn_value *found;
} walk;

static bool beam_has_row(const uf_extent *extent, size_t beam, size_t row) {
    return !extent->choice_tokens || row + 1 < extent->prompt + extent->choice_tokens[beam];
}

static uint64_t beams_with_row(const uf_extent *extent, size_t row) {
    uint64_t count = 0;
    for (size_t beam = 0; beam < (size_t)extent->beams; beam++)
        count += beam_has_row(extent, beam, row);
    return count;
}

uint8_t uf_beam_with_row(const uf_extent *extent, size_t row, uint64_t pick) {
    const uint64_t count = row >= extent->prompt ? beams_with_row(extent, row) : 0;
    uint64_t before = count ? pick % count : 0;
    for (size_t beam = 0; count && beam < (size_t)extent->beams; beam++)
        if (beam_has_row(extent, beam, row) && !before--)
            return (uint8_t)beam;
    return 0;
}

/* Looks among `count` rows that are all alike. */
static bool find_in_rows(walk *w, size_t first, size_t count) {
    const uf_row_span span = uf_span_of_row(w->graph, w->place, first, w->extent->tokens);
    const bool parted = w->graph->ops.items[w->place->op].stepwise && first >= w->extent->prompt;
    const uint64_t row = span.heads * span.width, beams = parted ? beams_with_row(w->extent, first) : 1;
    if (w->pick >= row * beams * count) {
        w->pick -= row * beams * count;
        return false;
    }
    *w->found = (uf_drawn_value){
        .place = w->place,
        .tap = uf_tap_in_span(w->model, w->place, span, first + w->pick / row / beams, w->pick % row),
        .row_end = uf_row_end(w->graph, w->place, span)};
    w->found->tap.beam = parted ? uf_beam_with_row(w->extent, first, w->pick / row) : 0;
    return true;
}

static bool find_in_activations(walk *w) {
    const uf_op *op = &w->graph->ops.items[w->place->op];
    const size_t rows = uf_value_rows(&op->value, op->stepwise ? w->extent->fed : w->extent->tokens);
    /* An encoder's rows are all alike, unless each sees other keys. */
    const size_t alike = op->stepwise || (op->value.by_head && uf_op_masks_keys(op)) ? 1 : rows;
    for (size_t row = uf_first_row(w->graph, w->place, w->extent->first_output); row < rows; row += alike)
        if (uf_has_step(&w->model->steps, uf_step_of_row(op, row, w->extent->prompt)) &&
            find_in_rows(w, row, alike))
            return true;
    return false;
}

static bool find_in_cache(walk *w) {
    const uf_op *op = &w->graph->ops.items[w->place->op];
    const size_t shared = uf_cached_rows(op, w->extent, 1); /* by all beams */
    for (size_t step = 1; w->extent->prompt + step <= w->extent->fed; step++)
        if (uf_has_step(&w->model->steps, step) &&
            (find_in_rows(w, 0, shared) ||
             find_in_rows(w, shared, uf_cached_rows(op, w->extent, step) - shared))) {
            w->found->tap.step = (uint16_t)step;
            return true;
        }
    return false;
}

bool uf_find_value(const uf_faults *faults, const uf_place *place, const uf_extent *extent, uint64_t *pick,
                   uf_drawn_value *value) {
    walk w = {.graph = extent->graph ? extent->graph : faults->graph,
              .model = &faults->model,
              .place = place,
              .extent = extent,
              .pick = *pick,
              .found = value};
    const bool found = faults->model.phase == UF_AT_CACHE ? find_in_cache(&w) : find_in_activations(&w);
    *pick = w.pick;
    return found;
}

uint64_t uf_count_place_values(const uf_faults *faults, const uf_place *place, const uf_extent *extent) {
    uint64_t left = UINT64_MAX;
    uf_drawn_value never;
    uf_find_value(faults, place, extent, &left, &never);
    return UINT64_MAX - left;
}

uint64_t uf_activation_values(const uf_faults *faults, const uf_extent *extent) {
    uint64_t total = 0;
    for (size_t i = 0; i < faults->places.count; i++)
        total += uf_count_place_values(faults, &faults->places.items[i], extent);
    return total;
}
