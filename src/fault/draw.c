/* The draws that activation and weight faults share. */
#include <xxhash.h>

#include "base/map.h"
#include "fault/faults.h"
#include "kernels/scalar.h"

static const double LONGEST_GAP = 0x1p62;

uint64_t uf_mix(uint64_t key, uint64_t more) {
    return XXH3_64bits_withSeed(&more, sizeof more, key);
}

/* The lowest of the bits, after `skipped` others; 0 if there are too few. */
static uint32_t bit_after(uint32_t bits, uint64_t skipped) {
    for (; bits && skipped; skipped--)
        bits &= bits - 1;
    return bits & -bits;
}

/* Each bit with the rate's probability, given that at least one is struck. The first then lies at a geometric
 * distance that is cut off at the last bit, which is the same as one that wraps round. */
static uint32_t draw_each_bit(double rate, uint32_t allowed, uf_random *random) {
    const uint64_t count = (uint64_t)__builtin_popcount(allowed);
    uint32_t chosen = 0;
    for (uint64_t i = uf_draw_gap(rate, random) % count; i < count; i += 1 + uf_draw_gap(rate, random))
        chosen |= bit_after(allowed, i);
    return chosen;
}

uint32_t uf_draw_bits(const uf_fault_model *model, uf_type type, uf_random *random) {
    const uint32_t allowed = model->bits[uf_format_of(type)];
    if (uf_replaces_value(model->kind))
        return (uint32_t)uf_random_bits(random);
    if (model->per_bit)
        return allowed ? draw_each_bit(model->rate, allowed, random) : 0;
    uint32_t chosen = 0;
    for (int i = 0; i < model->flips && allowed & ~chosen; i++) {
        const uint32_t left = allowed & ~chosen;
        chosen |= bit_after(left, uf_random_below(random, (uint64_t)__builtin_popcount(left)));
    }
    return chosen;
}

double uf_value_rate(const uf_fault_model *model, uf_type type) {
    if (!model->per_bit)
        return model->rate;
    double rate = 0;
    for (uint32_t left = model->bits[uf_format_of(type)]; left; left &= left - 1)
        rate += model->rate * (1 - rate);
    return rate;
}

uf_masks uf_masks_of(uf_fault_kind kind, uf_type type, uint32_t bits, uint64_t which) {
    const uint32_t all = uf_all_bits(type);
    switch (kind) {
    case UF_FLIP: return (uf_masks){.flip = bits};
    case UF_STUCK0: return (uf_masks){.clear = bits};
    case UF_STUCK1: return (uf_masks){.clear = bits, .flip = bits};
    case UF_ZERO: return (uf_masks){.clear = all};
    default: return (uf_masks){.clear = all, .flip = (uint32_t)uf_mix(bits, which) & all};
    }
}

bool uf_masks_of_value(uf_type type, float value, uf_masks *masks, unflip_error *err) {
    const float end = (float)(1U << (uf_type_bits(type) - 1));
    if (uf_is_integer(type) && !(value >= -end && value < end && value == truncf(value)))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "the value must be a whole number from %.0f to %.0f, as %s stores", -end, end - 1,
                       UF_TYPE_NAMES[type]);
    *masks = (uf_masks){.clear = uf_all_bits(type), .flip = uf_stored_bits(type, value)};
    return true;
}

/* Tiles lie on a grid that starts at the tensor's corner, as a kernel's do. */
uf_area uf_area_around(const uf_fault_model *model, size_t row, size_t column, uf_area whole) {
    uf_area area = whole;
    area.column_step = 1;
    if (model->shape == UF_SHAPE_TILE) {
        const size_t rows = (size_t)model->tile_rows, columns = (size_t)model->tile_columns;
        area.first_row = UF_MAX(whole.first_row, row - row % rows);
        area.end_row = UF_MIN(whole.end_row, row - row % rows + rows);
        area.first_column = UF_MAX(whole.first_column, column - column % columns);
        area.end_column = UF_MIN(whole.end_column, column - column % columns + columns);
    } else if (model->shape == UF_SHAPE_LANE) {
        area.column_step = (size_t)model->lanes;
        area.first_column += (column - whole.first_column) % area.column_step;
    } else {
        area.first_column = column, area.end_column = column + 1;
    }
    return area;
}

size_t uf_first_column_from(const uf_area *area, size_t least) {
    return area->first_column +
           UF_ROUND_UP(UF_MAX(least, area->first_column) - area->first_column, area->column_step);
}

bool uf_draw_same_values(const uf_faults *a, const uf_faults *b) {
    const uf_fault_model *x = &a->model, *y = &b->model;
    return a->key == b->key && uf_given_count(x) == uf_given_count(y) && x->rate == y->rate &&
           x->shape == y->shape && x->shape != UF_SHAPE_BURST && /* whose reach depends on its first bit */
           x->tile_rows == y->tile_rows && x->tile_columns == y->tile_columns && x->lanes == y->lanes;
}

uint32_t uf_burst_bits(const uf_fault_model *model, uf_type type, uint32_t first_bit, size_t i) {
    const int64_t start = __builtin_ctz(first_bit) - (int64_t)(i * uf_type_bits(type)),
                  end = start + model->burst;
    const uint64_t below_end = end <= 0 ? 0 : (1ULL << UF_MIN(end, uf_type_bits(type))) - 1;
    return (uint32_t)(below_end & ~((1ULL << UF_MAX(start, 0)) - 1));
}

uint64_t uf_draw_gap(double rate, uf_random *random) {
    if (rate >= 1 || rate <= 0)
        return rate > 0 ? 0 : (uint64_t)LONGEST_GAP;
    const double log_missed = rate < 1e-6 ? -rate * (1 + rate / 2) : uf_log(1 - rate);
    return (uint64_t)fmin(uf_log(uf_random_unit(random)) / log_missed, LONGEST_GAP);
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
