enum { UF_ACCUMULATORS = 6 };

typedef struct {
    float lane[UF_LANES];
} uf_vec;
typedef uint32_t uf_ivec;

#define UF_LANEWISE(value)                                                                                   \
    uf_vec out;                                                                                              \
    for (int i = 0; i < UF_LANES; i++)                                                                       \
        out.lane[i] = (value);                                                                               \
    return out

#define UF_BITS(a) uf_bits_of((a).lane[i])

// clang-format off
static inline uf_vec uf_vset(float a) { UF_LANEWISE(a); }
static inline uf_vec uf_vload(const float *p) { UF_LANEWISE(p[i]); }
static inline void uf_vstore(float *p, uf_vec a) { memcpy(p, a.lane, sizeof a.lane); }
static inline uf_vec uf_vadd(uf_vec a, uf_vec b) { UF_LANEWISE(a.lane[i] + b.lane[i]); }
static inline uf_vec uf_vsub(uf_vec a, uf_vec b) { UF_LANEWISE(a.lane[i] - b.lane[i]); }
static inline uf_vec uf_vmul(uf_vec a, uf_vec b) { UF_LANEWISE(a.lane[i] * b.lane[i]); }
static inline uf_vec uf_vdiv(uf_vec a, uf_vec b) { UF_LANEWISE(a.lane[i] / b.lane[i]); }
static inline uf_vec uf_vmin(uf_vec a, uf_vec b) { UF_LANEWISE(UF_MIN(a.lane[i], b.lane[i])); }
static inline uf_vec uf_vmax(uf_vec a, uf_vec b) { UF_LANEWISE(UF_MAX(a.lane[i], b.lane[i])); }
static inline uf_vec uf_vsqrt(uf_vec a) { UF_LANEWISE(sqrtf(a.lane[i])); }
static inline uf_vec uf_vswap(uf_vec a) { UF_LANEWISE(a.lane[i ^ 1]); }
static inline uf_vec uf_vabs(uf_vec a) { UF_LANEWISE(fabsf(a.lane[i])); }
static inline uf_vec uf_vfma(uf_vec a, uf_vec b, uf_vec c) { UF_LANEWISE(fmaf(a.lane[i], b.lane[i], c.lane[i])); }
static inline uf_vec uf_vshift_left(uf_vec a, int n) { UF_LANEWISE(uf_float_of(UF_BITS(a) << n)); }
static inline uf_vec uf_vshift_right(uf_vec a, int n) { UF_LANEWISE(uf_float_of(UF_BITS(a) >> n)); }
static inline uf_vec uf_vhigh_bytes(uf_vec a) { UF_LANEWISE(uf_float_of(UF_BITS(a) >> 8 & 0x00FF00FF)); }
static inline uf_vec uf_vand(uf_vec a, uint32_t b) { UF_LANEWISE(uf_float_of(UF_BITS(a) & b)); }
static inline uf_vec uf_vadd_ints(uf_vec a, uf_vec b) { UF_LANEWISE(uf_float_of(UF_BITS(a) + UF_BITS(b))); }
static inline uf_vec uf_vmultiply_ints(uf_vec a, uf_vec b) { UF_LANEWISE(uf_float_of(UF_BITS(a) * UF_BITS(b))); }
static inline uf_vec uf_vto_ints(uf_vec a) { UF_LANEWISE(uf_float_of((uint32_t)(int32_t)a.lane[i])); }
static inline uf_vec uf_vfrom_ints(uf_vec a) { UF_LANEWISE((float)(int32_t)UF_BITS(a)); }
static inline uf_vec uf_vload_bf16(const void *p) { UF_LANEWISE(uf_read_value(p, UF_BF16, (size_t)i)); }
static inline uf_vec uf_vload_f16(const void *p) { UF_LANEWISE(uf_read_value(p, UF_F16, (size_t)i)); }
static inline uf_vec uf_vload_int8(const void *p) { UF_LANEWISE(uf_float_of((uint32_t)(int32_t)((const int8_t *)p)[i])); }
static inline uf_ivec uf_izero(void) { return 0; }
static inline uint32_t uf_isum(uf_ivec a) { return a; }
static inline uf_ivec uf_iadd(uf_ivec a, uf_ivec b) { return a + b; }
// clang-format on

static inline uf_vec uf_vpick_less(uf_vec a, uf_vec b, uf_vec x, uf_vec y) {
    UF_LANEWISE(a.lane[i] < b.lane[i] ? x.lane[i] : y.lane[i]);
}

static inline float uf_vsum(uf_vec a) {
    for (int half = UF_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            a.lane[i] += a.lane[i + half];
    return a.lane[0];
}

static inline float uf_vgreatest(uf_vec a) {
    for (int half = UF_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            a.lane[i] = UF_MAX(a.lane[i], a.lane[i + half]);
    return a.lane[0];
}

static inline unsigned uf_vinside(uf_vec a, uf_vec low, uf_vec high) {
    unsigned mask = 0;
    for (int i = 0; i < UF_LANES; i++)
        mask |= (unsigned)(low.lane[i] <= a.lane[i] && a.lane[i] <= high.lane[i]) << i;
    return mask;
}

static inline void uf_vgather4(const float *const *rows, size_t at, uf_vec *out) {
    for (int c = 0; c < 4; c++)
        for (int i = 0; i < UF_LANES; i++)
            out[c].lane[i] = rows[i][at + c];
}

static inline uf_ivec uf_iweigh(uf_ivec sum, uf_vec a, const int16_t *factors) {
    int16_t halves[2 * UF_LANES];
    memcpy(halves, a.lane, sizeof halves);
    for (int i = 0; i < 2 * UF_LANES; i++)
        sum += (uint32_t)(halves[i] * factors[i]);
    return sum;
}

static inline uf_vec uf_vmultiply_halves(uf_vec a, uf_vec b) {
    UF_LANEWISE(uf_float_of((uint32_t)((int16_t)UF_BITS(a) * (int16_t)UF_BITS(b)) +
                            (uint32_t)((int16_t)(UF_BITS(a) >> 16) * (int16_t)(UF_BITS(b) >> 16))));
}

static inline uf_ivec uf_ifold(uf_vec a) {
    uint32_t sum = 0;
    for (int i = 0; i < UF_LANES; i++)
        sum += UF_BITS(a);
    return sum;
}

static inline void uf_vstore_bf16(void *to, uf_vec a) {
    for (size_t i = 0; i < UF_LANES; i++)
        uf_write_bits(to, UF_BF16, i, UF_BITS(a) >> 16);
}

static inline void uf_vstore_f16(void *to, uf_vec a) {
    for (size_t i = 0; i < UF_LANES; i++)
        uf_write_bits(to, UF_F16, i, uf_stored_bits(UF_F16, a.lane[i]));
}

static inline uf_vec uf_vscale_halves(uf_vec a, uf_vec b, uf_vec c) {
    UF_LANEWISE(uf_float_of(((UF_BITS(a) * UF_BITS(b) + UF_BITS(c)) & 0xFFFF) |
                            ((UF_BITS(a) >> 16) * (UF_BITS(b) >> 16) + (UF_BITS(c) >> 16)) << 16));
}

static inline void uf_vstore_int8(void *to, uf_vec ints) {
    for (size_t i = 0; i < UF_LANES; i++)
        uf_write_bits(to, UF_INT8, i, UF_BITS(ints));
}

static inline void uf_vstore_int8_operand(float *to, uf_vec ints) {
    int16_t values[UF_LANES];
    for (int i = 0; i < UF_LANES; i++)
        values[(i & 12) | (i & 1) << 1 | (i & 2) >> 1] = (int16_t)UF_BITS(ints);
    memcpy(to, values, sizeof values);
}

static inline uf_ivec uf_idiffer(uf_ivec so_far, uf_vec a, uf_vec b) {
    for (int i = 0; i < UF_LANES; i++)
        so_far |= UF_BITS(a) ^ UF_BITS(b);
    return so_far;
}

static inline bool uf_iany(uf_ivec a) {
    return a != 0;
}
