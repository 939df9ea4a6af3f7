/* Intervals and bounds, for campaigns and reports alike. An interval is two-sided at 95%, stays within its
 * metric's range, and is open even where no harm was seen. docs/campaigns.md explains each method. */
#ifndef UF_STATS_INTERVALS_H
#define UF_STATS_INTERVALS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

/* Also a metric's range. `high` may be infinite. */
typedef struct {
    double low, high;
} uf_interval;

#define UF_NO_INTERVAL ((uf_interval){NAN, NAN})

/* Welford's running mean and spread; all zeros to start. */
typedef struct {
    size_t count;
    double mean, squares; /* about the mean */
} uf_moments;

void uf_moments_add(uf_moments *moments, double value);
double uf_moments_sd(const uf_moments *moments);                /* NaN for fewer than two values */
uf_moments uf_moments_of(size_t count, double mean, double sd); /* `sd` may be NaN for one value */

/* The exact (Clopper-Pearson) one-sided bound on a probability, after `events` in `trials`. */
double uf_exact_upper(double events, double trials, double confidence);

static inline double uf_upper_95(double events, double trials) {
    return uf_exact_upper(events, trials, 0.95);
}

/* The two-sided one, in percent. */
uf_interval uf_binomial_interval(double events, double trials);

/* Hoeffding's (1963, theorem 1) one-sided bound on the mean of independent values in [0, 1], from their sum.
 * It holds at any count, and equals the exact bound when the sum is 0. A value may count as a fraction of
 * one. */
double uf_hoeffding_upper(double sum, double count, double confidence);

/* What is known of one cell's score, where its faults were drawn at random and every row was run. */
typedef struct {
    uf_moments trials; /* of their scores */
    uf_interval range; /* of the metric */
    bool shared_fault; /* all the runs of a trial meet the same faults, as in weights */

    /* The rest matters only where each run has faults of its own. */
    size_t rows;      /* of one trial */
    size_t all_rows;  /* of all the trials, where the last is cut short; else 0 */
    bool pass_rate;   /* the score is the percentage of runs that passed, as fidelity is */
    double row_worth; /* the most that the loss of one row costs, in points; 0 for the range over the rows */
    /* The variance of the mean score, where it was measured within the trials. With no degrees of freedom,
     * it is taken from the spread between them. */
    double variance;
    size_t degrees;
} uf_score_evidence;

/* For the mean score over all the faults that might have been drawn. One trial gives UF_NO_INTERVAL, unless
 * its runs say how much it could vary. */
uf_interval uf_score_interval(const uf_score_evidence *evidence);

static inline double uf_within(double score, uf_interval range) {
    return fmax(range.low, fmin(range.high, score));
}

/* `score` plus and minus `half_width`, within `range`. */
uf_interval uf_interval_around(double score, double half_width, uf_interval range);

/* The distance from `score` to the further of the finite ends; infinite for UF_NO_INTERVAL. */
double uf_interval_reach(uf_interval interval, double score);

#endif
