/* Runs the most harmful runs again, to show their faults and outputs. */
#ifndef UF_CAMPAIGN_WORST_H
#define UF_CAMPAIGN_WORST_H

#include "campaign/scan.h"

/* The silent runs that went furthest from the clean ones, at most one a cell. */
json_t *uf_worst_runs(uf_scan *scan, unflip_error *err);
json_t *uf_show_run(uf_scan *scan, uint32_t cell, uint32_t trial, uint32_t input, unflip_error *err);

#endif
