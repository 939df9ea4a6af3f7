#include "stats/failure_rate.h"

#include <math.h>

/* These two take a series where x is small, as it usually is: the plain forms would cancel to nothing. */
double uf_chance_of_use(const uf_mission *mission, double share) {
    const double x = mission->inferences * mission->scrub * share;
    return x < 1e-4 ? x / 2 * (1 - x / 3) : 1 + expm1(-x) / x;
}

static double excess_over_log(double x) {
    return x < 1e-4 ? x * x * (0.5 - x / 3 + x * x / 4) : x - log1p(x);
}

/* Faults are drawn evenly over a cell's values, and upsets are not if those differ in width or lifetime. So
 * the bound gives every value the greatest of both. */
void uf_add_tested_cell(uf_target_risk *target, uf_tested_cell cell) {
    uf_ratio_term term = {.weight = cell.bits,
                          .draws = cell.draws,
                          .base = 1,
                          .events = cell.failing,
                          .same_places = cell.same_places};
    uf_ratio_add(&target->failing, term);
    term.weight *= fmax(1, cell.unevenness);
    uf_ratio_add(&target->failing_at_most, term);
    target->refusing_bits += cell.bits * cell.refusing;
    target->silent_bits += cell.bits * cell.silent_share;
}

/* At most this many of the tested bits lead to a failure. */
static double failing_bits_high(const uf_target_risk *target, bool binary, double confidence) {
    if (!(target->failing.weight > 0))
        return 0;
    const double share = uf_ratio_upper(&target->failing_at_most, binary, confidence).upper;
    return target->no_bound || isnan(share)
               ? NAN
               : fmin(target->failing.weight, target->failing_at_most.weight * share);
}

static double percent_failing(double fit, const uf_mission *mission) {
    return -100 * expm1(-fit / UF_FIT_SECONDS * mission->length);
}

uf_failure_rate uf_failure_rate_of(const uf_mission *m, const uf_target_risk *weights,
                                   const uf_target_risk *activations, double confidence) {
    /* Upsets of one bit, in FIT. An activation exists only while an inference runs. */
    const double per_weight = m->upsets * UF_FIT_SECONDS,
                 per_activation = per_weight * m->inferences * m->latency;
    const double each_confidence = (1 + confidence) / 2, /* each target's bound has half of the risk */
        weights_high = failing_bits_high(weights, false, each_confidence),
                 activations_high = failing_bits_high(activations, true, each_confidence);
    const double other_faults = m->upsets * (weights->failing.weight - weights_high) * m->scrub;
    uf_failure_rate r = {
        .weight_bits = weights->failing.weight,
        .activation_bits = activations->failing.weight,
        .upset_fit = per_weight * weights->failing.weight + per_activation * activations->failing.weight,
        .faults_per_scrub = m->upsets * weights->failing.weight * m->scrub,
        .weights_fit = per_weight * weights->failing.events,
        .activations_fit = per_activation * activations->failing.events,
        .overlap_fit = excess_over_log(other_faults) / m->scrub * UF_FIT_SECONDS,
        .untested_fit = per_weight * weights->untested_bits + per_activation * activations->untested_bits,
        .constants_fit = per_weight * weights->constant_bits,
        .silent_results = (per_weight * weights->silent_bits * m->inferences * m->scrub / 2 +
                           per_activation * activations->silent_bits) /
                          UF_FIT_SECONDS * m->length,
        .detected_fit = per_weight * weights->refusing_bits + per_activation * activations->refusing_bits};
    r.untested_percent = 100 * r.untested_fit / (r.untested_fit + r.upset_fit);
    r.fit = r.weights_fit + r.activations_fit;
    r.tested_fit_high = per_weight * weights_high + r.overlap_fit + per_activation * activations_high;
    r.fit_high = r.tested_fit_high + r.untested_fit + r.constants_fit;
    r.failure_percent = percent_failing(r.fit, m);
    r.failure_percent_high = percent_failing(r.fit_high, m);
    return r;
}

uf_failure_rate uf_unknown_failure_rate(void) {
    const uf_target_risk unknown = {.failing = {.weight = NAN}};
    return uf_failure_rate_of(&(uf_mission){.upsets = NAN}, &unknown, &unknown, NAN);
}
