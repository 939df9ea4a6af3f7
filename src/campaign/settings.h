/* A campaign's settings and its limits, as JSON. */
#ifndef UF_CAMPAIGN_SETTINGS_H
#define UF_CAMPAIGN_SETTINGS_H

#include "campaign/scan.h"

/* Everything that decides the runs. A store is resumed only if all of it is the same. */
json_t *uf_settings_json(const uf_scan *scan, const uf_fault_options *faults);

/* The fault model, in a sentence. */
json_t *uf_fault_model_json(const uf_fault_options *options, const unflip_faults *flags);

/* A phrase for each kind of fault that the campaign says nothing about. */
json_t *uf_untested_json(const uf_scan *scan, const uf_fault_options *faults);

#endif
