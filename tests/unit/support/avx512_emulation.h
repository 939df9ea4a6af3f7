/* AVX-512 intrinsics from SIMDe, so that a processor without them can test the kernels' AVX-512 source. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* The ones that SIMDe 0.7 lacks. */
#ifndef _mm512_extractf64x4_pd
#define _mm512_extractf64x4_pd(a, half)                                                                      \
    _mm256_castsi256_pd(_mm512_extracti64x4_epi64(_mm512_castpd_si512(a), half))
#endif
#undef _mm512_madd_epi16 /* its alias takes the wrong arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_abs_ps /* it leaves -0 as it is */
#define _mm512_abs_ps(a) _mm512_andnot_ps(_mm512_set1_ps(-0.0F), a)
