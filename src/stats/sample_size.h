/* How many faults a statistical campaign needs: Leveugle, Calvez, Maistri and Vanhauwaert, DATE 2009. */
#ifndef UF_STATS_SAMPLE_SIZE_H
#define UF_STATS_SAMPLE_SIZE_H

#define UF_LEVEUGLE_FORMULA "n = N / (1 + e^2 (N - 1) / (t^2 p (1 - p)))"

/* The formula's t: the normal quantile for a two-sided `confidence`, which is a fraction. */
double uf_normal_cutoff(double confidence);

/* The formula's n at p = 0.5, rounded up. `population` may be infinite. */
double uf_leveugle_size(double population, double error, double confidence);

/* The formula draws without replacement, and campaigns draw with it. Where repeats would widen the error by
 * over a hundredth of itself, this is the size for an infinite population, which allows for them. */
double uf_draws_needed(double population, double error, double confidence);

#endif
