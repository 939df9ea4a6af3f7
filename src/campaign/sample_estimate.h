/* Estimates the score of all the rows from a stratified sample of them. docs/campaigns.md has the method. */
#ifndef UF_CAMPAIGN_SAMPLE_ESTIMATE_H
#define UF_CAMPAIGN_SAMPLE_ESTIMATE_H

#include "campaign/scan.h"

typedef struct {
    double score, half_width; /* of a 95% interval for the score that running every row would give */
    double need[UF_STRATA];   /* how much each stratum's rows vary, relative to the others' */
} uf_sample_estimate;

/* Both are about scan->trial. */
bool uf_estimate_from_sample(uf_scan *scan, const uf_grid_cell *cell, uf_sample_estimate *estimate,
                             unflip_error *err);

/* How many rows each sampled row of a stratum stands for. */
void uf_sample_weights(const uf_scan *scan, const uf_grid_cell *cell, double stands_for[UF_STRATA]);

#endif
