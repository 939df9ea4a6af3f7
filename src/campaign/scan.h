/* A scan: rounds of runs over a grid, kept in a store. */
#ifndef UF_CAMPAIGN_SCAN_H
#define UF_CAMPAIGN_SCAN_H

#include "campaign/worker.h"
#include "stats/distributions.h"
#include "stats/intervals.h"
#include "stats/strata.h"

enum { UF_TO_RUN = 0x80 };

/* One trial of one cell. A mark for each row holds its stratum, and UF_TO_RUN if this round runs it. */
typedef struct {
    uint32_t cell, trial;
    uint8_t *marks;
    uint32_t wanted[UF_STRATA]; /* rows in its sample */
    bool settled;
} uf_series;

/* A series' runs, read back from the store. */
typedef struct {
    uf_run *runs;        /* [inputs] */
    float *observations; /* [rows, observed]; the clean run's where the row has not been run */
    bool *present;       /* [rows] */
    uf_piece_header totals;
} uf_sample;

typedef struct {
    uf_study *study;
    uf_grid grid;
    uf_store *store;
    uf_worker worker;
    const double *row_weights; /* 1 for the rows that count, 0 for the others; NULL for all */

    UF_ARRAY(uf_series) series; /* as many as memory allows at a time */
    UF_ARRAY(uint8_t) marks;
    uint64_t runs_done, runs_planned;
    double committed; /* when */
    double order_runs;

    uf_sample clean, sample; /* unprotected and without faults; and the series last read */
    double clean_score;
    bool *needed;    /* working memory, [rows] */
    double *weights; /* working memory, [rows] */
    float *mixed;    /* working memory, as observations */
} uf_scan;

/* scan.c. `faults` may be NULL; `defences` lists those that are struck. Close it after a failure too. */
bool uf_scan_open(uf_scan *scan, uf_study *study, const uf_fault_options *faults, const size_t *defences,
                  size_t count, unflip_error *err);
void uf_scan_close(uf_scan *scan);
/* Runs what its store lacks; with no store yet, it gets a temporary one. */
bool uf_scan_run(uf_scan *scan, unflip_error *err);
bool uf_scan_samples(const uf_scan *scan, const uf_cell *cell); /* rows, that is, and not trials */

/* round.c: runs the marked rows of every series, here and on the cluster's other ranks. */
bool uf_run_round(uf_scan *scan, const char *what, unflip_error *err);
/* Every rank calls it once: rank 0 refuses any whose settings differ. NULL settings pass on *err. */
bool uf_meet_ranks(const unflip_cluster *cluster, json_t *settings, unflip_error *err);
bool uf_serve_rank_0(uf_scan *scan, unflip_error *err);
void uf_dismiss_ranks(const unflip_cluster *cluster);

/* sample.c */
bool uf_sample_init(uf_sample *sample, const uf_task *task, unflip_error *err);
void uf_sample_free(uf_sample *sample);
bool uf_sample_read(uf_scan *scan, size_t cell, size_t trial, uf_sample *sample, unflip_error *err);

/* The rows of an input's clean run, once scan->clean has been read. */
uf_extent uf_stored_extent(const uf_scan *scan, size_t input);

/* sizes.c: puts each row of the unsettled series in a stratum, by how much its faults change their values. */
bool uf_stratify(uf_scan *scan, unflip_error *err);
size_t uf_cell_stratum_rows(const uf_scan *scan, const uf_cell *cell, int stratum);

/* estimate.c */
typedef struct {
    double score, half_width;
    double need[UF_STRATA]; /* how much each stratum's rows vary, relative to the others' */
} uf_estimate;

/* Of scan->sample. With `interval` false, a series that was run in full gets only its score. */
bool uf_estimate_series(uf_scan *scan, const uf_cell *cell, bool interval, uf_estimate *estimate,
                        unflip_error *err);
/* How many rows each row of scan->sample stands for. */
void uf_sample_expansion(const uf_scan *scan, const uf_cell *cell, double expansion[UF_STRATA]);
double uf_target_width(const uf_scan *scan, double score);
double uf_trials_half_width(const uf_scan *scan, const uf_moments *scores, bool sampled);

/* sampling.c: decides what the next round runs; *more is false when every series is settled. */
bool uf_plan_samples(uf_scan *scan, bool *more, unflip_error *err);

/* tally.c: a cell's axes and results, as JSON. */
json_t *uf_tally_cell(uf_scan *scan, size_t cell, unflip_error *err);

/* exposure.c: sets what a cell has at risk, as uf_json_set does. */
void uf_set_exposure(const uf_scan *scan, const uf_cell *cell, json_t **json);

/* worst.c: runs the most harmful runs again, to show their faults and outputs. */
json_t *uf_worst_runs(uf_scan *scan, unflip_error *err);
json_t *uf_show_run(uf_scan *scan, uint32_t cell, uint32_t trial, uint32_t input, unflip_error *err);

/* dry_run.c. `cells` is how many the results would hold. */
json_t *uf_dry_run(uf_scan *scan, size_t cells, unflip_error *err);

#endif
