/* Faults that a rate makes in activations, drawn row by row as the run goes. They strike the guard too. */
#ifndef UF_FAULT_RATE_H
#define UF_FAULT_RATE_H

#include "fault/activations.h"

bool uf_draw_at_rate(const uf_struck_rows *rows, uf_taps *taps, unflip_error *err);

/* Whether retries meet new faults, and the hook that draws them. Its context is the uf_struck_rows. */
bool uf_rate_strikes_retries(const uf_struck_rows *rows);
size_t uf_redraw(void *context, const uf_tap *place, size_t count, uf_tap *taps);

#endif
