#include "tasks/product.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { TILE_ROWS = 4 };

/* `rows` is a constant, so that the compiler unrolls the tile and keeps it in vector registers. */
INLINE void tile(const uf_matrix *a, size_t first, const size_t rows, const float *b, size_t width,
                 float *out) {
    float sums[TILE_ROWS][UF_PRODUCT_STEP] = {{0}};
    const float *column = a->values + first * a->row_step;
    for (size_t k = 0; k < a->columns; k++, b += width) {
#pragma GCC unroll 4
        for (size_t i = 0; i < rows; i++) {
            float factor = column[i * a->row_step + k * a->column_step];
#pragma GCC unroll 16
            for (size_t j = 0; j < UF_PRODUCT_STEP; j++)
                sums[i][j] += factor * b[j];
        }
    }
    for (size_t i = 0; i < rows; i++)
        memcpy(out + (first + i) * width, sums[i], sizeof sums[i]);
}

INLINE void multiply(const uf_matrix *a, const float *b, size_t width, float *out) {
    for (size_t j = 0; j < width; j += UF_PRODUCT_STEP) {
        size_t i = 0;
        for (; i + TILE_ROWS <= a->rows; i += TILE_ROWS)
            tile(a, i, TILE_ROWS, b + j, width, out + j);
        for (; i < a->rows; i++)
            tile(a, i, 1, b + j, width, out + j);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void multiply_avx2(const uf_matrix *a, const float *b, size_t width,
                                                          float *out) {
    multiply(a, b, width, out);
}
#endif

void uf_product(const uf_matrix *a, const float *b, size_t width, float *out) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        multiply_avx2(a, b, width, out);
        return;
    }
#endif
    multiply(a, b, width, out);
}
