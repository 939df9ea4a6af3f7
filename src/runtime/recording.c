#include "runtime/recording.h"

#include <string.h>

/* A decoder's logits exist only at the tokens where something is chosen or scored. */
static size_t first_row_of(const uf_recording *recording, int op) {
    return op == uf_graph_output(recording->graph, UNFLIP_WRITE) ? recording->first_output : 0;
}

static void see(void *context, const uf_tap *place, const void *values, size_t masked, size_t count) {
    uf_recording *recording = context;
    const size_t op = (size_t)place->op, first = place->column + masked, end = place->column + count;
    if (op < recording->first_op || op >= recording->end_op || first >= end ||
        place->row < first_row_of(recording, place->op))
        return;
    const uf_value *value = &recording->graph->ops.items[op].value;
    const size_t number = place->row * uf_recorded_heads(value) + place->head;
    uf_recorded_rows *rows = &recording->sites.items[op - recording->first_op];
    uf_recorded_row *row = UF_EXTEND(rows, number + 1, NULL) ? &rows->items[number] : NULL;
    if (row && row->end && row->pass != recording->pass)
        return;
    if (!row || !UF_EXTEND(&row->values, UF_MAX(end, value->width), NULL)) {
        recording->out_of_memory = true;
        return;
    }
    float *kept = row->values.items + place->column;
    if (value->type == UF_F32)
        memcpy(kept + masked, (const float *)values + masked, (count - masked) * sizeof *kept);
    for (size_t i = masked; value->type != UF_F32 && i < count; i++)
        kept[i] = uf_read_value(values, value->type, i);
    row->first = row->end ? UF_MIN(row->first, first) : first;
    row->end = UF_MAX(row->end, end);
    row->pass = recording->pass;
}

/* A row with a tap is computed by itself and on the host, and so can be seen. These taps lie in no column. */
static bool tap_rows(const uf_recording *recording, int op, const uf_struck_rows *rows, uf_taps *taps,
                     unflip_error *err) {
    const size_t end = rows->past + uf_value_rows(&recording->graph->ops.items[op].value, rows->tokens);
    for (size_t row = UF_MAX(rows->past, first_row_of(recording, op)); row < end; row++) {
        const uf_tap tap = {.op = op, .row = (uint32_t)row, .column = UINT32_MAX, .phase = UF_AT_MEMORY};
        if (!UF_PUSH(taps, tap, err))
            return false;
    }
    return true;
}

bool uf_record_rows(uf_recording *recording, const uf_struck_rows *rows, uf_sequence *sequence, uf_taps *taps,
                    size_t first_tap, unflip_error *err) {
    if (rows->past >= recording->context && (size_t)rows->beam != recording->choice)
        return true;
    recording->pass = rows->pass, recording->first_output = rows->first_output;
    sequence->watcher = (uf_watcher){.see = see, .context = recording};
    bool ok = UF_EXTEND(&recording->sites, recording->end_op - recording->first_op, err);
    for (size_t i = 0; ok && rows->stepwise && i < rows->tokens; i++)
        ok = rows->past + i < recording->fed.count || UF_PUSH(&recording->fed, sequence->feed.ids[i], err);
    for (size_t number = recording->first_op; ok && number < recording->end_op; number++) {
        const uf_op *op = &recording->graph->ops.items[number];
        if (op->stepwise == rows->stepwise && op->modes & 1U << recording->mode)
            ok = tap_rows(recording, (int)number, rows, taps, err);
    }
    if (ok && taps->count > first_tap)
        uf_taps_sort(taps->items + first_tap, taps->count - first_tap);
    return ok;
}

uf_recorded_rows uf_rows_recorded(const uf_recording *recording, size_t op) {
    const size_t site = op - recording->first_op;
    return site < recording->sites.count ? recording->sites.items[site] : (uf_recorded_rows){0};
}

void uf_recording_free(uf_recording *recording) {
    for (size_t site = 0; site < recording->sites.count; site++) {
        const uf_recorded_rows *rows = &recording->sites.items[site];
        for (size_t i = 0; i < rows->count; i++)
            free(rows->items[i].values.items);
        free(rows->items);
    }
    free(recording->sites.items);
    free(recording->fed.items);
}
