/* A campaign's protections, with bounds from a data set for those that need them. */
#ifndef UF_CAMPAIGN_CALIBRATION_H
#define UF_CAMPAIGN_CALIBRATION_H

#include "guard/protection.h"
#include "runtime/batch.h"
#include "tasks/task.h"

bool uf_needs_calibration(const char *protect);

/* Refuses the mistakes that would otherwise come to light only after calibrating. */
bool uf_check_before_calibrating(const uf_graph *graph, unflip_mode mode, const unflip_campaign *options,
                                 unflip_error *err);

/* Runs options->calibrate, and returns a protection whose plan holds the bounds that it saw. */
uf_protection *uf_observe_bounds(unflip_model *model, unflip_mode mode, const unflip_campaign *options,
                                 const char *prefix, uf_pool *pool, unflip_error *err);

/* The protection that `protect` names, with the campaign's `guard_sites` and guards. */
uf_protection *uf_campaign_protection(const unflip_model *model, const unflip_campaign *options,
                                      const char *protect, const uf_plan *observed, uf_pool *pool,
                                      unflip_error *err);

/* Puts `prefix` before every input of the task, unless it is NULL. */
void uf_set_prefix(uf_task *task, const char *prefix);

#endif
