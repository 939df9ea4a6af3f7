/* A share of faults over several cells, each with its own weight, and its one-sided upper bound. */
#ifndef UF_STATS_RATIO_H
#define UF_STATS_RATIO_H

#include <stdbool.h>

/* All zeros to start. */
typedef struct {
    double sum, weight;
} uf_weighted_mean;

static inline void uf_weighted_add(uf_weighted_mean *mean, double value, double weight) {
    if (weight > 0)
        mean->sum += weight * value, mean->weight += weight;
}

/* NaN if nothing was added. */
static inline double uf_weighted_value(uf_weighted_mean mean) {
    return mean.sum / mean.weight;
}

/* What one cell adds to the ratio of events to base. */
typedef struct {
    double weight;
    double draws;        /* its independent faults */
    double base, events; /* means over those */
    bool same_places;    /* it strikes the places of the cell before it, in another bit */
} uf_ratio_term;

/* All zeros to start. */
typedef struct {
    double weight, base, events;
    double heaviest_draw, lightest_fault, last_draw;
} uf_ratio;

typedef struct {
    double upper;       /* NaN if the ratio has no term */
    const char *method; /* NULL then */
} uf_ratio_bound;

/* A term without weight or draws is left out. */
void uf_ratio_add(uf_ratio *ratio, uf_ratio_term term);
double uf_ratio_value(const uf_ratio *ratio);

/* `binary` says that each fault adds 0 or 1 to the events. */
uf_ratio_bound uf_ratio_upper(const uf_ratio *ratio, bool binary, double confidence);

#endif
