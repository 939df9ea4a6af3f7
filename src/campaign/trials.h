/* Runs whole trials, as many at a time as memory allows. */
#ifndef UF_CAMPAIGN_TRIALS_H
#define UF_CAMPAIGN_TRIALS_H

#include "campaign/scan.h"

/* Runs what the store lacks of each cell's trials from `trials_run` to `trials_wanted`. */
bool uf_run_trials(uf_scan *scan, unflip_error *err);

#endif
