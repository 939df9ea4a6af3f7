/* Carries out work units: runs rows clean, then with each cell's faults, and judges the results. */
#ifndef UF_CAMPAIGN_WORKER_H
#define UF_CAMPAIGN_WORKER_H

#include <stdio.h>

#include "campaign/grid.h"
#include "campaign/run_details.h"

#include "store/store.h"

/* One row, to be run with the faults of one trial of one cell. */
typedef struct {
    uint32_t cell, trial, row, stratum;
} uf_work_item;

/* A work unit is a second or two of runs over one chunk of rows, [first_row, end_row). The chunk's clean runs
 * are kept from one unit to the next. */
typedef struct {
    uint32_t first_row, end_row;
    UF_ARRAY(uf_work_item) work; /* by cell, trial and row */
} uf_work_unit;

typedef UF_ARRAY(uf_job) uf_jobs;

typedef struct {
    uf_study *study;
    const uf_grid *grid;
    FILE *log;             /* of faults, or NULL */
    bool logs_every_chunk; /* weight faults are otherwise logged with the first, since all meet the same */

    size_t first_row, end_row;
    uf_batch batch;
    UF_ARRAY(uf_jobs) clean; /* for each protection */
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

/* The end of the chunk that starts at `row`. `needed` says which rows will be run; NULL means all. */
size_t uf_chunk_end(const uf_worker *worker, size_t row, const bool *needed);

#endif
