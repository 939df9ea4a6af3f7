/* Counts a scan's runs, and estimates their time. `calibrates` says that a protection still needs its bounds.
 */
#ifndef UF_CAMPAIGN_DRY_RUN_H
#define UF_CAMPAIGN_DRY_RUN_H

#include "campaign/scan.h"

/* Whether a dry run times some of the scan's own runs, for which the study must be prepared. Where that would
 * be slow, it times one short input and counts the arithmetic of the rest. */
bool uf_dry_run_is_timed(const uf_scan *scan, bool calibrates);

/* `cells` is how many the results would hold. */
json_t *uf_dry_run(uf_scan *scan, bool calibrates, size_t cells, unflip_error *err);

/* Sends the listener a note if the scan would take most of a day or more. The study need not be prepared. */
bool uf_warn_if_long(uf_scan *scan, bool calibrates, unflip_error *err);

#endif
