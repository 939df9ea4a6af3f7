/* The draws that activation and weight faults share. */
#include <xxhash.h>

#include "base/map.h"
#include "fault/faults.h"
#include "kernels/scalar.h"

uint64_t uf_mix(uint64_t key, uint64_t more) {
    return XXH3_64bits_withSeed(&more, sizeof more, key);
}

uint32_t uf_draw_bits(const uf_fault_model *model, uf_type type, uf_random *random) {
    uint32_t chosen = 0;
    for (int i = 0; i < model->flips; i++) {
        uint32_t left = model->bits[type] & ~chosen;
        for (uint64_t skip = uf_random_below(random, (uint64_t)__builtin_popcount(left)); skip; skip--)
            left &= left - 1;
        chosen |= left & -left;
    }
    return chosen;
}

uint32_t uf_burst_bits(const uf_fault_model *model, uf_type type, uint32_t first_bit, size_t i) {
    const int64_t start = __builtin_ctz(first_bit) - (int64_t)(i * uf_type_bits(type)),
                  end = start + model->burst;
    const uint64_t below_end = end <= 0 ? 0 : (1ULL << UF_MIN(end, uf_type_bits(type))) - 1;
    return (uint32_t)(below_end & ~((1ULL << UF_MAX(start, 0)) - 1));
}

uint64_t uf_draw_gap(double rate, uf_random *random) {
    if (rate >= 1)
        return 0;
    const double log_missed = rate < 1e-6 ? -rate * (1 + rate / 2) : uf_log(1 - rate);
    return (uint64_t)fmin(uf_log(uf_random_unit(random)) / log_missed, 0x1p62);
}

/* Floyd's algorithm. */
bool uf_draw_distinct(size_t count, uint64_t total, uf_random *random, uf_picks *picks, unflip_error *err) {
    uf_map taken = {0};
    bool ok = true;
    picks->count = 0;
    for (uint64_t top = total - UF_MIN(count, total); ok && top < total; top++) {
        uint64_t pick = uf_random_below(random, top + 1);
        if (uf_map_find(&taken, &pick, sizeof pick))
            pick = top;
        ok = UF_PUSH(picks, pick, err) &&
             (top + 1 == total || uf_map_insert(&taken, &pick, sizeof pick, 0, err));
    }
    uf_map_free(&taken);
    return ok;
}
