/* Lands a sequence's taps on the values of a region. */
#ifndef UF_EXEC_STRIKE_H
#define UF_EXEC_STRIKE_H

#include "exec/state.h"

/* `rows` has a pointer for each of the region's rows: floats, or at rest the op's own type. */
void uf_strike_values(uf_executor *e, const uf_region *region, const void *rows, uf_phase phase, int attempt);

/* `evidence` is [rows][blocks]. */
void uf_strike_evidence(uf_executor *e, const uf_region *region, uf_evidence *evidence, int attempt);

#endif
