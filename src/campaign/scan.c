#include "campaign/scan.h"

#include <string.h>

#include "campaign/probes.h"

static bool init_runs(uf_trial_runs *into, const uf_task *task, unflip_error *err) {
    return (into->runs = UF_NEW(uf_run, task->rows * task->row_inputs, err)) &&
           (into->observations = UF_NEW(float, task->rows * task->observed, err)) &&
           (into->present = UF_NEW(bool, task->rows, err));
}

static void free_runs(uf_trial_runs *into) {
    free(into->runs);
    free(into->observations);
    free(into->present);
}

static bool shuffle_rows(uf_scan *scan, unflip_error *err) {
    enum { SHUFFLING = 0x6F726472 };
    const size_t rows = scan->study->task->rows;
    if (!(scan->shuffled = UF_NEW(uint32_t, 2 * rows, err)))
        return false;
    scan->position = scan->shuffled + rows;
    uf_shuffle(scan->shuffled, rows, uf_random_at(scan->seed, SHUFFLING, 0, 0, 0));
    for (size_t i = 0; i < rows; i++)
        scan->position[scan->shuffled[i]] = (uint32_t)i;
    return true;
}

bool uf_scan_open(uf_scan *scan, uf_study *study, const uf_fault_options *faults, const size_t *protections,
                  size_t count, unflip_error *err) {
    const uf_task *task = study->task;
    *scan = (uf_scan){.study = study,
                      .worker = {.study = study, .grid = &scan->grid},
                      .seed = faults ? faults->model.seed : 0};
    return uf_grid_make(&scan->grid, study, faults, protections, count, err) &&
           init_runs(&scan->clean, task, err) && init_runs(&scan->trial, task, err) &&
           (scan->progress = UF_NEW(uf_cell_progress, scan->grid.cells.count, err)) &&
           shuffle_rows(scan, err) && (scan->weights = UF_NEW(double, task->rows, err)) &&
           (scan->mixed = UF_NEW(float, task->rows * task->observed, err));
}

void uf_scan_close(uf_scan *scan) {
    for (size_t c = 0; scan->progress && c < scan->grid.cells.count; c++) {
        free(scan->progress[c].sample);
        uf_probes_free(scan->progress[c].probes);
    }
    uf_worker_free(&scan->worker);
    uf_store_close(scan->store);
    uf_grid_free(&scan->grid);
    free_runs(&scan->clean);
    free_runs(&scan->trial);
    uf_budget_free(&scan->budget);
    free(scan->progress);
    free(scan->shuffled);
    free(scan->weights);
    free(scan->mixed);
}

typedef struct {
    const uf_task *task;
    uf_trial_runs *into;
} reading;

static bool take_piece(void *context, const uf_run_piece *piece, unflip_error *err) {
    const uf_task *task = ((reading *)context)->task;
    uf_trial_runs *into = ((reading *)context)->into;
    const uf_piece_header *h = &piece->header;
    bool fits = h->observed == task->observed && h->runs == h->rows * task->row_inputs;
    for (size_t i = 0; fits && i < h->rows; i++) {
        const uf_run *runs = piece->runs + i * task->row_inputs;
        const size_t row = runs->input / task->row_inputs;
        if (!(fits = row < task->rows))
            break;
        memcpy(into->runs + row * task->row_inputs, runs, task->row_inputs * sizeof *runs);
        memcpy(into->observations + row * task->observed, piece->observations + i * task->observed,
               task->observed * sizeof(float));
        into->totals.rows += !into->present[row];
        into->present[row] = true;
    }
    into->totals.weight_faults = h->weight_faults;
    into->totals.weight_bit = h->weight_bit;
    into->totals.reloaded |= h->reloaded;
    return fits ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "the stored runs of cell %u do not fit the task", h->cell);
}

static bool read_runs(uf_scan *scan, size_t cell, size_t trial, uf_trial_runs *into, unflip_error *err) {
    const uf_task *task = scan->study->task;
    if (into != &scan->clean)
        memcpy(into->observations, scan->clean.observations, task->rows * task->observed * sizeof(float));
    memset(into->present, false, task->rows);
    into->totals = (uf_piece_header){0};
    return uf_store_visit(scan->store, cell, trial, trial + 1, take_piece, &(reading){task, into}, err);
}

bool uf_scan_read_clean_so_far(uf_scan *scan, unflip_error *err) {
    return read_runs(scan, 0, 0, &scan->clean, err);
}

bool uf_scan_read_clean(uf_scan *scan, unflip_error *err) {
    return uf_scan_read_clean_so_far(scan, err) && uf_task_score(scan->study->task, scan->clean.observations,
                                                                 scan->row_weights, &scan->clean_score, err);
}

bool uf_scan_read_trial(uf_scan *scan, size_t cell, size_t trial, unflip_error *err) {
    return read_runs(scan, cell, trial, &scan->trial, err);
}

size_t uf_counted_rows(const uf_scan *scan) {
    size_t count = 0;
    for (size_t row = 0; row < scan->study->task->rows; row++)
        count += uf_row_counts(scan, row);
    return count;
}

double uf_target_width(const uf_scan *scan, double drop, double goal) {
    const double margin = scan->study->options->margin;
    if (isinf(scan->study->task->most) && scan->clean_score > 0) /* a goal is then relative */
        goal *= 1 + fabs(drop) / scan->clean_score;
    return margin > 0 ? fmax(goal, fmax(margin, fabs(drop) / 10)) : goal;
}

uf_extent uf_stored_extent(const uf_scan *scan, size_t input) {
    if (scan->study->choice_extents)
        return scan->study->choice_extents[input];
    uf_extent extent = uf_scheduler_extent(scan->study->protections.items->scheduler,
                                           scan->study->tokens[input], scan->clean.runs[input].steps);
    extent.graph = scan->study->graphs[input];
    return extent;
}
