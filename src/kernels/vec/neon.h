#include <arm_neon.h>

enum { UF_ACCUMULATORS = 6 };

typedef float32x4x4_t uf_vec;
typedef int32x4_t uf_ivec;

#define UF_QUARTERS(value)                                                                                   \
    uf_vec out;                                                                                              \
    UF_UNROLL                                                                                                \
    for (int i = 0; i < 4; i++)                                                                              \
        out.val[i] = (value);                                                                                \
    return out

// clang-format off
UF_INLINE uf_vec uf_vset(float a) { UF_QUARTERS(vdupq_n_f32(a)); }
UF_INLINE uf_vec uf_vload(const float *p) { UF_QUARTERS(vld1q_f32(p + 4 * i)); }
UF_INLINE uf_vec uf_vadd(uf_vec a, uf_vec b) { UF_QUARTERS(vaddq_f32(a.val[i], b.val[i])); }
UF_INLINE uf_vec uf_vsub(uf_vec a, uf_vec b) { UF_QUARTERS(vsubq_f32(a.val[i], b.val[i])); }
UF_INLINE uf_vec uf_vmul(uf_vec a, uf_vec b) { UF_QUARTERS(vmulq_f32(a.val[i], b.val[i])); }
UF_INLINE uf_vec uf_vdiv(uf_vec a, uf_vec b) { UF_QUARTERS(vdivq_f32(a.val[i], b.val[i])); }
UF_INLINE uf_vec uf_vsqrt(uf_vec a) { UF_QUARTERS(vsqrtq_f32(a.val[i])); }
UF_INLINE uf_vec uf_vswap(uf_vec a) { UF_QUARTERS(vrev64q_f32(a.val[i])); }
UF_INLINE uf_vec uf_vabs(uf_vec a) { UF_QUARTERS(vabsq_f32(a.val[i])); }
UF_INLINE uf_vec uf_vfma(uf_vec a, uf_vec b, uf_vec c) { UF_QUARTERS(vfmaq_f32(c.val[i], a.val[i], b.val[i])); }
UF_INLINE uf_ivec uf_izero(void) { return vdupq_n_s32(0); }
UF_INLINE uint32_t uf_isum(uf_ivec a) { return vaddvq_u32(vreinterpretq_u32_s32(a)); }
UF_INLINE uf_ivec uf_iadd(uf_ivec a, uf_ivec b) { return vaddq_s32(a, b); }
// clang-format on

UF_INLINE void uf_vstore(float *p, uf_vec a) {
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        vst1q_f32(p + 4 * i, a.val[i]);
}

UF_INLINE uf_vec uf_vpick_less(uf_vec a, uf_vec b, uf_vec x, uf_vec y) {
    UF_QUARTERS(vbslq_f32(vcltq_f32(a.val[i], b.val[i]), x.val[i], y.val[i]));
}

/* NEON's own minimum and maximum treat NaN differently. */
UF_INLINE uf_vec uf_vmin(uf_vec a, uf_vec b) {
    return uf_vpick_less(a, b, a, b);
}

UF_INLINE uf_vec uf_vmax(uf_vec a, uf_vec b) {
    return uf_vpick_less(b, a, a, b);
}

#define UF_INTS(a) vreinterpretq_u32_f32((a).val[i])
#define UF_HALVES(a) vreinterpretq_s16_f32((a).val[i])
#define UF_FROM_INTS(value) UF_QUARTERS(vreinterpretq_f32_u32(value))

// clang-format off
UF_INLINE uf_vec uf_vshift_left(uf_vec a, int n) { UF_FROM_INTS(vshlq_u32(UF_INTS(a), vdupq_n_s32(n))); }
UF_INLINE uf_vec uf_vshift_right(uf_vec a, int n) { UF_FROM_INTS(vshlq_u32(UF_INTS(a), vdupq_n_s32(-n))); }
UF_INLINE uf_vec uf_vand(uf_vec a, uint32_t b) { UF_FROM_INTS(vandq_u32(UF_INTS(a), vdupq_n_u32(b))); }
UF_INLINE uf_vec uf_vhigh_bytes(uf_vec a) { return uf_vand(uf_vshift_right(a, 8), 0x00FF00FF); }
UF_INLINE uf_vec uf_vadd_ints(uf_vec a, uf_vec b) { UF_FROM_INTS(vaddq_u32(UF_INTS(a), UF_INTS(b))); }
UF_INLINE uf_vec uf_vmultiply_ints(uf_vec a, uf_vec b) { UF_FROM_INTS(vmulq_u32(UF_INTS(a), UF_INTS(b))); }
UF_INLINE uf_vec uf_vto_ints(uf_vec a) { UF_QUARTERS(vreinterpretq_f32_s32(vcvtq_s32_f32(a.val[i]))); }
UF_INLINE uf_vec uf_vfrom_ints(uf_vec a) { UF_QUARTERS(vcvtq_f32_s32(vreinterpretq_s32_f32(a.val[i]))); }
// clang-format on

UF_INLINE uf_vec uf_vmultiply_halves(uf_vec a, uf_vec b) {
    UF_QUARTERS(
        vreinterpretq_f32_s32(vpaddq_s32(vmull_s16(vget_low_s16(UF_HALVES(a)), vget_low_s16(UF_HALVES(b))),
                                         vmull_high_s16(UF_HALVES(a), UF_HALVES(b)))));
}

UF_INLINE uf_ivec uf_ifold(uf_vec a) {
    uint32x4_t sum = vdupq_n_u32(0);
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        sum = vaddq_u32(sum, UF_INTS(a));
    return vreinterpretq_s32_u32(sum);
}

UF_INLINE uf_vec uf_vload_bf16(const void *from) {
    UF_FROM_INTS(vshll_n_u16(vld1_u16((const uint16_t *)from + 4 * i), 16));
}

UF_INLINE void uf_vstore_bf16(void *to, uf_vec a) {
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        vst1_u16((uint16_t *)to + 4 * i, vshrn_n_u32(UF_INTS(a), 16));
}

UF_INLINE uf_vec uf_vload_f16(const void *from) {
    UF_QUARTERS(vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)from + 4 * i))));
}

UF_INLINE void uf_vstore_f16(void *to, uf_vec a) {
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        vst1_u16((uint16_t *)to + 4 * i, vreinterpret_u16_f16(vcvt_f16_f32(a.val[i])));
}

UF_INLINE uf_vec uf_vscale_halves(uf_vec a, uf_vec b, uf_vec c) {
    UF_QUARTERS(vreinterpretq_f32_s16(vmlaq_s16(UF_HALVES(c), UF_HALVES(a), UF_HALVES(b))));
}

UF_INLINE uf_vec uf_vload_int8(const void *from) {
    const int8x16_t bytes = vld1q_s8(from);
    const int16x8_t halves[2] = {vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
    UF_QUARTERS(vreinterpretq_f32_s32(i % 2 ? vmovl_high_s16(halves[i / 2])
                                            : vmovl_s16(vget_low_s16(halves[i / 2]))));
}

UF_INLINE void uf_vstore_int8(void *to, uf_vec ints) {
    const int16x8_t low = vuzp1q_s16(vreinterpretq_s16_f32(ints.val[0]), vreinterpretq_s16_f32(ints.val[1])),
                    high = vuzp1q_s16(vreinterpretq_s16_f32(ints.val[2]), vreinterpretq_s16_f32(ints.val[3]));
    vst1q_s8(to, vuzp1q_s8(vreinterpretq_s8_s16(low), vreinterpretq_s8_s16(high)));
}

#ifdef UF_INT8_DOTS /* FEAT_DotProd */
/* Both of its operands are signed, so the weights lose their offset as they are loaded. */
#define UF_SIGNED_DOTS

UF_INLINE uf_vec uf_vsigned_bytes(uf_vec a) {
    UF_FROM_INTS(veorq_u32(UF_INTS(a), vdupq_n_u32(0x80808080)));
}

UF_INLINE uf_vec uf_vint8_dot(uf_vec x, uf_vec w, uf_vec sum) {
    UF_QUARTERS(vreinterpretq_f32_s32(vdotq_s32(
        vreinterpretq_s32_f32(sum.val[i]), vreinterpretq_s8_f32(w.val[i]), vreinterpretq_s8_f32(x.val[i]))));
}

#define uf_vstore_int8_operand uf_vstore_int8
#else
UF_INLINE void uf_vstore_int8_operand(float *to, uf_vec ints) {
    const uint8x8_t order = {0, 1, 8, 9, 4, 5, 12, 13};
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        vst1_u8((uint8_t *)(to + 2 * i), vqtbl1_u8(vreinterpretq_u8_f32(ints.val[i]), order));
}
#endif

UF_INLINE float uf_vsum(uf_vec a) {
    float32x4_t four = vaddq_f32(vaddq_f32(a.val[0], a.val[2]), vaddq_f32(a.val[1], a.val[3]));
    return vaddv_f32(vadd_f32(vget_low_f32(four), vget_high_f32(four)));
}

UF_INLINE float uf_vgreatest(uf_vec a) {
    return vmaxvq_f32(vmaxq_f32(vmaxq_f32(a.val[0], a.val[2]), vmaxq_f32(a.val[1], a.val[3])));
}

UF_INLINE unsigned uf_vinside(uf_vec a, uf_vec low, uf_vec high) {
    const uint32x4_t bits = {1, 2, 4, 8};
    unsigned mask = 0;
    UF_UNROLL
    for (int i = 0; i < 4; i++) {
        uint32x4_t inside = vandq_u32(vcleq_f32(low.val[i], a.val[i]), vcleq_f32(a.val[i], high.val[i]));
        mask |= vaddvq_u32(vandq_u32(inside, bits)) << 4 * i;
    }
    return mask;
}

UF_INLINE void uf_vgather4(const float *const *rows, size_t at, uf_vec *out) {
    UF_UNROLL
    for (int i = 0; i < 4; i++, rows += 4) {
        float32x4x2_t even = vzipq_f32(vld1q_f32(rows[0] + at), vld1q_f32(rows[2] + at));
        float32x4x2_t odd = vzipq_f32(vld1q_f32(rows[1] + at), vld1q_f32(rows[3] + at));
        out[0].val[i] = vzip1q_f32(even.val[0], odd.val[0]);
        out[1].val[i] = vzip2q_f32(even.val[0], odd.val[0]);
        out[2].val[i] = vzip1q_f32(even.val[1], odd.val[1]);
        out[3].val[i] = vzip2q_f32(even.val[1], odd.val[1]);
    }
}

UF_INLINE uf_ivec uf_iweigh(uf_ivec sum, uf_vec a, const int16_t *factors) {
    UF_UNROLL
    for (int i = 0; i < 4; i++) {
        int16x8_t halves = vreinterpretq_s16_f32(a.val[i]), f = vld1q_s16(factors + 8 * i);
        sum = vmlal_high_s16(vmlal_s16(sum, vget_low_s16(halves), vget_low_s16(f)), halves, f);
    }
    return sum;
}

UF_INLINE uf_ivec uf_idiffer(uf_ivec so_far, uf_vec a, uf_vec b) {
    UF_UNROLL
    for (int i = 0; i < 4; i++)
        so_far = vorrq_s32(so_far, vreinterpretq_s32_u32(veorq_u32(UF_INTS(a), UF_INTS(b))));
    return so_far;
}

UF_INLINE bool uf_iany(uf_ivec a) {
    return vmaxvq_u32(vreinterpretq_u32_s32(a)) != 0;
}
