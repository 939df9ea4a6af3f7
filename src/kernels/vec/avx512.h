#include "kernels/vec/x86.h"

enum { UF_ACCUMULATORS = 24 };

typedef __m512 uf_vec;
typedef __m512i uf_ivec;

// clang-format off
UF_INLINE uf_vec uf_vset(float a) { return _mm512_set1_ps(a); }
UF_INLINE uf_vec uf_vload(const float *p) { return _mm512_loadu_ps(p); }
UF_INLINE void uf_vstore(float *p, uf_vec a) { _mm512_storeu_ps(p, a); }
UF_INLINE uf_vec uf_vadd(uf_vec a, uf_vec b) { return _mm512_add_ps(a, b); }
UF_INLINE uf_vec uf_vsub(uf_vec a, uf_vec b) { return _mm512_sub_ps(a, b); }
UF_INLINE uf_vec uf_vmul(uf_vec a, uf_vec b) { return _mm512_mul_ps(a, b); }
UF_INLINE uf_vec uf_vdiv(uf_vec a, uf_vec b) { return _mm512_div_ps(a, b); }
UF_INLINE uf_vec uf_vmin(uf_vec a, uf_vec b) { return _mm512_min_ps(a, b); }
UF_INLINE uf_vec uf_vmax(uf_vec a, uf_vec b) { return _mm512_max_ps(a, b); }
UF_INLINE uf_vec uf_vsqrt(uf_vec a) { return _mm512_sqrt_ps(a); }
UF_INLINE uf_vec uf_vswap(uf_vec a) { return _mm512_permute_ps(a, 0xB1); }
UF_INLINE uf_vec uf_vabs(uf_vec a) { return _mm512_abs_ps(a); }
UF_INLINE uf_vec uf_vfma(uf_vec a, uf_vec b, uf_vec c) { return _mm512_fmadd_ps(a, b, c); }
UF_INLINE uf_ivec uf_izero(void) { return _mm512_setzero_si512(); }
UF_INLINE uf_ivec uf_iadd(uf_ivec a, uf_ivec b) { return _mm512_add_epi32(a, b); }
// clang-format on

#define UF_MASKED_STORES
UF_INLINE void uf_vstore_masked(float *to, size_t count, uf_vec a) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), a);
}

UF_INLINE uf_vec uf_vmasked(uf_vec a, size_t count) {
    return _mm512_maskz_mov_ps((__mmask16)((1U << count) - 1), a);
}

UF_INLINE uf_vec uf_vpick_less(uf_vec a, uf_vec b, uf_vec x, uf_vec y) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x);
}

#define UF_INTS(a) _mm512_castps_si512(a)
#define UF_ON_INTS(op, a, b) _mm512_castsi512_ps(op(UF_INTS(a), b))

// clang-format off
UF_INLINE uf_vec uf_vshift_left(uf_vec a, int n) { return UF_ON_INTS(_mm512_slli_epi32, a, (unsigned)n); }
UF_INLINE uf_vec uf_vshift_right(uf_vec a, int n) { return UF_ON_INTS(_mm512_srli_epi32, a, (unsigned)n); }
UF_INLINE uf_vec uf_vhigh_bytes(uf_vec a) { return UF_ON_INTS(_mm512_srli_epi16, a, 8); }
UF_INLINE uf_vec uf_vand(uf_vec a, uint32_t b) { return UF_ON_INTS(_mm512_and_si512, a, _mm512_set1_epi32((int)b)); }
UF_INLINE uf_vec uf_vadd_ints(uf_vec a, uf_vec b) { return UF_ON_INTS(_mm512_add_epi32, a, UF_INTS(b)); }
UF_INLINE uf_vec uf_vmultiply_halves(uf_vec a, uf_vec b) { return UF_ON_INTS(_mm512_madd_epi16, a, UF_INTS(b)); }
UF_INLINE uf_vec uf_vmultiply_ints(uf_vec a, uf_vec b) { return UF_ON_INTS(_mm512_mullo_epi32, a, UF_INTS(b)); }
UF_INLINE uf_vec uf_vto_ints(uf_vec a) { return _mm512_castsi512_ps(_mm512_cvttps_epi32(a)); }
UF_INLINE uf_vec uf_vfrom_ints(uf_vec a) { return _mm512_cvtepi32_ps(UF_INTS(a)); }
UF_INLINE uf_ivec uf_ifold(uf_vec a) { return UF_INTS(a); }
// clang-format on

UF_INLINE uf_vec uf_vload_bf16(const void *from) {
    return uf_vshift_left(_mm512_castsi512_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from))), 16);
}

UF_INLINE void uf_vstore_bf16(void *to, uf_vec a) {
    _mm256_storeu_si256(to, _mm512_cvtsepi32_epi16(_mm512_srai_epi32(UF_INTS(a), 16)));
}

UF_INLINE uf_vec uf_vload_int8(const void *from) {
    return _mm512_castsi512_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from)));
}

UF_INLINE void uf_vstore_int8(void *to, uf_vec ints) {
    _mm_storeu_si128(to, _mm512_cvtsepi32_epi8(UF_INTS(ints)));
}

UF_INLINE uf_vec uf_vload_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

UF_INLINE void uf_vstore_f16(void *to, uf_vec a) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

UF_INLINE uf_vec uf_vscale_halves(uf_vec a, uf_vec b, uf_vec c) {
    return UF_ON_INTS(_mm512_add_epi16, c, _mm512_mullo_epi16(UF_INTS(a), UF_INTS(b)));
}

#ifdef UF_BF16_DOTS /* AVX512_BF16 */
UF_INLINE uf_vec uf_vbf16_dot(uf_vec x, uf_vec w, uf_vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)w, (__m512bh)x);
}

#define uf_vstore_bf16_operand uf_vstore_bf16
#endif

#ifdef UF_INT8_DOTS /* AVX512_VNNI */
/* w is the unsigned one. Given the intrinsic, GCC 12 moves the sums between registers at every step. */
UF_INLINE uf_vec uf_vint8_dot(uf_vec x, uf_vec w, uf_vec sum) {
#ifdef __AVX512VNNI__
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x));
    return sum;
#else
    return _mm512_castsi512_ps(_mm512_dpbusd_epi32(UF_INTS(sum), UF_INTS(w), UF_INTS(x)));
#endif
}

#define uf_vstore_int8_operand uf_vstore_int8
#else
UF_INLINE void uf_vstore_int8_operand(float *to, uf_vec ints) {
    uf_store_pairs(to, _mm512_cvtsepi32_epi16(UF_INTS(ints)));
}
#endif

UF_INLINE __m256 uf_upper_half(uf_vec a) {
    return _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(a), 1));
}

UF_INLINE float uf_vsum(uf_vec a) {
    return uf_sum8(_mm256_add_ps(_mm512_castps512_ps256(a), uf_upper_half(a)));
}

UF_INLINE float uf_vgreatest(uf_vec a) {
    return uf_greatest8(_mm256_max_ps(_mm512_castps512_ps256(a), uf_upper_half(a)));
}

UF_INLINE unsigned uf_vinside(uf_vec a, uf_vec low, uf_vec high) {
    return _mm512_cmp_ps_mask(low, a, _CMP_LE_OQ) & _mm512_cmp_ps_mask(a, high, _CMP_LE_OQ);
}

UF_INLINE void uf_vgather4(const float *const *rows, size_t at, uf_vec *out) {
    uf_vec r[4];
    UF_UNROLL
    for (int i = 0; i < 4; i++) {
        r[i] = _mm512_castps128_ps512(_mm_loadu_ps(rows[i] + at));
        r[i] = _mm512_insertf32x4(r[i], _mm_loadu_ps(rows[i + 4] + at), 1);
        r[i] = _mm512_insertf32x4(r[i], _mm_loadu_ps(rows[i + 8] + at), 2);
        r[i] = _mm512_insertf32x4(r[i], _mm_loadu_ps(rows[i + 12] + at), 3);
    }
    uf_vec a = _mm512_unpacklo_ps(r[0], r[2]), b = _mm512_unpacklo_ps(r[1], r[3]);
    uf_vec c = _mm512_unpackhi_ps(r[0], r[2]), d = _mm512_unpackhi_ps(r[1], r[3]);
    out[0] = _mm512_unpacklo_ps(a, b);
    out[1] = _mm512_unpackhi_ps(a, b);
    out[2] = _mm512_unpacklo_ps(c, d);
    out[3] = _mm512_unpackhi_ps(c, d);
}

UF_INLINE uf_ivec uf_iweigh(uf_ivec sum, uf_vec a, const int16_t *factors) {
    return _mm512_add_epi32(sum, _mm512_madd_epi16(_mm512_castps_si512(a), _mm512_loadu_si512(factors)));
}

UF_INLINE uint32_t uf_isum(uf_ivec a) {
    return uf_isum8(_mm256_add_epi32(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1)));
}

/* The sums of neighbouring lanes: a's, then b's. */
UF_INLINE uf_ivec uf_add_neighbours(uf_ivec a, uf_ivec b) {
    const uf_ivec even = _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0),
                  odd = _mm512_set_epi32(31, 29, 27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
    return uf_iadd(_mm512_permutex2var_epi32(a, even, b), _mm512_permutex2var_epi32(a, odd, b));
}

#define UF_SUMS_TOGETHER
UF_INLINE void uf_isums(const uf_ivec *vectors, int ways, uint32_t *sums, size_t stride) {
    if (ways == 1) {
        *sums = uf_isum(*vectors);
        return;
    }
    const uf_ivec last = uf_add_neighbours(vectors[4], vectors[5]); /* of six */
    const uf_ivec all = uf_add_neighbours(uf_add_neighbours(uf_add_neighbours(vectors[0], vectors[1]),
                                                            uf_add_neighbours(vectors[2], vectors[3])),
                                          uf_add_neighbours(last, last));
    uint32_t lanes[UF_LANES];
    _mm512_storeu_si512(lanes, uf_add_neighbours(all, all));
    UF_UNROLL
    for (int w = 0; w < ways; w++)
        sums[w * stride] = lanes[w];
}

UF_INLINE uf_ivec uf_idiffer(uf_ivec so_far, uf_vec a, uf_vec b) {
    return _mm512_or_si512(so_far, _mm512_xor_si512(UF_INTS(a), UF_INTS(b)));
}

UF_INLINE bool uf_iany(uf_ivec a) {
    return _mm512_test_epi32_mask(a, a) != 0;
}

#define UF_ROUNDS_TO_BF16
UF_INLINE uf_vec uf_vround_to_bf16(uf_vec v) {
    const __mmask16 odd = _mm512_test_epi32_mask(UF_INTS(v), _mm512_set1_epi32(0x10000));
    const uf_ivec rounded = _mm512_mask_add_epi32(uf_iadd(UF_INTS(v), _mm512_set1_epi32(0x7FFF)), odd,
                                                  UF_INTS(v), _mm512_set1_epi32(0x8000));
    return _mm512_mask_add_ps(_mm512_castsi512_ps(rounded), _mm512_cmp_ps_mask(v, v, _CMP_UNORD_Q), v, v);
}
