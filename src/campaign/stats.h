#ifndef UF_CAMPAIGN_STATS_H
#define UF_CAMPAIGN_STATS_H

#include <stddef.h>

/* The quantile of Student's t that gives a two-sided 95% interval. */
double uf_student_95(size_t degrees);

/* The exact (Clopper-Pearson) one-sided bound on a probability, after `events` in `trials`. */
double uf_exact_upper(double events, double trials, double confidence);

static inline double uf_upper_95(double events, double trials) {
    return uf_exact_upper(events, trials, 0.95);
}

/* Hoeffding's (1963, theorem 1) one-sided bound on the mean of independent values in [0, 1], from their sum.
 * It holds at any count, and equals the exact bound when the sum is 0. A value may count as a fraction of
 * one. */
double uf_hoeffding_upper(double sum, double count, double confidence);

/* Welford's running mean and spread; all zeros to start. */
typedef struct {
    size_t count;
    double mean, squares; /* about the mean */
} uf_moments;

void uf_moments_add(uf_moments *moments, double value);

#endif
