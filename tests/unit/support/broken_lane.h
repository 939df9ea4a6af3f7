/* AVX2 with a fault in its multiplier: lane 3 always gives one mantissa bit wrong. Fused multiply-adds are
 * sound, so products pass their checksums, and only the ops that are computed twice can notice. */
#include <immintrin.h>

#define _mm256_mul_ps(a, b)                                                                                  \
    _mm256_xor_ps((_mm256_mul_ps)(a, b), _mm256_castsi256_ps(_mm256_setr_epi32(0, 0, 0, 1 << 21, 0, 0, 0, 0)))
