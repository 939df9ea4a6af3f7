/* Sixteen floats, whatever the instruction set. The headers beside this one are the only home of intrinsics,
 * and each gives the same results, lane for lane:
 *
 *   uf_vmin(a, b), uf_vmax(a, b)   a < b ? a : b and a > b ? a : b, so b where either is NaN
 *   uf_vpick_less(a, b, x, y)      a < b ? x : y
 *   uf_vsum(a)                     lane i + lane (i + 8), then + 4, + 2, + 1
 *   uf_vinside(a, low, high)       a bit for each lane in [low, high]
 *   uf_vgather4(rows, at, out)     out[c] lane i = rows[i][at + c]
 *   uf_iweigh(sum, a, factors)     adds to each lane its two signed 16-bit halves, times their factors
 *   uf_vswap(a)                    lanes 0 and 1 change places, and 2 and 3, and so on
 *   UF_ACCUMULATORS                how many vectors a tile can keep in registers
 *
 * A lane can also hold the bits of an integer:
 *
 *   uf_vmultiply_halves(a, b)      the products of a lane's signed 16-bit halves, added
 *   uf_vmultiply_ints(a, b)        the low 32 bits of their product
 *   uf_vhigh_bytes(a)              the upper byte of each half
 *   uf_vscale_halves(a, b, c)      a b + c in each 16-bit half
 *   uf_iany(uf_idiffer(zero, a, b))  whether any bit of a differs from b's; uf_idiffer adds to what it is
 * given uf_isum(uf_ifold(a))           the sum of the lanes uf_vload_int8(from)            sixteen signed
 * bytes; uf_vstore_int8 is its inverse uf_vload_bf16(from)            sixteen upper halves; uf_vstore_bf16 is
 * its inverse uf_vload_f16(from)             sixteen f16, as floats; uf_vstore_f16 rounds floats to those
 *   uf_vstore_int8_operand(to, a)  the lanes, laid out as a product's steps read them */
#ifndef UF_KERNELS_VEC_VEC_H
#define UF_KERNELS_VEC_VEC_H

#include "kernels/kernels.h"
#include "kernels/scalar.h"

#ifdef __CUDACC__
#define UF_VECTOR __device__ /* marks what works on vectors, and its tables */
#else
#define UF_VECTOR
#endif

#if defined(__CUDACC__)
#define UF_INLINE static __device__ __forceinline__
#define UF_UNROLL _Pragma("unroll")
#elif defined(UF_ISA_plain) || defined(UF_ISA_cuda) || defined(UF_INTRINSICS) ||                             \
    (defined(__SANITIZE_ADDRESS__) && !defined(UF_ALWAYS_UNROLL))
#define UF_INLINE static inline /* with no vector registers to fill, unrolling would only slow the build */
#define UF_UNROLL
#elif defined(__clang__)
/* Given a count, clang unrolls a loop by it before inlining shows its length, and then spills the sums. */
#define UF_INLINE static inline __attribute__((always_inline))
#define UF_UNROLL _Pragma("clang loop unroll(full)")
#else
#define UF_INLINE static inline __attribute__((always_inline))
#define UF_UNROLL _Pragma("GCC unroll 16")
#endif

#if defined(UF_ISA_avx512)
#include "kernels/vec/avx512.h"
#elif defined(UF_ISA_avx2)
#include "kernels/vec/avx2.h"
#elif defined(UF_ISA_neon)
#include "kernels/vec/neon.h"
#elif defined(UF_ISA_cuda)
#include "kernels/vec/cuda.cuh"
#else
#include "kernels/vec/plain.h"
#endif

/* Swapping lanes on the way in and out changes no result: the tree of a reduction is the same either way. */
#ifdef UF_SWAPS_LANES
#define uf_vload(from) uf_vswap((uf_vload)(from))
#define uf_vload_bf16(from) uf_vswap((uf_vload_bf16)(from))
#define uf_vload_int8(from) uf_vswap((uf_vload_int8)(from))
#define uf_vload_f16(from) uf_vswap((uf_vload_f16)(from))
#define uf_vstore_f16(to, a) (uf_vstore_f16)(to, uf_vswap(a))
#define uf_vstore(to, a) (uf_vstore)(to, uf_vswap(a))
#define uf_vstore_masked(to, count, a) (uf_vstore_masked)(to, count, uf_vswap(a))
#define uf_vstore_bf16(to, a) (uf_vstore_bf16)(to, uf_vswap(a))
#define uf_vstore_int8(to, a) (uf_vstore_int8)(to, uf_vswap(a))
#define uf_vinside(a, low, high) (uf_vinside)(uf_vswap(a), uf_vswap(low), uf_vswap(high))
#endif

#define UF_JOIN_(a, b) a##_##b
#define UF_JOIN(a, b) UF_JOIN_(a, b)
#define UF_PER_ISA(name) UF_JOIN(name, UF_ISA)

#ifndef UF_ISA_cuda /* where a lane is a thread, and knows its number */
/* The first `count` lanes of a, and `fill` in the rest. */
UF_INLINE uf_vec uf_vfirst(uf_vec a, size_t count, float fill) {
    static const float lanes[UF_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return count >= UF_LANES ? a
                             : uf_vpick_less(uf_vload(lanes), uf_vset((float)(int)count), a, uf_vset(fill));
}

UF_INLINE void uf_vstore_first(float *to, size_t count, uf_vec a) {
    if (count >= UF_LANES) {
        uf_vstore(to, a);
        return;
    }
#ifdef UF_MASKED_STORES
    uf_vstore_masked(to, count, a);
#else
    float lanes[UF_LANES];
    uf_vstore(lanes, a);
    memcpy(to, lanes, count * sizeof *to);
#endif
}

/* Stores the first `count` lanes, which hold a narrow type's bits as its loads leave them. */
UF_INLINE void uf_vstore_narrow(void *to, uf_type type, size_t count, uf_vec a) {
    uint16_t lanes[UF_LANES];
    void *whole = count >= UF_LANES ? to : lanes;
    if (type == UF_BF16)
        uf_vstore_bf16(whole, a);
    else if (type == UF_F16)
        uf_vstore_f16(whole, a);
    else
        uf_vstore_int8(whole, a);
    if (count < UF_LANES)
        memcpy(to, lanes, count * uf_type_size(type));
}

UF_INLINE unsigned uf_first_lane(unsigned lanes) {
    return (unsigned)__builtin_ctz(lanes);
}

UF_INLINE uf_vec uf_vround_to_f16(uf_vec a) {
    uint16_t halves[UF_LANES];
    uf_vstore_f16(halves, a);
    return uf_vload_f16(halves);
}
#else
UF_INLINE uf_vec uf_vload_f16(const void *from) {
    return uf_f16_value(((const uint16_t *)from)[uf_lane()]);
}

UF_INLINE uf_vec uf_vround_to_f16(uf_vec a) {
    return isnan(a) ? a : uf_f16_value(uf_f16_bits(a));
}
#endif

/* A sum or a polynomial is one long chain of steps. Taking `ways` vectors through it together keeps the
 * processor busy; `ways` is a constant wherever such a function is inlined. The loop has a fixed length
 * because clang decides that before it inlines. */
#define UF_EACH_WAY UF_UNROLL for (int w = 0; w < UF_MOST_WAYS; w++) if (w < ways)

enum { UF_MOST_WAYS = 6 };

#ifdef UF_ISA_cuda
enum { UF_ROWS_AT_ONCE = 1 };
#else
enum { UF_ROWS_AT_ONCE = UF_ACCUMULATORS > 6 ? 6 : 3 };
#endif

#ifndef UF_SUMS_TOGETHER
/* uf_isum of each vector, into words that lie `stride` apart. */
UF_INLINE void uf_isums(const uf_ivec *vectors, int ways, uint32_t *sums, size_t stride) {
    UF_EACH_WAY sums[w * stride] = uf_isum(vectors[w]);
}
#endif

/* As uf_vfirst with zeros, for a `count` of up to 16 that a loop does not change. */
UF_INLINE uf_vec uf_vmask_first(uf_vec a, size_t count) {
#if defined(UF_MASKED_STORES) && !defined(UF_SWAPS_LANES)
    return uf_vmasked(a, count);
#else
    return uf_vfirst(a, count, 0);
#endif
}

UF_INLINE uf_vec uf_vload_first(const float *from, size_t count) {
    return uf_vfirst(uf_vload(from), count, 0);
}

/* Sixteen values of a stored row, as floats. */
UF_INLINE uf_vec uf_vload_stored(const void *row, uf_type type, size_t column) {
    const void *from = uf_column_at(row, type, column);
    return type == UF_F32    ? uf_vload((const float *)from)
           : type == UF_BF16 ? uf_vload_bf16(from)
           : type == UF_F16  ? uf_vload_f16(from)
                             : uf_vfrom_ints(uf_vload_int8(from));
}

/* Calls `function` with the type in which a row is stored as a constant first argument, so that each gets a
 * loop of its own. */
#define UF_FOR_TYPE(type, function, ...)                                                                     \
    (uf_storage_of(type) == UF_F32 ? function(UF_F32, __VA_ARGS__)                                           \
     : (type) == UF_BF16           ? function(UF_BF16, __VA_ARGS__)                                          \
     : (type) == UF_F16            ? function(UF_F16, __VA_ARGS__)                                           \
                                   : function(UF_INT8, __VA_ARGS__))

#endif
