#include "kernels/scalar.h"

/* Each constant is split so that a whole number times its high part is exact. */
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
static const double HALF_PI_HIGH = 0x1.921fb544p+0, HALF_PI_LOW = 0x1.0b4611a626331p-34;

double uf_exp(double x) {
    double n = rint(x * M_LOG2E), r = x - n * LN2_HIGH - n * LN2_LOW, sum = 1;
    for (int k = 14; k > 0; k--)
        sum = 1 + sum * r * (1.0 / k);
    return ldexp(sum, (int)n);
}

double uf_log(double x) {
    static const double odd[] = {1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13, 1.0 / 11,
                                 1.0 / 9,  1.0 / 7,  1.0 / 5,  1.0 / 3,  1};
    int n;
    double m = frexp(x, &n);
    if (m < M_SQRT1_2)
        m *= 2, n--;
    double s = (m - 1) / (m + 1), sum = 0; /* log m = 2 atanh s */
    for (size_t k = 0; k < sizeof odd / sizeof *odd; k++)
        sum = odd[k] + sum * (s * s);
    return n * LN2_HIGH + (2 * s * sum + n * LN2_LOW);
}

void uf_sin_cos(double x, double *sine, double *cosine) {
    double n = rint(x * M_2_PI), r = x - n * HALF_PI_HIGH - n * HALF_PI_LOW, s = 1, c = 1;
#pragma GCC unroll 8
    for (int k = 16; k > 0; k -= 2) {
        s = 1 - s * (r * r * (1.0 / (k * (k + 1))));
        c = 1 - c * (r * r * (1.0 / (k * (k - 1))));
    }
    const double turn[] = {r * s, c, -r * s, -c};
    *sine = turn[(int64_t)n & 3];
    *cosine = turn[((int64_t)n + 1) & 3];
}
