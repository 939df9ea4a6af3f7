/* The runs of a cell, counted by outcome. Scans and reports both count with this. */
#ifndef UF_CAMPAIGN_COUNTS_H
#define UF_CAMPAIGN_COUNTS_H

#include "campaign/outcome.h"
#include "formats/json.h"
#include "kernels/types.h"
#include "stats/sample_design.h"
#include "store/store.h"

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

/* How many runs each of a sampled cell's stands for, by its stratum. With none listed, all count once. */
typedef struct {
    size_t count;
    double of_stratum[UF_SAMPLE_CLASSES];
} uf_run_weights;

static inline double uf_weight_of_run(const uf_run_weights *weights, const uf_run *run) {
    return run->stratum < weights->count ? weights->of_stratum[run->stratum] : 1;
}

/* They are known only once the cell is finished, so they lie beside its runs. Earlier files list none. */
bool uf_store_run_weights(uf_store *store, size_t cell, const uf_run_weights *weights, unflip_error *err);
bool uf_read_run_weights(uf_store *store, size_t cell, uf_run_weights *weights, unflip_error *err);

#endif
