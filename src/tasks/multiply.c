#include "tasks/multiply.h"

#define INLINE static inline __attribute__((always_inline))

enum { TILE_ROWS = 4 };

typedef float half_row
    __attribute__((vector_size(UF_MULTIPLY_STEP / 2 * sizeof(float)), aligned(4), may_alias));

/* `rows` is a constant, so that the compiler unrolls the tile and keeps it in vector registers. */
INLINE void tile(const uf_strided_matrix *a, size_t first, const size_t rows, const float *b, size_t width,
                 float *out) {
    half_row sums[TILE_ROWS][2] = {0};
    const float *values = a->values + first * a->row_step;
    for (size_t k = 0; k < a->columns; k++) {
        const half_row *halves = (const half_row *)(b + k * width);
#pragma GCC unroll 4
        for (size_t i = 0; i < rows; i++) {
            float factor = values[i * a->row_step + k * a->column_step];
            sums[i][0] += factor * halves[0];
            sums[i][1] += factor * halves[1];
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < rows; i++) {
        half_row *halves = (half_row *)(out + (first + i) * width);
        halves[0] = sums[i][0];
        halves[1] = sums[i][1];
    }
}

INLINE void multiply_tiles(const uf_strided_matrix *a, const float *b, size_t width, float *out) {
    for (size_t j = 0; j < width; j += UF_MULTIPLY_STEP) {
        size_t i = 0;
        for (; i + TILE_ROWS <= a->rows; i += TILE_ROWS)
            tile(a, i, TILE_ROWS, b + j, width, out + j);
        for (; i < a->rows; i++)
            tile(a, i, 1, b + j, width, out + j);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void multiply_avx2(const uf_strided_matrix *a, const float *b,
                                                          size_t width, float *out) {
    multiply_tiles(a, b, width, out);
}
#endif

void uf_multiply(const uf_strided_matrix *a, const float *b, size_t width, float *out) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        multiply_avx2(a, b, width, out);
        return;
    }
#endif
    multiply_tiles(a, b, width, out);
}
