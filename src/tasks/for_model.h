/* Opens the data that a campaign's options name, as the task of an open model. */
#ifndef UF_TASKS_FOR_MODEL_H
#define UF_TASKS_FOR_MODEL_H

#include "tasks/task.h"

uf_task *uf_open_campaign_task(const unflip_model *model, const unflip_campaign *options, unflip_error *err);

/* A sample of the inputs in `calibrate`. */
uf_task *uf_open_calibration_task(const unflip_model *model, const unflip_campaign *options,
                                  unflip_error *err);

#endif
