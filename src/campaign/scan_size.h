/* How many trials and rows each cell gets: all that were asked for, or those of a margin, a time, a number of
 * runs or an error. */
#ifndef UF_CAMPAIGN_SCAN_SIZE_H
#define UF_CAMPAIGN_SCAN_SIZE_H

#include "campaign/scan.h"

/* Checks those options, and sets the cells' trials and sampling. `faults` may be NULL. */
bool uf_size_scan(uf_scan *scan, const uf_fault_options *faults, unflip_error *err);

/* Adds what a resume must find the same. A time may differ, but not whether there is one. */
void uf_add_size_settings(const uf_scan *scan, json_t **settings);

/* Takes up the sampling that the store's runs were made by. If some must be dropped, `results` gets "redone".
 */
bool uf_resume_sampling(uf_scan *scan, json_t **results, unflip_error *err);

/* Under `error`: whether the populations depend on a decoder's clean run. They count as infinite until
 * uf_size_by_population is called after it. */
bool uf_population_awaits_steps(const uf_scan *scan);
void uf_size_by_population(uf_scan *scan);

/* Under `error`, these add a cell's population and sample size, and the whole scan's with the formula. */
void uf_add_cell_sample_size(const uf_scan *scan, const uf_grid_cell *cell, json_t **json);
void uf_add_sample_size(const uf_scan *scan, json_t **results);

#endif
