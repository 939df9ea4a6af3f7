/* What a campaign's faults really strike, and what they leave untested, in words. */
#ifndef UF_CAMPAIGN_FAULT_SCOPE_H
#define UF_CAMPAIGN_FAULT_SCOPE_H

#include "campaign/study.h"
#include "formats/json.h"

/* The fault model, in a few sentences. `options` is NULL without faults. */
json_t *uf_fault_model_json(const uf_study *study, const uf_fault_options *options, unflip_error *err);

/* A phrase for each kind of fault that the campaign says nothing about. */
json_t *uf_untested_json(const uf_study *study, const uf_fault_options *options, unflip_error *err);

/* Every bit of every place that the task uses, in one target. Free its places after a failure too. */
bool uf_every_place(const uf_study *study, bool weights, uf_faults *faults, unflip_error *err);

#endif
