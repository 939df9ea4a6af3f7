#include "stats/sample_design.h"

#include <math.h>

/* A row that is added to a wave afterwards needs its clean run again, and so costs about three times as much.
 * Rates go by the root of the cost. */
static const double LATE_RATE = 0.6;
static const double NEARLY_ALL = 0.93;
static const double LEAST_ROWS = 4, LEAST_ROWS_UNRANKED = 40; /* that a stratum expects in its sample */

static double stratum_rows(const uf_sample_design *design, int stratum) {
    double rows = 0;
    for (size_t wave = 0; wave < design->waves; wave++)
        rows += design->rows[wave][stratum];
    return rows;
}

/* The sum over a stratum's rows of how many others each would stand for. */
static double left_out(const uf_sample_design *design, int stratum) {
    double sum = 0;
    for (size_t wave = 0; wave < design->waves; wave++)
        if (design->rows[wave][stratum] > 0)
            sum += design->rows[wave][stratum] * (1 / design->rates[wave][stratum] - 1);
    return sum;
}

double uf_usual_variance(const uf_sample_design *design, const uf_row_effects *effects) {
    double variance = 0;
    for (int h = 0; h < UF_STRATA; h++)
        variance += effects->usual[h] * left_out(design, h);
    return variance;
}

double uf_unseen_variance(const uf_sample_design *design, const uf_row_effects *effects) {
    double variance = 0;
    for (int h = 0; h < UF_STRATA; h++) {
        const double others = left_out(design, h), weight = 1 + others / fmax(1, stratum_rows(design, h));
        /* However few rows of the top stratum are left, one of them may be lost outright. */
        variance += effects->unseen[h] * weight * (h == 0 && others > 0 ? weight : weight - 1);
    }
    return variance;
}

/* At the optimum a stratum's rate follows `scale` times its usual effect, or the 2/3 power of `scale` where
 * its unseen row matters more. */
typedef struct {
    double usual[UF_STRATA], unseen[UF_STRATA], least[UF_STRATA];
} rate_factors;

static void set_rates(uf_sample_design *design, const uf_sample_design *before, const rate_factors *factors,
                      double scale) {
    const double power = cbrt(scale * scale), late = design->waves_run < design->waves ? LATE_RATE : 1;
    for (int h = 0; h < UF_STRATA; h++) {
        const double rate = fmax(scale * factors->usual[h], power * factors->unseen[h]);
        for (size_t wave = 0; wave < design->waves; wave++) {
            const double own = wave < design->waves_run ? fmax(before->rates[wave][h], late * rate)
                                                        : fmax(factors->least[h], rate);
            design->rates[wave][h] = own > NEARLY_ALL ? 1 : own;
        }
    }
}

void uf_allocate_rates(uf_sample_design *design, const uf_row_effects *effects, double variance) {
    const uf_sample_design before = *design;
    double all_rows = 0;
    for (int h = 0; h < UF_STRATA; h++)
        all_rows += stratum_rows(design, h);
    rate_factors factors;
    for (int h = 0; h < UF_STRATA; h++) {
        const double rows = fmax(1, stratum_rows(design, h));
        factors.usual[h] = sqrt(effects->usual[h]);
        factors.unseen[h] = cbrt(2 * effects->unseen[h] / rows);
        factors.least[h] = (rows == all_rows ? LEAST_ROWS_UNRANKED : LEAST_ROWS) / rows;
    }
    double low = -64, high = 64; /* powers of two */
    for (int i = 0; i < 16; i++) {
        const double middle = (low + high) / 2;
        set_rates(design, &before, &factors, exp2(middle));
        *(uf_usual_variance(design, effects) + uf_unseen_variance(design, effects) > variance ? &low
                                                                                              : &high) =
            middle;
    }
    set_rates(design, &before, &factors, exp2(high));
}
