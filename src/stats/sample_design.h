/* The design of a sample of a cell's rows. The rows are met in waves, and each falls in a stratum by the size
 * of its fault. A row is run with the probability, or rate, of its wave and stratum. */
#ifndef UF_STATS_SAMPLE_DESIGN_H
#define UF_STATS_SAMPLE_DESIGN_H

#include "stats/strata.h"

enum { UF_WAVES = 7, UF_SAMPLE_CLASSES = UF_WAVES * UF_STRATA };

typedef struct {
    size_t waves, waves_run;
    double rows[UF_WAVES][UF_STRATA]; /* as expected, in a wave that has not been run */
    double rates[UF_WAVES][UF_STRATA];
} uf_sample_design;

/* A run is stored with the class of its row, which tells its weight. */
static inline size_t uf_sample_class(size_t wave, int stratum) {
    return wave * UF_STRATA + (size_t)stratum;
}

/* What a row of each stratum does to the score, in squared points. */
typedef struct {
    double usual[UF_STRATA];  /* on average */
    double unseen[UF_STRATA]; /* where it is as harmful as a row that the sample has missed may be */
} uf_row_effects;

/* The two parts of the variance of the estimated score. */
double uf_usual_variance(const uf_sample_design *design, const uf_row_effects *effects);
double uf_unseen_variance(const uf_sample_design *design, const uf_row_effects *effects);

/* Neyman's allocation: the cheapest rates whose variance is at most `variance`. The rates of waves that have
 * been run can only rise. */
void uf_allocate_rates(uf_sample_design *design, const uf_row_effects *effects, double variance);

#endif
