#include "stats/sample_size.h"

#include <math.h>

double uf_normal_cutoff(double confidence) {
    double low = 0, high = 40;
    for (int i = 0; i < 64; i++) {
        const double middle = (low + high) / 2;
        *(erfc(middle / sqrt(2)) > 1 - confidence ? &low : &high) = middle;
    }
    return high;
}

double uf_leveugle_size(double population, double error, double confidence) {
    const double t = uf_normal_cutoff(confidence), unlimited = t * t / 4 / (error * error);
    return ceil(isinf(population) ? unlimited : population / (1 + (population - 1) / unlimited));
}

double uf_draws_needed(double population, double error, double confidence) {
    const double size = uf_leveugle_size(population, error, confidence),
                 unlimited = uf_leveugle_size(INFINITY, error, confidence);
    return size >= 0.98 * unlimited ? size : unlimited;
}
