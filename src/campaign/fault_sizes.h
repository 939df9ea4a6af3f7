/* A fault's local size is how far it moves the values that it strikes. One clean run with taps that change
 * nothing gives it for every cell, and it predicts harm well enough to sample by. */
#ifndef UF_CAMPAIGN_FAULT_SIZES_H
#define UF_CAMPAIGN_FAULT_SIZES_H

#include "campaign/worker.h"

/* Half-octaves from 2^-20 up. No change is level 0, and one that is not finite is the greatest. */
enum { UF_SIZE_LEVELS = 90 };

/* Appends a level for each of the rows, which the worker holds, and each cell that ranks its rows:
 * [rows, cells]. The rows' unprotected clean runs are then made. */
bool uf_measure_faults(uf_worker *worker, const uf_work_items *rows, uf_bytes *levels, unflip_error *err);

#endif
