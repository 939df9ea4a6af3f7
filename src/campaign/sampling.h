/* Samples the rows of one trial of activations. The data passes once, in shuffled waves. Each chunk's clean
 * run sizes its faults, and the rows that the sample takes are run while that clean run is at hand. Each
 * wave's rates follow from the runs of the waves before, so a resumed scan makes the same choices. */
#ifndef UF_CAMPAIGN_SAMPLING_H
#define UF_CAMPAIGN_SAMPLING_H

#include "campaign/fault_sizes.h"
#include "campaign/sample_estimate.h"

typedef struct uf_row_sample {
    uf_sample_design design;
    uf_sample_estimate estimate;
    size_t rows_left_out;
    bool settled;                          /* it will not grow */
    uint32_t at_least[UF_SIZE_LEVELS + 1]; /* how many rows of the earlier waves have each level or more */
    uint8_t *levels, *marks;               /* for each row, in the sample's own allocation */
} uf_row_sample;

/* `sample` may be NULL. */
static inline bool uf_left_rows_out(const uf_row_sample *sample) {
    return sample && sample->rows_left_out;
}

/* Gives each cell that samples rows its sample, and says in how many waves the data passes: 0 if none does.
 */
bool uf_begin_row_samples(uf_scan *scan, size_t *waves, unflip_error *err);

/* These take a goal as uf_target_width does. Waves also run the cells without faults. */
bool uf_run_wave(uf_scan *scan, size_t wave, double goal, unflip_error *err);
/* Adds rows to the samples whose intervals are too wide; *any says whether there was one. */
bool uf_top_up_samples(uf_scan *scan, double goal, bool *any, unflip_error *err);

/* About how much more work, as in uf_scan, the samples need to reach the goal. */
double uf_row_samples_work(const uf_scan *scan, double goal);

#endif
