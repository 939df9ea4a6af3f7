/* Spreads a fault in activations from the value that was drawn to the others of its shape. */
#ifndef UF_FAULT_SPREAD_H
#define UF_FAULT_SPREAD_H

#include "fault/values.h"

/* A value, a row or a burst, within columns [first, end) of its row. Returns how many taps that takes, and
 * writes them unless `taps` is NULL. */
size_t uf_spread_in_row(const uf_faults *faults, uf_tap drawn, uint32_t bits, size_t first, size_t end,
                        uf_tap *taps);
bool uf_add_row_fault(const uf_faults *faults, uf_tap drawn, uint32_t bits, size_t end, uf_taps *taps,
                      unflip_error *err);

/* A column, a tile or a lane. Its first tap becomes a fixed one; in the cache, they all do. */
bool uf_add_area_fault(uf_strike *strike, const uf_drawn_value *drawn, uint32_t bits, const uf_extent *extent,
                       unflip_error *err);

/* Appends the other taps that the strike's areas have in these rows. */
bool uf_add_area_taps(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err);

#endif
