#include <stdint.h>
#include <string.h>

#include "minimal/isa-l/erasure_code.h"

#if defined(__x86_64__)
#include <tmmintrin.h>
#define WITH_VECTORS __attribute__((target("ssse3")))
#define HAS_VECTORS __builtin_cpu_supports("ssse3")
#define LOOK_UP(table, places) ((byte_vector)_mm_shuffle_epi8((__m128i)(table), (__m128i)(places)))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define WITH_VECTORS
#define HAS_VECTORS 1
#define LOOK_UP(table, places) ((byte_vector)vqtbl1q_u8((uint8x16_t)(table), (uint8x16_t)(places)))
#endif

/* An entry's table has its products with the 16 low halves of a byte, and then with the 16 high halves. */
enum { HALVES = 16, TABLE = 2 * HALVES };

unsigned char gf_mul(unsigned char a, unsigned char b) {
    unsigned char product = 0;
    for (; b; b >>= 1, a = (unsigned char)(a << 1 ^ (a & 0x80 ? 0x1D : 0)))
        product ^= b & 1 ? a : 0;
    return product;
}

/* a^254, since a^255 is 1. */
unsigned char gf_inv(unsigned char a) {
    unsigned char inverse = 1;
    for (int bit = 1; bit < 8; bit++) {
        a = gf_mul(a, a);
        inverse = gf_mul(inverse, a);
    }
    return inverse;
}

/* Adds `factor` times row `from` to row `to`, in both matrices. */
static void add_row(uint8_t *matrix, uint8_t *inverse, int order, int from, uint8_t factor, int to) {
    for (int i = 0; i < order; i++) {
        matrix[to * order + i] ^= gf_mul(factor, matrix[from * order + i]);
        inverse[to * order + i] ^= gf_mul(factor, inverse[from * order + i]);
    }
}

/* Gauss-Jordan elimination. */
int gf_invert_matrix(unsigned char *matrix, unsigned char *inverse, int order) {
    for (int i = 0; i < order * order; i++)
        inverse[i] = i / order == i % order;
    for (int pivot = 0; pivot < order; pivot++) {
        const uint8_t *diagonal = &matrix[pivot * order + pivot];
        for (int row = pivot + 1; !*diagonal && row < order; row++)
            add_row(matrix, inverse, order, row, 1, pivot);
        if (!*diagonal)
            return -1;
        add_row(matrix, inverse, order, pivot, gf_inv(*diagonal) ^ 1, pivot); /* x + (f + 1) x = f x */
        for (int row = 0; row < order; row++)
            if (row != pivot)
                add_row(matrix, inverse, order, pivot, matrix[row * order + pivot], row);
    }
    return 0;
}

void ec_init_tables(int columns, int rows, unsigned char *matrix, unsigned char *tables) {
    for (int entry = 0; entry < rows * columns; entry++, tables += TABLE)
        for (int half = 0; half < HALVES; half++) {
            tables[half] = gf_mul(matrix[entry], (uint8_t)half);
            tables[HALVES + half] = gf_mul(matrix[entry], (uint8_t)(half << 4));
        }
}

#ifdef LOOK_UP
typedef uint8_t byte_vector __attribute__((vector_size(HALVES)));

/* Returns how many bytes it did. */
WITH_VECTORS static int add_vectors(const uint8_t *table, const uint8_t *data, int size, uint8_t *sum) {
    byte_vector low, high, x, y;
    memcpy(&low, table, HALVES);
    memcpy(&high, table + HALVES, HALVES);
    int done = 0;
    for (; done + HALVES <= size; done += HALVES) {
        memcpy(&x, data + done, HALVES);
        memcpy(&y, sum + done, HALVES);
        y ^= LOOK_UP(low, x & 15) ^ LOOK_UP(high, x >> 4);
        memcpy(sum + done, &y, HALVES);
    }
    return done;
}
#endif

void ec_encode_data_update(int size, int columns, int rows, int column, unsigned char *tables,
                           unsigned char *data, unsigned char **sums) {
    for (int row = 0; row < rows; row++) {
        const uint8_t *table = tables + TABLE * (row * columns + column);
        int done = 0;
#ifdef LOOK_UP
        done = HAS_VECTORS ? add_vectors(table, data, size, sums[row]) : 0;
#endif
        for (; done < size; done++)
            sums[row][done] ^= table[data[done] & 15] ^ table[HALVES + (data[done] >> 4)];
    }
}
