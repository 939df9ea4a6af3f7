/* The runs of a cell, counted by outcome. Scans and reports both count with this. */
#ifndef UF_CAMPAIGN_COUNTS_H
#define UF_CAMPAIGN_COUNTS_H

#include "campaign/outcome.h"
#include "formats/json.h"
#include "kernels/types.h"

typedef struct {
    double runs, silent, silent_non_finite;
} uf_share;

typedef struct {
    json_int_t runs, faults, guard_faults, missed, alarms, non_finite, silent_non_finite,
        outcomes[UF_OUTCOMES];
    uf_share all, fields[UF_FIELDS]; /* of the runs that a fault met; weighted, where the cell was sampled */
} uf_counts;

/* `weight` is how many runs this one stands for. */
void uf_count_run(uf_counts *counts, const uf_run *run, uint32_t weight_bit, double weight, double limit);

#endif
