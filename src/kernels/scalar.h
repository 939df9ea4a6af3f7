/* Scalar maths from IEEE arithmetic alone, so that tables and draws do not depend on the C library. */
#ifndef UF_KERNELS_SCALAR_H
#define UF_KERNELS_SCALAR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* An inline function that CUDA kernels call too. */
#ifdef __CUDACC__
#define UF_SHARED static inline __host__ __device__
#else
#define UF_SHARED static inline
#endif

double uf_exp(double x);                                 /* |x| < 700 */
double uf_log(double x);                                 /* x finite and positive */
void uf_sin_cos(double x, double *sine, double *cosine); /* |x| < 1e6 */

UF_SHARED uint32_t uf_bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

UF_SHARED float uf_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Processors differ in the sign and payload that they give a NaN. */
static inline float uf_canonical(float value) {
    return isnan(value) ? uf_float_of(0x7FC00000) : value;
}

#endif
