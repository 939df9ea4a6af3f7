/* Carries out work units: runs rows clean, then with each cell's faults, and judges the results. */
#ifndef UF_CAMPAIGN_WORKER_H
#define UF_CAMPAIGN_WORKER_H

#include <stdio.h>

#include "campaign/grid.h"
#include "campaign/run_details.h"

#include "store/store.h"

/* One row, to be run with the faults of one trial of one cell. */
typedef struct {
    uint32_t cell, trial, row;
    uint16_t stratum;      /* for its runs */
    uint16_t logs_weights; /* 1 in one item of each trial, since all its rows meet the same weight faults */
} uf_work_item;

typedef UF_ARRAY(uf_work_item) uf_work_items;

/* A work unit is a second or two of runs over one chunk of rows. */
typedef struct {
    uf_work_items work; /* by cell and trial */
    bool measures;      /* it asks only for the sizes of the faults in its items' rows: see fault_sizes.h */
} uf_work_unit;

/* A place for the clean runs of one row. */
typedef struct {
    uint32_t row;
    uint64_t used; /* by which unit last; 0 if it is free */
} uf_row_slot;

typedef UF_ARRAY(uf_job) uf_jobs;

typedef struct {
    uf_study *study;
    const uf_grid *grid;
    FILE *log;             /* of faults, or NULL */
    bool logs_every_chunk; /* weight faults are logged whatever the items say */
    bool revisits_rows;    /* in later rounds, as a sample does */

    /* The clean runs of the rows that were used last: see clean_runs.h. */
    UF_ARRAY(uf_row_slot) slots;
    uint32_t *slot_of; /* for each row, counting from 1; 0 for none */
    uint64_t units;
    double load, room;       /* in chunks */
    uf_batch batch;          /* the inputs, by slot */
    UF_ARRAY(uf_jobs) clean; /* for each protection, by slot */

    uf_jobs jobs;
    UF_ARRAY(uint32_t) job_of; /* for each input of each item */
    UF_ARRAY(uf_run) runs;
    UF_ARRAY(float) observations;
    uf_weight_strike weights;
    uf_details_writer details;
} uf_worker;

/* Appends a piece for each cell and trial: its header, its runs and its observations. */
bool uf_worker_run(uf_worker *worker, const uf_work_unit *unit, uf_bytes *pieces, unflip_error *err);
void uf_worker_free(uf_worker *worker);

/* Where a row's first input lies in `batch` and in `clean`, for a row of the latest unit. */
static inline size_t uf_held_input(const uf_worker *worker, size_t row) {
    return (worker->slot_of[row] - 1) * worker->study->task->row_inputs;
}

/* The unprotected clean run of an input of the latest unit. */
static inline const uf_job *uf_held_clean_run(const uf_worker *worker, size_t input) {
    const size_t per_row = worker->study->task->row_inputs;
    return &worker->clean.items->items[uf_held_input(worker, input / per_row) + input % per_row];
}

#endif
