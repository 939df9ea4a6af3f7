/* How far a run's faults moved the values of each site. */
#ifndef UF_CAMPAIGN_SPREAD_H
#define UF_CAMPAIGN_SPREAD_H

#include "formats/json.h"
#include "runtime/single_run.h"

/* Runs the input without its faults and with them, and sets "trace" and "parted_at" in the document, as
 * docs/tracing.md describes them. */
bool uf_add_spread(json_t **document, uf_single_run *run, unflip_error *err);

#endif
