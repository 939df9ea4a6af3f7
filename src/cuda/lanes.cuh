/* The CPU's row kernels and checks, compiled for half-warps as uf_NAME_cuda; and how work is dealt to those.
 */
#ifndef UF_CUDA_LANES_CUH
#define UF_CUDA_LANES_CUH

#include <cuda_runtime.h>

#include "cuda/launch.h"

#define UF_ISA cuda
#define UF_ISA_cuda
#include "kernels/vec/checks.c"     // NOLINT(bugprone-suspicious-include)
#include "kernels/vec/rows.c"       // NOLINT(bugprone-suspicious-include)
#include "kernels/vec/signatures.c" // NOLINT(bugprone-suspicious-include)

enum { WARP = 32, THREADS = 256, VECTORS = THREADS / UF_LANES, PIECE_BLOCKS = 2 };

/* A kernel's one argument, which its threads read in place. */
#define ARGUMENT const __grid_constant__

#ifdef __CUDACC__
extern __shared__ __align__(16) float shared_memory[];

/* To the nearest bf16, ties to even. */
UF_INLINE uint32_t round_pair(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
#endif

/* A failure stays with the thread until `wait` asks. */
template <typename argument>
static void launch(void (*kernel)(argument), size_t blocks, const argument *value, size_t threads = THREADS,
                   size_t shared_bytes = 0) {
    enum { SHARED_WITHOUT_ASKING = 48 << 10, MOST_SHARED = 99 << 10 }; /* on every GPU since 8.0 */
    void *arguments[] = {(void *)value};
    if (shared_bytes > SHARED_WITHOUT_ASKING)
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, MOST_SHARED);
    if (blocks)
        cudaLaunchKernel(kernel, dim3{(unsigned)blocks}, dim3{(unsigned)threads}, arguments, shared_bytes,
                         cudaStreamPerThread);
}

template <typename argument>
static void launch_vectors(void (*kernel)(argument), size_t vectors, const argument *value) {
    launch(kernel, UF_CEIL_DIV(vectors, VECTORS), value);
}

UF_INLINE size_t vector_number(void) {
    return (size_t)blockIdx.x * VECTORS + threadIdx.x / UF_LANES;
}

/* Some columns of one row. */
typedef struct {
    size_t row, first, width;
} piece;

UF_SHARED size_t piece_width(const uf_launch *l, bool whole_rows) {
    return whole_rows ? l->width : PIECE_BLOCKS * l->block;
}

static size_t piece_count(const uf_launch *l, bool whole_rows) {
    return l->count * UF_CEIL_DIV(l->width, piece_width(l, whole_rows));
}

UF_INLINE bool find_piece(const uf_launch *l, bool whole_rows, piece *p) {
    const unsigned width = piece_width(l, whole_rows), pieces = UF_CEIL_DIV((unsigned)l->width, width);
    const unsigned number =
        vector_number() ^ l->second; /* a second computation takes the warp's other half */
    p->row = number / pieces;
    p->first = number % pieces * width;
    p->width = UF_MIN((size_t)width, l->width - p->first);
    return p->row < l->count;
}

template <typename T> UF_INLINE T *extrapolate(T *first, T *second, size_t row) {
    return (T *)((uintptr_t)first + row * ((uintptr_t)second - (uintptr_t)first));
}

UF_INLINE uf_device_row row_at(const uf_launch *l, size_t row) {
    if (l->rows)
        return l->rows[row];
    const uf_device_row &a = l->first_rows[0], &b = l->first_rows[1];
    return {{extrapolate(a.in[0], b.in[0], row), extrapolate(a.in[1], b.in[1], row)},
            extrapolate(a.out, b.out, row),
            extrapolate(a.stored, b.stored, row),
            extrapolate(a.signatures, b.signatures, row)};
}

UF_INLINE const void *segment_at(const uf_launch *l, size_t row, size_t segment) {
    return l->windows ? l->windows[row * l->segments + segment] : row_at(l, row).in[0];
}

UF_INLINE float *result_row(const uf_launch *l, size_t row) {
    return l->second ? l->again + row * l->stride : row_at(l, row).out;
}

UF_INLINE void raise_flag(const uf_launch *l, size_t row, uint32_t flag) {
    atomicOr(&l->flags[row], flag);
}

/* One value of a stored row, in one access. */
UF_INLINE float value_at(const void *row, uf_type type, size_t column) {
    return type == UF_F32 ? ((const float *)row)[column]
                          : uf_stored_value(UF_BF16, ((const uint16_t *)row)[column]);
}

/* Neighbouring words, which a thread reads or writes in one access. */
template <int COUNT> struct alignas(COUNT * sizeof(float)) run { float at[COUNT]; };

template <int COUNT> UF_INLINE run<COUNT> run_at(const void *memory) {
    return *(const run<COUNT> *)memory;
}

template <int COUNT> UF_INLINE run<COUNT> run_of(const float *registers) {
    run<COUNT> words;
    UF_UNROLL
    for (int i = 0; i < COUNT; i++)
        words.at[i] = registers[i];
    return words;
}

UF_INLINE run<2> round_quad(run<4> v) {
    return {{uf_float_of(round_pair(v.at[0], v.at[1])), uf_float_of(round_pair(v.at[2], v.at[3]))}};
}

UF_INLINE run<4> widen_quad(run<2> pairs) {
    return {{uf_vshift_left(pairs.at[0], 16), uf_vand(pairs.at[0], 0xFFFF0000),
             uf_vshift_left(pairs.at[1], 16), uf_vand(pairs.at[1], 0xFFFF0000)}};
}

/* Four values of a stored row, from a column that is a multiple of 4. */
UF_INLINE run<4> quad_at(const void *row, uf_type type, size_t column) {
    return type == UF_F32 ? run_at<4>((const float *)row + column)
                          : widen_quad(run_at<2>((const uint16_t *)row + column));
}

/* The piece's columns of a stored row of an input, as floats; NULL for NULL. */
UF_INLINE const float *input_floats(const uf_launch *l, const piece *p, int input, const void *row) {
    if (!row || l->input_types[input] == UF_F32)
        return row ? (const float *)row + p->first : NULL;
    float *line = l->widened[input] + p->row * l->stride + p->first;
    for (size_t i = uf_lane(); i < p->width; i += UF_LANES)
        line[i] = value_at(row, l->input_types[input], p->first + i);
    __syncwarp(uf_lane_mask()); /* a rotation reads the values of other lanes */
    return line;
}

/* Columns of a param's row. A packed one's are gathered in `scratch`, each by the lane that will read it. */
UF_INLINE const float *param_row(const uf_device_param *param, size_t row, size_t first, size_t count,
                                 float *scratch) {
    if (!param->packed)
        return param->data + row * uf_padded(param->columns) + first;
    for (size_t i = uf_lane(); i < count; i += UF_LANES)
        scratch[i] =
            value_at(param->data, param->type, uf_panel_index(param->type, param->columns, row, first + i));
    return scratch;
}

#endif
