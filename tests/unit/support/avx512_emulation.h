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

static inline __m512i uf_emulated_cvttps_epi32(__m512 a) {
    const __m256i low = _mm256_cvttps_epi32(_mm512_castps512_ps256(a));
    const __m256i high =
        _mm256_cvttps_epi32(_mm256_castsi256_ps(_mm512_extracti64x4_epi64(_mm512_castps_si512(a), 1)));
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

static inline __m512 uf_emulated_cvtepi32_ps(__m512i a) {
    const __m256i low = _mm256_castps_si256(_mm256_cvtepi32_ps(_mm512_castsi512_si256(a)));
    const __m256i high = _mm256_castps_si256(_mm256_cvtepi32_ps(_mm512_extracti64x4_epi64(a, 1)));
    return _mm512_castsi512_ps(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
}

static inline __m512i uf_emulated_srai_epi32(__m512i a, int n) {
    const __m256i low = _mm256_srai_epi32(_mm512_castsi512_si256(a), n),
                  high = _mm256_srai_epi32(_mm512_extracti64x4_epi64(a, 1), n);
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

static inline __m512i uf_emulated_cvtepu16_epi32(__m256i a) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_cvtepu16_epi32(_mm256_castsi256_si128(a))),
                              _mm256_cvtepu16_epi32(_mm256_extracti128_si256(a, 1)), 1);
}

static inline __m512i uf_emulated_cvtepi8_epi32(__m128i a) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_cvtepi8_epi32(a)),
                              _mm256_cvtepi8_epi32(_mm_srli_si128(a, 8)), 1);
}

static inline __m512 uf_emulated_cvtph_ps(__m256i a) {
    const __m256i low = _mm256_castps_si256(_mm256_cvtph_ps(_mm256_castsi256_si128(a)));
    const __m256i high = _mm256_castps_si256(_mm256_cvtph_ps(_mm256_extracti128_si256(a, 1)));
    return _mm512_castsi512_ps(_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1));
}

static inline __m256i uf_emulated_cvtps_ph(__m512 a) {
    const __m256 high = _mm256_castsi256_ps(_mm512_extracti64x4_epi64(_mm512_castps_si512(a), 1));
    return _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(_mm512_castps512_ps256(a), _MM_FROUND_TO_NEAREST_INT));
}

static inline __m512 uf_emulated_swap(__m512 a) {
    const __m512i pairs = _mm512_castps_si512(a);
    return _mm512_castsi512_ps(_mm512_or_si512(_mm512_slli_epi64(pairs, 32), _mm512_srli_epi64(pairs, 32)));
}

static inline void uf_emulated_mask_storeu_ps(float *to, unsigned mask, __m512 a) {
    float lanes[16];
    _mm512_storeu_ps(lanes, a);
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = lanes[i];
}

#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps uf_emulated_mask_storeu_ps
#define _mm512_permute_ps(a, order) uf_emulated_swap(a) /* the one order that is used */
#define _mm512_cvtepu16_epi32 uf_emulated_cvtepu16_epi32
#define _mm512_cvtepi8_epi32 uf_emulated_cvtepi8_epi32
#define _mm512_cvttps_epi32 uf_emulated_cvttps_epi32
#define _mm512_cvtepi32_ps uf_emulated_cvtepi32_ps
#define _mm512_srai_epi32 uf_emulated_srai_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtph_ps uf_emulated_cvtph_ps
#define _mm512_cvtps_ph(a, rounding) uf_emulated_cvtps_ph(a) /* to the nearest */
