#include "kernels/vec/x86.h"

enum { UF_ACCUMULATORS = 6 };

typedef struct {
    __m256 low, high;
} uf_vec;
typedef __m256i uf_ivec;

#define UF_HALVES(op, a, b) ((uf_vec){op((a).low, (b).low), op((a).high, (b).high)})

// clang-format off
UF_INLINE uf_vec uf_vset(float a) { __m256 half = _mm256_set1_ps(a); return (uf_vec){half, half}; }
UF_INLINE uf_vec uf_vload(const float *p) { return (uf_vec){_mm256_loadu_ps(p), _mm256_loadu_ps(p + 8)}; }
UF_INLINE void uf_vstore(float *p, uf_vec a) { _mm256_storeu_ps(p, a.low); _mm256_storeu_ps(p + 8, a.high); }
UF_INLINE uf_vec uf_vadd(uf_vec a, uf_vec b) { return UF_HALVES(_mm256_add_ps, a, b); }
UF_INLINE uf_vec uf_vsub(uf_vec a, uf_vec b) { return UF_HALVES(_mm256_sub_ps, a, b); }
UF_INLINE uf_vec uf_vmul(uf_vec a, uf_vec b) { return UF_HALVES(_mm256_mul_ps, a, b); }
UF_INLINE uf_vec uf_vdiv(uf_vec a, uf_vec b) { return UF_HALVES(_mm256_div_ps, a, b); }
UF_INLINE uf_vec uf_vmin(uf_vec a, uf_vec b) { return UF_HALVES(_mm256_min_ps, a, b); }
UF_INLINE uf_vec uf_vmax(uf_vec a, uf_vec b) { return UF_HALVES(_mm256_max_ps, a, b); }
UF_INLINE uf_vec uf_vsqrt(uf_vec a) { return (uf_vec){_mm256_sqrt_ps(a.low), _mm256_sqrt_ps(a.high)}; }
UF_INLINE uf_vec uf_vswap(uf_vec a) { return (uf_vec){_mm256_permute_ps(a.low, 0xB1), _mm256_permute_ps(a.high, 0xB1)}; }
UF_INLINE uf_vec uf_vabs(uf_vec a) { return UF_HALVES(_mm256_andnot_ps, uf_vset(-0.0F), a); }
UF_INLINE uf_ivec uf_izero(void) { return _mm256_setzero_si256(); }
UF_INLINE uf_ivec uf_iadd(uf_ivec a, uf_ivec b) { return _mm256_add_epi32(a, b); }
// clang-format on

UF_INLINE uf_vec uf_vfma(uf_vec a, uf_vec b, uf_vec c) {
    return (uf_vec){_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}

UF_INLINE uf_vec uf_vpick_less(uf_vec a, uf_vec b, uf_vec x, uf_vec y) {
    return (uf_vec){_mm256_blendv_ps(y.low, x.low, _mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ)),
                    _mm256_blendv_ps(y.high, x.high, _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ))};
}

#define UF_INTS(half) _mm256_castps_si256(half)
#define UF_FLOATS(first, second) ((uf_vec){_mm256_castsi256_ps(first), _mm256_castsi256_ps(second)})
#define UF_EACH(op, a, n) UF_FLOATS(op(UF_INTS((a).low), n), op(UF_INTS((a).high), n))
#define UF_PAIRS(op, a, b)                                                                                   \
    UF_FLOATS(op(UF_INTS((a).low), UF_INTS((b).low)), op(UF_INTS((a).high), UF_INTS((b).high)))

// clang-format off
UF_INLINE uf_vec uf_vshift_left(uf_vec a, int n) { return UF_EACH(_mm256_slli_epi32, a, n); }
UF_INLINE uf_vec uf_vshift_right(uf_vec a, int n) { return UF_EACH(_mm256_srli_epi32, a, n); }
UF_INLINE uf_vec uf_vhigh_bytes(uf_vec a) { return UF_EACH(_mm256_srli_epi16, a, 8); }
UF_INLINE uf_vec uf_vand(uf_vec a, uint32_t b) { return UF_EACH(_mm256_and_si256, a, _mm256_set1_epi32((int)b)); }
UF_INLINE uf_vec uf_vadd_ints(uf_vec a, uf_vec b) { return UF_PAIRS(_mm256_add_epi32, a, b); }
UF_INLINE uf_vec uf_vmultiply_halves(uf_vec a, uf_vec b) { return UF_PAIRS(_mm256_madd_epi16, a, b); }
UF_INLINE uf_vec uf_vmultiply_ints(uf_vec a, uf_vec b) { return UF_PAIRS(_mm256_mullo_epi32, a, b); }
UF_INLINE uf_vec uf_vto_ints(uf_vec a) { return UF_FLOATS(_mm256_cvttps_epi32(a.low), _mm256_cvttps_epi32(a.high)); }
UF_INLINE uf_ivec uf_ifold(uf_vec a) { return _mm256_add_epi32(UF_INTS(a.low), UF_INTS(a.high)); }
// clang-format on

UF_INLINE uf_vec uf_vfrom_ints(uf_vec a) {
    return (uf_vec){_mm256_cvtepi32_ps(UF_INTS(a.low)), _mm256_cvtepi32_ps(UF_INTS(a.high))};
}

UF_INLINE uf_vec uf_vload_bf16(const void *from) {
    const __m128i *halves = from;
    return uf_vshift_left(UF_FLOATS(_mm256_cvtepu16_epi32(_mm_loadu_si128(halves)),
                                    _mm256_cvtepu16_epi32(_mm_loadu_si128(halves + 1))),
                          16);
}

UF_INLINE void uf_vstore_bf16(void *to, uf_vec a) {
    const uf_vec halves = uf_vshift_right(a, 16);
    _mm256_storeu_si256(
        to, _mm256_permute4x64_epi64(_mm256_packus_epi32(UF_INTS(halves.low), UF_INTS(halves.high)), 0xD8));
}

UF_INLINE uf_vec uf_vload_f16(const void *from) {
    const __m128i *halves = from;
    return (uf_vec){_mm256_cvtph_ps(_mm_loadu_si128(halves)), _mm256_cvtph_ps(_mm_loadu_si128(halves + 1))};
}

UF_INLINE void uf_vstore_f16(void *to, uf_vec a) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(a.low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128((__m128i *)to + 1, _mm256_cvtps_ph(a.high, _MM_FROUND_TO_NEAREST_INT));
}

UF_INLINE uf_vec uf_vscale_halves(uf_vec a, uf_vec b, uf_vec c) {
    const uf_vec product = UF_PAIRS(_mm256_mullo_epi16, a, b);
    return UF_PAIRS(_mm256_add_epi16, product, c);
}

UF_INLINE uf_vec uf_vload_int8(const void *from) {
    const __m128i bytes = _mm_loadu_si128(from);
    return UF_FLOATS(_mm256_cvtepi8_epi32(bytes), _mm256_cvtepi8_epi32(_mm_srli_si128(bytes, 8)));
}

#define uf_vstore_int8_operand uf_vstore_int8

UF_INLINE void uf_vstore_int8(void *to, uf_vec ints) {
    const __m256i halves = _mm256_packs_epi32(UF_INTS(ints.low), UF_INTS(ints.high));
    const __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    _mm_storeu_si128((__m128i *)to, _mm_shuffle_epi32(bytes, 0xD8));
}

#ifdef UF_INT8_DOTS /* AVX-VNNI */
/* w is the unsigned one. Given the intrinsic, GCC 12 moves the sums between registers at every step. */
UF_INLINE uf_vec uf_vint8_dot(uf_vec x, uf_vec w, uf_vec sum) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.low) : "x"(w.low), "x"(x.low));
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.high) : "x"(w.high), "x"(x.high));
    return sum;
}
#else
/* Two products of bytes are added in 16 bits, which saturate if the two inputs add up to over 128. */
#define UF_PAIRS_SATURATE

UF_INLINE uf_vec uf_vint8_dot(uf_vec x, uf_vec w, uf_vec sum) {
    const uf_vec pairs = UF_PAIRS(_mm256_maddubs_epi16, w, x);
    return uf_vadd_ints(sum, UF_EACH(_mm256_madd_epi16, pairs, _mm256_set1_epi16(1)));
}

/* Moves the second input of each such pair, in four words, to `excess`. Returns a bit for each word that lost
 * one. */
UF_INLINE unsigned uf_shed_excess(float *words, float *excess) {
    const __m128i bytes = _mm_loadu_si128((const __m128i *)words);
    const __m128i over =
        _mm_cmpgt_epi16(_mm_abs_epi16(_mm_maddubs_epi16(_mm_set1_epi8(1), bytes)), _mm_set1_epi16(128));
    const __m128i shed = _mm_and_si128(bytes, _mm_slli_epi16(over, 8));
    _mm_storeu_si128((__m128i *)words, _mm_xor_si128(bytes, shed));
    _mm_storeu_si128((__m128i *)excess, shed);
    return (unsigned)_mm_movemask_ps(_mm_castsi128_ps(_mm_cmpeq_epi32(shed, _mm_setzero_si128()))) ^ 0xF;
}
#endif

UF_INLINE float uf_vsum(uf_vec a) {
    return uf_sum8(_mm256_add_ps(a.low, a.high));
}

UF_INLINE float uf_vgreatest(uf_vec a) {
    return uf_greatest8(_mm256_max_ps(a.low, a.high));
}

UF_INLINE unsigned uf_half_inside(__m256 a, __m256 low, __m256 high) {
    return (unsigned)_mm256_movemask_ps(
        _mm256_and_ps(_mm256_cmp_ps(low, a, _CMP_LE_OQ), _mm256_cmp_ps(a, high, _CMP_LE_OQ)));
}

UF_INLINE unsigned uf_vinside(uf_vec a, uf_vec low, uf_vec high) {
    return uf_half_inside(a.low, low.low, high.low) | uf_half_inside(a.high, low.high, high.high) << 8;
}

UF_INLINE void uf_vgather4(const float *const *rows, size_t at, uf_vec *out) {
    uf_vec r[4];
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        r[i] = (uf_vec){_mm256_loadu2_m128(rows[i + 4] + at, rows[i] + at),
                        _mm256_loadu2_m128(rows[i + 12] + at, rows[i + 8] + at)};
    uf_vec a = UF_HALVES(_mm256_unpacklo_ps, r[0], r[2]), b = UF_HALVES(_mm256_unpacklo_ps, r[1], r[3]);
    uf_vec c = UF_HALVES(_mm256_unpackhi_ps, r[0], r[2]), d = UF_HALVES(_mm256_unpackhi_ps, r[1], r[3]);
    out[0] = UF_HALVES(_mm256_unpacklo_ps, a, b);
    out[1] = UF_HALVES(_mm256_unpackhi_ps, a, b);
    out[2] = UF_HALVES(_mm256_unpacklo_ps, c, d);
    out[3] = UF_HALVES(_mm256_unpackhi_ps, c, d);
}

UF_INLINE uf_ivec uf_iweigh(uf_ivec sum, uf_vec a, const int16_t *factors) {
    const __m256i *f = (const __m256i *)factors;
    __m256i low = _mm256_madd_epi16(_mm256_castps_si256(a.low), _mm256_loadu_si256(f));
    __m256i high = _mm256_madd_epi16(_mm256_castps_si256(a.high), _mm256_loadu_si256(f + 1));
    return _mm256_add_epi32(sum, _mm256_add_epi32(low, high));
}

UF_INLINE uint32_t uf_isum(uf_ivec a) {
    return uf_isum8(a);
}

UF_INLINE uf_ivec uf_idiffer(uf_ivec so_far, uf_vec a, uf_vec b) {
    return _mm256_or_si256(so_far,
                           UF_INTS(_mm256_or_ps(_mm256_xor_ps(a.low, b.low), _mm256_xor_ps(a.high, b.high))));
}

UF_INLINE bool uf_iany(uf_ivec a) {
    return !_mm256_testz_si256(a, a);
}
