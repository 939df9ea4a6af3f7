/* Decides which cells get more runs, step by step, until each has its size or the time is up. */
#ifndef UF_CAMPAIGN_SCHEDULE_H
#define UF_CAMPAIGN_SCHEDULE_H

#include "campaign/scan.h"

/* Runs what the scan's store lacks; with no store yet, it gets a temporary one. */
bool uf_scan_run(uf_scan *scan, unflip_error *err);

#endif
