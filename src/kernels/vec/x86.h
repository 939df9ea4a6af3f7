/* What AVX2 and AVX-512 share, such as the last three levels of a reduction. */
#ifndef UF_INTRINSICS /* tests emulate the intrinsics on processors that lack them */
#define UF_INTRINSICS <immintrin.h>
#endif
#include UF_INTRINSICS

UF_INLINE float uf_sum8(__m256 eight) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

UF_INLINE float uf_greatest8(__m256 eight) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

UF_INLINE uint32_t uf_isum8(__m256i eight) {
    __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    __m128i two = _mm_add_epi32(four, _mm_shuffle_epi32(four, 0x0E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32(two, 1)));
}

/* Sixteen 16-bit values, each four in the order 0, 2, 1, 3. */
UF_INLINE void uf_store_pairs(float *to, __m256i values) {
    _mm256_storeu_si256((__m256i *)to, _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(values, 0xD8), 0xD8));
}
