/* Counter-based random numbers: a stream is a pure function of its seed and its coordinates. */
#ifndef UF_BASE_RANDOM_H
#define UF_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key[2], counter[4], ready[4];
    int left; /* words of `ready` that are still unused */
} uf_random;

/* Streams that differ in any argument are independent. */
uf_random uf_random_at(uint64_t seed, uint64_t purpose, uint64_t a, uint64_t b, uint64_t c);

uint64_t uf_random_bits(uf_random *random);
uint64_t uf_random_below(uf_random *random, uint64_t limit); /* uniform over [0, limit); limit > 0 */
double uf_random_unit(uf_random *random);                    /* uniform over (0, 1) */

/* Fills `order` with the numbers below `count`, shuffled. */
void uf_shuffle(uint32_t *order, size_t count, uf_random random);

#endif
