/* Numbers the values of an input's activations, or of its cache, so that draws can pick among them. */
#ifndef UF_FAULT_VALUES_H
#define UF_FAULT_VALUES_H

#include "fault/activations.h"

/* One row's values at a place: some heads' rows of scores, or one stretch of columns. */
typedef struct {
    size_t first_head, heads, first, width;
} uf_row_span;

uf_row_span uf_span_of_row(const uf_graph *graph, const uf_place *place, size_t token, size_t source_tokens);

/* A tap, as yet without bits, on one of the span's values. */
uf_tap uf_tap_in_span(const uf_fault_model *model, const uf_place *place, uf_row_span span, size_t token,
                      uint64_t value);

/* The end of the row's columns, whichever head they belong to. */
size_t uf_row_end(const uf_graph *graph, const uf_place *place, uf_row_span span);

/* The first row that a run computes: a decoder's logits exist only where something is chosen or scored. */
size_t uf_first_row(const uf_graph *graph, const uf_place *place, size_t first_output);

/* Counts round the beams that have the row, as far as `pick`. An input's choices differ in length. */
uint8_t uf_beam_with_row(const uf_extent *extent, size_t row, uint64_t pick);

/* The end of an op's rows in the cache, just before a step. */
size_t uf_cached_rows(const uf_op *op, const uf_extent *extent, size_t step);

typedef struct {
    const uf_place *place;
    uf_tap tap;
    size_t row_end;
} uf_drawn_value;

/* If *pick lies among the place's values, finds that value; else *pick drops by their number. In the cache,
 * a value counts once for each step that it waits through. */
bool uf_find_value(const uf_faults *faults, const uf_place *place, const uf_extent *extent, uint64_t *pick,
                   uf_drawn_value *value);

uint64_t uf_count_place_values(const uf_faults *faults, const uf_place *place, const uf_extent *extent);

#endif
