/* Carries out orders: runs rows clean, then with each cell's faults, and judges the results. */
#ifndef UF_CAMPAIGN_WORKER_H
#define UF_CAMPAIGN_WORKER_H

#include <stdio.h>

#include "campaign/grid.h"
#include "campaign/store.h"

typedef struct {
    uint32_t cell, trial, row, stratum;
} uf_entry;

/* Rows [first_row, end_row) are a chunk: their clean runs are kept from one order to the next. */
typedef struct {
    uint32_t first_row, end_row;
    UF_ARRAY(uf_entry) entries; /* by cell, trial and row */
} uf_order;

typedef UF_ARRAY(uf_job) uf_jobs;

typedef struct {
    uf_study *study;
    const uf_grid *grid;
    double limit;          /* of harm */
    FILE *log;             /* of faults, or NULL */
    bool logs_every_chunk; /* weight faults are otherwise logged with the first, since all meet the same */

    size_t first_row, end_row;
    uf_slice slice;
    UF_ARRAY(uf_jobs) clean; /* for each defence */
    uf_jobs jobs;
    UF_ARRAY(uint32_t) job_of; /* for each input of each entry */
    UF_ARRAY(uf_run) runs;
    UF_ARRAY(float) observations;
    uf_weight_strike weights;
} uf_worker;

/* Appends a piece for each cell and trial: its header, its runs and its observations. */
bool uf_work(uf_worker *worker, const uf_order *order, uf_bytes *pieces, unflip_error *err);
void uf_worker_free(uf_worker *worker);

/* Reads the piece at *offset, and moves that past it. False at the end. */
bool uf_next_piece(const uf_bytes *pieces, size_t *offset, uf_piece *piece);

/* The end of the chunk that starts at `row`. `needed` says which rows will be run; NULL means all. */
size_t uf_chunk_end(const uf_worker *worker, size_t row, const bool *needed);

#endif
