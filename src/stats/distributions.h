/* The quantiles that intervals are made from. */
#ifndef UF_STATS_DISTRIBUTIONS_H
#define UF_STATS_DISTRIBUTIONS_H

#include <stddef.h>

double uf_beta_quantile(double a, double b, double probability);

/* The quantile of Student's t that gives a two-sided 95% interval. */
double uf_student_95(size_t degrees);

#endif
