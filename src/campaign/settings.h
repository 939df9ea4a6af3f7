/* Everything that decides a campaign's runs. A store is resumed only if all of it is the same. */
#ifndef UF_CAMPAIGN_SETTINGS_H
#define UF_CAMPAIGN_SETTINGS_H

#include "campaign/scan.h"

/* Raised whenever the same faults may give other results. In 1, a LayerNorm that overflowed gave NaN. A
 * graph of integers that keeps its outliers apart records one more. */
enum { UF_ARITHMETIC = 2 };

json_t *uf_settings_json(const uf_scan *scan, const uf_fault_options *faults);

json_t *uf_hash_json(uint64_t hash);

#endif
