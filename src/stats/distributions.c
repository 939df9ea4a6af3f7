#include "stats/distributions.h"

#include <math.h>

static double log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}

/* The regularised incomplete beta function, by the continued fraction of DLMF 8.17.22 and Lentz's method. */
static double incomplete_beta(double a, double b, double x) {
    if (x > (a + 1) / (a + b + 2))
        return 1 - incomplete_beta(b, a, 1 - x);
    double fraction = 1, c = 1, d = 0;
    for (int i = 1; i < 100000; i++) {
        const double m = floor(i / 2.0);
        const double term = x * (i % 2 ? -(a + m) * (a + b + m) : m * (b - m)) / ((a + i - 1) * (a + i));
        d = 1 / (1 + term * d);
        c = 1 + term / c;
        fraction *= c * d;
        if (fabs(c * d - 1) < 1e-15)
            break;
    }
    return exp(a * log(x) + b * log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)) / a / fraction;
}

double uf_beta_quantile(double a, double b, double probability) {
    double low = 0, high = 1;
    for (int i = 0; i < 64; i++) {
        const double middle = (low + high) / 2;
        *(incomplete_beta(a, b, middle) < probability ? &low : &high) = middle;
    }
    return low;
}

double uf_student_95(size_t degrees) {
    const double x = uf_beta_quantile(0.5, (double)degrees / 2, 0.95); /* t^2 / (degrees + t^2) */
    return sqrt((double)degrees * x / (1 - x));
}
