/* What is at risk: values, their bits, and for how long each must stay intact. */
#ifndef UF_CAMPAIGN_EXPOSURE_H
#define UF_CAMPAIGN_EXPOSURE_H

#include "campaign/scan.h"

/* Sets a cell's keys, as uf_json_set does. */
void uf_set_exposure(const uf_scan *scan, const uf_grid_cell *cell, json_t **json);

/* For each target, all the bits of the whole model, each times its lifetime. */
json_t *uf_model_exposure(const uf_scan *scan, unflip_error *err);

#endif
