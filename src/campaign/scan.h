/* The state of a scan: a grid of cells, the store of their runs, and how far each cell has come. */
#ifndef UF_CAMPAIGN_SCAN_H
#define UF_CAMPAIGN_SCAN_H

#include "campaign/budget.h"
#include "campaign/worker.h"
#include "stats/intervals.h"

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
    size_t trials_run, trials_wanted; /* whole ones */
    double population;                /* of its faults, under `error` */
    size_t last_trial_rows; /* where a number of runs ends within a trial: its first rows, as shuffled */
    struct uf_row_sample *sample; /* where it samples the rows of its one trial */
    struct uf_probes *probes;     /* where it samples trials of weights and their rows */
    bool was_probed;              /* before it came to run all its rows */

    /* Where it samples trials. */
    double drop, reach; /* of its score, and of its interval */
    bool changed;       /* since those were found */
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

    uint64_t seed;
    uint32_t *shuffled, *position; /* the rows in the order in which samples take them; and its inverse */
    bool takes_looks;              /* at its trials of weights: see probes.h */
    size_t panel_rows;
    double panel_bias;     /* of a panel's score, as a share of it */
    size_t rows_asked_for; /* in each cell, by `runs`; else 0 */
    bool sized_by_error, steps_are_known;
    uf_budget budget;
    double work_done; /* in clean runs of a row */

    uint64_t runs_done, runs_planned;
    double committed; /* when */
    double unit_runs; /* in the next work unit */

    uf_trial_runs clean; /* unprotected and without faults */
    uf_trial_runs trial; /* the one last read */
    double clean_score;
    double *weights; /* working memory, [rows] */
    float *mixed;    /* working memory, as observations */
} uf_scan;

/* `faults` may be NULL; `protections` lists those that are struck. Close it after a failure too. */
bool uf_scan_open(uf_scan *scan, uf_study *study, const uf_fault_options *faults, const size_t *protections,
                  size_t count, unflip_error *err);
void uf_scan_close(uf_scan *scan);

bool uf_scan_read_clean(uf_scan *scan, unflip_error *err); /* and scores it */
bool uf_scan_read_clean_so_far(uf_scan *scan, unflip_error *err);
bool uf_scan_read_trial(uf_scan *scan, size_t cell, size_t trial, unflip_error *err);

static inline bool uf_row_counts(const uf_scan *scan, size_t row) {
    return !scan->row_weights || scan->row_weights[row] > 0;
}

size_t uf_counted_rows(const uf_scan *scan);

/* About what a cell's run of a row takes, in clean runs. */
static inline double uf_row_work(const uf_grid_cell *cell) {
    return !cell->struck ? 0 : uf_cell_is_sparse(cell) ? 0.5 : 1;
}

/* The half-width that a cell with this drop should reach: that of the margin, or `goal` if that is wider. A
 * goal comes from a budget of time, and is otherwise 0. */
double uf_target_width(const uf_scan *scan, double drop, double goal);

/* The rows of an input's clean run, once that has been read. */
uf_extent uf_stored_extent(const uf_scan *scan, size_t input);

#endif
