/* Reads one series back from the store. */
#include <string.h>

#include "campaign/scan.h"

bool uf_sample_init(uf_sample *sample, const uf_task *task, unflip_error *err) {
    return (sample->runs = UF_NEW(uf_run, task->rows * task->row_inputs, err)) &&
           (sample->observations = UF_NEW(float, task->rows * task->observed, err)) &&
           (sample->present = UF_NEW(bool, task->rows, err));
}

void uf_sample_free(uf_sample *sample) {
    free(sample->runs);
    free(sample->observations);
    free(sample->present);
}

typedef struct {
    const uf_task *task;
    uf_sample *sample;
} reading;

static bool take_piece(void *context, const uf_piece *piece, unflip_error *err) {
    const uf_task *task = ((reading *)context)->task;
    uf_sample *sample = ((reading *)context)->sample;
    const uf_piece_header *h = &piece->header;
    bool fits = h->observed == task->observed && h->runs == h->rows * task->row_inputs;
    for (size_t i = 0; fits && i < h->rows; i++) {
        const uf_run *runs = piece->runs + i * task->row_inputs;
        const size_t row = runs->input / task->row_inputs;
        if (!(fits = row < task->rows && runs->stratum < UF_STRATA))
            break;
        memcpy(sample->runs + row * task->row_inputs, runs, task->row_inputs * sizeof *runs);
        memcpy(sample->observations + row * task->observed, piece->observations + i * task->observed,
               task->observed * sizeof(float));
        sample->totals.rows += !sample->present[row];
        sample->present[row] = true;
    }
    sample->totals.weight_faults = h->weight_faults;
    sample->totals.weight_bit = h->weight_bit;
    sample->totals.reloaded |= h->reloaded;
    return fits ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "the stored runs of cell %u do not fit the task", h->cell);
}

bool uf_sample_read(uf_scan *scan, size_t cell, size_t trial, uf_sample *sample, unflip_error *err) {
    const uf_task *task = scan->study->task;
    if (sample != &scan->clean)
        memcpy(sample->observations, scan->clean.observations, task->rows * task->observed * sizeof(float));
    memset(sample->present, false, task->rows);
    sample->totals = (uf_piece_header){0};
    return uf_store_visit(scan->store, cell, trial, trial + 1, take_piece, &(reading){task, sample}, err);
}

uf_extent uf_stored_extent(const uf_scan *scan, size_t input) {
    return uf_team_extent(scan->study->defences.items->team, scan->study->tokens[input],
                          scan->clean.runs[input].steps);
}
