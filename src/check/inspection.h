/* Shows a user's own guard one tensor, as often as it has it computed again, and turns its answers into
 * verdicts. */
#ifndef UF_CHECK_INSPECTION_H
#define UF_CHECK_INSPECTION_H

#include "check/guard.h"

typedef struct {
    const unflip_guard *guard;
    unflip_view view;
    uf_findings *findings;
    uint64_t hash; /* of the values at the last attempt */

    uf_verdict verdict; /* UF_REDO asks for the next attempt; any other is final, and is in the findings */
    bool alarm;         /* at the last attempt */
} uf_inspection;

/* For the op's tensor of this shape, which `values` holds by the time of each uf_inspect. */
uf_inspection uf_inspection_begin(const uf_guard *guard, const uf_graph *graph, int op, unflip_shape shape,
                                  float *values, uf_findings *findings);

/* Fails if the guard does. */
bool uf_inspect(uf_inspection *inspection, unflip_error *err);

#endif
