/* A signature is a sum of the 16-bit halves of some floats, each times a factor. The factors come round again
 * after a period, so the sum is tripled there, to tell the periods apart. */
#ifndef UF_KERNELS_VEC_SIGNATURE_H
#define UF_KERNELS_VEC_SIGNATURE_H

#include "kernels/vec/table.h"

enum { PERIOD = 64 };

/* One for each half of each word. They are odd, and distinct so that two like errors do not cancel. */
UF_VECTOR static const int16_t __attribute__((aligned(64))) FACTORS[2 * PERIOD] = {
    29391, 11397, 21547, 21843, 29625, 20569, 14899, 24951, 11405, 24191, 30687, 29931, 28945, 32035, 10491,
    30509, 11941, 30911, 17225, 28341, 30419, 11525, 10647, 21057, 20243, 15747, 28049, 5045,  5011,  29987,
    13251, 19571, 12589, 10441, 26789, 23925, 15377, 18751, 30591, 27791, 15549, 16045, 6735,  11321, 7443,
    11529, 19499, 10541, 15163, 10793, 19911, 24545, 24093, 31635, 4159,  19807, 25493, 15369, 30299, 25171,
    6875,  31445, 25743, 8025,  16827, 29731, 27411, 28677, 10627, 19761, 9945,  18315, 29955, 24931, 14991,
    6939,  30337, 27749, 17067, 19273, 17249, 28455, 6879,  27847, 9301,  9667,  8259,  4999,  9049,  23455,
    19345, 30523, 25587, 8885,  24137, 31179, 23621, 19639, 25633, 15579, 9205,  22075, 22063, 8389,  4797,
    4563,  30289, 27897, 25385, 7463,  21351, 28655, 8659,  18311, 32661, 10479, 31167, 32733, 11011, 5013,
    12349, 11069, 13695, 20519, 11977, 29121, 23313, 14779};

/* The factors of a vector's halves, as its lanes. They also serve as odd factors of whole words. */
UF_INLINE uf_vec load_factors(size_t column, size_t count) {
    float words[UF_LANES];
    memcpy(words, FACTORS + 2 * (column % PERIOD), sizeof words);
    return uf_vfirst(uf_vload(words), count, 0);
}

UF_INLINE uf_vec triple(uf_vec ints) {
    return uf_vadd_ints(uf_vadd_ints(ints, ints), ints);
}

#endif
