/* Estimates the score of all the rows from a stratified sample of them. docs/campaigns.md has the method. */
#ifndef UF_CAMPAIGN_SAMPLE_ESTIMATE_H
#define UF_CAMPAIGN_SAMPLE_ESTIMATE_H

#include "campaign/scan.h"
#include "stats/sample_design.h"

/* Student's t at 20 degrees, since the variance is itself estimated. */
#define UF_SAMPLE_CUTOFF 2.09

/* Until the last wave has been run, the first three are about the rows met so far. */
typedef struct {
    double score, drop;
    double half_width; /* of a 95% interval */
    uf_row_effects effects;
    double share; /* of a row's squared risk and worth, that its effect is found to be */
    double stands_for[UF_SAMPLE_CLASSES]; /* how many rows a sampled row of each class counts for */
} uf_sample_estimate;

/* Updates an estimate, which starts as all zeros, from scan->trial. The interval is for the score that
 * running every row would give, or with `over_all_faults` for its mean over the faults that might have been
 * drawn. */
bool uf_estimate_from_sample(uf_scan *scan, const uf_sample_design *design, bool over_all_faults,
                             uf_sample_estimate *estimate, unflip_error *err);

/* From 0 to 1: about how much of its worth a row of scan->trial may have lost, by how far its results moved.
 */
double uf_row_risk(const uf_scan *scan, size_t row);

#endif
