/* A vector is half a warp: each of 16 threads holds one lane, and all of them run the scalar code between. */
enum { UF_ACCUMULATORS = 16 };

typedef float uf_vec;
typedef uint32_t uf_ivec; /* a lane's share of the sum */

UF_INLINE unsigned uf_lane(void) {
    return threadIdx.x % UF_LANES;
}

UF_INLINE unsigned uf_lane_mask(void) {
    return 0xFFFFU << (threadIdx.x & UF_LANES);
}

// clang-format off
UF_INLINE uf_vec uf_vset(float a) { return a; }
UF_INLINE uf_vec uf_vload(const float *p) { return p[uf_lane()]; }
UF_INLINE void uf_vstore(float *p, uf_vec a) { p[uf_lane()] = a; }
UF_INLINE uf_vec uf_vadd(uf_vec a, uf_vec b) { return a + b; }
UF_INLINE uf_vec uf_vsub(uf_vec a, uf_vec b) { return a - b; }
UF_INLINE uf_vec uf_vmul(uf_vec a, uf_vec b) { return a * b; }
UF_INLINE uf_vec uf_vdiv(uf_vec a, uf_vec b) { return a / b; }
UF_INLINE uf_vec uf_vsqrt(uf_vec a) { return sqrtf(a); }
UF_INLINE uf_vec uf_vabs(uf_vec a) { return fabsf(a); }
UF_INLINE uf_vec uf_vfma(uf_vec a, uf_vec b, uf_vec c) { return fmaf(a, b, c); }
UF_INLINE uf_vec uf_vpick_less(uf_vec a, uf_vec b, uf_vec x, uf_vec y) { return a < b ? x : y; }
UF_INLINE uf_vec uf_vmin(uf_vec a, uf_vec b) { return UF_MIN(a, b); }
UF_INLINE uf_vec uf_vmax(uf_vec a, uf_vec b) { return UF_MAX(a, b); }
UF_INLINE uf_vec uf_vfirst(uf_vec a, size_t count, float fill) { return uf_lane() < count ? a : fill; }
UF_INLINE uf_vec uf_vshift_left(uf_vec a, int n) { return uf_float_of(uf_bits_of(a) << n); }
UF_INLINE uf_vec uf_vshift_right(uf_vec a, int n) { return uf_float_of(uf_bits_of(a) >> n); }
UF_INLINE uf_vec uf_vand(uf_vec a, uint32_t b) { return uf_float_of(uf_bits_of(a) & b); }
UF_INLINE uf_vec uf_vhigh_bytes(uf_vec a) { return uf_vand(uf_vshift_right(a, 8), 0x00FF00FF); }
UF_INLINE uf_vec uf_vadd_ints(uf_vec a, uf_vec b) { return uf_float_of(uf_bits_of(a) + uf_bits_of(b)); }
UF_INLINE uf_vec uf_vto_ints(uf_vec a) { return uf_float_of((uint32_t)(int32_t)a); }
UF_INLINE uf_vec uf_vfrom_ints(uf_vec a) { return (float)(int32_t)uf_bits_of(a); }
UF_INLINE uf_vec uf_vload_bf16(const void *p) { return uf_float_of((uint32_t)((const uint16_t *)p)[uf_lane()] << 16); }
UF_INLINE uf_vec uf_vload_int8(const void *p) { return uf_float_of((uint32_t)(int32_t)((const int8_t *)p)[uf_lane()]); }
UF_INLINE uf_ivec uf_izero(void) { return 0; }
UF_INLINE uf_ivec uf_iadd(uf_ivec a, uf_ivec b) { return a + b; }
UF_INLINE uf_ivec uf_ifold(uf_vec a) { return uf_bits_of(a); }
// clang-format on

UF_INLINE void uf_vstore_first(float *to, size_t count, uf_vec a) {
    if (uf_lane() < count)
        uf_vstore(to, a);
}

UF_INLINE void uf_vstore_narrow(void *to, uf_type type, size_t count, uf_vec a) {
    if (uf_lane() < count && type == UF_BF16)
        ((uint16_t *)to)[uf_lane()] = (uint16_t)(uf_bits_of(a) >> 16);
    else if (uf_lane() < count && type == UF_F16)
        ((uint16_t *)to)[uf_lane()] = (uint16_t)uf_f16_bits(a);
    else if (uf_lane() < count)
        ((uint8_t *)to)[uf_lane()] = (uint8_t)uf_bits_of(a);
}

/* Addition commutes, so every lane ends with the tree's sum. */
UF_INLINE float uf_vsum(uf_vec a) {
    for (int half = UF_LANES / 2; half; half /= 2)
        a += __shfl_xor_sync(uf_lane_mask(), a, half);
    return a;
}

UF_INLINE uint32_t uf_isum(uf_ivec a) {
    for (int half = UF_LANES / 2; half; half /= 2)
        a += __shfl_xor_sync(uf_lane_mask(), a, half);
    return a;
}

/* uf_vmax does not commute over NaN and signed zeros, so lane 0 speaks for all. */
UF_INLINE float uf_vgreatest(uf_vec a) {
    for (int half = UF_LANES / 2; half; half /= 2)
        a = uf_vmax(a, __shfl_xor_sync(uf_lane_mask(), a, half));
    return __shfl_sync(uf_lane_mask(), a, 0, UF_LANES);
}

UF_INLINE unsigned uf_vinside(uf_vec a, uf_vec low, uf_vec high) {
    return __ballot_sync(uf_lane_mask(), low <= a && a <= high) >> (threadIdx.x & UF_LANES) & 0xFFFF;
}

UF_INLINE uint32_t uf_multiply_halves(uint32_t a, int low, int high) {
    return (uint32_t)((int16_t)a * low) + (uint32_t)((int16_t)(a >> 16) * high);
}

UF_INLINE uf_ivec uf_iweigh(uf_ivec sum, uf_vec a, const int16_t *factors) {
    return sum + uf_multiply_halves(uf_bits_of(a), factors[2 * uf_lane()], factors[2 * uf_lane() + 1]);
}

UF_INLINE uf_vec uf_vmultiply_halves(uf_vec a, uf_vec b) {
    return uf_float_of(
        uf_multiply_halves(uf_bits_of(a), (int16_t)uf_bits_of(b), (int16_t)(uf_bits_of(b) >> 16)));
}

UF_INLINE unsigned uf_first_lane(unsigned lanes) {
    return (unsigned)__ffs((int)lanes) - 1;
}
