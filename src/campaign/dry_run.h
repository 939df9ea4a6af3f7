/* Counts a scan's runs, and times a few of them. */
#ifndef UF_CAMPAIGN_DRY_RUN_H
#define UF_CAMPAIGN_DRY_RUN_H

#include "campaign/scan.h"

/* `cells` is how many the results would hold. */
json_t *uf_dry_run(uf_scan *scan, size_t cells, unflip_error *err);

#endif
