/* Grows each stratified sample until its interval is narrow enough. Every decision follows from the runs of
 * the rounds before, so a resumed scan makes the same ones. */
#ifndef UF_CAMPAIGN_SAMPLING_H
#define UF_CAMPAIGN_SAMPLING_H

#include "campaign/scan.h"

/* Marks the rows that the next round runs; *more is false when every planned trial is settled. */
bool uf_plan_samples(uf_scan *scan, bool *more, unflip_error *err);

#endif
