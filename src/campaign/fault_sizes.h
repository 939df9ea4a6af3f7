/* A fault's local size is how far it moves the values that it strikes. One clean run with taps that change
 * nothing gives it for every cell, and it predicts harm well enough to sample by. */
#ifndef UF_CAMPAIGN_FAULT_SIZES_H
#define UF_CAMPAIGN_FAULT_SIZES_H

#include "campaign/scan.h"

/* Puts each row of the unsettled trials in a stratum. */
bool uf_rank_rows_by_fault_size(uf_scan *scan, unflip_error *err);

#endif
