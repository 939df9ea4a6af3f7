/* A cell's runs, summed up. */
#ifndef UF_CAMPAIGN_TALLY_H
#define UF_CAMPAIGN_TALLY_H

#include "campaign/counts.h"
#include "campaign/scan.h"

uf_run_weights uf_weights_of_cell(const uf_scan *scan, size_t cell);

/* Its axes and results, as JSON. Its last trial is left in scan->trial. */
json_t *uf_tally_cell(uf_scan *scan, size_t cell, unflip_error *err);

#endif
