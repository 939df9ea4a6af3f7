/* Samples trials of weight faults and their rows together. A look at a trial takes a panel of rows at random,
 * and runs one of them, the probe. The further the probe's result moves, the likelier the rest are run too.
 * docs/campaigns.md has the method. */
#ifndef UF_CAMPAIGN_PROBES_H
#define UF_CAMPAIGN_PROBES_H

#include "campaign/cell_score.h"

/* A run's stratum. Probes are an even draw, and the others are not. */
enum { UF_PROBE, UF_FOLLOW_UP };

/* Look k is at trial k modulo `most_trials`, so trials get a second look only once they have run out. */
typedef struct uf_probes {
    size_t most_trials, wanted_looks;
    UF_ARRAY(double) drops;  /* what each look makes of its trial's drop in score */
    UF_ARRAY(uint8_t) sizes; /* how large a change each of the first trials makes to the weights */
    size_t rows;             /* that its looks have run */
} uf_probes;

/* Sets the scan's panels, once its clean run is whole. */
bool uf_choose_panels(uf_scan *scan, unflip_error *err);

/* Brings each cell's looks to the number that it wants, or its rows to `most_rows`. */
bool uf_take_looks(uf_scan *scan, size_t most_rows, unflip_error *err);

/* `reach` is the half-width that more looks can narrow: the interval's while there are more trials to draw,
 * and after that the part that is owed to the rows. */
bool uf_score_looks(uf_scan *scan, size_t cell, uf_cell_score *score, double *reach, unflip_error *err);

void uf_probes_free(uf_probes *probes); /* NULL is allowed */

#endif
