/* The CPU's row kernels and checks, compiled for half-warps as uf_NAME_cuda; and how work is dealt to those.
 */
#ifndef UF_CUDA_LANES_CUH
#define UF_CUDA_LANES_CUH

#include <cuda_runtime.h>

#include "cuda/launch.h"

#define UF_ISA cuda
#define UF_ISA_cuda
#include "kernels/vec/checks.c" // NOLINT(bugprone-suspicious-include)
#include "kernels/vec/rows.c"   // NOLINT(bugprone-suspicious-include)

enum { THREADS = 256, VECTORS = THREADS / UF_LANES, PIECE_BLOCKS = 2 };

/* A kernel's one argument, which its threads read in place. */
#define ARGUMENT const __grid_constant__

template <typename argument>
static void launch(void (*kernel)(argument), size_t blocks, const argument *value) {
    void *arguments[] = {(void *)value};
    if (blocks) /* a failure stays with the thread until `wait` asks */
        cudaLaunchKernel(kernel, dim3{(unsigned)blocks}, dim3{THREADS}, arguments, 0, cudaStreamPerThread);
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
    const size_t width = piece_width(l, whole_rows), pieces = UF_CEIL_DIV(l->width, width);
    const size_t number = vector_number() ^ l->second; /* a second computation takes the warp's other half */
    p->row = number / pieces;
    p->first = number % pieces * width;
    p->width = UF_MIN(width, l->width - p->first);
    return p->row < l->count;
}

UF_INLINE float *result_row(const uf_launch *l, size_t row) {
    return l->second ? l->again + row * l->stride : l->rows[row].out;
}

UF_INLINE void raise_flag(const uf_launch *l, size_t row, uint32_t flag) {
    atomicOr(&l->flags[row], flag);
}

/* One value of a stored row, in one access. */
UF_INLINE float value_at(const void *row, uf_type type, size_t column) {
    return type == UF_F32 ? ((const float *)row)[column]
                          : uf_stored_value(UF_BF16, ((const uint16_t *)row)[column]);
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
