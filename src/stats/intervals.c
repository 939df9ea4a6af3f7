#include "stats/intervals.h"

#include "stats/distributions.h"

static const double EACH_SIDE = 0.975;

void uf_moments_add(uf_moments *m, double value) {
    const double step = value - m->mean;
    m->mean += step / (double)++m->count;
    m->squares += step * (value - m->mean);
}

double uf_moments_sd(const uf_moments *m) {
    return m->count > 1 ? sqrt(m->squares / (double)(m->count - 1)) : NAN;
}

uf_moments uf_moments_of(size_t count, double mean, double sd) {
    return (uf_moments){count, mean, count > 1 ? sd * sd * (double)(count - 1) : 0};
}

double uf_exact_upper(double events, double trials, double confidence) {
    return events >= trials ? 1 : uf_beta_quantile(events + 1, trials - events, confidence);
}

double uf_hoeffding_upper(double sum, double count, double confidence) {
    if (sum >= count)
        return 1;
    const double mean = sum / count;
    double low = mean, high = 1;
    for (int i = 0; i < 64; i++) {
        const double middle = (low + high) / 2;
        const double divergence =
            (mean > 0 ? mean * log(mean / middle) : 0) + (1 - mean) * (log1p(-mean) - log1p(-middle));
        *(count * divergence < -log1p(-confidence) ? &low : &high) = middle;
    }
    return high;
}

/* Gaffke's bound on a mean, on the side of `limit`: add one unseen value at the limit, weight all the values
 * by a flat Dirichlet distribution, and take a quantile of their mean. That mean is fitted here by a beta
 * distribution with the same two moments, which is exact for values of all or nothing, and then gives
 * Clopper and Pearson's bound. `other_limit` is the range's other end. */
static double bound_towards(const uf_moments *m, double limit, double other_limit) {
    if (isinf(limit) || m->mean == limit)
        return limit;
    const double n = (double)m->count, gap = fabs(limit - m->mean);
    /* The beta's support starts where Samuelson's inequality puts the furthest value on the other side. */
    const double behind = fmin(sqrt(m->squares * (n - 1) / n), fabs(m->mean - other_limit));
    const double span = behind + gap, mean = (behind + gap / (n + 1)) / span;
    const double variance = (m->squares + gap * gap * n / (n + 1)) / (n + 1) / (n + 2) / (span * span);
    const double size = mean * (1 - mean) / variance - 1;
    if (!(size * (1 - mean) > 0)) /* the values lie at the limit, but for rounding */
        return limit;
    return limit -
           copysign(span, limit - m->mean) * uf_beta_quantile(size * (1 - mean), size * mean, 1 - EACH_SIDE);
}

static uf_interval bounded_mean_interval(const uf_moments *m, uf_interval range) {
    return (uf_interval){fmax(range.low, bound_towards(m, range.low, range.high)),
                         fmin(range.high, bound_towards(m, range.high, range.low))};
}

uf_interval uf_binomial_interval(double events, double trials) {
    return (uf_interval){100 * (1 - uf_exact_upper(trials - events, trials, EACH_SIDE)),
                         100 * uf_exact_upper(events, trials, EACH_SIDE)};
}

/* The score is a sum of many small independent effects. Student's interval is widened by one lost row, for
 * skew, and by as many as could have gone unseen, so that it is near Poisson's where the harm is rare. */
static uf_interval sum_interval(const uf_score_evidence *e) {
    const double trials = (double)e->trials.count, score = e->trials.mean;
    const size_t degrees = e->degrees ? e->degrees : e->trials.count - 1;
    if (!degrees)
        return UF_NO_INTERVAL;
    const double variance = e->degrees ? e->variance : e->trials.squares / (trials - 1) / trials;
    const double span = isinf(e->range.high) ? score : e->range.high - e->range.low;
    const double worth = e->row_worth > 0 ? e->row_worth : span / (double)e->rows;
    const double one_row = worth / trials, unseen = -log1p(-EACH_SIDE) * one_row;
    uf_interval interval =
        uf_interval_around(score, hypot(uf_student_95(degrees) * sqrt(variance) + one_row, unseen), e->range);
    if (isinf(e->range.high)) /* one unseen run could raise the mean by any amount */
        interval.high = INFINITY;
    return interval;
}

uf_interval uf_score_interval(const uf_score_evidence *e) {
    if (e->shared_fault)
        return e->trials.count > 1 ? bounded_mean_interval(&e->trials, e->range) : UF_NO_INTERVAL;
    const double runs = e->all_rows ? (double)e->all_rows : (double)e->trials.count * (double)e->rows;
    return e->pass_rate ? uf_binomial_interval(round(e->trials.mean / 100 * runs), runs) : sum_interval(e);
}

uf_interval uf_interval_around(double score, double half_width, uf_interval range) {
    return (uf_interval){fmax(range.low, score - half_width), fmin(range.high, score + half_width)};
}

double uf_interval_reach(uf_interval interval, double score) {
    if (isnan(interval.low))
        return INFINITY;
    return fmax(score - interval.low, isinf(interval.high) ? 0 : interval.high - score);
}
