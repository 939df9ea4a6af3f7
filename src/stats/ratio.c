#include "stats/ratio.h"

#include <math.h>

#include "stats/intervals.h"

/* A fault weighs its cell's weight over the cell's draws. Faults at one place in different bits are not
 * independent, so together they are a single draw. */
void uf_ratio_add(uf_ratio *ratio, uf_ratio_term term) {
    if (!(term.weight > 0 && term.draws > 0))
        return;
    const double fault = term.weight / term.draws;
    ratio->last_draw = fault + (term.same_places ? ratio->last_draw : 0);
    ratio->heaviest_draw = fmax(ratio->heaviest_draw, ratio->last_draw);
    ratio->lightest_fault = ratio->weight > 0 ? fmin(ratio->lightest_fault, fault) : fault;
    ratio->weight += term.weight;
    ratio->base += term.weight * term.base;
    ratio->events += term.weight * term.events;
}

double uf_ratio_value(const uf_ratio *ratio) {
    return ratio->events / ratio->base;
}

/* The heaviest draw counts as one, and the others as fractions. Where all weigh alike the count is binomial.
 */
uf_ratio_bound uf_ratio_upper(const uf_ratio *ratio, bool binary, double confidence) {
    if (isnan(uf_ratio_value(ratio)))
        return (uf_ratio_bound){.upper = NAN};
    const double events = ratio->events / ratio->heaviest_draw, draws = ratio->base / ratio->heaviest_draw;
    if ((binary || events == 0) && ratio->heaviest_draw <= ratio->lightest_fault * (1 + 1e-9))
        return (uf_ratio_bound){.upper = uf_exact_upper(round(events), round(draws), confidence),
                                .method = "Clopper-Pearson"};
    return (uf_ratio_bound){.upper = uf_hoeffding_upper(events, draws, confidence), .method = "Hoeffding"};
}
