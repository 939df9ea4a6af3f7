/* The state of a scan: a grid of cells, the store of their runs, and the trials that are being run. */
#ifndef UF_CAMPAIGN_SCAN_H
#define UF_CAMPAIGN_SCAN_H

#include "campaign/worker.h"
#include "stats/intervals.h"
#include "stats/strata.h"

enum { UF_TO_RUN = 0x80 };

/* One trial of one cell. A mark for each row holds its stratum, and UF_TO_RUN if this round runs it. */
typedef struct {
    uint32_t cell, trial;
    uint8_t *marks;
    uint32_t wanted[UF_STRATA]; /* rows in its sample */
    bool settled;               /* its sample, if it takes one, will not grow */
} uf_planned_trial;

/* A trial's runs, read back from the store. */
typedef struct {
    uf_run *runs;        /* [inputs] */
    float *observations; /* [rows, observed]; the clean run's where the row has not been run */
    bool *present;       /* [rows] */
    uf_piece_header totals;
} uf_trial_runs;

typedef struct {
    uint64_t rows_left; /* over all its trials */
    bool announced;
} uf_cell_progress;

typedef struct {
    uf_study *study;
    uf_grid grid;
    uf_store *store;
    uf_worker worker;
    const double *row_weights; /* 1 for the rows that count, 0 for the others; NULL for all */

    /* Optional. Called for a cell soon after its last run, once `clean` has been read. */
    bool (*cell_finished)(void *context, size_t cell, unflip_error *err);
    void *context;
    uf_cell_progress *progress; /* [cells] */

    UF_ARRAY(uf_planned_trial) planned; /* as many as memory allows at a time */
    UF_ARRAY(uint8_t) marks;
    uint64_t runs_done, runs_planned;
    double committed; /* when */
    double unit_runs; /* in the next work unit */

    uf_trial_runs clean; /* unprotected and without faults */
    uf_trial_runs trial; /* the one last read */
    double clean_score;
    bool *needed;    /* working memory, [rows] */
    double *weights; /* working memory, [rows] */
    float *mixed;    /* working memory, as observations */
} uf_scan;

/* `faults` may be NULL; `protections` lists those that are struck. Close it after a failure too. */
bool uf_scan_open(uf_scan *scan, uf_study *study, const uf_fault_options *faults, const size_t *protections,
                  size_t count, unflip_error *err);
void uf_scan_close(uf_scan *scan);

bool uf_scan_read_clean(uf_scan *scan, unflip_error *err); /* and scores it */
bool uf_scan_read_trial(uf_scan *scan, size_t cell, size_t trial, unflip_error *err);

static inline bool uf_row_counts(const uf_scan *scan, size_t row) {
    return !scan->row_weights || scan->row_weights[row] > 0;
}

size_t uf_counted_rows(const uf_scan *scan);
size_t uf_cell_stratum_rows(const uf_scan *scan, const uf_grid_cell *cell, int stratum);

/* The half-width at which a cell with this score has met the margin. */
double uf_target_width(const uf_scan *scan, double score);

/* The rows of an input's clean run, once that has been read. */
uf_extent uf_stored_extent(const uf_scan *scan, size_t input);

#endif
