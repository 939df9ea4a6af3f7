#ifndef UF_CAMPAIGN_STATS_H
#define UF_CAMPAIGN_STATS_H

#include <stddef.h>

/* The quantile of Student's t that gives a two-sided 95% interval. */
double uf_student_95(size_t degrees);

/* The exact (Clopper-Pearson) one-sided 95% bound on a probability, after `events` in `trials`. */
double uf_upper_95(double events, double trials);

/* Welford's running mean and spread; all zeros to start. */
typedef struct {
    size_t count;
    double mean, squares; /* about the mean */
} uf_moments;

void uf_moments_add(uf_moments *moments, double value);

#endif
