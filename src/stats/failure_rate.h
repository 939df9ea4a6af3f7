/* From single faults to the rate at which a deployed model fails. docs/reports.md has the formulas. */
#ifndef UF_STATS_FAILURE_RATE_H
#define UF_STATS_FAILURE_RATE_H

#include "stats/ratio.h"

#define UF_FIT_SECONDS (1e9 * 3600) /* a FIT is one event in this time */

/* Times are in seconds, and rates are per second. */
typedef struct {
    double upsets; /* of one bit */
    double inferences, length, scrub, latency;
} uf_mission;

/* One cell of single flips. */
typedef struct {
    double bits;       /* that its faults tested, each counted for the share of an inference that it lives */
    double unevenness; /* the greatest width times lifetime among its sites, over the mean */
    double draws;
    bool same_places;         /* as in uf_ratio_term */
    double failing, refusing; /* the chance that a fault leads to a silent result, and to a refused one */
    double silent_share;      /* of the inputs, for the mean fault */
} uf_tested_cell;

/* What is known of the weights, or of the activations. All zeros is a target with nothing at risk. */
typedef struct {
    uf_ratio failing, failing_at_most;
    double refusing_bits, silent_bits;
    double untested_bits; /* NaN if their number is unknown */
    double constant_bits; /* beside the weights: the graph's and the tokenizer's, unless they are guarded */
    bool no_bound;        /* its faults were not an even, independent draw */
} uf_target_risk;

void uf_add_tested_cell(uf_target_risk *target, uf_tested_cell cell);

/* The estimates are about the tested bits. `fit_high` counts each upset in the others as a failure. */
typedef struct {
    double weight_bits, activation_bits, untested_percent;
    double upset_fit, faults_per_scrub;
    double weights_fit, activations_fit, fit;
    double tested_fit_high, overlap_fit, untested_fit, constants_fit, fit_high;
    double failure_percent, failure_percent_high;
    double silent_results, detected_fit;
} uf_failure_rate;

uf_failure_rate uf_failure_rate_of(const uf_mission *mission, const uf_target_risk *weights,
                                   const uf_target_risk *activations, double confidence);

uf_failure_rate uf_unknown_failure_rate(void); /* all NaN */

/* The chance that a weight fault which harms this share of the inputs meets one of them before the scrub. */
double uf_chance_of_use(const uf_mission *mission, double share);

#endif
