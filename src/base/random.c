#include "base/random.h"

#include <Random123/philox.h>
#include <string.h>

uf_random uf_random_at(uint64_t seed, uint64_t purpose, uint64_t a, uint64_t b, uint64_t c) {
    return (uf_random){.key = {seed, purpose}, .counter = {0, a, b, c}};
}

uint64_t uf_random_bits(uf_random *random) {
    if (!random->left) {
        philox4x64_ctr_t counter;
        philox4x64_key_t key;
        memcpy(counter.v, random->counter, sizeof counter.v);
        memcpy(key.v, random->key, sizeof key.v);
        counter = philox4x64(counter, key);
        memcpy(random->ready, counter.v, sizeof counter.v);
        random->counter[0]++;
        random->left = 4;
    }
    return random->ready[--random->left];
}

uint64_t uf_random_below(uf_random *random, uint64_t limit) {
    uint64_t biased_below = -limit % limit, bits;
    do
        bits = uf_random_bits(random);
    while (bits < biased_below);
    return bits % limit;
}

double uf_random_unit(uf_random *random) {
    return ((double)(uf_random_bits(random) >> 12) + 0.5) * 0x1p-52;
}

void uf_shuffle(uint32_t *order, size_t count, uf_random random) {
    for (size_t i = 0; i < count; i++) {
        const size_t j = uf_random_below(&random, i + 1);
        order[i] = j < i ? order[j] : 0;
        order[j] = (uint32_t)i;
    }
}
